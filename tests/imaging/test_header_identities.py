"""Which fields of a file identify someone. Every person here is invented."""

import io

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngInfo
from pydicom import uid

from hilum.domain.identities.signs import PARTLY_SCREENED
from hilum.imaging.decode import decode

from builders import as_bytes, dicom, dicom_dataset, film, twelve_bit

pytestmark = pytest.mark.filterwarnings("ignore:.*(VR|value length)")
SMALL = film()[::8, ::8]


def fields_of(content):
    return set(next(decode(content)).identifying_fields)


def item(**fields):
    dataset = pydicom.Dataset()
    dataset.update(fields)
    return dataset


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("PatientName", "Canary^Alpha"), ("PatientBirthDate", "19610203"), ("PatientID", "MRN4481923"),
        ("OtherPatientNames", ["ANON1", "Canary^Alpha"]), ("OperatorsName", "Canary"), ("PatientID", "Canary^Alpha"),
        ("PatientAddress", "1 Invented Way"), ("PatientTelephoneNumbers", "555-0100"), ("ImageComments", "Jane Roe"),
        ("StudyDescription", "CXR, DOB 03/02/1961"), ("MedicalRecordLocator", "48-1923"),
    ],
)  # fmt: skip
def test_an_identity_in_one_field(keyword, value):
    assert fields_of(dicom(SMALL, **{"PatientName": "ANON", keyword: value})) == {keyword}


def test_pseudonyms_and_leftovers_are_no_finding():
    content = dicom(
        SMALL, PatientName="LUNG1-001", PatientID="LUNG1-001", PatientBirthDate="19000101", PatientAddress="REMOVED",
        AccessionNumber="2819497684894126", ReferringPhysicianName="Unknown^^", PatientTelephoneNumbers="000-0000",
        InstitutionName="Jane Roe", StudyDescription="Thorax^Routine (Adult)", StudyDate="20200203",
    )  # fmt: skip
    assert fields_of(content) == set()


@pytest.mark.parametrize(
    ("beside", "found"),
    [
        ({}, {"perhaps PatientID"}),
        ({"PatientName": "4481923"}, set()),
        ({"PatientIdentityRemoved": "YES"}, set()),
        ({"PatientName": "Canary^Alpha", "PatientIdentityRemoved": "YES"}, {"PatientID", "PatientName"}),
    ],
)
def test_a_bare_number_is_judged_by_the_rest_of_the_header(beside, found):
    assert fields_of(dicom(SMALL, PatientID="4481923", **beside)) == found


def test_the_patients_own_name_and_number_are_found_anywhere_and_become_no_attribute():
    content = dicom(SMALL, PatientName="Canary^Alpha", PatientID="4481923", StationName="canary", StudyID="4481923")
    picture = next(decode(content))
    assert set(picture.identifying_fields) == {"PatientName", "PatientID", "StationName", "StudyID"}
    assert "station" not in picture.header


@pytest.mark.parametrize(
    ("charset", "name"),
    [
        ("ISO_IR 100", "Känarie^Älpha"), ("ISO_IR 144", "Канарейкин^Альфа"), ("GB18030", "王^小假"),
        (["", "ISO 2022 IR 87"], "=架空^太郎"), (["", "ISO 2022 IR 149"], "=홍^길동"), ("ISO_IR 127", "كناري^الفا"),
    ],
)  # fmt: skip
def test_any_character_set(charset, name):
    content = dicom(
        SMALL, SpecificCharacterSet=charset, PatientName=name, ImageComments=name.strip("=").replace("^", " ")
    )
    assert fields_of(content) == {"PatientName", "ImageComments"}


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_nested_and_private_fields(syntax):
    original = item(ModifiedAttributesSequence=[item(PatientName="Canary^Alpha")])
    dataset = dicom_dataset(twelve_bit(SMALL), PatientName="ANON", OriginalAttributesSequence=[original])
    dataset.file_meta.TransferSyntaxUID = syntax
    block = dataset.private_block(0x0009, "INVENTED", create=True)
    block.add_new(0x01, "LO", "BUDGIE^BRAVO")
    block.add_new(0x02, "OB", b"\0\1\2\3PatientName=Roe^Jane\0\0\5\0")
    block.add_new(0x03, "SQ", [item(PatientName="Parrot^Delta")])
    block.add_new(0x04, "LO", "Sharp Kernel 4481923")
    found = {field.partition(" > Pat")[0] for field in fields_of(as_bytes(dataset))}
    assert found == {"OriginalAttributesSequence", *(f"private field (0009,100{n})" for n in (1, 2, 3))}


def test_a_header_past_the_limits_is_screened_in_part_and_its_image_is_read():
    deep = item(PatientName="Budgie^Bravo")
    for _ in range(30):
        deep = item(ContentSequence=[deep])
    for extra in ({"ContentSequence": [deep]}, {"TextValue": "word " * 200_000}):
        assert fields_of(dicom(SMALL, PatientName="Canary^Alpha", **extra)) == {"PatientName", PARTLY_SCREENED}


def saved(format, **options):
    buffer = io.BytesIO()
    Image.fromarray(SMALL).save(buffer, format, **options)
    return buffer.getvalue()


def chunk(key, text):
    info = PngInfo()
    info.add_text(key, text, zip=True)
    return saved("PNG", pnginfo=info)


def exif(format, name, value):
    tags = Image.Exif()
    (tags.get_ifd(ExifTags.IFD.Exif) if name == "UserComment" else tags)[ExifTags.Base[name]] = value
    return saved(format, exif=tags)


@pytest.mark.parametrize(
    ("content", "found"),
    [
        (chunk("Comment", "Jane Roe, chest"), {"PNG comment"}),
        (chunk("dcm:PatientName", "Canary"), {"PNG text"}),
        (chunk("Jane Roe", "chest"), {"PNG text"}),
        (chunk("Author", "Jane Roe"), {"perhaps PNG author"}),
        (chunk("Software", "Jane Roe's viewer"), set()),
        (saved("JPEG", comment="CANARY^ALPHA"), {"JPEG comment"}),
        (saved("JPEG", comment="Created with GIMP"), set()),
        (saved("JPEG", xmp=b'<dc:title><rdf:li xml:lang="x">Jane Roe</rdf:li></dc:title>'), {"XMP"}),
        (exif("JPEG", "UserComment", b"UNICODE\0" + "MRN 4481923".encode("utf-16-le")), {"EXIF UserComment"}),
        (exif("TIFF", "ImageDescription", "DOB 1961-02-03"), {"EXIF ImageDescription"}),
    ],
    ids=range(10),
)
def test_the_texts_of_other_formats(content, found):
    assert fields_of(content) == found


def test_a_nifti_description():
    image = nibabel.Nifti1Image(np.stack([SMALL, SMALL], axis=2), np.eye(4))
    image.header["descrip"] = "Jane Roe"
    assert fields_of(image.to_bytes()) == {"NIfTI descrip"}
