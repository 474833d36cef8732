"""Pairs the user's masks with their images."""

from collections import defaultdict
from collections.abc import Sequence

from hilum.domain.errors import InputError
from hilum.ingestion.files import MASK_FOLDER, MASK_SUFFIX, without_suffix
from hilum.ingestion.folders import PLAIN_FOLDER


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
