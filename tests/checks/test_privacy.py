"""The privacy check, from files to report. Every person here is invented."""

import io
import re
import zipfile

import numpy as np
import openpyxl
import pydicom
import pytest
from pydicom import uid

import hilum
from hilum.checks.privacy import check
from hilum.cli import terminal
from hilum.domain.specs import Dataset
from hilum.engine.opening import store_of
from hilum.engine.settings import load_settings
from hilum.engine.workspace import Workspace
from hilum.ingestion.steps import survey
from hilum.ingestion.text import measure
from hilum.ingestion.text.measure import BurnedInIdentities, Identity

from builders import as_bytes, dicom, dicom_dataset, encoded, film, put, read_rows, write_rows

pytestmark = pytest.mark.filterwarnings("ignore:.*(VR|value length)")
COUNTS = ("files", "in_headers", "in_pixels", "in_names", "columns")
LONG_LIST = "".join(f'{{"image": "{n}.png", "patient": {n % 50}}},' for n in range(20_000))


def small(seed=0):
    return film(seed)[::4, ::4]


def screen(dataset, out, checks="privacy", **options):
    """The finding, and the details of its flags by path and flag."""
    report = hilum.audit(dataset, out=out / "out", checks=checks, **options)
    flags = [row for row in read_rows(out / "out/flags.csv") if row["check"] == "privacy"]
    return report.checks["privacy"], {(row["path"], row["flag"]): row["detail"] for row in flags}


def counts(finding):
    return [finding.metrics[name] for name in COUNTS]


def test_each_place_is_counted_and_flagged_and_no_image_is_dropped(tmp_path, monkeypatch):
    def identities(_, workspace, rows):
        boxes = [Identity("name", 0.02, 0.02, 0.3, 0.05), Identity("number", 0.7, 0.9, 0.95, 0.95)]
        return [boxes if path in {"a.dcm", "b.png"} else [] for path in rows["path"]]

    monkeypatch.setattr(BurnedInIdentities, "identities", identities)
    files = {
        "a.dcm": dicom(small(0), PatientName="Canary^Alpha", PatientBirthDate="19610203"),
        "b.png": small(1),
        "Roe_Jane.png": small(2),
        "d.dcm": dicom(small(3), PatientName="ANON7"),
        "labels.csv": "path,label,DOB\na.dcm,normal,1961-02-03\nb.png,tb,\nRoe_Jane.png,tb,\nd.dcm,normal,",
    }
    finding, flags = screen(put(tmp_path / "set", files), tmp_path)
    assert (finding.status, counts(finding)) == ("fail", [3, 1, 2, 1, 1])
    assert flags == {
        ("a.dcm", "identity_in_header"): "PatientBirthDate, PatientName",
        ("a.dcm", "identity_in_pixels"): "a name at the top left, a record number at the bottom right",
        ("b.png", "identity_in_pixels"): "a name at the top left, a record number at the bottom right",
        ("Roe_Jane.png", "identity_in_name"): "a name",
        ("labels.csv", "identity_in_table"): "a birth date under 'DOB'",
    }
    assert {row["keep"] for row in read_rows(tmp_path / "out/images.csv") if row["status"] == "usable"} == {"true"}


@pytest.mark.parametrize(
    ("extra", "status", "said"),
    [
        (
            {"README.md": "By Dr Jane Roe, jane@example.org", ".DS_Store": b"\0", "list.json": LONG_LIST},
            "pass",
            "no guarantee",
        ),
        ({"b.dcm": dicom(small(1), PatientID="4481923")}, "warn", "In 1 file, Hilum cannot tell"),
        ({"letter.pdf": b"%PDF-1.4", "b.png": encoded(small(1))[:200]}, "warn", "2 files could not be screened"),
    ],
    ids=["sound", "bare number", "unread"],
)
def test_a_pass_needs_every_file_to_be_read_and_clear(tmp_path, extra, status, said):
    finding, _ = screen(put(tmp_path / "set", {"a.dcm": dicom(small(), PatientName="A0002")} | extra), tmp_path)
    assert (finding.status, counts(finding)) == (status, [0] * 5)
    assert said in finding.summary


