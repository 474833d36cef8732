import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch.nn import functional

from hilum.attribution.probe_cam import grad_cam_of_pooled_head
from hilum.checks.shared.false_discovery import false_discovery_rates
from hilum.domain.shard import TRACES
from hilum.imaging.filters import orientations, shrink
from hilum.imaging.phantom import draw_film
from hilum.imaging.picture import Picture
from hilum.imaging.regions import Views, never_lung
from hilum.imaging.traces import measure_native
from hilum.ingestion.duplicates import fingerprint
from hilum.ingestion.identity import pixel_digest
from hilum.models import backbone
from hilum.models.network import Network
from hilum.models.placement import Placement
from hilum.segmentation.segmenter import Segmenter

from builders import film
from recipes import fingerprint as fingerprint_recipe
from recipes.segmentation.train import train


def resnet_stages(weights, pixels):
    """ResNet-18 as published: three channels, and batch norm apart."""

    def conv(features, name, norm, stride=1):
        kernel = weights[f"{name}.weight"]
        features = functional.conv2d(features, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return functional.batch_norm(
            features, *(weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        )

    features = functional.max_pool2d(conv(pixels.expand(1, 3, -1, -1), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage in (1, 2, 3):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            shrinks = f"{block}.downsample.0.weight" in weights
            inner = conv(
                conv(features, f"{block}.conv1", f"{block}.bn1", 1 + shrinks).relu(), f"{block}.conv2", f"{block}.bn2"
            )
            features = (
                inner + (conv(features, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else features)
            ).relu()
        yield features[0]


@pytest.mark.parametrize("side", [backbone.INPUT_SIDE, backbone.THUMBNAIL_SIDE])
def test_the_folded_backbone_equals_the_published_network(weights, side):
    pixels = torch.from_numpy((shrink(film().astype(np.float32), side) / 255 - 0.449) / 0.226)
    expected = torch.cat(
        [
            pooled
            for stage in resnet_stages(load_file(weights), pixels)
            for pooled in (stage.mean((1, 2)), stage.amax((1, 2)))
        ]
    )
    assert backbone.Backbone(weights.parent, Placement()).features([film(1), film()], side)[1] == pytest.approx(
        expected.numpy(), abs=1e-3
    )


def test_grad_cam_equals_autograds():
    generator = torch.Generator().manual_seed(0)
    activations, head = (
        torch.rand(8, 6, 6, generator=generator, requires_grad=True),
        torch.randn(16, generator=generator),
    )
    (torch.cat([activations.mean((1, 2)), activations.amax((1, 2))]) @ head).backward()
    expected = (activations.grad.mean((1, 2), keepdim=True) * activations).sum(0).relu().detach().numpy()
    assert expected.any()
    assert grad_cam_of_pooled_head(activations.detach().numpy(), head.numpy()) == pytest.approx(expected, abs=1e-6)


def test_the_false_discovery_rate_counts_hot_pixels_outside():
    heat, lungs = np.array([[[1, 0.95, 0.92, 0.5]]]), np.array([[[True, False, False, False]]])
    assert [false_discovery_rates(heat, lungs, threshold)[0] for threshold in (0.96, 0.9, 0.4)] == [0, 2 / 3, 3 / 4]


def test_views_dilate_and_erode_by_the_stated_margins():
    lungs = np.zeros((256, 256), bool)
    lungs[60:200, 100:160] = True
    views = Views(np.full((256, 256), 9, np.uint8), lungs)
    shown = {
        view: int((views.render(view)[128] > 0).sum())
        for view in ("expand:0", "expand:30", "exclude:0", "exclude:10", "exclude:100", "box")
    }
    assert shown == {
        "expand:0": 60,
        "expand:30": 120,
        "exclude:0": 196,
        "exclude:10": 216,
        "exclude:100": 256,
        "box": 196,
    }


def test_the_outside_region_hides_nearly_every_lung():
    masks = np.stack([draw_film(np.random.default_rng(seed)).lungs for seed in range(40)])
    outside = never_lung(masks).repeat(8, 0).repeat(8, 1)
    assert 0.3 < outside.mean() < 0.7
    assert (masks & outside).sum() < 0.001 * masks.sum()


def test_a_steady_region_shows_no_more_lung_and_moves_only_where_new_lungs_reach():
    masks = np.stack([draw_film(np.random.default_rng(seed)).lungs for seed in range(199)])
    first = never_lung(masks[:150], steady=True)
    assert (first == never_lung(masks[:150])).all()
    for size in (151, 170, 199):
        region = never_lung(masks[:size], steady=True)
        reached = masks[150:size].reshape(-1, 32, 8, 32, 8).any((0, 2, 4))
        assert not (region & ~never_lung(masks[:size])).any()
        assert (region == first)[~reached].all()
    common = np.repeat((masks.mean(0) > 0.5)[None], 49, 0)
    assert (never_lung(np.r_[masks[:150], common], steady=True) == first).all()
    assert (never_lung(np.r_[masks[:150], common]) != first).any()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_recipes_run_and_their_networks_load(real_data, tmp_path):
    for modality, outlines in (("cxr", 2), ("ct", 1)):
        train(modality, real_data, tmp_path, steps=5)
        assert Segmenter(modality, tmp_path / f"{modality}.onnx").segment(film()).logits.shape == (outlines, 128, 128)
    fingerprint_recipe.train(real_data, tmp_path, steps=1)
    network = Network((tmp_path / "fingerprint.onnx").read_bytes())
    upright, turned = (
        fingerprint.fingerprints(network, [picture])["vector"][0] for picture in (film(), np.rot90(255 - film()))
    )
    assert upright @ turned == pytest.approx(1, abs=0.01)


@given(st.integers(200, 2500), st.integers(200, 2500), st.floats(0.05, 0.95), st.floats(0.05, 0.95))
def test_shrinking_keeps_a_single_pixel_in_its_place(rows, columns, down, across):
    image = np.zeros((rows, columns), np.float32)
    image[int(down * rows), int(across * columns)] = rows * columns / 256**2
    small = shrink(image, 256)
    assert np.unravel_index(small.argmax(), small.shape) == pytest.approx((down * 256, across * 256), abs=3)
    assert small.sum() > 0


@pytest.mark.parametrize("side", [300, 500, 2000])
def test_grain_and_jpeg_blocks_are_measured_alike_at_any_size(side):
    noisy = np.random.default_rng(0).normal(128, 3, (side, side + 37)).round().astype(np.uint8)
    compressed = cv2.imdecode(cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 50])[1], cv2.IMREAD_GRAYSCALE)
    plain, blocky = (
        dict(zip(TRACES, measure_native(Picture(levels, "PNG"))["traces"].mean((1, 2), float), strict=True))
        for levels in (noisy, compressed)
    )
    assert plain["fine"] == pytest.approx(3 * (40 / np.pi) ** 0.5, rel=0.05)
    assert plain["block_edges"] == pytest.approx(plain["block_middles"], rel=0.05)
    assert blocky["block_edges"] > 1.2 * blocky["block_middles"]


@given(st.integers(300, 2048), st.floats(0.01, 0.97), st.floats(0.01, 0.97))
def test_a_faint_thin_stroke_shows_wherever_it_lies(side, down, across):
    levels = np.full((side, side), 100, np.uint8)
    levels[int(down * side), int(across * side) :][:8] += 12
    energy = measure_native(Picture(levels, "PNG"))["traces"][TRACES.index("energy")]
    assert energy.max() > 0
    assert np.unravel_index(energy.argmax(), energy.shape) == pytest.approx((down * 32, across * 32), abs=1.5)


def test_the_digest_that_models_and_collections_store_never_changes():
    assert pixel_digest(np.arange(1200).astype(np.uint8).reshape(30, 40)) == "8c963950cb0115ac8f1424299a8a1eac"


@pytest.mark.parametrize("orientation", range(8))
def test_a_fingerprint_ignores_turns_and_tells_which_was_made(orientation):
    network = Network(fingerprint.WEIGHTS.read_bytes())
    turned = np.ascontiguousarray(orientations(film())[orientation])
    first, second = fingerprint.fingerprints(network, [turned, film()])
    assert first["vector"].astype(float) @ second["vector"] > 0.99
    assert fingerprint.likely_orientations(first, second)[0] == orientation
