"""Turns what a user or a caller names into absolute locations, and refuses what they may not name."""

import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any, Literal

from hilum.domain.errors import ForbiddenError, InputError, NotFoundError
from hilum.domain.model import CARD_FILE, STORED, TRITON
from hilum.domain.values import Value
from hilum.engine import layout
from hilum.engine.places import S3, is_plain_path, relative_path, without_links
from hilum.engine.records import read_record
from hilum.engine.store import Store
from hilum.ingestion.tables.grid import TABLE_SUFFIXES
from hilum.models.folder import split_architecture
from hilum.models.loader import lend_module

UPLOAD = "upload://"
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
"""Of a job, an upload or a stored model."""
MOST_LOCATIONS = 1000
"""In one option, on a server. Each costs a look at the store."""
_NO_URL = "the server fetches no URL; name an upload, or a bucket in its HILUM_BUCKETS"
_NOT_OFFERED = "the server reads only uploads and the locations in its HILUM_BUCKETS"
_OUTSIDE = "its settings name, or link to, something that is not one of its own files or folders"

Location = str | os.PathLike[str]


class Upload(Value):
    """`uploads/ID/upload.json`. It is written last, so an upload that has one is whole."""

    format_version: Literal[1] = 1
    files: int
    bytes: int


def _is_absolute(path: str) -> bool:
    """On Windows, also with only a drive or only a root."""
    return bool(PurePath(path).anchor)


def _lies_in(location: str, folder: str) -> bool:
    return relative_path(location, folder) is not None


def _is_special_file(location: str) -> bool:
    """Such as a named pipe, which would keep its reader waiting for ever."""
    return os.path.exists(location) and not os.path.isfile(location) and not os.path.isdir(location)


def checked_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise InputError("a name or id is up to 128 letters, digits, dots, hyphens and underscores")
    return name


def _in_bucket(location: str) -> str:
    path = location.removeprefix(S3).strip("/")
    if not path or posixpath.normpath(path) != path or path.startswith("..") or "\\" in path:
        raise InputError(f"{location} is not a plain s3://bucket/prefix")
    return S3 + path


class Locator:
    """For someone on this machine, who may name anything on it. `base` is what a relative path starts from."""

    confined = False

    def can_read(self, _location: str) -> bool:
        return True

    def dataset(self, location: Location, base: str) -> str:
        text = os.fspath(location)
        if text.startswith(S3):
            return _in_bucket(text)
        if "://" in text:
            raise InputError(f"{text}: only paths on this machine and s3:// locations can be read")
        if base.startswith(S3) and not _is_absolute(text):
            return _in_bucket(S3 + posixpath.normpath(f"{base.removeprefix(S3)}/{text}"))
        return os.path.abspath(Path(base, Path(text).expanduser()))

    def model(self, model: Any, base: str) -> str:
        if hasattr(model, "state_dict"):
            return lend_module(model)
        if not isinstance(model, str | os.PathLike):
            raise InputError(f"a model is a path, an address or a torch module, not {type(model).__name__}")
        if os.fspath(model).startswith((TRITON, STORED)):
            return os.fspath(model)
        architecture, location = split_architecture(os.fspath(model))
        absolute = self.dataset(location, base)
        return f"{architecture}:{absolute}" if architecture else absolute


class ClientLocator(Locator):
    """Leaves buckets and uploads to the server."""

    def can_read(self, location: str) -> bool:
        return "://" not in location

    def dataset(self, location: Location, base: str) -> str:
        text = os.fspath(location)
        return text if text.startswith(UPLOAD) else super().dataset(location, base)


class ServerLocator(Locator):
    """For a caller, who may name uploads, stored models, and what lies under `roots`. It touches nothing else."""

    confined = True

    def __init__(self, store: Store, roots: Sequence[str], triton_models: Sequence[str] = ()) -> None:
        self._store = store
        self._roots = [root.rstrip("/") for root in roots]
        self._triton_models = triton_models

    def _upload(self, location: str) -> str:
        name, _, path = location.removeprefix(UPLOAD).partition("/")
        if not NAME.fullmatch(name) or not read_record(self._store, layout.upload_record(name), Upload):
            raise NotFoundError(f"there is no upload '{name[:128]}'")
        return self._below(f"{self._store.location}/{layout.upload_files(name)}", path)

    def _below(self, root: str, path: str) -> str:
        inner = posixpath.normpath(path or ".")
        if inner == ".":
            return root
        if "\\" in inner or not is_plain_path(inner):
            raise ForbiddenError.naming_nobody("a path may not lead out of its dataset, and needs forward slashes")
        return f"{root}/{inner}"

    def _offers(self, location: str) -> bool:
        """Nothing in or around the store, which holds everyone's images and the key that hides identifiers."""
        if not any(root.startswith(S3) == location.startswith(S3) for root in self._roots):
            return False
        location = without_links(location)
        store = without_links(self._store.location)
        # A table stands for its whole folder.
        reach = os.path.dirname(location) if location.lower().endswith(TABLE_SUFFIXES) else location
        if _lies_in(location, store) or _lies_in(store, reach):
            return False
        if location.startswith(S3):
            return any(_lies_in(location, root) for root in self._roots)
        if _is_special_file(location):
            return False
        # On disk a root is a site's folder, of which only single deliveries are offered.
        return any(relative_path(location, without_links(root)) not in {None, "."} for root in self._roots)

    def dataset(self, location: Location, base: str) -> str:
        text = os.fspath(location)
        if text.startswith(UPLOAD):
            return self._upload(text)
        if base and "://" not in text and not _is_absolute(text):  # in a dataset's own hilum.yaml
            inner = self._below(base, text)
            if _lies_in(base, f"{self._store.location}/{layout.UPLOADS}") or self._offers(inner):
                return inner
        elif "://" in text and not text.startswith(S3):
            raise ForbiddenError.naming_nobody(_NO_URL)
        elif self._offers(absolute := _in_bucket(text) if text.startswith(S3) else os.path.normpath(text)):
            return absolute
        raise ForbiddenError(_NOT_OFFERED, anonymous=_OUTSIDE)

    def model(self, model: Any, base: str) -> str:
        text = str(model)
        if text.startswith(STORED):
            name = text.removeprefix(STORED)
            if not NAME.fullmatch(name) or not self._store.exists(f"{layout.model(name)}/{CARD_FILE}"):
                raise NotFoundError(f"there is no model '{name[:128]}'")
            return text
        if text.startswith(TRITON):
            if (
                not re.fullmatch(r"[^/:]+(/\d+)?", name := text.removeprefix(TRITON))
                or name.partition("/")[0] not in self._triton_models
            ):
                raise ForbiddenError(
                    "the server audits only the Triton models in its HILUM_TRITON_MODELS, as triton://NAME"
                )
            return text
        return super().model(text, base)

    def outward(self, message: str) -> str:
        """With locations in the store as callers know them."""
        slash = r"[\\/]"
        store = re.escape(self._store.location)
        message = re.sub(rf"{store}{slash}{layout.UPLOADS}{slash}([^\\/]+){slash}files", rf"{UPLOAD}\1", message)
        message = re.sub(rf"{store}{slash}{layout.MODELS}{slash}", STORED, message)
        return message.replace(self._store.location, "HILUM_STORE")
