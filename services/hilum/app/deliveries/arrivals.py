"""Finds the deliveries under `incoming/SITE/`, and tells when one is complete. It only lists, so it misses nothing."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from hilum.app.deliveries.records import job_id_of
from hilum.app.logs import log_error
from hilum.domain.errors import OutageError
from hilum.domain.shard import digest
from hilum.engine.places import Place, file_version, files_below
from hilum.ingestion.walking import as_text, is_hidden

MARKERS = ("ready", "_ready", ".ready", "ready.txt", "_success")
"""In any case, at the top of a delivery."""
_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".7z", ".rar")
"""Those that cannot be read are deliveries too, so that someone is told."""


def _entries(folder: Place) -> Iterator[Place]:
    return (
        entry
        for entry in folder.iterdir()
        if not is_hidden(entry.name) and not (isinstance(entry, Path) and entry.is_symlink())
    )


class Arrivals:
    def __init__(self, incoming: Place, quiet_seconds: float) -> None:
        self._incoming, self._quiet_seconds = incoming, quiet_seconds
        self._unchanged: dict[str, tuple[str, float]] = {}

    def _is_complete(self, place: Place, siblings: set[str], before: dict[str, tuple[str, float]]) -> bool | None:
        """None for what is no delivery."""
        files = (
            {"": file_version(place)}
            if place.name.lower().endswith(_ARCHIVES) and place.is_file()
            else files_below(place)
        )
        if not files:
            return None
        if f"{place.name.lower()}.ready" in siblings or any(name.lower() in MARKERS for name in files):
            return True
        # Copying may keep old times, so quiet is measured by watching, never by the files' own clocks.
        state = digest(ascii(sorted(files.items())))
        last = before.get(str(place), ("", 0.0))
        self._unchanged[str(place)] = last if last[0] == state else (state, time.monotonic())
        return 0 < self._quiet_seconds <= time.monotonic() - self._unchanged[str(place)][1]

    def scan(self, is_known: Callable[[str, str], bool]) -> list[tuple[str, str, Place, bool]]:
        """Each new delivery's site, name and place, and whether it is complete."""
        before, self._unchanged, found = self._unchanged, {}, []
        for site in _entries(self._incoming):
            try:
                entries = sorted(_entries(site), key=lambda entry: entry.name) if site.is_dir() else []
            except OSError as error:  # one site must not hold up the others
                log_error("cannot list a site", error, site=as_text(site.name))
                continue
            siblings = {entry.name.lower() for entry in entries}
            for place in entries:
                names = as_text(site.name), as_text(place.name)
                try:
                    if not is_known(*names) and (complete := self._is_complete(place, siblings, before)) is not None:
                        found.append((*names, place, complete))
                except OutageError:
                    raise
                except Exception as error:  # nor one delivery
                    log_error("cannot list a delivery", error, job=job_id_of(*names))
        return found
