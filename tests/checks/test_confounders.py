"""Causes, costs and remedies, on drawn films whose disease is faint enough that a shortcut pays."""

import shutil
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import hilum
from hilum.checks.confounders import sentences, trial
from hilum.checks.confounders.causes import Cause
from hilum.checks.confounders.cost import fair_sample
from hilum.checks.confounders.diagnosis import Diagnosis
from hilum.checks.confounders.remedies import Leftover, Remedy, objection_to_normalising
from hilum.checks.shared.inferred import two_way
from hilum.domain.catalogue import Attribute, Target
from hilum.imaging.phantom import FAINT, draw_film
from hilum.stats.auc import Change, Estimate
from hilum.stats.design import Design
from hilum.stats.remedy_choice import Effect

from builders import audit, put, read_rows, write_rows

FILMS = 220


@pytest.fixture(scope="module")
def films(tmp_path_factory, weights):
    """Scanner B leaves a black strip along the bottom."""
    folder, rng, rows = tmp_path_factory.mktemp("faint"), np.random.default_rng(4), []
    for number in range(FILMS):
        sick = number % 2 == 1
        scanner_b = rng.random() < (0.8 if sick else 0.2)
        pixels = draw_film(rng, diseased=sick, density=0.8 * FAINT).pixels
        pixels[-5:] *= not scanner_b
        put(folder, {f"{number}.png": pixels})
        rows.append({"path": f"{number}.png", "label": "sick" if sick else "normal", "scanner": "AB"[int(scanner_b)]})
    return folder, rows


def audited(films, tmp_path, change=lambda *_: {}, **options):
    """The finding, and the rows of images.csv. A change of None drops the column."""
    rows = [row | change(number, row) for number, row in enumerate(films[1])]
    table = write_rows(tmp_path / "table.csv", [{k: v for k, v in row.items() if v is not None} for row in rows])
    report = hilum.audit(films[0], labels=table, checks="confounders", out=tmp_path / "out", **options)
    return report.checks["confounders"], read_rows(tmp_path / "out/images.csv")


def test_the_cost_is_stated_and_the_remedy_removes_the_shortcut(films, tmp_path):
    finding, rows = audited(films, tmp_path)
    figures = finding.metrics
    assert (figures["cause"], figures["remedy"] in {"weighting", "matching"}) == ("scanner", True)
    assert figures["auc_against_cause_high"] < figures["auc_usual_low"]
    assert figures["auc_against_cause_remedied"] > figures["auc_against_cause"] + 0.1
    assert figures["share_explained"] > 0.7
    for name in ("auc_usual", "auc_against_cause", "auc_against_cause_remedied"):
        assert figures[f"{name}_low"] <= figures[name] <= figures[f"{name}_high"]
        assert f"{figures[name]:.2f}" in finding.cost
    assert "sick images whose scanner is 'A', and normal images whose scanner is 'B'" in finding.cost
    assert [each["remedy"] for each in finding.remedies if each["recommended"]] == [figures["remedy"]]
    assert all(each["reason"] for each in finding.remedies[1:] if not each["recommended"])
    assert {(row["remedy"], row["weights_from"]) for row in rows} == {(figures["remedy"], "scanner")}

    cleaned, _ = audit(films[0], labels=tmp_path / "out/images.csv", cleaned=True, checks="shortcuts")
    assert cleaned.checks["shortcuts"].status in {"pass", "not_assessed"}


def test_an_unrecorded_scanner_is_found_as_distinct_sources_whose_weights_do_not_confirm_themselves(films, tmp_path):
    finding, rows = audited(films, tmp_path, lambda *_: {"scanner": None})
    assert (finding.metrics["cause"], finding.metrics["rest"]) == (None, "acquisition")
    scanners = {row["path"]: row["scanner"] for row in films[1]}
    pairs = [(scanners[row["path"]], row["apparent_source"]) for row in rows]
    agreeing = sum(max(pairs.count((scanner, source)) for scanner in "AB") for source in {each for _, each in pairs})
    assert agreeing > 0.95 * FILMS
    assert finding.metrics["remedy"] is not None
    assert {row["weights_from"] for row in rows} <= {"apparent source", ""}


