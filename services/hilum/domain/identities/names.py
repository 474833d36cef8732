"""Finds people's names: among other words, and in a field that is meant for one."""

import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from hilum.domain.identities.signs import NAME, Sign
from hilum.domain.identities.words import (
    WORD,
    is_common_name,
    is_given_name,
    is_ordinary,
    may_be_name,
    readable,
    words_of,
)
from hilum.domain.safe_words import is_listed

_JOINS_NAMES = re.compile(r"[ _^,.+-]{1,2}")
_PARTICLES = {"al", "bin", "da", "de", "del", "della", "den", "der", "di", "dos", "du", "el", "la", "le", "van", "von"}
_BEFORE_A_PLACE = re.compile(
    r"st|saint|sainte?|san|santa|santo|sao|sankt|mount|fort|lake|king|queen|prince|princess|hospital|hopital|ospedale"
    r"|clinica|clinique|klinik|klinikum|policlinico|chu|centre|centro|institut[eo]?|university|universidade?|morbus"
)
_AFTER_A_PLACE = re.compile(
    r"hospitals?|clinic|cent(er|re)|medical|memorial|general|university|institute|infirmary|college|foundation|trust"
    r"|county|city|province|health|cancer|childrens?|lab|krankenhaus|klinik|klinikum|spital|ziekenhuis|dataset|et"
    r"|syndrome|disease|sign|lines?|catheter|tube|drain|lymphoma|sarcoma|virus|method|classification|criteria|stain"
)
_PLACEHOLDER = re.compile(
    r"anon\w*|\w*anonym\w*|pseudo\w*|de|identifi\w+|deid\w*|removed|redacted|hidden|withheld|masked|blinded|unknown"
    r"|null|nan|na|nn|empty|blank|dummy|default|demo|sample|example|phantom|qa|qc|id|(no|sur|first|last|given|family)?name"
    r"|first|last|given|family|pat|pt|pa[czs]ient\w*|patient\w*|subj(ect)?|sub|participant|volunteer|person|study|trial"
    r"|research|dr|doctor|md|prof|mr|mrs|ms|physician|referring|referrer|self|operator|tech\w*|radiolog\w*|radiograph\w*"
    r"|reader|rater|annotator|expert|resident|attending|staff|user|admin\w*|service|system|auto|available|provided"
    r"|specified|applicable|confidential|unbekannt|inconnu|desconocido|sconosciuto|x+|匿名|患者|病人|환자|익명|пациент"
)
_HAN_NAME = re.compile(
    "[王李张張刘劉陈陳杨楊黄黃赵趙吴吳周徐孙孫马馬朱胡郭何林罗羅高郑鄭梁谢謝宋唐许許韩韓冯馮邓鄧曹彭曾肖田董袁潘蒋蔣蔡余杜叶葉程苏蘇魏吕呂丁沈姚卢姜崔钟谭陆汪范廖贾夏韦傅邹孟熊秦邱江尹薛段雷侯]"
    r"[\u4e00-\u9fff]{1,2}"
    r"|(佐藤|鈴木|高橋|田中|伊藤|渡辺|山本|中村|小林|加藤|吉田|山田|佐々木|山口|松本|井上|木村|斎藤|清水|山崎|池田|橋本|石川|前田|藤田|後藤|岡田|村上)"
    r"[\u3040-\u9fff]{0,3}"
    "|[김이박최정강조윤장임한오서신권황안송류전홍고문양손배백허유남][가-힣]{2}"
)
_HAN_ORDINARY = re.compile("[肺炎胸片病症性度例像影院科图据集常位侧期变灶核节危级压省市]|상$|성$|폐|흉|원$|부$|군$|지$")


class Evidence(IntEnum):
    """How surely some words side by side are a person's name."""

    NONE = 0
    UNFAMILIAR = 1
    """Two words that are on no list."""
    ONE_COMMON = 2
    """A common name, beside an unfamiliar word or an initial."""
    TWO_COMMON = 3
    """A given name, beside a surname or another given name."""


class Run(NamedTuple):
    """Words side by side that may all belong to a name, and where they stand in the text."""

    words: tuple[str, ...]
    start: int
    stop: int

    @property
    def evidence(self) -> Evidence:
        if any(map(_is_east_asian_name, self.words)) or _is_east_asian_name("".join(self.words)):
            return Evidence.TWO_COMMON
        return max((_evidence(*pair) for pair in pairwise(self.words)), default=Evidence.NONE)

    @property
    def is_capitalised(self) -> bool:
        return not any(word.islower() for word in self.words)


