from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from hilum.app.embedded import embedded
from hilum.app.options.building import build_job
from hilum.engine.buckets import Bucket
from hilum.engine.local import LocalSteps
from hilum.engine.steps import Task
from hilum.ingestion import cutting, heads
from hilum.ingestion.cutting import MOST_BYTES, cut_by_size
from hilum.ingestion.steps import surveyed

from builders import audit, dicom, film, put

FILMS = 12
MB = 2**20


def run_survey(*locations):
    """The survey, its listing, and how often each step ran. Requests and responses go through JSON, as in a cluster."""
    ran = Counter()
    with embedded() as hilum:

        def call(task):
            step = task.step
            ran.update([step.name])
            request = step.request.model_validate_json(task.request.model_dump_json())
            return step.response.validate_json(step.response.dump_json(Task(step, request).run(hilum.workspace)))

        steps = LocalSteps(call, 1)
        found = steps.complete(surveyed(steps, build_job("audit", locations, {}).datasets))
        return found, hilum.workspace.table(found.listing), ran


def keyed_by(column, folder, name="{}.dcm"):
    keys = [f"7351{n}9264" for n in range(FILMS)]
    files = {name.format(chr(97 + n)): dicom(film()[:32, :32], **{column: key}) for n, key in enumerate(keys)}
    table = "\n".join([f"{column},label", *(f"{key},{['normal', 'sick'][n % 2]}" for n, key in enumerate(keys))])
    return put(folder, files | {"labels.csv": table, name.format("damaged"): b"\0" * 128 + b"DICM"})


@pytest.mark.parametrize("column", ["SOPInstanceUID", "AccessionNumber", "PatientID"])
@pytest.mark.parametrize(("name", "surveys"), [("{}.dcm", 2), ("IM{}", 3)])
def test_headers_read_in_steps_give_the_same_listing(column, name, surveys, tmp_path, monkeypatch):
    dataset = keyed_by(column, tmp_path, name)
    alone, listing, ran = run_survey(dataset)
    assert ran == {"survey": 1}
    assert listing["label"].count() == FILMS
    monkeypatch.setattr(heads, "MOST_READ_IN_SURVEY", 3)
    in_steps, _, ran = run_survey(dataset)
    assert in_steps == alone
    assert ran["survey"] == surveys
    assert ran["read_heads"] >= FILMS


def test_each_dataset_gets_its_own_headers(tmp_path, monkeypatch):
    datasets = keyed_by("AccessionNumber", tmp_path / "north"), keyed_by("PatientID", tmp_path / "south")
    alone, _, _ = run_survey(*datasets)
    monkeypatch.setattr(heads, "MOST_READ_IN_SURVEY", 3)
    assert run_survey(*datasets)[0] == alone


def test_the_survey_does_not_read_again_what_steps_have_read(tmp_path, monkeypatch):
    monkeypatch.setattr(heads, "MOST_READ_IN_SURVEY", 3)
    asked = []
    answer = heads.answer
    monkeypatch.setattr(heads, "answer", lambda *arguments: asked.append(arguments[1]) or answer(*arguments))
    assert run_survey(keyed_by("AccessionNumber", tmp_path))[1]["label"].count() == FILMS
    assert "join_keys" not in asked


def test_identifiers_from_headers_are_not_legible_in_the_store(tmp_path, store, monkeypatch):
    monkeypatch.setattr(heads, "MOST_READ_IN_SURVEY", 3)
    report, _ = audit(keyed_by("PatientID", tmp_path))
    assert report.dataset.classes == {"normal": 6, "sick": 6}
    assert not any(b"735139264" in path.read_bytes() for path in store.rglob("*") if path.is_file())


def steps_of(sizes):
    return [sizes[start:stop] for start, stop in pairwise((0, *cut_by_size(sizes)))]


def test_small_files_are_cut_by_their_number():
    assert list(map(len, steps_of([9_000] * 10_100))) == [200] * 50 + [100]
    assert list(map(len, steps_of([0] * 24))) == [2] * 12


def test_a_step_takes_few_volumes():
    sizes = np.random.default_rng(0).choice([MB // 10, 150 * MB, 900 * MB], 5_000).tolist()
    steps = steps_of(sizes)
    assert [size for step in steps for size in step] == sizes
    assert all(len(step) == 1 or 0 < sum(step) <= MOST_BYTES for step in steps)


def test_the_cut_changes_no_result(tmp_path, tmp_path_factory, monkeypatch):
    dataset = put(tmp_path, {f"{n}.png": n for n in range(20)})
    by_number = audit(dataset)
    monkeypatch.setenv("HILUM_STORE", str(tmp_path_factory.mktemp("other-store")))
    monkeypatch.setattr(cutting, "MOST_BYTES", 1)
    assert run_survey(dataset)[0].stops == tuple(range(1, 21))
    assert audit(dataset) == by_number


def test_sizes_in_a_bucket_come_from_its_listing(bucket, monkeypatch):
    files = Bucket(bucket.removeprefix("s3://"))
    for number in range(4):
        files.put_if_absent(f"set/{number}.png", b"\0" * 1000 * (2 * number + 1))
    asked = []
    stat = Bucket.stat
    monkeypatch.setattr(Bucket, "stat", lambda self, key: asked.append(key) or stat(self, key))
    assert run_survey(f"{bucket}/set")[0].typical_bytes == 4000
    assert not [key for key in asked if key.endswith(".png")]
