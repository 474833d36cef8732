"""Class and split from folder names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import median

from hilum.domain.safe_words import is_known_safe, look_like_people, looks_like_full_name
from hilum.domain.splits import role_of
from hilum.domain.wording import count, quoted
from hilum.ingestion.entries import Entry, Reading
from hilum.ingestion.vocabulary import fold, is_control, is_placeholder, split_and_rest, split_as_called

MAX_CLASS_FOLDERS = 30
PLAIN_FOLDER = re.compile(
    r"(images?|imgs?|data|dataset|files|png|jpe?g|dicoms?|dcm|scans|x-?rays?|cxr)([ _-]?\d+)?", re.IGNORECASE
)
_FEWEST_IN_CLASS = 20
_CAPITALISED = re.compile(r"([A-Z][^\W\d_]+[ _]){1,2}[A-Z][^\W\d_]+")
_PICTURE = re.compile(r"\.(png|jpe?g|tiff?|bmp|webp|gif|nii|gz)$", re.IGNORECASE)
"""A DICOM file may have any name."""
_DECATHLON_SPLITS = {"imagesTr": "train", "imagesVal": "val", "imagesVa": "val", "imagesTs": "test"}
_NUMBERS_A_PERSON = re.compile(
    r"\d{3}|^(patient|pat|p|case|subject|sub|study|series|id|st|se)[ _-]?\d+$|\^|, ", re.IGNORECASE
)


def _folders(path: str) -> list[str]:
    folders = (re.sub(r"\.(zip|parquet)$", "", folder, flags=re.IGNORECASE) for folder in path.split("/")[:-1])
    return [_DECATHLON_SPLITS.get(folder, folder) for folder in folders]


def _twin_splits(folders: set[str]) -> dict[str, str]:
    """The split of each folder such as `chest_train`, which has a twin such as `chest_test`."""
    twins: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for folder in folders:
        split, rest = split_and_rest(folder)
        if split and rest:
            twins[rest][folder] = split
    return {
        folder: split for named in twins.values() if len(set(named.values())) > 1 for folder, split in named.items()
    }


def _splits_beside_training(chains: Iterable[Sequence[str]]) -> dict[str, str]:
    """The split of each folder such as `test1`, `held_out` or `te`, which lies beside one for training."""
    children: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
    for chain in chains:
        for depth, folder in enumerate(chain):
            children[tuple(chain[:depth])].add(folder)
    splits: dict[str, str] = {}
    for siblings in children.values():
        roles = {folder: role for folder in siblings if (role := role_of(fold(folder)))}
        if "train" in roles.values() and len(set(roles.values())) > 1:
            splits |= roles
    return splits


def _is_numbered(folder: str) -> bool:
    return bool(_NUMBERS_A_PERSON.search(folder)) and not is_known_safe(folder)


def _are_people(sizes: Counter[str], *, of_dicom: bool) -> bool:
    """Folders named after patients are no classes, and must not be printed."""
    if len(sizes) > MAX_CLASS_FOLDERS or sum(bool(_NUMBERS_A_PERSON.search(name)) for name in sizes) > len(sizes) / 2:
        return True
    return _may_be_names(sizes, of_dicom=of_dicom) or (len(sizes) > 5 and median(sizes.values()) < 3)


def _may_be_names(sizes: Counter[str], *, of_dicom: bool) -> bool:
    """Classes in another language are unfamiliar too, but a class has more images than a patient has films."""
    if median(sizes.values()) < _FEWEST_IN_CLASS:
        return look_like_people(list(sizes), fewest_surnames=4)
    # One scan has hundreds of slices.
    return all(looks_like_full_name(name) and (of_dicom or _CAPITALISED.fullmatch(name)) for name in sizes)


def _people_among(sizes: Counter[str], *, beside_controls: bool, of_dicom: bool) -> set[str]:
    if not sizes:
        return set()
    if not beside_controls:
        return set(sizes) if _are_people(sizes, of_dicom=of_dicom) else set(filter(_is_numbered, sizes))
    others = Counter({name: size for name, size in sizes.items() if not is_control(name)})
    if len(others) <= 1:  # one folder beside the controls holds the cases, whatever its name
        return set()
    if len(sizes) > MAX_CLASS_FOLDERS:
        return set(sizes)
    return set(others) if _may_be_names(others, of_dicom=of_dicom) else set(filter(_is_numbered, others))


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


def _without_splits(paths: Sequence[str]) -> tuple[list[Entry], list[list[str]]]:
    """An entry with its split for each path, and the path's other folders that say something."""
    folders_of = [_folders(path) for path in paths]
    distinct = set(map(tuple, folders_of))
    names = {folder for folders in distinct for folder in folders}
    plain = {folder: split for folder in names if (split := split_as_called(folder))}
    twins = _twin_splits(names)
    qualified = _splits_beside_training(distinct) | twins
    entries, chains = [], []
    for path, folders in zip(paths, folders_of, strict=True):
        splits = [*map(plain.get, folders), *map(qualified.get, folders)]
        entries.append(Entry(path, split=next(filter(None, splits), None)))
        # 'normal_train' beside 'normal_test' still names a class.
        named = [split_and_rest(folder)[1] if folder in twins else folder for folder in folders]
        others = [name for name in named if name not in plain and name not in qualified]
        chains.append([name for name in others if not PLAIN_FOLDER.fullmatch(name)])
    return entries, chains


def read_folders(paths: Sequence[str], named_classes: Iterable[str] = ()) -> Reading:
    """`named_classes` are those that the user's options mention. Folders among which one lies are classes."""
    entries, chains = _without_splits(paths)
    of_dicom = sum(not _PICTURE.search(path) for path in paths) > len(paths) / 2
    by_controls = _beside_controls(chains)
    levels = by_controls or _first_division(chains)
    sizes = Counter(chain[level] for chain, level in zip(chains, levels, strict=True) if level is not None)
    is_named = not set(map(fold, named_classes)).isdisjoint(map(fold, sizes))
    people = set() if is_named else _people_among(sizes, beside_controls=bool(by_controls), of_dicom=of_dicom)
    classes = sizes.keys() - people
    if not classes:
        return Reading(entries, ["No label table was used, and no folders name classes.", *_about(people)])
    above = Counter(chain[level - 1] for chain, level in zip(chains, levels, strict=True) if level)
    sites = bool(above) and not _are_people(above, of_dicom=of_dicom)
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
        "name one with --positive or --class-map; if patients, --patient-pattern can read them."
    ]
