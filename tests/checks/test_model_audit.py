"""Auditing and explaining models in each form that people hand them over."""

import json
import pickle

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torchvision import transforms

import hilum
from hilum.cli import model_commands
from hilum.domain.model import Framing
from hilum.imaging.framing import frame_picture

from builders import audit, film, put, read_rows, run, write_rows
from toy_models import CORNER, IN_A_LUNG, PLAIN, SIDE, PatchModel, Wrapped, marked_films, save_onnx

CARD = PLAIN | {"classes": ["control", "case"]}


@pytest.fixture(scope="module")
def stamped(tmp_path_factory):
    return marked_films(tmp_path_factory.mktemp("stamped"), CORNER)


@pytest.fixture(scope="module")
def diseased(tmp_path_factory):
    return marked_films(tmp_path_factory.mktemp("diseased"), IN_A_LUNG, softness=5)


def checked(check, dataset, model, **options):
    return audit(dataset, checks=check, model=model, heatmap_budget=2500, **options)[0].checks[check]


def test_a_model_that_reads_a_stamp_fails_attention(stamped):
    report, _ = audit(stamped, checks="attention", model=PatchModel(**CORNER), model_card=CARD, heatmap_budget=2500)
    finding = report.checks["attention"]
    assert (report.verdict, finding.status) == ("fail", "fail")
    assert "this model" in report.headline
    assert finding.metrics["auc_lungs_removed"] == 1
    assert finding.metrics["reliance"] == pytest.approx(1, abs=0.01)
    assert finding.metrics["fdr"] == 1 > finding.metrics["fdr_chance"]
    assert {row["method"] for row in finding.methods if row["maps"]} >= {"grad_cam", "lime"}
    assert finding.agreement


def test_a_model_that_reads_the_lungs_passes_and_is_left_unchanged(diseased):
    module = PatchModel(**IN_A_LUNG).train()
    finding = checked("attention", diseased, module, model_card=CARD)
    assert (finding.status, finding.metrics["faithful"]) == ("pass", True)
    assert finding.metrics["auc_lungs_removed"] == pytest.approx(0.5, abs=0.1)
    assert module.training
    assert module.pool.weight.requires_grad


def test_a_model_without_skill_is_not_judged(diseased):
    finding = checked("attention", diseased, PatchModel(**CORNER), model_card=CARD, methods="grad_cam")
    assert finding.status == "not_assessed"
    assert "not clearly better than chance" in finding.summary


def test_onnx_gets_the_black_box_methods_and_the_report_says_so(diseased, tmp_path):
    finding = checked("attention", diseased, save_onnx(PatchModel(**IN_A_LUNG), tmp_path / "m.onnx", CARD))
    reasons = {row["method"]: row["reason"] for row in finding.methods}
    assert {name for name, reason in reasons.items() if reason is None} == {"lime"}
    assert reasons["rise"] == "--heatmap-budget is too small for 10 maps"
    assert reasons["grad_cam"] == "the model gives no gradients"
    assert any("No Grad-CAM" in note for note in finding.notes)


def test_several_models_stand_side_by_side_and_the_worst_decides(stamped, tmp_path):
    blind, cheat = (
        save_onnx(PatchModel(**p), tmp_path / n / "m.onnx", CARD) for n, p in (("a", IN_A_LUNG), ("b", CORNER))
    )
    finding = checked("attention", stamped, [blind, cheat], methods="lime")
    assert [(row["model"], row["status"]) for row in finding.models] == [
        ("a/m.onnx", "not_assessed"),
        ("b/m.onnx", "fail"),
    ]
    assert (finding.status, finding.metrics["model"]) == ("fail", "a/m.onnx")


def two(logit):
    return torch.cat([0 * logit, logit], 1)


