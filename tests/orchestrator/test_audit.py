"""Whole audits of drawn datasets, whose faults are known."""

import json
import re
import shutil

import cv2
import numpy as np
import pytest

import hilum
from hilum.checks.content import series
from hilum.checks.registry import CHECKS

from builders import audit, ct_slice, dicom, film, put, read_rows, write_rows


def relabelled(dataset, tmp_path, change):
    """A copy of a dataset's table with each row changed; a change of None drops the column."""
    rows = [row | change(number, row) for number, row in enumerate(read_rows(dataset / "labels.csv"))]
    return write_rows(tmp_path / "table.csv", [{k: v for k, v in row.items() if v is not None} for row in rows])


def test_the_demo_finds_every_planted_fault(demo):
    report = demo[2]
    checks = report.checks
    assert (report.verdict, report.dataset.usable, report.dataset.patients) == ("fail", 246, 240)
    assert checks["files"].metrics | {"unreadable": 1, "missing": 1} == checks["files"].metrics
    assert (checks["duplicates"].metrics["removable"], checks["leakage"].metrics["patients_across_splits"]) == (6, 6)
    shortcut = checks["shortcuts"].metrics
    assert checks["shortcuts"].status == "fail"
    assert shortcut["auc_outside_low"] < 0.85 < shortcut["auc_outside_high"]
    assert (shortcut["place"], shortcut["extent"], checks["shortcuts"].detectors[0]["detector"] != "tone") == (
        "at the top left",
        "background",
        True,
    )
    assert checks["embeddings"].metrics["balanced_accuracy_after"] > 0.9
    assert [point["margin"] for point in checks["occlusion"].expansion] == [0, 10, 30, 50, 80, 120, 140]
    assert checks["occlusion"].exclusion[0]["auc"] == shortcut["auc_lungs_removed"]


def test_the_cause_is_the_attribute_that_also_shows_in_the_pixels(demo):
    confounders = demo[2].checks["confounders"]
    roles = [(cause["attribute"], cause["role"]) for cause in confounders.ranking if cause["source"] == "table"]
    assert roles == [("scanner", "likely cause"), ("ward", "follows the label"), ("age", "unrelated")]
    assert [(cause["attribute"], cause["source"]) for cause in confounders.ranking[:2]] == [
        ("scanner", "table"),
        ("marker", "pixels"),
    ]
    assert re.match(
        r"Scanner is 'B' in 8\d% of the pneumonia images and 1\d% of the normal images", confounders.summary
    )


def test_a_cause_that_costs_nothing_gets_no_remedy(demo):
    confounders = demo[2].checks["confounders"]
    assert (confounders.status, confounders.metrics["remedy"]) == ("warn", None)
    assert confounders.metrics["auc_against_cause"] > 0.95
    assert "loses too little" in confounders.advice[0]
    assert {row["weight"] for row in read_rows(demo[1] / "images.csv") if row["keep"] == "true"} == {"1.0"}


def test_images_csv_scores_each_image(demo):
    scanner = {row["path"]: row["scanner"] for row in read_rows(demo[0] / "labels.csv")}
    cases = [
        row for row in read_rows(demo[1] / "images.csv") if row["label"] == "pneumonia" and row["status"] == "usable"
    ]
    stamped, plain = (
        np.mean([float(row["shortcut_score"]) for row in cases if scanner[row["path"]] == name]) for name in "BA"
    )
    assert stamped > 0.5 > -0.3 > plain


def test_columns_that_restate_identify_or_coincide_are_told_apart(demo, tmp_path):
    def more(number, row):
        sick = row["label"] == "pneumonia"
        return {
            "outcome": "treated" if sick else "sent home",
            "hospital": "north" if sick else "south",
            "code": 90210000 + 7 * number,
        }

    confounders = audit(demo[0], labels=relabelled(demo[0], tmp_path, more), checks="confounders")[0].checks[
        "confounders"
    ]
    first, last = confounders.ranking[0], confounders.ranking[-1]
    assert (first["attribute"], first["role"], first["pixel_auc"], confounders.status) == (
        "hospital",
        "inseparable",
        None,
        "fail",
    )
    assert (last["attribute"], last["role"], confounders.identifying_columns) == (
        "outcome",
        "restates the label",
        ["code"],
    )
    assert confounders.advice[0].startswith("No remedy exists")


def test_a_merge_whose_origin_is_the_class_names_the_origin(demo, tmp_path):
    for row in read_rows(demo[0] / "labels.csv")[20:100]:
        put(tmp_path, {f"{row['label']}/{row['path']}": (demo[0] / row["path"]).read_bytes()})
    report, _ = audit(tmp_path / "normal", tmp_path / "pneumonia", checks="confounders")
    assert (report.verdict, report.checks["confounders"].metrics["cause"]) == ("fail", "origin")


