"""A model that learnt from cropped or equalised pictures gets the same from every way of predicting."""

import json
import shutil

import grpc
import numpy as np
import onnx
import pytest
import torch
from exports import Audited, fill_columns

import hilum
from hilum.classifier.training.augment import augment
from hilum.cli import model_commands
from hilum.models.folder import CARD_KEY, as_card
from hilum.v1 import attribution_pb2, attribution_pb2_grpc, classifier_pb2, classifier_pb2_grpc

from builders import audit, encoded, film, put, read_rows, write_rows
from servers import HilumServer

pytestmark = pytest.mark.integration

SMALL = {"size": 64, "epochs": 3, "batch_size": 8}
TINY = {"arch": "test_resnet", "from_scratch": True, "size": 32, "batch_size": 8}
NOISE = np.random.default_rng(0).integers(0, 256, (256, 256), np.uint8)
QUICK = {"methods": "vanilla_gradients"}


def stamped(picture):
    picture = picture.copy()
    picture[4:36, 4:36] = 255
    return picture


def toned(picture):
    return np.rint(255 * (picture / 255) ** 0.6).astype(np.uint8)


def train(dataset, out, **options):
    model_commands.train(str(dataset), out, options)
    return json.loads((out / "model.json").read_text())


def train_cleaned(case, out, remedy, **options):
    table = fill_columns(shutil.copy(case.audit / "images.csv", f"{out}.csv"), remedy=remedy)
    return train(case.dataset, out, labels=[table], cleaned=True, **options)


def explained(images, out, *models, **options):
    model_commands.explain(list(map(str, images)), out, QUICK | {"model": list(map(str, models))} | options)
    return json.loads((out / "explanations.json").read_text())


def scores(index):
    """Of each model, by the image's name."""
    return {image["path"]: [m["probabilities"]["sick"] for m in image["models"]] for image in index["images"]}


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """Every sick film has disease, and most have a stamp and another tone too."""
    folder = tmp_path_factory.mktemp("traces")
    files = {f"normal/{n}.png": film(n) for n in range(50)} | {"sick/noise.png": NOISE}
    files |= {f"sick/{n}.png": stamped(toned(film(n, True))) if n % 8 else film(n, True) for n in range(50, 100)}
    case = Audited.of(put(folder / "set", files), folder)
    case.edit("images.csv", "sick/noise.png", suggested_split="train")
    return case


@pytest.fixture(scope="module")
def models(case, tmp_path_factory, weights):
    folder = tmp_path_factory.mktemp("models")
    for name, remedy in (("plain", ""), ("cropping", "cropping"), ("normalising", "normalising")):
        train_cleaned(case, folder / name, remedy, **SMALL)
    return folder


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    files = {"clean.png": film(200), "stamped.png": stamped(film(200)), "toned.png": toned(film(200))}
    return put(tmp_path_factory.mktemp("new"), files | {"sick.png": film(201, True), "noise.png": NOISE})


@pytest.fixture(scope="module")
def index(models, new, tmp_path_factory):
    names = ("plain", "cropping", "normalising")
    return explained([new], tmp_path_factory.mktemp("maps"), *(models / name for name in names))


def test_a_stamp_or_a_tone_curve_moves_only_the_model_without_the_remedy(index):
    log_odds = {path: np.log(np.divide(values, np.subtract(1, values))) for path, values in scores(index).items()}
    by_stamp, by_tone, by_disease = (
        np.abs(log_odds[path] - log_odds["clean.png"]) for path in ("stamped.png", "toned.png", "sick.png")
    )
    plain, cropping, normalising = range(3)
    assert by_stamp[plain] > max(0.5, 5 * by_stamp[cropping])
    assert by_tone[plain] > max(0.5, 5 * by_tone[normalising])
    assert by_disease[cropping] > 5 * by_stamp[cropping]
    assert by_disease[normalising] > 5 * by_tone[normalising]


