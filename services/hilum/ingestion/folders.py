"""Class and split from folder names."""

import re
from collections.abc import Sequence

from hilum.domain.wording import quoted
from hilum.ingestion.entries import Entry, Reading
from hilum.ingestion.vocabulary import fold, is_control, is_placeholder, split_name

MAX_CLASS_FOLDERS = 30
PLAIN_FOLDER = re.compile(
    r"(images?|imgs?|data|dataset|files|png|jpe?g|dicoms?|dcm|scans|x-?rays?|cxr)([ _-]?\d+)?", re.IGNORECASE
)
_NAMES_A_PERSON = re.compile(
    r"\d{3}|^(patient|pat|p|case|subject|sub|study|series|id|st|se)[ _-]?\d+$|\^|, ", re.IGNORECASE
)


def _folders(path: str) -> list[str]:
    return [re.sub(r"\.zip$", "", folder, flags=re.IGNORECASE) for folder in path.split("/")[:-1]]


def split_from_path(path: str) -> str | None:
    return next(filter(None, map(split_name, _folders(path))), None)


def _class_level(chains: Sequence[list[str]]) -> int | None:
    """Which depth holds the classes: the one with a control's name, else the first that divides the images."""
    levels = [{chain[depth] for chain in chains if len(chain) > depth} for depth in range(max(map(len, chains)))]
    plausible = [
        depth
        for depth, names in enumerate(levels)
        if len(names) <= MAX_CLASS_FOLDERS
        and sum(bool(_NAMES_A_PERSON.search(name)) for name in names) <= len(names) / 2
    ]
    dividing = [depth for depth, names in enumerate(levels) if len(set(map(fold, names))) > 1]
    with_control = [depth for depth in dividing if depth in plausible and any(map(is_control, levels[depth]))]
    level = next(iter(with_control or dividing), len(levels) - 1)
    return level if level in plausible else None


def read_folders(paths: Sequence[str]) -> Reading:
    chains = [[f for f in _folders(path) if not split_name(f) and not PLAIN_FOLDER.fullmatch(f)] for path in paths]
    level = _class_level(chains)
    entries = [Entry(path, split=split_from_path(path)) for path in paths]
    for entry, chain in zip(entries, chains, strict=True):
        if level is not None and len(chain) > level:
            entry.findings = () if is_placeholder(chain[level]) else (chain[level],)
            if level and not _NAMES_A_PERSON.search(chain[level - 1]):
                entry.attributes["folder"] = chain[level - 1]
    if level is None:
        return Reading(entries, ["No label table was found, and no folders that name classes."])
    names = sorted({name for entry in entries for name in entry.findings})
    return Reading(entries, [f"Labels come from the folder names {quoted(names)}."])
