"""Headings that stand over people, in the languages that hospitals' tables come in."""

# ruff: noqa: RUF001 (the Cyrillic, Greek, Arabic and Hebrew letters are meant)

import re
import unicodedata
from collections.abc import Sequence

_PERSON = (
    r"pa[tczs]{1,2}[ij]ent(?:e|es|s|en|in|innen|a|ka|ul|ului)?|pat|pt|potila(?:s|an)|hasta|beteg|pasien|benhnhan|doente"
    r"|utente|enfermo|malade|person(?:a|ne|en)?|pessoa|subject|sujeto|participante?|proband"
    r"|пациента?|пацієнта?|больно(?:и|го)|ασθεν(?:ησ|ουσ)|患者|病人|환자|(?:ال)?مريض|بیمار|מטופל"
)
_NAME = (
    r"(?:full|legal)?names?|nome(?:completo)?|nombres?(?:completo)?|nom(?:complet)?|naam|navn|namn|nimi|nev|neve|nume"
    r"|nama|isim|adi?|hoten|hovaten|фио|имя|ονομα(?:τεπωνυμο)?|姓名|氏名|名前|名字|名|이름|성명|명|(?:ال)?اسم|نام|שם"
)
_GIVEN_NAME = r"(?:first|given|fore|vor|middle|f)names?|prenom|voornaam|fornavn|fornamn|etunimi|imie|jmeno|prenume"
_SURNAME = (
    r"(?:sur|last|family|nach|familien|maiden|l)names?|apellidos?|apelido|cognome|sobrenome|achternaam|e[ft]ternavn"
    r"|efternamn|sukunimi|nazwisko|prijmeni|soyadi?|nomdefamille|фамилия|επωνυμο"
)
_NUMBER = r"id|identifier|no|nr|number|num|nummer|numero|code|codigo|codice|номер|编号|番号|号|번호"
_OF = r"of|the|de|del|della|do|da|du|des|van|s"
_AND = r"and|y|e|et|und|en|i"
_ANY_NAME = rf"(?:{_NAME}|{_GIVEN_NAME}|{_SURNAME})"
_NAMES = rf"{_ANY_NAME}(?:(?:{_AND})?{_ANY_NAME})?"


def _beside_a_person(words: str) -> str:
    """In either order, as in `patient's name` and `nombre del paciente`."""
    return rf"(?:{_PERSON})(?:{_OF})?(?:{words})|(?:{words})(?:{_OF}){{0,2}}(?:{_PERSON})"


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(unicodedata.normalize("NFKD", text))  # as headings are, which matters for Korean


_PERSON_ALONE = _pattern(_PERSON)
_PERSONS_NUMBER = _pattern(_beside_a_person(_NUMBER))
_PERSONS_NAME = _pattern(_beside_a_person(_NAMES))
_NAME_ALONE = _pattern(_NAMES)
_NAME_PART = _pattern(rf"(?:{_PERSON})?(?:{_GIVEN_NAME}|{_SURNAME})")
_HAS_SURNAME = _pattern(rf".*(?:{_SURNAME})")
_DESCRIBES = re.compile(
    rf"{_OF}|per|age|sex|gender|edad|idade|eta|sexo|sexe|sesso|alter|geschlecht|in|out|new|position"
)


def _words(heading: str) -> list[str]:
    """In lower case, and without accents."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading[:200])
    plain = "".join(c for c in unicodedata.normalize("NFKD", spaced) if not unicodedata.combining(c))
    return re.findall(r"[^\W_]+", plain.casefold().replace("\N{LATIN SMALL LETTER DOTLESS I}", "i"))


def _holds(pattern: re.Pattern[str], words: list[str]) -> bool:
    """Whether some run of the words fits, so that words around it, such as `hospital`, change nothing."""
    runs = (words[start : start + length] for start in range(len(words)) for length in range(1, 6))
    return any(pattern.fullmatch("".join(run)) for run in runs)


def _is_the_person(words: list[str]) -> bool:
    """`Paciente` or `Hospital patient`, but not `Patient age` or `Age of patient`."""
    ends_with_person = bool(words and _PERSON_ALONE.fullmatch(words[-1]))
    return ends_with_person and not any(_DESCRIBES.fullmatch(word) for word in words[:-1])


def names_a_person(heading: str) -> bool:
    words = _words(heading)
    if _is_the_person(words) or _NAME_ALONE.fullmatch("".join(words)):
        return True
    if _holds(_PERSON_ALONE, words) and _holds(_NAME_ALONE, words):
        return True
    return any(_holds(pattern, words) for pattern in (_PERSONS_NAME, _PERSONS_NUMBER, _NAME_PART))


def patient_columns(headings: Sequence[str]) -> list[str]:
    """The best column that tells patients apart, or the columns of a name that comes in parts."""
    words = {heading: _words(heading) for heading in headings}
    joined = {heading: "".join(words[heading]) for heading in headings}
    parts = [heading for heading in headings if _NAME_PART.fullmatch(joined[heading])]
    whole = [heading for heading in headings if heading not in parts]
    numbers = [heading for heading in whole if _holds(_PERSONS_NUMBER, words[heading])]
    people = [heading for heading in whole if _is_the_person(words[heading]) or _holds(_PERSONS_NAME, words[heading])]
    names = [heading for heading in whole if _NAME_ALONE.fullmatch(joined[heading])]
    if numbers or (people and not parts):
        return (numbers or people)[:1]
    name = (people or names)[:1] + parts
    is_given_name_alone = len(name) == 1 and bool(parts) and not _HAS_SURNAME.fullmatch(joined[parts[0]])
    return [] if is_given_name_alone else name
