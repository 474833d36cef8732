"""What the name of a split says about its images."""

import re
from typing import Literal

import polars as pl

from hilum.domain.errors import InputError
from hilum.domain.manifest import SPLIT_SEPARATOR
from hilum.domain.wording import quoted

Role = Literal["train", "val", "test"]
ROLES: tuple[Role, ...] = ("train", "val", "test")
"""From the images that a model has seen most of, to those that it has not seen."""

SPLIT_WORDS: dict[str, Role] = {
    "train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "validate": "val",
    "dev": "val", "eval": "val", "test": "test", "testing": "test", "holdout": "test",
}  # fmt: skip
SPLIT_CODES: dict[str, Role] = {
    "tr": "train", "trn": "train", "va": "val", "vl": "val", "vld": "val", "tune": "val", "tuning": "val",
    "te": "test", "ts": "test", "tst": "test", "heldout": "test", "held out": "test", "hold out": "test",
}  # fmt: skip
"""These mean a split only in a column of splits: a folder 'VA' is more likely a hospital."""
_HINTS: dict[str, Role] = SPLIT_WORDS | SPLIT_CODES | {"trainval": "train"}
_NEGATIONS = {"no", "non", "not"}


def role_of(split: str) -> Role | None:
    """Also of 'test 2' and 'external'. Images in 'train and val', or in several splits, count as the most seen."""
    roles = [_role_of_one(name) for name in split.split(SPLIT_SEPARATOR)]
    if "train" not in roles and None in roles:
        return None
    return next(role for role in ROLES if role in roles)


def _role_of_one(name: str) -> Role | None:
    words = set(re.findall(r"[^\W\d_]+", name))
    if words & _NEGATIONS:
        return None
    hinted = {_HINTS[word] for word in words & _HINTS.keys()}
    if not hinted and "external" in words:
        return "test"
    return next((role for role in ROLES if role in hinted), None)


def split_roles(rows: pl.DataFrame) -> pl.Series:
    """Each row's role. It is null without a split, and for a name that cannot be placed."""
    roles = {name: role_of(name) for name in rows["split"].drop_nulls().unique()}
    return rows["split"].replace_strict(roles, default=None, return_dtype=pl.String)


def require_placed(splits: pl.Series) -> None:
    """A guess could judge a model on the images that it learnt from. One split alone divides nothing."""
    unplaced = sorted(name for name in splits.drop_nulls().unique() if role_of(name) is None)
    if unplaced and splits.n_unique() > 1:
        advice = (
            "are for training, validation or testing. Rename the splits to train, val and test, choose another "
            "column with --split-column, or pick one split with --where"
        )
        raise InputError(
            f"Hilum cannot tell whether the images of the split {quoted(unplaced, last='or')} {advice}",
            anonymous=f"Hilum cannot tell which images {advice}",
        )