def test_files_that_are_no_usable_image_are_screened_too(tmp_path, monkeypatch):
    name = Identity("name", 0.4, 0.0, 0.6, 0.1)
    monkeypatch.setattr(measure, "identities_in", lambda picture: [name] if picture.format == "DICOM" else [])
    record = pydicom.Dataset()
    record.PatientName = "Canary^Alpha"
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append(["batch", "1"])
    key = workbook.create_sheet()
    for row in (["code", "surname"], ["ANON1", "Canary"]):
        key.append(row)
    workbook.save(content)
    named = {"PatientName": "Canary^Alpha"}
    files = {
        "a.png": small(),
        "report.dcm": as_bytes(dicom_dataset(None, SOPClassUID=uid.BasicTextSRStorage, Modality="SR", **named)),
        "DICOMDIR": as_bytes(dicom_dataset(None, DirectoryRecordSequence=[record])),
        "dose.dcm": dicom(small(1), Modality="CT", ImageType=["DERIVED", "SECONDARY", "SCREEN SAVE"], **named),
        "cut.dcm": dicom(small(2), **named)[:-500],
        "a.txt": "Patient: Canary, Alpha\nThe lungs are clear.",
        "key.xlsx": content.getvalue(),
    }
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for path in put(tmp_path / "set", files).iterdir():
            archive.write(path, path.name)
    finding, flags = screen(tmp_path / "set.zip", tmp_path)
    assert flags == {
        ("report.dcm", "identity_in_header"): "PatientName",
        ("DICOMDIR", "identity_in_header"): "DirectoryRecordSequence > PatientName",
        ("dose.dcm", "identity_in_header"): "PatientName",
        ("dose.dcm", "identity_in_pixels"): "a name at the top",
        ("cut.dcm", "identity_in_header"): "PatientName",
        ("cut.dcm", "not_screened"): "could not be read in full",
        ("a.txt", "identity_in_text"): "a name",
        ("key.xlsx", "identity_in_table"): "a name under 'surname'",
    }
    assert (counts(finding), finding.metrics["unscreened"]) == ([5, 4, 1, 0, 1], 1)


def test_a_header_or_a_table_shows_that_a_plain_word_or_number_in_a_path_is_the_patients(tmp_path):
    files = {
        "canary.dcm": dicom(small(0), PatientName="Canary^Alpha"),
        "4481923.png": small(1),
        "9017765.png": small(2),
        "patients.csv": "MRN,ward\n4481923,3",
    }
    _, flags = screen(put(tmp_path / "set", files), tmp_path)
    in_names = {path: detail for (path, flag), detail in flags.items() if flag == "identity_in_name"}
    assert in_names == {"canary.dcm": "a name", "4481923.png": "a record number"}


def test_what_lies_beside_a_table_that_is_the_dataset_is_not_judged(tmp_path):
    files = {"a.png": small(), "Roe_Jane.png": small(1), "one.csv": "path,label\na.png,tb", "key.csv": "MRN\n4481923"}
    finding, flags = screen(put(tmp_path / "set", files) / "one.csv", tmp_path)
    assert (finding.status, flags) == ("pass", {})
    assert "Not opened: 2 files" in finding.notes[-1]


LAYOUTS = [
    "{last}_{first}.dcm", "{first} {last}/{n}.dcm", "{LAST}^{FIRST}/{label}/{n}.dcm", "{label}/{lower}-{n}.dcm",
    "{label}/{born}_{n}.dcm", "{label}/{number}.dcm", "{folder}/{n}.dcm", "{n}.dcm",
]  # fmt: skip
TEXTS = ["{first} {last}", "{last}^{first}", "Mrs {last}, DOB {born}, MRN {number}"]
FIELDS = ["ImageComments", "InstitutionName", "StationName", "StudyDescription", "ReferringPhysicianName"]
HEADINGS = ["misc", "Paciente", "notes", "Jane Vqzzyx"]