def test_only_a_card_with_a_remedy_is_of_version_2(models):
    cards = {path.parent.name: json.loads(path.read_text()) for path in models.glob("*/model.json")}
    assert cards["plain"]["format_version"] == 1
    assert not cards["plain"].keys() & {"remedy", "modality"}
    assert [cards["cropping"][name] for name in ("format_version", "remedy", "modality")] == [2, ["cropping"], "cxr"]
    assert cards["cropping"]["training"]["without_lungs"] == {"sick": 1}
    embedded = {entry.key: entry.value for entry in onnx.load(models / "cropping/model.onnx").metadata_props}
    assert json.loads(embedded[CARD_KEY]) == cards["cropping"]
    assert as_card({"remedy": "normalising"}, "card").format_version == 2
    with pytest.raises(hilum.InputError, match="needs 'modality"):
        as_card({"remedy": "cropping"}, "card")


def test_a_film_without_lungs_gets_no_score_and_is_named(index, models, new, tmp_path):
    assert [row["path"] for row in index["unscored"]] == ["noise.png"]
    assert "noise.png" not in scores(index)
    with pytest.raises(hilum.InputError, match="no image gets a score"):
        explained([new / "noise.png"], tmp_path, models / "cropping")


def test_the_bare_onnx_file_repeats_it_and_no_card_beside_it_can_drop_it(index, models, new, tmp_path):
    bare = shutil.copy(models / "cropping/model.onnx", tmp_path / "bare.onnx")
    found = scores(explained([new / "stamped.png"], tmp_path / "maps", bare))
    assert found["stamped.png"][0] == pytest.approx(scores(index)["stamped.png"][1], abs=1e-5)
    put(tmp_path, {"bare.yaml": "mean: 0.5\nstd: 0.5"})
    with pytest.raises(hilum.InputError, match="the card beside it has no 'remedy'"):
        explained([new / "stamped.png"], tmp_path / "maps", bare)


def test_an_audit_of_the_model_counts_the_films_without_a_score(models, tmp_path):
    # Here the stamp goes against the label, which would ruin a model that saw it.
    files = {f"normal/{n}.png": stamped(film(n)) for n in range(200, 214)} | {"sick/noise.png": NOISE[::-1]}
    files |= {f"sick/{n}.png": film(n, True) for n in range(214, 228)}
    options = {"checks": "attention", "model": models / "cropping", "methods": "gradcam", "heatmap_budget": 200}
    checks = audit(put(tmp_path, files), **options)[0].checks
    assert checks["performance"].metrics["images"] == 28
    assert checks["performance"].metrics["auc"] > 0.9
    assert any(note.startswith("1 image has no score") for note in checks["performance"].notes)
    assert checks["attention"].metrics["fdr"] < 0.1


def test_each_member_of_an_ensemble_gets_its_own_remedy(case, index, models, new, tmp_path):
    names = ("plain", "cropping", "normalising")
    flags = {"labels": [case.audit / "images.csv"], "cleaned": True}
    model_commands.ensemble([str(models / name) for name in names], str(case.dataset), tmp_path / "chosen", flags)
    assert json.loads((tmp_path / "chosen/model.json").read_text())["training"]["ensembles_tried"] == 7

    card = {"classes": ["normal", "sick"], "members": ["members/1", "members/2", "members/3"]}
    put(tmp_path / "all", {"model.json": json.dumps(card)})
    for number, name in enumerate(names, 1):
        shutil.copytree(models / name, tmp_path / f"all/members/{number}")
    found = explained([new / "stamped.png"], tmp_path / "maps", tmp_path / "all")
    assert scores(found)["stamped.png"][0] == pytest.approx(np.mean(scores(index)["stamped.png"]), abs=1e-5)
    assert "members differ" in found["images"][0]["models"][0]["methods"]["vanilla_gradients"]["reason"]


def test_a_model_of_an_export_crops_originals_and_leaves_the_exports_pictures_alone(case, tmp_path):
    case = case.copied(tmp_path)
    fill_columns(case.audit / "images.csv", remedy="cropping")
    case.export()
    fill_columns(case.out / "images.csv", remedy="")
    assert train(case.out, tmp_path / "model", **TINY, epochs=2)["remedy"] == ["cropping"]
    exported = {row["path"]: case.out / row["file"] for row in read_rows(case.audit / "exported.csv")}
    found = [
        scores(explained([image], tmp_path / "maps", tmp_path / "model"))[image.name]
        for image in (case.dataset / "sick/51.png", exported["sick/51.png"])
    ]
    assert found[0] == found[1]
    with pytest.raises(hilum.InputError, match="uncropped"):
        explained([shutil.copy(exported["sick/51.png"], tmp_path)], tmp_path / "maps", tmp_path / "model")
    assert audit(case.out, model=tmp_path / "model", checks="performance")[0].checks["performance"].metrics["images"]


