"""The segmentation service."""

from functools import cache
from typing import Any

import cv2
import numpy as np
import polars as pl

from hilum.domain.arrays import SIDE, Array
from hilum.domain.masks import MaskFault
from hilum.domain.options import Modality
from hilum.domain.shard import digest, pack_mask
from hilum.domain.steps import Table
from hilum.imaging.filters import shrink
from hilum.imaging.orientation import turned_back
from hilum.imaging.picture import Picture
from hilum.models.network import Engine
from hilum.runtime.cache import ContentCache
from hilum.runtime.workspace import Workspace
from hilum.segmentation.choice import COMPARED, choose_masks
from hilum.segmentation.comparison import Judgement, OwnLungs
from hilum.segmentation.masks import area_problem, view_problem
from hilum.segmentation.segmenter import Segmenter
from hilum.segmentation.steps import ChoiceRequest, DrawRequest, MaskRequest

_VERSION = "1"
"""Raise it when post-processing or the quality judgement changes."""

_STRANGER = {"ct": "an X-ray among CT slices", "cxr": view_problem("ct")}


class Segmentation:
    def __init__(self, workspace: Workspace, engine: Engine) -> None:
        self._workspace = workspace
        self.segmenter = cache(lambda modality: Segmenter(modality, engine=engine))
        self._problems = ContentCache(workspace.store, "mask-problems")

    def find_lungs(self, request: MaskRequest) -> Table:
        rows = self._workspace.table(request.rows)
        weights = self.segmenter(request.modality).digest
        own_keys = {key: digest(_VERSION, weights, key) for key in rows["key"]}
        problems = self._segment_unseen(own_keys, set(rows.drop_nulls("mask_key")["key"]), request.modality)
        judgements = self._judge_given(rows.drop_nulls("mask_key"), own_keys, problems, request.modality)
        compared = []
        for row in rows.iter_rows(named=True):
            own_problem = _wrong_modality(row, request.modality) or problems[row["key"]]
            own = {"row": row["row"], "own_key": own_keys[row["key"]], "own_problem": own_problem}
            compared.append(own | judgements.get(row["row"], {"given_fault": _why_unread(row)}))
        return self._workspace.put_table(choose_masks(rows, pl.DataFrame(compared, COMPARED), self._workspace.masks))

    def choose_masks(self, request: ChoiceRequest) -> Table:
        rows, compared = self._workspace.table(request.rows), self._workspace.tables(request.found)
        return self._workspace.put_table(choose_masks(rows, compared, self._workspace.masks))

    def _segment_unseen(
        self, own_keys: dict[str, str], with_given: set[str], modality: Modality
    ) -> dict[str, str | None]:
        """Stores Hilum's own mask of each picture, and returns what is wrong with each."""
        unjudged = set(self._problems.missing(own_keys.values()))
        no_visible = set(self._workspace.mask_shards.missing(_visible_key(own_keys[key]) for key in with_given))
        keys = [key for key, own_key in own_keys.items() if own_key in unjudged or _visible_key(own_key) in no_visible]
        masks, problems = {}, {}
        for key, lungs in zip(keys, self.segmenter(modality).segment_all(self._workspace.pictures(keys)), strict=True):
            masks[own_keys[key]] = pack_mask(lungs.mask(behind_heart=True))
            problems[own_keys[key]] = (lungs.problem() or "").encode()
            if key in with_given:
                masks[_visible_key(own_keys[key])] = pack_mask(lungs.mask(behind_heart=False))
        self._workspace.mask_shards.put_missing(masks)
        self._problems.put(problems)
        stored = self._problems.get(list(own_keys.values()))
        return {key: problem.decode() or None for key, problem in zip(own_keys, stored, strict=True)}

    def _judge_given(
        self, rows: pl.DataFrame, own_keys: dict[str, str], problems: dict[str, str | None], modality: Modality
    ) -> dict[int, dict[str, Any]]:
        """For each row, the columns of `COMPARED` that describe its given mask."""
        pictures = self._workspace.pictures(rows["key"])
        given = self._workspace.masks(rows["mask_key"])
        whole = self._workspace.masks(own_keys[key] for key in rows["key"])
        visible = self._workspace.masks(_visible_key(own_keys[key]) for key in rows["key"])
        judged = {}
        for at, row in enumerate(rows.iter_rows(named=True)):
            own = OwnLungs(pictures[at], modality, visible[at], whole[at], problems[row["key"]])
            judgement = Judgement(MaskFault.WRONG_VIEW) if _wrong_modality(row, modality) else own.judge(given[at])
            judged[row["row"]] = {
                "given_key": row["mask_key"],
                "given_problem": area_problem(given[at], modality),
                "given_fault": judgement.fault.value if judgement.fault else None,
                "mask_confirmed": judgement.confirmed,
            }
        return judged

    def draw_masks(self, request: DrawRequest) -> Table:
        rows, drawn = self._workspace.table(request.rows), []
        found = self.segmenter(request.modality).segment_all(self._workspace.pictures(rows["key"]))
        for row, lungs in zip(rows.iter_rows(named=True), found, strict=True):
            png = _png(lungs.mask((row["width"], row["height"]), behind_heart=request.behind_heart), row["turn"])
            drawn.append((row["row"], _wrong_modality(row, request.modality) or lungs.problem(), png))
        schema = {"row": pl.UInt32, "mask_problem": pl.String, "png": pl.Binary}
        return self._workspace.put_table(pl.DataFrame(drawn, schema, orient="row"))

    def draw_one(self, picture: Picture, modality: Modality, *, behind_heart: bool) -> tuple[bytes, str | None, str]:
        """The mask as a PNG, why it is implausible if it is, and what ran the network."""
        segmenter, (height, width) = self.segmenter(modality), picture.grey.shape
        lungs = segmenter.segment(shrink(picture.levels, SIDE))
        png = _png(lungs.mask((width, height), behind_heart=behind_heart), picture.turn)
        return png, lungs.problem(), segmenter.network.device


def _png(mask: Array, turn: int) -> bytes:
    """It lies as the image's file stores its pixels."""
    return cv2.imencode(".png", turned_back(mask, turn).astype(np.uint8) * 255)[1].tobytes()


def _visible_key(own_key: str) -> str:
    """Names the mask without the lung behind the heart, which only a comparison needs."""
    return digest(own_key, "visible")


def _wrong_modality(row: dict[str, Any], modality: Modality) -> str | None:
    return _STRANGER[modality] if row["is_ct"] != (modality == "ct") else None


def _why_unread(row: dict[str, Any]) -> str | None:
    """Decoding notes in `mask_problem` why a given mask could not be read."""
    if not row["mask_problem"]:
        return None
    return MaskFault.FRAMES.value if "number of frames" in row["mask_problem"] else MaskFault.UNREADABLE.value
