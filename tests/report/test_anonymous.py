"""No patient's name reaches an anonymous report, a log or a webhook. Every name here is invented."""

import base64
import os
import re
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hilum
from hilum.domain.hiding import Hider
from hilum.domain.safe_words import is_known_safe
from hilum.ingestion.folders import read_folders

from builders import audit, dicom, film, put, run, write_rows
from servers import HilumServer, WebhookReceiver, http_get, until

MARK = "zzyx"
"""Is in every invented name, in some case."""
SPELLINGS = [
    "{first} {last}", "{last}, {first}", "{first}_{last}", "{first}-{last}", "{first}{last}", "{last}",
    "{last}^{first}", "{first[0]}. {last}", "{last} 12", "{last} normal", "Dr {last} north",
]  # fmt: skip
CASES = [str, str.lower, str.upper]
COLUMNS = [
    "Paciente",
    "Hospital patient name",
    "hospital",
    "scanner",
    "ward",
    "sex",
    "view",
    "age",
    "misc",
    "split",
    "姓名",
]
FIELDS = [
    "PatientName",
    "PatientID",
    "InstitutionName",
    "StationName",
    "Manufacturer",
    "ManufacturerModelName",
    "ViewPosition",
]
FOLDERS = ["{name}/{n}", "{name}/{label}/{n}", "{label}/{name}/{n}", "{split}/{name}/{n}", "{name}_{n}", "{ill}/{n}"]
PLACES = (
    [("column", column) for column in COLUMNS]
    + [("header", field) for field in FIELDS]
    + [("folder", layout) for layout in FOLDERS]
    + [("only column", "misc"), ("no header", ""), ("table in folder", "")]
)
FILMS = 24


def invented(count, spelling, case):
    return [
        case(spelling.format(first=f"Qx{MARK}{'abcdefgh'[n]}", last=f"Vq{MARK}{'stuvwxyz'[n]}")) for n in range(count)
    ]


def delivery(folder, place, names, *, identified=False):
    """The names follow the label, so that a check has every reason to print them."""
    (kind, where), rows = place, []
    layout = {"folder": where, "table in folder": "{name}/{n}"}.get(kind, "{n}")
    for n in range(FILMS):
        name, label, split = names[n % len(names)], ["normal", "pneumonia"][n % 2], ["train", "test"][n % 5 == 0]
        path = layout.format(name=name, label=label, split=split, n=n, ill=name if n % 2 else label)
        path += ".dcm" if kind == "header" else ".png"
        small = film(n, n % 2 == 1)[::2, ::2]
        put(folder, {path: dicom(small, **{where: name}) if kind == "header" else small})
        rows.append({"path": path})
        if kind != "only column":
            rows[-1] |= {"label": label, "patient": n} if identified else {"label": label}
        if kind in {"column", "only column", "no header"}:
            rows[-1][where] = name
    if kind == "no header":
        put(folder, {"labels.csv": "\n".join(f"{row[where]};{row['path']};{row['label']}" for row in rows)})
    elif kind == "table in folder":
        for name in names:
            write_rows(folder / name / "metadata.csv", [row for row in rows if row["path"].startswith(f"{name}/")])
    elif kind != "folder":
        write_rows(folder / "labels.csv", rows)
    return folder


def printed(dataset, **options):
    """All that an anonymous audit shows to others: its report, or the reason that is passed on when it is refused."""
    with tempfile.TemporaryDirectory() as out:
        try:
            hilum.audit(dataset, anonymous=True, out=out, **options)
        except hilum.InputError as error:
            return error.anonymous or ""
        return re.sub(
            r"[\w+/]{200,}", "", "".join(Path(out, name).read_text() for name in ("report.html", "report.json"))
        )


@pytest.mark.filterwarnings("ignore:.*(VR|value length)")
@pytest.mark.parametrize("place", PLACES, ids="-".join)
def test_no_invented_name_appears_in_an_anonymous_report(tmp_path, place):
    rng = np.random.default_rng([int(os.environ.get("HILUM_TEST_SEED", "0")), PLACES.index(place)])
    names = invented(rng.choice([1, 2, 2, 4, 8]), rng.choice(SPELLINGS).item(), rng.choice(CASES))
    dataset = delivery(tmp_path / "set", place, names, identified=rng.random() < 0.5)
    # Scores make `performance` list every value of every attribute.
    films = [path.relative_to(dataset) for path in sorted(dataset.rglob("*")) if path.suffix in {".png", ".dcm"}]
    scores = write_rows(tmp_path / "scores.csv", [{"file": path, "score": rng.random()} for path in films])
    shown = printed(dataset, checks="leakage,performance", predictions=scores)
    if "<html" not in shown:
        shown += printed(dataset, checks="leakage")
    assert "<html" in shown
    assert MARK not in shown.casefold()


