"""Wherever a model brings YAML or JSON with it, a harmful one is refused with the reason."""

import json
from functools import reduce

import onnx
import pytest

import hilum
from hilum.classifier.steps import import_models
from hilum.domain.errors import InputError
from hilum.models.folder import CARD_KEY, SEEN_KEY, as_card, read_card

from builders import put
from toy_models import PLAIN, PatchModel, save_onnx, workspace

DEEP_JSON = '{"training": {"a": ' + "[" * 100_000 + "]" * 100_000 + "}}"
ALIASES = "training:\n  a0: &a0 [x, x]\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
SOUND = json.dumps(PLAIN | {"classes": ["control", "case"]})
ENSEMBLE = json.dumps({"classes": ["control", "case"], "members": ["members/1"]})


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return save_onnx(PatchModel(), tmp_path_factory.mktemp("model") / "m.onnx").read_bytes()


def with_metadata(exported, metadata):
    model = onnx.load_from_string(exported)
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()


def imported(location):
    return import_models((str(location),)).run(workspace()).models[0]


@pytest.mark.parametrize(
    ("name", "card", "message"),
    [
        ("m.json", DEEP_JSON, "nested past the limit"),
        ("m.yaml", DEEP_JSON, "nested past the limit"),
        ("m.yml", ALIASES, "counting its aliases in full"),
        ("m.yaml", "training: &a {again: *a}", "counting its aliases in full"),
        ("m.yaml", "#" * 2**21, "over the limit of 1 MiB"),
        ("m.yaml", "channels: [1]", "channels"),
        ("m.json", '{"channels": 1e999}', "channels"),
        ("m.yaml", "training: {a: !!binary /w==}", "not text or a number"),
    ],
    ids=range(8),
)
def test_a_card_beside_a_file(name, card, message, exported, tmp_path):
    with pytest.raises(InputError, match=message):
        imported(put(tmp_path, {"m.onnx": exported, name: card}) / "m.onnx")


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        (CARD_KEY, DEEP_JSON, "model.json is nested past the limit"),
        (CARD_KEY, ALIASES, "model.json is not valid JSON"),
        (SEEN_KEY, DEEP_JSON, "images.json is damaged"),
    ],
    ids=range(3),
)
def test_what_an_onnx_file_carries(key, text, message, exported, tmp_path):
    with pytest.raises(InputError, match=message):
        imported(put(tmp_path, {"m.onnx": with_metadata(exported, {CARD_KEY: SOUND, key: text})}) / "m.onnx")


@pytest.mark.parametrize("folder", ["", "members/1/"])
@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("model.json", DEEP_JSON, "model.json is nested past the limit"),
        ("model.json", json.dumps({"members": [f"members/{n + 1}" for n in range(21)]}), "over the limit of 20"),
        ("images.json", DEEP_JSON, "images.json is damaged"),
        ("images.json", '{"train": [1, 2]}', "images.json is damaged"),
        ("images.json", '{"train": [' + "1," * 2_000_000 + "1]}", "limit of 2,000,000 images"),
    ],
    ids=range(5),
)
def test_the_files_of_an_ensemble_and_of_its_members(folder, name, text, message, exported, tmp_path):
    put(tmp_path, {"model.json": ENSEMBLE, "members/1/model.json": SOUND, "members/1/model.onnx": exported})
    assert len(imported(tmp_path).members) == 1
    with pytest.raises(InputError, match=message) as refusal:
        imported(put(tmp_path, {folder + name: text}))
    assert tmp_path.name not in refusal.value.anonymous


def test_an_ensemble_whose_member_has_its_classes_in_another_order_is_refused(exported, tmp_path):
    member = json.dumps(PLAIN | {"classes": ["case", "control"]})
    put(tmp_path, {"model.json": ENSEMBLE, "members/1/model.json": member, "members/1/model.onnx": exported})
    with pytest.raises(InputError, match="another order"):
        imported(tmp_path)


@pytest.mark.parametrize("card", [DEEP_JSON, ALIASES], ids=range(2))
def test_a_card_given_as_an_option(card, exported, tmp_path):
    put(tmp_path, {"m.onnx": exported, "card.yaml": card, "data/a/1.png": 1})
    with pytest.raises(InputError, match="limit"):
        hilum.audit(tmp_path / "data", model=tmp_path / "m.onnx", model_card=tmp_path / "card.yaml")


@pytest.mark.parametrize("depth", [40, 5000])
def test_a_card_given_as_a_dict(depth, exported, tmp_path):
    put(tmp_path, {"m.onnx": exported, "data/a/1.png": 1})
    card = {"training": reduce(lambda inner, _: {"a": inner}, range(depth), {})}
    with pytest.raises(InputError, match="nested"):
        hilum.audit(tmp_path / "data", model=tmp_path / "m.onnx", model_card=card)


def test_the_card_of_the_longest_training_can_be_read(tmp_path):
    epochs = [{"epoch": n, "loss": 0.1234, "val_auc": 0.9876, "val_accuracy": 0.9876} for n in range(11_500)]
    written = as_card({"training": {"epochs": epochs}}, "card").model_dump_json(indent=1)
    assert len(read_card(put(tmp_path, {"model.json": written}) / "model.json").training["epochs"]) == 11_500
