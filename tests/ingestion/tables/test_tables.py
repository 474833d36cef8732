import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hilum
from hilum.domain.images_csv import guard, unguard

from builders import audit, column, dicom, film, labels_of, put, table

FILES = {f"images/{number:03d}.png": number for number in range(1, 5)}
CLEAN = [
    ["path", "label", "patient"],
    *([path, "normal" if n < 3 else "pneumonia", ["07", "9", "8", "8"][n - 1]] for path, n in FILES.items()),
]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return put(tmp_path_factory.mktemp("images"), FILES)


@pytest.fixture(scope="module")
def read(images, tmp_path_factory):
    def read_tables(*tables, **options):
        folder = put(
            tmp_path_factory.mktemp("tables"), {f"table{number}.csv": table for number, table in enumerate(tables)}
        )
        return audit(images, labels=sorted(folder.iterdir()), **options)

    return read_tables


@st.composite
def as_people_save_it(draw):
    header = draw(
        st.sampled_from([CLEAN[0], ["File Name", "LABEL", "Patient ID"], ["image_id", "Class", "subject_id"]])
    )
    spell_path = draw(
        st.sampled_from(
            [
                str,
                str.upper,
                lambda p: p.replace("/", "\\"),
                lambda p: f"C:/old/{p}",
                lambda p: p[7:],
                lambda p: p[7:-4],
                lambda p: f"moved/{p[7:]}",
            ]
        )
    )
    body = [
        [spell_path(path), draw(st.sampled_from([label, label.upper(), f" {label.title()} "])), patient]
        for path, label, patient in CLEAN[1:]
    ]
    order = draw(st.permutations(range(3)))
    rows = [[row[i] for i in order] for row in [header, *draw(st.permutations(body))]]
    rows.insert(draw(st.integers(0, len(rows))), draw(st.sampled_from([[], ["", "", ""]])))
    rows = draw(st.sampled_from([[], [["Délivery 7"], []], [["Exported", "2024-01-02", ""]]])) + rows
    if draw(st.integers(0, 4)) == 0:
        workbook, buffer = openpyxl.Workbook(), io.BytesIO()
        for row in rows:
            workbook.active.append(row)
        workbook.save(buffer)
        return buffer.getvalue()
    text, quoting = io.StringIO(), draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    csv.writer(
        text,
        delimiter=draw(st.sampled_from(",;\t")),
        lineterminator=draw(st.sampled_from(["\n", "\r\n", "\r"])),
        quoting=quoting,
    ).writerows(rows)
    return text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))


@given(table=as_people_save_it())
def test_a_table_reads_the_same_however_it_was_saved(read, table):
    result = read(table)
    assert [label.lower() for label in labels_of(result)] == ["normal", "normal", "pneumonia", "pneumonia"]
    assert (
        sorted(result[0].dataset.classes.values()),
        result[0].dataset.patients,
        result[0].checks["files"].status,
    ) == ([2, 2], 3, "pass")


