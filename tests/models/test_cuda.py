"""The GPU's path through heatmaps, prediction and training, on a pretend device."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import timm
import torch
from pretend_cuda import pretend_cuda
from safetensors.torch import save_file
from torch import nn

from hilum.attribution.methods import rise
from hilum.attribution.steps import draw_maps, heatmaps
from hilum.classifier.measures import Predictions
from hilum.classifier.steps import import_models
from hilum.classifier.training.trainer import Examples, Trainer
from hilum.domain.errors import InputError, UnavailableError
from hilum.domain.heatmaps import METHODS
from hilum.domain.recipe import Recipe
from hilum.engine.measures import Batch
from hilum.ingestion.duplicates import fingerprint
from hilum.ingestion.measures import Framed
from hilum.models import network as onnx_network
from hilum.models.loader import lend_module
from hilum.models.runners import OnnxRunner
from hilum.models.torch_runtime import device

from toy_models import PLAIN, PatchModel, Wrapped, films, save_onnx, small_cnn, subject_of, workspace

PIXELS = films(6)
ROWS = pl.DataFrame({"key": ["0", "1"], "explained": [0, 1], "donor": ["2", "3"]})


@pytest.fixture(scope="module")
def location(tmp_path_factory):
    torch.manual_seed(0)
    network = timm.create_model("test_resnet", num_classes=2, zero_init_last=False)
    path = tmp_path_factory.mktemp("weights") / "w.safetensors"
    save_file(network.state_dict(), path)
    return f"test_resnet:{path}"


@pytest.fixture(autouse=True)
def _framed_films(monkeypatch, store):
    """The device is one thread's, so the steps are called directly, and nothing has been ingested."""
    monkeypatch.setattr(
        Framed, "pixels", lambda _, __, rows, column="key": PIXELS.numpy()[list(map(int, rows[column]))]
    )


class Session:
    """A workspace with one model imported."""

    def __init__(self, location):
        self.workspace = workspace()
        found = import_models((str(location),), card=PLAIN).run(self.workspace)
        self.model, self.device = found.models[0], found.devices[0]

    def heatmaps(self, method, samples=8):
        rows = self.workspace.put_table(ROWS)
        return self.workspace.arrays(heatmaps.function(self.workspace, self.model, method, samples, 0, rows))

    def predict(self):
        return Predictions(model=self.model).compute(Batch(self.workspace, pl.DataFrame({"key": list("012345")})))


def assert_close(found, expected):
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("method", METHODS)
def test_each_method_draws_the_same_map_as_on_the_cpu(method, location):
    expected = Session(location).heatmaps(method)
    with pretend_cuda() as gpu:
        found = Session(location).heatmaps(method)
    assert_close(found["maps"], expected["maps"])
    assert found["gains"] == pytest.approx(expected["gains"], abs=1e-3)
    assert {dtype for _, dtype in gpu.convolutions} == {torch.float32}


def test_each_form_of_a_model_predicts_the_same_and_says_where(location, tmp_path, monkeypatch):
    module = small_cnn()
    forms = {
        "torch on CUDA": location,
        "ONNX Runtime on the CPU": save_onnx(module, tmp_path / "m.onnx"),
        "torch on the module's own device (cpu)": lend_module(module),
    }
    expected = {words: Session(form).predict() for words, form in forms.items()}
    monkeypatch.setenv("HILUM_STORE", str(tmp_path / "store"))
    with pretend_cuda():
        for words, form in forms.items():
            session = Session(form)
            assert session.device == words
            assert_close(session.predict(), expected[words])
        assert session.heatmaps("grad_cam")["maps"].any()
        assert not module[-1].weight.is_cuda


def test_a_planted_mix_of_devices_is_caught(location, monkeypatch):
    blends = rise.blends
    monkeypatch.setattr(rise, "blends", lambda *arguments: blends(*arguments).cpu())
    assert Session(location).heatmaps("rise")["maps"].any()
    with pretend_cuda(), pytest.raises(RuntimeError, match="same device"):
        Session(location).heatmaps("rise")
    with pretend_cuda(), pytest.raises(TypeError, match="to numpy"):
        torch.ones(2, device="cuda").sqrt().numpy()


