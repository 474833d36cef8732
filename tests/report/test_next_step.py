"""The next step, and that its command works when it is pasted."""

import datetime
import json
import os
import shlex
import subprocess
import sys
from types import SimpleNamespace

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hilum
from hilum.checks.registry import select_checks
from hilum.domain.catalogue import Labelling, Target
from hilum.domain.policy import SEVERITY, Policy
from hilum.domain.remedy import APPARENT_SOURCE, EarlierRemedy
from hilum.domain.report import Finding
from hilum.domain.specs import AuditSpec
from hilum.orchestrator import audit as audit_plan
from hilum.report.command import Words, command_for
from hilum.report.next_step import Situation, cost_of, next_step
from hilum.report.obstacle import obstacle_of

from builders import film, put, read_rows, run, write_rows

AWKWARD = "-the $set; it's `odd`"


def findings_with(statuses, options=None, remedy=None):
    """Every other check passes. Each one's advice is its name."""
    statuses = {check.name: "pass" for check in select_checks(options or AuditSpec())} | statuses
    findings = {name: Finding(status=status, summary="", advice=[f"<{name}>"]) for name, status in statuses.items()}
    if "confounders" in findings:
        findings["confounders"].metrics = {"remedy": remedy}
    return findings


def step_for(statuses, remedy=None, options=None, decision="accept", **situation):
    options = AuditSpec(**options or {})
    step = next_step(Situation(options, findings_with(statuses, options, remedy), decision, **situation))
    return step.action, " ".join(step.sentences)


SHORTCUT = {"shortcuts": "fail", "confounders": "warn"}
UNKNOWN = {"shortcuts": "not_assessed"}
SCORES = {"predictions": "scores.csv"}
MODEL = {"model": "model.onnx"}


@pytest.mark.parametrize(
    ("step", "action", "words"),
    [
        (step_for({}), "export", "Export the training set"),
        (step_for({"leakage": "fail"}), "export", "no known patient in two splits"),
        (step_for({"labels": "warn"}), "export", "<labels>"),
        (step_for(SHORTCUT | {"privacy": "warn"}, "cropping"), "export", "<privacy> <confounders> Export the training"),
        (step_for(SHORTCUT), "audit_again", "<confounders> Exporting does not mend the shortcut"),
        (step_for(SHORTCUT | {"leakage": "fail"}), "audit_again", "<leakage> <confounders>"),
        (step_for(UNKNOWN | {"leakage": "fail"}, obstacle="too_few"), "audit_again", "<leakage> Collect"),
        (step_for(UNKNOWN, obstacle="remedied", is_cleaned=True), "train", "<shortcuts>"),
        (step_for(SHORTCUT, is_cleaned=True), "audit_again", "does not mend"),
        (step_for({}, is_cleaned=True), "train", "cleaned images"),
        (step_for(SHORTCUT | {"privacy": "fail"}, "weighting", decision="send_back"), "audit_again", "Pass none"),
        (step_for({"files": "fail"}, decision="send_back", is_watched=True), None, "when it arrives"),
        (step_for(UNKNOWN, obstacle="too_few"), "audit_again", "more patients"),
        (step_for(UNKNOWN, obstacle="no_labels"), "audit_with_labels", "--labels"),
        (step_for(UNKNOWN, obstacle="no_labels", is_watched=True), None, "Ask the sender for a table"),
        (step_for(UNKNOWN, obstacle="outside_the_lungs"), "export", "cannot look for shortcuts"),
        (step_for({}, options={"checks": "duplicates"}, decision=None), "audit_in_full", "Only some checks"),
        (step_for({}, options=SCORES), "audit_elsewhere", "another hospital"),
        (step_for({"performance": "not_assessed"}, options=SCORES), "audit_again", "<performance>"),
        (step_for(SHORTCUT | {"performance": "warn"}, "weighting", SCORES), "export", "Train the model again"),
    ],
)
def test_the_step_follows_from_the_state(step, action, words):
    assert step[0] == action
    assert words in step[1]


