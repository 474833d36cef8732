"""How many invented identities the screens of headers, columns and names find, and how many pseudonyms they flag.

    pip install faker
    python benchmarks/identities.py SHARED [SEED]

People come from Faker, whose lists were not used for Hilum's own. The second part screens the public sets as they are.
"""

import io
import sys
import time
import uuid
import warnings
from collections import Counter
from pathlib import Path
from random import Random

import common  # noqa: F401
import numpy as np
import polars as pl
import pydicom
from faker import Faker

from hilum.domain.identities.paths import judge_paths
from hilum.domain.identities.signs import PERHAPS
from hilum.imaging.decode import decode
from hilum.imaging.dicom_identities import screen_header
from hilum.imaging.limits import Budget
from hilum.ingestion.tables.grid import Sheet
from hilum.ingestion.tables.screening import TableScreen

from builders import as_bytes, dicom_dataset

LOCALES = "en_US en_GB en_IN de_DE fr_FR es_ES es_MX it_IT pt_BR nl_NL pl_PL sv_SE tr_TR cs_CZ ru_RU zh_CN ja_JP ko_KR"
CASES = 400
ROWS = 30
PIXELS = np.arange(256, dtype=np.uint16).reshape(16, 16)

FREE_TEXT = [
    "{first} {last}", "{last}^{first}", "Pt: {last}, {first}", "cough for 3 weeks, seen with {first} {last}",
    "Referred by Dr. {last}", "DOB {born:%d/%m/%Y}", "born {born:%d %b %Y}, smoker", "MRN: {number}", "call {phone}",
    "CXR FOR {LAST} {FIRST}", "Mrs {last} could not stand", "results to {email}",
    "{LAST}, {FIRST} ({born:%m/%d/%Y})", "Daughter ({first} {last}) present", "Name={last} {first}", "NHS no {number}",
]  # fmt: skip
PLAIN_TEXT = [
    "Chest PA and lateral", "Thorax^Routine (Adult)", "CT CHEST W/O CONTRAST", "r/o pneumonia, Hx of COPD",
    "Swan-Ganz catheter in place", "Hodgkin lymphoma, follow-up", "Kerley B lines", "Rx torace a letto",
    "Thorax in zwei Ebenen", "Radiographie pulmonaire de face", "Patient unable to hold breath", "{code}",
    "Lung 1.0 Br60 3 ADMIRE", "SOB, ?PE. Wells score 4", "Tórax AP portátil", "胸部正位片",
    "Рентгенография грудной клетки",
    "Transferred from St Mary's Hospital", "Exposure index {short}", "Pt intubated. ETT 4 cm above carina",
    "Anonymised on {exam:%Y-%m-%d}", "HRCT Insp/Exp", "Mason jar phantom QA", "Low Dose Lung Screening",
    "Post Whipple, Hickman Line Check", "Verdacht auf Pneumonie rechts basal", "Marfan Syndrome Follow Up",
    "Controle apres pose de Port-a-Cath", "Wegener Granulomatosis", "Röntgen Thorax Bettaufnahme", "Akciğer Grafisi",
    "Stanford Type A Dissection", "Klatka Piersiowa PA", "Rose Angina Questionnaire",
]  # fmt: skip
CODES = [
    "{uuid}", "ANON{short}", "LUNG1-{small:03}", "A{small:04}", "Patient^{small:03}", "Anonymous", "sub-{small:03}",
    "{hash}", "Case_{small:03}", "TCGA-{small:02}-Z{small:03}", "SITE2_{short}", "ANONYMIZED^^", "P{short}", "{short}",
    "Subject {small}", "Anonymous^{hash:.8}", "COVID-NY-{short}", "RIDER-{short}", "REMOVED", "PSN{number}",
    "MSB-{short}", "Breast_MRI_{small:03}", "NLST^{short}", "Volunteer {small}", "ZZ_TRIAL_{short}",
]  # fmt: skip
TEXT_FIELDS = ["ImageComments", "PatientComments", "StudyDescription", "AdditionalPatientHistory", "private", "nested"]
HEADERS = [
    ("PatientName", "{last}^{first}"), ("PatientName", "{LAST} {FIRST}"), ("PatientBirthDate", "{born:%Y%m%d}"),
    ("ReferringPhysicianName", "{last}^{first}^^Dr"), ("OperatorsName", "{last}"), ("PatientAddress", "{address}"),
    ("PatientTelephoneNumbers", "{phone}"), ("PatientID", "{number}"), ("OtherPatientNames", "{last}^{first}"),
]  # fmt: skip
COLUMNS = [
    ("Patient Name", "{first} {last}"), ("Nachname", "{last}"), ("nombre", "{first} {last}"),
    ("患者姓名", "{last}{first}"),
    ("DOB", "{born:%d/%m/%y}"), ("Geburtsdatum", "{born:%d.%m.%Y}"),
    ("date de naissance", "{born}"), ("MRN", "{number}"),
    ("info", "{last}, {first}"), ("extra", "{first} {last}"), ("d1", "{born}"), ("Telefon", "{phone}"),
    ("address", "{address}"), ("radiologist", "Dr {last}"), ("contact", "{email}"), ("patient_id", "{number}"),
    ("Cognome", "{LAST}"), ("pt", "{LAST} {FIRST}"), ("data urodzenia", "{born}"), ("col7", "{lower}"),
]  # fmt: skip
PLAIN_COLUMNS = [
    ("study_date", "{exam}"), ("date", "{exam:%d.%m.%Y}"), ("birth_year", "{born:%Y}"), ("dob", "{born:%Y}-01-01"),
    ("hospital", "{last} Hospital"), ("city", "{city}"), ("subject_id", "{number}"), ("reader", "R{small}"),
    ("location", "{city}"), ("exposure", "{short}"), ("source", "{last} et al."), ("origin", "{city}"),
]  # fmt: skip
PATHS = [
    "{last}_{first}.png", "{first} {last}/1.dcm", "{LAST}^{FIRST}/IM0001", "{first}{last}_PA.jpg", "{lower}-chest.png",
    "{last}_{first}_{born:%Y%m%d}.dcm", "cxr_{born}.png", "MRN{number}.png", "{last}, {first}/study1/1.dcm",
    "dob_{born:%d%m%Y}_{small}.png", "{small}_{LAST}_{FIRST}_CHEST.dcm", "{first}.{last}.2021.tif",
]  # fmt: skip
PLAIN_PATHS = [
    "{code}.png", "{code}/1.dcm", "{exam:%Y%m%d}_{small}.png", "IMG_{exam:%Y%m%d}_{short}.jpg",
    "{last} Hospital/{small}.png",
    "{text}/{small}.png", "{text} {small}.png", "{last}_et_al_{exam:%Y}_fig{small}.png", "s{number}/{hash}.jpg",
    "Screenshot {exam} at 10.41.{small}.png",
]  # fmt: skip


