"""Tables as they are published: their formats, their names, and their size."""

import gzip
import io
import json

import openpyxl
import polars as pl
import pytest
from table_reading import by_path, paths_of, read

import hilum
from hilum.ingestion.tables import limits

from builders import put

LABELS = {"a.png": "normal", "b.png": "sick", "c.png": "normal", "d.png": "sick"}
FILMS = dict.fromkeys(LABELS, b"")
RECORDS = [{"file_name": file, "label": label} for file, label in LABELS.items()]
CSV = pl.DataFrame(RECORDS).write_csv()


def parquet(records):
    content = io.BytesIO()
    pl.DataFrame(records).write_parquet(content)
    return content.getvalue()


def workbook(records):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in [records[0].keys(), [], *(record.values() for record in records)]:
        book.active.append(list(row))
    book.save(content)
    return content.getvalue()


def with_blank_line(records):
    return pl.DataFrame(records).write_csv().replace("\n", "\n\n", 1)


FORMATS = {
    "csv": with_blank_line,
    "csv.gz": lambda records: gzip.compress(with_blank_line(records).encode()),
    "xlsx": workbook,
    "json": json.dumps,
    "jsonl": lambda records: "\n\n".join(map(json.dumps, records)),
    "jsonl.gz": lambda records: gzip.compress("\n".join(map(json.dumps, records)).encode()),
    "parquet": parquet,
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_the_only_table_is_found_under_any_name_and_format(tmp_path, suffix):
    assert by_path(read(put(tmp_path, FILMS | {f"Data_Entry.{suffix}": FORMATS[suffix](RECORDS)}))) == LABELS


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(("limit", "most", "message"), [("MAX_ROWS", 3, "3 rows"), ("MAX_COLUMNS", 1, "1 columns")])
def test_a_table_past_a_limit_is_refused_whole(tmp_path, monkeypatch, suffix, limit, most, message):
    monkeypatch.setattr(limits, limit, most)
    with pytest.raises(hilum.InputError, match=f"limit of {message}"):
        read(put(tmp_path, FILMS | {f"t.{suffix}": FORMATS[suffix](RECORDS)}))


def test_a_table_at_the_row_limit_is_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 4)
    assert by_path(read(put(tmp_path, FILMS | {"labels.csv": with_blank_line(RECORDS)}))) == LABELS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", f"path,label\na.png,{'a' * 2**18}", "characters in a cell"),
        ("t.csv.gz", gzip.compress(b"a" * 2**21), "limit of 1 MiB"),
        ("t.csv.gz", gzip.compress(CSV.encode())[:-12], "truncated or damaged"),
        ("t.jsonl", '{"file_name": "a.png"}\n{"file_name": ', "not valid JSON at line 2"),
        ("t.json", "[" * 100_000, "nested too deeply"),
        ("t.json", '{"licence": "open"}', "is JSON, but no table"),
        ("t.json", '{"images": [{"id": 1}, {"id": 1}], "categories": []}', "not a sound COCO file"),
        ("t.parquet", parquet(RECORDS)[:-20], "damaged Parquet file"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_damaged_table_gets_a_message(tmp_path, monkeypatch, name, content, message):
    monkeypatch.setattr(limits, "MAX_TABLE_BYTES", 2**20)
    put(tmp_path, {name: content})
    with pytest.raises(hilum.InputError, match=message):
        read(put(tmp_path / "set", FILMS), labels=[tmp_path / name])


def test_a_header_may_end_in_a_column_without_a_name(tmp_path):
    assert by_path(read(put(tmp_path, FILMS | {"labels.csv": "path,label,\na.png,sick,x"})))["a.png"] == "sick"


def coco(sick):
    images = [{"id": n, "file_name": f"{n}.png", "width": 9, "height": 9} for n in (1, 2)]
    boxes = [{"id": n, "image_id": sick, "category_id": 7, "bbox": [n, 2, 3, 4]} for n in (1, 2)]
    return json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 7, "name": "sick"}]})


def json_lines(sick):
    return "\n".join(json.dumps({"file_name": f"{n}.png", "label": "sick" if n == sick else "normal"}) for n in (1, 2))


def one_hot(sick):
    return "filename, normal, sick\n" + "\n".join(f"{n}.png, {int(n != sick)}, {int(n == sick)}" for n in (1, 2))