FORMS = {
    "sigmoid": ({"after": torch.sigmoid}, {}, {}),
    "two logits": ({"after": two}, {}, {}),
    "softmax": ({"after": lambda x: two(x).softmax(1)}, {}, {}),
    "log softmax": ({"after": lambda x: two(x).log_softmax(1)}, {}, {}),
    "cases first": ({"after": lambda x: two(x).flip(1)}, {"classes": ["CASE", "control"]}, {}),
    "multi-label": (
        {"after": lambda x: torch.cat([x, 2 * x], 1)},
        {"classes": ["case", "hernia"], "multi_label": True},
        {},
    ),
    "no class names": ({}, {"classes": []}, {}),
    "a flat output": ({"after": lambda x: x[:, 0]}, {}, {}),
    "a fixed batch": ({}, {}, {"shape": (7, 3, SIDE, SIDE), "free_batch": False}),
    "one channel": ({"before": lambda x: x.repeat(1, 3, 1, 1)}, {}, {"shape": (2, 1, SIDE, SIDE)}),
    "channels last": ({"before": lambda x: x.permute(0, 3, 1, 2)}, {"size": None}, {"shape": (2, SIDE, SIDE, 3)}),
    "0 to 255": ({"before": lambda x: (x * 50 + 100) / 255}, {"white": 255, "mean": 100, "std": 50}, {}),
}


@pytest.fixture(scope="module")
def plain_metrics(stamped):
    return checked("performance", stamped, PatchModel(**CORNER), model_card=CARD).metrics


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_model_gives_the_same_figures(form, stamped, plain_metrics, tmp_path):
    wrapping, card, export = FORMS[form]
    path = save_onnx(Wrapped(PatchModel(**CORNER), **wrapping), tmp_path / "m.onnx", CARD | card, **export)
    metrics = checked("performance", stamped, path).metrics
    for name in ("auc", "accuracy", "f1", "balanced_accuracy", "brier"):
        assert metrics[name] == pytest.approx(plain_metrics[name], abs=1e-3)
    assert metrics["auc"] == 1


@pytest.mark.parametrize("suffix", [".safetensors", ".pt"])
def test_timm_weights_score_as_they_do_in_timm(suffix, stamped, tmp_path):
    torch.manual_seed(0)
    network, path = (
        timm.create_model("test_resnet", num_classes=2, zero_init_last=False).eval(),
        tmp_path / f"w{suffix}",
    )
    if suffix == ".pt":
        torch.save({"epoch": 3, "state_dict": {f"module.{k}": v for k, v in network.state_dict().items()}}, path)
    else:
        save_file(network.state_dict(), path)
    model_commands.explain(
        [str(stamped / "1.png")], tmp_path / "o", {"model": [f"test_resnet:{path}"], "methods": ["gradcam"]}
    )
    (explained,) = json.loads((tmp_path / "o/explanations.json").read_text())["images"][0]["models"]
    config = network.pretrained_cfg
    steps = [
        transforms.Resize(config["input_size"][1:]),
        transforms.ToTensor(),
        transforms.Normalize(config["mean"], config["std"]),
    ]
    with torch.no_grad():
        expected = network(transforms.Compose(steps)(Image.open(stamped / "1.png").convert("RGB"))[None]).softmax(1)[0]
    assert list(explained["probabilities"].values()) == pytest.approx(expected.tolist(), abs=1e-5)


def test_a_centre_crop_matches_torchvision(tmp_path):
    path = put(tmp_path, {"wide.png": film(0)[:190]}) / "wide.png"
    expected = transforms.CenterCrop(56)(transforms.Resize(64)(Image.open(path)))
    framed = frame_picture(hilum.read_image(path), Framing(size=56, fit="crop", crop_share=0.875))
    assert (framed[0] == np.asarray(expected)).all()


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickle_with_code_is_refused_and_not_run(stamped, tmp_path):
    (tmp_path / "m.pt").write_bytes(pickle.dumps(Trap(tmp_path / "ran"), 2))
    with pytest.raises(hilum.InputError, match="does not load as weights alone"):
        checked("performance", stamped, f"resnet18:{tmp_path / 'm.pt'}")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("network", "card", "message"),
    [
        (PatchModel(gain=0), CARD, "same output for every image"),
        (PatchModel(**CORNER), CARD | {"white": 10**6, "mean": -(10**6)}, "same output for every image"),
        (PatchModel(), {}, "preprocessing is not declared; give mean and std"),
        (PatchModel(), CARD | {"size": 32}, "gives size"),
        (PatchModel(), CARD | {"classes": ["a", "b", "c"]}, "has 1 output, but its card names 3"),
        (PatchModel(), CARD | {"colour": True}, "colour: no such option"),
        (PatchModel(), CARD | {"format_version": 3}, "newer Hilum"),
        (Wrapped(PatchModel(), after=two), PLAIN, "name the outputs under 'classes'"),
    ],
)
def test_a_model_that_cannot_work_is_stopped_with_the_reason(network, card, message, stamped, tmp_path):
    with pytest.raises(hilum.InputError, match=message):
        checked("performance", stamped, save_onnx(network, tmp_path / "m.onnx", card))