@given(st.integers(1, 8), st.sampled_from(SPELLINGS), st.sampled_from(CASES))
def test_no_spelling_of_a_name_is_known_to_be_safe(count, spelling, case):
    assert not any(map(is_known_safe, invented(count, spelling, case)))


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("COVID-19", True), ("NonCOVID", True), ("Lung_Opacity", True), ("GE Healthcare", True), ("B", True),
        ("0.14 to 0.17", True), ("2019", True), ("J R", False), ("4481923", False), ("4810", False),
        ("1961-02-03", False), ("3.2.61", False), ("山田", False), ("李", False), ("White", False),
        ("Philips", True), ("Ward 3", True), ("X-ray", True), ("Ray Philips", False), ("J Ward", False),
    ],
)  # fmt: skip
def test_what_is_known_to_be_safe(text, safe):
    assert is_known_safe(text) == safe


def test_whole_words_are_hidden_in_any_case():
    hide = Hider({"roe": "[class 1]", "roe jr": "[class 2]"})
    assert hide("Roe Jr and not roe_1 are heroes") == "[class 2] and not [class 1]_1 are heroes"


def test_an_anonymous_report_hides_the_cause_and_changes_no_figure(tmp_path, weights):
    dataset = delivery(tmp_path, ("column", "hospital"), invented(2, SPELLINGS[0], str))
    for label, folder in (("normal", "Ruhig"), ("pneumonia", "Fiebrig")):
        put(dataset, {"labels.csv": (dataset / "labels.csv").read_text().replace(label, folder)})
    plain, hidden = (audit(dataset, checks="confounders", anonymous=flag)[0] for flag in (False, True))
    assert {n: f.metrics for n, f in plain.checks.items()} == {n: f.metrics for n, f in hidden.checks.items()}
    assert MARK in plain.checks["confounders"].summary
    assert re.search(r"Hospital is '\[value \d\]' in 100% of the (Ruhig|Fiebrig)", hidden.checks["confounders"].summary)
    assert "could name a person" in hidden.dataset.understanding[-1]


def test_unfamiliar_class_folders_are_used_but_not_printed(tmp_path):
    dataset = put(tmp_path / "set", {f"{MARK}/a.png": 0, "normal/b.png": 1})
    done = run("audit", dataset, "--anonymous", "--checks", "duplicates", "--out", tmp_path / "out")
    report = hilum.Report.model_validate_json((tmp_path / "out/report.json").read_text())
    assert report.dataset.classes == {"normal": 1, "[class 1]": 1}
    assert MARK not in done.stdout + done.stderr
    assert f",{MARK}," in (tmp_path / "out/images.csv").read_text()
    again = printed(dataset, checks="duplicates", labels=tmp_path / "out/images.csv")
    assert ("<html" in again, MARK in again) == (True, False)


@pytest.mark.parametrize("spelling", ["{first}_{last}", "{last}"])
def test_a_merge_of_patients_folders_names_none(tmp_path, spelling):
    folders = [put(tmp_path / name, {"a.png": n}) for n, name in enumerate(invented(3, spelling, str.lower))]
    assert MARK not in printed(folders, checks="duplicates")


@pytest.mark.parametrize("spelling", SPELLINGS[:7])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("beside", [[], ["normal"]])
def test_patients_folders_are_no_classes_in_any_report(spelling, case, beside):
    reading = read_folders([f"{name}/{n}.png" for name in invented(4, spelling, case) + beside for n in range(5)])
    assert {name for entry in reading.entries for name in entry.findings} == set(beside)
    assert MARK not in " ".join(reading.understanding).casefold()


@pytest.mark.parametrize(
    "classes",
    [
        ("Lung_Opacity", "Viral Pneumonia", "COVID", "Normal"),
        ("gesund", "krank"),
        ("a", "b", "c", "d"),
        ("cats", "dogs"),
        ("normal", "Morbus Boeck"),
    ],
)
def test_class_folders_stay_classes(classes):
    reading = read_folders(
        [f"chest_{split}/{name}/{n}.png" for split in ("train", "test") for name in classes for n in range(3)]
    )
    assert {(entry.split, *entry.findings) for entry in reading.entries} == {
        (s, c) for s in ("train", "test") for c in classes
    }


