"""`hilum export`."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from exports import FILMS, Audited, contents, labelled_films
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

import hilum
from hilum.domain import export as reasons
from hilum.engine.places import files_below, locate
from hilum.ingestion.text import measure as text
from hilum.report.export import pictures
from hilum.report.export.tables import _of_one_type

from builders import (
    as_bytes,
    audit,
    column,
    ct_slice,
    dicom,
    dicom_dataset,
    film,
    hounsfield,
    put,
    read_rows,
    run,
    twelve_bit,
    write_rows,
)

FIRST, DISPUTED, PLAIN, ITS_SIBLING = (f"Zzinvented{number // 2}/{number}.png" for number in (0, 2, 4, 5))


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    audited = Audited.of(labelled_films(folder / "films"), folder)
    audited.export()
    return audited


@pytest.fixture
def audited(untouched, tmp_path):
    return untouched.copied(tmp_path)


def said(summary):
    return " ".join(summary.notes + summary.warnings)


def test_the_kept_images_arrive_as_the_audit_describes_them(untouched):
    images, exported = untouched.images(), untouched.exported()
    assert len(exported) == FILMS - 1 == len(list(untouched.out.glob("*/*.png")))
    for path, row in exported.items():
        assert list(row)[:5] == ["file_name", "label", "patient", "weight", "view"]
        expected = [images[path][name] for name in ("label", "patient", "weight", "suggested_split", "attribute:view")]
        assert [row[name] for name in ("label", "patient", "weight", "split", "view")] == expected
        assert np.array_equal(untouched.picture(path), film(int(Path(path).stem)))
    assert untouched.left_out() == {
        "copy.jpg": reasons.DROPPED,
        "disputed.jpg": reasons.DROPPED,
        DISPUTED: reasons.DISPUTED,
    }


def test_the_export_names_no_original_and_no_patient(untouched):
    identities = [row["image_id"] for row in untouched.images().values() if row["image_id"]]
    for name, content in contents(untouched.out).items():
        for secret in ("Zzinvented", "MRN77", "films", *identities):
            assert secret.encode() not in name.encode() + content


def test_an_audit_of_the_export_reads_it_as_it_was_meant(audited):
    audited.edit("images.csv", PLAIN, weight="2,5")
    audited.export()
    report, rows = audit(audited.out, checks="leakage")
    metadata = audited.metadata()
    assert audited.exported()[PLAIN]["weight"] == "2.5"
    for name in ("label", "split", "weight"):
        assert column(rows, name) == {file: row[name] for file, row in metadata.items()}
    pairs = {(row["patient"], rows[file]["patient"]) for file, row in metadata.items()}
    assert len(pairs) == len(dict(pairs)) == report.dataset.patients == FILMS // 2
    assert {name: finding.status for name, finding in report.checks.items()} == dict.fromkeys(report.checks, "pass")
    assert "attribute:weight" not in next(iter(rows.values()))
    assert set(column(audit(audited.out, where="view=AP")[1], "attribute:view").values()) == {"AP"}


def test_an_export_can_be_audited_in_a_zip_of_its_folder(untouched, tmp_path):
    report, _ = audit(shutil.make_archive(tmp_path / "handed-over", "zip", untouched.out.parent, "export"))
    assert report.dataset.classes == {"normal": 8, "sick": 7}


def test_new_images_csv_reads_back(untouched):
    _, rows = audit(untouched.dataset, labels=untouched.audit / "images.csv", checks="duplicates")
    assert rows == untouched.images()


@pytest.mark.parametrize("edit", ["delete", "note"])
def test_an_edited_flag_brings_a_copy_back_beside_its_original(audited, edit):
    if edit == "delete":
        audited.delete_flags("copy.jpg")
    else:
        audited.edit("flags.csv", "copy.jpg", action=" Note ")
    assert audited.export().brought_back == 1
    back, original = audited.exported()["copy.jpg"], audited.exported()[FIRST]
    assert (back["weight"], back["split"]) == ("1.0", original["split"])


def test_turned_films_and_films_for_review_are_exported_and_counted(audited):
    audited.edit("images.csv", PLAIN, keep="false", weight="0.0", dropped_by="turned")  # and its flag was deleted
    audited.add_flag(f"{FIRST},0,suspect_label,labels,,,review,films")
    summary = audited.export()
    assert (summary.brought_back, summary.for_review) == (1, 1)
    assert "turned or inverted: 1 image" in said(summary)
    assert np.array_equal(audited.picture(PLAIN), film(4))


def test_keep_can_leave_an_image_out_but_not_bring_one_back(audited):
    audited.edit("images.csv", PLAIN, keep="FALSE", weight="0")
    audited.edit("images.csv", "copy.jpg", keep="TRUE")
    assert "did not bring back 1 image" in said(audited.export())
    assert (audited.left_out()[PLAIN], audited.left_out()["copy.jpg"]) == (reasons.NOT_KEPT, reasons.DROPPED)


def test_only_agreeing_labels_settle_a_dispute(audited):
    audited.delete_flags(DISPUTED)
    audited.delete_flags("disputed.jpg")
    assert audited.export().left_out[reasons.DISPUTED] == 2
    audited.edit("images.csv", DISPUTED, label="NORMAL")
    assert set(audited.export().classes) == {"normal", "sick"}
    assert [audited.exported()[DISPUTED][name] for name in ("label", "weight")] == ["normal", "1.0"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_tables_from_a_spreadsheet_give_the_same_export(untouched, audited, encoding):
    for name in ("images.csv", "flags.csv"):
        header, *lines = (audited.audit / name).read_text().replace(",", ";").splitlines()
        lines = [line.replace(";1.0;", ";1,0;").replace("true", "TRUE").replace(";drop;", ";Drop;") for line in lines]
        saved = ["Geprüft", header.replace("path", "Path"), "", *reversed(lines), ";;;"]
        (audited.audit / name).write_bytes("\r\n".join(saved).encode(encoding))
    audited.export()
    assert contents(audited.out) == contents(untouched.out)


@pytest.mark.parametrize(
    ("table", "path", "cells", "message"),
    [
        ("flags.csv", "copy.jpg", {"action": "keep"}, "'drop', 'review' or 'note'"),
        ("flags.csv", "copy.jpg", {"action": ""}, "'drop', 'review' or 'note'"),
        ("flags.csv", "copy.jpg", {"path": "cpy.jpg"}, "drops an image that images.csv does not have"),
        ("images.csv", PLAIN, {"patient": "MRN772"}, "serial number"),
        ("images.csv", PLAIN, {"weight": "-1"}, "0 or more"),
        ("images.csv", PLAIN, {"keep": "maybe"}, "true or false"),
        ("images.csv", PLAIN, {"suggested_split": ""}, "nothing under 'suggested_split'"),
        ("images.csv", PLAIN, {"image_id": ""}, "nothing under 'image_id'"),
        ("images.csv", PLAIN, {"path": FIRST}, "repeats the image"),
    ],
)
def test_an_unclear_edit_is_refused_by_its_line(audited, table, path, cells, message):
    audited.edit(table, path, **cells)
    with pytest.raises(hilum.InputError, match=rf"line \d+ of {table} .*{message}") as refusal:
        audited.export()
    assert "MRN" not in str(refusal.value)
    assert not audited.out.exists()


def test_an_edit_that_would_leak_is_refused(audited):
    other = "val" if audited.images()[PLAIN]["suggested_split"] == "test" else "test"
    audited.edit("images.csv", PLAIN, suggested_split=other)
    with pytest.raises(hilum.InputError, match="one patient in two splits"):
        audited.export()
    audited.edit("images.csv", ITS_SIBLING, suggested_split=other)
    audited.export()
    assert audited.exported()[PLAIN]["split"] == other


def test_an_audit_that_cannot_serve_is_refused(audited):
    rows = [{name: row[name] for name in list(row)[:17]} for row in audited.images().values()]
    write_rows(audited.audit / "images.csv", rows)
    with pytest.raises(hilum.InputError, match="an earlier Hilum"):
        audited.export()
    hilum.audit(audited.dataset, out=audited.audit, checks="files")
    with pytest.raises(hilum.InputError, match="without the duplicates check"):
        audited.export()
    with pytest.raises(hilum.InputError, match=r"has no report\.json"):
        audited.export(audit=audited.dataset)


def test_changed_and_missing_files_leave_a_finished_export(audited):
    audited.export()
    put(audited.dataset, {PLAIN: 99})
    (audited.dataset / FIRST).unlink()
    summary = audited.export()
    assert (audited.left_out()[PLAIN], audited.left_out()[FIRST]) == (reasons.CHANGED, reasons.GONE)
    assert summary.images == FILMS - 3 == len(list(audited.out.glob("*/*.png")))


def test_the_wrong_dataset_does_not_touch_an_earlier_export(audited, tmp_path):
    audited.export()
    before = contents(audited.out)
    with pytest.raises(hilum.InputError, match="does not hold the files that the audit read"):
        hilum.export(put(tmp_path / "other", {PLAIN: 99}), audit=audited.audit, out=audited.out)
    assert contents(audited.out) == before


def test_another_run_equals_a_fresh_one_and_spares_what_is_not_its_own(audited, tmp_path):
    audited.export()
    put(audited.out, {"train/.DS_Store": "x"})
    audited.add_flag(PLAIN.replace("/", "\\") + ",,,,,,DROP")
    audited.export(size=64)
    audited.export(size=64, out=tmp_path / "fresh")
    assert audited.left_out()[PLAIN] == reasons.DROPPED
    assert contents(audited.out) == contents(tmp_path / "fresh") | {"train/.DS_Store": b"x"}
    before = contents(put(audited.out, {f"train/{'a' * 32}.png": 1}))
    with pytest.raises(hilum.InputError, match="holds files that no export wrote"):
        audited.export()
    assert contents(audited.out) == before


def test_out_may_not_be_in_the_dataset_or_hold_other_files(audited, tmp_path):
    (tmp_path / "link").symlink_to(audited.dataset)
    refusals = {
        audited.dataset: "inside the dataset",
        tmp_path / "link/new": "inside the dataset",
        audited.audit: "no export wrote",
        audited.audit / "report.json/x": "a file is in the way",
        put(tmp_path / "theirs", {"datalist.json": "{}"}): "no export wrote",
    }
    before = contents(tmp_path)
    for out, message in refusals.items():
        with pytest.raises(hilum.InputError, match=message):
            audited.export(out=out)
    assert contents(tmp_path) == before


def interrupt(audited, monkeypatch, after, **options):
    """Answers with a list that grows with each picture rendered, also later."""
    render, rendered = pictures._rendered, []

    def counted(*arguments, **named):
        rendered.append(None)
        if len(rendered) > after and stopping:
            raise KeyboardInterrupt
        return render(*arguments, **named)

    stopping = True
    monkeypatch.setenv("HILUM_WORKERS", "1")
    monkeypatch.setattr(pictures, "_rendered", counted)
    with pytest.raises(KeyboardInterrupt):
        audited.export(**options)
    stopping = False
    rendered.clear()
    return rendered


def test_an_interrupted_export_looks_unfinished_and_resumes(untouched, audited, store, monkeypatch):
    rendered = interrupt(audited, monkeypatch, after=6)
    assert (audited.out / "UNFINISHED.txt").exists()
    assert not [*audited.out.glob("*/metadata.csv"), *audited.out.glob("datalist.json")]
    with pytest.raises(hilum.InputError, match=r"images\.csv"):
        audit(audited.out)
    damaged, *_ = audited.out.glob("*/*.png")
    put(damaged.parent, {damaged.name: b"cut", f".{'0' * 32}.partial": b"left by a kill"})
    audited.export()
    assert len(rendered) == FILMS - 1 - 5
    assert contents(audited.out) == contents(untouched.out)


def with_text(seed, level=255):
    picture = np.minimum(film(seed), 240)
    picture[8:24, 8:72] = level
    return picture


@pytest.fixture
def reader(monkeypatch, store):
    """Takes pure white for a name. What is nearly white can be read too, and survives being covered."""

    def covered(picture, _):
        return np.where(picture == np.iinfo(picture.dtype).max, 0, picture)

    name = text.Identity("name", 0.03, 0.03, 0.3, 0.1)
    monkeypatch.setattr(text, "find_identities", lambda levels: [name] if levels.max() >= 250 else [])
    monkeypatch.setattr(text, "covered", covered)


@pytest.mark.parametrize("bits", [8, 16])
def test_identifying_text_is_covered_or_the_image_left_out(reader, tmp_path, bits):
    files = {f"sick/{number}.png": with_text(number) for number in range(3)} | {"sick/stubborn.png": with_text(3, 252)}
    files |= {f"normal/{number}.png": with_text(number, 0) for number in range(4, 8)}
    audited = Audited.of(put(tmp_path / "films", files), tmp_path)
    audited.add_flag("normal/4.png,0,identity_in_pixels,,,,note")  # someone saw text that the reader does not
    summary = audited.export(bits=bits)
    assert audited.left_out() == dict.fromkeys(["sick/stubborn.png", "normal/4.png"], reasons.TEXT_REMAINS)
    assert np.array_equal(audited.picture("sick/0.png"), with_text(0, 0).astype(int) * (257 if bits == 16 else 1))
    assert summary.covered == 3
    assert "100% of the images of 'sick', and on 0% of the others" in said(summary)
    assert audited.export(bits=bits) == summary


def test_coloured_text_is_covered_but_not_half_a_picture(monkeypatch, store, tmp_path):
    def find_identities(levels):
        if levels[0, 0] == 255:
            return [text.Identity("name", 0, 0, 1, 0.5)]
        is_colour_alone = np.median(levels) == 0
        return [text.Identity("name", 0.03, 0.03, 0.3, 0.1)] if is_colour_alone else []

    monkeypatch.setattr(text, "find_identities", find_identities)
    monkeypatch.setattr(text, "covered", lambda picture, _: picture // 2)
    coloured, page = np.dstack([with_text(0)] * 3), film(1).copy()
    coloured[8:24, 8:72], page[0, 0] = (0, 0, 200), 255
    audited = Audited.of(put(tmp_path / "films", {"coloured.png": coloured, "page.png": page}), tmp_path)
    assert audited.export().covered == 1
    assert audited.picture("coloured.png").max() < 128
    assert audited.left_out() == {"page.png": reasons.TEXT_REMAINS}


def test_pictures_are_upright_and_bare_and_lose_depth_only_with_a_word(tmp_path):
    deep = twelve_bit(film(0))[:, :200] // 2 + np.arange(200, dtype=np.uint16)
    exif, notes, turned = Image.Exif(), PngImagePlugin.PngInfo(), io.BytesIO()
    exif[0x0112] = 3
    notes.add_text("Author", "Zzinvented")
    Image.fromarray(film(1)[::-1, ::-1]).save(turned, "PNG", exif=exif, pnginfo=notes)
    negative = as_bytes(dicom_dataset(4095 - deep, "MONOCHROME1", PatientName="Zzinvented^Q"))
    audited = Audited.of(put(tmp_path / "films", {"deep.dcm": negative, "turned.png": turned.getvalue()}), tmp_path)
    assert "1 image was reduced to 8 bits" in said(audited.export())
    assert np.array_equal(audited.picture("turned.png"), film(1))
    assert all(Image.open(png).info == {} and b"Zzinv" not in png.read_bytes() for png in audited.out.glob("*/*.png"))
    assert "reduced" not in said(audited.export(bits=16))
    assert len(np.unique(audited.picture("deep.dcm"))) == len(np.unique(deep)) > 256
    assert np.corrcoef(audited.picture("deep.dcm").ravel(), deep.ravel())[0, 1] > 0.999
    audited.export(size=64)
    assert audited.picture("deep.dcm").shape == (64, 50)


def test_a_merge_of_a_zip_and_frames_needs_no_option_again(tmp_path):
    volume = as_bytes(dicom_dataset(twelve_bit(np.stack([film(n) for n in range(3)]))))
    one = put(tmp_path / "Zzinvented One", {"a.dcm": volume, "b.dcm": dicom(film(3)), "c.dcm": dicom(film(4))})
    two = shutil.make_archive(tmp_path / "two", "zip", put(tmp_path / "unzipped", {"b.dcm": dicom(film(5))}))
    audited = Audited.of([one, two], tmp_path, class_map={"Zzinvented One": "sick", "two.zip": "normal"})
    audited.add_flag("a.dcm,1,,,,,drop")
    assert audited.export().classes == {"sick": 4, "normal": 1}
    assert b"Zzinvented" not in b"".join(contents(audited.out).values())
    audited.add_flag("a.dcm,,,,,,drop")
    assert audited.export().images == 3
    with pytest.raises(hilum.InputError, match="name the same datasets"):
        hilum.export(one, audit=audited.audit, out=audited.out)
    audited.add_flag("b.dcm,,,,,,drop")
    with pytest.raises(hilum.InputError, match="several datasets"):
        audited.export()


def test_the_slices_of_a_series_share_a_number_and_a_split(tmp_path):
    slices = [hounsfield(ct_slice(number)) for number in range(4)]
    volumes = {f"{at}.dcm": as_bytes(dicom_dataset(np.stack(slices[at : at + 2]), Modality="CT")) for at in (0, 2)}
    audited = Audited.of(put(tmp_path / "scans", volumes), tmp_path)
    assert "4 CT slices are in the lung window" in said(audited.export())
    assert sorted(row["series"] for row in audited.metadata().values()) == ["1", "1", "2", "2"]
    first, *others = [row | {"suggested_split": "train"} for row in read_rows(audited.audit / "images.csv")]
    write_rows(audited.audit / "images.csv", [first | {"suggested_split": "test"}, *others])
    with pytest.raises(hilum.InputError, match=r"lines 2 and 3 of images\.csv put one CT series in two splits"):
        audited.export()


def test_patients_folders_do_not_become_labels(tmp_path):
    folders = [put(tmp_path / f"Zzinvented {name}", {"a.png": n}) for n, name in enumerate(["Qone", "Qtwo"])]
    with pytest.raises(hilum.InputError, match="look like patients"):
        Audited.of(folders, tmp_path).export()


def multi_label(folder):
    marks = ["1,0", "1,1", "0,0", "1,", ",", *["0,1", "0,0"] * 4]
    table = "\n".join(["path,Edema,Mass", *(f"{number}.png,{mark}" for number, mark in enumerate(marks))])
    return Audited.of(put(folder / "films", {f"{n}.png": n for n in range(len(marks))} | {"labels.csv": table}), folder)


def test_findings_become_vectors_and_an_edit_must_change_both_columns(tmp_path):
    audited = multi_label(tmp_path)
    audited.edit("images.csv", "0.png", label="mass")
    with pytest.raises(hilum.InputError, match="change both"):
        audited.export()
    audited.edit("images.csv", "0.png", **{"finding:Edema": "0", "finding:Mass": "1"})
    summary = audited.export()
    datalist = json.loads((audited.out / "datalist.json").read_text())
    vectors = {e["image"]: e["label"] for name in ("training", "validation", "test") for e in datalist[name]}
    files = {row["path"]: row["file"] for row in read_rows(audited.audit / "exported.csv")}
    assert datalist["labels"] == {"0": "Mass", "1": "Edema"}
    assert [vectors[files[f"{number}.png"]] for number in range(4)] == [[1, 0], [1, 1], [0, 0], [-1, 1]]
    assert [entry["image"] for entry in datalist["unlabelled"]] == [files["4.png"]]
    assert "unknown for 1 image" in said(summary)
    assert audit(audited.out)[0].dataset.classes == summary.classes


def test_the_command_reports_and_refuses_in_words(audited):
    done = run("export", audited.dataset, "--audit", audited.audit, "--out", audited.out, "--size", 64, "--bits", 16)
    assert (done.returncode, done.stdout.split(":")[0]) == (0, f"Exported {FILMS - 1} images")
    assert (audited.picture(PLAIN).shape, audited.picture(PLAIN).dtype) == ((64, 64), np.uint16)
    with pytest.raises(hilum.InputError, match="size: "):
        audited.export(size=0)


def test_a_bucket_takes_and_gives_what_a_folder_does(audited, bucket, store, monkeypatch, tmp_path):
    for name, content in contents(audited.dataset).items():
        locate(bucket).bucket.put(f"films/{name}", io.BytesIO(content))
    on_disk, audited.dataset, out = audited.dataset, f"{bucket}/films", locate(f"{bucket}/export")
    rendered = interrupt(audited, monkeypatch, after=6, out=str(out))
    assert "UNFINISHED.txt" in files_below(out)
    audited.export(out=str(out))
    assert len(rendered) == FILMS - 1 - 6
    audited.add_flag(f"{PLAIN},,,,,,drop")
    summary = audited.export(out=str(out))
    hilum.export(on_disk, audit=audited.audit, out=audited.out)
    assert {name: (out / name).open().read() for name in files_below(out)} == contents(audited.out)
    assert audit(str(out))[0].dataset.classes == summary.classes
    locate(bucket).bucket.put("other/notes.txt", io.BytesIO(b"kept"))
    for refused, message in ((f"{bucket}/films/x", "inside the dataset"), (f"{bucket}/other", "no export wrote")):
        with pytest.raises(hilum.InputError, match=message):
            audited.export(out=refused)


@pytest.fixture
def imagefolder(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    return lambda out: datasets.load_dataset("imagefolder", data_dir=str(out), cache_dir=str(tmp_path / "hf"))


def with_gaps(folder):
    """One film alone has a label, a patient and a number."""
    audited = multi_label(folder)
    rows = [{name: row[name] for name in row if "finding" not in name} for row in audited.images().values()]
    write_rows(audited.audit / "images.csv", [row | {"label": "", "attribute:kvp": "120"} for row in rows])
    path = next(row["path"] for row in rows if row["suggested_split"] == "train")
    audited.edit("images.csv", path, label="None", patient="1", **{"attribute:kvp": "under 90"})
    return audited


def unlabelled(folder):
    return Audited.of(put(folder / "films", {f"{number}.png": number for number in range(3)}), folder)


def labelled(folder):
    return Audited.of(labelled_films(folder / "films"), folder)


@pytest.mark.integration
@pytest.mark.parametrize(("make", "bits"), [(labelled, 8), (multi_label, 16), (with_gaps, 8), (unlabelled, 8)])
def test_imagefolder_and_monai_load_the_export_unchanged(imagefolder, tmp_path, make, bits):
    from monai.data import DataLoader, Dataset, load_decathlon_datalist
    from monai.transforms import LoadImaged

    audited = make(tmp_path)
    summary = audited.export(bits=bits)
    metadata = audited.metadata()
    loaded = [example for split in imagefolder(audited.out).values() for example in split]
    assert len(loaded) == summary.images
    for example in loaded:
        file = Path(example["image"].filename)
        row = metadata[f"{file.parent.name}/{file.name}"]
        assert (example["label"] or "", example["weight"]) == (row["label"], float(row["weight"]))
        assert np.asarray(example["image"]).itemsize * 8 == bits

    entries = load_decathlon_datalist(audited.out / "datalist.json", is_segmentation=False, data_list_key="training")
    batch = next(iter(DataLoader(Dataset(entries, LoadImaged("image", ensure_channel_first=True)), batch_size=99)))
    assert batch["image"].shape == (len(entries), 1, 256, 256)
    assert np.array_equal(batch["image"][0, 0].numpy().T, np.asarray(Image.open(entries[0]["image"])))
    assert ("label" in batch) == bool(summary.classes)
    assert batch["weight"].tolist() == [1.0] * len(entries)


@pytest.mark.integration
def test_imagefolder_refuses_an_unfinished_export(audited, imagefolder, store, monkeypatch):
    interrupt(audited, monkeypatch, after=FILMS - 2)
    with pytest.raises(ValueError, match="file_name"):
        imagefolder(audited.out)


CELLS = st.sampled_from([None, "1", "120", "0.5", "1e3", "inf", "True", "false", "None", "NA", "PA", "under 40"])


@pytest.mark.integration
@given(st.lists(st.lists(CELLS, min_size=1, max_size=3), min_size=2, max_size=3))
def test_pandas_gives_a_column_one_type_in_every_split(splits):
    import pandas
    import pyarrow

    parts = pl.Series([number for number, cells in enumerate(splits) for _ in cells])
    values = _of_one_type(pl.Series("kvp", [cell for cells in splits for cell in cells], pl.String), parts)
    tables = [pl.DataFrame([parts, values]).filter(parts == number).write_csv() for number in range(len(splits))]
    assert len({pyarrow.Table.from_pandas(pandas.read_csv(io.StringIO(csv)))["kvp"].type for csv in tables}) == 1


def test_real_films_are_exported_with_no_copy_or_leak(real_data, tmp_path):
    names = sorted(path.name for path in (real_data / "rsna").glob("*.dcm"))[:20]
    dataset = put(tmp_path / "rsna", {name: (real_data / "rsna" / name).read_bytes() for name in names})
    audited = Audited.of(dataset, tmp_path, labels=real_data / "rsna/labels.csv")
    summary = audited.export(size=256)
    report, _ = audit(audited.out, checks="leakage")
    assert (report.dataset.classes, report.dataset.splits) == (summary.classes, summary.splits)
    assert (report.dataset.patients, report.verdict) == (20, "pass")


def test_neighbouring_slices_of_an_export_are_no_copies(real_data, tmp_path):
    audited = Audited.of(real_data / "ct-studies/LUNG1-001", tmp_path)
    audited.export()
    assert audit(audited.out, checks="duplicates")[0].checks["duplicates"].metrics["removable"] == 0


def test_a_weight_of_0_stays_unless_a_dispute_gave_it(audited):
    audited.edit("images.csv", FIRST, weight="0")  # it has a copy
    audited.edit("images.csv", DISPUTED, duplicate_group="")
    assert "weight 0, as images.csv says: 1 image" in said(audited.export())
    assert [audited.exported()[path]["weight"] for path in (FIRST, DISPUTED)] == ["0.0", "1.0"]


def test_the_export_of_another_dataset_is_not_replaced(audited, tmp_path):
    audited.export()
    before = contents(audited.out)
    other = Audited.of(put(tmp_path / "other/films", {"a.png": 98, "b.png": 99}), tmp_path / "other")
    with pytest.raises(hilum.InputError, match="an export of other images"):
        other.export(out=audited.out)
    assert contents(audited.out) == before


def test_out_may_not_hold_the_dataset(audited, tmp_path):
    audited.export()
    before = contents(audited.out)
    with pytest.raises(hilum.InputError, match="lies inside --out"):
        Audited.of(audited.out / "train", tmp_path / "again").export(out=audited.out)
    assert contents(audited.out) == before


@pytest.mark.parametrize("name", [reasons.EXPORTED, reasons.LEFT_OUT])
def test_a_table_of_ones_own_beside_the_audit_is_not_replaced(audited, name):
    before = contents(put(audited.audit, {name: "study,sent\n1,yes\n"}))
    with pytest.raises(hilum.InputError, match="which no export wrote"):
        audited.export()
    assert contents(audited.audit) == before
    assert not audited.out.exists()


def test_a_finding_marked_on_a_row_without_a_label_is_refused(tmp_path):
    audited = multi_label(tmp_path)
    audited.edit("images.csv", "4.png", **{"finding:Edema": "1"})
    with pytest.raises(hilum.InputError, match="change both"):
        audited.export()


def test_codes_that_are_one_number_stay_two_classes():
    labels = _of_one_type(pl.Series("label", ["1.1", "1.10"]), pl.Series(["train", "train"]))
    assert labels.to_list() == ["label 1.1", "label 1.10"]
