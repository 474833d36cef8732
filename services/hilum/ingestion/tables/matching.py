"""Finds the files that a table's cells name.

A cell fits a file when either path ends with the other. Spellings are tried from the strictest to the loosest, and a
fit is kept only if what it ignores cannot be what tells one patient's file from another's. A row that is left without
a file is reported, which a wrong label never is.
"""

import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import takewhile
from typing import NamedTuple

from hilum.domain.errors import InputError
from hilum.ingestion.files import without_suffix
from hilum.ingestion.folders import PLAIN_FOLDER
from hilum.ingestion.tables.keys import mixes_widths, plain
from hilum.ingestion.vocabulary import split_name

Parts = tuple[str, ...]
Spelling = Callable[[str], Parts]
Roots = tuple[Parts, Parts]
"""The folders that all cells begin with, and those that all files lie in. They say where the set was kept."""

_MAX_PARTS = 64
_NO_NAMES = frozenset({"", ".", ".."})
_REUSED_SHARE = 0.2
"""When this many names recur in other folders, a name alone identifies nothing."""
_CONFLATED_SHARE = 0.02
"""When a looser spelling makes this many files alike, the difference that it ignores means something."""
_ENOUGH_ROWS = 3
"""To show that a whole folder has moved, and not that one file is absent."""


def _parts(path: str) -> Parts:
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    if not _NO_NAMES.isdisjoint(parts):
        parts = [part for part in parts if part not in _NO_NAMES]
    return tuple(parts[-_MAX_PARTS:]) or ("",)


def _any_case(path: str) -> Parts:
    return _parts(path.casefold())


def _any_suffix(path: str) -> Parts:
    """Twice, since converting x.dcm often gives x.dcm.png."""
    return _any_case(without_suffix(without_suffix(path)))


def _any_zeros(path: str) -> Parts:
    *folders, name = _any_suffix(path)
    return (*folders, plain(name))


def _stem(path: str) -> str:
    name = without_suffix(without_suffix(path.rpartition("/")[2]))
    is_simple = name.isascii() and "\\" not in name and name not in _NO_NAMES
    return name.lower() if is_simple else _any_suffix(path)[-1]


def _folders_in(paths: Iterable[str], spell: Spelling) -> set[Parts]:
    """Their names are interned, since each patient may have a folder with the same folders in it."""
    folders = {path.rpartition("/")[0] for path in paths}
    return {tuple(map(sys.intern, spell(f"{folder}/x")[:-1])) for folder in folders}


@lru_cache(maxsize=10_000)
def _telling(folders: Parts) -> Parts:
    """Without folders such as `images`, which say nothing about whose images they hold. A numbered one may."""
    return tuple(name for name in folders if name[-1].isdigit() or not PLAIN_FOLDER.fullmatch(name))


@lru_cache(maxsize=10_000)
def _essential(folders: Parts) -> Parts:
    return tuple(split_name(name) or name for name in _telling(folders))


def _any_folders(path: str) -> Parts:
    """Only the folders that tell images apart, with one name for each split."""
    parts = _any_suffix(path)
    return (*_essential(parts[:-1]), parts[-1])


def _reuses(names: Iterable[object]) -> bool:
    uses = Counter(names)
    return sum(used for used in uses.values() if used > 1) >= _REUSED_SHARE * max(uses.total(), 1)


def _nest(one: Parts, other: Parts) -> bool:
    shared = min(len(one), len(other))
    return one[-shared:] == other[-shared:]


def _are_siblings(one: Parts, other: Parts) -> bool:
    """Whether the two hold folders such as p05 and p06, or train and test. One is not the other after a move."""

    def kinds(folders: Parts) -> set[str]:
        numbered = {re.sub(r"\d+", "#", name) for name in folders if re.fullmatch(r"\D{0,9}\d+", name)}
        return numbered | {"a split" for name in folders if split_name(name)}

    return bool(kinds(one) & kinds(other))


def _common_root(folders: Collection[Parts], others: Collection[Parts]) -> Parts:
    """The folders that all of them begin with, up to the first that the other side has too."""
    known = {name for parts in others for name in parts}
    shared = takewhile(lambda level: len(set(level)) == 1 and level[0] not in known, zip(*folders, strict=False))
    return tuple(level[0] for level in shared)


def _below(root: Parts, spell: Spelling) -> Spelling:
    def spell_below(path: str) -> Parts:
        parts = spell(path)
        starts_with_root = len(parts) > len(root) and tuple(map(str.casefold, parts[: len(root)])) == root
        return parts[len(root) :] if starts_with_root else parts

    return spell_below if root else spell


class _Shift(NamedTuple):
    """How a cell and the file that it fits differ."""

    dropped: Parts = ()
    """The cell's folders that the file lacks."""
    added: Parts = ()
    """The first file's folders that the cell lacks."""


class _Fit(NamedTuple):
    files: list[str]
    shared: int
    """The length of the end that cell and file have in common."""
    shift: _Shift = _Shift()


