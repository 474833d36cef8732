import os
import shutil
from collections import Counter

import pytest

import hilum
from hilum.api import run_audit
from hilum.app.embedded import embedded
from hilum.app.options.building import build_job
from hilum.ingestion import decoding, measures
from hilum.models.network import Network

from builders import audit, encoded, film, put

CHECKS = "shortcuts"


@pytest.fixture
def dataset(tmp_path, weights):
    return put(tmp_path, {f"{['normal', 'sick'][n % 2]}/{n}.png": film(n, n % 2 == 1) for n in range(24)})


@pytest.fixture
def work(monkeypatch):
    """Counts decoded files and network passes."""
    counts = Counter()

    def counted(name, function):
        def call(*arguments, **options):
            counts.update([name])
            return function(*arguments, **options)

        return call

    for module in (decoding, measures):
        monkeypatch.setattr(module, "decode", counted("decoded", module.decode))
    monkeypatch.setattr(Network, "run", counted("passes", Network.run))
    return counts


def test_an_interrupted_audit_goes_on_where_it_stopped(dataset, work, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HILUM_STORE", str(tmp_path_factory.mktemp("first")))
    whole, uninterrupted = hilum.audit(dataset, checks=CHECKS), work.copy()
    monkeypatch.setenv("HILUM_STORE", str(tmp_path_factory.mktemp("second")))
    work.clear()
    for stage, steps_done in (("Reading images", 5), ("Measuring regions", 0)):

        def interrupt(title, done, _total, stage=stage, steps_done=steps_done):
            if (title, done) == (stage, steps_done):
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt), embedded(interrupt) as running:
            run_audit(running, build_job("audit", [dataset], {"checks": CHECKS}), None)
    # Only the steps that were running are lost: two files each.
    assert work["decoded"] <= uninterrupted["decoded"] + 2 * running.settings.workers
    work.clear()
    assert hilum.audit(dataset, checks=CHECKS) == whole
    assert work["decoded"] == 0
    assert work["passes"] < uninterrupted["passes"] / 2


def test_only_unseen_images_are_computed(dataset, store, work):
    audit(dataset, checks="segmentation")
    work.clear()
    (dataset / "sick/1.png").rename(dataset / "normal/renamed.png")
    report, _ = audit(put(dataset, {"sick/new.png": 99}), checks="segmentation")
    assert work == {"decoded": 1, "passes": 2}
    assert report.dataset.classes == {"normal": 13, "sick": 12}


def test_files_are_decoded_again_only_when_their_traces_are_first_needed(dataset, store, work):
    decoded, reports = [], []
    for checks in ("duplicates", "segmentation", "shortcuts", "duplicates"):
        reports.append(hilum.audit(dataset, checks=checks))
        decoded.append(work.pop("decoded", 0))
    assert decoded == [24, 0, 2 * 24, 0]  # for the traces, and for the marks
    shutil.rmtree(store / "cache")
    at_once = hilum.audit(dataset, checks="shortcuts")
    assert at_once.checks["shortcuts"].metrics["auc_outside"] is not None
    assert (reports[2], reports[3]) == (at_once, reports[0])


def test_a_changed_file_is_noticed_even_with_its_old_size_and_time(tmp_path):
    put(tmp_path, {f"{n}.bmp": encoded(film(n), ".bmp") for n in range(3)})
    assert audit(tmp_path, checks="duplicates")[0].checks["duplicates"].metrics["removable"] == 0
    before = (tmp_path / "0.bmp").stat()
    put(tmp_path, {"0.bmp": encoded(film(1), ".bmp")})
    os.utime(tmp_path / "0.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert audit(tmp_path, checks="duplicates")[0].checks["duplicates"].metrics["removable"] == 1


def test_a_changed_option_changes_the_answer(dataset):
    put(dataset, {"sick/copy.png": film(1, True)})
    statuses = [audit(dataset, checks="duplicates", policy=policy)[0].verdict for policy in ({}, {"removable_fail": 0})]
    splits = [
        [row["suggested_split"] for row in audit(dataset, checks="duplicates", seed=seed)[1].values()]
        for seed in (0, 1)
    ]
    assert statuses == ["warn", "fail"]
    assert splits[0] != splits[1]


def test_a_store_from_a_newer_release_is_refused(dataset, store):
    put(store, {"layout-version": "2\n"})
    with pytest.raises(hilum.HilumError, match="newer Hilum"):
        audit(dataset)
