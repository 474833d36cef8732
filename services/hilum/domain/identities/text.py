"""Finds identities in free text, such as a comment, a history or a clinical note."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby, pairwise

from hilum.domain.identities.names import Evidence, Run, name_words, runs
from hilum.domain.identities.numbers import is_called_record_number, judge_birth_date, judge_number
from hilum.domain.identities.signs import ADDRESS, CONTACT, NAME, RECORD_NUMBER, Sign, strongest
from hilum.domain.identities.words import is_common_name, is_given_name, may_be_name, readable, unaccented, words_of

BIRTH_WORDS = (
    r"dob|d\.o\.b|birth[ _-]?(?:date|day)|date[ _-]?of[ _-]?birth|born(?: on)?|geb|geboren(?: am)?|geboortedatum"
    r"|geb(?:urts)?[ _.-]?dat(?:um)?|nee? le|naissance|nacimiento|nacid[oa] el|nascimento|nascita|nat[oa] il"
    r"|urodzenia|narozeni|dogum[ _-]?tarihi|fodelsedatum|fodselsdato|syntymaaika"
    r"|рождения|出生日期|生年月日|生日|생년월일"
)
_BORN = re.compile(rf"(?<![a-z])(?:{BIRTH_WORDS})(?![a-z])[\W_]{{0,4}}(?=(.{{6,20}}))", re.IGNORECASE)
_PATIENT = r"patient(?:in|e)?|pa[cz]iente|pat|pt|пациент"
_CALLED_PATIENT = re.compile(
    rf"(?:\b(?:{_PATIENT})(?:'?s)?[ _]?(?:name)?\.?|\b(?:sur|last ?|first ?|vor|nach)name|姓名|氏名|фио)"
    r"[\"']? ?[:=][ \"']{0,3}$",
    re.IGNORECASE,
)
_TITLE = re.compile(
    r"\b(?:(?:Mr|Mrs|Ms|Miss|Dr|Dra|Prof|Herr|Frau|Mme|Mlle|Sra?|Dott|MRS)[. _]{1,2}"
    r"|(?i:(?:signed|reported|dictated|referred) by):? )$"
)
_HINT = re.compile(rf"\b(?:(?:{_PATIENT}|dr|mr)\.? |(?:name|nom|nombre|nome)[\"']? ?:[ \"']{{0,3}})$", re.IGNORECASE)
"""Words that a name may follow, or anything else: DR and MR are kinds of imaging too."""
_SENTENCE_END = re.compile(r"(?<=[a-z]{4})(?<!Prof)(?<!Dott)\.(?= ?[A-Z])")
_CALLED_NUMBER = re.compile(
    rf"\b(?:(?:{_PATIENT})[ _.-]?(?:id|no|nr|number)|accession(?:[ _]?(?:no|number))?|acc)[\W_]{{1,4}}([\w-]{{4,24}})",
    re.IGNORECASE,
)
_EMAIL = re.compile(r"\w@[\w-]{2,60}(?:\.[\w-]{1,60}){0,4}\.[a-z]{2,10}\b", re.IGNORECASE)
_TELEPHONE = re.compile(
    r"\b(?:tel|phone|telefon[oe]?|telephone|mobile|call|ph)\b\D{0,12}\d(?:[ ()./-]{0,2}\d){6}"
    r"|(?<![\w+.])\+[1-9]\d{0,2}[ -]\(?\d(?:[ ()-]{0,2}\d){7}|\(\d{3}\) ?\d{3}-\d{4}",
    re.IGNORECASE,
)
_STREET = re.compile(
    r"\b\d{1,5}[a-z]?,? (?:[A-Z][\w']{1,20} ){1,3}(?i:street|road|avenue|ave|lane|drive|boulevard|crescent|terrace)\b"
    r"|\b[A-Z][\w-]{2,30}(?:strasse|straße|str\.|gasse|straat|gatan|vej) \d"
    r"|\b\d{1,4},? (?i:rue|avenue|boulevard) \w|\b(?:Calle|Rua|Avenida|Via|Viale) (?:\w{2,20} ){0,3}[A-Z]\w{2,20},? \d"
)
_CREDIT = re.compile(
    r"(?:courtesy of|credits?(?: to|:)|copyright|©|\bauthors?:|photo(?:graph)? by)[^\n]{0,600}|https?://\S{1,500}",
    re.IGNORECASE,
)
"""An author who is credited wants to be named."""
_LOOK_BACK = 30
FEWEST_OWN_DIGITS = 5


def _has_possible_name(run: Run) -> bool:
    return any(may_be_name(word.casefold()) for word in run.words)


def _follows(words: re.Pattern[str], run: Run, text: str) -> bool:
    return bool(words.search(text, max(run.start - _LOOK_BACK, 0), run.start))


def _judge_patient(run: Run, text: str) -> Sign | None:
    """As in 'Patient: Roe' and 'ROE^JANE'. Siemens writes protocols so too, as in 'Herz^Koronar'."""
    is_numbered = re.match(r"[-_ ]?[\d#]", text[run.stop : run.stop + 2])
    if (
        _follows(_CALLED_PATIENT, run, text)
        and _has_possible_name(run)
        and not is_numbered
        and name_words(" ".join(run.words))
    ):
        return Sign(NAME) if not run.words[0].islower() or run.evidence >= Evidence.ONE_COMMON else None
    if "^" in text[run.start : run.stop] and run.evidence:
        return Sign(NAME, sure=run.evidence >= Evidence.ONE_COMMON)
    return None


def _judge_anyone(run: Run, text: str) -> Sign | None:
    """In lower case only two common names count, since prose in another language is all unfamiliar words."""
    if run.evidence == Evidence.TWO_COMMON:
        return Sign(NAME)
    parts = [run._replace(words=tuple(words)) for is_lower, words in groupby(run.words, str.islower) if not is_lower]
    if not run.words[0].islower():
        is_common = is_common_name(run.words[0].casefold())
        if (is_common or _has_possible_name(run)) and _follows(_TITLE, run, text):
            return Sign(NAME)
        is_likely = is_common or (run.words[0].istitle() and parts[0].evidence)
        if is_likely and _has_possible_name(run) and _follows(_HINT, run, text):
            return Sign(NAME)
    likely = [word.casefold() for part in parts if part.evidence == Evidence.ONE_COMMON for word in part.words]
    # Signs, scores and instruments have surnames too.
    return Sign(NAME, sure=any(map(is_given_name, likely))) if likely else None


def stated_signs(text: str) -> Iterator[Sign | None]:
    """Those that the text itself calls a birth date or a record number."""
    if is_called_record_number(text):
        yield Sign(RECORD_NUMBER)
    for match in _BORN.finditer(text):
        yield judge_birth_date(match[1])


def _signs(text: str, *, patients_only: bool) -> Iterator[Sign | None]:
    text = _CREDIT.sub(" ", unaccented(text))
    if re.search(r"\d", text):
        yield from stated_signs(text)
        yield from (judge_number(match[1]) for match in _CALLED_NUMBER.finditer(text))
        if not patients_only and _STREET.search(text):
            yield Sign(ADDRESS)
    if not patients_only and (_EMAIL.search(text) or _TELEPHONE.search(text)):
        yield Sign(CONTACT)
    words = readable(_SENTENCE_END.sub(";", text))
    for run in runs(words):
        patient = _judge_patient(run, words)
        if not patients_only:
            yield from (patient, _judge_anyone(run, words))
        elif patient and patient.sure:
            yield patient


@lru_cache(2**12)
def _remembered(text: str, patients_only: bool) -> list[Sign]:
    return strongest(_signs(text, patients_only=patients_only))


def signs_in(text: str, *, patients_only: bool = False) -> list[Sign]:
    """`patients_only` is for text that names authors or hospitals by right. It finds what is marked as a patient's."""
    if len(text) > 200:
        return strongest(_signs(text, patients_only=patients_only))
    return _remembered(text, patients_only)  # the files of a dataset repeat most of their fields