@given(
    st.dictionaries(st.sampled_from(["leakage", "labels", "privacy", "confounders"]), st.sampled_from(SEVERITY)),
    st.sampled_from(["fail", "warn"]),
    st.sampled_from([{}, SCORES]),
    st.booleans(),
)
def test_a_shortcut_without_a_remedy_is_never_exported_or_trained_on(statuses, status, options, is_cleaned):
    action, _ = step_for(statuses | {"shortcuts": status}, options=options, is_cleaned=is_cleaned)
    assert action not in {"export", "train"}


@pytest.mark.parametrize(
    ("before", "after", "is_advised"),
    [("pass", "warn", True), ("warn", "fail", True), ("warn", "warn", False), ("fail", "pass", False)],
)
def test_a_remedy_does_not_hide_the_advice_on_that_models_performance(before, after, is_advised):
    options, statuses = AuditSpec(model=("before", "after")), {"before": before, "after": after}
    findings = findings_with({"performance": min(before, after, key=SEVERITY.index)}, options)
    findings["performance"].models = [{"model": name, "status": status} for name, status in statuses.items()]
    findings["attention"].models = [{"model": name, "status": "pass", "remedied": name == "after"} for name in statuses]
    assert ("<performance>" in next_step(Situation(options, findings, "accept")).sentences) == is_advised


@pytest.mark.parametrize(
    ("obstacle", "performance", "action", "words"),
    [
        ("outside_the_lungs", "pass", "audit_elsewhere", "another hospital"),
        ("one_class", "not_assessed", "audit_again", "the other class"),
    ],
)
def test_more_patients_are_not_asked_for_where_they_cannot_judge_a_model(obstacle, performance, action, words):
    options = AuditSpec(**MODEL)
    findings = findings_with(UNKNOWN | {"performance": performance}, options)
    findings["attention"] = Finding(status="not_assessed", summary="", models=[])
    step = next_step(Situation(options, findings, "accept", obstacle))
    assert (step.action, words in step.sentences[0]) == (action, True)


@pytest.mark.parametrize(("extent", "is_all"), [("background", True), ("whole image", False)])
def test_the_sender_is_asked_about_a_mark_and_to_remove_it_if_it_is_all(extent, is_all):
    findings = findings_with(SHORTCUT)
    findings["shortcuts"].metrics = {"mark": True, "extent": extent}
    request = next_step(Situation(AuditSpec(), findings, "accept")).sentences[0]
    assert ("what puts the mark there" in request, "without it" in request) == (True, is_all)


@pytest.mark.parametrize(
    ("remedy", "highest", "obstacle"),
    [
        ({}, 0.55, "too_few"),  # another finding is too rare, or the AUC is under 0.5 by luck
        ({"weights_from": (APPARENT_SOURCE,)}, 0.55, "remedied"),
        ({"in_pixels": ("cropping",)}, 0.8, "remedied"),
    ],
)
def test_more_images_are_asked_for_only_if_they_could_give_a_pass(remedy, highest, obstacle):
    labelling = Labelling(targets=(Target(positive="sick", negative="normal"),), remedy=EarlierRemedy(**remedy))
    context = SimpleNamespace(
        catalogue=SimpleNamespace(usable=1, labelling=labelling),
        usable=pl.DataFrame({"mask_problem": [None]}),
        policy=Policy(),
    )
    shortcuts = Finding(status="not_assessed", summary="", metrics={"auc_outside": 0.5, "auc_outside_high": highest})
    assert obstacle_of(context, {"shortcuts": shortcuts}) == obstacle


def test_the_cost_is_the_measured_one_or_says_that_there_is_none():
    findings = findings_with(SHORTCUT)
    assert "not measured" in cost_of(findings)
    findings["confounders"].cost = "It scores 0.70."
    assert (cost_of(findings), cost_of(findings_with({}))) == ("It scores 0.70.", "")


