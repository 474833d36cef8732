"""What the names of masks and their folders say. Names come without their file's extension."""

import re

_MASK_WORD = r"masks?|segmentations?|segs?|labels?|annotations?|gt|ground[ _-]?truths?|rois?"
_SIDE = r"lungs?|left|right"
_MARK = rf"(?:(?:{_SIDE})[ _-]?)*(?:{_MASK_WORD})|(?:(?:left|right)[ _-]?)?lungs?"
_DECATHLON_SPLIT = r"tr|ts|va|val"

_ANY_MARK = re.compile(rf"{_MASK_WORD}|lung", re.IGNORECASE)
_SUFFIX = re.compile(rf"(?P<stem>.+?)[ _.-](?P<mark>(?:{_MARK})(?:[ _-](?:left|right))?)", re.IGNORECASE)
_PREFIX = re.compile(rf"(?P<mark>{_MASK_WORD})[ _.-](?P<stem>.+)", re.IGNORECASE)
_BARE = re.compile(rf"(?P<stem>)(?P<mark>{_MARK})", re.IGNORECASE)
_SURE_MARK = re.compile(r"(lungs?[ _-]?)?mask", re.IGNORECASE)
_SURE_FOLDER = re.compile(r"(lungs?[ _-]?)?(masks|segmentations?)", re.IGNORECASE)
_LIKELY_FOLDER = re.compile(r".*masks?", re.IGNORECASE)


def _words(alternatives: str) -> re.Pattern[str]:
    """Finds them as whole words, also in `leftMask` and `labelsTr`."""
    start = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    return re.compile(rf"{start}(?i:{alternatives})(?=(?i:{_DECATHLON_SPLIT})$|[^a-z]|$)|(?i:masks?)$")


_MASK_WORDS = _words(rf"(?:lungs?)?(?:{_MASK_WORD})")
_PLAIN_WORDS = _words(
    rf"{_SIDE}|manual|binary|images?|imgs?|data|dataset|files|png|jpe?g|dicoms?|dcm|nifti|scans|x-?rays?|cxr"
)


def folders_of(path: str) -> list[str]:
    """From the outside in. A zip counts as the folder that it unpacks to."""
    return [name[:-4] if name.lower().endswith(".zip") else name for name in path.split("/")[:-1]]


def split_mark(name: str) -> tuple[str, str | None]:
    """`a_seg` is the stem `a` and the mark `seg`. A file that is called `mask` has no stem."""
    if not _ANY_MARK.search(name):  # which is quicker to tell
        return name, None
    found = _BARE.fullmatch(name) or _SUFFIX.fullmatch(name) or _PREFIX.fullmatch(name)
    return (found["stem"], found["mark"]) if found else (name, None)


def without_channel(name: str) -> str:
    """nnU-Net adds `_0000` to an image's name, and not to its mask's."""
    return name.removesuffix("_0000")


def may_hold_masks(folder: str) -> bool:
    return bool(_MASK_WORDS.search(folder))


def is_usual_name(name: str) -> bool:
    """Is this mark or folder enough to set a file apart when its pixels say nothing?"""
    return bool(_SURE_FOLDER.fullmatch(name) or _LIKELY_FOLDER.fullmatch(name))


def is_sure_name(name: str, *, folder: bool) -> bool:
    """No class or patient is called this."""
    return bool((_SURE_FOLDER if folder else _SURE_MARK).fullmatch(name))


def telling_part(folder: str) -> str:
    """What a folder's name says besides the kind of file in it: `train` of `train_masks`, and nothing of `images`."""
    rest = _PLAIN_WORDS.sub("", _MASK_WORDS.sub("", folder))
    return rest.strip(" _.-").casefold()