@pytest.mark.parametrize(
    ("text", "options", "labels"),
    [
        (table("finding", "A|B", '"B, C"', "A", "No Finding"), {"positive": "b"}, ["B", "B", "not B", "not B"]),
        (
            table("finding", "A|B", "C", "A", "No Finding"),
            {"positive": "B", "negative": "no finding"},
            ["B", "", "", "No Finding"],
        ),
        (table("finding", "A|B", "B|A", "A", "No Finding"), {}, ["A|B", "A|B", "A", "No Finding"]),
        (
            table("finding", "Viral/COVID-19", "Viral/SARS", "COVID-19", "x"),
            {"positive": "covid 19"},
            ["COVID-19", "not COVID-19", "COVID-19", "not COVID-19"],
        ),
        (
            table("label", '"pneumonia, viral"', "normal", "normal", "normal"),
            {},
            ["pneumonia, viral", "normal", "normal", "normal"],
        ),
        (table("label", "todo", "?", "N/A", "sick"), {"positive": "sick", "blank": "negative"}, ["", "", "", "sick"]),
        (table("label", "", "normal", "sick", "sick"), {"blank": "negative"}, ["normal", "normal", "sick", "sick"]),
        (table("Edema", "1.0", "0.0", "-1.0", ""), {}, ["Edema", "not Edema", "", ""]),
        (
            table("Edema", "1", "0", "-1", ""),
            {"blank": "negative", "uncertain": "positive"},
            ["Edema", "not Edema", "Edema", "not Edema"],
        ),
        (table("Edema", "1", "0", "-1", "1"), {"positive": 1, "uncertain": "negative"}, ["1", "0", "0", "1"]),
        (table("label", "1", "-1", "-1", "1"), {}, ["1", "-1", "-1", "1"]),
        (table("Edema,Mass", "1,1", "0,1", "0,0", ","), {}, ["Edema|Mass", "Mass", "No Finding", ""]),
        (
            table("Edema,Mass", "1,1", "0,1", "0,0", ",1"),
            {"positive": "edema"},
            ["Edema", "not Edema", "not Edema", ""],
        ),
        (
            table("class_name,label", "sick,1", "sick,1", "normal,0", "normal,0"),
            {},
            ["sick", "sick", "normal", "normal"],
        ),
        (
            table("label", "viral", "bacterial", "normal", "x"),
            {"class_map": {"Viral": "sick", "bacterial": "sick", "x": None}},
            ["sick", "sick", "normal", ""],
        ),
        (
            "COVID 1 001.png sick north\n2 002.png normal south\n2 003.png normal south\n3 004.png sick north",
            {},
            ["sick", "normal", "normal", "sick"],
        ),
        (table("Edema", "1", "\u22121.0", "(1)", "1-"), {"uncertain": "negative"}, ["Edema"] + ["not Edema"] * 3),
        (table("Edema", "1", "0", "1", "-1") + "\nTotal,17", {}, ["Edema", "not Edema", "Edema", ""]),
        (table("label", "normal.", "normal", "normal", "sick"), {}, ["normal", "normal", "normal", "sick"]),
        (table("label", "+", "-", "-", "+"), {}, ["positive", "negative", "negative", "positive"]),
        (table("label", "1", "0", "True", "no"), {}, ["1", "0", "1", "0"]),
        (table("covid", "yes", "no", "Y", "N"), {"positive": "yes", "negative": "no"}, ["yes", "no", "yes", "no"]),
        (
            table("Normal,Pneumonia,Viral", "1,0,0", "0,1,0", "0,0,1", "1,0,0"),
            {},
            ["Normal", "Pneumonia", "Viral", "Normal"],
        ),
        ("id,filename,label\n1,004.png,d\n2,003.png,c\n3,002.png,b\n4,001.png,a", {}, ["a", "b", "c", "d"]),
        ("index,image_id,label\n1,4,d\n2,3,c\n3,2,b\n4,1,a", {}, ["a", "b", "c", "d"]),
        ("001.png,A|B|C\n002.png,A|B|D\n003.png,A|C|D\n004.png,B|C|D", {}, ["A|B|C", "A|B|D", "A|C|D", "B|C|D"]),
        ("gone,a\n001,a\n002,b\n003,a\n004,b", {}, ["a", "b", "a", "b"]),
        ("001.png,sick\n002.png,normal\n003.png,normal\n004.png,sick", {}, ["sick", "normal", "normal", "sick"]),
        (
            "image_id,age,label\n1,4,sick\n2,3,normal\n3,2,normal\n4,1,normal",
            {},
            ["sick", "normal", "normal", "normal"],
        ),
    ],
)
def test_values_become_the_right_classes(read, text, options, labels):
    assert labels_of(read(text, **options)) == labels


def test_boxes_add_up(read):
    rows = [
        "001,Mass,1,2,3,4",
        "001,Edema,5,6,7,8",
        "002,Mass,1,2,3,4",
        "002,Mass,2,3,4,5",
        "003,No finding,,,,",
        "004,Edema,1,2,3,4",
    ]
    assert labels_of(read("\n".join(["image_id,class_name,x_min,y_min,x_max,y_max", *rows]))) == [
        "Edema|Mass",
        "Mass",
        "No finding",
        "Edema",
    ]


def test_readers_vote(read):
    votes = {
        "001": ["Mass", "Mass", "No finding"],
        "002": ["Mass", "No finding", "No finding"],
        "003": ["Mass", "No finding"],
        "004": ["Mass"],
    }
    rows = [f"{image},{name},R{reader}" for image, names in votes.items() for reader, name in enumerate(names)]
    result = read("\n".join(["image_id,class_name,rad_id", *rows]))
    assert labels_of(result) == ["Mass", "No finding", "", "Mass"]
    assert result[0].checks["files"].metrics["conflicting_rows"] == 1


def test_conflicts_missing_files_and_unlisted_files_are_listed(read):
    report, rows = read("path,label\n001.png,sick\n001.png,normal\n002.png,sick\n003.png,normal\n009.png,normal")
    metrics = report.checks["files"].metrics
    assert (metrics["conflicting_rows"], metrics["missing"], metrics["unlisted"], report.dataset.usable) == (1, 1, 1, 4)
    assert (rows["images/001.png"]["label"], rows["009.png"]["status"]) == ("", "missing")
    assert "disagree" in rows["images/001.png"]["reason"]


