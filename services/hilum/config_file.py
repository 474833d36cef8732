"""Reads options, from a `hilum.yaml` or as given, and checks them."""

import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from hilum.domain.documents import MAX_BYTES, load_document
from hilum.domain.errors import InputError
from hilum.domain.options import AuditOptions, DatasetOptions
from hilum.domain.steps import Value
from hilum.domain.validation import Checked, validated
from hilum.domain.wording import listing
from hilum.ingestion.reading import root_of
from hilum.locations import Locator
from hilum.models.folder import parse_card
from hilum.runtime.places import Place, locate

CONFIG_NAME = "hilum.yaml"
_PATH_OPTIONS = ("labels", "masks", "against", "predictions")

Options = dict[str, Any]


def _small_file(place: Place) -> bytes:
    try:
        with place.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {place}: {error.strerror}") from error


def _several(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _is_unset(value: Any) -> bool:
    """An array or a data frame cannot be compared with a plain value."""
    return value is None or (isinstance(value, str | list | tuple) and not value)


def pick(kind: type[Checked], options: Options, where: str) -> Checked:
    return validated(kind, {name: value for name, value in options.items() if name in kind.model_fields}, where)


def checked_options(
    options: Any, locator: Locator, base: str, where: str, kinds: Sequence[type[Value]] = (DatasetOptions, AuditOptions)
) -> Options:
    """With their names as Python spells them, and every location absolute."""
    if not isinstance(options, Mapping):
        raise InputError(f"{where} must hold 'option: value' lines")
    tidy = {str(name).replace("-", "_"): value for name, value in options.items() if not _is_unset(value)}
    known = {name for kind in kinds for name in kind.model_fields}
    if unknown := sorted(tidy.keys() - known):
        raise InputError(
            f"{where or 'options'}: there is no option '{unknown[0]}'; there are {listing(sorted(known), most=60)}"
        )
    for name in set(_PATH_OPTIONS) & tidy.keys():
        if not all(isinstance(path, str | os.PathLike) for path in _several(tidy[name])):
            raise InputError(
                f"{where or 'options'}: {name} must be a path, or a list of paths; save an array or a data frame as a "
                "CSV file with a column of file names"
            )
        absolute = [locator.dataset(path, base) for path in _several(tidy[name])]
        tidy[name] = absolute[0] if name == "masks" else absolute
    if "model" in tidy:
        tidy["model"] = [locator.model(model, base) for model in _several(tidy["model"])]
    if isinstance(card := tidy.get("model_card"), str | os.PathLike):
        place = locate(locator.dataset(card, base))
        tidy["model_card"] = parse_card(_small_file(place), str(place)).model_dump(mode="json", exclude_defaults=True)
    for kind in kinds:
        pick(kind, tidy, where)
    return tidy


class ConfigFile:
    def __init__(self, where: str, content: bytes, locator: Locator, base: str) -> None:
        self.name = where.rpartition("/")[2]
        options = load_document(content, where) or {}
        if not isinstance(options, dict):
            raise InputError(f"{where} must hold 'option: value' lines")
        if str(options.pop("version", None) or 1) != "1":
            raise InputError(f"{where} is for a newer Hilum; this one reads version 1")
        if not isinstance(sections := options.pop("datasets", None) or {}, Mapping):
            raise InputError(f"{where}: 'datasets' must map each dataset's name to its options")
        self.sections = {
            str(name): checked_options(section or {}, locator, base, f"{where}: {name}", [DatasetOptions])
            for name, section in sections.items()
        }
        self.options = checked_options(options, locator, base, where)

    def check_sections(self, names: Sequence[str]) -> None:
        if strays := sorted(self.sections.keys() - set(names)):
            raise InputError(f"{self.name} has a section for '{strays[0]}', but the datasets are {listing(names)}")

    def for_dataset(self, name: str) -> Options:
        return self.options | self.sections.get(name, {})


def read_config(location: str, locator: Locator, base: str | None = None) -> ConfigFile:
    """Its relative paths start from `base`, or else from its own folder."""
    place = locate(location)
    return ConfigFile(location, _small_file(place), locator, base or str(place.parent))


def own_config(location: str, locator: Locator) -> ConfigFile | None:
    """The one at a dataset's root."""
    root = root_of(location)
    if not root.is_file():
        own = locator.dataset(CONFIG_NAME, str(root))
        return read_config(own, locator) if locate(own).is_file() else None
    with root.open("rb") as file:
        if not zipfile.is_zipfile(file):
            return None
        with zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                if (path := PurePosixPath(entry.filename)).name == CONFIG_NAME and len(path.parts) <= 2:
                    with archive.open(entry) as member:
                        where = f"{root}/{path.as_posix().lstrip('/')}"
                        return ConfigFile(where, member.read(MAX_BYTES + 1), locator, where.rpartition("/")[0])
    return None