def test_a_cleaned_audit_trains_as_cleaned_and_audits_new_images_too():
    words = Words(
        ("set",), {"labels": ["a/images.csv"], "cleaned": None, "checks": ["files"]}, model="m", next_audit="b"
    )
    assert command_for("train", words) == "hilum train set --labels a/images.csv --cleaned --out m"
    assert command_for("audit_in_full", words) == "hilum audit set --labels a/images.csv --cleaned --out b"
    assert command_for("audit_again", words) == "hilum audit set --labels a/images.csv --checks files --out b"


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def pasted(command):
    """As a shell runs it, with this Python's Hilum."""
    script = f'hilum() {{ {shlex.quote(sys.executable)} -m hilum "$@"; }}; {command}'
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode in {0, 1}, done.stderr
    return done.stdout


def last_line(printed):
    return printed.splitlines()[-1].strip()


@pytest.mark.integration
def test_the_printed_commands_lead_from_unlabelled_images_to_a_training_set(here, weights):
    put(here / AWKWARD, {f"{number}.png": number for number in range(4)})
    printed = run("audit", "--checks", "files", "--seed", 3, "--out", "the audit", "--", AWKWARD).stdout
    assert last_line(printed) == json.loads((here / "the audit/report.json").read_text())["next_command"]
    printed = pasted(last_line(printed))
    assert "the images have no labels" in " ".join(printed.split())

    # Hernias lie outside the lungs, so no more images could settle `shortcuts`.
    table = here / "the audit-2/images.csv"
    write_rows(table, [row | {"label": ["normal", "hernia"][n % 2]} for n, row in enumerate(read_rows(table))])
    printed = pasted(last_line(printed))
    report = json.loads((here / "the audit-3/report.json").read_text())
    assert (report["seed"], report["dataset"]["classes"]) == (3, {"hernia": 2, "normal": 2})
    pasted(last_line(printed))
    assert len(list((here / "the audit-3/training-set").rglob("*.png"))) == 4


def test_an_export_goes_beside_a_dataset_that_holds_its_audit(here, weights):
    put(here / "set", {"normal/a.png": 0, "hernia/b.png": 1})
    os.chdir("set")
    report = hilum.audit(".", out="audit")
    assert report.next_command == "hilum export . --audit audit --out ../set-training-set"
    assert report.next_command in (here / "set/audit/report.html").read_text()
    assert hilum.export(".", audit="audit", out="../set-training-set").images == 2


@pytest.mark.parametrize(
    ("dataset", "options", "command"),
    [
        ("set", {"seed": 2, "where": "label=normal"}, "set --seed 2 --where label=normal --out audit-2"),
        ("set", {"out": None}, "DATASET OPTIONS --out NEW_FOLDER"),
        ("set", {"anonymous": True}, "DATASET OPTIONS --out NEW_FOLDER"),
        ("set", {"policy": {"leaked_fail": 0.5}}, "set OPTIONS --out audit-2"),
        ("set", {"where": ["label=normal", "label=P17"]}, "set OPTIONS --out audit-2"),
        ("Zebedee_Quillfeather_1961-04-23/set", {}, "DATASET --out audit-2"),
        ("new\nline/set", {}, "DATASET --out audit-2"),
    ],
)
def test_what_a_report_may_not_print_or_cannot_spell_stays_a_blank(here, dataset, options, command):
    put(here / dataset, {"normal/a.png": film(0), "sick/b.png": film(1)})
    report = hilum.audit(dataset, checks="files", **{"out": "audit"} | options)
    assert report.next_command == f"hilum audit {command}"


def test_the_date_is_that_of_the_run_though_the_rest_is_cached(here, monkeypatch):
    put(here / "set", {"a.png": 0})
    first = hilum.audit("set", checks="files")
    tomorrow = first.date + datetime.timedelta(days=1)
    monkeypatch.setattr(audit_plan, "datetime", SimpleNamespace(date=SimpleNamespace(today=lambda: tomorrow)))
    assert hilum.audit("set", checks="files") == first.model_copy(update={"date": tomorrow})
