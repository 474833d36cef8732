"""Tells record numbers from pseudonyms, and birth dates from other dates and from what anonymisers leave."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from hilum.domain.identities.signs import BIRTH_DATE, RECORD_NUMBER, Sign
from hilum.domain.identities.words import without_codes

FEWEST_DIGITS = 6
"""Without leading zeros. A shorter number is taken for a study's serial number."""
MOST_DIGITS = 14
"""A longer one is a hash, such as the accession numbers of The Cancer Imaging Archive."""
BORN_AFTER = 1900
BORN_BEFORE = 1990
"""Hardly any digital image is older, so an earlier date that nothing explains is a birth date."""

RECORD_WORDS = (
    r"mrn|ssn|nhs(?:[ _-]?(?:no|number))?|nhc|ipp|bsn|cpr|cpf|dni|pesel|curp|ahv|kvnr|codice[ _-]?fiscale|personnummer"
    r"|medical[ _-]?record(?:[ _-]?(?:no|nr|num|number|id))?|social[ _-]?security(?:[ _-]?(?:no|number))?"
    r"|(?:hospital|hosp|chart|insurance|passport|medicare|national)[ _.-]{0,2}(?:no|nr|num|number)|national[ _-]?id"
    r"|versicherten(?:nummer|nr)|fall(?:nummer|nr)|historia[ _-]?clinica|prontuario|病历号|住院号|门诊号|身份证号?"
)
"""What hospitals and states call their own numbers. No anonymiser does."""
_CALLED_RECORD = re.compile(
    rf"(?<![a-z])(?:{RECORD_WORDS})[\W_]{{0,4}}(?:no[\W_]{{1,2}})?[a-z]{{0,3}}-?(\d[\d -]{{3,16}}\d)", re.IGNORECASE
)
_NATIONAL = re.compile(
    r"(?<![\d.-])(?:(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4}"  # United States
    r"|\d{3}\.\d{3}\.\d{3}-\d\d"  # Brazil
    r"|[1-8]\d{5}(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d{4}[\dX]"  # China
    r"|[A-Z]{6}\d\d[A-EHLMPR-T][0-7]\d[A-Z]\d{3}[A-Z])(?![\d-])"  # Italy
)
_SAYS_PSEUDONYM = re.compile(r"anon|pseud|psn|deid|subj|sub-|case|study|trial|research|participant", re.IGNORECASE)
_LONGEST_VALUE = 64
_LONG_HASH = re.compile(r"(?=[a-z]*\d)(?=\d*[a-z])[0-9a-z]{16,}", re.IGNORECASE)

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_YEAR = r"(?:19|20)\d\d"
_DATES = [
    re.compile(rf"(?<!\d){pattern}(?!\d)", re.IGNORECASE)
    for pattern in (
        rf"(?P<year>{_YEAR})(?P<gap>[-_./]?)(?P<a>[01]\d)(?P=gap)(?P<b>[0-3]\d)",
        rf"(?P<year>{_YEAR})[/年](?P<a>\d\d?)[/月](?P<b>\d\d?)",
        rf"(?P<a>[0-3]\d)(?P<gap>[-_]?)(?P<b>[0-3]\d)(?P=gap)(?P<year>{_YEAR})",
        rf"(?P<a>\d\d?)(?P<gap>[./])(?P<b>\d\d?)(?P=gap)(?P<year>{_YEAR})",
        rf"(?P<b>\d\d?)(?:st|nd|rd|th)?[-_. ]{{0,2}}(?P<a>{_MONTH})[-_., ]{{0,2}}(?P<year>{_YEAR})",
        rf"(?P<a>{_MONTH})[-_. ]{{1,2}}(?P<b>\d\d?)(?:st|nd|rd|th)?[-_, ]{{1,2}}(?P<year>{_YEAR})",
    )
]
_SHORT_DATE = re.compile(r"(?<![\d./-])(\d\d?)([-./]?)(\d\d?)\2(\d\d)(?![\d/-])")


def is_called_record_number(text: str) -> bool:
    """As 'MRN 4481923' is, or has the form of a national identity number."""
    called = (match[1] for match in _CALLED_RECORD.finditer(text))
    return any(len(set(number) - set(" -")) > 1 for number in called) or bool(_NATIONAL.search(text))


def _is_hash(value: str) -> bool:
    """'AB448192' is none, though all its letters are hexadecimal."""
    return bool(_LONG_HASH.search(value)) or "#" in without_codes(re.sub(r"^#?[A-Z]{0,4}", "", value))


def judge_number(value: str, *, beside_a_name: bool = False) -> Sign | None:
    """A hospital's number and a pseudonym can look the same, so only what stands beside it makes that sure."""
    if is_called_record_number(value):
        return Sign(RECORD_NUMBER)
    if len(value) > _LONGEST_VALUE or _SAYS_PSEUDONYM.search(value) or _is_hash(value):
        return None
    digits = re.sub(r"\D", "", value)
    if len(set(digits)) < 2:
        return None
    if beside_a_name:
        return Sign(RECORD_NUMBER) if len(digits) >= 4 else None
    # 'R0126-001' counts sites and patients. '485 777 3456' is one number.
    is_one_number = not re.search(r"\d[-_.]0|\d\D*[^\W\d_]\D*\d", value)
    return (
        Sign(RECORD_NUMBER, sure=False)
        if is_one_number and FEWEST_DIGITS <= len(digits.lstrip("0")) <= MOST_DIGITS
        else None
    )


def _date(year: int, one: int, other: int, *, either_order: bool) -> date | None:
    for month, day in [(one, other), (other, one)][: 1 + either_order]:
        with suppress(ValueError):
            return date(year, month, day)
    return None


def dates_in(text: str) -> Iterator[date]:
    """Those with a day, a month and a year of four digits."""
    for pattern in _DATES if re.search(_YEAR, text) else ():
        for match in pattern.finditer(text):
            month = int(match["a"]) if match["a"].isdigit() else _MONTHS.index(match["a"][:3].casefold()) + 1
            starts_with_year = match.start("year") == match.start()
            if found := _date(int(match["year"]), month, int(match["b"]), either_order=not starts_with_year):
                yield found


def _is_placeholder(day: date) -> bool:
    """Anonymisers keep the year alone, or write the first day that their software knows."""
    return day.year <= BORN_AFTER or (day.month, day.day) == (1, 1)


def has_early_date(text: str) -> bool:
    return any(day.year < BORN_BEFORE and not _is_placeholder(day) for day in dates_in(text))


def judge_birth_date(value: str) -> Sign | None:
    """Of text that is said to be one. The first of a month may be a date that was cut to its month."""
    day = next(dates_in(value), None)
    if day is None and (short := _SHORT_DATE.search(value)) and len(short[0]) >= 6:
        first, second, last = map(int, short.group(1, 3, 4))
        day = _date(1980, first, second, either_order=True) or _date(1980, second, last, either_order=False)
        day = None if "1900" in value or len(set(short[0]) - set("-./")) == 1 else day
    if day is None or _is_placeholder(day):
        return None
    return Sign(BIRTH_DATE, sure=day.day != 1)
