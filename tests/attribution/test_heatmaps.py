"""The seven methods, against independent implementations and against models with a known answer."""

import numpy as np
import pytest
import timm
import torch
import torchvision
from captum import attr
from captum._utils.models.linear_model import SkLearnLinearRegression
from hypothesis import given
from hypothesis import strategies as st
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

from hilum.attribution.designs import balanced_design
from hilum.attribution.faithfulness import deletion_gains
from hilum.attribution.methods import lime, rise, smooth_gradients, squaregrid
from hilum.attribution.steps import draw_maps
from hilum.domain.errors import InputError
from hilum.domain.heatmaps import FAITHFULNESS_SAMPLES, METHODS, select_methods, share_budget

from toy_models import SIDE, PatchModel, Wrapped, films, small_cnn, subject_of


def ours(network, pixels, method, samples=None, explained=1, **options):
    subject = subject_of(network, pixels, explained, **options)
    return draw_maps(subject, method, samples or METHODS[method].thorough_samples)


def correlation(one, other):
    return np.corrcoef(np.ravel(one), np.ravel(other))[0, 1]


def as_tokens(output):
    return output[:, 1:].unflatten(1, (4, 4)).permute(0, 3, 1, 2)


def in_place_densenet():
    network = torchvision.models.DenseNet(8, (2, 2), 8, num_classes=3)
    return network, network.features.norm5, None


def transformer():
    network = timm.create_model("test_vit", num_classes=3, img_size=SIDE)
    return network, network.blocks[-1].norm1, as_tokens


def plain():
    network = small_cnn()
    return network, network[0], None


@pytest.mark.parametrize("build", [plain, in_place_densenet, transformer])
def test_grad_cam_finds_its_layer_and_agrees_with_pytorch_grad_cam(build):
    torch.manual_seed(0)
    network, layer, reshape = build()
    pixels = films(3)
    maps = [ours(network.eval(), pixels, "grad_cam", explained=explained) for explained in range(3)]
    with GradCAM(network, [layer], reshape_transform=reshape) as peer:
        layer.register_forward_hook(lambda _module, _inputs, output: output.clone())
        theirs = [peer(pixels, [ClassifierOutputTarget(explained)] * 3) for explained in range(3)]
    pairs = [pair for pair in zip(np.concatenate(maps), np.concatenate(theirs), strict=True) if np.ptp(pair[1]) > 0.5]
    assert len(pairs) >= 2
    assert min(correlation(*pair) for pair in pairs) > 0.999


def test_vanilla_gradients_agree_with_captum():
    network, pixels = small_cnn(), films(3)
    theirs = attr.Saliency(network).attribute(pixels.clone().requires_grad_(), target=1).amax(1)
    assert ours(network, pixels, "vanilla_gradients") == pytest.approx(theirs.numpy(), abs=1e-6)


def test_smooth_gradients_agree_with_captum_on_the_same_noise():
    network, pixels, generator = small_cnn(), films(1), torch.Generator().manual_seed(0)
    copies = torch.stack([smooth_gradients.noisy_copy(pixels[0], generator) for _ in range(12)])
    theirs = attr.Saliency(network).attribute(copies.requires_grad_(), target=1, abs=False).mean(0).abs().amax(0)
    assert ours(network, pixels, "smooth_gradients", 12)[0] == pytest.approx(theirs.numpy(), abs=1e-5)


def test_integrated_gradients_agree_with_captum_and_sum_to_the_difference():
    network, pixels = small_cnn(), films(2)
    maps = ours(network, pixels, "integrated_gradients", 128)
    theirs = attr.IntegratedGradients(network).attribute(pixels, target=1, n_steps=128).sum(1)
    assert maps == pytest.approx(theirs.numpy(), abs=1e-5)
    with torch.no_grad():
        rise_of_score = (network(pixels) - network(torch.zeros_like(pixels)))[:, 1]
    assert maps.sum((1, 2)) == pytest.approx(rise_of_score.numpy(), rel=0.01)


def test_lime_agrees_with_captum_on_the_same_samples():
    network, pixels = small_cnn(), films(1)
    parts = lime.superpixels(pixels[0])
    rows = balanced_design(int(parts.max()) + 1, 2048, np.random.default_rng(0))
    remaining = iter(rows)
    peer = attr.Lime(
        lambda images: network(images).softmax(1),
        SkLearnLinearRegression(),
        similarity_func=lambda _image, _masked, row, **_: float(lime.closeness(row.numpy())[0]),
        perturb_func=lambda *_, **__: torch.tensor(next(remaining))[None].long(),
    )
    theirs = peer.attribute(pixels, target=1, feature_mask=torch.tensor(parts)[None, None], n_samples=len(rows))
    assert 8 <= parts.max() + 1 <= 20
    assert ours(network, pixels, "lime", 2048)[0] == pytest.approx(theirs[0, 0].numpy(), abs=1e-4)
    assert correlation(ours(network, pixels, "lime")[0], theirs[0, 0]) > 0.99