def _numbers(text: str) -> list[str]:
    """Also a date or a number without the signs between its parts."""
    grouped = re.findall(r"\d+(?:[-./ ]\d+){1,3}", text)
    return [number.lstrip("0") for number in re.findall(r"\d+", text) + [re.sub(r"\D", "", each) for each in grouped]]


class Known:
    """The names and numbers that were found in their own fields, to look for them elsewhere. It is never stored."""

    def __init__(self) -> None:
        self._signs: dict[str, Sign] = {}

    def __bool__(self) -> bool:
        return bool(self._signs)

    def __repr__(self) -> str:
        return "Known()"

    def add(self, value: str, sign: Sign) -> None:
        if sign.what == NAME:
            words = [word for word in name_words(value) if may_be_name(word) and len(word) > 2]
            whole = name_words(value)[:2]
            tokens: Iterable[str] = (
                [*words, "".join(whole), "".join(whole[::-1])] if len(whole) == 2 or not value.isascii() else words
            )
        else:
            tokens = [number for number in _numbers(value) if len(number) >= FEWEST_OWN_DIGITS]
        for token in tokens:
            if sign.sure or token not in self._signs:
                self._signs[token] = sign

    def repeated_in(self, text: str) -> list[Sign]:
        if not self._signs:
            return []
        words = words_of(text)
        pairs = map("".join, pairwise(words))
        return strongest(map(self._signs.get, [*words, *pairs, *_numbers(text)]))