class _Tails:
    """Files by the ends of their paths, under one spelling. The keys are joined, which takes a third of the memory."""

    def __init__(self, paths: Sequence[str], spell: Spelling) -> None:
        self._spell = spell
        self._whole: dict[str, list[str]] = {}
        for path in paths:
            key = "/".join(spell(path))
            if key in self._whole:
                self._whole[key].append(path)
            else:
                self._whole[path if key == path else key] = [path]
        self._by_length: dict[int, dict[str, list[str]]] = {}
        self._shift = lru_cache(maxsize=10_000)(_Shift)

    def __len__(self) -> int:
        return len(self._whole)

    def _ending(self, length: int) -> dict[str, list[str]]:
        """Built only for the lengths that cells have, which is mostly one."""
        if length not in self._by_length:
            ending = self._by_length[length] = {}
            for key, paths in self._whole.items():
                if tail := _tail(key, length):
                    if tail in ending:
                        ending[tail] += paths
                    else:
                        ending[tail] = paths.copy()
        return self._by_length[length]

    def fit(self, parts: Parts) -> _Fit | None:
        key = "/".join(parts)
        if key in self._whole:
            return _Fit(self._whole[key], len(parts))
        if files := self._ending(len(parts)).get(key):
            return _Fit(files, len(parts), self._shift((), self._spell(files[0])[: -len(parts)]))
        for start in range(1, len(parts)):
            if files := self._whole.get("/".join(parts[start:])):
                return _Fit(files, len(parts) - start, self._shift(parts[:start], ()))
        return None


def _tail(path: str, length: int) -> str | None:
    """Its last parts, if it has more than that many."""
    pieces = path.rsplit("/", length)
    return path[len(pieces[0]) + 1 :] if len(pieces) > length else None


class FileIndex:
    def __init__(self, paths: Sequence[str], root_name: str = "") -> None:
        """`root_name` is that of the folder which the paths are relative to."""
        self.paths = paths
        self.root_name = root_name.casefold()
        self.exact = set(paths)

    @cached_property
    def stems(self) -> Counter[str]:
        return Counter(map(_stem, self.paths))

    @cached_property
    def _numbers(self) -> set[str]:
        return {plain(name) for name in self.stems if name.isdigit()}

    @cached_property
    def folders(self) -> set[Parts]:
        """Those that hold files."""
        return _folders_in(self.paths, _any_case)

    @cached_property
    def folder_names(self) -> set[str]:
        return {name for folder in self.folders for name in folder}

    @cached_property
    def reuses_names(self) -> bool:
        return _reuses(self.stems.elements())

    def names_a_file(self, cell: str) -> bool:
        """Whether some file has that name, in any folder."""
        return cell in self.exact or _stem(cell) in self.stems

    def names_a_number(self, cell: str) -> bool:
        return plain(cell) in self._numbers

    def candidates(self, cells: Iterable[str], table: str) -> dict[str, list[str]]:
        """The files that each cell may name; several when it lacks the folders that tell them apart."""
        return _Search(self, [cell for cell in dict.fromkeys(cells) if cell], table).run()


