"""A user's module is explained as it is: against plain autograd and Captum, with the samples that an audit takes."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from captum import attr
from captum._utils.models.linear_model import SkLearnLinearRegression
from torch import nn

from hilum.attribution.designs import balanced_design
from hilum.attribution.methods import lime, smooth_gradients, squaregrid
from hilum.attribution.steps import draw_maps
from hilum.cli import model_commands
from hilum.domain.errors import InputError
from hilum.domain.heatmaps import METHODS
from hilum.models.architectures import build_network
from hilum.models.runners import TorchRunner

from builders import put
from toy_models import PLAIN, SIDE, Wrapped, films, subject_of

PIXELS = films(2)
LEFT_HALF = (torch.arange(SIDE) < SIDE // 2).float()


class Network(nn.Module):
    """A strided first convolution, batch norm, and a deep layer of many channels, as in a ResNet."""

    def __init__(self, width=16):
        super().__init__()
        torch.manual_seed(0)
        self.stem, self.norm = nn.Conv2d(3, 4, 7, 2, 3), nn.BatchNorm2d(4)
        self.widen, self.deep = nn.Conv2d(4, width, 4, 4), nn.Conv2d(width, width, 3, 1, 1)
        self.head = nn.Linear(width, 3)
        self.norm.running_var.fill_(0.05)
        self.eval()

    def features(self, images):
        return self.deep(self.widen(self.norm(self.stem(images)).tanh()).tanh())

    def forward(self, images):
        return 10 * self.head(self.features(images).tanh().mean((2, 3)))


def masks_its_input():
    network = Network()
    network.stem.register_forward_pre_hook(lambda _layer, inputs: inputs[0] * LEFT_HALF)
    return network


def masks_a_deep_layer():
    network = Network(width=128)
    network.deep.register_forward_pre_hook(lambda _layer, inputs: inputs[0] * LEFT_HALF[::8])
    return network


def changes_outputs_and_gradients():
    network = Network()
    network.stem.register_forward_hook(lambda _layer, _inputs, output: output.flip(3))
    network.norm.register_full_backward_hook(lambda _layer, gradients, _outputs: (gradients[0].clamp_min(0),))
    return network


def has_a_patched_forward():
    network = Network()
    plain = network.stem.forward
    network.stem.forward = lambda images: plain(images.square())
    return network


def has_weight_norm():
    network = Network()
    with pytest.warns(FutureWarning):
        nn.utils.weight_norm(network.deep)
    return network


class ReadsItsOwnHook(Network):
    def __init__(self):
        super().__init__()
        self.deep.register_forward_hook(lambda _layer, _inputs, output: setattr(self, "kept", output))

    def forward(self, images):
        self.features(images)
        return 10 * self.head(self.kept.tanh().mean((2, 3)))


class WorksInPlace(Network):
    def forward(self, images):
        features = self.features(images.sub_(0.5))
        features.relu_()
        return 10 * self.head(features.view(len(images), -1, 64).mean(2))


class ScalesByItsBatch(Network):
    def forward(self, images):
        return super().forward(images - images.mean())


class TakesOneImage(Network):
    def forward(self, images):
        return 10 * self.head(self.features(images).tanh().mean((2, 3)).view(-1))


MODULES = [
    masks_its_input,
    masks_a_deep_layer,
    changes_outputs_and_gradients,
    has_a_patched_forward,
    has_weight_norm,
    ReadsItsOwnHook,
    WorksInPlace,
    ScalesByItsBatch,
    TakesOneImage,
]


def audited(network, method, pixels=PIXELS, **options):
    return draw_maps(subject_of(network, pixels, 1, **options), method, METHODS[method].samples)


def one_by_one(network):
    return lambda images: torch.cat([network(image.clone()).view(1, -1) for image in images.split(1)])


def plain_gradients(network, images):
    images = images.clone().requires_grad_()
    return torch.autograd.grad(one_by_one(network)(images)[:, 1].sum(), images)[0]


def assert_same_map(ours, theirs):
    theirs = theirs.detach().numpy()
    assert np.ptp(theirs) > 0
    np.testing.assert_allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max())


def captum_lime(network, image, parts, samples):
    rows = balanced_design(int(parts.max()) + 1, samples, np.random.default_rng(0))
    remaining = iter(rows)
    peer = attr.Lime(
        lambda images: one_by_one(network)(images).double().softmax(1),
        SkLearnLinearRegression(),
        similarity_func=lambda _image, _masked, row, **_: float(lime.closeness(row.numpy())[0]),
        perturb_func=lambda *_, **__: torch.tensor(next(remaining))[None].long(),
    )
    return peer.attribute(image, target=1, feature_mask=torch.tensor(parts)[None, None], n_samples=len(rows))[:, 0]


@pytest.mark.parametrize("build", MODULES)
def test_gradient_methods_equal_plain_autograd_and_captum(build):
    network, image = build(), PIXELS[:1]
    assert_same_map(audited(network, "vanilla_gradients"), plain_gradients(network, PIXELS).abs().amax(1))

    generator = torch.Generator().manual_seed(0)
    copies = [smooth_gradients.noisy_copy(image[0], generator) for _ in range(METHODS["smooth_gradients"].samples)]
    smooth = plain_gradients(network, torch.stack(copies)).mean(0, keepdim=True).abs().amax(1)
    assert_same_map(audited(network, "smooth_gradients", image), smooth)

    steps = METHODS["integrated_gradients"].samples
    integrated = attr.IntegratedGradients(one_by_one(network)).attribute(image, target=1, n_steps=steps)
    assert_same_map(audited(network, "integrated_gradients", image), integrated.sum(1))


@pytest.mark.parametrize("cam_layer", [None, "deep"])
@pytest.mark.parametrize("build", MODULES)
def test_grad_cam_equals_its_definition(build, cam_layer):
    network, leaves = build(), []
    ours = audited(network, "grad_cam", cam_layer=cam_layer)

    def watch(_layer, _inputs, output):
        leaves.append(output)
        return output.clone()

    network.deep.register_forward_hook(watch, prepend=True)
    gradients = torch.cat(torch.autograd.grad(one_by_one(network)(PIXELS)[:, 1].sum(), leaves))
    coarse = (torch.cat(leaves) * gradients.mean((2, 3), keepdim=True)).sum(1, keepdim=True).relu()
    theirs = nn.functional.interpolate(coarse, SIDE, mode="bilinear")[:, 0]
    assert_same_map(ours, theirs / theirs.amax((1, 2), keepdim=True))


@pytest.mark.parametrize("build", MODULES)
def test_lime_equals_captums_on_the_same_rows(build):
    network, image = build(), PIXELS[:1]
    theirs = captum_lime(network, image, lime.superpixels(image[0]), METHODS["lime"].samples)
    assert_same_map(audited(network, "lime", image), theirs)


@pytest.mark.parametrize("build", [masks_its_input, ScalesByItsBatch])
def test_squaregrid_is_the_sum_of_captums_lime_on_each_grid(build):
    network, image = build(), PIXELS[:1]
    samples = {2: 16, 4: 32, 8: 128}
    theirs = [captum_lime(network, image, squaregrid.grid((SIDE, SIDE), side), n) for side, n in samples.items()]
    assert sum(samples.values()) == METHODS["squaregrid"].samples
    assert_same_map(audited(network, "squaregrid", image), sum(theirs))


def test_no_gradient_lies_where_a_hook_hides_the_image(tmp_path):
    image = put(tmp_path, {"in/film.png": 1}) / "in/film.png"
    network = masks_its_input()
    flags = {"model": [network], "model_card": PLAIN, "methods": ["vanilla"]}
    model_commands.explain([str(image)], tmp_path / "out", flags)
    arrays = np.load(tmp_path / "out/film.npz")
    assert arrays["Network/vanilla_gradients"][:, : SIDE // 2].min() > 0
    assert arrays["Network/vanilla_gradients"][:, SIDE // 2 :].max() == 0
    (explained,) = json.loads((tmp_path / "out/explanations.json").read_text())["images"][0]["models"]
    expected = network(torch.from_numpy(arrays["Network/input"])[None]).softmax(1)[0]
    assert list(explained["probabilities"].values()) == pytest.approx(expected.tolist(), abs=1e-6)


def test_a_module_is_left_as_it_was_found():
    network = masks_its_input().train()
    network.head.eval()
    weights = {name: value.clone() for name, value in network.state_dict().items()}
    for method in ("grad_cam", "vanilla_gradients", "lime"):
        assert_same_map(audited(network, method), torch.from_numpy(audited(masks_its_input(), method)))
    assert [name for name, module in network.named_modules() if not module.training] == ["head"]
    assert all(torch.equal(value, weights[name]) for name, value in network.state_dict().items())
    assert all(parameter.requires_grad and parameter.grad is None for parameter in network.parameters())
    assert not any(module._forward_hooks for module in network.modules())


def test_workers_do_not_mix_up_what_a_module_keeps_between_its_layers():
    subject = subject_of(ReadsItsOwnHook(), PIXELS, 1)
    methods = ["grad_cam", "vanilla_gradients", "lime"] * 4
    expected = {method: draw_maps(subject, method, 32) for method in set(methods)}
    with ThreadPoolExecutor(4) as pool:
        for method, maps in zip(methods, pool.map(lambda name: draw_maps(subject, name, 32), methods), strict=True):
            np.testing.assert_array_equal(maps, expected[method])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    ("form", "has_layers"),
    [
        (nn.Module.double, True),
        (partial(torch.compile, backend="eager"), True),
        (lambda network: torch.jit.trace(network, PIXELS), False),
    ],
    ids=["float64", "compiled", "torchscript"],
)
def test_other_forms_of_a_module_have_the_same_maps(form, has_layers):
    gradients = plain_gradients(Network(), PIXELS).abs().amax(1)
    assert_same_map(audited(form(Network()), "vanilla_gradients"), gradients)
    expected = audited(Network(), "grad_cam") if has_layers else 0
    np.testing.assert_allclose(audited(form(Network()), "grad_cam"), expected, atol=1e-3)


def test_a_module_that_cuts_off_its_gradients_has_empty_maps_and_no_wrong_ones():
    network = Wrapped(Network(), before=torch.Tensor.detach)
    assert not audited(network, "vanilla_gradients").any()
    assert audited(network, "lime").any()


def test_a_cam_layer_that_cannot_serve_is_named():
    with pytest.raises(InputError, match="no layer 'deeper'"):
        audited(Network(), "grad_cam", cam_layer="deeper")
    with pytest.raises(InputError, match="cam_layer gives no map"):
        audited(Network(), "grad_cam", cam_layer="head")


def test_grad_cam_on_catalas_vgg_uses_the_pool_after_the_last_convolution():
    network = build_network("vgg11", "pooled64", 2, (96, 96)).eval()
    layer = TorchRunner(network, torch.rand(1, 3, 96, 96), None).cam_layer
    assert layer is network.body.features
    assert isinstance(layer[-1], nn.MaxPool2d)
