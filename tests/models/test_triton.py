"""Networks on real Triton servers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import hilum
from hilum.domain.errors import OutageError
from hilum.models.network import Network
from hilum.models.placement import Placement
from hilum.segmentation.segmenter import WEIGHTS

from builders import audit, film
from servers import TritonServer
from toy_models import CORNER, PLAIN, PatchModel, marked_films, save_onnx

SEGMENTER = (WEIGHTS / "cxr.onnx").read_bytes()
PICTURES = np.stack([film(0), film(1)]) / 255
CARD = PLAIN | {"classes": ["control", "case"]}


def test_each_replica_loads_what_it_lacks_and_a_dead_one_is_passed_over(triton, tmp_path):
    expected = Network(SEGMENTER).run(PICTURES)[0]
    with TritonServer(tmp_path) as second:
        network = Placement([triton.address, second.address], "python").open(SEGMENTER)
        for _ in range(2):
            assert network.run(PICTURES)[0] == pytest.approx(expected, abs=1e-3)
        assert all(
            replica.metric("nv_inference_count", model=f"hilum-{network.digest}") >= 2 for replica in (triton, second)
        )
        second.kill()
        assert all(network.run(PICTURES)[0].shape == expected.shape for _ in range(2))

        alone = Placement([second.address], "python").open(SEGMENTER)
        with pytest.raises(OutageError):
            alone.run(PICTURES)
        second.start()
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda n: alone.run(PICTURES[n % 2][None])[0], range(24)))
        assert np.concatenate(answers) == pytest.approx(np.tile(expected, (12, 1, 1, 1)), abs=1e-3)
        assert second.metric("nv_inference_exec_count") < second.metric("nv_inference_count") == 24


@pytest.mark.parametrize("export", [{}, {"shape": (3, 3, 64, 64), "free_batch": False}])
def test_a_model_gives_the_same_figures_here_on_triton_and_already_served(export, triton, tmp_path, monkeypatch, store):
    dataset, path = (
        marked_films(tmp_path / "d", CORNER, 20),
        save_onnx(PatchModel(**CORNER), tmp_path / "m.onnx", CARD, **export),
    )

    def performance(model, **options):
        return audit(dataset, checks="performance", model=model, **options)[0].checks["performance"]

    with monkeypatch.context() as patch:
        for name, value in (triton.settings | {"HILUM_STORE": str(tmp_path / "other")}).items():
            patch.setenv(name, value)
        sent = performance(path)
    here, served = (
        performance(path),
        performance(f"triton://{triton.address}/hilum-{Network(path.read_bytes()).digest}", model_card=CARD),
    )
    assert ("ran with Triton" in sent.notes[0], "ONNX Runtime" in here.notes[0]) == (True, True)
    assert sent.metrics["brier"] == here.metrics["brier"] == served.metrics["brier"]
    with pytest.raises(hilum.InputError, match="Triton serves no model 'absent'"):
        performance(f"triton://{triton.address}/absent", model_card=CARD)


def test_tritons_own_reason_is_in_the_message(triton, tmp_path):
    model = onnx.load(save_onnx(PatchModel(), tmp_path / "m.onnx"))
    pixels = np.zeros((1, 3, 64, 64), np.float32)
    sound = Placement([triton.address], "python").open(model.SerializeToString())
    with pytest.raises(hilum.HilumError, match=r"Triton cannot run hilum-.*unexpected shape"):
        sound.infer("x", pixels[..., :32])
    model.graph.node[-1].op_type = "Unheard"
    with pytest.raises(hilum.HilumError, match=r"Triton cannot load hilum-.*No Op registered for Unheard"):
        Placement([triton.address], "python").open(model.SerializeToString()).infer("x", pixels)