def test_dropping_most_rows_warns(read):
    files = read(table("Edema", "1", "", "", "-1"))[0].checks["files"]
    assert files.status == "warn"
    assert "75% of the images ended up with no label" in files.summary


def test_where_keeps_any_of_a_columns_values_and_all_columns(read):
    _, rows = read(
        table("label,View,sex", "a,PA,F", "b,ap,F", "a,L,F", "b,PA,M"), where=["view=PA", "view=AP", "sex=f"]
    )
    assert [row["status"] for row in rows.values()] == ["usable", "usable", "excluded", "excluded"]


def test_a_second_table_is_joined_by_a_shared_key(read):
    result = read(table("study_id", "s1", "s1", "s2", "s3"), "study_id,label,site\ns1,sick,east\ns2,normal,west")
    assert labels_of(result) == ["sick", "sick", "normal", ""]
    assert "site" in result[0].dataset.understanding[-1]


def test_train_and_test_tables_are_stacked(images, tmp_path):
    put(
        tmp_path,
        {
            "train.csv": "path,label\n001.png,a\n002.png,b\n003.png,a",
            "test.csv": "Path,Label,age\n003.png,a,1\n004.png,b,2",
        },
    )
    report, rows = audit(images, labels=sorted(tmp_path.iterdir()), checks="leakage")
    assert list(column(rows, "split").values()) == ["train", "train", "test|train", "test"]
    assert report.checks["leakage"].metrics["images_across_splits"] == 1


def test_a_table_keyed_by_accession_number_is_joined_and_never_printed(tmp_path):
    files = {f"IM{n}": dicom(film(n), AccessionNumber=f"SECRET{n}") for n in range(2)}
    report, rows = audit(
        put(tmp_path, files | {"labels.csv": "Accession Number,label\nSECRET1,sick\nSECRET0,normal\nSECRET9,sick"})
    )
    assert column(rows, "label") == {"IM0": "normal", "IM1": "sick"}
    assert report.checks["files"].metrics["missing"] == 1
    assert "SECRET" not in report.model_dump_json() + str(rows)


def test_a_row_may_name_a_patients_folder(tmp_path):
    _, rows = audit(
        put(
            tmp_path,
            {"p1/s/1.png": 0, "p1/s/2.png": 1, "p2/s/1.png": 2, "labels.csv": "patient_id,label\np1,sick\np2,normal"},
        )
    )
    assert column(rows, "label") == {"p1/s/1.png": "sick", "p1/s/2.png": "sick", "p2/s/1.png": "normal"}


def test_numbered_patients_mean_their_folders_not_numbered_files(tmp_path):
    _, rows = audit(
        put(tmp_path, {"1/1.png": 0, "1/2.png": 1, "2/3.png": 2, "labels.csv": "patient_id,label\n1,a\n2,b"})
    )
    assert column(rows, "label") == {"1/1.png": "a", "1/2.png": "a", "2/3.png": "b"}


@pytest.mark.parametrize("key", ["PatientName", "id", "patient_id"])
def test_the_key_of_a_row_without_files_is_not_printed(tmp_path, key):
    report, rows = audit(put(tmp_path, {"Roe Ann/1.png": 0, "labels.csv": f"{key},label\nRoe Ann,a\nSECRET,b"}))
    assert rows["labels.csv, line 3"]["status"] == "missing"
    assert "SECRET" not in report.model_dump_json()


def test_class_folders_outrank_a_table_that_has_no_label_column(tmp_path):
    files = {"normal/a.png": 0, "sick/b.png": 1}
    for text in ("file,quality\na.png,good\nb.png,good", "key,value\nlicence,open"):
        assert audit(put(tmp_path, files | {"metadata.csv": text}))[0].dataset.classes == {"normal": 1, "sick": 1}


def test_a_table_in_a_subfolder_speaks_of_that_folder(tmp_path):
    put(
        tmp_path,
        {"train/1.png": 0, "test/1.png": 1, "train/l.csv": "file,label\n1.png,a", "test/l.csv": "file,label\n1.png,b"},
    )
    assert column(audit(tmp_path, labels=list(tmp_path.glob("*/l.csv")))[1], "label") == {
        "train/1.png": "a",
        "test/1.png": "b",
    }


def test_a_row_that_points_into_another_class_folder_is_missing(tmp_path):
    _, rows = audit(
        put(
            tmp_path, {"normal/1.png": 0, "sick/2.png": 1, "labels.csv": "path,label\nsick/1.png,sick\nsick/2.png,sick"}
        )
    )
    assert (rows["normal/1.png"]["label"], rows["sick/1.png"]["status"]) == ("", "missing")