def _is_east_asian_name(word: str) -> bool:
    return bool(_HAN_NAME.fullmatch(word)) and not _HAN_ORDINARY.search(word)


def _evidence(one: str, other: str) -> Evidence:
    pair = [one.casefold(), other.casefold()]
    common = list(filter(is_common_name, pair))
    possible = list(filter(may_be_name, pair))
    are_capitalised = not one.islower() and not other.islower()
    if not possible or pair[0] == pair[1]:
        return Evidence.NONE
    if len(common) == 2 and any(map(is_given_name, pair)) and (len(possible) == 2 or are_capitalised):
        return Evidence.TWO_COMMON
    is_telling = any(word in possible and len(word) > 2 for word in common)
    has_initial = min(map(len, pair)) == 1 and are_capitalised
    if is_telling and (len(possible) == 2 or has_initial or (len(common) == 2 and are_capitalised)):
        return Evidence.ONE_COMMON
    return (
        Evidence.UNFAMILIAR if len(possible) == 2 or (common and are_capitalised and not has_initial) else Evidence.NONE
    )


def _belongs_to_a_name(word: str) -> bool:
    folded = word.casefold()
    if len(word) == 1:
        return not word.islower()
    return may_be_name(folded) or (is_common_name(folded) and not word.islower()) or _is_east_asian_name(word)


def runs(text: str) -> Iterator[Run]:
    """In `readable` text, without the hospitals, towns and diseases that are named after people."""
    found = [match for match in WORD.finditer(text) if match[0].casefold() not in _PARTICLES or match[0].istitle()]
    joined = [_are_joined(text[one.end() : other.start()]) for one, other in pairwise(found)] + [False]
    first = None
    for at, match in enumerate(found):
        if not _is_part(match[0]):
            continue
        first = at if first is None else first
        if joined[at] and _is_part(found[at + 1][0]):
            continue
        before = found[first - 1][0].casefold() if first and joined[first - 1] else ""
        after = (
            found[at + 1][0].casefold() if joined[at] and "," not in text[match.end() : found[at + 1].start()] else ""
        )
        words = tuple(each[0] for each in found[first : at + 1] if each[0].casefold() not in _PARTICLES)
        if words and not _BEFORE_A_PLACE.fullmatch(before) and not _AFTER_A_PLACE.fullmatch(after):
            yield Run(words, found[first].start(), match.end())
        first = None


def _is_part(word: str) -> bool:
    folded = word.casefold()
    if _BEFORE_A_PLACE.fullmatch(folded) or _AFTER_A_PLACE.fullmatch(folded):
        return folded in {"king", "chu"}
    return folded in _PARTICLES or _belongs_to_a_name(word)


def _are_joined(gap: str) -> bool:
    """The gap may hold particles, as in 'Jane van der Roe'."""
    return len(gap) < 12 and all(map(_JOINS_NAMES.fullmatch, WORD.split(gap)))


def evidence_in(text: str) -> Evidence:
    return max((run.evidence for run in runs(readable(text))), default=Evidence.NONE)


def name_words(value: str) -> list[str]:
    """The words of a field for names that no anonymiser would have put there."""
    words = [word for word in words_of(value) if not _PLACEHOLDER.fullmatch(word)]
    return [word for word in words if is_common_name(word) or not is_listed(word)]


def judge_name_field(value: str) -> Sign | None:
    """Such a field holds a name unless it shows that it does not: by a number, a placeholder or letters at random."""
    words = name_words(value)
    spoken = [word for word in words if may_be_name(word) or is_common_name(word) or not word.isascii()]
    if not spoken:
        return None
    if not any(character.isdigit() for character in value):
        is_alone_and_ordinary = len(words) == 1 and is_ordinary(words[0])
        is_initials = len(words) == 1 and len(words[0]) <= 3 and value.isupper() and not is_common_name(words[0])
        return None if is_initials else Sign(NAME, sure=not is_alone_and_ordinary)
    # A collection's name and a number make a pseudonym. A name and a number do not.
    components = [part for part in re.split("[,^]", value) if part.replace(" ", "").isalpha() and name_words(part)]
    if len(components) > 1 or evidence_in(value) >= Evidence.ONE_COMMON:
        return Sign(NAME)
    is_common = any(len(word) > 3 and is_common_name(word) and not is_ordinary(word) for word in spoken)
    return Sign(NAME, sure=False) if is_common else None
