"""Which columns of a table identify people. A heading says what to expect, and the values decide."""

import re
from collections.abc import Callable, Collection, Sequence

from hilum.domain.identities.names import Evidence, evidence_in, judge_name_field
from hilum.domain.identities.numbers import RECORD_WORDS, has_early_date, judge_birth_date, judge_number
from hilum.domain.identities.signs import ADDRESS, BIRTH_DATE, CONTACT, NAME, RECORD_NUMBER, Sign, strongest
from hilum.domain.identities.text import BIRTH_WORDS, signs_in
from hilum.domain.identities.words import is_common_name, is_ordinary, may_be_name, without_codes, words_of
from hilum.ingestion.files import IMAGE_SUFFIX
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.people import names_a_person

SAMPLE = 500
"""How many of a column's different values say what kind of column it is. Free text is read whole."""
_SHARE = 0.3
_FEWEST_UNFAMILIAR = 3
_SPARSEST_SERIAL = 20
"""Numbers that fill a twentieth of their range were counted out for this dataset."""


def _heading(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])", re.IGNORECASE)


_BIRTH = _heading(rf"{BIRTH_WORDS}|birth|geburtstag|ddn|fnac|dn")
_RECORD = _heading(RECORD_WORDS)
_NUMBER = _heading(r"accession\w*|acc (?:no|nr|num|number)|(?:admission|encounter|record) (?:id|no|number)")
_RESEARCH = _heading(r"subject|participant|proband|case|study|anon\w*|pseudo\w*|deid\w*|hash\w*|research")
_ADDRESS = _heading(
    r"address|street|adresse?|anschrift|strasse|direccion|domicilio|indirizzo|endereco|адрес|地址|住址|住所"
)
_CONTACT = _heading(
    r"tel|(?:tele)?phone|telefon\w*|mobile (?:no|number)|handy|e ?mail|courriel|correo|телефон|电话|電話"
)
_STAFF = _heading(
    r"physician|doctor|radiologist|radiographer|technologist|technician|operator|referrer|nurse|consultant|reader"
    r"|annotator|rater|(?:reported|signed|referred) by|arzt|befunder|medecin|medico|next of kin|guardian|врач|医生"
)
_CREDITS = _heading(r"authors?|citation|references?|credits?|licen[cs]e|url|doi|link|title|journal|contributor")
_PLACE = _heading(r"city|town|region|province|county|state|affiliation|ethnicity|race|drug|medication")
_EXAMINATION = _heading(r"study|exam\w*|acquisition|scan|series|admission|visit|report")
_CODE = re.compile(r"[\W\d_]*|[A-Za-z#]{0,3}[\d#.-]*")


def _spaced(heading: str) -> str:
    return " ".join(words_of(heading[:200]))


def is_safe_heading(heading: str) -> bool:
    """Made of familiar words alone. The first row of a table may be a patient's."""
    rest = _spaced(heading)
    for pattern in (_BIRTH, _RECORD, _NUMBER, _ADDRESS, _CONTACT, _STAFF):
        rest = pattern.sub(" ", rest)
    is_familiar = all(is_ordinary(word) or names_a_person(word) or word == "s" for word in rest.split())
    return is_familiar and len(heading) < 60 and not re.search(r"\d{3}|\d\D+\d|@", heading) and not evidence_in(heading)


def _share(values: Sequence[str], holds: Callable[[str], object]) -> float:
    return sum(bool(holds(value)) for value in values) / len(values)


def _most(values: Sequence[str], judge: Callable[[str], Sign | None]) -> Sign | None:
    """The sign of a good share of the values."""
    signs = [sign for sign in map(judge, values) if sign]
    if len(signs) < _SHARE * len(values):
        return None
    return Sign(signs[0].what, sure=sum(sign.sure for sign in signs) >= _SHARE * len(values))


def _is_short(value: str) -> bool:
    return len(value) < 60 and len(words_of(value)) <= 5 and not re.search(r"\d", value)


def _is_common_name(value: str) -> bool:
    words = words_of(value)
    is_lone = len(words) == 1 and len(words[0]) > 2 and is_common_name(words[0]) and may_be_name(words[0])
    return _is_short(value) and (is_lone or evidence_in(value) >= Evidence.ONE_COMMON)


def _is_unfamiliar_pair(value: str) -> bool:
    return _is_short(value) and bool(evidence_in(value)) and not any(map(is_ordinary, words_of(value)))


def _names_by_value(values: Sequence[str]) -> Sign | None:
    if _share(values, _is_common_name) >= _SHARE and (len(values) > 2 or any(map(evidence_in, values))):
        return Sign(NAME)
    if _share(values, _is_unfamiliar_pair) > 0.8:
        is_written_so = all("^" in value or ", " in value for value in values)
        is_capitalised = not any(value.islower() for value in values)
        if is_written_so or (is_capitalised and len(values) >= _FEWEST_UNFAMILIAR):
            return Sign(NAME, sure=is_written_so)
    return None


