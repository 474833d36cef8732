from contextlib import closing

from hilum.ingestion.guard import CrashGuard

from builders import encoded, film


def test_the_child_imports_nothing_from_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "random.py").write_text("open('imported', 'w')")
    monkeypatch.chdir(tmp_path)
    with closing(CrashGuard()) as guard:
        assert not guard.is_deadly(encoded(film()))
    assert not (tmp_path / "imported").exists()
