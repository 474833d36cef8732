"""Class and split from folder names."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

from hilum.domain.safe_words import is_known_safe, look_like_people, looks_like_full_name
from hilum.domain.wording import count, quoted
from hilum.ingestion.entries import Entry, Reading
from hilum.ingestion.vocabulary import fold, is_control, is_placeholder, split_and_rest, split_name

MAX_CLASS_FOLDERS = 30
PLAIN_FOLDER = re.compile(
    r"(images?|imgs?|data|dataset|files|png|jpe?g|dicoms?|dcm|scans|x-?rays?|cxr)([ _-]?\d+)?", re.IGNORECASE
)
_DECATHLON_SPLITS = {"imagesTr": "train", "imagesVal": "val", "imagesVa": "val", "imagesTs": "test"}
_NUMBERS_A_PERSON = re.compile(
    r"\d{3}|^(patient|pat|p|case|subject|sub|study|series|id|st|se)[ _-]?\d+$|\^|, ", re.IGNORECASE
)


def _folders(path: str) -> list[str]:
    folders = (re.sub(r"\.(zip|parquet)$", "", folder, flags=re.IGNORECASE) for folder in path.split("/")[:-1])
    return [_DECATHLON_SPLITS.get(folder, folder) for folder in folders]


def split_from_path(path: str) -> str | None:
    return next(filter(None, map(split_name, _folders(path))), None)


def _qualified_splits(paths: Sequence[str]) -> dict[str, str]:
    """The split of each folder such as `chest_train`, which has a twin such as `chest_test`."""
    twins: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for folder in {folder for path in paths for folder in _folders(path)}:
        split, rest = split_and_rest(folder)
        if split and rest:
            twins[rest][folder] = split
    return {
        folder: split for named in twins.values() if len(set(named.values())) > 1 for folder, split in named.items()
    }


def _names_a_person(folder: str) -> bool:
    return looks_like_full_name(folder) or (bool(_NUMBERS_A_PERSON.search(folder)) and not is_known_safe(folder))


def _are_people(sizes: Counter[str]) -> bool:
    """Folders named after patients are no classes, and must not be printed."""
    if len(sizes) > MAX_CLASS_FOLDERS or sum(bool(_NUMBERS_A_PERSON.search(name)) for name in sizes) > len(sizes) / 2:
        return True
    return look_like_people(list(sizes)) or (len(sizes) > 5 and median(sizes.values()) < 3)


def _people_among(sizes: Counter[str], *, beside_controls: bool) -> set[str]:
    if not beside_controls:
        return set(sizes) if _are_people(sizes) else set(filter(_names_a_person, sizes))
    others = [name for name in sizes if not is_control(name)]
    if len(others) == 1:  # one folder beside the controls holds the cases, whatever its name
        return set()
    if len(sizes) > MAX_CLASS_FOLDERS:
        return set(sizes)
    return set(others) if look_like_people(others) else set(filter(_names_a_person, others))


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
    splits = _qualified_splits(paths)
    entries, chains = [], []
    for path in paths:
        folders = _folders(path)
        entries.append(Entry(path, split=split_from_path(path) or next(filter(None, map(splits.get, folders)), None)))
        # 'normal_train' beside 'normal_test' still names a class.
        named = [split_and_rest(folder)[1] if folder in splits else folder for folder in folders]
        chains.append([name for name in named if not split_name(name) and not PLAIN_FOLDER.fullmatch(name)])
    by_controls = _beside_controls(chains)
    levels = by_controls or _first_division(chains)
    sizes = Counter(chain[level] for chain, level in zip(chains, levels, strict=True) if level is not None)
    people = _people_among(sizes, beside_controls=bool(by_controls))
    classes = sizes.keys() - people
    if not classes:
        return Reading(entries, ["No label table was found, and no folders that name classes.", *_about(people)])
    above = Counter(chain[level - 1] for chain, level in zip(chains, levels, strict=True) if level)
    sites = bool(above) and not _are_people(above)
    for entry, chain, level in zip(entries, chains, levels, strict=True):
        if level is not None and chain[level] in classes and not is_placeholder(chain[level]):
            entry.findings = (chain[level],)
        if level and sites:
            entry.attributes["folder"] = chain[level - 1]
    reading = Reading(entries, [f"Labels come from the folder names {quoted(sorted(classes))}.", *_about(people)])
    reading.quoted = set(classes)
    if people:
        reading.warnings.append(f"the images in {count(len(people), 'folder')} that may name a patient have no label")
    return reading


def _about(people: set[str]) -> list[str]:
    if not people:
        return []
    return [
        f"Folders that may be named after patients ({len(people):,}) were not taken as classes. If they are classes, "
        "list them in a label table; if patients, --patient-pattern can read them."
    ]
