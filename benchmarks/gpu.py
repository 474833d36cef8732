"""Runs Hilum's training, predictions, heatmaps and networks on the CPU and on CUDA, compares them and times them.

    python benchmarks/gpu.py

It needs torch, timm and ONNX Runtime, and no install of Hilum, network, weights or data. It ends with 0 if all that
ran on both devices agrees, with 1 if not, and with 3 if there is no GPU.
"""

import argparse
import io
import multiprocessing
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "services"))

import hilum
from hilum.attribution.drawing import draw_maps
from hilum.attribution.subject import Subject
from hilum.classifier.training.trainer import Examples, Trainer
from hilum.domain.heatmaps import METHODS
from hilum.models import winograd
from hilum.models.architectures import build_network, weights_of
from hilum.models.loaded import Single, normalised
from hilum.models.memory import BatchMemory
from hilum.models.network import Network, open_session
from hilum.models.runners import OnnxRunner, TorchRunner
from hilum.models.torch_runtime import device, device_name, on_device, torch

# How far the devices may differ, as `difference` measures it.
FULL_PRECISION = 0.001
HEATMAPS = 0.02
"""Rounding can move a ReLU across zero, and a gradient then jumps."""
TRAINING = 0.25
"""Half precision is compared with full, and each step builds on the last. ResNet-18 differs by up to 0.08."""

EPOCHS = 4
FINGERPRINTS_AT_ONCE = 16
"""As an audit asks for them on a CPU."""
PACKAGES = {"cv2": "OpenCV", "onnx": "onnx", "skimage": "scikit-image"}
"""Some of the work needs one of these too, and is left out without it."""


@dataclass(frozen=True)
class Result:
    values: list[np.ndarray]
    per_second: float
    """Images."""
    on_gpu: bool
    limit: float


@dataclass(frozen=True)
class Work:
    name: str
    measure: Callable[[], Result]
    needs: tuple[str, ...] = ()


def recipe_of(options):
    """The fields of a `Recipe`, which itself needs pydantic."""
    return SimpleNamespace(
        arch=options.arch,
        pretrained=False,
        head="linear",
        size=options.size,
        epochs=EPOCHS,
        most_images_per_epoch=None,
        frozen_epochs=0,
        trainable="all",
        batch_size=16,
        learning_rate=3e-3,
        weight_decay=0.05,
        cosine_decay=True,
        augment=True,
    )


def card_of(trainer, size):
    """The fields of a `ModelCard` that running a model reads."""
    return SimpleNamespace(
        classes=("plain", "spotted"),
        multi_label=False,
        output="logits",
        size=(size, size),
        mean=trainer.mean,
        std=trainer.std,
        white=1,
        bgr=False,
    )


def draw_pictures(number, side, seed=0):
    """Two dark fields on a bright, grainy ground, in 0..1. Every second picture has a bright spot in one field."""
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[:side, :side] / side

    def blob(row, column, height, width):
        return np.exp(-(((rows - row) / height) ** 2 + ((columns - column) / width) ** 2))

    pictures = np.empty((number, side, side), np.float32)
    for index, picture in enumerate(pictures):
        fields = rng.normal((0.3, 0.7), 0.02)
        picture[:] = rng.normal(0.7, 0.03, picture.shape) - 0.5 * sum(blob(0.5, at, 0.3, 0.13) for at in fields)
        if index % 2:
            pictures[index] += 0.6 * blob(rng.uniform(0.35, 0.65), rng.choice(fields), 0.08, 0.08)
    return pictures.clip(0, 1)


def in_colour(pictures):
    return pictures[:, None].repeat(3, 1)


def timed(compute, images, *, on_gpu, limit):
    """The second of two runs counts. `compute` answers with arrays, so a GPU has finished when it returns."""
    for _ in range(2):
        start = time.perf_counter()
        values = compute()
    return Result(values, images / (time.perf_counter() - start), on_gpu, limit)


