"""Pairs the user's masks with their images."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing

from hilum.domain.errors import InputError
from hilum.domain.options import Dataset
from hilum.domain.wording import count
from hilum.ingestion.entries import Reading
from hilum.ingestion.files import MASK_FOLDER, MASK_SUFFIX, Inventory, take_inventory, without_suffix
from hilum.ingestion.folders import PLAIN_FOLDER
from hilum.ingestion.source import Source
from hilum.runtime.places import Place, locate, path_within


def _identity(path: str) -> tuple[str, ...]:
    """What an image and its mask have in common: the name first, then the folders from the inside out."""
    *folders, name = without_suffix(without_suffix(path)).casefold().split("/")
    telling = [folder for folder in folders if not MASK_FOLDER.fullmatch(folder) and not PLAIN_FOLDER.fullmatch(folder)]
    return (MASK_SUFFIX.sub("", name), *reversed(telling))


def pair_masks(images: Sequence[str], masks: Sequence[str]) -> dict[str, list[str]]:
    """Each image's masks: several when the lungs are drawn apart."""
    by_identity: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    by_tail: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for image in images if masks else ():
        identity = _identity(image)
        by_identity[identity].append(image)
        for length in range(1, len(identity)):
            by_tail[identity[:length]].append(image)
    paired: defaultdict[str, list[str]] = defaultdict(list)
    for mask in masks:
        identity = _identity(mask)
        prefixes = (identity[:length] for length in range(len(identity) - 1, 0, -1))
        owners = (
            by_identity.get(identity) or by_tail.get(identity) or next(filter(None, map(by_identity.get, prefixes)), [])
        )
        if len(owners) > 1:  # `hilum segment` tells x.jpg from x.png as x.jpg.png
            owners = [image for image in owners if image.endswith(without_suffix(mask).rpartition("/")[2])] or owners
        if len(owners) > 1:
            raise InputError(
                f"the mask {mask} fits both {owners[0]} and {owners[1]}; give masks the same folders and "
                "names as their images"
            )
        for image in owners:
            paired[image].append(mask)
    return paired


def _masks_in(folder: str, *, confined: bool) -> list[str]:
    """Every picture in the folder or zip that `--masks` names."""
    root = locate(folder)
    if not root.exists():
        raise InputError(f"{folder} does not exist", anonymous="the folder of masks does not exist")
    if root.is_file() and root.suffix.lower() != ".zip":
        raise InputError(
            f"--masks: {folder} is not a folder or a zip; give the folder that holds the masks",
            anonymous="the masks are not in a folder or a zip",
        )
    with closing(Source(root, confined=confined)) as source:
        given = take_inventory(source)
    return given.images + given.masks


def attach_masks(reading: Reading, inventory: Inventory, dataset: Dataset) -> None:
    """Gives each entry its masks, from `--masks` or else from among the dataset's own files."""
    folder = dataset.options.masks
    masks = _masks_in(folder, confined=dataset.confined) if folder else inventory.masks
    paired = pair_masks(inventory.images, masks)
    if folder and not paired:
        raise InputError(
            f"--masks: no file in {folder} has the name of an image",
            anonymous="no file in the folder of masks has the name of an image",
        )
    for entry in reading.entries:
        entry.masks = paired.get(entry.path, [])
    if masks:
        reading.understanding.append(
            f"Lung masks were given for {len(paired):,} of {count(len(inventory.images), 'file')}."
        )


def set_aside_mask_folder(inventory: Inventory, root: Place, folder: str | None) -> None:
    """Keeps the files of `--masks` from being taken for images, when that folder lies inside the dataset."""
    if folder and (inner := path_within(locate(folder), root)):
        prefix = f"{inner}/"
        inventory.others |= {path: ("ignored", "a mask") for path in inventory.images if path.startswith(prefix)}
        inventory.images = [path for path in inventory.images if not path.startswith(prefix)]
