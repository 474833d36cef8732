"""Columns of normals, outlines and free text; `--where` and `--class-map`; an earlier `images.csv`."""

import pytest
from table_reading import by_path, paths_of, read

import hilum
from hilum.domain.images_csv import COLUMNS

from builders import put, table

FILMS = {f"{number:03d}.png": b"" for number in range(1, 5)}
CHEXPERT = table("No Finding,Edema,Pneumonia", ",1.0,1.0", "1.0,,", ",1.0,", ",-1.0,0.0")
REPORTS = [f"Canary sentence number {n}." for n in range(4)]


def labels(tmp_path, text, **options):
    return list(by_path(read(put(tmp_path, FILMS | {"labels.csv": text}), **options)).values())


@pytest.mark.parametrize("gaps", [{}, {"blank": "negative"}, {"blank": "negative", "uncertain": "negative"}])
@pytest.mark.parametrize("columns", [(), "Pneumonia", ("No Finding", "Edema", "Pneumonia")])
def test_only_the_tables_own_normals_are_controls(tmp_path, gaps, columns):
    found = labels(tmp_path, CHEXPERT, positive="Pneumonia", negative="No Finding", label_column=columns, **gaps)
    assert found == ["Pneumonia", "No Finding", "", ""]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            CHEXPERT,
            {"blank": "negative", "uncertain": "negative"},
            ["Edema|Pneumonia", "No Finding", "Edema", "no listed finding"],
        ),
        (
            CHEXPERT,
            {"positive": "Pneumonia", "negative": "normal", "blank": "negative"},
            ["Pneumonia", "normal", "", ""],
        ),
        (CHEXPERT, {"positive": "Pneumonia", "negative": "Edema", "blank": "negative"}, ["Pneumonia", "", "Edema", ""]),
        (
            table("Edema,Pneumonia", "1,1", "0,0", "1,0", "1,"),
            {"positive": "Pneumonia", "negative": "No Finding", "blank": "negative"},
            ["Pneumonia", "No Finding", "", ""],
        ),
        (
            table("No Finding,Edema,Support Devices", "1,-1,", "1,,1", "1,1,", ",1,1"),
            {"uncertain": "positive"},
            ["No Finding", "No Finding|Support Devices", "", "Edema|Support Devices"],
        ),
    ],
)
def test_a_sick_film_never_becomes_a_normal_one(tmp_path, text, options, expected):
    assert labels(tmp_path, text, **options) == expected


@pytest.mark.parametrize(
    ("outline", "nothing", "options", "control"),
    [
        ("{} 4 90 7 88 9", "-1", {"negative": "-1"}, "-1"),
        ("{} 4 90 7 88 9", " -1", {}, "-1"),
        ("{} 4 90 7 88 9", "", {"blank": "negative"}, "No Finding"),
        ('"[{}, 20.5, 30, 40]"', "none", {"negative": "none"}, "none"),
    ],
)
def test_outlines_are_one_class(tmp_path, outline, nothing, options, control):
    rows = [f"{image},{outline.format(n)}" for n, image in enumerate(["001", "001", "003"])]
    text = "\n".join(["ImageId, EncodedPixels", *rows, f"002,{nothing}", f"004,{nothing}"])
    assert labels(tmp_path, text, label_column="EncodedPixels", **options) == ["marked", control] * 2


def test_rows_that_name_different_diseases_agree_against_negative(tmp_path):
    text = "path,label\n001,a\n001,b\n002,clear\n003,a\n003,clear\n004,b"
    assert labels(tmp_path, text, negative="clear") == ["not clear", "clear", "", "not clear"]


@pytest.mark.parametrize("heading", ["findings", "diagnosis", "remarks"])
@pytest.mark.parametrize("chosen", [False, True])
def test_free_text_is_never_a_class(tmp_path, heading, chosen):
    text = table(f"{heading},grade", *(f"{report},I" for report in REPORTS))
    with pytest.raises(hilum.InputError, match="--label-column") as refusal:
        labels(tmp_path, text, label_column=heading if chosen else ())
    assert "Canary" not in str(refusal.value)