@pytest.mark.parametrize("method", ["lime", "rise", "squaregrid"])
def test_a_confident_model_that_ends_in_a_sigmoid_has_a_map(method):
    def confident():
        ending = nn.Sequential(nn.Linear(1, 1), nn.Sigmoid())
        nn.init.ones_(ending[0].weight)
        nn.init.constant_(ending[0].bias, 9)
        return nn.Sequential(PatchModel(level=0, gain=4), ending)

    def drawn(network, pixels):
        return draw_maps(subject_of(network, pixels, 1, ("a", "b"), output="probabilities"), method, 32)

    expected = drawn(confident(), PIXELS[:1])
    with pretend_cuda():
        network, pixels = confident().cuda(), PIXELS[:1].cuda()
        with torch.autocast("cuda"):
            assert network(0 * pixels).item() == 1
        found = drawn(network, pixels)
    assert np.ptp(found) == pytest.approx(np.ptp(expected), rel=0.01)
    assert np.ptp(found) > 1e-5


@pytest.mark.parametrize(("megabytes", "batch"), [(None, 128), ("1024", 16)])
def test_batches_are_sized_from_the_gpus_own_memory_unless_a_size_is_set(megabytes, batch, location, monkeypatch):
    monkeypatch.setenv("HILUM_WORKERS", "16")
    monkeypatch.setenv("HILUM_BATCH_MEGABYTES", megabytes or "")
    with pretend_cuda(memory=16 * 2**30) as gpu:
        Session(location).heatmaps("rise", 128)
    assert max(size for size, _ in gpu.convolutions) == batch


@pytest.mark.parametrize("method", ["grad_cam", "lime", "smooth_gradients"])
def test_a_batch_that_does_not_fit_is_halved(method, location):
    expected = Session(location).heatmaps(method, 3)["maps"]
    with pretend_cuda(largest_batch=8 if method == "lime" else 1):
        assert_close(Session(location).heatmaps(method, 3)["maps"], expected)


def test_lack_of_memory_is_not_blamed_on_the_card(location):
    with pretend_cuda() as gpu:
        session = Session(location)
        gpu.largest_batch = 0
        for work in (session.predict, lambda: session.heatmaps("grad_cam"), lambda: Session(location)):
            with pytest.raises(UnavailableError, match="too little free memory"):
                work()
        with pytest.raises(UnavailableError, match="lower --batch-size"):
            trainer().run_epoch(TRAINING)


def test_a_gpu_that_torch_cannot_use_is_passed_over(location):
    with pretend_cuda(too_old=True):
        session = Session(location)
        assert device().type == "cpu"
        assert session.device == "torch on the CPU (this build of torch cannot use the GPU)"
        assert session.predict().shape == (6, 2)


TRAINING = np.arange(6)


def trainer(load=lambda positions: PIXELS.numpy()[positions, :, ::2, ::2], **changes):
    recipe = Recipe(arch="test_resnet", pretrained=False, size=32, epochs=3, batch_size=3, trainable="all", **changes)
    return Trainer(recipe, Examples(load, np.eye(2)[TRAINING % 2], np.ones(6), multi_label=False), None, 0)


def test_training_goes_from_a_cpu_to_a_gpu_and_back():
    alone = trainer()
    losses = [alone.run_epoch(TRAINING)]
    checkpoint = alone.checkpoint()
    losses += [alone.run_epoch(TRAINING), alone.run_epoch(TRAINING)]
    with pretend_cuda() as gpu:
        resumed = trainer()
        resumed.restore(checkpoint)
        assert resumed.run_epoch(TRAINING) == pytest.approx(losses[1], abs=0.02)
        assert (3, torch.float16) in gpu.convolutions
        assert resumed.probabilities(TRAINING).sum(1) == pytest.approx(1)
        checkpoint = resumed.checkpoint()
    back = trainer()
    back.restore(checkpoint)
    assert back.run_epoch(TRAINING) == pytest.approx(losses[2], abs=0.05)
    assert back.epoch == 3


