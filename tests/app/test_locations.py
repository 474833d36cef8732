"""What a caller may name, also with Windows' spelling of paths."""

import ntpath
import os
from pathlib import PureWindowsPath
from types import SimpleNamespace

import pytest

from hilum.app.options import locations
from hilum.app.options.locations import ServerLocator
from hilum.app.uploads import receive
from hilum.client import sending
from hilum.domain.errors import ForbiddenError, InputError
from hilum.engine import places
from hilum.engine.opening import open_store

from builders import put

UPLOADED = b'{"files": 1, "bytes": 1}'


@pytest.fixture
def windows(monkeypatch):
    """A store, as a server there would have it."""
    for module in (places, locations, sending):
        monkeypatch.setattr(module, "PurePath", PureWindowsPath)
    for module in (places, locations):
        monkeypatch.setattr(module, "os", SimpleNamespace(path=ntpath, fspath=os.fspath))
    return SimpleNamespace(location=r"C:\in\north\store", get=lambda _: UPLOADED, delete_folder=lambda _: None)


@pytest.mark.parametrize(
    ("place", "expected"),
    [(r"C:\data\a\1.png", "a/1.png"), ("c:/DATA/1.png", "1.png"), (r"C:\data-2\1.png", None), (r"D:\data\1.png", None)],
)
def test_a_windows_path_is_found_within_its_folder(place, expected, windows):
    assert places.path_within(PureWindowsPath(place), PureWindowsPath(r"C:\data")) == expected


def test_a_server_on_windows_offers_deliveries_and_not_its_store(windows):
    locator = ServerLocator(windows, [r"C:\in\north"])
    assert locator.dataset("labels.csv", r"C:\in\north\june") == r"C:\in\north\june/labels.csv"
    assert locator.dataset(r"C:\in\north\hilum.yaml", r"C:\in\north\june") == r"C:\in\north\hilum.yaml"
    assert locator.dataset("t.csv", r"C:\in\north\store\uploads\u\files").endswith("files/t.csv")
    for location in (r"C:\in\north\STORE\secrets", r"C:\in\north\t.csv", r"C:\in\south\x", "D:x", r"..\..\south"):
        with pytest.raises(ForbiddenError):
            locator.dataset(location, r"C:\in\north\june")
    assert locator.outward(r"C:\in\north\store\uploads\u\files\x is empty") == r"upload://u\x is empty"


@pytest.mark.parametrize("path", [r"..\..\secrets\key", r"a\b", "C:/key", "C:key"])
def test_an_upload_cannot_leave_its_folder_on_windows(path, windows):
    with pytest.raises(InputError, match="plain relative path"):
        receive(windows, [(path, b"x")], 10)


def test_a_client_on_windows_names_a_table_inside_what_it_has_sent(windows):
    sender = sending.Sender(None)
    sender._sent[r"C:\data"] = "upload://u/data"
    assert sender.location(r"C:\data\tables\t.csv") == "upload://u/data/tables/t.csv"


def test_no_caller_can_name_the_key_that_hides_identifiers(tmp_path):
    put(tmp_path, {"site/store/secrets/key": "k", "site/store/uploads/u/upload.json": UPLOADED, "site/d/1.png": "x"})
    (tmp_path / "site/d/link").symlink_to(tmp_path / "site/store/secrets")
    store = open_store(str(tmp_path / "site/store"))
    locator = ServerLocator(store, [str(tmp_path)])
    assert locator.dataset("1.png", f"{tmp_path}/site/d") == f"{tmp_path}/site/d/1.png"
    for location, base in (
        (f"{store.location}/secrets/key", ""),
        (f"{tmp_path}/site", ""),
        ("link/key", f"{tmp_path}/site/d"),
        ("upload://u/../../../secrets/key", ""),
        ("../../../secrets/key", f"{store.location}/uploads/u/files"),
    ):
        with pytest.raises(ForbiddenError):
            locator.dataset(location, base)