@pytest.mark.parametrize(
    ("classes", "films"),
    [
        (("mit Befund", "ohne Befund"), 3),
        (("Normal", "Pneumonia", "Foreign Body"), 3),
        (("正常", "肺炎", "结核", "新冠"), 20),
        (("LUAD", "LUSC", "LCC", "SCC"), 20),
        (("EGFR_mutant", "EGFR_wild"), 20),
    ],
)
def test_unfamiliar_folders_are_classes_beside_familiar_ones_or_when_well_filled(classes, films):
    reading = read_folders([f"{name}/{n}.png" for name in classes for n in range(films)])
    assert {entry.findings for entry in reading.entries} == {(name,) for name in classes}


def test_the_slices_in_patients_folders_make_no_class_unless_an_option_names_one():
    names = invented(2, SPELLINGS[3], str.lower)
    paths = [f"{name}/{n}.dcm" for name in names for n in range(200)]
    assert not any(entry.findings for entry in read_folders(paths).entries)
    assert all(entry.findings for entry in read_folders(paths, names[:1]).entries)


def test_no_pixel_of_a_film_is_in_an_anonymous_report(tmp_path, weights):
    def lettered(n):
        return cv2.putText(film(n).copy(), "ZZYX Q", (4, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 2)

    put(tmp_path, {f"{['normal', 'sick'][n % 2]}/{n}.png": lettered(n) if n % 2 else n for n in range(24)})
    report, _ = audit(tmp_path, checks="shortcuts", anonymous=True)
    assert report.checks["shortcuts"].status == "fail"
    (jpeg,) = report.images.values()
    corner = cv2.imdecode(np.frombuffer(base64.b64decode(jpeg), np.uint8), cv2.IMREAD_GRAYSCALE)[2:22, 2:80].astype(
        float
    )
    letters = (lettered(1) != film(1))[2:22, 2:80]
    assert (
        abs(np.corrcoef(cv2.Laplacian(corner, -1).ravel(), cv2.Laplacian(letters.astype(float), -1).ravel())[0, 1])
        < 0.1
    )


@pytest.mark.filterwarnings("ignore:.*(VR|value length)")
@pytest.mark.integration
def test_no_invented_name_leaves_the_watcher(tmp_path, weights):
    incoming, rng = put(tmp_path / "incoming", {"north/hilum.yaml": "checks: [leakage]"}), np.random.default_rng(0)
    places = [PLACES[n] for n in rng.permutation(len(PLACES))[:6]]
    for number, place in enumerate(places):
        delivery(incoming / f"north/{number}", place, invented(2, rng.choice(SPELLINGS).item(), rng.choice(CASES)))
    one, other = invented(2, SPELLINGS[0], str)
    refused = [
        {f"{one}/a.png": 0, f"{other}/a.png": 1, "labels.csv": "path,label\na.png,normal"},
        {"a.png": 0, "labels.csv": f"{one},{other}\n{other},{one}"},
        {"a.png": 0, "hilum.yaml": f"{one}: 1"},
        {"a.png": 0, "hilum.yaml": f"labels: {one}.csv"},
        {f"{one}/a.png": 0, f"{other}/b.png": 1, "hilum.yaml": "positive: sick"},
    ]
    for number, files in enumerate(refused, len(places)):
        put(incoming / f"north/{number}", files)
    names = [str(number) for number in range(len(places) + len(refused))]
    put(incoming / "north", {f"{name}.ready": "" for name in names})
    settings = {"HILUM_STORE": tmp_path / "store", "HILUM_SCAN_SECONDS": 0.1}
    with WebhookReceiver() as hook, HilumServer(tmp_path, ["watch", incoming], settings | hook.settings) as watcher:
        until(lambda: all(map(hook.accepted, names)), "every verdict", 300)
        shown = [http_get(f"http://{watcher.address}/deliveries/index.html"), watcher.log.read_text()]
        shown.append(http_get(f"http://127.0.0.1:{watcher.metrics_port}/metrics"))
    assert [hook.accepted(name)[0]["state"] for name in names[len(places) :]] == ["unreadable"] * len(refused)
    shown += [body.decode() for _, body in hook.calls]
    shown += [path.read_text() for path in (tmp_path / "store").glob("audits/*/files/report.json")]
    assert MARK not in "".join(shown).casefold()


def test_the_real_case_of_names_in_columns(real_data, weights):
    for anonymous in (True, False):
        report, _ = audit(real_data / "cases/names-in-columns", checks="confounders", anonymous=anonymous)
        assert "canary" not in report.model_dump_json(exclude={"images"}).casefold()
        assert report.dataset.patients < report.dataset.usable
