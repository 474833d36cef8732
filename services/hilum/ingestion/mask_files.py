"""Tells a dataset's masks from its images.

A name alone is not enough: `labels/` may hold classes, and `mask/` may be one. So a few files of each doubtful folder
are opened. A dataset with ordinary names, none of which repeats, has none opened.
"""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from hilum.domain.errors import UnreadableImageError
from hilum.imaging.decode import decode
from hilum.imaging.limits import TooCompressedError
from hilum.ingestion import mask_names

_FILES_OPENED, _GROUPS_OPENED = 5, 30
_MOST_LABELS = 16
_NOT_DICOM = re.compile(r"\.(png|jpe?g|tiff?|bmp|gif|webp|nii|nii\.gz)$", re.IGNORECASE)
_OF_SOMETHING_ELSE = re.compile(r"infection|lesion|heart|clavicle|nodule|tumou?r|opacity", re.IGNORECASE)

Reader = Callable[[str], bytes]


@dataclass
class MaskFiles:
    lungs: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    """Of lesions, the heart and so on."""
    folders: set[str] = field(default_factory=set)
    """The names of folders that only their content shows to hold masks."""


class _Name(NamedTuple):
    """A word that may mark masks, in a file's name or as a folder's."""

    text: str
    is_folder: bool


def _looks_like_mask(read: Reader, path: str) -> bool | None:
    """None for a file that is blank or unreadable."""
    drawn = None
    try:
        for picture in islice(decode(read(path)), 0, None, 5):
            counts = np.bincount(picture.levels.ravel())
            levels = np.flatnonzero(counts)
            margin = (levels[-1] - levels[0]) // 10 + 1
            between = counts[levels[0] + margin : levels[-1] - margin + 1].sum()
            # Compression and soft edges put a few of a mask's pixels between black and white.
            if len(levels) > _MOST_LABELS and between > 0.15 * picture.levels.size:
                return False
            if len(levels) > 1:
                drawn = True
    except TooCompressedError:  # as the mask of a long scan is
        return True if ".nii" in path.lower() else None
    except UnreadableImageError:
        return None
    return drawn


def _sample(paths: Sequence[str]) -> Sequence[str]:
    return paths[:: max(len(paths) // _FILES_OPENED, 1)][:_FILES_OPENED]


class _Finder:
    def __init__(self, bare_paths: Mapping[str, str], read: Reader) -> None:
        self._looks_like_mask = cache(lambda path: _looks_like_mask(read, path))
        # Paths in one folder share their chain, and chains share their names.
        chain_of = cache(lambda folder: tuple(map(sys.intern, mask_names.folders_of(folder))))
        self.folders = {path: chain_of(path[: path.rfind("/") + 1]) for path in bare_paths}
        self.names = {path: bare.rpartition("/")[2] for path, bare in bare_paths.items()}
        self._marks: dict[str, str] = {}
        self._stems: dict[str, str] = {}
        for path, name in self.names.items():
            stem, mark = mask_names.split_mark(name)
            self._stems[path] = mask_names.without_channel(stem).casefold()
            if mark:
                self._marks[path] = mark
        self._stem_counts = Counter(self._stems.values())

    @property
    def has_twins(self) -> bool:
        return len(self._stem_counts) < len(self._stems)

    def by_name(self) -> dict[_Name, list[str]]:
        """The files whose name, or else whose innermost such folder, may mark them."""
        # A folder that holds every image, such as "Lung Segmentation", is the dataset and not its masks.
        chains = set(self.folders.values())
        wrappers = set(next(iter(chains))).intersection(*chains)
        marking = set(filter(mask_names.may_hold_masks, set().union(*chains) - wrappers))
        groups = defaultdict(list)
        for path, chain in self.folders.items() if marking or self._marks else ():
            mark = self._marks.get(path)
            folder = next((name for name in reversed(chain) if name in marking), None)
            if mark and (folder is None or mask_names.is_sure_name(mark, folder=False)):
                groups[_Name(mark, is_folder=False)].append(path)
            elif folder:
                groups[_Name(folder, is_folder=True)].append(path)
        return groups

    def are_twins(self, paths: Sequence[str]) -> bool:
        """Do most of them share their stem with a file elsewhere?"""
        inside = Counter(self._stems[path] for path in paths)
        twinned = sum(size for stem, size in inside.items() if self._stem_counts[stem] > size)
        return twinned >= len(paths) / 2

    def named_are_masks(self, name: _Name, paths: Sequence[str]) -> bool:
        twins = self.are_twins(paths)
        if twins and mask_names.is_sure_name(name.text, folder=name.is_folder):
            return True
        if not (mask_names.is_usual_name(name.text) or all(map(_NOT_DICOM.search, _sample(paths)))):
            return False  # an archive's series may be named anything, and are numbered alike
        votes = Counter(map(self._looks_like_mask, _sample(paths)))
        if votes[True] or votes[False]:
            return votes[True] > votes[False]
        return twins or mask_names.is_usual_name(name.text)

    def unnamed_are_masks(self, paths: Sequence[str]) -> bool:
        """Their stems repeat elsewhere; they look like masks, and their twins do not."""
        sample = _sample(paths)
        if not all(map(_NOT_DICOM.search, sample)) or not self.are_twins(paths):
            return False
        if any(self._looks_like_mask(path) is False for path in sample) or not any(map(self._looks_like_mask, sample)):
            return False
        stems, inside = {self._stems[path] for path in paths}, set(paths)
        twins = [path for path, stem in self._stems.items() if stem in stems and path not in inside]
        return any(not _NOT_DICOM.search(path) or self._looks_like_mask(path) is False for path in _sample(twins))


def _last_word(name: str) -> str:
    """`lesion` of `a_lesion_mask`; but `nodule_12_mask` is a mask of the image `nodule_12`."""
    return re.split(r"[ _.-]", mask_names.split_mark(name)[0])[-1]


def _add(found: MaskFiles, path: str, subject: str) -> None:
    (found.others if _OF_SOMETHING_ELSE.search(subject) else found.lungs).append(path)


def _find_named(finder: _Finder, found: MaskFiles) -> None:
    groups = sorted(finder.by_name().items(), key=lambda group: -len(group[1]))
    for place, (name, paths) in enumerate(groups):
        if finder.named_are_masks(name, paths) if place < _GROUPS_OPENED else mask_names.is_usual_name(name.text):
            for path in paths:
                _add(found, path, name.text if name.is_folder else _last_word(finder.names[path]))


def _find_unnamed(finder: _Finder, found: MaskFiles) -> None:
    """A folder of masks may be named in any language."""
    if not finder.has_twins:
        return
    by_folder = defaultdict(list)
    for path, chain in finder.folders.items():
        for folder in dict.fromkeys(chain):
            by_folder[folder].append(path)
    taken: set[str] = set()
    for folder in sorted(by_folder, key=lambda name: -len(by_folder[name]))[:_GROUPS_OPENED]:
        paths = [path for path in by_folder[folder] if path not in taken]
        if paths and finder.unnamed_are_masks(paths):
            found.folders.add(folder)
            taken.update(paths)
            for path in paths:
                _add(found, path, folder)


def find_masks(bare_paths: Mapping[str, str], read: Reader) -> MaskFiles:
    """`bare_paths` gives each picture's path without its extension."""
    found = MaskFiles()
    if bare_paths:
        finder = _Finder(bare_paths, read)
        _find_named(finder, found)
        if named := {*found.lungs, *found.others}:
            finder = _Finder({path: bare for path, bare in bare_paths.items() if path not in named}, read)
        _find_unnamed(finder, found)
        found.lungs.sort()
    return found
