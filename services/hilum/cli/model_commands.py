"""What the commands that make or explain a model do."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hilum.app.model_folder import check_model_folder, write_model
from hilum.app.out_folder import check_spares_images, write_outputs
from hilum.cli.jobs import Flags, backend, job_of
from hilum.cli.terminal import say
from hilum.domain.model import CARD_FILE, ONNX_FILE, ModelCard
from hilum.domain.remedy import as_done
from hilum.domain.specs import Job
from hilum.domain.wording import count, listing, percent
from hilum.engine.settings import load_settings
from hilum.models import pretrained
from hilum.report.explanation import INDEX_FILE


def _make_model(job: Job, out: Path, flags: Flags) -> tuple[ModelCard, list[str]]:
    check_model_folder(job, out)
    with backend(job, flags) as hilum:
        names = write_model(out, hilum.run(job))
    return ModelCard.model_validate_json((out / CARD_FILE).read_bytes()), names


def _say_without_lungs(record: dict[str, Any]) -> None:
    if sizes := record.get("without_lungs"):
        labels = listing(f"{size:,} '{label}'" for label, size in sizes.items())
        images = count(sum(sizes.values()), "image was", "images were")
        say(f"Warning: {images} left out, because no lungs could be outlined for cropping ({labels}).", "yellow")


def _say_remedy(card: ModelCard) -> None:
    if "weights_from" in card.training:
        say("Training and those figures use the weights of images.csv.")
    _say_without_lungs(card.training)
    if card.remedy:
        say(
            f"It learnt from pictures that were {as_done(card.remedy)}. Hilum does the same to every image that it "
            f"gives this model. {ONNX_FILE} does not, so outside Hilum you must do it first."
        )


def train(dataset: str, out: Path, flags: Flags) -> None:
    card, names = _make_model(job_of("train", [dataset], flags), out, flags)
    record = card.training
    snapshots = sum(name.endswith(f"/{CARD_FILE}") for name in names)
    validation = count(record["images"]["val"], "validation image")
    choice = f"Epoch {record['epoch']} of {len(record['epochs'])} was best on {validation}"
    if record.get("kept_as") == "last":  # a server of release 1 does not say
        choice = f"The last epoch is kept, since {validation} cannot tell which is best. On those"
    say(
        f"Trained {card.architecture} on {count(record['images']['train'], 'image')}. {choice}: AUC "
        f"{record['val_auc']:.2f}, accuracy {percent(record['val_accuracy'])}."
    )
    _say_remedy(card)
    if record["recipe"]["snapshots_above"] is not None:
        say(
            f"{count(snapshots, 'snapshot')} passed {percent(record['recipe']['snapshots_above'])}, in "
            f"{out / 'snapshots'}."
        )
    say(f"Model: {out}. To judge it: hilum audit DATASET --model {out} --out DIR")


def ensemble(models: Sequence[str], dataset: str, out: Path, flags: Flags) -> None:
    search = _make_model(job_of("ensemble", [dataset], flags | {"model": models}), out, flags)[0].training
    alone = max(candidate["val_accuracy"] for candidate in search["candidates"])
    say(f"Of {count(search['ensembles_tried'], 'ensemble')}, the best holds {listing(search['chosen'], most=20)}.")
    say(
        f"Its accuracy on {count(search['images']['val'], 'validation image')} is {percent(search['val_accuracy'])}, "
        f"and the best single model's {percent(alone)}. Choosing the best flatters both."
    )
    _say_without_lungs(search)
    if "test_accuracy" in search:
        say(
            f"On {count(search['images']['test'], 'test image')}, which had no say, it is "
            f"{percent(search['test_accuracy'])}."
        )
    say(f"Model: {out}. Accuracy against size: {out / 'search.png'}")


def explain(images: Sequence[str], out: Path, flags: Flags) -> None:
    job = job_of("explain", images, flags)
    check_spares_images(job, out)
    with backend(job, flags) as hilum:
        write_outputs(out, hilum.run(job))
    index = json.loads((out / INDEX_FILE).read_bytes())
    for row in index["unreadable"]:
        say(f"Unreadable: {row['path']}: {row['reason']}.", "yellow")
    for row in index.get("unscored", []):
        say(f"No score: {row['path']}: {row['reason']}.", "yellow")
    for image in index["images"]:
        if image.get("unfit"):
            say(f"Unfit for a prediction: {image['path']}: {image['unfit']}.", "yellow")
    for model, notes in index.get("assumed", {}).items():  # an older server sends none
        if notes:
            say(f"The card of {model} does not say so, but Hilum took it that {listing(notes)}.")
    gaps = {
        f"No {name} for {model['model']}: {method['reason']}.": None
        for image in index["images"]
        for model in image["models"]
        for name, method in model["methods"].items()
        if method["reason"]
    }
    for gap in gaps:
        say(gap, "yellow")
    say(f"Wrote figures and arrays for {count(len(index['images']), 'image')} to {out}; {INDEX_FILE} lists them.")


def list_models() -> None:
    folder = load_settings().models
    if not pretrained.weights_path(folder).exists():
        say(f"{pretrained.BACKBONE}: not downloaded; run 'hilum models pull'")
    for path in sorted(folder.glob("*.safetensors")):
        say(f"timm/{path.stem}: {path}")
    say("In the package: the networks for lungs (X-ray and CT), copies, content, marks and lines of text.")


def pull_models(architectures: Sequence[str]) -> None:
    folder = load_settings().models
    say(f"{pretrained.BACKBONE}: {pretrained.pull(folder)}")
    for architecture in architectures:
        from hilum.models.torch_runtime import threads

        with threads(1):
            from hilum.models.architectures import pull_architecture

            say(f"{architecture}: {pull_architecture(architecture, folder, download=True)}")
