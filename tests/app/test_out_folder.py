"""`--out` ends all new, or all old."""

import errno
import itertools
import os
from pathlib import Path

import pytest

import hilum
from hilum.app.model_folder import _earlier_model
from hilum.app.out_folder import write_outputs

from builders import put

OLD = {"a.csv": b"old", "members/1/w": b"old", "stale": b"old", "mine.txt": b"kept"}
NEW = {"a.csv": b"new", "members/2/w": b"new", "b/c.png": b"new"}


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def fail_once(patch, owner, name, call, error):
    sound, calls = getattr(owner, name), itertools.count()

    def failing(*arguments, **options):
        if next(calls) == call:
            raise error
        return sound(*arguments, **options)

    patch.setattr(owner, name, failing)


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize(("owner", "name"), [(os, "fsync"), (Path, "replace"), (Path, "mkdir")])
def test_a_failure_at_any_point_leaves_all_old_or_all_new(owner, name, error, tmp_path):
    expected = contents(put(tmp_path / "expected", NEW | {"mine.txt": b"kept"}))
    failures = 0
    for call in range(12):
        out = put(tmp_path / str(call), OLD)
        before = contents(out)
        with pytest.MonkeyPatch.context() as patch:
            fail_once(patch, owner, name, call, error)
            try:
                write_outputs(out, NEW.items(), obsolete=[out / "stale", out / "members/1", out / "absent"])
            except (hilum.InputError, KeyboardInterrupt):
                failures += 1
                assert contents(out) == before
            else:
                assert contents(out) == expected
    assert 0 < failures < 12


def test_a_job_that_fails_midway_leaves_no_folder(tmp_path):
    def files():
        yield "a/b.png", b"new"
        raise hilum.HilumError("the server has gone")

    with pytest.raises(hilum.HilumError, match="the server has gone"):
        write_outputs(tmp_path / "new/out", files())
    assert contents(tmp_path) == {}


def test_a_folder_in_the_way_is_not_deleted(tmp_path):
    before = contents(put(tmp_path, {"a.csv": "old", "report.html/mine.txt": "kept"}))
    with pytest.raises(hilum.InputError, match="is in the way"):
        write_outputs(tmp_path, [("a.csv", b"new"), ("report.html", b"new")])
    assert contents(tmp_path) == before


def test_an_audit_into_a_full_folder_keeps_the_old_reports(tmp_path, monkeypatch):
    out = put(tmp_path / "out", dict.fromkeys(["images.csv", "report.json", "report.html"], "old"))
    before, room = contents(out), iter([True, False])

    def write_while_there_is_room(path, content):
        if not next(room):
            raise OSError(errno.ENOSPC, "No space left on device")
        path.write_bytes(content)

    monkeypatch.setattr("hilum.app.out_folder.write_to_disk", write_while_there_is_room)
    with pytest.raises(hilum.InputError, match="No space left"):
        hilum.audit(put(tmp_path / "d", {"1.png": 1}), out=out, checks="files")
    assert contents(out) == before


def test_a_new_model_replaces_all_of_the_old_one_or_none(tmp_path):
    old = {"model.json": "old", "model.onnx": "old", "members/0/model.json": "old", "notes.txt": "mine"}
    out = put(tmp_path, old)
    before = contents(out)

    def failing():
        yield "model.json", b"new"
        raise hilum.HilumError("the server has gone")

    with pytest.raises(hilum.HilumError):
        write_outputs(out, failing(), obsolete=_earlier_model(out))
    assert contents(out) == before
    write_outputs(out, [("model.json", b"new")], obsolete=_earlier_model(out))
    assert {path.name: path.read_text() for path in out.rglob("*.*")} == {"model.json": "new", "notes.txt": "mine"}