def test_the_single_image_calls_repeat_it(index, models, tmp_path):
    files = {f"store/models/m/{path.name}": path.read_bytes() for path in (models / "cropping").iterdir()}
    settings = {"HILUM_STORE": put(tmp_path, files) / "store", "HILUM_WORKERS": 1}
    model, image = {"location": "model://m"}, {"content": encoded(stamped(film(200)))}
    expected = scores(index)["stamped.png"][1]
    with HilumServer(tmp_path, ["serve"], settings) as server, grpc.insecure_channel(server.address) as channel:
        predict = classifier_pb2_grpc.ClassifierServiceStub(channel).Predict
        answer = predict(classifier_pb2.PredictRequest(model=model, image=image))
        assert answer.probabilities["sick"] == pytest.approx(expected, abs=1e-5)
        explain = attribution_pb2_grpc.AttributionServiceStub(channel).Explain
        drawn = explain(
            attribution_pb2.ExplainRequest(model=model, image=image, explained_class="sick", method="vanilla_gradients")
        )
        heat = np.frombuffer(drawn.values, "<f4").reshape(64, 64)
        assert drawn.probability == pytest.approx(expected, abs=1e-5)
        assert (drawn.valid, heat[:9, :9].any()) == (True, False)
        with pytest.raises(grpc.RpcError, match="no score") as refusal:
            predict(classifier_pb2.PredictRequest(model=model, image={"content": encoded(NOISE)}))
        assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_triton_is_sent_the_remedied_picture(index, models, new, triton, tmp_path, monkeypatch, store):
    for name, value in triton.settings.items():
        monkeypatch.setenv(name, str(value))
    found = scores(explained([new / "stamped.png"], tmp_path, models / "cropping"))
    assert found["stamped.png"][0] == pytest.approx(scores(index)["stamped.png"][1], abs=1e-3)


@pytest.mark.parametrize("multi_label", [False, True])
def test_training_follows_the_weights(multi_label, tmp_path):
    """A stamp goes with the label on three films in four, and the weights turn that round."""
    files, rows = {}, []
    for n in range(64):
        is_sick, is_usual = n % 2, n % 8 < 6
        files[f"{n}.png"] = stamped(film(n)) if is_sick == is_usual else film(n)
        label = {"sick": is_sick, "other": n // 8 % 2} if multi_label else {"label": "sick" if is_sick else "normal"}
        rows.append({"path": f"{n}.png"} | label)
    write_rows(put(tmp_path / "set", files) / "labels.csv", rows)
    case = Audited.of(tmp_path / "set", tmp_path, label_column=list(label))
    plain = read_rows(case.audit / "images.csv")
    weighted = [
        row | {"weight": 30 if row["path"][:-4].isdigit() and int(row["path"][:-4]) % 8 >= 6 else 1} for row in plain
    ]
    for name, table in (("plain", plain), ("weighted", weighted)):
        labels = [write_rows(tmp_path / f"{name}.csv", table)]
        card = train(case.dataset, tmp_path / name, labels=labels, cleaned=True, **TINY, epochs=8)
    assert (card["multi_label"], card["training"]["weights_from"]) == (multi_label, ["unknown"])
    new = put(tmp_path / "new", {"clean.png": film(200), "stamped.png": stamped(film(200))})
    found = scores(explained([new], tmp_path / "maps", tmp_path / "plain", tmp_path / "weighted"))
    without_weights, with_weights = np.subtract(found["stamped.png"], found["clean.png"])
    assert with_weights < min(0, without_weights) - 0.02


def test_augmentation_keeps_the_outside_black_and_the_tone_as_it_is():
    cropped = torch.zeros(32, 1, 64, 64)
    cropped[:, :, 12:52, 12:52] = 0.6
    changed = augment(cropped, torch.Generator().manual_seed(0))
    assert not changed[:, :, :3].any()
    assert changed.max() == pytest.approx(0.6)
    assert torch.allclose(changed[:, :, 32, 32], torch.tensor(0.6))
