"""The files of `hilum explain`: a figure and the arrays for each image, and an index."""

import io
import json
from collections import Counter
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import polars as pl

from hilum.checks.content.reasons import why_unfit
from hilum.checks.shared.false_discovery import false_discovery_rates
from hilum.checks.shared.held_out import ModelStudy, probabilities_of
from hilum.classifier.content import Content
from hilum.domain.arrays import Array
from hilum.domain.catalogue import MEASURABLE, Catalogue
from hilum.domain.errors import InputError
from hilum.domain.heatmaps import METHODS, select_methods
from hilum.domain.model import NO_SCORE
from hilum.domain.specs import ExplainSpec
from hilum.domain.values import Outputs, Table
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.imaging.framing import frame_masks
from hilum.ingestion.measures import Framed
from hilum.report.heatmap_grid import Panel, draw_grid

INDEX_FILE = "explanations.json"
_EMPTY = "the map is all zero, and so invalid"


@step("orchestrator", "Running the model")
def choose_classes(workspace: Workspace, study: ModelStudy, wanted: str | None) -> Table:
    """The class that was asked for, by name or number, or else each image's likeliest."""
    explained = study.model.card.likeliest(probabilities_of(workspace, study))
    if wanted is not None:
        explained[:] = study.model.class_number(wanted)
    return workspace.put_table(workspace.table(study.rows).select(*MEASURABLE, explained=explained))


def _stems(rows: pl.DataFrame) -> list[str]:
    """The files' own stems, numbered where they repeat."""
    frames = Counter(rows.select("dataset", "path").rows())
    stems = [
        PurePosixPath(path).stem + (f"_{frame:04d}" if frames[dataset, path] > 1 else "")
        for dataset, path, frame in rows.select("dataset", "path", "frame").rows()
    ]
    repeats = Counter(map(str.casefold, stems))
    return [f"{stem}~{number}" if repeats[stem.casefold()] > 1 else stem for number, stem in enumerate(stems, 1)]


def _explained_rows(workspace: Workspace, catalogue: Catalogue, options: ExplainSpec) -> pl.DataFrame:
    """With each one's `position`, and why it is `unfit` if `content` would drop it."""
    rows = workspace.table(catalogue.usable_rows).with_row_index("position")
    if "cropping" in catalogue.labelling.remedy.in_pixels:  # only whole pictures can be screened
        return rows.with_columns(unfit=None)
    seen = pl.DataFrame(Content().read(workspace, rows)).hstack(rows.select("width", "height"))
    return rows.with_columns(unfit=why_unfit(seen, options.modality))


def _map_of(workspace: Workspace, study: ModelStudy, method: str, image: int) -> Array:
    """All of a method's blobs but the last are equally long."""
    blobs = study.maps[method]
    part, place = divmod(image, len(workspace.arrays(blobs[0])["maps"]))
    return workspace.arrays(blobs[part])["maps"][place]


def _panel(workspace: Workspace, options: ExplainSpec, study: ModelStudy, row: dict[str, Any]) -> Panel:
    framing, image = study.model.framing, row["position"]
    explained = int(workspace.table(study.explained or study.rows)["explained"][image])
    maps = {name: _map_of(workspace, study, name, image) for name in study.maps}
    reasons = {
        m.name: m.obstacle(study.model) or (None if np.ptp(maps[m.name]) else _EMPTY)
        for m in select_methods(options.methods)
    }
    lungs = frame_masks(workspace.masks([row["mask"]]), [(row["width"], row["height"])], framing)[0]
    return Panel(
        model=study.model.name,
        explained=study.model.card.classes[explained],
        probabilities=dict(
            zip(study.model.card.classes, probabilities_of(workspace, study)[image].tolist(), strict=True)
        ),
        pixels=Framed(framing=framing).pixels(workspace, workspace.table(study.rows)[image])[0],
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


@step("orchestrator", "Drawing figures")
def draw_figure(
    workspace: Workspace, catalogue: Catalogue, options: ExplainSpec, studies: list[ModelStudy], image: int
) -> Outputs:
    """One image's figure and arrays."""
    rows = _explained_rows(workspace, catalogue, options)
    row = rows.row(image, named=True)
    panels = [_panel(workspace, options, study, row) for study in studies]
    arrays: dict[str, Array] = {}
    for panel in panels:
        arrays |= {f"{panel.model}/{name}": values for name, values in panel.maps.items()}
        arrays[f"{panel.model}/input"] = panel.pixels
        if panel.lungs is not None:
            arrays[f"{panel.model}/lungs"] = panel.lungs
    npz = io.BytesIO()
    np.savez_compressed(npz, allow_pickle=False, **arrays)
    title = f"{row['path']} (no lung outline: {row['mask_problem']})" if row["mask_problem"] else row["path"]
    if row["unfit"]:
        title = f"{row['path']} is unfit for a prediction: {row['unfit']}"
    stem = _stems(rows)[image]
    files = {f"{stem}.png": draw_grid(title, panels), f"{stem}.npz": npz.getvalue()}
    return Outputs(files={name: workspace.put_blob(content) for name, content in files.items()})


@step("orchestrator", "Drawing figures")
def write_index(workspace: Workspace, catalogue: Catalogue, options: ExplainSpec, studies: list[ModelStudy]) -> Outputs:
    unread = workspace.table(catalogue.table).filter(status="unreadable").select("path", "reason").sort("path")
    if not catalogue.usable:
        raise InputError("no image could be read" + "".join(f"; {path}: {why}" for path, why in unread.head(3).rows()))
    rows = _explained_rows(workspace, catalogue, options)
    images: list[dict[str, Any]] = []
    for stem, row in zip(_stems(rows), rows.iter_rows(named=True), strict=True):
        about = {name: row[name] for name in ("path", "frame", "mask_problem", "unfit")}
        models = [_described(_panel(workspace, options, study, row), options.fdr_threshold) for study in studies]
        images.append(about | {"figure": f"{stem}.png", "arrays": f"{stem}.npz", "models": models})
    unscored = workspace.table(catalogue.table).filter(reason=NO_SCORE).select("path", "frame", "reason")
    index = {
        "schema_version": 1,
        "images": sorted(images, key=lambda image: image["figure"]),
        "unreadable": unread.to_dicts(),
        "unscored": unscored.sort("path", "frame").to_dicts(),
        "assumed": {study.model.name: study.model.assumptions for study in studies},
    }
    return Outputs(files={INDEX_FILE: workspace.put_blob(json.dumps(index, indent=1).encode())})