class Side:
    """All the work, on the device that Hilum chooses in this process."""

    def __init__(self, options, folder):
        self._options = options
        self._checkpoint = folder / "checkpoint"
        self._backbone = folder / "backbone.safetensors"
        self._on_gpu = device().type == "cuda"
        self._memory = BatchMemory(2**30, is_default=True)
        self._seen = in_colour(draw_pictures(options.images, options.size))
        self._unseen = in_colour(draw_pictures(options.images, options.size, seed=1))

    def _trainer(self):
        answers = np.eye(2)[np.arange(len(self._seen)) % 2]
        examples = Examples(self._seen.__getitem__, answers, np.ones(len(answers)), multi_label=False)
        return Trainer(recipe_of(self._options), examples, self._checkpoint.parent, seed=0)

    def train(self):
        """Each epoch's loss. The first side to run leaves its checkpoint, so that both then run the same weights."""
        trainer, positions = self._trainer(), np.arange(len(self._seen))
        losses = [trainer.run_epoch(positions)]
        start = time.perf_counter()
        losses += [trainer.run_epoch(positions) for _ in range(EPOCHS - 1)]
        rate = len(positions) * (EPOCHS - 1) / (time.perf_counter() - start)
        if not self._checkpoint.exists():
            self._checkpoint.write_bytes(trainer.checkpoint())
        print(f"  losses: {', '.join(f'{loss:.4f}' for loss in losses)}", flush=True)
        return Result([np.array(losses)], rate, self._on_gpu, TRAINING)

    def _trained(self):
        trainer = self._trainer()
        trainer.restore(self._checkpoint.read_bytes())
        return trainer.network.eval().requires_grad_(False), card_of(trainer, self._options.size)

    def _torch_model(self):
        network, card = self._trained()
        example = normalised(on_device(self._unseen[:2]), card)
        network.to(memory_format=torch.contiguous_format)  # as weights are when they are read from a file
        return Single(card, None, partial(TorchRunner, network, example, None))

    def _predict(self, model, *, on_gpu, threads=1):
        def compute():
            batches = on_device(self._unseen).split(model.batch_size(self._memory, differentiable=False))
            with ThreadPoolExecutor(threads) as pool:
                return [torch.cat(list(pool.map(model.probabilities, batches))).cpu().numpy()]

        return timed(compute, len(self._unseen), on_gpu=on_gpu, limit=FULL_PRECISION)

    def predict_with_torch(self):
        return self._predict(self._torch_model(), on_gpu=self._on_gpu)

    def predict_with_onnx(self):
        """As a vendor's file is run. On a CPU each call uses one core, so each core gets a thread."""
        network, card = self._trained()
        example, file = torch.from_numpy(self._unseen[:2]), io.BytesIO()
        names = {"input_names": ["images"], "output_names": ["logits"]}
        axes = {"images": {0: "batch"}, "logits": {0: "batch"}}
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(network.cpu(), (example,), file, **names, dynamic_axes=axes, dynamo=False)
        exported = Network(file.getvalue())
        model = Single(card, OnnxRunner(exported, "logits"), None)
        return self._predict(model, on_gpu=exported.on_gpu, threads=torch.get_num_threads())

    def explain(self, method):
        maps = self._options.maps
        pixels, classes = on_device(self._unseen[:maps]), on_device(np.arange(maps) % 2)
        subject = Subject(self._torch_model(), pixels, classes, range(maps), self._memory)
        samples = min(method.samples, self._options.most_samples)
        return timed(lambda: list(draw_maps(subject, method.name, samples)), maps, on_gpu=self._on_gpu, limit=HEATMAPS)

    def run_network(self, model, side, at_once=0):
        """From a thread for each core, as an audit's workers call it."""
        network, threads = Network(model), torch.get_num_threads()
        parts = [draw_pictures(self._options.step, side, seed) for seed in range(threads)]

        def compute():
            with ThreadPoolExecutor(threads) as pool:
                answers = list(pool.map(partial(network.run, at_once=at_once), parts))
            return [np.concatenate(output) for output in zip(*answers, strict=True)]

        return timed(compute, sum(map(len, parts)), on_gpu=network.on_gpu, limit=FULL_PRECISION)

    def run_backbone(self):
        """With random weights in place of ImageNet's."""
        from hilum.models import backbone
        from hilum.models.backbone_graph import build_backbone

        network = build_network("resnet18", "linear", 2, (backbone.INPUT_SIDE,) * 2)
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                torch.nn.init.ones_(layer.weight)  # timm starts some at 0, which would hide the layers before them
        self._backbone.write_bytes(weights_of(network))
        graph = build_backbone(self._backbone, backbone.INPUT_SIDE, backbone.FEATURE_LENGTH)
        return self.run_network(graph, backbone.INPUT_SIDE, winograd.BATCH)

    def run_content(self, model, side):
        """Rewritten, as an audit runs it."""
        from hilum.models.winograd_graph import with_winograd

        return self.run_network(with_winograd(model), side, winograd.BATCH)

    def works(self):
        yield Work("Training", self.train)
        yield Work("Predictions, torch", self.predict_with_torch)
        for method in METHODS.values():
            needs = ("skimage",) if method.name == "lime" else ()
            yield Work(method.title, partial(self.explain, method), needs)
        yield Work("Predictions, ONNX", self.predict_with_onnx, ("onnx",))
        yield Work("The probe's backbone", self.run_backbone, ("onnx", "cv2"))
        for path, side in shipped_networks().items():
            if path.stem == "content":
                yield Work(path.name, partial(self.run_content, path.read_bytes(), side), ("onnx",))
            elif side:
                at_once = FINGERPRINTS_AT_ONCE if path.stem == "fingerprint" else 0
                yield Work(path.name, partial(self.run_network, path.read_bytes(), side, at_once))


