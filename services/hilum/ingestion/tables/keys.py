"""Matches identifiers that two places spell differently, such as 80000200 and s80000200."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from hilum.ingestion.tables import columns

_SAMPLE = 500
_CONSTANT_SHARE = 0.8
_LONG_KEY = 5
"""Digits. Shorter numbers also count rows, patients and studies, so they match by chance."""
_BOUNDARY = re.compile(r"(?<=[^\W\d_])(?=\d)|(?<=\d)(?=[^\W\d_])|(?<=[\W_])(?=[^\W_])|(?<=[^\W_])(?=[\W_])")
_PERSON_WORDS = {"p", "pt", "pat", "patient", "sub", "subj", "subject", "case", "id", "pid"}

Affix = tuple[str, str]
"""A prefix and a suffix, of which one is empty."""


def plain(key: str) -> str:
    """Without what spreadsheets change: case, leading zeros and a final .0."""
    number = key.removesuffix(".0")
    return (number.lstrip("0") or "0") if number.isdigit() else key.casefold()


def is_short_number(key: str) -> bool:
    return len(plain(key)) < _LONG_KEY and plain(key).isdigit()


def mixes_widths(numbers: Collection[str]) -> bool:
    """Whether 7 stands beside 008. Then 7 and 007 may be different things."""
    padded = max((len(n) for n in numbers if n.isdigit() and n.startswith("0") and len(n) > 1), default=0)
    return any(len(n) < padded and n.isdigit() and not n.startswith("0") for n in numbers)


def _by_plain(spellings: dict[str, str]) -> dict[str, str]:
    """From the plain form of each value to its key, where only one has that form."""
    forms = {key: plain(value) for key, value in spellings.items()}
    uses = Counter(forms.values())
    return {form: key for key, form in forms.items() if uses[form] == 1}


def _pair(keys: dict[str, str], names: dict[str, str]) -> dict[str, str]:
    """Both map a text to the part of it that is compared."""
    by_core = {core: name for name, core in names.items()}
    paired = {key: by_core[core] for key, core in keys.items() if core in by_core}
    if len(paired) == len(keys) or len(paired) == len(names) or mixes_widths(by_core.keys()):
        return paired
    plain_names = _by_plain(names)
    return {key: plain_names[form] for form, key in _by_plain(keys).items() if form in plain_names} | paired


def _affixes(text: str) -> Iterator[Affix]:
    cuts = [boundary.start() for boundary in _BOUNDARY.finditer(text[:200])]
    yield from ((text[:cut], "") for cut in cuts[:4])
    yield from (("", text[cut:]) for cut in cuts[-4:])


def _constant_affixes(texts: Collection[str]) -> list[Affix]:
    sample = list(texts)[:: len(texts) // _SAMPLE + 1]
    uses = Counter(affix for text in sample for affix in _affixes(text))
    return sorted(affix for affix, used in uses.items() if used >= _CONSTANT_SHARE * len(sample))


def _without(affix: Affix, texts: Collection[str]) -> dict[str, str]:
    prefix, suffix = affix
    fitting = (text for text in texts if text.startswith(prefix) and text.endswith(suffix))
    return {text: text[len(prefix) : len(text) - len(suffix)] for text in fitting}


def _suits(affix: Affix, heading: str) -> bool:
    """As s does `study_id`, and p does `subject`."""
    letters = re.sub(r"[\W\d_]+", "", "".join(affix)).casefold()
    if columns.is_about_patients(heading):
        return letters in _PERSON_WORDS or (len(letters) > 2 and letters in columns.squash(heading))
    name = columns.squash(heading)
    return bool(letters) and (name.startswith(letters) or name.removesuffix("id").startswith(letters[:4]))


def _by_affix(keys: Collection[str], names: Collection[str], heading: str | None) -> dict[str, str]:
    whole_keys = {key: key for key in keys}
    whole_names = {name: name for name in names}
    trials = []
    for affix in _constant_affixes(names):
        paired = _pair(whole_keys, _without(affix, names))
        if heading is None or _suits(affix, heading) or not any(map(is_short_number, paired)):
            trials.append(paired)
    for affix in _constant_affixes(keys):
        paired = _pair(_without(affix, keys), whole_names)
        if heading is None or not any(map(is_short_number, paired.values())):  # study s1 is not 1.png
            trials.append(paired)
    return max(trials, key=len, default={})


def align(keys: Collection[str], names: Collection[str], heading: str | None = None) -> dict[str, str]:
    """The name of each key that has one: itself, its plain form, or else itself with one constant prefix or suffix.

    With `heading`, the keys' column, short numbers take only a prefix or suffix that suits that heading.
    """
    paired = _pair({key: key for key in keys}, {name: name for name in names})
    return paired or _by_affix(keys, names, heading)
