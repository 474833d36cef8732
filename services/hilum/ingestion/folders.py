"""Class and split from folder names."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache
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
_ARCHIVE = re.compile(r"\.(zip|parquet)$", re.IGNORECASE)
_DECATHLON_SPLITS = {"imagesTr": "train", "imagesVal": "val", "imagesVa": "val", "imagesTs": "test"}
_NUMBERS_A_PERSON = re.compile(
    r"\d{3}|^(patient|pat|p|case|subject|sub|study|series|id|st|se)[ _-]?\d+$|\^|, ", re.IGNORECASE
)


Chain = tuple[str, ...]
"""Folders, from the outside in."""


def _folder_name(folder: str) -> str:
    name = _ARCHIVE.sub("", folder)
    return sys.intern(_DECATHLON_SPLITS.get(name, name))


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


def _splits_beside_training(chains: Iterable[Chain], names: Iterable[str]) -> dict[str, str]:
    """The split of each folder such as `test1`, `held_out` or `te`, which lies beside one for training."""
    role_by_name = {name: role for name in names if (role := role_of(fold(name)))}
    children: defaultdict[Chain, dict[str, str]] = defaultdict(dict)
    for chain in chains:
        for depth, folder in enumerate(chain):
            if folder in role_by_name:
                children[chain[:depth]][folder] = role_by_name[folder]
    splits: dict[str, str] = {}
    for roles in children.values():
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


def _beside_controls(chains: Collection[Chain]) -> list[int | None] | None:
    """Where each chain names its class, going by the folders that lie beside one named for controls, at any depth."""
    names = {name for name in set[str]().union(*chains) if is_control(name) and not name.isdigit()}
    controls = {chain[: at + 1] for chain in chains for at, name in enumerate(chain) if name in names}
    if not controls:
        return None
    parents = {control[:-1] for control in controls}
    wrappers = {parent[: stop + 1] for parent in parents for stop in range(len(parent))}
    places = {chain[: at + 1] for chain in chains for at in range(len(chain)) if chain[:at] in parents}
    classes, usual = {fold(place[-1]) for place in places - wrappers}, min(map(len, parents))
    return [
        next((at for at, name in enumerate(chain) if fold(name) in classes), usual if len(chain) > usual else None)
        for chain in chains
    ]


def _first_division(chains: Collection[Chain]) -> list[int | None]:
    deepest = max(map(len, chains))
    dividing = (at for at in range(deepest) if len({fold(chain[at]) for chain in chains if len(chain) > at}) > 1)
    level = next(dividing, deepest - 1)
    return [level if 0 <= level < len(chain) else None for chain in chains]


def _without_splits(folders: Collection[str]) -> tuple[list[str | None], list[Chain]]:
    """For each folder's path, its split, and its other folders that say something."""
    name_of = cache(_folder_name)
    whole = [tuple(map(name_of, folder.split("/")[:-1])) for folder in folders]
    names = set[str]().union(*whole)
    plain = {folder: split for folder in names if (split := split_as_called(folder))}
    twins = _twin_splits(names)
    qualified = _splits_beside_training(whole, names) | twins
    # 'normal_train' beside 'normal_test' still names a class.
    named = ((folder, split_and_rest(folder)[1] if folder in twins else folder) for folder in names)
    telling = {
        folder: name
        for folder, name in named
        if not (name in plain or name in qualified or PLAIN_FOLDER.fullmatch(name))
    }
    splits = [next(filter(None, [*map(plain.get, chain), *map(qualified.get, chain)]), None) for chain in whole]
    return splits, [tuple([telling[folder] for folder in chain if folder in telling]) for chain in whole]


def _folder_of(path: str) -> str:
    return path[: path.rfind("/") + 1]


def _files_by_name(chains: Iterable[Chain], levels: Iterable[int | None], files: Iterable[int]) -> Counter[str]:
    sizes = Counter[str]()
    for chain, level, size in zip(chains, levels, files, strict=True):
        if level is not None:
            sizes[chain[level]] += size
    return sizes


def read_folders(paths: Sequence[str], named_classes: Iterable[str] = ()) -> Reading:
    """`named_classes` are those that the user's options mention. Folders among which one lies are classes."""
    files = Counter(map(_folder_of, paths))
    splits, chains = _without_splits(files)
    place = {folder: at for at, folder in enumerate(files)}
    places = [place[_folder_of(path)] for path in paths]
    entries = [Entry(path, split=splits[at]) for path, at in zip(paths, places, strict=True)]
    of_dicom = sum(not _PICTURE.search(path) for path in paths) > len(paths) / 2
    by_controls = _beside_controls(chains)
    levels = by_controls or _first_division(chains)
    sizes = _files_by_name(chains, levels, files.values())
    is_named = not set(map(fold, named_classes)).isdisjoint(map(fold, sizes))
    people = set() if is_named else _people_among(sizes, beside_controls=bool(by_controls), of_dicom=of_dicom)
    classes = sizes.keys() - people
    if not classes:
        return Reading(entries, ["No label table was used, and no folders name classes.", *_about(people)])
    above = _files_by_name(chains, (level - 1 if level else None for level in levels), files.values())
    sites = {site: {"folder": site} for site in above} if above and not _are_people(above, of_dicom=of_dicom) else {}
    findings = {name: (name,) for name in classes if not is_placeholder(name)}
    for entry, at in zip(entries, places, strict=True):
        if (level := levels[at]) is not None:
            entry.findings = findings.get(chains[at][level], ())
        if level and sites:
            entry.attributes = sites[chains[at][level - 1]]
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
