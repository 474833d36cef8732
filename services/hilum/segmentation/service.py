"""The segmentation service."""

from functools import cache
from typing import Any

import cv2
import numpy as np
import polars as pl

from hilum.domain.options import Modality
from hilum.domain.shard import digest, pack_mask
from hilum.domain.steps import Table
from hilum.runtime.cache import ContentCache
from hilum.runtime.workspace import Workspace
from hilum.segmentation.masks import area_problem, view_problem
from hilum.segmentation.segmenter import Segmenter
from hilum.segmentation.steps import DrawRequest, MaskRequest

_VERSION = "1"
"""Raise it when post-processing or the quality judgement changes."""

_STRANGER = {"ct": "an X-ray among CT slices", "cxr": view_problem("ct")}


class Segmentation:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._segmenter = cache(Segmenter)
        self._problems = ContentCache(workspace.store, "mask-problems")

    def find_lungs(self, request: MaskRequest) -> Table:
        rows = self._workspace.table(request.rows)
        segmenter = self._segmenter(request.modality)
        mask_keys = {
            key: digest(_VERSION, segmenter.digest, key) for key in rows.filter(pl.col("mask_key").is_null())["key"]
        }
        unseen = set(self._problems.missing(mask_keys.values()))
        masks, problems = {}, {}
        for key, mask_key in mask_keys.items():
            if mask_key in unseen:
                lungs = segmenter.segment(self._workspace.pictures([key])[0])
                masks[mask_key], problems[mask_key] = (
                    pack_mask(lungs.mask(behind_heart=True)),
                    (lungs.problem() or "").encode(),
                )
        self._workspace.mask_shards.put(masks)
        self._problems.put(problems)
        judged = dict(zip(mask_keys, self._problems.get(list(mask_keys.values())), strict=True))
        found = [
            (
                row["row"],
                row["mask_key"],
                area_problem(self._workspace.masks([row["mask_key"]])[0], request.modality),
                True,
            )
            if row["mask_key"]
            else (
                row["row"],
                mask_keys[row["key"]],
                _problem(row, request.modality, judged[row["key"]].decode()),
                False,
            )
            for row in rows.iter_rows(named=True)
        ]
        schema = {"row": pl.UInt32, "mask_key": pl.String, "mask_problem": pl.String, "mask_given": pl.Boolean}
        return self._workspace.put_table(pl.DataFrame(found, schema, orient="row"))

    def draw_masks(self, request: DrawRequest) -> Table:
        drawn = []
        for row in self._workspace.table(request.rows).iter_rows(named=True):
            lungs = self._segmenter(request.modality).segment(self._workspace.pictures([row["key"]])[0])
            mask = lungs.mask((row["width"], row["height"]), behind_heart=request.behind_heart)
            png = cv2.imencode(".png", mask.astype(np.uint8) * 255)[1].tobytes()
            drawn.append((row["row"], _problem(row, request.modality, lungs.problem()), png))
        schema = {"row": pl.UInt32, "mask_problem": pl.String, "png": pl.Binary}
        return self._workspace.put_table(pl.DataFrame(drawn, schema, orient="row"))


def _problem(row: dict[str, Any], modality: Modality, predicted: str | None) -> str | None:
    wrong_modality = _STRANGER[modality] if row["is_ct"] != (modality == "ct") else None
    return row["mask_problem"] or wrong_modality or predicted or None
