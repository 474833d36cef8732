"""What the name of a split says about its images."""

import re
from typing import Literal

import polars as pl

from hilum.domain.catalogue import SPLIT_SEPARATOR
from hilum.domain.errors import InputError
from hilum.domain.wording import quoted

Role = Literal["train", "val", "test"]
ROLES: tuple[Role, ...] = ("train", "val", "test")
"""From the images that a model has seen most of, to those that it has not seen."""

SPLIT_WORDS: dict[str, Role] = {
    "train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "validate": "val",
    "dev": "val", "eval": "val", "test": "test", "testing": "test", "holdout": "test",
}  # fmt: skip
_CODES: dict[str, Role] = {
    "tr": "train", "trn": "train", "va": "val", "vl": "val", "vld": "val", "te": "test", "tst": "test",
}  # fmt: skip
"""By itself, a folder 'VA' is more likely a hospital."""
SYNONYMS: dict[str, Role] = {
    "dev": "val", "eval": "val", "tune": "val", "tuning": "val",
    "holdout": "test", "heldout": "test", "held out": "test", "hold out": "test",
}  # fmt: skip
"""Other words for a role. A dataset that uses two for one role, as in 'dev' and 'eval', has two splits."""
_HINTS: dict[str, Role] = SPLIT_WORDS | _CODES | SYNONYMS | {"trainval": "train"}
_NEGATIONS = {"no", "non", "not"}


def role_of(split: str) -> Role | None:
    """Also of 'test 2' and 'external'. Images in 'train and val', or in several splits, count as the most seen."""
    roles = [_role_of_one(name) for name in split.split(SPLIT_SEPARATOR)]
    if "train" not in roles and None in roles:
        return None
    return next(role for role in ROLES if role in roles)


def _role_of_one(name: str) -> Role | None:
    words = set(re.findall(r"(?:held|hold) out|[^\W\d_]+", name))
    if words & _NEGATIONS:
        return None
    hinted = {_HINTS[word] for word in words & _HINTS.keys()}
    if not hinted and "external" in words:
        return "test"
    return next((role for role in ROLES if role in hinted), None)


def usual_names(names: set[str]) -> dict[str, str]:
    """`train`, `val` or `test` for each of a dataset's splits that plainly is that one, and else its own name."""
    usual: dict[str, str] = {name: _CODES.get(name, name) for name in names}
    if "ts" in names and "train" in usual.values():  # otherwise it may be the training set
        usual["ts"] = "test"
    for name in names & SYNONYMS.keys():
        rivals = [other for other in names - {name} if SYNONYMS.get(other, usual[other]) == SYNONYMS[name]]
        if not rivals:
            usual[name] = SYNONYMS[name]
    return usual


def split_roles(rows: pl.DataFrame) -> pl.Series:
    """Each row's role. It is null without a split, and for a name that cannot be placed."""
    roles = {name: role_of(name) for name in rows["split"].drop_nulls().unique()}
    return rows["split"].replace_strict(roles, default=None, return_dtype=pl.String)


def require_placed(splits: pl.Series) -> None:
    """A guess could judge a model on the images that it learnt from. One split alone divides nothing."""
    roles = {name: role_of(name) for name in sorted(splits.drop_nulls().unique())}
    unplaced = [name for name, role in roles.items() if role is None]
    validating = [name for name, role in roles.items() if role == "val" and SPLIT_SEPARATOR not in name]
    if len(validating) > 1 and "test" not in roles.values():  # one of them may be for training, or for the test
        unplaced += validating
    if unplaced and splits.n_unique() > 1:
        advice = (
            "are for training, validation or testing. Rename the splits to train, val and test, choose another "
            "column with --split-column, or pick one split with --where"
        )
        raise InputError(
            f"Hilum cannot tell whether the images of the split {quoted(unplaced, last='or')} {advice}",
            anonymous=f"Hilum cannot tell which images {advice}",
        )
