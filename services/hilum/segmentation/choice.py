"""Chooses between each image's given mask and Hilum's own, in the light of the other images' masks."""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl
import scipy

from hilum.domain.arrays import Array
from hilum.domain.images_csv import FINDING_PREFIX
from hilum.domain.masks import MaskFault

COMPARED = pl.Schema(
    {
        "row": pl.UInt32(), "own_mask": pl.String(), "own_problem": pl.String(), "given_mask": pl.String(),
        "given_problem": pl.String(), "given_fault": pl.String(), "mask_confirmed": pl.Boolean(),
    }
)  # fmt: skip
"""Each image's two masks, and what is wrong with the given one when it is judged by itself."""

MaskReader = Callable[[Iterable[str]], Array]

_SUSPECT_SHARE = 0.2
_SUSPECT_SHARE_OF_MIX_UPS = 0.04
"""Lower, since a mix-up is the fault that most often goes unseen."""
_UNEVEN_SHARE, _UNEVEN_CHANCE = 0.2, 0.01
_SLICES_TRIED = 24
_SAYS_NOTHING_OF_OTHERS = (MaskFault.UNREADABLE, MaskFault.FRAMES, MaskFault.EMPTY, MaskFault.WRONG_VIEW)

_FAULT = pl.col("mask_fault")
_USED = pl.col("given_mask").is_not_null() & _FAULT.is_null()
_OWN_IS_VALID = pl.col("own_problem").is_null()


def _faulted(rows: pl.DataFrame, where: pl.Expr, fault: MaskFault) -> pl.DataFrame:
    return rows.with_columns(mask_fault=pl.when(where).then(pl.lit(fault.value)).otherwise(_FAULT))


def _is_reversed(slices: pl.DataFrame, read: MaskReader) -> bool:
    tried = np.unique(np.linspace(0, slices.height - 1, _SLICES_TRIED).round().astype(int))
    own = read(slices["own_mask"].gather(tried))
    as_given = read(slices["given_mask"].gather(tried))
    from_the_end = read(slices["given_mask"].reverse().gather(tried))
    return bool((from_the_end != own).sum() < (as_given != own).sum() / 2)


def _reject_reversed_volumes(rows: pl.DataFrame, read: MaskReader) -> pl.DataFrame:
    """The middle slices of such a volume fit well enough, and the others look like another image's."""
    volume = ["dataset", "series"]
    slices = rows.drop_nulls(["series", "given_mask"]).filter(_FAULT.is_not_null().any().over(volume))
    reversed_rows: list[int] = []
    for one in slices.sort("path", "frame").partition_by(volume):
        if one.height > 2 and _is_reversed(one, read):
            reversed_rows += one["row"].to_list()
    return _faulted(rows, pl.col("row").is_in(reversed_rows), MaskFault.REVERSED)


def _reject_suspects(rows: pl.DataFrame) -> pl.DataFrame:
    """Another person's lungs may fit fairly well. So where many masks are wrong, the rest must be confirmed."""
    wrong = _FAULT.is_not_null() & ~_FAULT.is_in([fault.value for fault in _SAYS_NOTHING_OF_OTHERS])
    compared = wrong | (_USED & _OWN_IS_VALID)
    mix_ups = _FAULT.eq(MaskFault.OTHER_LUNGS.value).sum()
    many_wrong = (wrong.sum() > 1) & (wrong.sum() >= _SUSPECT_SHARE * compared.sum())
    many_mixed_up = (mix_ups > 1) & (mix_ups >= _SUSPECT_SHARE_OF_MIX_UPS * compared.sum())
    suspect = (many_wrong | many_mixed_up).over("dataset")
    for column in ("label", "split", "patient", "series"):
        suspect |= pl.col(column).is_not_null() & many_wrong.over("dataset", column)
    return _faulted(rows, _USED & ~pl.col("mask_confirmed") & suspect, MaskFault.SUSPECT)


def _maker_follows_label(rows: pl.DataFrame) -> bool:
    """Do given masks serve one class more than another? One image speaks for each patient or volume."""
    speaker = pl.coalesce("patient", "series", "key")
    rows = rows.filter(_OWN_IS_VALID).sort("row")
    findings = [column for column in rows.columns if column.startswith(FINDING_PREFIX)]
    for finding in findings:
        sides = [
            rows.filter(pl.col(finding) == answer).filter(speaker.is_first_distinct()).select(_USED).to_series()
            for answer in (1, 0)
        ]
        table = [(int(side.sum()), int((~side).sum())) for side in sides]
        shares = [given / max(given + own, 1) for given, own in table]
        uneven = abs(shares[0] - shares[1]) >= _UNEVEN_SHARE
        if uneven and scipy.stats.fisher_exact(table).pvalue < _UNEVEN_CHANCE / len(findings):
            return True
    return False


def choose_masks(images: pl.DataFrame, compared: pl.DataFrame, read: MaskReader) -> pl.DataFrame:
    """`compared`, with the chosen `mask`, its `mask_problem`, and `mask_given` or else the given one's `mask_fault`."""
    about = images.select(
        "row", "dataset", "path", "frame", "key", "label", "split", "patient", "series", f"^{FINDING_PREFIX}.*$"
    )
    rows = compared.select(COMPARED.names()).join(about, on="row", maintain_order="left")
    rows = rows.with_columns(mask_fault="given_fault")
    if rows["given_mask"].count():
        rows = _reject_suspects(_reject_reversed_volumes(rows, read))
        if _maker_follows_label(rows):  # the outline's style would give the label away
            rows = _faulted(rows, _USED & _OWN_IS_VALID, MaskFault.FOLLOWS_LABEL)
    return rows.select(
        *COMPARED.names(),
        "mask_fault",
        mask=pl.when(_USED).then("given_mask").otherwise("own_mask"),
        mask_problem=pl.when(_USED).then("given_problem").otherwise("own_problem"),
        mask_given=_USED,
    )
