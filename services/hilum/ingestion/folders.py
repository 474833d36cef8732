"""Class and split from folder names."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median

from hilum.domain.wording import quoted
from hilum.ingestion.entries import Entry, Reading
from hilum.ingestion.vocabulary import fold, is_control, is_placeholder, split_name

MAX_CLASS_FOLDERS = 30
PLAIN_FOLDER = re.compile(
    r"(images?|imgs?|data|dataset|files|png|jpe?g|dicoms?|dcm|scans|x-?rays?|cxr)([ _-]?\d+)?", re.IGNORECASE
)
_FULL_NAME = re.compile(r"([A-Z][^\W\d_]+[ _]){1,2}[A-Z][^\W\d_]+")
_MEDICAL = re.compile(
    r"pneum|covid|lung|pleura|opacit|oma\b|osis|itis|ct\b|tb\b|class|grade|stage|group|site|hospital", re.IGNORECASE
)
_NUMBERS_A_PERSON = re.compile(
    r"\d{3}|^(patient|pat|p|case|subject|sub|study|series|id|st|se)[ _-]?\d+$|\^|, ", re.IGNORECASE
)


def _folders(path: str) -> list[str]:
    return [re.sub(r"\.zip$", "", folder, flags=re.IGNORECASE) for folder in path.split("/")[:-1]]


def split_from_path(path: str) -> str | None:
    return next(filter(None, map(split_name, _folders(path))), None)


def _are_people(sizes: Counter[str]) -> bool:
    """Folders named after patients are no classes, and must not be printed."""
    if len(sizes) > MAX_CLASS_FOLDERS or sum(bool(_NUMBERS_A_PERSON.search(name)) for name in sizes) > len(sizes) / 2:
        return True
    full_names = all(_FULL_NAME.fullmatch(name) for name in sizes) and not any(map(_MEDICAL.search, sizes))
    return full_names or (len(sizes) > 5 and median(sizes.values()) < 3)


def _beside_controls(chains: Sequence[list[str]]) -> list[int | None] | None:
    """Where each path names its class, going by the folders that lie beside one named for controls, at any depth."""
    controls = {
        tuple(chain[: at + 1])
        for chain in chains
        for at, name in enumerate(chain)
        if is_control(name) and not name.isdigit()
    }
    if not controls:
        return None
    parents = {control[:-1] for control in controls}
    wrappers = {parent[: stop + 1] for parent in parents for stop in range(len(parent))}
    places = {tuple(chain[: at + 1]) for chain in chains for at in range(len(chain)) if tuple(chain[:at]) in parents}
    classes, usual = {fold(place[-1]) for place in places - wrappers}, min(map(len, parents))
    return [
        next((at for at, name in enumerate(chain) if fold(name) in classes), usual if len(chain) > usual else None)
        for chain in chains
    ]


def _first_division(chains: Sequence[list[str]]) -> list[int | None]:
    deepest = max(map(len, chains))
    dividing = (at for at in range(deepest) if len({fold(chain[at]) for chain in chains if len(chain) > at}) > 1)
    level = next(dividing, deepest - 1)
    return [level if 0 <= level < len(chain) else None for chain in chains]


def read_folders(paths: Sequence[str]) -> Reading:
    chains = [[f for f in _folders(path) if not split_name(f) and not PLAIN_FOLDER.fullmatch(f)] for path in paths]
    by_controls = _beside_controls(chains)
    levels = by_controls or _first_division(chains)
    entries = [Entry(path, split=split_from_path(path)) for path in paths]
    sizes = Counter(chain[level] for chain, level in zip(chains, levels, strict=True) if level is not None)
    if not sizes or len(sizes) > MAX_CLASS_FOLDERS or (not by_controls and _are_people(sizes)):
        return Reading(entries, ["No label table was found, and no folders that name classes."])
    above = Counter(chain[level - 1] for chain, level in zip(chains, levels, strict=True) if level)
    sites = bool(above) and not _are_people(above)
    for entry, chain, level in zip(entries, chains, levels, strict=True):
        if level is not None and not is_placeholder(chain[level]):
            entry.findings = (chain[level],)
        if level and sites:
            entry.attributes["folder"] = chain[level - 1]
    return Reading(entries, [f"Labels come from the folder names {quoted(sorted(sizes))}."])