class _Search:
    """The search for the files of one column."""

    def __init__(self, index: FileIndex, cells: list[str], table: str) -> None:
        self._index, self._cells, self._table = index, cells, table
        self._found = {cell: [cell] for cell in cells if cell in index.exact}
        self._owners = {cell: cell for cell in self._found}
        """The first cell that named each file."""
        self._whole_paths = len(self._found)
        self._distinct_files = len(index.paths)
        self._recurring: dict[int, bool] = {}

    def run(self) -> dict[str, list[str]]:
        index = self._index
        rest = [cell for cell in self._cells if cell not in self._found]
        rest = [cell for cell in rest if index.names_a_file(cell) or index.names_a_number(cell)]
        if not rest:
            return self._found
        roots = self._roots(self._cell_folders, index.folders)
        if self._contradict(*roots):
            roots = (), ()
        for spell in (_parts, _any_case, _any_suffix):
            rest = self._try(rest, spell, roots)
        if not (self._found and mixes_widths(index.stems.keys())):
            self._try([cell for cell in rest if plain(cell).isdigit()], _any_zeros, roots)
        self._try_moved([cell for cell in rest if cell not in self._found])
        return self._found

    @staticmethod
    def _roots(of_cells: Collection[Parts], of_files: Collection[Parts]) -> Roots:
        return _common_root(of_cells, of_files), _common_root(of_files, of_cells)

    def _contradict(self, of_cells: Parts, of_files: Parts) -> bool:
        """Whether the table speaks of one folder, and the files lie in another."""
        return bool(_telling(of_cells) and _telling(of_files)) or self._is_beside_the_dataset(of_cells)

    def _is_beside_the_dataset(self, folders: Parts) -> bool:
        root = _essential((self._index.root_name,)) if self._index.root_name else ()
        last = _essential(folders)[-1:]
        return last != root and _are_siblings(last, root)

    @cached_property
    def _spelt(self) -> set[str]:
        return {"/".join(_any_suffix(cell)) for cell in self._cells}

    @cached_property
    def _cell_folders(self) -> set[Parts]:
        with_folders = (cell for cell in self._cells if "/" in cell or "\\" in cell)
        return {tuple(map(sys.intern, _any_suffix(cell)[:-1])) for cell in with_folders} - {()}

    @cached_property
    def _names_the_root(self) -> bool:
        """As `p05/1.png` does in the folder p05. Then `p06/2.png` is not this folder's 2.png."""
        root = self._index.root_name
        return bool(root and _telling((root,))) and any(root in folders for folders in self._cell_folders)

    def _tails_recur(self, length: int) -> bool:
        if length not in self._recurring:
            self._recurring[length] = _reuses(filter(None, (_tail(path, length) for path in self._spelt)))
        return self._recurring[length]

    def _try(self, cells: list[str], spell: Spelling, roots: Roots, *, fewest: int = 0) -> list[str]:
        """Returns the cells that this spelling fits to no file. A fit that is refused is not tried more loosely."""
        if not cells:
            return []
        spell_cell = _below(roots[0], spell)
        tails = _Tails(self._index.paths, _below(roots[1], spell))
        fits = {cell: fit for cell in cells if (fit := tails.fit(spell_cell(cell)))}
        distinct_files = len(tails)
        del tails  # the largest thing here
        free = {cell: fit for cell, fit in fits.items() if not self._is_taken(cell, fit)} if self._owners else fits
        conflated = self._distinct_files - distinct_files + len(fits) - len(free)
        self._distinct_files = distinct_files
        if self._found and spell is not _parts and conflated > _CONFLATED_SHARE * len(self._found):
            # 1.png and 1.jpg are different images here. Only a name without a suffix has no stricter spelling.
            free = {c: fit for c, fit in free.items() if spell is _any_suffix and without_suffix(c) == c}
        shifts = Counter(fit.shift for fit in free.values())
        self._whole_paths += shifts[_Shift()]
        kept = {
            cell: fit
            for cell, fit in free.items()
            if self._is_credible(fit, partial(spell_cell, cell), shifts[fit.shift], len(free))
        }
        if len(kept) >= fewest:
            self._claim(kept)
        return [cell for cell in cells if cell not in fits]

    def _try_moved(self, cells: list[str]) -> None:
        """Where cells and files each have a folder that the other lacks, only several rows can show a move."""
        if not cells:
            return
        roots = self._roots(set(map(_essential, self._cell_folders)), set(map(_essential, self._index.folders)))
        if not self._contradict(*roots):
            self._try(cells, _any_folders, roots)
        elif not (self._found or _are_siblings(*roots) or self._is_beside_the_dataset(roots[0])):
            self._try(cells, _any_folders, roots, fewest=_ENOUGH_ROWS)

    def _is_taken(self, cell: str, fit: _Fit) -> bool:
        """By a cell that fits it better, and that is no other way to write this one."""
        owner = self._owners.get(fit.files[0]) if len(fit.files) == 1 else None
        return owner is not None and not _are_one_path(cell, owner)

    def _is_credible(self, fit: _Fit, spelt: Callable[[], Parts], alike: int, fits: int) -> bool:
        """Whether the folders that only one side has can be ignored. `alike` of the `fits` ignore the same ones."""
        dropped, added = fit.shift
        if not (dropped or added) or (dropped and dropped[-1].casefold() == self._index.root_name):
            return True
        if dropped and self._tails_recur(fit.shared):
            return False
        ignored = _telling(tuple(map(str.casefold, dropped + added)))
        if not ignored:
            return True
        # Where most cells are whole paths, one that fits only in another folder names an absent file.
        if self._whole_paths > fits / 2 and (alike < _ENOUGH_ROWS or self._index.reuses_names):
            return False
        if added:
            folders = tuple(map(str.casefold, spelt()[:-1])) if fit.shared > 1 else ()
            return not (_telling(folders) and folders in self._index.folders)
        is_a_folder_here = ignored[-1] in self._index.folder_names
        return not (self._names_the_root or is_a_folder_here or self._is_beside_the_dataset(ignored))

    def _claim(self, fits: dict[str, _Fit]) -> None:
        for cell, fit in fits.items():
            self._found[cell] = fit.files
            owner = self._owners.setdefault(fit.files[0], cell) if len(fit.files) == 1 else cell
            if owner != cell and not _are_one_path(cell, owner):
                raise InputError(
                    f"both '{owner}' and '{cell}' in {self._table} fit {fit.files[0]}; correct the table's paths",
                    anonymous="two different paths in a table fit one file; correct the table's paths",
                )


def _are_one_path(one: str, other: str) -> bool:
    """One of them may leave out the first folders, or the suffix."""
    spell = _any_suffix if without_suffix(one) == one or without_suffix(other) == other else _any_case
    return _nest(spell(one), spell(other))
