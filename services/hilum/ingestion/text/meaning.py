"""Decides what a line of text is: a name, a birth date, a record number, or harmless."""

import difflib
import re
import unicodedata
from dataclasses import dataclass, field

from hilum.ingestion.text.identity import Kind
from hilum.ingestion.text.vocabulary import (
    COMMON_MARKERS,
    INSTITUTIONS,
    KNOWN,
    MARKERS,
    MONTHS,
    PARTICLES,
    POSITIONS,
    PSEUDONYMS,
)

FIRST_EXAMINATION_YEAR = 2010
"""A date with no label and no time of day is taken for a birth date if it is earlier."""
_PLACEHOLDER_YEAR = 1900

_DAY = r"(?:[0-2]?\d|3[01])"
_MONTH = r"(?:0?[1-9]|1[0-2])"
_MONTH_NAME = "(?:" + "|".join(sorted(MONTHS, key=lambda month: (-len(month), month))) + ")"
_YEAR = r"(?:19|20)\d\d"
_MARK = r"[ ]?[-/.,][ ]?"
_GAP = r"(?:[-/.,; ]{0,2}|[ ]DE[ ])"
_DATE = re.compile(
    rf"""(?<!\d)(?:
        {_DAY}(?:{_MARK}|[ ]){_DAY}(?:{_MARK}|[ ])({_YEAR})
      | ({_YEAR})(?:{_MARK}|[ 年]){_MONTH}(?:{_MARK}|[ 月]){_DAY}日?
      | {_DAY}(?:ST|ND|RD|TH)?{_GAP}{_MONTH_NAME}{_GAP}({_YEAR}|\d\d)
      | (?<![A-Z]){_MONTH_NAME}{_GAP}{_DAY}(?:ST|ND|RD|TH)?{_GAP}({_YEAR})
      | ({_YEAR}){_GAP}{_MONTH_NAME}{_GAP}{_DAY}
      | (?<![-/])(?<!\d\.)(?:{_DAY}[-/.]{_MONTH}|{_MONTH}[-/.]{_DAY})[-/.](\d\d)(?![-/.]\d)
      | (?<![A-Z-])({_YEAR})(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])(?:(?=[0-2]\d[0-5]\d[0-5]\d)\d{{6}})?
    )(?!\d)""",
    re.VERBOSE,
)
_TIME = re.compile(r"(?<!\d)[0-2]?\d[:H][0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?!\d)")
_TIME_AFTER_DATE = re.compile(rf"[ ,T-]*(?:{_TIME.pattern}|[0-2]\d[0-5]\d[0-5]\d(?!\d))")
_BIRTH_LABEL = (
    r"(?:(?<![A-Z])(?:D\W?[O0]\W?B|[D0]\.[O0]\.[B8]|BIRTH\w*|BORN|BD|GEB\w*"
    r"|NEE? ?LE|DDN|NAISSANCE|NAC|NACI\w*|NASC\w*|NAT[OA](?: ?IL)?|FN|DN)"
    r"|出生\w*|生日|生年月日)(?: ?DATE| ON| AM)?"
)
_AFTER_BIRTH_LABEL = re.compile(rf"{_BIRTH_LABEL}\W*$")
_GARBLED_BIRTH_DATE = re.compile(rf"{_BIRTH_LABEL}\W*(?:(?:\d\D{{0,2}}){{6,}}|\d\d?\W?[A-Z]{{3,9}}\W{{0,2}}\d{{4}})")
_AFTER_EXAMINATION_LABEL = re.compile(
    r"(?:EXAM\w*|STUDY|SCAN|ACQ\w*|IMAGE|SERIES|TAKEN|PRINTED|AUFNAHME\w*|UNTERSUCHUNG\w*|ESAME|ESTUDIO|检查\w*)"
    r"\W*(?:DATE|ON)?\W*$"
)

