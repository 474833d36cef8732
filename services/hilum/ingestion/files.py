"""Sorts a dataset's files into images, masks and the rest."""

import re
from dataclasses import dataclass, field

from hilum.domain.errors import UnreadableImageError
from hilum.imaging.sniff import HEAD_BYTES, image_format
from hilum.ingestion.source import Source
from hilum.ingestion.walking import is_hidden

IMAGE_SUFFIX = re.compile(
    r"\.(png|jpe?g|jfif|jp2|j2k|tiff?|bmp|webp|gif|dcm|dicom|dic|ima|nii|nii\.gz|nrrd|mh[ad]|hei[cf]|avif)$",
    re.IGNORECASE,
)
MASK_FOLDER = re.compile(r".*masks?|(lungs?[ _-]?)?segmentations?", re.IGNORECASE)
MASK_SUFFIX = re.compile(r"[ _.-](lungs?[ _-]?)?mask$", re.IGNORECASE)

_OF_SOMETHING_ELSE = re.compile(r"infection|lesion|heart|clavicle|nodule|tumou?r|opacity", re.IGNORECASE)
_ARCHIVE_SUFFIX = re.compile(r"\.(tar|tgz|tar\.\w+|7z|rar)$", re.IGNORECASE)
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "dicomdir"}


@dataclass
class Inventory:
    images: list[str] = field(default_factory=list)
    """Files that are images, or are named as if they were."""
    masks: list[str] = field(default_factory=list)
    others: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The status and reason of every file that is not in `images`."""


def without_suffix(path: str) -> str:
    return IMAGE_SUFFIX.sub("", path)


def _holds_image(source: Source, path: str) -> bool:
    try:
        return bool(IMAGE_SUFFIX.search(path) or image_format(source.read(path, HEAD_BYTES)))
    except UnreadableImageError:
        return False


def _mask_name(path: str, wrappers: set[str]) -> str | None:
    """The folder or file name that marks a mask, if any does."""
    *folders, name = without_suffix(path).split("/")
    marked = [folder for folder in folders if MASK_FOLDER.fullmatch(folder) and folder not in wrappers]
    return name if MASK_SUFFIX.search(name) else next(reversed(marked), None)


def _set_masks_apart(inventory: Inventory) -> None:
    # A folder that holds every image, such as "Lung Segmentation", is the dataset and not its masks.
    wrappers = (
        set.intersection(*(set(path.split("/")[:-1]) for path in inventory.images)) if inventory.images else set()
    )
    names = {path: _mask_name(path, wrappers) for path in inventory.images}
    inventory.images = [path for path, name in names.items() if name is None]
    inventory.masks = [path for path, name in names.items() if name and not _OF_SOMETHING_ELSE.search(name)]
    inventory.others |= {path: ("ignored", "a mask") for path, name in names.items() if name}


def take_inventory(source: Source) -> Inventory:
    inventory = Inventory()
    paths = source.paths()
    present = set(paths) | {path.rpartition("/")[0] for path in paths}
    for path in paths:
        parts = path.split("/")
        if any(map(is_hidden, parts)) or parts[-1].lower() in _SYSTEM_FILES:
            inventory.others[path] = "ignored", "a system or hidden file"
        elif path.endswith("/"):
            inventory.others[path] = "ignored", "a link to a folder that is already read"
        elif path.lower().endswith(".zip"):
            unpacked = path[:-4] in present or (not source.is_zip and (source.root / path[:-4]).is_dir())
            inventory.others[path] = (
                ("ignored", "already unpacked") if unpacked else ("unreadable", "a damaged zip file")
            )
        elif _ARCHIVE_SUFFIX.search(path):
            inventory.others[path] = "unreadable", "an archive other than zip; unpack it first"
        elif not _holds_image(source, path):
            inventory.others[path] = "ignored", "not an image"
        else:
            inventory.images.append(path)
    _set_masks_apart(inventory)
    return inventory