def _are_serial(values: Collection[str]) -> bool:
    numbers = [int(digits) for value in values if (digits := re.sub(r"\D", "", value)[:20])]
    return len(numbers) > 2 and max(numbers) - min(numbers) < _SPARSEST_SERIAL * len(numbers)


def _by_heading(
    heading: str, sample: Sequence[str], distinct: Collection[str], *, beside_names: bool
) -> list[Sign | None]:
    spaced = _spaced(heading)
    if _BIRTH.search(spaced):
        dates = strongest(map(judge_birth_date, sample))
        return [sign for sign in dates if sign.sure or len(sample) < 10]  # else all were cut to their month
    if _RECORD.search(spaced) and not _RESEARCH.search(spaced):
        return [_most(sample, lambda value: judge_number(value, beside_a_name=True) or judge_name_field(value))]
    if _ADDRESS.search(spaced) and not columns.is_acquisition(heading):
        return (
            [Sign(ADDRESS)]
            if _share(sample, lambda value: " " in value and judge_name_field(re.sub(r"\d", "", value))) > _SHARE
            else []
        )
    if _CONTACT.search(spaced):
        return (
            [Sign(CONTACT)] if any("@" in value or len(set(re.findall(r"\d", value))) > 2 for value in sample) else []
        )
    is_about_patients = columns.is_about_patients(heading) or bool(_NUMBER.search(spaced))
    signs: list[Sign | None] = []
    if is_about_patients or _STAFF.search(spaced):
        # A bare 'name' may stand over classes or files.
        is_bare = columns.named(columns.ROW_NUMBER, [heading]) and not any(map(evidence_in, sample))
        signs.append(None if is_bare else _most(sample, lambda value: judge_name_field(value[:200])))
    if is_about_patients and not _RESEARCH.search(spaced) and not _are_serial(distinct):
        signs.append(
            _most(
                sample,
                lambda value: judge_number(value[:200], beside_a_name=beside_names and bool(judge_number(value[:200]))),
            )
        )
    return signs


def _by_values(heading: str, sample: Sequence[str]) -> list[Sign | None]:
    spaced = _spaced(heading)
    signs: list[Sign | None] = []
    if not _names_places(heading) and not columns.is_diagnostic(heading):
        signs.append(_names_by_value(sample))
    if (
        not _EXAMINATION.search(spaced)
        and _share(sample, lambda value: len(value) < 30 and has_early_date(value)) >= _SHARE
    ):
        signs.append(Sign(BIRTH_DATE))
    return signs


def _names_places(heading: str) -> bool:
    """Or authors, who are named by right."""
    spaced = _spaced(heading)
    return columns.is_acquisition(heading) or bool(_PLACE.search(spaced) or _CREDITS.search(spaced))


def different_values(values: Sequence[str]) -> list[str]:
    """In order, so that a sample does not depend on the rows'. Files' names are judged as files'."""
    return sorted(value for value in set(values) if value and not (IMAGE_SUFFIX.search(value) and len(value) < 300))


def judge_column(heading: str, distinct: Sequence[str], *, beside_names: bool = False) -> list[Sign]:
    """By a sample of its `different_values`. `beside_names` says that the table has patients' names."""
    signs: list[Sign | None] = [*signs_in(heading[:200])]
    if sample := [value[:2000] for value in distinct[:: len(distinct) // SAMPLE + 1]]:
        signs += _by_heading(heading, sample, distinct, beside_names=beside_names) + _by_values(heading, sample)
    return strongest(signs)


def texts_among(distinct: Sequence[str]) -> list[str]:
    """Without the plain numbers and codes, except those that have the form of a telephone or identity number."""
    return [
        v
        for v in distinct
        if re.fullmatch(r"[+(].{8,20}|\d{3}[-.]\d\d\d?[-.].{4,6}|\d{17}.", v) or not _CODE.fullmatch(without_codes(v))
    ]


def judge_texts(heading: str, texts: Sequence[str]) -> list[Sign]:
    """One name or birth date among many notes is enough."""
    patients_only = _names_places(heading)
    return strongest(sign for text in texts for sign in signs_in(text, patients_only=patients_only))


def identifies_people(heading: str, values: Sequence[str]) -> bool:
    """Quickly, to keep a column out of the attributes, where only values that many patients share are printed."""
    distinct = different_values(values)
    sample = [text[:200] for text in texts_among(distinct[:: len(distinct) // SAMPLE + 1])]
    return any(sign.sure for sign in judge_column(heading, distinct) + judge_texts(heading, sample))


def holds_own_values(signs: Collection[Sign]) -> Sign | None:
    """The sign of a column of names or record numbers, which files may be named after."""
    return next((sign for sign in signs if sign.sure and sign.what in {NAME, RECORD_NUMBER}), None)