_NUMBER_LABEL = (
    r"(?:(?<![A-Z])(?:MRN?|M\.R\.N|(?:PAT|PATIENT|PT|P|UH)?\W?ID|PATIENT 1D|ACC(?:ESSION)?|NHS|SSN|URN?"
    r"|RECORD|CHART|IPP|NHC|HC|FALL|PAT|PATIENTEN|HOSP(?:ITAL)?|DOSSIER|PRONTUARIO)|号)"
    r"\W*(?:NO|NR|NUM|NUMBER|NUMMER)?"
)
_LABELLED_NUMBER = re.compile(rf"{_NUMBER_LABEL}\W*[A-Z]{{0,3}}-?((?:\d[-/. ]?){{5,}})")
_BARE_NUMBER = re.compile(
    r"(?<![\d.,])(?:\d{6,}|\d+(?:-\d+){2,}|\d{2,}[-/]\d{5,}|\d{5,}[-/]\d{2,}|\d{3} \d{3} \d{3,4}"
    r"|(?!(?:19|20)\d\d-)\d{3,}-\d{4,})(?![.,]?\d)"
)
_PSEUDONYM = re.compile(
    rf"(?<![A-Z])(?:{'|'.join(sorted(PSEUDONYMS))})(?![A-Z])\W*(?:ID|NO)?\W*(?!MRN|DOB)[-_A-Z]*\d[-\w]*+(?![/.]\d)"
    r"|[0-9A-F]{8}(?:-[0-9A-F]{4}){2,}[-0-9A-F]*"  # a UUID
    r"|(?<!\w)(?=\d*[A-F])[0-9A-F]{16,}"  # a hash
    r"|[12](?:\.\d+){4,}"  # a DICOM UID
)
_SETTING = re.compile(
    r"(?<!\d)\d{1,4}(?:[.,/-]\d{1,4})? ?(?:KVP?|MAS?|MS|MM|CM|[MUD]GY\w*|HRS?)(?![A-Z])"
    r"|(?<![A-Z])(?:DAP|EI|EXI|WW|WL|WC|W/L|C/W|TIME|S/N|SN)[ :=]*\d[\d.,/-]*"
    r"|SCORE[\W\d]*"
)

_NAME_LABEL = re.compile(
    r"(?<![A-Z])(?:(?:(?:SUR|VOR|NACH)?NAME|NOME?|NOMBRE|NAAM|COGNOME) ?[:. ]"
    r"|(?:PATIENT(?:IN|E)?|PAT|PT|PA[CZ]IENTE) ?:"
    r"|(?:MRS?|MS|DR|MME|SRA?)\.|(?:MRS|MISS|HERR|FRAU) ) ?(?:[A-Z]\. ?)?([A-Z]{2,})"
)
_HAN = r"[\u4e00-\u9fff]"
_CHINESE_NAME = re.compile(
    rf"[姓氏]名\W*{_HAN}{{2}}"
    rf"|(?<!{_HAN})[王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗郑梁谢宋唐许韩冯邓曹彭曾肖田董袁潘蒋蔡張劉陳楊黃趙吳]"
    rf"{_HAN}{{1,2}}(?!{_HAN})"
)
_WORD = re.compile(r"[A-Za-z0-9]+(?:['-][A-Za-z]+)*")
_BETWEEN_NAMES = re.compile(r"[ ,.^_/]+")
_ZERO_FOR_O = re.compile(r"(?<=[A-Z])0(?=[A-Z]{2})|(?<=[A-Z]{2})0(?=[A-Z])|^0(?=\. [A-Z])|0(?=CT|KT)", re.IGNORECASE)
_SIDES = {"L", "R", "AP", "PA"}
_UNACCENTED = str.maketrans({"ß": "ss", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "đ": "d", "Đ": "D", "\u0131": "i"})


