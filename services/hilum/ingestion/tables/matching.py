"""Finds the file that a table's cell names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from hilum.domain.errors import InputError
from hilum.ingestion.files import without_suffix

Parts = tuple[str, ...]


def _parts(path: str) -> Parts:
    return tuple(part for part in re.split(r"[\\/]+", unicodedata.normalize("NFC", path)) if part not in {"", "."})


def _any_case(path: str) -> Parts:
    return _parts(path.casefold())


def _any_suffix(path: str) -> Parts:
    return _any_case(without_suffix(path))


def _any_zeros(path: str) -> Parts:
    """Spreadsheets turn 00012 into 12."""
    return _any_suffix(re.sub(r"(^|[\\/])0+(?=\d+$)", r"\1", without_suffix(path)))


def _as_folder(path: str) -> Parts:
    return _any_case(path)[:-1]


class _Tails:
    """Files by every tail of their path, under one way of spelling it."""

    def __init__(self, paths: Iterable[str], spell: Callable[[str], Parts]) -> None:
        self.spell = spell
        self.whole: defaultdict[Parts, list[str]] = defaultdict(list)
        self.ending: defaultdict[Parts, list[str]] = defaultdict(list)
        for path in paths:
            parts = spell(path)
            self.whole[parts].append(path)
            for start in range(len(parts)):
                self.ending[parts[start:]].append(path)

    def nested(self, parts: Parts) -> list[str]:
        """Files whose path is the cell, ends with it, or is how it ends."""
        stale_prefix = (self.whole.get(parts[start:]) for start in range(1, len(parts)))
        return self.whole.get(parts) or self.ending.get(parts) or next(filter(None, stale_prefix), [])

    def overlapping(self, parts: Parts) -> list[str]:
        """Files that end as the cell does, for as long as any does."""
        return next(filter(None, (self.ending.get(parts[start:]) for start in range(len(parts)))), [])


class FileIndex:
    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._exact = set(paths)

    @cached_property
    def _spellings(self) -> list[_Tails]:
        return [_Tails(self._paths, spell) for spell in (_parts, _any_case, _any_suffix)]

    @cached_property
    def _numbered(self) -> _Tails:
        return _Tails(self._paths, _any_zeros)

    @cached_property
    def _folders(self) -> dict[Parts, dict[Parts, list[str]]]:
        """For each way to name a folder, the folders so named and all files below each."""
        folders: defaultdict[Parts, defaultdict[Parts, list[str]]] = defaultdict(lambda: defaultdict(list))
        for path in self._paths:
            parts = _as_folder(path)
            for stop in range(1, len(parts) + 1):
                for start in range(stop):
                    folders[parts[start:stop]][parts[:stop]].append(path)
        return {name: dict(places) for name, places in folders.items()}

    def names_a_file(self, cell: str) -> bool:
        return cell in self._exact or bool(self._spellings[-1].overlapping(_any_suffix(cell)))

    def names_a_folder(self, cell: str) -> bool:
        return len(self._folders.get(_any_case(cell), {})) == 1

    def names_a_number(self, cell: str) -> bool:
        return bool(self._numbered.nested(_any_zeros(cell)))

    def match(self, cells: Iterable[str], table: str) -> dict[str, list[str]]:
        """The file of each cell that has one."""
        wanted = [cell for cell in dict.fromkeys(cells) if cell]
        matched = {cell: [cell] for cell in wanted if cell in self._exact}
        claims: dict[str, Parts] = {cell: _any_suffix(cell) for cell in matched}
        if len(matched) == len(wanted):
            return matched
        searches = [(tails, tails.nested) for tails in self._spellings]
        searches += [(self._spellings[-1], self._moved)]
        for tails, search in searches:
            self._claim(
                {cell: search(tails.spell(cell)) for cell in wanted if cell not in matched}, matched, claims, table
            )
        if numbers := [cell for cell in wanted if cell not in matched and cell.isdigit()]:
            self._claim({cell: self._numbered.nested(_any_zeros(cell)) for cell in numbers}, matched, claims, table)
        return matched

    def match_folders(self, cells: Iterable[str]) -> dict[str, list[str]]:
        """All files below the one folder that each cell names."""
        return {
            cell: next(iter(self._folders[_any_case(cell)].values()))
            for cell in set(cells)
            if self.names_a_folder(cell)
        }

    def _moved(self, parts: Parts) -> list[str]:
        """A cell that names a folder of the dataset means that folder, even if the file is in another."""
        tails = self._spellings[-1]
        absent = parts[-2:-1] in self._folders and parts[-2:] not in tails.ending
        return [] if absent else tails.overlapping(parts)

    @staticmethod
    def _claim(fits: dict[str, list[str]], matched: dict[str, list[str]], claims: dict[str, Parts], table: str) -> None:
        """A file goes to the cells that fit it best; a looser fit from another folder is a missing file."""
        settled = dict(claims)
        for cell, files in fits.items():
            parts = _any_suffix(cell)
            free = [file for file in files if _compatible(settled.get(file, parts), parts)]
            if len(free) > 1:
                raise InputError(
                    f"'{cell}' in {table} fits both {free[0]} and {free[1]}; write the folder in the table too"
                )
            if free:
                if not _compatible(claims.setdefault(free[0], parts), parts):
                    other = "/".join(claims[free[0]])
                    raise InputError(
                        f"both '{cell}' and '{other}' in {table} fit {free[0]}; correct the table's folders"
                    )
                matched[cell] = free


def _compatible(one: Parts, other: Parts) -> bool:
    """Two cells can mean one file when either ends with the other."""
    shared = min(len(one), len(other))
    return one[-shared:-1] == other[-shared:-1]
