"""Training, ensembles, comparisons and the paper profile."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import hilum
from hilum.app.embedded import embedded
from hilum.app.options.building import build_job
from hilum.classifier.training.run import Epoch, Run
from hilum.cli import commands, model_commands
from hilum.domain.recipe import PRESETS
from hilum.models.architectures import build_network

from builders import audit, put, read_rows, run, write_rows
from toy_models import CORNER, IN_A_LUNG, marked_films

TINY = {"arch": "test_resnet", "from_scratch": True, "size": 48, "batch_size": 8}
WIDE_CORNER = {"rows": slice(0, 12), "columns": slice(0, 12)}


@pytest.fixture(scope="module")
def stamped(tmp_path_factory):
    return marked_films(tmp_path_factory.mktemp("stamped"), WIDE_CORNER, 160)


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    folder = marked_films(tmp_path_factory.mktemp("few"), CORNER, 12)
    rows = [row | {"split": "train" if n < 8 else "val"} for n, row in enumerate(read_rows(folder / "labels.csv"))]
    write_rows(folder / "labels.csv", rows)
    return folder


def train(dataset, out, **options):
    model_commands.train(str(dataset), out, options)
    return json.loads((out / "model.json").read_text())


@pytest.fixture(scope="module")
def trained(stamped, tmp_path_factory, weights):
    out = tmp_path_factory.mktemp("models") / "stamp"
    train(stamped, out, size=64, epochs=3, snapshots_above=0)
    return out


def test_a_model_trained_on_a_stamp_fails_as_a_folder_and_as_a_bare_onnx_file(stamped, trained, tmp_path):
    for model in (trained, shutil.copy(trained / "model.onnx", tmp_path / "bare.onnx")):
        checks = audit(stamped, checks="attention", model=model, heatmap_budget=300, methods="gradcam,lime")[0].checks
        assert checks["attention"].status == "fail"
        assert checks["performance"].metrics["images"] == 32  # the fifth that training never saw
        assert checks["performance"].metrics["auc"] > 0.95


def test_an_ensemble_of_snapshots_is_a_model_without_grad_cam(stamped, trained, tmp_path):
    snapshots = sorted((trained / "snapshots").iterdir())
    model_commands.ensemble(list(map(str, snapshots)), str(stamped), tmp_path / "e", {})
    search = json.loads((tmp_path / "e/model.json").read_text())["training"]
    assert (search["ensembles_tried"], search["images"]) == (7, {"val": 16, "test": 32})
    assert search["val_accuracy"] >= max(candidate["val_accuracy"] for candidate in search["candidates"])
    assert (tmp_path / "e/search.png").stat().st_size > 5000

    card = json.loads((tmp_path / "e/model.json").read_text()) | {"members": ["members/1", "members/2"]}
    put(tmp_path / "pair", {"model.json": json.dumps(card)})
    for number in (1, 2):
        shutil.copytree(snapshots[number], tmp_path / f"pair/members/{number}")
    flags = {
        "model": [tmp_path / "pair", *snapshots[1:]],
        "methods": ["grad_cam", "vanilla"],
        "explained_class": "case",
    }
    model_commands.explain([str(stamped / "1.png")], tmp_path / "o", flags)
    pair, *members = json.loads((tmp_path / "o/explanations.json").read_text())["images"][0]["models"]
    assert pair["probabilities"]["case"] == pytest.approx(np.mean([m["probabilities"]["case"] for m in members]))
    assert pair["methods"]["grad_cam"]["reason"] == "it is undefined for an ensemble"
    assert pair["methods"]["vanilla_gradients"]["valid"]


@pytest.mark.parametrize(
    "options",
    [
        {"preset": "catala", "batch_size": 4},
        {"preset": "palatnik-densenet169", "size": 48},
        {"preset": "palatnik-efficientnet"},
        {"arch": "vit_tiny_patch16_224"},
        {"preset": "silva", "learning_rate": 1e-3, "size": 48},
    ],
    ids=lambda options: next(iter(options.values())),
)
def test_each_architecture_trains_exports_and_explains(options, few, tmp_path):
    card = train(few, tmp_path / "m", **{"from_scratch": True, "size": 64, "epochs": 1, "snapshots_above": 1} | options)
    assert card["classes"] == ["control", "case"]
    flags = {"model": [tmp_path / "m"], "methods": ["grad_cam", "vanilla", "lime"], "samples": 2}
    drawn = set()
    for name in card["classes"]:  # Grad-CAM may rightly find nothing for one of them
        model_commands.explain([str(few / "1.png")], tmp_path / name, flags | {"explained_class": name})
        drawn |= {key for key, values in np.load(tmp_path / name / "1.npz").items() if np.ptp(values.astype(float))}
    assert drawn >= {"m/grad_cam", "m/vanilla_gradients", "m/lime"}
    if options.get("preset") == "catala":
        start = build_network("vgg16", "pooled64", 2, (64, 64)).state_dict()
        learnt = load_file(tmp_path / "m/model.safetensors")
        assert learnt["head.0.weight"].shape == (64, 512)
        changed = {name for name in start if name.startswith("body") and not torch.equal(start[name], learnt[name])}
        assert {name.rpartition(".")[0] for name in changed} == {"body.features.26", "body.features.28"}


def ever_worse(run, loss):
    return Epoch(epoch=run.trainer.epoch, loss=loss, val_auc=1 / run.trainer.epoch, val_accuracy=0.5)


@pytest.mark.parametrize(("preset", "kept_epoch"), [("default", 4), ("silva", 1)])
def test_interrupted_training_resumes_to_the_same_weights(few, store, tmp_path, monkeypatch, preset, kept_epoch):
    monkeypatch.setattr(Run, "_validate", ever_worse)
    job, reported = build_job("train", [few], TINY | {"epochs": 4, "preset": preset}), []

    def stop_halfway(title, done, total):
        if title == "Training" and total == 4 and done == 2:
            raise KeyboardInterrupt

    with embedded(stop_halfway) as running, pytest.raises(KeyboardInterrupt):
        list(running.run(job))
    with embedded(lambda *stage: reported.append(stage)) as running:
        resumed = dict(running.run(job))
    assert [done for title, done, total in reported if (title, total) == ("Training", 4)] == [2, 3]
    assert json.loads(resumed["model.json"])["training"]["epoch"] == kept_epoch
    monkeypatch.setenv("HILUM_STORE", str(tmp_path))
    with embedded() as running:
        assert dict(running.run(job))["model.safetensors"] == resumed["model.safetensors"]


@pytest.mark.parametrize(
    ("validated", "preset", "epoch", "kept_as", "said"),
    [
        (49, "default", 3, "last", "49 validation images cannot tell which is best"),
        (50, "default", 1, "best", "Epoch 1 of 3 was best on 50"),
        (10, "silva", 1, "best", "Epoch 1 of 3 was best on 10"),
    ],
)
def test_few_validation_images_do_not_choose_the_epoch(
    stamped, store, tmp_path, monkeypatch, capsys, validated, preset, epoch, kept_as, said
):
    monkeypatch.setattr(Run, "_validate", ever_worse)
    splits = ["train"] * 8 + ["val"] * validated
    rows = [row | {"split": (splits + ["test"] * 160)[n]} for n, row in enumerate(read_rows(stamped / "labels.csv"))]
    options = TINY | {"labels": [write_rows(tmp_path / "l.csv", rows)], "epochs": 3, "snapshots_above": 0}
    record = train(stamped, tmp_path / "m", preset=preset, **options)["training"]
    assert (record["epoch"], record["kept_as"]) == (epoch, kept_as)
    assert said in " ".join(capsys.readouterr().out.split())

    model, snapshot = tmp_path / "m", tmp_path / f"m/snapshots/epoch-00{epoch}"
    assert (model / "model.safetensors").read_bytes() == (snapshot / "model.safetensors").read_bytes()
    for folder, claimed in ((model, kept_as), (snapshot, "Say how it was chosen")):
        report = hilum.audit(stamped, labels=options["labels"], checks="performance", model=folder)
        assert claimed in report.evidence.claim[25].where


def test_findings_that_overlap_train_a_multi_label_model(few, tmp_path):
    rows = [
        {"path": f"{n}.png", "Edema": n % 2, "Pneumonia": n % 3 % 2, "split": "train" if n < 8 else "val"}
        for n in range(12)
    ]
    put(tmp_path / "m", {"model.json": "{}", "members/1/model.onnx": "of an earlier model", "notes.txt": "mine"})
    card = train(few, tmp_path / "m", labels=[write_rows(tmp_path / "l.csv", rows)], epochs=1, **TINY)
    assert (card["classes"], card["multi_label"]) == (["Edema", "Pneumonia"], True)
    assert ((tmp_path / "m/members/1").exists(), (tmp_path / "m/notes.txt").exists()) == (False, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arch": "resnet19"}, "no architecture 'resnet19'; it has"),
        ({"arch": "hf-hub:someone/model"}, "no architecture"),
        ({"preset": "best"}, f"no preset 'best'; there are {next(iter(PRESETS))}"),
        (TINY | {"where": ["label=case"]}, "at least two classes"),
    ],
)
def test_training_that_cannot_work_says_why(options, message, few, tmp_path):
    with pytest.raises(hilum.InputError, match=message):
        train(few, tmp_path / "m", **options)


@pytest.fixture(scope="module")
def hospitals(tmp_path_factory, weights):
    """Each marks its cases in another place, and they share ten films."""
    root = tmp_path_factory.mktemp("hospitals")
    north, south = marked_films(root / "north", WIDE_CORNER, 70), marked_films(root / "south", IN_A_LUNG, 70, first=60)
    rows = [
        row | {"label": {"case": "ill", "control": "control"}[row["label"]]} for row in read_rows(south / "labels.csv")
    ]
    write_rows(south / "labels.csv", rows)
    return north, south


def test_compare_shows_the_drop_and_what_fine_tuning_wins_back(hospitals, tmp_path):
    with pytest.raises(hilum.InputError, match="--class-map"):
        commands.audit("compare", list(map(str, hospitals)), tmp_path, {})
    assert run("compare", *hospitals, "--class-map", "ill=case", "--out", tmp_path).returncode == 1
    finding = json.loads((tmp_path / "report.json").read_text())["checks"]["external"]
    cells = {(cell["source"], cell["target"]): cell for cell in finding["matrix"]}
    assert (finding["status"], finding["metrics"]["shared_images"] >= 16) == ("fail", True)
    assert cells["north", "north"]["images"] == 70 - finding["metrics"]["shared_images"] / 2
    assert cells["north", "north"]["balanced_accuracy"] > 0.9 > 0.7 > cells["north", "south"]["balanced_accuracy"]
    curve = {
        p["share"]: p["balanced_accuracy"]
        for p in finding["fine_tuning"]
        if (p["source"], p["target"]) == ("north", "south")
    }
    assert curve[0] == cells["north", "south"]["balanced_accuracy"] < curve[1] - 0.1


def test_the_paper_profile_trains_the_networks_of_a_comparison(hospitals, monkeypatch):
    monkeypatch.setattr("hilum.checks.external.transfer.SHARES", (1.0,))
    monkeypatch.setattr("hilum.checks.external.check.SHARES", (1.0,))
    options = TINY | {"size": 32, "epochs": 1, "batch_size": 64, "learning_rate": 0.01, "class_map": ["ill=case"]}
    finding = audit(*hospitals, checks="external", profile="paper", **options)[0].checks["external"]
    assert len(finding.matrix) == 4
    assert {point["source"] for point in finding.fine_tuning} == {None, "north", "south"}
    assert any("test_resnet trained for 1 epoch" in note for note in finding.notes)


def test_the_paper_profile_says_how_long_its_occlusion_curves_take(hospitals, tmp_path, capsys):
    commands.audit(
        "audit",
        [str(hospitals[0])],
        tmp_path,
        TINY | {"profile": "paper", "checks": "occlusion", "size": 32, "epochs": 1, "batch_size": 64},
    )
    assert "Training 16 test_resnet networks on the CPU should take about" in capsys.readouterr().out
    finding = json.loads((tmp_path / "report.json").read_text())["checks"]["occlusion"]
    assert (len(finding["expansion"]), len(finding["exclusion"])) == (7, 6)
    assert "test_resnet" in finding["notes"][0]
