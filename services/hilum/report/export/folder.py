"""The folder or bucket prefix of an export: which files are Hilum's, and whether the export is finished."""

import io
import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import BaseModel, ValidationError

from hilum.domain.errors import InputError, UnavailableError
from hilum.domain.export import CLAIM, DATALIST, METADATA, OWN_CONFIG, OWN_TABLE
from hilum.domain.specs import Modality
from hilum.domain.splits import ROLES
from hilum.engine.files import PARTIAL, write_whole
from hilum.engine.places import BucketPath, files_below, locate
from hilum.engine.store import StoreFullError

_TABLES = (DATALIST, OWN_TABLE, *(f"{split}/{METADATA}" for split in ROLES))
_DRAFT = re.compile(rf"\.[0-9a-f]{{32}}{re.escape(PARTIAL)}")
_LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini")
"""A file manager leaves these wherever someone has looked."""

_UNFINISHED = "This export is not finished. Run the same 'hilum export' command again."
_SIGNS = {
    "UNFINISHED.txt": f"{_UNFINISHED}\n",
    # Without any metadata, imagefolder would load the pictures so far. It refuses a table that names no file.
    **{f"{split}/metadata.jsonl": json.dumps({"unfinished": _UNFINISHED}) for split in ROLES},
}
# An audit then reads the weights too, and refuses the export until it has that table.
_CONFIG = f"version: 1\nlabels: {OWN_TABLE}\ncleaned: true\n"


class _Claim(BaseModel):
    """The files that Hilum may replace and delete. Each is listed before it is written."""

    format_version: Literal[1] = 1
    files: list[str]


class Folder:
    """Each file appears whole or not at all. `option` names the place in messages."""

    def __init__(self, location: str, option: str) -> None:
        self.root = locate(location)
        self._option = option

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except StoreFullError as error:
            raise UnavailableError(f"cannot write to {self._option} {self.root}: the bucket is full") from error
        except OSError as error:
            reason = "a file is in the way" if isinstance(error, FileExistsError | NotADirectoryError) else None
            raise InputError(f"cannot write to {self._option} {self.root}: {reason or error.strerror}") from error

    def read(self, name: str) -> bytes | None:
        place = self.root / name
        with self._explained(), suppress(FileNotFoundError):
            return place.bucket.get(place.key) if isinstance(place, BucketPath) else place.read_bytes()
        return None

    def write(self, name: str, content: bytes) -> None:
        place = self.root / name
        with self._explained():
            if isinstance(place, BucketPath):
                place.bucket.put(place.key, io.BytesIO(content))
            else:
                write_whole(place, content)

    def delete(self, name: str) -> None:
        place = self.root / name
        with self._explained():
            if isinstance(place, BucketPath):
                place.bucket.delete(place.key)
            else:
                place.unlink(missing_ok=True)


class ExportFolder(Folder):
    def __init__(self, location: str) -> None:
        super().__init__(location, "--out")

    def _claim(self, names: Collection[str]) -> None:
        self.write(CLAIM, _Claim(files=sorted(names)).model_dump_json().encode())

    def _sorted_files(self) -> tuple[set[str], set[str]]:
        """The files that are there: Hilum's own, and other people's."""
        try:
            claimed = set(_Claim.model_validate_json(self.read(CLAIM) or b'{"files": []}').files)
        except ValidationError:
            problem = "holds an export that is damaged, or from a newer Hilum"
            raise InputError(f"--out {self.root} {problem}; choose another folder") from None
        present = {name for name in files_below(self.root) if not _LITTER.fullmatch(PurePosixPath(name).name)}
        own = {name for name in present if name in claimed or _DRAFT.fullmatch(PurePosixPath(name).name)}
        return own, present - own - {CLAIM}

    def check_is_free(self) -> set[str]:
        """Answers with the files of an earlier export."""
        own, foreign = self._sorted_files()
        if foreign:
            raise InputError(
                f"--out {self.root} holds files that no export wrote, such as {min(foreign)}; "
                "move them away, or choose an empty folder"
            )
        return own

    def check_is_of(self, names: Collection[str]) -> None:
        """`names` are those that all the audit's images would get. With none in common, `--out` was a slip."""
        earlier = {PurePosixPath(name).name for name in self.check_is_free() if name.endswith(".png")}
        if earlier and earlier.isdisjoint(names):
            raise InputError(f"--out {self.root} holds an export of other images; choose another folder, or delete it")

    def begin(self, pictures: Collection[str], modality: Modality | None) -> None:
        """From here until `finish`, nothing loads the export. `modality` is for pictures that no longer show it."""
        config = f"{_CONFIG}modality: {modality}\n" if modality else _CONFIG
        own = self.check_is_free()
        self._claim({*own, *pictures, *_TABLES, *_SIGNS, OWN_CONFIG})
        for name, text in (_SIGNS | {OWN_CONFIG: config}).items():
            self.write(name, text.encode())
        for name in _TABLES:
            self.delete(name)

    def finish(self, pictures: Collection[str], tables: Mapping[str, str]) -> None:
        own, _ = self._sorted_files()
        for name in own - {*pictures, *_SIGNS, OWN_CONFIG}:
            self.delete(name)
        for name, text in tables.items():
            self.write(name, text.encode())
        for name in reversed(_SIGNS):
            self.delete(name)
        self._claim({*pictures, *tables, OWN_CONFIG})
        for split in ROLES if isinstance(self.root, Path) else ():
            with suppress(OSError):  # it is not empty
                Path(str(self.root), split).rmdir()
