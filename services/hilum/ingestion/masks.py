"""Pairs the user's masks with their images."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing

from hilum.domain.errors import InputError
from hilum.domain.specs import Dataset
from hilum.domain.wording import count
from hilum.engine.places import Place, locate, path_within
from hilum.ingestion import mask_names
from hilum.ingestion.entries import Reading
from hilum.ingestion.files import Inventory, take_inventory, without_suffix
from hilum.ingestion.source import Source
from hilum.ingestion.vocabulary import split_name

Folders = tuple[str, ...]
"""What a file's folders say of whose it is, from the inside out."""


class _FolderReader:
    """Reads the folders of images and masks so that `train_masks` and `train/images` come to the same."""

    def __init__(self, images: Sequence[str], masks: Sequence[str], mask_folders: Collection[str]) -> None:
        of_images = {folder for image in images for folder in mask_names.folders_of(image)}
        of_masks = {folder for mask in masks for folder in mask_names.folders_of(mask)} - of_images
        self._telling = {folder: mask_names.telling_part(folder) for folder in of_images | of_masks}
        self.among_images = {self._telling[folder] for folder in of_images} - {""}
        # `p1_masks` says whose they are, and `unet_masks` only who drew them.
        qualified = set(filter(mask_names.may_hold_masks, of_masks))
        qualifiers = {self._telling[folder] for folder in qualified}
        like_images = set(map(_without_numbers, qualifiers)) & set(map(_without_numbers, self.among_images))
        if not (like_images or qualifiers & {"tr", "ts"} or any(map(split_name, qualifiers))):
            self._telling |= dict.fromkeys(qualified, "")
        self._telling |= dict.fromkeys(mask_folders, "")

    def __call__(self, path: str) -> Folders:
        return tuple(filter(None, (self._telling[folder] for folder in reversed(mask_names.folders_of(path)))))


def _without_numbers(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _name(path: str) -> str:
    return without_suffix(without_suffix(path.rpartition("/")[2]))


class _Images:
    """Finds images by their stem and folders."""

    def __init__(self, folders: Mapping[str, Folders]) -> None:
        by_name: defaultdict[tuple[str, Folders], list[str]] = defaultdict(list)
        by_alias: defaultdict[tuple[str, Folders], list[str]] = defaultdict(list)
        for image, chain in folders.items():
            name = _name(image).casefold()
            by_name[name, chain].append(image)
            by_alias[mask_names.without_channel(name), chain].append(image)
            by_alias["", chain].append(image)
        # A file that is called just `mask` belongs to the only image beside it.
        self.exact = {key: found for key, found in by_alias.items() if key[0] or len(found) == 1} | by_name
        self.deeper: defaultdict[tuple[str, Folders], list[str]] = defaultdict(list)
        """By the inner folders alone."""
        for (stem, chain), found in self.exact.items():
            for depth in range(len(chain) if stem else 0):
                self.deeper[stem, chain[:depth]] += found
        self.stems = {stem for stem, _ in self.exact}

    def stem_of(self, mask: str) -> str:
        """An image may itself be called `a_lung`, and its mask the same."""
        name = _name(mask).casefold()
        return name if name in self.stems else mask_names.split_mark(name)[0]


def _only_owner(mask: str, owners: Sequence[str]) -> str:
    if len(owners) > 1:  # `hilum segment` tells x.jpg from x.png as x.jpg.png
        owners = [image for image in owners if image.endswith(without_suffix(mask).rpartition("/")[2])] or owners
    if len(owners) > 1:
        raise InputError(
            f"the mask {mask} fits both {owners[0]} and {owners[1]}; give masks the same folders and "
            "names as their images",
            anonymous="one mask fits two images; give masks the same folders and names as their images",
        )
    return owners[0]


def _repeats_a_stem(keys: Iterable[tuple[str, Folders]]) -> bool:
    stems = [stem for stem, _ in set(keys) if stem]
    return len(set(stems)) < len(stems)


def pair_masks(images: Sequence[str], masks: Sequence[str], mask_folders: Collection[str] = ()) -> dict[str, list[str]]:
    """Each image's masks: several when the lungs are drawn apart.

    A mask has its image's stem and folders. It may lack the outer folders, or have more of them, unless that
    could make it another image's.
    """
    if not masks:
        return {}
    folders_of = _FolderReader(images, masks, mask_folders)
    index = _Images({image: folders_of(image) for image in images})
    keys = {mask: (index.stem_of(mask), folders_of(mask)) for mask in masks}
    paired: defaultdict[str, list[str]] = defaultdict(list)
    for mask, key in keys.items():
        if key in index.exact:
            paired[_only_owner(mask, index.exact[key])].append(mask)

    # Where folders mirror the images' and stems repeat, a mask without a twin has lost its image.
    mirrored = {chain for stem, chain in keys.values() if (stem, chain) in index.exact}
    stems_repeat = _repeats_a_stem(index.exact) or _repeats_a_stem(keys.values())
    loose: defaultdict[str, list[str]] = defaultdict(list)
    for mask, (stem, chain) in keys.items():
        if (stem, chain) in index.exact or (stems_repeat and chain in mirrored):
            continue
        owners = index.deeper.get((stem, chain), [])
        for depth in reversed(range(len(chain))):
            if owners or mirrored or chain[depth] in folders_of.among_images:
                break
            owners = index.exact.get((stem, chain[:depth]), [])
        if owners:
            loose[_only_owner(mask, owners)].append(mask)
    undisputed = {image: found for image, found in loose.items() if len({keys[mask][1] for mask in found}) == 1}
    return undisputed | paired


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
    paired = pair_masks(inventory.images, masks, inventory.mask_folders)
    if folder and not paired:
        raise InputError(
            f"--masks: no file in {folder} has the name of an image",
            anonymous="no file in the folder of masks has the name of an image",
        )
    for entry in reading.entries:
        entry.masks = paired.get(entry.path, ())
    if masks:
        sentence = f"Lung masks were given for {len(paired):,} of {count(len(inventory.images), 'file')}"
        if unpaired := len(masks) - sum(map(len, paired.values())):
            sentence += f"; {count(unpaired, 'mask has', 'masks have')} no image of the same name and folders"
        reading.understanding.append(f"{sentence}.")


def set_aside_mask_folder(inventory: Inventory, root: Place, folder: str | None) -> None:
    """Keeps the files of `--masks` from being taken for images, when that folder lies inside the dataset."""
    if folder and (inner := path_within(locate(folder), root)):
        prefix = f"{inner}/"
        inventory.others |= {path: ("ignored", "a mask") for path in inventory.images if path.startswith(prefix)}
        inventory.images = [path for path in inventory.images if not path.startswith(prefix)]
