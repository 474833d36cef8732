"""A check never passes on weights or pixels that were made to satisfy it."""

import polars as pl
import pytest

from hilum.checks.context import Context
from hilum.checks.contract import Check
from hilum.checks.needs import Audit
from hilum.checks.registry import CHECKS
from hilum.checks.shortcuts.exhibits import RESULTS
from hilum.domain.catalogue import SCHEMA, Catalogue, Labelling
from hilum.domain.evidence import Grid
from hilum.domain.remedy import APPARENT_SOURCE, MAYBE_APPARENT_SOURCE, EarlierRemedy
from hilum.domain.report import Finding
from hilum.domain.specs import AuditSpec
from hilum.engine.opening import store_of
from hilum.engine.settings import load_settings
from hilum.engine.workspace import Workspace

FITTED = ["shortcuts", "confounders", "occlusion", "histograms", "attention"]
CIRCULAR = [{"weights_from": ("age", APPARENT_SOURCE)}, {"weights_from": (MAYBE_APPARENT_SOURCE,)}]


def finding_of(name, status, subject="dataset", **remedy):
    assert name in CHECKS
    workspace = Workspace(store_of(load_settings()))
    catalogue = Catalogue(
        table=workspace.put_table(pl.DataFrame(schema=SCHEMA)),
        usable=0,
        names=("set",),
        modality="cxr",
        labelling=Labelling(remedy=EarlierRemedy(**remedy)),
        attributes=(),
        withheld=(),
    )
    found = Finding(
        status=status,
        summary="As measured.",
        metrics={"auc": 0.5},
        findings=[{"status": "pass"}, {"status": status}],
        evidence=[Grid(title="Each", columns=["Status"], rows=[["pass"], [RESULTS["pass"]]])],
    )
    check = Check(name, "?", "trouble", lambda _: found, ("auc",), subject=subject)
    return check.run(Context(workspace, Audit(options=AuditSpec(), catalogue=catalogue))).finding


@pytest.mark.parametrize("remedy", [*CIRCULAR, {"in_pixels": ("cropping",)}])
@pytest.mark.parametrize("name", FITTED)
def test_a_pass_becomes_not_assessed_with_the_reason_and_what_would_settle_it(name, remedy):
    finding = finding_of(name, "pass", **remedy)
    assert {finding.status, *(each["status"] for each in finding.findings)} == {"not_assessed"}
    assert finding.evidence[0].rows == [["not assessed"], ["Not assessed"]]
    assert "proves nothing" in finding.summary
    assert "another hospital" in finding.advice[0]
    assert finding.metrics == {"auc": 0.5}


@pytest.mark.parametrize("status", ["warn", "fail"])
def test_an_alarm_stands_but_no_other_finding_passes_beside_it(status):
    finding = finding_of("shortcuts", status, **CIRCULAR[0])
    assert (finding.status, finding.summary) == (status, "As measured.")
    assert [each["status"] for each in finding.findings] == ["not_assessed", status]


def test_other_checks_a_model_and_other_weights_may_pass():
    assert finding_of("leakage", "pass", **CIRCULAR[0]).status == "pass"
    assert finding_of("attention", "pass", subject="model", **CIRCULAR[0]).status == "pass"
    finding = finding_of("shortcuts", "pass", weights_from=("view (inferred)",))
    assert (finding.status, finding.notes) == ("pass", ["The weights balance view, which was read from the pictures."])


def test_a_models_attention_cannot_pass_on_pictures_that_have_nothing_but_lungs():
    assert finding_of("attention", "pass", subject="model", in_pixels=("cropping",)).status == "not_assessed"
    assert finding_of("performance", "pass", subject="model", in_pixels=("cropping",)).status == "pass"


def test_an_audit_of_the_originals_says_that_it_did_not_crop_them():
    finding = finding_of("shortcuts", "fail", kinds=("cropping",))
    assert "the files as they are, and not cropped to the lungs" in finding.summary
    assert "did not judge that remedy" in finding.advice[-1]


def test_it_asks_for_the_table_of_an_attribute_that_the_weights_balance():
    finding = finding_of("confounders", "not_assessed", weights_from=("scanner", "view (inferred)"))
    assert "does not know each image's scanner: give the table" in finding.summary