class Inventor:
    def __init__(self, seed):
        Faker.seed(seed)
        self.random = Random(seed)
        self.fakers = [Faker(locale) for locale in LOCALES.split()]
        self.next_country()

    def next_country(self):
        self.faker = self.random.choice(self.fakers)

    def fill(self, template):
        faker, random = self.faker, self.random
        first, last = faker.first_name(), faker.last_name()
        if template in {"{first} {last}", "{last}{first}"} and faker.locales[0][:2] in {"zh", "ko"}:
            template = "{last}{first}"
        values = {
            "first": first, "last": last, "FIRST": first.upper(), "LAST": last.upper(),
            "lower": f"{first}-{last}".lower(),
            "born": faker.date_between("-95y", "-18y"), "exam": faker.date_between("-20y", "-1y"),
            "number": random.randrange(10**6, 10**9), "short": random.randrange(1000, 9999),
            "small": random.randrange(1, 60),
            "phone": faker.phone_number(), "email": faker.email(), "address": faker.address().replace("\n", ", "),
            "city": faker.city(), "uuid": uuid.UUID(int=random.getrandbits(128)),
            "hash": f"{random.getrandbits(128):032x}",
        }  # fmt: skip
        values["code"] = random.choice(CODES).format(**values)
        values["text"] = random.choice(PLAIN_TEXT).format(**values).replace("/", " ")
        return template.format(**values)

    def cases(self, templates):
        for number in range(CASES):
            self.next_country()
            yield templates[number % len(templates)]


def outcome(texts):
    return "clear" if not texts else "doubt" if all(text.startswith(PERHAPS) for text in texts) else "flagged"


