"""The files of `hilum explain`: a figure and the arrays for each image, and an index."""

import io
import json
from collections import Counter
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import polars as pl

from hilum.domain.arrays import Array
from hilum.domain.errors import InputError
from hilum.domain.heatmaps import METHODS, select_methods
from hilum.domain.manifest import USABLE
from hilum.domain.steps import Outputs, Table
from hilum.imaging.framing import frame_masks
from hilum.orchestrator.analysis.false_discovery import false_discovery_rates
from hilum.orchestrator.analysis.held_out import probabilities_of
from hilum.orchestrator.report.heatmap_grid import Panel, draw_grid
from hilum.orchestrator.steps import ExplainRequest, ModelStudy
from hilum.runtime.workspace import Workspace

INDEX_FILE = "explanations.json"
_EMPTY = "the map is all zero, and so invalid"


def choose_classes(workspace: Workspace, study: ModelStudy, wanted: str | None) -> Table:
    """The class that was asked for, by name or number, or else each image's likeliest."""
    explained = study.model.card.likeliest(probabilities_of(workspace, study))
    if wanted is not None:
        explained[:] = study.model.class_number(wanted)
    return workspace.put_table(workspace.table(study.rows).select("key", explained=explained))


def _stems(rows: pl.DataFrame) -> list[str]:
    """The files' own stems, numbered where they repeat."""
    frames = Counter(rows.select("dataset", "path").rows())
    stems = [
        PurePosixPath(path).stem + f"_{frame:04d}" * (frames[dataset, path] > 1)
        for dataset, path, frame in rows.select("dataset", "path", "frame").rows()
    ]
    repeats = Counter(map(str.casefold, stems))
    return [f"{stem}~{number}" if repeats[stem.casefold()] > 1 else stem for number, stem in enumerate(stems, 1)]


def _map_of(workspace: Workspace, study: ModelStudy, method: str, image: int) -> Array:
    """All of a method's blobs but the last are equally long."""
    blobs = study.maps[method]
    part, place = divmod(image, len(workspace.arrays(blobs[0])["maps"]))
    return workspace.arrays(blobs[part])["maps"][place]


def _panel(workspace: Workspace, request: ExplainRequest, study: ModelStudy, row: dict[str, Any]) -> Panel:
    framing, image = study.model.framing, row["position"]
    explained = int(workspace.table(study.explained or study.rows)["explained"][image])
    maps = {name: _map_of(workspace, study, name, image) for name in study.maps}
    reasons = {
        m.name: m.obstacle(study.model) or (None if np.ptp(maps[m.name]) else _EMPTY)
        for m in select_methods(request.options.methods)
    }
    lungs = frame_masks(workspace.masks([row["mask_key"]]), [(row["width"], row["height"])], framing)[0]
    return Panel(
        model=study.model.name,
        explained=study.model.card.classes[explained],
        probabilities=dict(
            zip(study.model.card.classes, probabilities_of(workspace, study)[image].tolist(), strict=True)
        ),
        pixels=workspace.framed([row["key"]], framing)[0],
        lungs=None if row["mask_problem"] else lungs,
        maps=maps,
        reasons=reasons,
    )


def _described(panel: Panel, threshold: float) -> dict[str, Any]:
    methods: dict[str, dict[str, Any]] = {}
    for name, reason in panel.reasons.items():
        methods[name] = {"valid": reason is None, "reason": reason, "array": None, "fdr": None}
        if name in panel.maps:
            support = METHODS[name].support(panel.maps[name][None])
            methods[name]["array"] = f"{panel.model}/{name}"
            if panel.lungs is not None and support.any():
                methods[name]["fdr"] = round(float(false_discovery_rates(support, panel.lungs, threshold)[0]), 4)
    chance = None if panel.lungs is None else round(float(1 - panel.lungs.mean()), 4)
    return {
        "model": panel.model,
        "class": panel.explained,
        "probabilities": panel.probabilities,
        "fdr_chance": chance,
        "methods": methods,
    }


def _figure_and_arrays(stem: str, title: str, panels: list[Panel]) -> dict[str, bytes]:
    arrays, buffer = dict[str, Array](), io.BytesIO()
    for panel in panels:
        arrays |= {f"{panel.model}/{name}": values for name, values in panel.maps.items()}
        arrays |= {f"{panel.model}/input": panel.pixels} | (
            {} if panel.lungs is None else {f"{panel.model}/lungs": panel.lungs}
        )
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return {f"{stem}.png": draw_grid(title, panels), f"{stem}.npz": buffer.getvalue()}


def write_explanation(workspace: Workspace, request: ExplainRequest) -> Outputs:
    """One image's files; or, for no image, the index."""
    everything = workspace.table(request.manifest.table)
    unread = everything.filter(status="unreadable").select("path", "reason").sort("path").to_dicts()
    if not request.masks:
        raise InputError("no image could be read" + "".join(f"; {row['path']}: {row['reason']}" for row in unread[:3]))
    rows = everything.filter(USABLE).drop("mask_key", "mask_problem").with_row_index("position")
    rows = rows.join(workspace.tables(request.masks), on="row", maintain_order="left")
    files, images = dict[str, bytes](), list[dict[str, Any]]()
    for stem, row in zip(_stems(rows), rows.iter_rows(named=True), strict=True):
        if request.image in (None, row["position"]):
            panels = [_panel(workspace, request, study, row) for study in request.studies]
            if request.image is not None:
                title = row["path"] + f" (no lung outline: {row['mask_problem']})" * bool(row["mask_problem"])
                files = _figure_and_arrays(stem, title, panels)
            about = {name: row[name] for name in ("path", "frame", "mask_problem")}
            models = [_described(panel, request.options.fdr_threshold) for panel in panels]
            images.append(about | {"figure": f"{stem}.png", "arrays": f"{stem}.npz", "models": models})
    if request.image is None:
        index = {
            "schema_version": 1,
            "images": sorted(images, key=lambda image: image["figure"]),
            "unreadable": unread,
            "assumed": {study.model.name: study.model.assumptions for study in request.studies},
        }
        files = {INDEX_FILE: json.dumps(index, indent=1).encode()}
    return Outputs(files={name: workspace.put_blob(content) for name, content in files.items()})
