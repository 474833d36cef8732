"""Reads options, from a `hilum.yaml` or as given, and checks them."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from hilum.app.options.locations import MOST_LOCATIONS, Locator
from hilum.checks.registry import WholePolicy
from hilum.domain.documents import MAX_BYTES, load_document, refusal
from hilum.domain.errors import InputError
from hilum.domain.option import listed
from hilum.domain.policy import Policy
from hilum.domain.specs import LOCATION_OPTIONS, SPECS, DatasetOptions
from hilum.domain.validation import Checked, validated
from hilum.domain.values import Value
from hilum.domain.wording import listing
from hilum.engine.places import Place, locate
from hilum.ingestion.reading import root_of
from hilum.ingestion.source import Source
from hilum.models.folder import parse_card

CONFIG_NAME = "hilum.yaml"
_SAVED_AS = (CONFIG_NAME, "hilum.yml", "Hilum.yaml", "hilum.YAML", "HILUM.YAML", "hilum.yaml.txt")
"""None of these may be passed over in silence."""

Options = dict[str, Any]


class _WithThresholds(Value):
    policy: WholePolicy  # type: ignore[valid-type]


def small_file(place: Place) -> bytes:
    try:
        with place.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {place}: {error.strerror}") from error


def _is_unset(value: Any) -> bool:
    """An array or a data frame cannot be compared with a plain value."""
    return value is None or (isinstance(value, str | list | tuple) and not value)


def pick(kind: type[Checked], options: Options, where: str) -> Checked:
    return validated(kind, {name: value for name, value in options.items() if name in kind.model_fields}, where)


def checked_options(
    options: Any,
    locator: Locator,
    base: str,
    where: str,
    kinds: Sequence[type[Value]] = (DatasetOptions, *SPECS.values()),
) -> Options:
    """With their names as Python spells them, and every location absolute."""
    if not isinstance(options, Mapping):
        raise refusal(where, "must hold 'option: value' lines")
    tidy = Options()
    for spelt, value in options.items():
        name = str(spelt).replace("-", "_")
        if _is_unset(value):
            continue
        if name in tidy:
            raise refusal(where or "options", "sets one option twice, with - and with _; keep one")
        tidy[name] = value
    known = {name for kind in kinds for name in kind.model_fields}
    if unknown := sorted(tidy.keys() - known):
        raise InputError(
            f"{where or 'options'}: there is no option '{unknown[0][:80]}'; there are "
            f"{listing(sorted(known), most=60)}",
            anonymous="a settings file names an option that does not exist",
        )
    if len(listed(tidy.get("masks"))) > 1:
        raise refusal(where or "options", "names several folders of masks; give one that holds them all")
    if locator.confined and any(len(listed(tidy.get(name))) > MOST_LOCATIONS for name in (*LOCATION_OPTIONS, "model")):
        raise refusal(where or "options", f"lists more than the limit of {MOST_LOCATIONS:,} files in one option")
    for name in set(LOCATION_OPTIONS) & tidy.keys():
        if not all(isinstance(path, str | os.PathLike) for path in listed(tidy[name])):
            raise InputError(f"{where or 'options'}: {name} must be a path, or a list of paths")
        absolute = [locator.dataset(path, base) for path in listed(tidy[name])]
        tidy[name] = absolute[0] if name == "masks" else absolute
    if "model" in tidy:
        tidy["model"] = [locator.model(model, base) for model in listed(tidy["model"])]
    if isinstance(card := tidy.get("model_card"), str | os.PathLike):
        place = locate(locator.dataset(card, base))
        tidy["model_card"] = parse_card(small_file(place), str(place)).model_dump(mode="json", exclude_defaults=True)
    if isinstance(tidy.get("policy"), Policy):  # a report's
        tidy["policy"] = tidy["policy"].model_dump()
    if "policy" in tidy:
        tidy["policy"] = pick(_WithThresholds, tidy, where).model_dump(exclude_unset=True)["policy"]
    for kind in kinds:
        pick(kind, tidy, where)
    return tidy


class ConfigFile:
    def __init__(self, where: str, content: bytes, locator: Locator, base: str) -> None:
        self.name = where.rpartition("/")[2]
        options = load_document(content, where) or {}
        if not isinstance(options, dict):
            raise refusal(where, "must hold 'option: value' lines")
        if str(options.pop("version", None) or 1) not in {"1", "1.0"}:
            raise refusal(where, "is for a newer Hilum; this one reads version 1")
        if not isinstance(sections := options.pop("datasets", None) or {}, Mapping):
            raise refusal(where, "must give each dataset's name and its options under 'datasets'")
        self._where, self._locator, self._base = where, locator, base
        self.sections = {str(name): section or {} for name, section in sections.items()}
        self.options = checked_options(options, locator, base, where)

    def check_sections(self, names: Sequence[str]) -> None:
        if strays := sorted(self.sections.keys() - set(names)):
            raise InputError(f"{self.name} has a section for '{strays[0]}', but the datasets are {listing(names)}")

    def for_dataset(self, name: str) -> Options:
        """A section is checked only when it is used, since a file can hold thousands."""
        section = self.sections.get(name, {})
        where = f"{self._where}: {name}"
        return self.options | checked_options(section, self._locator, self._base, where, [DatasetOptions])


def read_config(location: str, locator: Locator, base: str | None = None) -> ConfigFile:
    """Its relative paths start from `base`, or else from its own folder."""
    place = locate(location)
    return ConfigFile(location, small_file(place), locator, base or str(place.parent))


def _config_in_archive(root: Place, locator: Locator) -> ConfigFile | None:
    with closing(Source(root, confined=locator.confined)) as source:
        for name in _SAVED_AS:
            if found := source.find_near_root(name, MAX_BYTES + 1):
                path, content = found
                where = f"{root}/{path}"
                return ConfigFile(where, content, locator, where.rpartition("/")[0])
    return None


def own_config(location: str, locator: Locator) -> ConfigFile | None:
    """The one at a dataset's root."""
    root = root_of(location)
    if root.is_file():
        return _config_in_archive(root, locator)
    for name in _SAVED_AS:
        if locate(own := locator.dataset(name, str(root))).is_file():
            return read_config(own, locator)
    return None
