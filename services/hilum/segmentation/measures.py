"""Hilum's own lung masks, and how any given ones compare with them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from hilum.domain.arrays import SIDE
from hilum.domain.masks import MaskFault
from hilum.domain.shard import MASK_BYTES
from hilum.domain.specs import Modality
from hilum.engine.measures import Batch, Measure
from hilum.engine.workspace import Workspace
from hilum.models.shared import placement
from hilum.segmentation.choice import COMPARED
from hilum.segmentation.comparison import Judgement, OwnLungs
from hilum.segmentation.masks import area_problem, view_problem
from hilum.segmentation.segmenter import Segmenter

_STRANGER = {"ct": "an X-ray among CT slices", "cxr": view_problem("ct")}


def segmenter(workspace: Workspace, modality: Modality) -> Segmenter:
    return Segmenter(modality, placement=workspace.shared(placement))


def wrong_modality(row: dict[str, Any], modality: Modality) -> str | None:
    return _STRANGER[modality] if row["is_ct"] != (modality == "ct") else None


def _why_unread(row: dict[str, Any]) -> str | None:
    """Decoding notes in `mask_problem` why a given mask could not be read."""
    if not row["mask_problem"]:
        return None
    return MaskFault.FRAMES.value if "number of frames" in row["mask_problem"] else MaskFault.UNREADABLE.value


class OwnMasks(Measure):
    name = "find_lungs"
    version = 1
    service = "segmentation"
    title = "Finding the lungs"
    looks_at = ("is_ct", "given_mask", "mask_problem")

    modality: Modality

    def record(self) -> np.dtype[Any]:
        """The whole lungs come first, so the value can be read as a mask. `visible` lacks what is behind the heart."""
        return np.dtype([("whole", np.uint8, MASK_BYTES), ("visible", np.uint8, MASK_BYTES), ("problem", "S64")])

    def made_with(self, workspace: Workspace) -> str:
        return workspace.shared(segmenter, self.modality).digest

    def compute(self, batch: Batch) -> Iterable[Any]:
        for lungs in batch.workspace.shared(segmenter, self.modality).segment_all(batch.pictures()):
            whole, visible = (np.packbits(lungs.mask(behind_heart=behind)) for behind in (True, False))
            yield whole, visible, lungs.problem() or ""

    def summarise(self, batch: Batch) -> pl.DataFrame:
        """The columns of `COMPARED`."""
        compared = []
        for row, record in zip(batch.rows.iter_rows(named=True), self.read(batch.workspace, batch.rows), strict=True):
            own_problem = wrong_modality(row, self.modality) or record["problem"].decode() or None
            given = (
                self._judge(batch.workspace, row, record) if row["given_mask"] else {"given_fault": _why_unread(row)}
            )
            compared.append({"own_mask": row[self.column], "own_problem": own_problem} | given)
        return pl.DataFrame(compared, COMPARED).drop("row")

    def _judge(self, workspace: Workspace, row: dict[str, Any], record: Any) -> dict[str, Any]:
        picture, given = workspace.pictures([row["picture"]])[0], workspace.masks([row["given_mask"]])[0]
        visible, whole = (np.unpackbits(record[part]).reshape(SIDE, SIDE).view(bool) for part in ("visible", "whole"))
        own = OwnLungs(picture, self.modality, visible, whole, record["problem"].decode() or None)
        judgement = Judgement(MaskFault.WRONG_VIEW) if wrong_modality(row, self.modality) else own.judge(given)
        return {
            "given_mask": row["given_mask"],
            "given_problem": area_problem(given, self.modality),
            "given_fault": judgement.fault.value if judgement.fault else None,
            "mask_confirmed": judgement.confirmed,
        }