def test_a_header_ties_a_blank_patient_to_a_named_one(tmp_path):
    files = {name: dicom(film(n), PatientID="X1") for n, name in enumerate(["a.dcm", "b.dcm"])}
    assert (
        audit(put(tmp_path, files | {"labels.csv": "path,label,patient\na.dcm,x,7\nb.dcm,x,"}))[0].dataset.patients == 1
    )


def test_cleaning_does_not_map_or_filter_a_second_time(tmp_path):
    files = {f"train/{n % 2}/{n}.png": n for n in range(12)}
    dataset = put(
        tmp_path / "set", files | {"test/0/x.png": 20, "hilum.yaml": "class_map: {0: 1, 1: 0}\nwhere: {split: train}"}
    )
    hilum.audit(dataset, checks="duplicates", out=tmp_path / "out")
    _, rows = audit(dataset, labels=tmp_path / "out/images.csv", cleaned=True)
    assert column(rows, "label") == {path: str(1 - n % 2) for path, n in files.items()}


def test_attributes_are_told_from_dates_and_identifiers(tmp_path):
    columns = "path,label,site,scanner,taken,hospital_number,D.O.B.,Body Mass Index"
    rows = [
        f"{n}.png,{n % 2},Site {n % 2},Definium "
        f"{2000 + 6000 * (n % 2)},{2019 + n % 2}-03-{n + 10},H{n % 2},x{n % 2},2{n % 2}"
        for n in range(12)
    ]
    report, _ = audit(put(tmp_path, {f"{n}.png": n for n in range(12)} | {"labels.csv": "\n".join([columns, *rows])}))
    assert report.dataset.understanding[-1] == "Attributes that vary: Body Mass Index, scanner, site and taken."


def test_a_missing_file_does_not_take_its_namesake(tmp_path):
    _, rows = audit(put(tmp_path, {"a/1.png": 0, "labels.csv": "path,label\nb/1.png,sick\na/1.png,normal"}))
    assert (rows["a/1.png"]["label"], rows["b/1.png"]["status"]) == ("normal", "missing")


def test_a_table_as_the_dataset_decides_what_is_in_it(tmp_path):
    put(
        tmp_path,
        {"t/a.png": 0, "t/other.png": 1, "images/b.png": 2, "t/list.csv": "path,label\na.png,x\n../images/b.png,y"},
    )
    _, rows = audit(tmp_path / "t/list.csv")
    assert column(rows, "label") == {"a.png": "x", "../images/b.png": "y"}


def test_a_name_that_fits_two_files_is_refused(tmp_path):
    with pytest.raises(hilum.InputError, match=r"'1.png' in labels.csv fits both a/1.png and b/1.png"):
        audit(put(tmp_path, {"a/1.png": 0, "b/1.png": 1, "labels.csv": "path,label\n1.png,sick"}))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (table("label,diagnosis", "a,x", "a,y", "b,y"), {}, "'label' and 'diagnosis'; choose one with --label-column"),
        (table("grade,stage", "a,x"), {}, "choose one with --label-column, from 'grade' and 'stage'"),
        (table("label", "a"), {"label_column": "nope"}, "no column 'nope'; it has 'path' and 'label'"),
        (table("label", "a", "b"), {"positive": "c"}, "no image is labelled 'c'"),
        (table("label", "a"), {"where": "view=PA"}, "no column 'view'"),
        (table("label", "a"), {"where": "label=b"}, "--where leaves no image"),
        (table("label", "a"), {"patient_pattern": "zzz"}, "matches no file"),
        (table("label", "a"), {"cleaned": True}, "--cleaned needs the images.csv"),
        (table("label", "a", "b,c"), {}, "line 3 of table0.csv has more cells"),
        (table("label", '"a', "b", "b"), {}, "quotation mark on line 2"),
        ("path,label\nother.png,a", {}, "no column of table0.csv names a file"),
        ("frontal,lateral,label\n001.png,002.png,a\n003.png,004.png,b", {}, "choose one with --path-column"),
        ("ACC1,Smith John,sick\nACC2,Doe Jane,normal", {}, "it has 3 columns with no familiar name"),
        (table("who", "first", "second", "third", "fourth"), {}, "no column is clearly the label"),
        ("path,label\n", {}, "no rows"),
        ("", {}, "is empty"),
        (b"path,label\n001.png,\x00", {}, "save it as CSV in UTF-8"),
    ],
)
def test_an_unusable_table_gets_a_message_that_names_the_cause(read, text, options, message):
    with pytest.raises(hilum.InputError, match=message):
        read(text, **options)


@given(st.text("'=+-@\t1a", max_size=5))
def test_cells_are_guarded_against_spreadsheets_and_come_back(text):
    assert unguard(guard(text)) == text
    assert not guard(text).startswith(("=", "+", "@", "\t", "-a"))