def shipped_networks():
    """Each one's file and the side of its input. None if it takes any size: Hilum runs those on the CPU alone."""
    sides = {}
    for path in sorted(Path(hilum.__file__).parent.glob("*/weights/*.onnx")):
        side = open_session(path.read_bytes(), gpu=False).get_inputs()[0].shape[-1]
        sides[path] = side if isinstance(side, int) else None
    return sides


def measure_side(options, folder):
    """Each work's result, or why it was not run."""
    print(f"On {device_name()}", flush=True)
    results = {}
    for work in Side(options, folder).works():
        if missing := [PACKAGES[name] for name in work.needs if not find_spec(name)]:
            results[work.name] = f"it needs {' and '.join(missing)}"
        else:
            results[work.name] = work.measure()
    return results


def measure_with_gpu_hidden(options, folder):
    """For a new process, since CUDA reads the variable only once."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    return measure_side(options, folder)


def difference(expected, found):
    """The root mean square of the differences, as a share of the expected values' spread; of the worst array.

    It is not a number if one of the values is none, and None if all are blank on both sides, as a Grad-CAM can be.
    """
    shares = []
    for a, b in zip(expected, found, strict=True):
        error, spread = np.sqrt(np.mean(np.square(a - b))), a.std()
        if spread != 0:
            shares.append(error / spread)
        elif error != 0:
            shares.append(np.inf)
    return float(np.max(shares)) if shares else None


def report(on_cpu, on_cuda):
    """Prints the table, and returns the exit status. `on_cuda` is empty without a GPU."""
    disagreeing, left_out = [], []
    print(f"\n{'Images a second':<24}{'CPU':>10}{'CUDA':>10}{'Ratio':>8}{'Difference':>12}{'Limit':>8}")
    for name, cpu in on_cpu.items():
        if isinstance(cpu, str):
            left_out.append(f"Not run: {name}; {cpu}.")
            continue
        line, cuda = f"{name:<24}{cpu.per_second:>10.1f}", on_cuda.get(name)
        if cuda and cuda.on_gpu:
            apart = difference(cpu.values, cuda.values)
            line += f"{cuda.per_second:>10.1f}{cuda.per_second / cpu.per_second:>8.1f}"
            if apart is None:
                left_out.append(f"Not compared: {name}; it is blank on both devices.")
            else:
                line += f"{apart:>12.1e}{cpu.limit:>8}"
                if not apart <= cpu.limit:
                    disagreeing.append(name)
        elif cuda:
            left_out.append(f"Not run on CUDA: {name}; ONNX Runtime has no working CUDA provider (onnxruntime-gpu).")
        print(line)
    print("", *left_out, sep="\n")
    if not on_cuda:
        print("Nothing ran on CUDA, and nothing was compared: torch finds no GPU that it can use.")
        return 3
    if disagreeing:
        print(f"CUDA and the CPU DISAGREE: {'; '.join(disagreeing)}.")
        return 1
    print("CUDA and the CPU agree in all that ran on both.")
    return 0


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--arch", default="resnet18", help="a timm architecture")
    parser.add_argument("--size", type=int, default=224, help="the side of its input")
    parser.add_argument("--images", type=int, default=256, help="to train on, and as many to predict")
    parser.add_argument("--maps", type=int, default=2, help="for each heatmap method")
    parser.add_argument("--most-samples", type=int, default=256, help="for one heatmap")
    parser.add_argument("--step", type=int, default=120, help="pictures that each thread gives to an ONNX network")
    return parser.parse_args()


def main():
    options = parse()
    import onnxruntime  # after Hilum, which turns its telemetry off

    has_gpu = device().type == "cuda"
    print(f"{torch.cuda.get_device_name() if has_gpu else 'No GPU'}; {torch.get_num_threads()} CPU threads")
    print(f"torch {torch.__version__}, timm {version('timm')}, ONNX Runtime {onnxruntime.__version__}")
    only_on_cpu = [path.name for path, side in shipped_networks().items() if not side]
    print(f"Not run, since Hilum never puts them on a GPU: {', '.join(only_on_cpu)}.", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        if not has_gpu:
            return report(measure_side(options, Path(scratch)), {})
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            on_cpu = child.submit(measure_with_gpu_hidden, options, Path(scratch)).result()
        return report(on_cpu, measure_side(options, Path(scratch)))


if __name__ == "__main__":
    sys.exit(main())
