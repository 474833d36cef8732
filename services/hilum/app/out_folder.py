"""The `--out` folder."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hilum.domain.errors import InputError
from hilum.domain.outputs import HEAD_BYTES, PREDICTIONS, SPARE_PREDICTIONS, is_own_output
from hilum.domain.specs import Job
from hilum.engine.files import absent_folders, draft_in, make_folder, sync_folder, write_to_disk


def _refusal(out: Path, error: OSError) -> InputError:
    reason = "a file is in the way" if isinstance(error, FileExistsError | NotADirectoryError) else error.strerror
    return InputError(f"cannot write to --out {out}: {reason}")


def check_writable(out: Path) -> None:
    """Before the work, so that none is lost. Leaves nothing behind."""
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    try:
        tempfile.TemporaryDirectory(dir=nearest).cleanup()
    except OSError as error:
        raise _refusal(out, error) from error


def check_spares_inputs(outputs: Iterable[Path], inputs: Iterable[str | Path]) -> None:
    protected = {Path(path).resolve() for path in inputs}
    for path in outputs:
        if path.resolve() in protected:
            raise InputError(f"--out would overwrite the input {path}; choose another folder")


def check_spares_images(job: Job, out: Path) -> None:
    """A figure of `explain` has its image's stem, so beside a PNG it would replace it."""
    check_writable(out)
    check_spares_inputs([out], (dataset.location for dataset in job.datasets))
    check_spares_inputs(out.resolve().parents, (dataset.location for dataset in job.datasets if not dataset.files))


def is_foreign(path: Path) -> bool:
    """Whether a file with the name of an audit's is there, which no audit wrote."""
    if not path.is_file():
        return False
    with _explained(path.parent), path.open("rb") as file:
        return not is_own_output(path.name, file.read(HEAD_BYTES))


def check_spares_foreign_flags(out: Path) -> None:
    """A dataset's own table may have that name, and be read without being named."""
    if is_foreign(path := out / "flags.csv"):
        raise InputError(f"--out would overwrite {path}, which no audit wrote; choose another folder")


def sparing_predictions(
    out: Path, files: dict[str, bytes], inputs: Iterable[str]
) -> tuple[dict[str, bytes], list[Path]]:
    """The files to write, and an earlier audit's predictions, which go. Many users' own scores have that name."""
    given = {Path(path).resolve() for path in inputs}
    names = (PREDICTIONS, SPARE_PREDICTIONS)
    free = [name for name in names if (out / name).resolve() not in given and not is_foreign(out / name)]
    files = dict(files)
    if PREDICTIONS in files:
        if not free:
            raise InputError(f"--out would overwrite {out / SPARE_PREDICTIONS}; choose another folder")
        files[free[0]] = files.pop(PREDICTIONS)
    return files, [out / name for name in free if (out / name).is_file()]


def check_holds_no_input(out: Path, inputs: Iterable[str]) -> None:
    for path in inputs:
        if Path(path).resolve().is_relative_to(out.resolve()):
            raise InputError(f"--out would overwrite the input {path}; choose another folder")


@contextmanager
def _explained(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _refusal(out, error) from error


def _remove_empty(folders: list[Path]) -> None:
    for folder in reversed(folders):
        with suppress(OSError):
            folder.rmdir()


class _Replacement:
    """New files wait in a hidden folder until all are on the disk. What follows is only renaming, and can be undone."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self._hidden = draft_in(out)
        self._made_for_out = absent_folders(out)
        self._made_for_files: list[Path] = []
        self._drafts: dict[Path, Path] = {}
        self._set_aside: dict[Path, Path] = {}
        self._placed: list[Path] = []

    def add(self, name: str, content: bytes) -> None:
        make_folder(self._hidden)
        draft = self._drafts.setdefault(self._out / name, self._hidden / f"new-{len(self._drafts)}")
        write_to_disk(draft, content)

    def carry_out(self, obsolete: Iterable[Path]) -> None:
        """Every old file goes before a new one comes, so not even a power cut leaves both kinds."""
        for path in dict.fromkeys([*obsolete, *self._drafts]):
            if path in self._drafts and path.is_dir():
                raise InputError(f"cannot write to --out {self._out}: the folder {path} is in the way")
            if os.path.lexists(path):
                self._set_aside[path] = self._hidden / f"old-{len(self._set_aside)}"
                path.replace(self._set_aside[path])
        for path, draft in self._drafts.items():
            self._made_for_files += absent_folders(path.parent)
            make_folder(path.parent)
            self._placed.append(path)
            draft.replace(path)
        for folder in {path.parent for path in self._drafts}:
            sync_folder(folder)

    def undo(self) -> None:
        """If an old file cannot be put back, this raises, and the file stays in the hidden folder."""
        for path in self._placed:
            path.unlink(missing_ok=True)
        _remove_empty(self._made_for_files)
        for path, old in reversed(self._set_aside.items()):
            if os.path.lexists(old):
                old.replace(path)
        self.clean_up()
        _remove_empty(self._made_for_out)

    def clean_up(self) -> None:
        shutil.rmtree(self._hidden, ignore_errors=True)


def write_outputs(out: Path, files: Iterable[tuple[str, bytes]], *, obsolete: Iterable[Path] = ()) -> list[str]:
    """Writes all the files, or leaves `out` as it was. Answers with their names.

    `files` may be computed as it is read. `obsolete` are files and folders in `out` that go with the old files.
    """
    replacement = _Replacement(out)
    names = []
    try:
        for name, content in files:
            with _explained(out):
                replacement.add(name, content)
            names.append(name)
        with _explained(out):
            if names:
                replacement.carry_out(obsolete)
    except BaseException:
        with _explained(out):
            replacement.undo()
        raise
    replacement.clean_up()
    return names
