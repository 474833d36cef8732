"""Sorts a dataset's files into images, masks and the rest."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache

from hilum.domain.errors import InputError
from hilum.ingestion.heads import Heads
from hilum.ingestion.mask_files import find_masks
from hilum.ingestion.source import Source
from hilum.ingestion.walking import is_hidden

IMAGE_SUFFIX = re.compile(
    r"\.(png|jpe?g|jfif|jp2|j2k|tiff?|bmp|webp|gif|dcm|dicom|dic|ima|nii|nii\.gz|nrrd|mh[ad]|hei[cf]|avif)$",
    re.IGNORECASE,
)

_ARCHIVE_SUFFIX = re.compile(r"\.(tar|tgz|tar\.\w+|7z|rar)$", re.IGNORECASE)
_PARTLY_UNPACKED = "a zip that was not read, though the folder of its name has fewer images; unpack it, or move it away"
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "dicomdir"}


@dataclass
class Inventory:
    images: list[str] = field(default_factory=list)
    """Files that are images, or are named as if they were."""
    masks: list[str] = field(default_factory=list)
    mask_folders: set[str] = field(default_factory=set)
    """The names of folders that only their content shows to hold masks."""
    others: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The status and reason of every file that is not in `images`."""


def without_suffix(path: str) -> str:
    return IMAGE_SUFFIX.sub("", path)


def _set_masks_apart(inventory: Inventory, source: Source) -> None:
    # `hilum segment` tells x.jpg from x.png as x.jpg.png.
    found = find_masks({path: without_suffix(without_suffix(path)) for path in inventory.images}, source.read_image)
    inventory.masks, inventory.mask_folders = found.lungs, found.folders
    inventory.others |= dict.fromkeys(sorted(found.lungs + found.others), ("ignored", "a mask"))
    inventory.images = [path for path in inventory.images if path not in inventory.others]


def _is_unpacked_whole(source: Source, path: str, paths: list[str]) -> bool:
    """Whether the folder beside the zip has as many images. Unpacking may change their names. `paths` are sorted."""
    try:
        members = source.names_in(path)
    except InputError:
        return True  # then the folder is all there is
    stem = path[: -len(".zip")]
    beside = paths[bisect_left(paths, f"{stem}/") : bisect_left(paths, f"{stem}0")]  # "0" follows "/"
    return _count_images(beside) >= _count_images(members)


def _count_images(paths: Iterable[str]) -> int:
    """By their names. A DICOM file often has no suffix."""
    visible = (path for path in paths if not any(map(is_hidden, path.split("/"))))
    return sum(bool(IMAGE_SUFFIX.search(path)) or not re.search(r"\.[^\W\d]\w*$", path) for path in visible)


def take_inventory(source: Source, heads: Heads | None = None) -> Inventory:
    inventory = Inventory()
    paths = source.paths()
    unreadable_folders = source.unreadable_folders()
    present = cache(lambda: set(paths) | {path.rpartition("/")[0] for path in paths})
    is_hidden_folder = lru_cache(1)(lambda folder: any(map(is_hidden, folder.split("/"))))
    unnamed = []
    for path in paths:
        folder, _, name = path.rpartition("/")
        if is_hidden_folder(folder) or is_hidden(name) or name.lower() in _SYSTEM_FILES:
            inventory.others[path] = "ignored", "a system or hidden file"
        elif path in unreadable_folders:
            inventory.others[path] = "unreadable", unreadable_folders[path]
        elif IMAGE_SUFFIX.search(name):
            inventory.images.append(path)
        elif path.endswith("/"):
            inventory.others[path] = "ignored", "a link to a folder that is already read"
        elif path.lower().endswith(".zip"):
            unpacked = path[:-4] in present() or (not source.is_zip and (source.root / path[:-4]).is_dir())
            if not unpacked:
                inventory.others[path] = "unreadable", "a damaged zip file"
            elif _is_unpacked_whole(source, path, paths):
                inventory.others[path] = "ignored", "already unpacked"
            else:
                inventory.others[path] = "unreadable", _PARTLY_UNPACKED
        elif _ARCHIVE_SUFFIX.search(path):
            inventory.others[path] = "unreadable", "an archive other than zip; unpack it first"
        else:
            inventory.others[path] = "ignored", "not an image"
            unnamed.append(path)
    for path in (heads or Heads(source)).images_among(unnamed):
        del inventory.others[path]
        inventory.images.append(path)
    inventory.images.sort()
    _set_masks_apart(inventory, source)
    return inventory