@dataclass
class Meaning:
    labelled: set[Kind] = field(default_factory=set)
    """What the line itself says that it is, as with "DOB"."""
    bare: set[Kind] = field(default_factory=set)
    """What only its form shows."""
    possible: set[Kind] = field(default_factory=set)
    """A recent date, a lone word or other digits, which count only beside an identity."""
    has_marker: bool = False
    positions: set[str] = field(default_factory=set)
    """Its words that say how the film was taken, as `POSITIONS` spells them."""
    resembles_marker: bool = False
    """It has one, or the whole line could be one that was badly misread."""
    is_lone_word: bool = False
    """The whole line is one word that may be a name."""

    @property
    def kinds(self) -> set[Kind]:
        return self.labelled | self.bare


def _plain(text: str) -> str:
    """Without accents, and without the reader's usual slips: a zero for an O, and a lost space."""
    decomposed = unicodedata.normalize("NFKD", text.translate(_UNACCENTED))
    letters = "".join(character for character in decomposed if not unicodedata.combining(character))
    letters = _ZERO_FOR_O.sub("O", letters)
    return re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z]{2})|(?<=\d)(?=\d\d:\d\d)", " ", letters)


def _blanked(text: str, start: int, end: int) -> str:
    return text[:start] + "|" * (end - start) + text[end:]


def _is_marker(word: str) -> bool:
    if word in MARKERS:
        return True
    if len(word) >= 4 and any(marker.startswith(word) or marker.endswith(word) for marker in COMMON_MARKERS):
        return True
    return len(word) >= 5 and bool(difflib.get_close_matches(word, COMMON_MARKERS, 1, 0.78))


def _is_known(word: str) -> bool:
    """Also a marker that is joined to a side, to initials or to another known word."""
    if word in KNOWN or _is_marker(word):
        return True
    if "-" in word:
        return any(map(_is_marker, word.split("-"))) or all(part in KNOWN or len(part) < 4 for part in word.split("-"))
    halves = [(word[:cut], word[cut:]) for cut in range(1, len(word))]
    return any(
        (one in MARKERS and (other in MARKERS or other in _SIDES)) or (one in COMMON_MARKERS and len(other) <= 3)
        for pair in halves
        for one, other in (pair, pair[::-1])
    )


def _could_be_name(word: str) -> bool:
    is_word = len(set(word)) >= 2 and re.search("[AEIOUY]|^NG$", word) and not re.search(r"\d|(.)\1\1", word)
    return bool(is_word) and not _is_known(word)


def _take_dates(text: str, meaning: Meaning) -> str:
    """Notes the dates, and returns the text without them."""
    for date in list(_DATE.finditer(text.upper())):
        year = int(next(filter(None, date.groups())))
        if year < 100:  # up to 31 it may as well be the day, or a year of this century
            year += 1900 if year > 31 else 2100
        before = text[: date.start()].upper()
        time = _TIME_AFTER_DATE.match(text[date.end() :])
        has_time = time or (date[0].isdigit() and len(date[0]) > 8)
        if year == _PLACEHOLDER_YEAR:
            pass
        elif _AFTER_BIRTH_LABEL.search(before):
            meaning.labelled.add("date")
        elif re.search(rf"{_NUMBER_LABEL}\W*$", before):
            continue
        elif not has_time and not _AFTER_EXAMINATION_LABEL.search(before):
            (meaning.bare if year < FIRST_EXAMINATION_YEAR else meaning.possible).add("date")
        elif time and year >= FIRST_EXAMINATION_YEAR:
            text = _blanked(text, date.end(), date.end() + time.end())
        text = _blanked(text, *date.span())
    if garbled := _GARBLED_BIRTH_DATE.search(text.upper()):
        meaning.labelled.add("date")
        text = _blanked(text, *garbled.span())
    return text


def _is_record_number(number: str) -> bool:
    """A serial number has few digits after its zeros, and a misread ruler has few different ones."""
    digits = re.sub(r"\D", "", number)
    if digits[:3] == digits[3:]:  # slice 319 of 319
        return False
    return len(digits) >= 6 and len(digits.lstrip("0")) >= 4 and len(set(digits)) >= 3