def test_two_causes_are_tried_together(films, tmp_path):
    """Each column knows the scanner of two films in three."""

    def thirds(number, row):
        third, scanner = number // 2 % 3, row["scanner"]
        return {"scanner": None, "room": "?" if third == 0 else scanner, "site": "?" if third == 1 else scanner}

    finding, _ = audited(films, tmp_path, thirds)
    assert sorted(finding.together) == ["room", "site"]
    assert finding.metrics["share_explained"] > 0.7
    assert "Together with" in finding.summary


def test_each_finding_gets_a_cause_and_a_rare_one_sets_no_weights(films, tmp_path):
    rng = np.random.default_rng(0)

    def findings(_, row):
        present = {"Rare": row["scanner"] == "B" and rng.random() < 0.15, "Mass": rng.random() < 0.5}
        return {"label": "|".join(name for name, there in present.items() if there) or "No Finding"}

    finding, rows = audited(films, tmp_path, findings)
    each = {record["finding"]: record for record in finding.by_finding}
    assert {name: record["cause"] for name, record in each.items()} == {
        "any finding": None,
        "Mass": None,
        "Rare": "scanner",
    }
    assert each["Rare"]["auc_against_cause"] < each["Rare"]["auc_usual"]
    assert (finding.metrics["remedy"], {row["weight"] for row in rows}) == (None, {"1.0"})
    assert "a rare one must not set those of all" in finding.advice[0]
    assert finding.metrics["effective_images"] is None


def test_a_rare_class_keeps_its_weights(films, tmp_path):
    """A hernia lies outside the lungs, which rules out cropping."""

    def classes(number, row):
        return {"label": "hernia"} if number < 30 and row["scanner"] == "B" else {}

    finding, rows = audited(films, tmp_path, classes)
    assert finding.metrics["remedy"] in {"weighting", "matching"}
    assert {row["weight"] for row in rows if row["label"] == "hernia"} == {"1.0"}


def test_weights_that_would_give_another_finding_a_shortcut_are_turned_down(films, tmp_path):
    """Both scanners see as many large hearts. Balancing "any finding" would make them scanner A's."""

    def findings(number, row):
        present = {"Opacity": row["label"] == "sick", "Cardiomegaly": number % 10 < 2}
        return {"label": "|".join(name for name, there in present.items() if there) or "No Finding"}

    finding, rows = audited(films, tmp_path, findings)
    reasons = {each["remedy"]: each["reason"] for each in finding.remedies}
    assert reasons["weighting"] == "it would make a shortcut for Cardiomegaly"
    assert {row["weight"] for row in rows} == {"1.0"}


