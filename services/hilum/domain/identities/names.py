"""Finds people's names: among other words, and in a field that is meant for one."""

import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import groupby, pairwise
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
_EAST_ASIAN_NAME = re.compile(
    "[王李张張刘劉陈陳杨楊黄黃赵趙吴吳周徐孙孫马馬朱胡郭何林罗羅高郑鄭梁谢謝宋唐许許韩韓冯馮邓鄧曹彭曾肖田董袁潘蒋蔣蔡余杜叶葉程苏蘇魏吕呂丁沈姚卢姜崔钟谭陆汪范廖贾夏韦傅邹孟熊秦邱江尹薛段雷侯]"
    r"[\u4e00-\u9fff]{1,2}"
    r"|(佐藤|鈴木|高橋|田中|伊藤|渡辺|山本|中村|小林|加藤|吉田|山田|佐々木|山口|松本|井上|木村|斎藤|清水|山崎|池田|橋本|石川|前田|藤田|後藤|岡田|村上)"
    r"[\u3040-\u9fff]{0,3}"
    "|[김이박최정강조윤장임한오서신권황안송류전홍고문양손배백허유남][가-힣]{2}"
)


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
        in_either_order = ["".join(self.words), "".join(self.words[::-1])]
        if any(map(_EAST_ASIAN_NAME.fullmatch, [*self.words, *in_either_order])):
            return Evidence.TWO_COMMON
        return max((_evidence(*pair) for pair in pairwise(self.words)), default=Evidence.NONE)

    @property
    def is_capitalised(self) -> bool:
        return not any(word.islower() for word in self.words)


def _evidence(one: str, other: str) -> Evidence:
    pair = [one.casefold(), other.casefold()]
    common = list(filter(is_common_name, pair))
    possible = list(filter(may_be_name, pair))
    are_capitalised = not one.islower() and not other.islower()
    if not possible or pair[0] == pair[1]:
        return Evidence.NONE
    if (
        len(common) == 2
        and any(map(is_given_name, pair))
        and (len(possible) == 2 or are_capitalised or pair[0] in possible)
    ):
        return Evidence.TWO_COMMON
    is_telling = any(word in possible and len(word) > 2 for word in common)
    has_initial = any(len(word) == 1 and word.isupper() for word in (one, other)) and are_capitalised
    if is_telling and (len(possible) == 2 or has_initial or (len(common) == 2 and are_capitalised)):
        return Evidence.ONE_COMMON
    return (
        Evidence.UNFAMILIAR if len(possible) == 2 or (common and are_capitalised and not has_initial) else Evidence.NONE
    )


def _is_particle(word: str) -> bool:
    return word.casefold() in _PARTICLES


def _may_belong_to_a_name(word: str) -> bool:
    folded = word.casefold()
    if _BEFORE_A_PLACE.fullmatch(folded) or _AFTER_A_PLACE.fullmatch(folded):
        return folded in {"king", "chu"}
    if may_be_name(folded) or _is_particle(word):
        return True
    return (len(word) == 1 and word.isupper()) or (is_common_name(folded) and (word[0].isupper() or len(word) > 3))


def _phrases(text: str) -> Iterator[list[re.Match[str]]]:
    """Words with no more between them than a name may have."""
    phrase: list[re.Match[str]] = []
    for word in WORD.finditer(text):
        if phrase and not _JOINS_NAMES.fullmatch(text, phrase[-1].end(), word.start()):
            yield phrase
            phrase = []
        phrase.append(word)
    yield phrase


def runs(text: str) -> Iterator[Run]:
    """In `readable` text, without the hospitals, towns and diseases that are named after people."""
    for phrase in _phrases(text):
        groups = [(belongs, list(words)) for belongs, words in groupby(phrase, lambda w: _may_belong_to_a_name(w[0]))]
        for at, (belongs, words) in enumerate(groups):
            before = groups[at - 1][1][-1][0].casefold() if at else ""
            after = groups[at + 1][1][0] if at + 1 < len(groups) else None
            is_followed = after and "," not in text[words[-1].end() : after.start()]
            if _BEFORE_A_PLACE.fullmatch(before) or (
                after and is_followed and _AFTER_A_PLACE.fullmatch(after[0].casefold())
            ):
                continue
            if belongs and (own := tuple(word[0] for word in words if not _is_particle(word[0]))):
                yield Run(own, words[0].start(), words[-1].end())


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
    if not spoken:  # 'Field^Summer' may be a name all the same
        is_plain = bool(words) and not any(character.isdigit() for character in value) and min(map(len, words)) > 2
        return Sign(NAME, sure=False) if is_plain and "^" in value.strip("^") and any(map(is_ordinary, words)) else None
    if not any(character.isdigit() for character in value):
        is_alone_and_ordinary = len(words) == 1 and is_ordinary(words[0]) and not is_common_name(words[0])
        is_initials = len(words) == 1 and len(words[0]) <= 3 and value.isupper() and not is_common_name(words[0])
        return None if is_initials else Sign(NAME, sure=not is_alone_and_ordinary)
    # A collection's name and a number make a pseudonym. A name and a number do not.
    components = [part for part in re.split("[,^]", value) if part.replace(" ", "").isalpha() and name_words(part)]
    if len(components) > 1 or evidence_in(value) >= Evidence.ONE_COMMON:
        return Sign(NAME)
    is_common = any(len(word) > 3 and is_common_name(word) and not is_ordinary(word) for word in spoken)
    return Sign(NAME, sure=False) if is_common else None
