"""What a column is for, going by its name."""

import re
import unicodedata
from collections.abc import Sequence

from hilum.domain.errors import InputError
from hilum.domain.wording import quoted
from hilum.ingestion.tables.people import names_a_person

PATH = re.compile(
    r"(image|img|file|dicom|xray|scan)?(file)?(path|name|filename|file|id|index)s?|image|img|datei(name)?|fichier"
)
ROW_NUMBER = re.compile(r"ids?|index|names?")
"""Path columns whose names could as well number the rows."""
LABEL = re.compile(
    r"(class|finding|image)?(label|class|classname|finding|diagnosis|target|category|groundtruth|disease|pathology)(e?s)?"
    r"|y|dx|diagnose|befund"
)
SPLIT = re.compile(r"(data)?(split|set|subset|partition)|traintest(split)?")
PATIENT = re.compile(r"(patient|subject|participant|pat|pt)(id|identifier|no|nr|number|num|code|key)?|pid|mrn|caseid")
READER = re.compile(r"(rad|radiologist|reader|annotator|rater|labell?er)(id|name)?")
BOX = re.compile(r"b?box\w*|[xy](min|max|1|2)?|width|height|[wh]")
PRESENCE = re.compile(r"(is)?(present|presence|positive)|value")
RECORD_KEY = re.compile(r"accession\w*|\w*uid")
KNOWN_FINDINGS = re.compile(
    r"nofinding|atelectasis|cardiomegaly|consolidation|o?edema|(pleural)?effusion|emphysema|(pulmonary)?fibrosis|hernia"
    r"|infiltration|mass|nodule(mass)?|pleural(thickening|other)|pneumonia|pneumothorax|fracture|lung(lesion|opacity)"
    r"|enlargedcardiomediastinum|supportdevices|tuberculosis|tb|covid(19)?|aorticenlargement|calcification|ild|(viral|bacterial)pneumonia"
    r"|lung(cancer|tumou?r|cavity|cyst)|copd|pneumo(peritoneum|mediastinum)|(rib|clavicle)fracture|other(diseases?|lesion)"
    r"|mediastinalshift|enlargedpa|subcutaneousemphysema|bronch(itis|iolitis|iectasis)|(airspace)?opacity"
)
NORMALS = re.compile(r"nofindings?|normal|healthy|noabnormality")

_IDENTIFYING_WORDS = re.compile(
    r"\b(sur|first|last|full|given|family|nick|file|vor|nach)?names?\b|\b(nom|prenom|nombre|initials|dob|born|geburt\w*|mrn|ssn|nhs"
    r"|ids?|uids?|uuid|identifier|acc|index|e?mail|phone|tel|address|street|zip|post(al)? ?code|notes?|comments?|report"
    r"|impression|text|url|doi|path|physician|doctor|insurance|record|no|nr|number)\b|birth|accession|patient ?id|uid\b"
)
_PERSONAL = re.compile(r"birth|^dob|^geb(urt|dat)|^pat\w*(name|id)$|^(person|patientin)$|^hospital(no|nr|number)$")
_NAMES_EQUIPMENT = re.compile(
    r"\b(origin|source|dataset|site|hospital|clinic|institution|cent(er|re)|location|country|scanner|device|machine|station"
    r"|manufacturer|vendor|model|detector|batch|protocol|kernel|folder)s?\b"
)


def squash(name: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).casefold()


def named(pattern: re.Pattern[str], columns: Sequence[str]) -> list[str]:
    return [column for column in columns if pattern.fullmatch(squash(column))]


def is_heading(cell: str) -> bool:
    return any(pattern.fullmatch(squash(cell)) for pattern in (PATH, LABEL, SPLIT, PATIENT, RECORD_KEY))


def is_acquisition(column: str) -> bool:
    return bool(_NAMES_EQUIPMENT.search(_words(column))) and not names_a_person(column)


def is_about_patients(column: str) -> bool:
    return bool(named(PATIENT, [column])) or names_a_person(column)


def is_diagnostic(column: str) -> bool:
    return bool(named(LABEL, [column]) or named(KNOWN_FINDINGS, [column]))


def is_numbering(column: str) -> bool:
    return bool(re.search(r"\b(id|no|nr|number|code)\b", _words(column)))


def is_identifying(column: str) -> bool:
    name = squash(column)
    if PATIENT.fullmatch(name) or READER.fullmatch(name) or _PERSONAL.search(name) or names_a_person(column):
        return True
    if KNOWN_FINDINGS.fullmatch(name) or is_acquisition(column) or name == "bodymassindex":
        return False
    return bool(_IDENTIFYING_WORDS.search(_words(column)))


def unfamiliar(columns: Sequence[str]) -> set[str]:
    """All of them if none is a familiar heading, since the first row may then be a patient's row."""
    return set() if any(map(is_heading, columns)) else set(columns)


def describe(columns: Sequence[str]) -> str:
    return f"{len(columns)} columns with no familiar name" if unfamiliar(columns) else quoted(columns, most=40)


def look_up(wanted: str, columns: Sequence[str]) -> str | None:
    """The column that a user means, whatever its case and spacing."""
    return wanted if wanted in columns else next((c for c in columns if squash(c) == squash(wanted)), None)


def require(wanted: str, columns: Sequence[str], option: str, table: str) -> str:
    column = look_up(wanted, columns)
    if column is None:
        raise InputError(
            f"{option}: {table} has no column '{wanted}'; it has {describe(columns)}",
            anonymous=f"{option} names a column that the table lacks",
        )
    return column