def test_a_batch_that_overflows_in_half_precision_does_not_end_training():
    def one_glaring(positions):
        return PIXELS.numpy()[positions, :, ::2, ::2] * np.where(positions == 0, 1e5, 1).astype("f").reshape(
            -1, 1, 1, 1
        )

    with pretend_cuda() as gpu:
        learning = trainer(one_glaring)
        assert learning.run_epoch(TRAINING) == pytest.approx(np.log(2), abs=0.1)
        assert {(3, torch.float16), (3, torch.float32)} <= set(gpu.convolutions)
        assert all(value.isfinite().all() for value in learning.network.state_dict().values())


def test_training_that_does_diverge_still_says_so():
    with pretend_cuda(), pytest.raises(InputError, match="diverged in epoch 1"):
        trainer(lambda positions: np.full((len(positions), 3, 32, 32), np.nan, "f")).run_epoch(TRAINING)


@pytest.fixture
def runtime_on_cuda(monkeypatch):
    """ONNX Runtime's CPU under the name of its CUDA provider. It notes the size of each batch."""
    real, seen = onnx_network._runtime(), SimpleNamespace(sizes=[], largest_batch=10**6)

    def session(model, options, providers, enable_fallback):
        seen.options = dict(providers[:1])["CUDAExecutionProvider"]
        on_cpu = real.InferenceSession(model, options)

        def run(outputs, inputs):
            (batch,) = inputs.values()
            if len(batch) > seen.largest_batch:
                raise RuntimeError("BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer")
            seen.sizes.append(len(batch))
            return on_cpu.run(outputs, inputs)

        return SimpleNamespace(run=run, get_providers=lambda: ["CUDAExecutionProvider"])

    pretend = SimpleNamespace(
        SessionOptions=real.SessionOptions,
        InferenceSession=session,
        get_available_providers=lambda: ["CUDAExecutionProvider"],
    )
    monkeypatch.setattr(onnx_network, "_runtime", lambda: pretend)
    return seen


@pytest.mark.parametrize(("largest_batch", "size"), [(10**6, 32), (10, 8)])
def test_onnx_runtime_on_cuda_gets_one_batch_size_for_a_users_model(largest_batch, size, runtime_on_cuda, tmp_path):
    module = Wrapped(small_cnn(), after=torch.flatten).eval()
    runner = OnnxRunner(onnx_network.Network(save_onnx(module, tmp_path / "m.onnx").read_bytes()), "y")
    runtime_on_cuda.largest_batch = largest_batch
    for images in (1, 5, 36):
        pixels = PIXELS.repeat(6, 1, 1, 1)[:images]
        assert_close(runner(pixels).flatten().numpy(), module(pixels).detach().numpy())
    assert set(runtime_on_cuda.sizes) == {size}
    assert runtime_on_cuda.options["cudnn_conv_algo_search"] == "HEURISTIC"


def test_onnx_runtimes_gpu_build_runs_on_the_cpu_in_silence_where_there_is_no_gpu(monkeypatch, capsys):
    runtime = onnx_network._runtime()
    create = runtime.InferenceSession._create_inference_session

    def create_without_gpu(session, providers, *more):
        if providers != ["CPUExecutionProvider"]:
            session._fallback_providers = ["CPUExecutionProvider"]
            raise RuntimeError("CUDA failure 100: no CUDA-capable device is detected")
        create(session, providers, *more)

    monkeypatch.setattr(runtime, "get_available_providers", lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"])
    monkeypatch.setattr(runtime.InferenceSession, "_create_inference_session", create_without_gpu)
    assert onnx_network.Network(fingerprint.WEIGHTS.read_bytes()).device == "ONNX Runtime on the CPU"
    assert not capsys.readouterr().out


def test_onnx_runtime_on_cuda_gets_one_batch_size_for_hilums_own_networks(runtime_on_cuda):
    network = onnx_network.Network(fingerprint.WEIGHTS.read_bytes())
    pictures = np.random.default_rng(0).random((35, 64, 64))
    many, few = (network.run(pictures[:number], at_once=8)[0] for number in (35, 3))
    assert (len(many), runtime_on_cuda.sizes) == (35, [32, 32, 32])
    assert_close(few, many[:3])
