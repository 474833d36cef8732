"""Hashes that tie a report to its data, models and settings. docs/evidence.md says how each is made."""

import hashlib
import json

import polars as pl

from hilum.checks.context import Context
from hilum.checks.registry import WholePolicy
from hilum.domain.catalogue import USABLE
from hilum.domain.dossier import Hash
from hilum.domain.evidence import Grid
from hilum.domain.model import Model
from hilum.ingestion.predictions import Scores

_PLACES_AND_NAMES = {"model", "model_card", "predictions", "against", "collections", "history", "anonymous"}
_TITLES = {
    "images": "The images",
    "labels": "Their labels, splits and patients",
    "settings": "The settings and the policy",
    "card": "classes and preprocessing",
    "weights": "weights",
    "onnx": "ONNX file",
    "scores": "scores",
}


def _sha256(content: bytes | str) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def _of_table(table: pl.DataFrame) -> str:
    """Whatever the order of its rows."""
    return _sha256(table.sort(table.columns).write_csv(include_header=False))


def _of_model(context: Context, model: Model) -> list[Hash]:
    hashes = []
    for number, leaf in enumerate(model.leaves, 1):
        name = f"{model.name}, member {number}" if model.members else model.name
        if leaf.weights or not leaf.onnx:
            weights = _sha256(context.workspace.blob(leaf.weights)) if leaf.weights else None
            hashes.append(Hash(kind="weights", model=name, sha256=weights))
        if leaf.onnx:
            hashes.append(Hash(kind="onnx", model=name, sha256=_sha256(context.workspace.blob(leaf.onnx))))
        hashes.append(Hash(kind="card", model=name, sha256=_sha256(leaf.card.model_dump_json(exclude={"training"}))))
    return hashes


def take_hashes(context: Context, models: list[Model], tables: list[Scores]) -> list[Hash]:
    rows = context.rows.filter(USABLE)
    # A patient's serial number means nothing, so each is named by the first of their images.
    patient = pl.when(pl.col("patient").is_not_null()).then(pl.col("image_id").min().over("patient"))
    findings = [target.column for target in context.catalogue.labelling.targets]
    settings = context.options.model_dump(mode="json", exclude=_PLACES_AND_NAMES)
    settings["policy"] = WholePolicy(**context.policy.model_dump()).model_dump(mode="json")
    hashes = [
        Hash(kind="images", sha256=_of_table(rows.select("image_id"))),
        Hash(kind="labels", sha256=_of_table(rows.select("image_id", "label", *findings, "split", patient=patient))),
        Hash(kind="settings", sha256=_sha256(json.dumps(settings, sort_keys=True))),
    ]
    for model in models:
        hashes += _of_model(context, model)
    for table in tables:
        scores = context.workspace.table(table.table)
        scores = scores.with_columns(row=context.rows["image_id"][scores["row"]])
        hashes.append(Hash(kind="scores", model=table.name, sha256=_of_table(scores)))
    return hashes


def hashes_table(hashes: list[Hash]) -> Grid:
    return Grid(
        title="Hashes",
        caption="Two reports with the same hash had the same input there, wherever its files lay.",
        columns=["Of", "SHA-256"],
        rows=[
            [
                f"{each.model}: {_TITLES[each.kind]}" if each.model else _TITLES[each.kind],
                each.sha256 or "None: Hilum was given no file of it",
            ]
            for each in hashes
        ],
    )
