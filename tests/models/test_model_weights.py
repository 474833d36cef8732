"""Weights as people save them give the answers of the network that they came from, or an error that names the keys."""

import argparse
import datetime
import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from torch import nn

import hilum
from hilum.attribution.steps import draw_one
from hilum.classifier.cards import completed
from hilum.classifier.steps import import_models, predict_one
from hilum.cli import model_commands
from hilum.domain.errors import InputError
from hilum.domain.heatmaps import METHODS
from hilum.imaging.framing import frame_picture
from hilum.models.folder import read_model
from hilum.models.loader import Loader
from hilum.models.placement import Placement
from hilum.models.weight_names import plain_name

from builders import put
from toy_models import films, save_onnx, workspace

CARD = {"size": 64, "mean": 0, "std": 1}


def with_statistics(network, channels=3):
    """Fresh weights answer nearly the same to every image, which would hide a mistake."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
            nn.init.ones_(module.weight)
    with torch.no_grad():
        network.train()(films(4)[:, :channels])
    return network.eval()


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return with_statistics(timm.create_model("test_resnet", num_classes=2))


def imported(location, card=CARD):
    return import_models((str(location),), card=card).run(workspace()).models[0]


def assert_answers_as(original, model, picture):
    """`original` takes pixels in 0..1 to probabilities."""
    with torch.no_grad():
        expected = original(torch.from_numpy(model.framing.pixels([frame_picture(picture, model.framing)])))[0]
    assert predict_one(workspace(), model, picture)[0] == pytest.approx(expected.tolist(), abs=2e-6)


@pytest.fixture(scope="module")
def picture(tmp_path_factory):
    return hilum.read_image(put(tmp_path_factory.mktemp("film"), {"film.png": 7}) / "film.png")


def saved(tmp_path, content, architecture="test_resnet"):
    torch.save(content, tmp_path / "weights.pt")
    return f"{architecture}:{tmp_path / 'weights.pt'}"


def under(prefix, state):
    return {prefix + name: value for name, value in state.items()}


def renamed(state, old, new):
    return {new + name.removeprefix(old) if name.startswith(old) else name: value for name, value in state.items()}


def other(state):
    return {name: value + 1 for name, value in state.items()}


TWO = torch.tensor([1.0, 3.0])
RECORDS = {
    "auc": np.float32(0.9),
    "history": np.arange(4.0),
    "args": argparse.Namespace(data=Path("films"), rate=0.1),
    "saved": datetime.datetime(2020, 1, 1),
    "torch": torch.__version__,
}
SAME_NETWORK = {
    "wrappers in any order": lambda state: under("_orig_mod.module.net._orig_mod.backbone.", state),
    "a wrapper inside": lambda state: renamed(state, "layer2.", "layer2.module."),
    "losses": lambda state: under("m.", state) | dict.fromkeys(["criterion.weight", "a.pos_weight", "ce.weight"], TWO),
    "metrics": lambda state: under("net.", state) | {"val_acc.tp": TWO, "layer1.total_ops": TWO, "steps_seen": TWO},
    "averaged weights": lambda state: under("module.", state) | {"n_averaged": torch.tensor(4)},
    "dropout before the classifier": lambda state: under("model.", renamed(state, "fc.", "fc.1.")),
    "one network under two names": lambda state: under("model.", state) | under("net.", state),
    "no counts of batches": lambda state: {k: v for k, v in state.items() if "num_batches" not in k},
    "scores and options": lambda state: {"state_dict": state} | RECORDS,
    "another key": lambda state: {"best": {"net": state}, "optimizer": {"state": {0: {"exp_avg": TWO}}}, "epoch": 2},
    "the usual key first": lambda state: {"state_dict": state, "state_dict_ema": other(state)},
}


@pytest.mark.parametrize("form", SAME_NETWORK)
def test_weights_answer_as_their_network_however_they_were_saved(form, network, picture, tmp_path):
    model = imported(saved(tmp_path, SAME_NETWORK[form](network.state_dict())))
    assert_answers_as(lambda pixels: network(pixels).softmax(1), model, picture)


def test_what_lies_beside_the_usual_key_is_named_if_it_might_be_part_of_the_model(network, tmp_path):
    state = network.state_dict()
    beside = {"ema": other(state), "temperature": torch.tensor(2.0), "loss": TWO[0], "callbacks": {"score": TWO[0]}}
    model = imported(saved(tmp_path, {"model": state} | beside), CARD | {"multi_label": False})
    assert model.assumed == ("its weights are those under 'model', without 'ema' and 'temperature'",)


def test_a_final_sigmoid_is_declared_or_the_softmax_in_its_place_is_said(network, picture, tmp_path):
    location = saved(tmp_path, renamed(network.state_dict(), "fc.", "fc.0."))
    assert "it ends in a softmax (for a sigmoid, set 'multi_label: true')" in imported(location).assumed
    model = imported(location, CARD | {"multi_label": True})
    assert_answers_as(lambda pixels: network(pixels).sigmoid(), model, picture)


def test_what_was_left_out_of_a_safetensors_file_is_said(network, tmp_path, capsys):
    save_file(under("net.", network.state_dict()) | {"seen": TWO}, tmp_path / "w.safetensors")
    flags = {"model": [f"test_resnet:{tmp_path / 'w.safetensors'}"], "model_card": CARD, "methods": ["vanilla"]}
    model_commands.explain([str(put(tmp_path, {"in/film.png": 1}) / "in/film.png")], tmp_path / "out", flags)
    index = json.loads((tmp_path / "out/explanations.json").read_text())
    assert "its answers do not depend on 'seen'" in index["assumed"]["w"]
    assert "'seen'" in capsys.readouterr().out


ANOTHER_NETWORK = {
    "'head.weight'": lambda state: under("backbone.", state) | {"head.weight": torch.ones(2, 2)},
    "'metric_fc.weight'": lambda state: under("backbone.", state) | {"metric_fc.weight": torch.ones(2, 2)},
    "'head.bias'": lambda state: {"encoder": state, "head": {"bias": TWO}},
    "'temperature'": lambda state: under("model.", state) | {"temperature": torch.tensor(2.0)},
    "'global_pool.p'": lambda state: state | {"global_pool.p": torch.tensor([3.0])},
    "'layer1.1.conv1.weight'": lambda state: state | {"layer1.1.conv1.weight": torch.ones(2, 2, 3, 3)},
    "'fc.2.weight'": lambda state: renamed(state, "fc.", "fc.0.") | {"fc.2.weight": torch.ones(2, 2)},
    "'mean'": lambda state: state | {"mean": TWO[:1]},
    "'op_threshs'": lambda state: state | {"op_threshs": TWO},
    "Missing: 'm.bn1.running_var'": lambda state: {f"m.{k}": v for k, v in state.items() if k != "bn1.running_var"},
    r"'bn1.bias: \[2\] for \[\d+\]'": lambda state: state | {"bn1.bias": TWO},
    "several different networks, under 'ema.' and 'net.'": lambda state: {"net": state, "ema": other(state)},
    "several different networks": lambda state: state | under("module.", other(state)),
    "holds no weights": lambda state: {"epoch": 3},
    r"it holds .*Linear": lambda state: {"state_dict": state, "head": nn.Linear(2, 2)},
    "over the limit of 2 GiB": lambda state: state | {"wide": torch.zeros(1).expand(2**20, 2**20)},
}


@pytest.mark.parametrize("message", ANOTHER_NETWORK)
def test_weights_that_might_answer_otherwise_are_refused_by_name(message, network, tmp_path):
    with pytest.raises(InputError, match=message):
        imported(saved(tmp_path, ANOTHER_NETWORK[message](network.state_dict())))


@pytest.mark.parametrize("card", [{}, {"mean": 0, "std": 1}, {"mean": [0.2, 0.3, 0.4], "std": 0.5}])
def test_a_wrapper_that_normalises_its_input_does_so_once(card, network, picture, tmp_path):
    mean, std = torch.tensor([0.2, 0.3, 0.4]).view(3, 1, 1), torch.full((3, 1, 1), 0.5)
    location = saved(tmp_path, under("net.", network.state_dict()) | {"mean": mean, "std": std})
    model = imported(location, {"size": 64} | card)
    assert_answers_as(lambda pixels: network((pixels - mean) / std).softmax(1), model, picture)


@pytest.mark.parametrize(("scale", "card", "message"), [(1, {"mean": 0.7}, "another mean"), (255, {}, "set 'white'")])
def test_a_saved_normalisation_that_the_card_contradicts_is_refused(scale, card, message, network, tmp_path):
    half = torch.tensor([0.5 * scale])
    with pytest.raises(InputError, match=message):
        imported(saved(tmp_path, network.state_dict() | {"normalize.mean": half, "normalize.std": half}), card)


def at_operating_points(logits, thresholds):
    """As TorchXRayVision documents it: 0, the threshold and 1 go to 0, 0.5 and 1, with straight lines between."""
    pairs = zip(logits[0].double().sigmoid().tolist(), thresholds.tolist(), strict=True)
    return torch.tensor([[0.5 if np.isnan(at) else np.interp(p, [0, at, 1], [0, 0.5, 1]) for p, at in pairs]])


def test_operating_points_are_applied_and_unnamed_outputs_are_not_explained(picture, tmp_path):
    torch.manual_seed(0)
    network = with_statistics(timm.create_model("test_resnet", num_classes=4, in_chans=1), channels=1)
    thresholds = torch.tensor([np.nan, 0.02, 0.2, 0.9])
    location = saved(tmp_path, under("model.", network.state_dict()) | {"op_threshs": thresholds})
    model = imported(location, CARD | {"classes": ["", None, "Edema", "Mass"]})
    assert_answers_as(lambda pixels: at_operating_points(network(pixels), thresholds), model, picture)
    assert model.card.likeliest(np.array([[0.5, 0.9, 0.1, 0.2]])) == [3]
    with pytest.raises(InputError, match="give size, mean and std"):
        imported(location, {})


def test_a_confident_network_with_operating_points_has_a_map(network, picture, tmp_path):
    state = network.state_dict() | {"fc.bias": torch.tensor([100.0, -100.0])}
    maps = []
    for extra in ({}, {"op_threshs": torch.tensor([0.1, 0.1])}):
        model = imported(saved(tmp_path, state | extra))
        maps.append(draw_one(workspace(), model, picture, METHODS["vanilla_gradients"], 0, 1, 0))
    assert maps[0].any()
    np.testing.assert_allclose(maps[1], maps[0], atol=1e-4 * maps[0].max())


def squeezenet_of_one_channel():
    network = torchvision.models.squeezenet1_1(num_classes=3)
    network.features[0] = nn.Conv2d(1, 64, 3, 2)
    return network


def mobilenet_with_a_wrapped_classifier():
    network = torchvision.models.mobilenet_v3_small(num_classes=3)
    network.classifier[3] = nn.Sequential(nn.Identity(), nn.Linear(1024, 3))
    return network


@pytest.mark.parametrize(
    ("architecture", "build"),
    [
        ("squeezenet1_1", squeezenet_of_one_channel),
        ("mobilenet_v3_small", mobilenet_with_a_wrapped_classifier),
        ("mnasnet0_5", lambda: torchvision.models.mnasnet0_5(num_classes=3)),
    ],
)
def test_torchvisions_networks_answer_as_they_do_there(architecture, build, picture, tmp_path):
    torch.manual_seed(0)
    network = with_statistics(build(), channels=1 if architecture == "squeezenet1_1" else 3)
    model = imported(saved(tmp_path, network.state_dict(), architecture))
    assert_answers_as(lambda pixels: network(pixels).softmax(1), model, picture)


def test_a_head_of_two_layers_is_not_taken_for_the_librarys_own(tmp_path):
    network = torchvision.models.mobilenet_v3_small()
    network.classifier = nn.Sequential(nn.Linear(576, 1024), nn.ReLU(), nn.Linear(1024, 2))
    with pytest.raises(InputError, match=r"Missing: 'classifier\.3\.weight'.*'classifier\.2\.weight'"):
        imported(saved(tmp_path, network.state_dict(), "mobilenet_v3_small"))


def test_the_names_of_an_old_densenet_are_understood():
    old = "module.densenet121.features.denseblock1.denselayer12.norm.1.weight"
    assert plain_name(old) == "densenet121.features.denseblock1.denselayer12.norm1.weight"


def test_a_folder_whose_two_files_disagree_is_not_explained(network, picture, tmp_path):
    save_onnx(network, tmp_path / "model.onnx")
    save_file(network.state_dict() | {"fc.bias": TWO}, tmp_path / "model.safetensors")
    (tmp_path / "model.json").write_text(json.dumps(CARD | {"architecture": "test_resnet"}))
    with pytest.raises(InputError, match="give different answers"):
        draw_one(workspace(), imported(tmp_path), picture, METHODS["grad_cam"], 0, 1, 0)


IMAGENET = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


def film_and_logits(location, folder):
    """The weights of the cases are invented, and their probabilities of 0, 0.5 or 1 would hide any mistake."""
    own = workspace()
    loader = Loader(own, Placement())
    model = completed(read_model(location, None, own.put_blob, pickles=True), loader)
    film = frame_picture(hilum.read_image(folder / "film.jpg"), model.framing)
    pixels = torch.from_numpy(model.framing.pixels([film]))
    return pixels, loader.single(model).outputs(pixels).float()


@torch.no_grad()
def test_the_wrapped_resnets_answer_as_torchvisions(real_data):
    folder, network = real_data / "cases/model-wrappers", torchvision.models.resnet18(num_classes=2)
    network.eval().load_state_dict(torch.load(folder / "plain.pt"))
    files = [*folder.glob("*.pt"), *folder.glob("*.ckpt")]
    assert len(files) == 7
    pixels, logits = zip(*(film_and_logits(f"resnet18:{file}", folder) for file in files), strict=True)
    torch.testing.assert_close(torch.cat(logits), network(IMAGENET(pixels[0])).expand(7, 2), rtol=1e-4, atol=0)


@torch.no_grad()
def test_torchvisions_efficientnet_answers_as_it_does_there(real_data):
    folder, network = real_data / "cases/model-torchvision", torchvision.models.efficientnet_b0(num_classes=2)
    network.eval().load_state_dict(torch.load(folder / "efficientnet_b0.pt"))
    pixels, logits = film_and_logits(f"efficientnet_b0:{folder / 'efficientnet_b0.pt'}", folder)
    torch.testing.assert_close(logits, network(IMAGENET(pixels)), rtol=1e-3, atol=0)


@pytest.mark.parametrize(
    ("name", "architecture", "stem"), [("densenet", "densenet121", "features.conv0"), ("resnet", "resnet50", "conv1")]
)
@torch.no_grad()
def test_torchxrayvisions_networks_answer_at_their_operating_points(name, architecture, stem, real_data):
    folder, network = real_data / "cases/model-xrv", torchvision.models.get_model(architecture, num_classes=4)
    network.set_submodule(stem, nn.Conv2d(1, 64, 7, 2, 3, bias=False))
    state = renamed(torch.load(folder / f"{name}.pt"), "model.", "")
    thresholds = state.pop("op_threshs")
    network.eval().load_state_dict(state)
    pixels, logits = film_and_logits(f"{architecture}:{folder / name}.pt", folder)
    plain = network((2 * pixels - 1) * 1024)
    # So far from its threshold, stretching a probability only shifts its logit.
    assert plain.abs().min() > 20
    shift = torch.where(plain < 0, -(2 * thresholds).log(), (2 * (1 - thresholds)).log())
    torch.testing.assert_close(logits, plain + shift, rtol=1e-3, atol=0)
