"""Lists what lies under `incoming/SITE/`. It takes no notifications, so it misses nothing."""

from dataclasses import dataclass, field
from pathlib import Path

from xxhash import xxh3_64_digest

from hilum.app.options.config_file import CONFIG_NAME, small_file
from hilum.domain.shard import digest
from hilum.domain.wording import count, quoted
from hilum.engine.places import Place, file_version, files_below
from hilum.ingestion.tables.grid import TABLE_SUFFIXES
from hilum.ingestion.walking import as_text, is_hidden

MARKERS = ("ready", "_ready", ".ready", "ready.txt", "_success")
"""In any case, at the top of a delivery."""
_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".7z", ".rar")
"""Those that cannot be read are deliveries too, so that someone is told."""
_LITTER = ("thumbs.db", "desktop.ini")
_UNFINISHED = (".part", ".partial", ".filepart", ".tmp", ".crdownload")
"""What copying programs call a file until it is whole."""
_HASH_BYTES = 8


def _is_litter(path: str) -> bool:
    """Whoever looks at a delivery in a file manager must not make a new version of it."""
    parts = path.split("/")
    return any(map(is_hidden, parts)) or parts[-1].lower() in _LITTER


@dataclass(frozen=True)
class Contents:
    """What a delivery holds, going by names, sizes and times."""

    listing: bytes
    has_marker: bool
    labels: str
    """The same of the table beside it, if there is one."""

    @property
    def digest(self) -> str:
        return digest(self.listing)

    @property
    def files(self) -> int:
        return len(self.listing) // _HASH_BYTES

    def is_part_of(self, listing: bytes) -> bool:
        def hashes(joined: bytes) -> set[bytes]:
            return {joined[start : start + _HASH_BYTES] for start in range(0, len(joined), _HASH_BYTES)}

        return hashes(self.listing) <= hashes(listing)


@dataclass(frozen=True)
class Arrival:
    name: str
    place: Place
    is_archive: bool
    has_marker_beside: bool
    labels: Place | None
    """A table of its name that lies beside it."""

    def contents(self) -> Contents | None:
        """None for an empty folder."""
        if self.is_archive:
            files = {"": file_version(self.place, lasting=True)}
        elif not (files := files_below(self.place, lasting=True)):
            return None
        counted = [each for each in files.items() if each[0].lower() not in MARKERS and not _is_litter(each[0])]
        beside = [(f"../{self.labels.name}", file_version(self.labels, lasting=True))] if self.labels else []
        listing = b"".join(sorted(xxh3_64_digest(ascii(each).encode()) for each in counted + beside))
        has_marker = self.has_marker_beside or any(name.lower() in MARKERS for name in files)
        return Contents(listing, has_marker, digest(ascii((str(self.labels), beside))) if beside else "")


@dataclass
class Level:
    """The entries of a folder, by kind."""

    folders: list[Place] = field(default_factory=list)
    archives: list[Place] = field(default_factory=list)
    links: list[Place] = field(default_factory=list)
    files: list[Place] = field(default_factory=list)

    @classmethod
    def of(cls, folder: Place) -> "Level":
        level = cls()
        entries: list[Place] = list(folder.iterdir())
        for entry in sorted(entries, key=lambda entry: entry.name):
            name = entry.name.lower()
            if _is_litter(entry.name):
                continue
            if isinstance(entry, Path) and entry.is_symlink():
                (level.files if name == CONFIG_NAME else level.links).append(entry)
            elif entry.is_dir():
                level.folders.append(entry)
            elif name.endswith(_ARCHIVES) and not name.endswith(TABLE_SUFFIXES):
                level.archives.append(entry)
            elif not name.endswith(_UNFINISHED):
                level.files.append(entry)
        return level


def _names(places: list[Place]) -> str:
    return quoted((as_text(place.name) for place in places), most=3)


def _about_links(links: list[Place]) -> list[str]:
    return (
        [f"Hilum follows no link, so it has not read {_names(links)}. Put the files themselves there."] if links else []
    )


def sites_in(incoming: Place) -> tuple[list[Place], list[str]]:
    """The sites' folders, and a sentence on whatever else lies there. A loose file's name may be a patient's."""
    level = Level.of(incoming)
    troubles = _about_links(level.links)
    if level.archives:
        troubles.append(f"No site is known for {_names(level.archives)}. Move each into its site's folder.")
    if loose := [file for file in level.files if not file.name.lower().endswith(".ready")]:
        troubles.append(
            f"{count(len(loose), 'file lies', 'files lie')} directly in the incoming folder, where nothing is audited. "
            "A delivery is a folder or a zip inside its site's folder."
        )
    return level.folders, troubles


@dataclass(frozen=True)
class SiteFolder:
    settings: bytes | None
    arrivals: list[Arrival]
    troubles: list[str]


def read_site(folder: Place) -> SiteFolder:
    level = Level.of(folder)
    loose = {file.name.lower(): file for file in level.files}
    used = {CONFIG_NAME, *(name for name in loose if name.endswith(".ready"))}
    arrivals = []
    for is_archive, places in ((False, level.folders), (True, level.archives)):
        for place in places:
            name = place.name.lower()
            stems = (name, name.removesuffix(".zip"))
            table = next((stem + suffix for stem in stems for suffix in TABLE_SUFFIXES if stem + suffix in loose), "")
            used.add(table)
            arrivals.append(Arrival(as_text(place.name), place, is_archive, f"{name}.ready" in loose, loose.get(table)))
    troubles = _about_links(level.links)
    settings = small_file(loose[CONFIG_NAME]) if CONFIG_NAME in loose else None
    # The site's settings may name a table or a model's card that lies beside the deliveries.
    if strays := [name for name in loose.keys() - used if as_text(name).encode() not in (settings or b"").lower()]:
        troubles.append(
            f"{count(len(strays), 'file lies', 'files lie')} directly in the site's folder, where nothing is audited. "
            "Put images in a folder or a zip, and give a table of labels the name of its delivery."
        )
    return SiteFolder(settings, sorted(arrivals, key=lambda arrival: arrival.name), troubles)
