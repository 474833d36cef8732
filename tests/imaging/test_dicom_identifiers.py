import pytest

from hilum.engine.opening import open_store
from hilum.engine.workspace import Workspace
from hilum.imaging.decode import decode
from hilum.ingestion.decoding import ShardWriter
from hilum.ingestion.pseudonyms import Pseudonyms
from hilum.ingestion.source import Source

from builders import audit, dicom, film, put

SMALL = film()[::8, ::8]


@pytest.mark.parametrize(
    "identifier", ["ANON4810", "Anonymous-12", "anon_a7f3", "anonXKQ", "ANON0", "Patient 1", "unknown7", "007", "患者"]
)
def test_a_numbered_pseudonym_is_an_identifier(identifier):
    content = dicom(SMALL, SpecificCharacterSet="ISO_IR 192", PatientID=identifier)
    assert next(decode(content)).patient == identifier


@pytest.mark.parametrize(
    "placeholder", ["ANON", "Anonymized", "anonymous_patient", "ANONYMISED^^", "N/A", "no id", "0000", "XXX", "--", ""]
)
def test_a_placeholder_is_no_identifier(placeholder):
    assert next(decode(dicom(SMALL, PatientID=placeholder))).patient is None


def test_a_study_is_noted_as_a_keyed_digest(tmp_path):
    source = Source(put(tmp_path / "set", {"a.dcm": dicom(SMALL, StudyInstanceUID="1.2.3")}))
    store = open_store(str(tmp_path / "store"), 0)
    pseudonyms = Pseudonyms(store)
    writer = ShardWriter(Workspace(store), pseudonyms, None, ())
    assert writer.add_file(source, "a.dcm")[0]["study"] == pseudonyms.of("1.2.3")


def test_numbered_pseudonyms_in_both_splits_fail(real_data):
    report, _ = audit(real_data / "cases/numbered-pseudonyms", checks="leakage")
    assert (report.dataset.patients, report.checks["leakage"].status) == (6, "fail")