def test_rise_estimates_the_published_sum():
    network, pixels, rng = PatchModel(), films(1), np.random.default_rng(1)
    cells = torch.tensor(rng.random((12_000, rise.CELLS, rise.CELLS)) < rise.KEPT).float()
    down, across = (rise.blends(SIDE, rng.random(len(cells)), pixels) for _ in range(2))
    masks = down @ cells @ across.mT
    with torch.no_grad():
        answers = torch.cat([network(pixels * part[:, None]).sigmoid()[:, 0] for part in masks.split(500)])
    published = torch.einsum("n,nrc->rc", answers, masks) / masks.sum(0)
    estimate = ours(network, pixels, "rise", 1024, classes=("a", "b"))[0]
    assert correlation(estimate, published) > 0.98
    assert estimate == pytest.approx(published.numpy(), abs=0.015)


def with_bright_patch():
    pixels = films(1)
    pixels[..., 8:24, 40:56] = 0.9
    return pixels


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_patch(method):
    support = METHODS[method].support(ours(PatchModel(), with_bright_patch(), method, classes=("a", "b")))[0]
    hottest = support > 0.9
    assert hottest[8:24, 40:56].sum() > 0.7 * hottest.sum() > 0


def test_class_zero_of_a_single_logit_is_explained_as_its_opposite():
    one, zero = (
        ours(PatchModel(), with_bright_patch(), "integrated_gradients", explained=explained, classes=("a", "b"))
        for explained in (1, 0)
    )
    assert one.sum() > 1
    assert zero == pytest.approx(-one)


def test_a_model_that_ends_in_softmax_is_explained_even_when_it_is_sure():
    network = Wrapped(PatchModel(gain=60), after=lambda logit: torch.cat([0 * logit, logit], 1).softmax(1))
    maps = ours(network, with_bright_patch(), "vanilla_gradients", classes=("a", "b"), output="probabilities")
    assert maps[0, 8:24, 40:56].min() > 0
    assert maps[0, 30:].max() == 0


@pytest.mark.parametrize("method", METHODS)
def test_the_memory_budget_changes_no_map(method):
    network, pixels = small_cnn(), films(2)
    roomy, tight = (ours(network, pixels, method, 16, memory=memory) for memory in (2**30, 1))
    assert tight == pytest.approx(roomy, abs=1e-5)


def test_only_a_map_of_what_the_model_uses_has_a_deletion_gain():
    subject, donors = subject_of(PatchModel(), with_bright_patch(), 1, ("a", "b")), torch.zeros(1, 3, SIDE, SIDE)
    right, wrong = np.zeros((2, 1, SIDE, SIDE), np.float32)
    right[:, 8:24, 40:56] = wrong[:, 40:56, 8:24] = 1
    assert deletion_gains(subject, right, donors)[0] > 3
    assert deletion_gains(subject, wrong, donors)[0] <= 1e-6


@given(st.integers(1, 70), st.integers(1, 600), st.integers(0, 100))
def test_designs_are_balanced_orthogonal_and_paired(parts, samples, seed):
    shown = balanced_design(parts, samples, np.random.default_rng(seed))
    signs = 2.0 * shown - 1
    assert (shown == ~shown[::-1]).all()
    assert (signs.T @ signs == len(shown) * np.eye(parts)).all()


@given(st.integers(8, 300), st.integers(8, 300), st.sampled_from(squaregrid.SQUARES_PER_SIDE))
def test_grids_are_centred_and_complete(rows, columns, squares):
    parts = squaregrid.grid((rows, columns), squares)
    heights = np.bincount(parts[:, 0] // squares)
    assert len(np.unique(parts)) == squares**2
    assert abs(heights[0] - heights[-1]) <= 1
    assert set(heights[1:-1]) <= {rows // squares}


@given(st.lists(st.sampled_from(list(METHODS)), min_size=1), st.integers(100, 50_000), st.integers(0, 200))
def test_heatmaps_stay_within_their_budget(names, budget, images):
    shares = share_budget(select_methods(names), budget, images)
    assert sum(n * (m.cost(m.samples) + FAITHFULNESS_SAMPLES) for m, n in shares.items()) <= budget
    assert all(10 <= maps <= images for maps in shares.values())


def test_methods_are_named_as_people_spell_them():
    names = ["Grad-CAM", "gradcam", "IG", "SmoothGrad", "vanilla", "square-grid", "integrated-gradients"]
    assert {m.name for m in select_methods(names)} == METHODS.keys() - {"lime", "rise"}
    with pytest.raises(InputError, match="no heatmap method 'shap'"):
        select_methods(["shap"])
