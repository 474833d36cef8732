"""Cuts text into words, and knows which are common names and which are ordinary."""

import re
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files

from hilum.domain.safe_words import is_listed

WORD = re.compile(r"[^\W\d_]+")

_MARKS = dict.fromkeys(code for code in range(0x2000) if unicodedata.category(chr(code)).startswith("M"))
_PLAIN_LETTERS = str.maketrans("øØłŁđĐ\N{LATIN SMALL LETTER DOTLESS I}", "oOlLdDi") | _MARKS
_TOKEN = re.compile(r"[A-Za-z0-9]{4,}")
_HEXADECIMAL = re.compile(r"(?=\D*\d)(?=\d*\D)[0-9a-f]+", re.IGNORECASE)
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_LETTER_AND_NUMBER = re.compile(r"\D\d+")
_UUID_OR_UID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|\b[012](?:\.\d{1,40}){5,40}")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_SURNAME_PREFIX = re.compile(r"\b(O|D|Mc|Mac)['\N{RIGHT SINGLE QUOTATION MARK}]?([A-Z])(?=[a-z]{2})")
_MEDICAL_ENDING = re.compile(
    r".{3,}(itis|osis|iasis|aemia|emia|pathy|ectomy|otomy|ostomy|oscopy|plasia|plasty|graphy|ology|megaly|thorax"
    r"|coccus|coccal|virus|cystis|myces|bacter|bacterium|ations?|ctions?|ssions?|ments?|ized|ised|ated|ating|ical"
    r"|ular|ive|ously|ally|ness|noma|coma|phoma|loma|ectasis|genic|aire|zione|ciones|cion|ungen)"
)
_SURNAME_ENDING = re.compile(
    r".{3,}(sk[iay]|ck[ia]|wicz|czyk|[oe]vic|[oe]vich|[oe]va|[oe]vna|enko|escu|poulos|akis|oglu|sson|dottir|mann"
    r"|elli|ucci|acci|otti|quez|ndez|strom|qvist|zadeh|shvili)|mc.{3,}|.{3,}(ова?|ева?|вич|вна|енко)"
)
_EAST_ASIAN = re.compile(r"[\u3040-\u9fff\uac00-\ud7a3]+")
_EAST_ASIAN_ORDINARY = re.compile(
    r"[肺炎胸片病症性度例像影院科图据集常位侧期变灶核节危级压省市男女无有第号岁年月日患训测验左右画폐흉]|[상성원부군지음]$"
)
_NO_VOWELS = re.compile(r"[b-df-hj-np-tv-xz]+|.*[b-df-hj-np-tv-xz]{6}.*")


@cache
def _listed(name: str) -> frozenset[str]:
    return frozenset(files(__package__).joinpath(f"{name}.txt").read_text("utf-8").split())


def unaccented(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text).translate(_PLAIN_LETTERS))


def _unless_code(match: re.Match[str]) -> str:
    token = match[0]
    is_hexadecimal = _HEXADECIMAL.fullmatch(token) and not _LETTER_AND_NUMBER.fullmatch(token)
    # Random letters and digits change case or kind more often than words do.
    pieces = _PIECE.findall(token)
    is_random = len(pieces) >= 4 and (len(token) < 3 * len(pieces) or sum(len(piece) < 3 for piece in pieces) > 2)
    return "#" if is_hexadecimal or is_random else token


def without_codes(text: str) -> str:
    """With '#' for each UUID, UID and hash, whose letters and digits mean nothing."""
    return _TOKEN.sub(_unless_code, _UUID_OR_UID.sub("#", text))


def readable(text: str) -> str:
    """Without accents and codes, and with 'JaneRoe' as two words but "O'Roe" as one."""
    joined = _SURNAME_PREFIX.sub(lambda match: match[1] + match[2].lower(), without_codes(unaccented(text)))
    return _CAMEL.sub(" ", joined)


def words_of(text: str) -> list[str]:
    """In lower case, as the questions below want them."""
    return WORD.findall(readable(text).casefold())


def is_east_asian(word: str) -> bool:
    """Such a word may be a whole name, or one character of it."""
    return bool(_EAST_ASIAN.fullmatch(word))


def is_given_name(word: str) -> bool:
    return word in _listed("given_names")


def is_surname(word: str) -> bool:
    return word in _listed("surnames") or bool(_SURNAME_ENDING.fullmatch(word))


@lru_cache(2**14)
def is_common_name(word: str) -> bool:
    return is_given_name(word) or is_surname(word)


@lru_cache(2**14)
def is_ordinary(word: str) -> bool:
    """A word of medicine, of datasets or of everyday English. 'Mark' and 'Ward' are common names as well."""
    if is_listed(word) or word in _listed("ordinary_words"):
        return True
    if is_east_asian(word):
        return len(word) > 5 or bool(_EAST_ASIAN_ORDINARY.search(word))
    is_plural = word.endswith("s") and word[:-1] in _listed("ordinary_words")
    return (is_plural or bool(_MEDICAL_ENDING.fullmatch(word))) and not is_common_name(word)


@lru_cache(2**14)
def may_be_name(word: str) -> bool:
    """A common name, or an unfamiliar word that can be spoken."""
    if is_ordinary(word):
        return False
    return is_common_name(word) or is_east_asian(word) or (len(word) > 2 and not _NO_VOWELS.fullmatch(word))