def test_free_text_beside_the_labels_is_withheld(tmp_path):
    text = table("findings,label", *(f"{report},Negative for viral pneumonia" for report in REPORTS))
    reading = read(put(tmp_path, FILMS | {"labels.csv": text}))
    assert set(by_path(reading).values()) == {"Negative for viral pneumonia"}
    assert reading.withheld == ["findings"]
    assert "Canary" not in repr(reading)


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"where": ["view=PA", "view=APP"]}, "--where 'view=APP' matches no row"),
        ({"class_map": {"sik": "ill", "Normal": "well"}}, "--class-map renames 'sik', which no image is labelled"),
    ],
)
def test_a_value_that_matches_nothing_is_a_warning(tmp_path, options, warning):
    text = table("label,view", "sick,PA", "normal,PA", "sick,AP", "normal,AP")
    assert read(put(tmp_path, FILMS | {"labels.csv": text}), **options).warnings == [warning]


def images_csv(*rows):
    """Each row is a path, a label, a patient and a suggested split."""
    lines = [",".join(COLUMNS)]
    for path, label, patient, split in rows:
        cells = {"path": path, "status": "usable", "label": label, "patient": patient, "suggested_split": split}
        lines.append(",".join((cells | {"keep": "true"}).get(column, "") for column in COLUMNS))
    return "\n".join(lines)


@pytest.fixture
def audited(tmp_path):
    """Two of its four images were there at the earlier audit."""
    text = table("label,patient,view", "viral,P7,PA", "normal,P8,AP", "viral,P7,PA", "normal,1,PA")
    earlier = images_csv(("001.png", "sick", "1", "train"), ("002.png", "normal", "2", "test"))
    put(tmp_path, {"images.csv": earlier})
    return put(tmp_path / "set", FILMS | {"labels.csv": text})


@pytest.mark.parametrize("cleaned", [False, True])
@pytest.mark.parametrize("where", ["suggested_split=test", "view=AP", "patient=P8"])
def test_where_selects_by_an_earlier_images_csv(audited, cleaned, where):
    reading = read(audited, labels=["../images.csv"], where=where, cleaned=cleaned)
    assert paths_of(reading, "usable") == ["002.png"]


@pytest.mark.parametrize("cleaned", [False, True])
def test_an_unknown_column_is_an_error_with_an_earlier_images_csv(audited, cleaned):
    with pytest.raises(hilum.InputError, match="no column 'sugested_split'"):
        hilum.audit(audited, labels=audited.parent / "images.csv", where="sugested_split=test", cleaned=cleaned)


def test_images_added_since_an_audit_take_their_labels_and_patients_from_the_table(audited):
    reading = read(audited, labels=["../images.csv"], class_map={"viral": "sick"})
    assert list(by_path(reading).values()) == ["sick", "normal", "sick", "normal"]
    # The table's patient 1 is not the first patient of images.csv.
    assert list(by_path(reading, "patient").values()) == ["1", "2", "1", "new 1"]
    assert not any(entry.unlisted for entry in reading.entries)


def test_the_names_of_masks_are_no_classes(tmp_path):
    text = table("label,finding", *(f"masks/m{n}.nii.gz,{'ab'[n % 2]}" for n in range(4)))
    assert labels(tmp_path, text) == ["a", "b", "a", "b"]


@pytest.mark.parametrize("row", [",1?,1", "about 1,,"])
def test_one_mistyped_cell_does_not_drop_its_column(tmp_path, row):
    with pytest.raises(hilum.InputError, match=r"line 5 of labels\.csv has a value other than 1, 0, -1 or blank"):
        labels(tmp_path, table("No Finding,Edema,Mass", ",1,1", "1,0,0", "1,0,0", row))


def test_codes_may_be_written_with_an_exponent(tmp_path):
    text = table("Edema", "1.00E+00", "0.00E+00", "-1.00E+00", "1")
    assert labels(tmp_path, text) == ["Edema", "not Edema", "", "Edema"]