@pytest.mark.parametrize(
    ("name", "write", "control"),
    [
        ("{}/_classes.csv", one_hot, "normal"),
        ("{}/metadata.jsonl", json_lines, "normal"),
        ("{}/_annotations.coco.json", coco, "No Finding"),
        ("annotations/instances_{}.json", coco, "No Finding"),
        ("{}.jsonl", json_lines, "normal"),
    ],
)
def test_each_split_may_have_its_own_table(tmp_path, name, write, control):
    films = dict.fromkeys(["train/1.png", "train/2.png", "test/1.png", "test/2.png"], b"")
    reading = read(put(tmp_path, films | {name.format("train"): write(1), name.format("test"): write(2)}))
    assert by_path(reading) == dict(zip(films, ["sick", control, control, "sick"], strict=True))
    assert by_path(reading, "split") == {path: path.partition("/")[0] for path in films}


def test_an_absent_file_of_one_split_does_not_take_the_other_splits(tmp_path):
    films = dict.fromkeys(["train/2.png", "test/1.png", "test/2.png"], b"")
    reading = read(put(tmp_path, films | {"train/metadata.jsonl": json_lines(1)}))
    assert (by_path(reading)["test/1.png"], paths_of(reading, "missing")) == ("", ["train/1.png"])


def test_tables_of_images_studies_and_splits_are_joined(tmp_path):
    rows = [(f"img-{n}", 700 + n // 2, 80000200 + n) for n in range(4)]
    films = {f"files/p{subject}/s{study}/{image}.jpg": b"" for image, subject, study in rows}
    studies = "subject_id,study_id,Edema\n" + "\n".join(f"{row[1]},{row[2]},{row[2] % 2}.0" for row in rows)
    splits = "dicom_id,study_id,split\n" + "\n".join(f"{i},{s},{'train' if p == 700 else 'test'}" for i, p, s in rows)
    tables = {"x-studies.csv.gz": gzip.compress(studies.encode()), "x-studies.csv": studies, "x-split.csv": splits}
    reading = read(put(tmp_path, films | tables))
    assert list(by_path(reading).values()) == ["not Edema", "Edema"] * 2
    assert list(by_path(reading, "patient").values()) == ["700", "700", "701", "701"]
    assert list(by_path(reading, "split").values()) == ["train", "train", "test", "test"]
    assert by_path(read(tmp_path, labels=["x-studies.csv.gz"])) == by_path(reading)


def test_a_competitions_made_up_labels_are_not_used(tmp_path):
    tables = {
        "train.csv": "image_id,label\na,normal\nb,sick",
        "test.csv": "image_id\nc\nd",
        "sample_submission.csv": "image_id,label\nc,sick\nd,sick",
    }
    reading = read(put(tmp_path, FILMS | tables))
    assert by_path(reading) == {"a.png": "normal", "b.png": "sick", "c.png": "", "d.png": ""}
    assert "sample_submission.csv and test.csv were not used" in reading.understanding[-1]


@pytest.mark.parametrize(
    ("tables", "reason"),
    [
        ({"v1.csv": CSV, "v2.csv": CSV.replace("sick", "normal")}, "several tables could hold the labels"),
        ({"v1.csv": CSV, "v2.csv": CSV.replace("label", "finding")}, "several tables could hold the labels"),
        ({"v1.csv": CSV.replace("label", "quality")}, "no column is clearly the label"),
        ({"v1.csv": CSV + "a.png,b,c"}, "more cells than its header"),
    ],
)
def test_a_found_table_that_cannot_be_used_is_a_warning(tmp_path, tables, reason):
    reading = read(put(tmp_path, FILMS | tables))
    assert set(by_path(reading).values()) == {""}
    assert reason in reading.warnings[0]
    assert "v1.csv" in reading.warnings[0]
    assert "--labels" in reading.understanding[-1]


@pytest.mark.parametrize("others", [{"labels.csv": CSV}, {}])
def test_a_table_that_is_not_used_is_named_with_its_option(tmp_path, others):
    films = {f"{label}/{file}": b"" for file, label in LABELS.items()}
    notes = {"README.txt": "Four films.", "sick/b.txt": "b.png shows an opacity"}
    reading = read(put(tmp_path, films | others | notes | {"second.csv": CSV.replace("sick", "other")}))
    assert list(by_path(reading).values()) == ["normal", "normal", "sick", "sick"]
    assert reading.understanding[-1] == "second.csv was not used. To use a table, name it with --labels."
    assert "second.csv" in reading.quoted