def test_an_accepted_confounder_is_judged_within_its_strata_and_recorded(demo):
    shortcuts = audit(demo[0], checks="shortcuts", policy={"accepted_confounders": ["Scanner"]})[0].checks["shortcuts"]
    assert shortcuts.status in {"pass", "not_assessed"}
    assert shortcuts.metrics["auc_outside_unadjusted"] == demo[2].checks["shortcuts"].metrics["auc_outside"]
    assert shortcuts.waivers == ["Scanner"]
    with pytest.raises(hilum.InputError, match="'view' is no attribute"):
        audit(demo[0], checks="shortcuts", policy={"accepted_confounders": ["view"]})


def test_each_finding_of_a_multi_label_table_gets_a_status(demo, tmp_path):
    def findings(number, row):
        present = {
            "Pneumonia": row["label"] == "pneumonia",
            "Cardiomegaly": row["scanner"] == "B",
            "Mass": number % 8 < 4,
            "Rare": number == 30,
        }
        return {"label": "|".join(name for name, there in present.items() if there) or "No Finding"}

    table, out = relabelled(demo[0], tmp_path, findings), tmp_path / "out"
    report = hilum.audit(demo[0], labels=table, checks="confounders", out=out)
    each = {finding["finding"]: finding for finding in report.checks["shortcuts"].findings}
    assert (report.checks["shortcuts"].metrics["finding"], each["Pneumonia"]["status"]) == ("Pneumonia", "fail")
    assert each["Mass"]["status"] in {"pass", "not_assessed"}
    assert "outside the lungs" in each["Cardiomegaly"]["reason"]
    assert "at least 10" in each["Rare"]["reason"]
    assert audit(demo[0], labels=out / "images.csv")[0].dataset.classes == report.dataset.classes


def test_with_three_classes_the_worst_is_named(demo, tmp_path):
    table = relabelled(
        demo[0], tmp_path, lambda n, row: {"label": "stamped" if row["scanner"] == "B" else f"plain{n // 2 % 2}"}
    )
    shortcuts = audit(demo[0], labels=table, checks="confounders")[0].checks["shortcuts"]
    assert (shortcuts.metrics["finding"], len(shortcuts.findings)) == ("stamped", 3)


def test_a_class_outside_the_lungs_does_not_set_the_rest_apart(demo, tmp_path):
    coins = np.random.default_rng(0).integers(2, size=1000)
    table = relabelled(
        demo[0], tmp_path, lambda n, row: {"label": "hernia" if row["scanner"] == "B" else f"plain{coins[n]}"}
    )
    shortcuts = audit(demo[0], labels=table, checks="shortcuts")[0].checks["shortcuts"]
    each = {finding["finding"]: finding for finding in shortcuts.findings}
    assert "outside the lungs" in each["hernia"]["reason"]
    # With the stamped films among "the rest", these would be near 0.8.
    assert [each[name]["auc_outside"] < 0.65 for name in ("plain0", "plain1")] == [True, True]
    assert shortcuts.metrics["images"] <= sum(row["scanner"] == "A" for row in read_rows(table))


def test_disease_inside_the_lungs_passes(honest):
    report, _ = audit(honest, checks="confounders,histograms,attention,leakage")
    assert {name: finding.status for name, finding in report.checks.items() if finding.status != "pass"} == {}
    assert report.checks["shortcuts"].metrics["auc_lungs_only"] > 0.9
    assert report.checks["attention"].metrics["fdr"] < report.checks["attention"].metrics["fdr_chance"] - 0.1


def test_a_trace_through_the_whole_image_is_not_cured_by_cropping(tmp_path, weights):
    rng, rows = np.random.default_rng(0), []
    for number in range(160):
        noisy = rng.random() < (0.9 if number % 2 else 0.1)
        put(tmp_path, {f"{number}.png": cv2.convertScaleAbs(film(number) + noisy * rng.normal(0, 2, (256, 256)))})
        rows.append({"path": f"{number}.png", "label": ["normal", "sick"][number % 2]})
    write_rows(tmp_path / "labels.csv", rows)
    checks = audit(tmp_path, checks="confounders")[0].checks
    assert (checks["shortcuts"].status, checks["shortcuts"].metrics["extent"]) == ("fail", "whole image")
    assert next(r for r in checks["confounders"].remedies if r["remedy"] == "cropping")["auc_shortcut"] > 0.75


def test_ct_is_recognised_and_scored_per_patient(tmp_path, weights):
    files = {}
    for patient in range(30):
        for number in range(2):
            image = ct_slice(2 * patient + number).copy()
            image[-5:] *= patient % 2 == 0
            files[f"{['normal', 'sick'][patient % 2]}/p{patient}_{number}.png"] = image
    report, rows = audit(
        put(tmp_path, files | {"sick/p1_film.png": 0}), patient_pattern=r"p(\d+)_", checks="confounders"
    )
    shortcuts = report.checks["shortcuts"]
    assert (report.dataset.modality, report.dataset.patients, shortcuts.status) == ("ct", 30, "fail")
    assert "Slices are scored per patient." in shortcuts.notes
    assert rows["sick/p1_film.png"]["mask_problem"] == "an X-ray among CT slices"