def test_accepting_another_confounder_does_not_flatter_the_cost(films, tmp_path):
    def rooms(number, row):
        return {"room": row["scanner"] if number % 10 < 7 else "AB"[number // 10 % 2]}

    plain, _ = audited(films, tmp_path)
    waived, _ = audited(films, tmp_path, rooms, policy={"accepted_confounders": ["room"]})
    assert waived.metrics["auc_against_cause"] == pytest.approx(plain.metrics["auc_against_cause"], abs=0.08)


def test_images_that_were_measured_for_another_finding_do_not_fill_the_controls():
    target = Target(positive="Mass", negative="other")
    rows = pl.DataFrame({"row": range(40)}).with_columns(
        (pl.col("row") % 2).alias(target.column), rank="row", group="row", keep=True, weight=1.0
    )
    assert fair_sample(rows, target, pl.Series([*range(10), 20, 26, 31]))["row"].to_list() == list(range(10))
    assert fair_sample(rows, target, rows["row"]).height == 40


def test_cropping_is_judged_by_the_trace_of_the_finding_that_it_is_tried_on(tmp_path, weights):
    """The worst shortcut is a rare finding's strip. The common one's is noise, which cropping leaves."""
    rng, rows = np.random.default_rng(4), []
    for number in range(FILMS):
        present = {"Opacity": number % 2 == 1, "Rare": number % 11 == 0}
        scanner_b = rng.random() < (0.75 if present["Opacity"] else 0.25)
        pixels = draw_film(rng, diseased=present["Opacity"], density=0.8 * FAINT).pixels
        if scanner_b:
            pixels = (pixels + rng.normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)
        pixels[-5:] *= rng.random() >= (0.95 if present["Rare"] else 0.06)
        put(tmp_path / "films", {f"{number}.png": pixels})
        label = "|".join(name for name, there in present.items() if there) or "No Finding"
        rows.append({"path": f"{number}.png", "label": label, "scanner": "AB"[int(scanner_b)]})
    finding, _ = audited((tmp_path / "films", rows), tmp_path)
    remedies = {each["remedy"]: each for each in finding.remedies}
    assert finding.metrics["finding"] == "Rare"
    assert remedies["cropping"]["reason"] == "the trace is in the lungs too"
    assert remedies["weighting"]["auc_shortcut"] < 0.65


def test_normalising_is_not_credited_with_a_shortcut_that_was_weak_to_begin_with():
    rng, positive = np.random.default_rng(0), np.arange(600) % 2 == 1
    design = Design.build(positive, np.ones(600), np.arange(600), np.arange(600, dtype=np.uint64), 0, per_patient=False)
    noise = rng.normal(size=600)
    stamp = noise + 5 * (rng.random(600) < np.where(positive, 0.12, 0.05))
    assert "not shown" in objection_to_normalising(design, stamp, stamp)
    assert objection_to_normalising(design, noise + 1.5 * positive, noise) is None


def test_a_remedy_is_not_credited_with_the_gain_of_one_that_some_folds_chose(films, tmp_path, monkeypatch):
    def weighting_with_croppings_gain(design, against, classifiers):
        return 1, Effect.of(design, against, classifiers[0].scores, classifiers[-1].scores)

    monkeypatch.setattr(trial, "choose_remedy", weighting_with_croppings_gain)
    finding, _ = audited(films, tmp_path, seed=1)
    figures = {each["remedy"]: each["auc_against_cause"] for each in finding.remedies}
    assert finding.metrics["remedy"] == "weighting"
    assert finding.metrics["auc_against_cause_remedied"] == figures["weighting"] < figures["cropping"] - 0.1


def test_weights_that_help_one_finding_and_not_the_others_are_turned_down(films, tmp_path, monkeypatch):
    def no_gain(*_):
        return {Target(positive="Edema", negative="other"): SimpleNamespace(gain=SimpleNamespace(value=0.0))}, None

    monkeypatch.setattr(trial, "_apply_to_others", no_gain)
    finding, rows = audited(films, tmp_path, seed=2)
    assert "the other findings gain too little" in {each["reason"] for each in finding.remedies}
    assert {row["weight"] for row in rows} == {"1.0"}


def test_a_record_is_not_ruled_out_for_want_of_images(films, tmp_path):
    finding, _ = audited(films, tmp_path, lambda number, _: {} if number < 44 else {"label": ""})
    assert finding.summary.startswith("The cause may be scanner, but the images are too few to tell.")
    assert sentences.RECORD_SOURCES not in finding.advice


def test_nobody_is_asked_to_collect_images_whose_scanner_is_not_recorded(films, tmp_path):
    finding, _ = audited(films, tmp_path, lambda _, row: {"scanner": row["scanner"].replace("A", "")})
    assert finding.advice[-1].endswith(
        "Record the scanner of every image, and collect cases and controls that are alike in it."
    )


def test_a_cause_that_explains_hardly_anything_is_not_named_nor_said_to_explain_all():
    age = Attribute(name="age", source="table", acquisition=False)
    diagnosis = Diagnosis(
        target=Target(positive="Mass", negative="other"),
        causes=(Cause(attribute=age, role="likely cause", label_auc=0.8, pixel_auc=0.7, auc_within=0.64),),
        together=(age,),
        auc_outside=0.65,
        auc_within_together=0.64,
        has_shortcut=True,
        is_common=True,
    )
    assert diagnosis.named_cause is None
    assert "perhaps all" not in sentences.how_much_is_explained(diagnosis, "chance")


def test_the_advice_says_what_a_remedy_leaves_and_which_finding_it_does_not_help():
    weak, strong = Estimate(0.58, 0.53, 0.63, 0.02, 0), Estimate(0.9, 0.85, 0.95, 0.02, 0)
    remedy = Remedy("cropping", (), np.ones(1), Leftover(shortcut=weak, everything=strong), 500, 500)
    outcome = trial.Outcome(remedy, Effect(strong, strong, Change(0.2, 0.02), Change(0, 0.01)))
    common, rare = (Target(positive=name, negative="other") for name in ("Opacity", "Rare"))
    tried = trial.Trial([outcome], outcome, {common: outcome.effect})
    for target in (common, rare):
        lines = sentences.advice(tried, SimpleNamespace(target=target, against_cause=weak), "")
        assert ("was not shown to help 'Rare'" in lines[0]) == (target == rare)
        assert "without the lungs" not in lines[1]


def test_too_few_images_to_rule_a_cause_out_is_no_pass(films, tmp_path):
    finding, _ = audited(films, tmp_path, lambda number, _: {"label": "ab"[number // 2 % 2] if number < 40 else ""})
    assert (finding.status, finding.metrics["auc_usual"], finding.cost) == ("not_assessed", None, "")
    assert "too few" in finding.summary


def test_an_attribute_is_not_inferred_where_the_network_hedges():
    assert two_way(pl.Series([0.99, 0.02, 0.97, 0.6, None]), "AP", "PA").to_list() == ["AP", "PA", "AP", "AP", None]
    assert two_way(pl.Series([0.99, 0.3, 0.7, 0.6]), "AP", "PA") is None


@pytest.mark.integration
def test_the_view_is_named_without_its_column_and_can_be_accepted(real_data, weights, tmp_path):
    rows = read_rows(real_data / "nih/opacity.csv")[::2]
    (tmp_path / "images").mkdir()
    for row in rows:
        shutil.copy(real_data / "nih" / row["path"], tmp_path / row["path"])
    write_rows(tmp_path / "labels.csv", [{name: row[name] for name in ("path", "label", "patient")} for row in rows])
    report, images = audit(tmp_path, checks="confounders")
    finding = report.checks["confounders"]
    assert (finding.ranking[0]["attribute"], finding.ranking[0]["source"]) == ("view", "pixels")
    assert np.mean([images[row["path"]]["inferred:view"] == row["view"] for row in rows]) > 0.97
    assert finding.metrics["auc_against_cause"] < finding.metrics["auc_usual"] - 0.1

    waived, _ = audit(tmp_path, checks="shortcuts", policy={"accepted_confounders": ["view"]})
    figures = waived.checks["shortcuts"].metrics
    assert figures["auc_outside"] < figures["auc_outside_unadjusted"] - 0.05

    write_rows(tmp_path / "labels.csv", rows)
    ranking = audit(tmp_path, checks="confounders")[0].checks["confounders"].ranking
    roles = {cause["attribute"]: cause["role"] for cause in ranking}
    assert (ranking[0]["source"], roles["view"], roles["view (pixels)"]) == (
        "table",
        "likely cause",
        "repeats a record",
    )


def cost_in_words(name, *, has_cases):
    low = Estimate(auc=0.2, low=0.1, high=0.3, error=0.05, p_value=1)
    against = SimpleNamespace(has_cases=has_cases, has_controls=True)
    target = Target(positive="sick", negative="normal")
    shares = pl.DataFrame({"level": ["AP", "PA"], "images": 50, "cases": [0.9, 0.1], "controls": [0.2, 0.8]})
    costing = SimpleNamespace(target=target, usual=low, against=against, against_cause=low)
    return sentences.cost(costing, name, shares, None)


def test_a_whole_class_is_not_said_to_go_against_the_cause():
    words = cost_in_words("view", has_cases=False)
    assert "Given only the normal images whose view is 'AP', and all sick images, it would" in words
    assert words.endswith("20 times in 100: 0.20 (0.10 to 0.30), which is worse than guessing.")


def test_a_cost_against_apparent_sources_says_that_the_labels_chose_its_images():
    assert "may be too low" in cost_in_words("apparent source", has_cases=True)