def in_header(fields):
    dataset = dicom_dataset(PIXELS, SpecificCharacterSet="ISO_IR 192", PatientName="Anonymous", PatientID="ANON1")
    for field, value in fields.items():
        if field == "private":
            dataset.private_block(0x0009, "INVENTED", create=True).add_new(0x01, "LO", value)
        elif field == "nested":
            dataset.RequestAttributesSequence = [pydicom.Dataset()]
            dataset.RequestAttributesSequence[0].RequestedProcedureDescription = value
        else:
            setattr(dataset, field, value)
    return outcome(next(decode(as_bytes(dataset))).identifying_fields)


def in_column(heading, values):
    columns = TableScreen("invented").columns(Sheet("table", {heading: values}, range(len(values))))
    return outcome([sign.text for column in columns for sign in column.signs])


def in_paths(paths):
    """The first path's outcome, among files that are only numbered."""
    signs = judge_paths(pl.Series([f"set/{path}" for path in [*paths, *(f"{n}.png" for n in range(ROWS))]]))[0]
    return outcome(signs.split("|") if signs else [])


def invented(seed):
    """The kind of case, its template and its outcome."""
    inventor = Inventor(seed)
    fill, choice = inventor.fill, inventor.random.choice
    for field, template in inventor.cases(HEADERS):
        yield "identity in its header field", f"{field} {template}", in_header({field: fill(template)})
    for template in inventor.cases(FREE_TEXT):
        yield "identity in a header's free text", template, in_header({choice(TEXT_FIELDS): fill(template)})
    for template in inventor.cases(CODES):
        fields = {"PatientName": fill(template), "PatientID": fill(template), choice(TEXT_FIELDS): fill("{text}")}
        fields["PatientBirthDate"] = fill(choice(["", "19000101", "{born:%Y}0101", "00010101"]))
        yield "header with pseudonyms", str(fields), in_header(fields)
    for heading, template in inventor.cases(COLUMNS):
        yield "column of identities", f"{heading} {template}", in_column(heading, [fill(template) for _ in range(ROWS)])
    for template in inventor.cases(FREE_TEXT):
        yield "one identity among notes", template, in_column("notes", [fill(template), "No change.", "Clear lungs."])
    plain = [*PLAIN_COLUMNS, *((choice(["patient", "Patient Name", "patient_id"]), code) for code in CODES)]
    for heading, template in inventor.cases([*plain, ("notes", "{text}")]):
        yield "harmless column", f"{heading} {template}", in_column(heading, [fill(template) for _ in range(ROWS)])
    for template in inventor.cases(PATHS):
        yield "identity in one path", template, in_paths([fill(template)])
    for template in inventor.cases(PATHS):
        yield f"identities in {ROWS} paths", template, in_paths([fill(template) for _ in range(ROWS)])
    for template in inventor.cases(PLAIN_PATHS):
        paths = [fill(template) for _ in range(choice([1, ROWS]))]
        yield "harmless paths", paths[0], in_paths(paths)


def public(data):
    paths = flagged = 0
    for folder in sorted(path for path in data.iterdir() if path.is_dir()):
        names = pl.Series([str(path.relative_to(data)) for path in folder.rglob("*") if path.is_file()])
        paths += len(names)
        flagged += judge_paths(names).count()
    print(f"public paths: {flagged} of {paths:,} flagged or in doubt")
    for folder in ("rsna", "ct-studies", "dicom"):
        contents = [path.read_bytes() for path in sorted((data / folder).rglob("*.dcm"))]
        headers = [pydicom.dcmread(io.BytesIO(content), stop_before_pixels=True, force=True) for content in contents]
        start = time.process_time()
        found = Counter(outcome(screen_header(header, Budget(2**20)).fields) for header in headers)
        print(f"{folder}: {dict(found)}, {1000 * (time.process_time() - start) / len(headers):.2f} ms a header")


def main(shared, seed="1"):
    warnings.simplefilter("ignore")
    outcomes = pl.DataFrame(list(invented(int(seed))), ["kind", "template", "outcome"], orient="row")
    for (kind,), cases in outcomes.group_by("kind", maintain_order=True):
        shares = [f"{name} {(cases['outcome'] == name).mean():.1%}" for name in ("flagged", "doubt", "clear")]
        print(f"{kind} ({cases.height}): {', '.join(shares)}")
    public(Path(shared) / "data")


if __name__ == "__main__":
    main(*sys.argv[1:])