@pytest.mark.parametrize(
    ("heading", "cells", "splits"),
    [
        ("phase", "tr tr va te", "tr tr va te"),
        ("cohort", "training_cohort training_cohort test_cohort ", "training_cohort training_cohort test_cohort "),
        ("is_train", "1 1 0 0", "train train test test"),
        ("is_test", "False False True ", "train train test "),
        ("is_valid", "no no no yes", "train train train val"),
        ("train,val,test", "1,0,0 0,1,0 0,0,1 1,0,1", "train val test test|train"),
        ("is_valid", "yes yes yes no", "   "),
        ("test", "1 1 0 0", "   "),
        ("country", "TR TR DE FR", "   "),
    ],
)
def test_a_split_is_found_however_the_table_writes_it(tmp_path, heading, cells, splits):
    text = table(f"label,{heading}", *(f"{['normal', 'sick'][n % 2]},{c}" for n, c in enumerate(cells.split(" "))))
    found = by_path(read(put(tmp_path, FILMS | {"labels.csv": text})), "split")
    assert [(split or "").replace(" ", "_") for split in found.values()] == splits.split(" ")


def test_what_an_anonymiser_left_in_a_table_is_no_patient(tmp_path):
    text = table("label,patient", "normal,ANONYMIZED", "sick,Anonymous patient", "normal,ANON4", "sick,0")
    found = by_path(read(put(tmp_path, FILMS | {"labels.csv": text})), "patient")
    assert list(found.values()) == [None, None, "ANON4", "0"]


def test_an_option_that_names_a_folder_makes_it_a_class(tmp_path):
    dataset = put(tmp_path, {f"{name}/{n}.png": b"" for name in ("Morbus Boeck", "Morbus Wegener") for n in range(3)})
    assert set(by_path(read(dataset)).values()) == {""}
    assert set(by_path(read(dataset, positive="Morbus Boeck")).values()) == {"Morbus Boeck", "Morbus Wegener"}


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (table("labels", "1 2", "2 3", "0", "0"), ["1 2", "2 3", "0", "0"]),
        (table("labels", *["['normal']", "['mass']"] * 2), ["normal", "mass"] * 2),
        (table("label", *["Susp. pulmonary TB", "Normal"] * 2), ["Susp. pulmonary TB", "Normal"] * 2),
        (
            table("Edema,Lung cancer", "1,0", "0,1", "0,0", "1,1"),
            ["Edema", "Lung cancer", "No Finding", "Edema|Lung cancer"],
        ),
    ],
)
def test_ordinary_labels_stay_as_they_are(tmp_path, text, found):
    assert labels(tmp_path, text) == found


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table("Edema,Mass", "mild,0", "severe,0", "mild,1", "0,1"), "other than 1, 0"),
        (table("Edema,Mass", "✓,0", ",0", ",1", "✓,1"), "other than 1, 0"),
        (table("labels", "0 0 0", "1 0 0", "0 1 1", "0 0 1"), "lists of 1 and 0"),
        ("file,finding,present\n001.png,Edema,1\n001.png,Mass,0", "a row for each image and finding"),
    ],
)
def test_a_table_that_would_turn_cases_into_controls_is_refused(tmp_path, text, message):
    with pytest.raises(hilum.InputError, match=message):
        labels(tmp_path, text)


def test_a_mistyped_negative_is_refused_even_where_blanks_would_fill_it(tmp_path):
    with pytest.raises(hilum.InputError, match="no image is labelled 'nromal'"):
        labels(tmp_path, table("label", "normal", "sick", "", "sick"), negative="nromal", blank="negative")


@pytest.mark.parametrize(
    "files",
    [
        {"normal/a.png": b"", "2019-nCoV/b.png": b"", "SARS/c.png": b""},
        {"normal/contrast/a.png": b"", "normal/no contrast/b.png": b"", "covid/no contrast/c.png": b""},
        {"normal/a.png": b"", "covid/b.png": b"", "metadata.csv": "file,AP,PA\na.png,1,0\nb.png,0,1"},
    ],
)
def test_class_folders_are_not_overruled(tmp_path, files):
    found = by_path(read(put(tmp_path, files)))
    assert found == {path: path.partition("/")[0] for path in found}