def _take_numbers(text: str, meaning: Meaning) -> str:
    """Notes the record numbers, and returns the text without the labelled ones."""
    for labelled in list(_LABELLED_NUMBER.finditer(text.upper())):
        if len(re.sub(r"\D", "", labelled[1]).lstrip("0")) >= 4:
            meaning.labelled.add("number")
        text = _blanked(text, *labelled.span())
    if any(map(_is_record_number, _BARE_NUMBER.findall(text))):
        meaning.bare.add("number")
    elif re.search(r"(?:\d[-/. ]?){6}", text):
        meaning.possible.add("number")
    return text


def _is_name(first: str, between: str, second: str, after: str) -> bool:
    """Whether two neighbouring words are a name, or a surname and an initial."""
    if not _BETWEEN_NAMES.fullmatch(between):
        return False
    if len(first) == 1 or len(second) == 1:
        initial, surname = sorted((first, second), key=len)
        is_punctuated = "." in between if len(first) == 1 else between != " " or after == "."
        is_initial = initial.isalpha() and (is_punctuated or initial not in "LRDESGAPMFIO")  # or a side, or a sex
        return is_initial and len(surname) >= (3 if "," in between else 4) and _could_be_name(surname)
    if "^" in between:  # as DICOM writes names
        return _could_be_name(first) or _could_be_name(second)
    is_more_than_initials = len(first) + len(second) >= (4 if "," in between else 6)
    return is_more_than_initials and _could_be_name(first) and _could_be_name(second)


def _note_names(text: str, meaning: Meaning) -> None:
    capitals = text.upper()
    if any(_could_be_name(label[1]) for label in _NAME_LABEL.finditer(capitals)):
        meaning.labelled.add("name")
    if _CHINESE_NAME.search(text):
        meaning.bare.add("name")
    words = list(_WORD.finditer(capitals))
    meaning.has_marker = any(_is_marker(word[0]) for word in words)
    meaning.positions = {name for word in words for name in difflib.get_close_matches(word[0], POSITIONS, 1, 0.8)}
    # In a sentence, only words with a capital can be names.
    is_sentence = len(words) > 3
    for number, first in enumerate(words):
        if is_sentence and text[first.start() : first.end()].islower():
            continue
        names_a_place = any(word[0] in INSTITUTIONS for word in words[max(number - 4, 0) : number + 4])
        if len(first[0]) >= 4 and not names_a_place and not meaning.has_marker and _could_be_name(first[0]):
            meaning.possible.add("name")
        second = next((word for word in words[number + 1 :] if word[0] not in PARTICLES), None)
        if second is None or (is_sentence and text[second.start() : second.end()].islower()):
            continue
        between = capitals[first.end() : words[number + 1].start()]
        is_surname_first = "^" in between or (number == 0 and "," in between)
        if names_a_place and not is_surname_first:
            continue
        if meaning.has_marker and between == " " and 1 in {len(first[0]), len(second[0])}:  # a ward or a room
            continue
        if _is_name(first[0], between, second[0], capitals[second.end() : second.end() + 1]):
            meaning.bare.add("name")


def meaning_of(text: str) -> Meaning:
    meaning = Meaning()
    # Places must be the same in the text and in its capitals.
    text = "".join(character for character in _plain(text) if len(character.upper()) == 1)
    for pseudonym in list(_PSEUDONYM.finditer(text.upper())):
        text = _blanked(text, *pseudonym.span())
    text = _take_dates(text, meaning)
    for pattern in (_TIME, _SETTING):
        for harmless in list(pattern.finditer(text.upper())):
            text = _blanked(text, *harmless.span())
    _note_names(_take_numbers(text, meaning), meaning)
    is_near = bool(difflib.get_close_matches(text.upper(), COMMON_MARKERS, 1, 0.6))
    meaning.resembles_marker = meaning.has_marker or is_near
    meaning.is_lone_word = "name" in meaning.possible and text.rstrip(",").isalpha()
    return meaning
