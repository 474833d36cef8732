"""What an `images.csv` says of its remedy, and how an audit carries that forward."""

import csv

import polars as pl
import pytest

import hilum
from hilum.domain.catalogue import SCHEMA, Catalogue, Labelling
from hilum.domain.flags import joined
from hilum.domain.remedy import EarlierRemedy
from hilum.domain.values import Table
from hilum.report.tables import images_csv

from builders import audit, put, read_rows, write_rows


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    dataset = put(tmp_path_factory.mktemp("set"), {f"{'sick' if n % 2 else 'normal'}/{n}.png": n for n in range(4)})
    return dataset, list(audit(dataset, checks="duplicates")[1].values())


@pytest.fixture
def read(audited, tmp_path):
    def cleaned_audit(first=None, cleaned=True, without=(), **cells):
        dataset, rows = audited
        rows = [{name: cell for name, cell in (row | cells).items() if name not in without} for row in rows]
        rows[0] |= first or {}
        report, written = audit(dataset, labels=write_rows(tmp_path / "images.csv", rows), cleaned=cleaned)
        (carried,) = {(row["remedy"], row["weights_from"]) for row in written.values()}
        return " ".join(report.dataset.understanding), carried

    return cleaned_audit


def test_every_images_csv_has_the_columns_before_those_of_the_export(audited):
    columns = list(audited[1][0])
    assert columns[columns.index("image_id") - 2 :][:2] == ["remedy", "weights_from"]


@pytest.mark.parametrize(
    ("source", "sentence"),
    [
        ("scanner|age", "The weights balance scanner and age."),
        ("view (inferred)", "The weights balance view, which was read from the pictures."),
        ("apparent source", "from these same pictures and their labels."),
    ],
)
def test_a_cleaned_audit_says_where_its_weights_came_from_and_passes_that_on(read, source, sentence):
    said, carried = read(remedy="weighting", weights_from=source)
    assert sentence in said
    assert carried == ("weighting", source)


@pytest.mark.parametrize(
    ("cells", "source"),
    [
        ({"weight": "0,5"}, "unknown"),
        ({"weight": "0.5", "apparent_source": "A"}, "possibly apparent source"),
        ({"reason": "no counterpart in the other class", "apparent_source": "A"}, "possibly apparent source"),
        ({"apparent_source": "A"}, ""),
    ],
)
def test_a_table_of_release_1_is_judged_by_its_weights_and_clusters(read, cells, source):
    said, carried = read(first=cells, without=("remedy", "weights_from"))
    assert carried == ("", source)
    assert ("The table does not say where its weights came from." in said) == bool(source)


def test_without_cleaned_no_remedy_is_used_or_passed_on(read):
    said, carried = read(remedy="cropping|weighting", weights_from="scanner", cleaned=False)
    assert carried == ("", "")
    assert "crop" not in said


def test_spelling_and_rows_that_are_not_kept_do_not_matter(read):
    assert read(remedy=" Cropping | weighting", first={"remedy": "", "keep": "FALSE"})[1][0] == "cropping|weighting"
    assert read(remedy="None")[1] == ("", "")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"remedy": "cropping", "first": {"remedy": ""}}, "line 3 of images.csv differs from line 2 under 'remedy'"),
        ({"weights_from": "age", "first": {"weights_from": "view"}}, "differs from line 2 under 'weights_from'"),
        ({"remedy": "Zzinvented"}, "line 2 of images.csv needs 'weighting', .* under 'remedy'"),
    ],
)
def test_rows_that_disagree_and_unknown_words_are_refused(read, cells, message):
    with pytest.raises(hilum.InputError, match=message) as refusal:
        read(**cells)
    assert "zzinvented" not in str(refusal.value).casefold()


@pytest.mark.parametrize(("delimiter", "encoding"), [(";", "utf-8-sig"), ("\t", "utf-16"), (",", "cp1252")])
def test_a_table_as_a_spreadsheet_saves_it(audited, tmp_path, delimiter, encoding):
    dataset, rows = audited
    with open(tmp_path / "images.csv", "w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(row | {"keep": "TRUE", "remedy": "matching|cropping", "weights_from": "a|ü"} for row in rows)
    row = audit(dataset, labels=tmp_path / "images.csv", cleaned=True)[1]["sick/1.png"]
    assert (row["remedy"], row["weights_from"]) == ("matching|cropping", "a|ü")


def test_a_new_remedy_is_joined_to_the_earlier_one(tmp_path):
    earlier = EarlierRemedy(kinds=("cropping", "weighting"), weights_from=("apparent source",))
    catalogue = Catalogue(
        table=Table(digest="", stop=1),
        usable=1,
        names=("set",),
        modality="cxr",
        labelling=Labelling(remedy=earlier),
        attributes=(),
        withheld=(),
    )
    rows = pl.DataFrame([{"row": 0, "dataset": "set", "path": "a.png", "status": "usable"}], SCHEMA)
    new = rows.select("row", remedy=pl.lit("weighting"), weights_from=pl.lit("view|age"))
    put(tmp_path, {"images.csv": images_csv(rows, catalogue, [new, rows.select("row", label_score=1)], joined([]))})
    (row,) = read_rows(tmp_path / "images.csv")
    assert (row["remedy"], row["weights_from"]) == ("cropping|weighting", "apparent source|view|age")
    assert list(row).index("remedy") == list(row).index("label_score") + 1