@pytest.mark.parametrize(
    ("names", "reason"),
    [(["a.png", "b.png"], "no labels"), (["x/a.png", "x/b.png"], "one class"), (["x/a.png", "y/b.png"], "at least 10")],
)
def test_too_little_to_go_on_is_inconclusive_and_says_why(tmp_path, weights, names, reason):
    report, _ = audit(put(tmp_path, dict(zip(names, range(2), strict=True))), checks=[])
    assert (report.verdict, report.checks["duplicates"].status, report.checks["confounders"].ranking) == (
        "inconclusive",
        "pass",
        [],
    )
    assert reason in report.checks["shortcuts"].summary


def test_findings_depend_on_neither_names_nor_order(demo, tmp_path):
    rows = read_rows(demo[0] / "labels.csv")[::-1]
    for number, row in enumerate(rows):
        if (demo[0] / row["path"]).exists():
            shutil.copy(demo[0] / row["path"], tmp_path / f"{number}.png")
        row["path"] = f"{number}.png"
    write_rows(tmp_path / "labels.csv", rows)
    again = hilum.audit(tmp_path)
    for name, finding in demo[2].checks.items():
        assert (again.checks[name].metrics, again.checks[name].summary) == (finding.metrics, finding.summary)


def test_report_json_keeps_the_contract(demo):
    report = json.loads((demo[1] / "report.json").read_text())
    assert report["schema_version"] == 1
    assert report["dataset"]["classes"] == {"normal": 123, "pneumonia": 123}
    assert CHECKS.keys() - report["checks"].keys() == {"performance", "external", "drift"}
    unmeasured = {
        f"{name}.{metric}"
        for name, found in report["checks"].items()
        for metric, value in found["metrics"].items()
        if value is None
    }
    of_ct = {f"content.{metric}" for metric in series.METRICS}
    of_remedies = {
        name for name in unmeasured if name.endswith((".remedy", ".effective_images")) or "_remedied" in name
    }
    assert unmeasured - of_remedies == {
        "confounders.apparent_sources",
        "leakage.images_in_other_datasets",
        "shortcuts.auc_outside_unadjusted",
        *of_ct,
    }
    assert hilum.Report.model_validate(report) == demo[2]


def test_the_page_is_one_small_offline_file(demo):
    page = (demo[1] / "report.html").read_text()
    assert len(page) < 4_000_000
    assert not re.search(r"https?://|<script|<link", page)
    assert page.count("<img") > 40


def test_an_anonymous_report_has_no_names_and_no_single_patients_pictures(demo, tmp_path):
    report = hilum.audit(demo[0], anonymous=True, out=tmp_path)
    assert len(report.images) == 1  # the map of the shortcut
    assert all(".png" not in (tmp_path / name).read_text() for name in ("report.html", "report.json"))


def test_users_text_stays_text(demo, tmp_path):
    names = {"normal": "<script>alert(1)</script>$x^$", "pneumonia": "=cmd()"}
    table = relabelled(
        demo[0],
        tmp_path,
        lambda _, row: {"label": names[row["label"]], "<b>site</b>": f"<u>{row['scanner']}", "scanner": None},
    )
    hilum.audit(demo[0], labels=table, out=tmp_path / "out", checks="confounders,histograms")
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;script&gt;alert" in page
    assert not re.search("<script|<b>site|<u>", page)
    assert {row["label"] for row in read_rows(tmp_path / "out/images.csv")} == {names["normal"], "'=cmd()", ""}
    assert set(audit(demo[0], labels=tmp_path / "out/images.csv")[0].dataset.classes) == set(names.values())


def test_identifiers_and_rare_values_reach_no_output(tmp_path, weights):
    rows = []
    for n in range(48):
        header = {
            "PatientName": f"SECRET^{n}",
            "PatientID": f"SECRET{n}",
            "AccessionNumber": f"SECRET{n}",
            "PatientBirthDate": "19010203",
        }
        header |= {"InstitutionName": "SECRET CLINIC" if n < 4 else f"Hospital {n % 2}", "Manufacturer": "Acme"}
        put(tmp_path / "set", {f"{n}.dcm": dicom(film(n), **header)})
        secrets = {
            "Full Name": f"SECRET {n % 3}",
            "DOB": "1901-02-03",
            "misc": f"SECRET-{n}",
            "town": "SECRET" if n < 3 else "large",
        }
        rows.append({"path": f"{n}.dcm", "label": ["normal", "sick"][n % 2]} | secrets)
    write_rows(tmp_path / "set/labels.csv", rows)
    report = hilum.audit(tmp_path / "set", out=tmp_path / "out", checks="confounders")
    assert (report.dataset.patients, report.checks["confounders"].metrics["cause"]) == (48, "institution")
    for output in (tmp_path / "out").iterdir():
        assert not re.search("SECRET|19010203|1901-02", output.read_text())


def test_flags_say_why_an_image_is_not_kept(demo):
    flags, images = read_rows(demo[1] / "flags.csv"), read_rows(demo[1] / "images.csv")
    dropped = {row["path"] for row in flags if row["action"] == "drop"}
    assert dropped == {row["path"] for row in images if row["keep"] == "false" and row["status"] != "ignored"}
    assert {(row["check"], row["flag"]) for row in flags} >= {
        ("files", "unreadable"),
        ("files", "missing"),
        ("duplicates", "copy"),
    }