def test_only_the_test_split_is_judged(stamped, tmp_path):
    rows = [row | {"split": "test" if n < 30 else "train"} for n, row in enumerate(read_rows(stamped / "labels.csv"))]
    finding = checked(
        "performance", stamped, PatchModel(**CORNER), model_card=CARD, labels=write_rows(tmp_path / "l.csv", rows)
    )
    assert finding.metrics["images"] == 30
    assert {row["split"]: row["images"] for row in finding.splits} == {"train": 50, "held out": 30}


def test_explain_draws_a_figure_saves_the_arrays_and_reports_an_empty_map(diseased, tmp_path):
    model = save_onnx(PatchModel(**IN_A_LUNG), tmp_path / "m.onnx", CARD)
    flat = save_onnx(Wrapped(PatchModel(**CORNER), before=lambda x: (x - 0.3).relu()), tmp_path / "flat.onnx", CARD)
    images = [
        diseased / "1.png",
        put(tmp_path / "other", {"1.png": 5, "bad.png": b"\x89PNG"}) / "1.png",
        tmp_path / "other/bad.png",
    ]
    done = run(
        "explain",
        *images,
        "--model",
        model,
        "--model",
        flat,
        "--class",
        "case",
        "--samples",
        64,
        "--out",
        tmp_path / "o",
    )
    assert done.returncode == 0, done.stderr
    index = json.loads((tmp_path / "o/explanations.json").read_text())
    assert [row["path"] for row in index["unreadable"]] == ["bad.png"]
    assert len({image["figure"] for image in index["images"]}) == 2
    for image in index["images"]:
        assert Image.open(tmp_path / "o" / image["figure"]).width > 1000
        good, empty = (model["methods"] for model in image["models"])
        assert np.load(tmp_path / "o" / image["arrays"])[good["rise"]["array"]].shape == (SIDE, SIDE)
        assert (good["lime"]["valid"], good["grad_cam"]["valid"], empty["lime"]["valid"]) == (True, False, False)
    assert "invalid" in done.stdout


def test_explain_does_not_write_over_its_images(diseased, tmp_path):
    flags = {"model": [save_onnx(PatchModel(), tmp_path / "m.onnx", CARD)]}
    for image, out in ((diseased / "1.png", diseased), (diseased, diseased / "covid")):
        with pytest.raises(hilum.InputError, match="would overwrite"):
            model_commands.explain([str(image)], out, flags)


def test_overlapping_findings_need_a_multi_label_card(stamped, tmp_path):
    rows = [{"path": f"{n}.png", "Edema": n % 2, "Effusion": n % 2} for n in range(20)]
    options = {"labels": write_rows(tmp_path / "l.csv", rows), "model_card": PLAIN | {"classes": ["Edema", "Effusion"]}}
    network = Wrapped(PatchModel(**CORNER), after=lambda logit: torch.cat([logit, logit], 1))
    with pytest.raises(hilum.InputError, match="multi_label: true"):
        checked("performance", stamped, network, **options)
    options["model_card"]["multi_label"] = True
    assert [row["auc"] for row in checked("performance", stamped, network, **options).models] == [1, 1]