@pytest.mark.parametrize("seed", range(len(LAYOUTS)))
def test_no_invented_identity_reaches_a_report_a_detail_or_the_terminal(tmp_path, seed):
    rng, folder, rows = np.random.default_rng(seed), tmp_path / "set", []
    text, field, heading = (str(rng.choice(choices)) for choices in (TEXTS, FIELDS, HEADINGS))
    for n in range(6):
        first, last, label = ["Jane", "John", "Maria"][n % 3], f"Vqzzyx{'aeiouy'[n]}", ["normal", "tb"][n % 2]
        person = {"first": first, "last": last, "FIRST": first.upper(), "LAST": last.upper(), "lower": last.lower()}
        person |= {"born": f"1961-02-2{n}", "number": 4481920 + n, "folder": "vqzzyxa" if n % 2 == 0 else "normal"}
        path = LAYOUTS[seed].format(n=n, label=label, **person)
        header = {"PatientName": f"{last}^{first}", "PatientID": str(person["number"]), field: text.format(**person)}
        # Copies and a damaged file make the other checks name files.
        content = dicom(small(n // 2), **header)
        put(folder, {path: content[:-500] if n == 5 else content})
        rows.append({"path": path, "label": label, heading: text.format(**person)})
    if "folder" not in LAYOUTS[seed]:
        write_rows(folder / "labels.csv", rows)
    finding, flags = screen(folder, tmp_path, checks="privacy,duplicates")
    workspace = Workspace(store_of(load_settings()))
    found = survey((Dataset(name="set", location=str(folder)),)).run(workspace)
    with terminal.console.capture() as printed:
        terminal.say_understanding(workspace.table(found.listing), found.labelling)
    shown = [(tmp_path / "out" / name).read_text() for name in ("report.html", "report.json")]
    shown = re.sub(r"[\w+/]{200,}", "", "\n".join([*shown, *flags.values(), printed.get()]))
    assert (finding.status, finding.metrics["in_headers"]) == ("fail", 6)
    assert not re.findall("(?i).{0,40}(?:zzyx|448192|1961-02).{0,20}", shown)
    assert {row["path"] for row in rows} <= {row["path"] for row in read_rows(tmp_path / "out/images.csv")}


@pytest.mark.parametrize("name", ["ct-studies/A0002", "dicom", "cases/numbered-pseudonyms"])
def test_public_headers_hold_no_identity(real_data, tmp_path, name):
    finding, _ = screen(real_data / name, tmp_path)
    assert (finding.metrics["in_headers"], finding.metrics["in_names"], finding.metrics["doubtful_files"]) == (0, 0, 0)


@pytest.mark.parametrize(
    ("in_pixels", "extra", "headline", "said"),
    [
        (1, {}, "back, unless a look clears it", ["Show covered text", "you can take"]),
        (1, {"a.pdf": b"%PDF-1.4"}, "back, unless", ["Show covered text", "you can take", "other doubts"]),
        (1, {"a.png": b"cut", "b.png": b"short"}, "back: too many images are missing", ["Show covered text"]),
        (1, {"Roe_Jane.png": small(9)}, "back: people can be identified", []),
        (2, {}, "back: people can be identified", []),
        (2, {f"{n}.txt": "harmless" for n in range(8)}, "back: people can be identified", []),
    ],
    ids=["alone", "and a doubt", "and lost files", "and a name", "too many", "among text files"],
)
def test_a_few_texts_among_many_images_are_looked_at_first(
    tmp_path, monkeypatch, store, in_pixels, extra, headline, said
):
    def identities(_, workspace, rows):
        return [[Identity("name", 0.02, 0.02, 0.3, 0.05)] * (n < in_pixels) for n in range(rows.height)]

    monkeypatch.setattr(BurnedInIdentities, "identities", identities)
    monkeypatch.setattr(check, "_MISREAD_SHARE", 0.25)
    report = hilum.audit(put(tmp_path / "set", {f"{n}.png": small(n) for n in range(4)} | extra), checks="privacy")
    assert (report.decision, report.checks["privacy"].status) == ("send_back", "fail")
    assert report.checks["privacy"].metrics["may_be_misread"] == bool(said)
    assert headline in report.headline
    assert [text for text in ("Show covered text", "you can take", "other doubts") if text in report.next_step] == said
