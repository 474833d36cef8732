"""Builds a job from flags or arguments and `hilum.yaml` files.

From strongest to weakest: flags, the `--config` file, a dataset's own `hilum.yaml`. Within a file,
a dataset's section outranks the top level.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from hilum.app.options.config_file import (
    CONFIG_NAME,
    ConfigFile,
    Options,
    checked_options,
    own_config,
    pick,
    read_config,
)
from hilum.app.options.locations import Location, Locator
from hilum.checks.registry import select_checks
from hilum.domain.errors import InputError
from hilum.domain.heatmaps import select_methods
from hilum.domain.specs import (
    JOB_OPTIONS,
    SPECS,
    AuditSpec,
    Dataset,
    DatasetOptions,
    DatasetSpec,
    ExportSpec,
    Job,
    JobKind,
    Spec,
)
from hilum.domain.validation import validated
from hilum.engine.places import locate
from hilum.ingestion.reading import root_of

_MOST_DATASETS = 200


@dataclass(frozen=True)
class NamedDataset:
    """As a server's caller names it."""

    location: str
    name: str
    options: Options
    ignore_config: bool


def dataset_names(locations: Sequence[str]) -> list[str]:
    """As few trailing parts of each path as tell it from the others."""
    paths = [PurePosixPath(location).parts for location in locations]
    if len(set(paths)) < len(paths):
        raise InputError("one dataset is named twice")
    lengths = [
        next(n for n in range(1, len(path) + 2) if sum(other[-n:] == path[-n:] for other in paths) == 1)
        for path in paths
    ]
    names = ["/".join(path[-length:]) for path, length in zip(paths, lengths, strict=True)]
    return [os.fsencode(name).decode(errors="replace") for name in names]


def loose_images(locations: Sequence[str], *, confined: bool = False) -> tuple[Dataset, ...]:
    """Files are gathered by their folder; a folder stands for all that it holds."""
    places = list(map(locate, dict.fromkeys(locations)))
    if absent := [place for place in places if not place.exists()]:
        raise InputError(f"{absent[0]} does not exist")
    files: dict[str, list[str]] = {str(place): [] for place in places if place.is_dir()}
    for place in (place for place in places if not place.is_dir() and place.parent not in places):
        files.setdefault(str(place.parent), []).append(place.name)
    named = zip(dataset_names(list(files)), files.items(), strict=True)
    return tuple(
        Dataset(name=name, location=folder, files=tuple(own), confined=confined) for name, (folder, own) in named
    )


def _spec(kind: JobKind, options: Options, datasets: int) -> Spec:
    """What can be refused without reading anything is refused here."""
    widest = pick(AuditSpec, options, "")
    select_checks(widest)
    select_methods(widest.methods)
    widest.recipe()
    if kind in {"ensemble", "explain"} and not widest.model:
        raise InputError(f"to {kind}, name at least one model")
    if kind == "compare" and datasets < 2:
        raise InputError("comparing needs at least two datasets")
    return pick(SPECS[kind], options, "")


def merged_options(name: str, configs: Sequence[ConfigFile], flags: Options) -> Options:
    merged = {option: value for config in configs for option, value in config.for_dataset(name).items()}
    if flags.keys() & {"patient_column", "patient_pattern"}:  # a flag for one replaces a file's choice of the other
        merged |= {"patient_column": None, "patient_pattern": None}
    return merged | flags


def assemble_job(
    kind: JobKind, datasets: Sequence[tuple[str, str, Sequence[ConfigFile], Options]], locator: Locator
) -> Job:
    """Each dataset comes as its name, its location, its configuration files from the weakest up, and its flags."""
    read, shared = list[Dataset](), Options()
    for name, location, configs, flags in datasets:
        merged = merged_options(name, configs, flags)
        for option in merged.keys() & JOB_OPTIONS.keys():
            if shared.setdefault(option, merged[option]) != merged[option]:
                raise InputError(
                    f"the datasets' {CONFIG_NAME} files disagree about '{option}'; settle it with --config"
                )
        options = pick(DatasetOptions, merged, name)
        sources = tuple(dict.fromkeys(config.name for config in configs))
        read.append(
            Dataset(name=name, location=location, options=options, configured_by=sources, confined=locator.confined)
        )
    spec = _spec(kind, shared, len(read))
    against = spec.against if isinstance(spec, DatasetSpec) and kind != "compare" else ()
    for location in against:
        if locator.can_read(location):
            root_of(location)
    names = dataset_names([*(dataset.location for dataset in read), *against])[len(read) :]
    references = [Dataset(name=n, location=at, confined=locator.confined) for n, at in zip(names, against, strict=True)]
    return Job(kind=kind, datasets=tuple(read), references=tuple(references), options=spec)


def explaining_job(images: Sequence[str], flags: Options, locator: Locator) -> Job:
    here = [image for image in images if locator.can_read(image)]
    elsewhere = [Dataset(name=image, location=image) for image in images if image not in here]
    datasets = (*loose_images(here, confined=locator.confined), *elsewhere)
    return Job(kind="explain", datasets=datasets, options=_spec("explain", flags, len(images)))


def build_job(
    kind: JobKind,
    datasets: Sequence[Location],
    options: Mapping[str, Any],
    config: Location | None = None,
    locator: Locator | None = None,
) -> Job:
    if not datasets:
        raise InputError("name at least one dataset")
    locator = locator or Locator()
    flags = checked_options(options, locator, "", "")
    locations = [locator.dataset(dataset, "") for dataset in datasets]
    if kind == "explain":
        return explaining_job(locations, flags, locator)
    given = read_config(locator.dataset(config, ""), locator) if config else None
    names = dataset_names(locations)
    described = []
    for name, location in zip(names, locations, strict=True):
        configs = [found for found in (locator.can_read(location) and own_config(location, locator), given) if found]
        for found in configs:
            found.check_sections(names)
        described.append((name, location, configs, flags))
    return assemble_job(kind, described, locator)


def export_spec(datasets: Sequence[Location], audit: Location, out: Location, options: Mapping[str, Any]) -> ExportSpec:
    """How the datasets are read is in the audit's `images.csv`, so their own options play no part."""
    if not datasets:
        raise InputError("name at least one dataset")
    locator = Locator()
    locations = [locator.dataset(dataset, "") for dataset in datasets]
    named = zip(dataset_names(locations), locations, strict=True)
    fields = {
        "datasets": [Dataset(name=name, location=location) for name, location in named],
        "audit": locator.dataset(audit, ""),
        "out": locator.dataset(out, ""),
    }
    given = {name: value for name, value in options.items() if value is not None}
    return validated(ExportSpec, fields | given, "")


def callers_job(kind: JobKind, datasets: Sequence[NamedDataset], options: Options, locator: Locator) -> Job:
    """Each dataset has options of its own."""
    if not 0 < len(datasets) <= _MOST_DATASETS:
        raise InputError(f"name between 1 and {_MOST_DATASETS} datasets")
    shared = checked_options(options, locator, "", "", list(SPECS.values()))
    locations = [locator.dataset(dataset.location, "") for dataset in datasets]
    if kind == "explain":
        return explaining_job(locations, shared, locator)
    by_location = dataset_names([dataset.location for dataset in datasets])
    names = [dataset.name or name for dataset, name in zip(datasets, by_location, strict=True)]
    if len(set(names)) < len(names):
        raise InputError("two datasets have the same name")
    described = []
    for dataset, name, location in zip(datasets, names, locations, strict=True):
        root_of(location)
        config = None if dataset.ignore_config else own_config(location, locator)
        flags = checked_options(dataset.options, locator, "", name, [DatasetOptions]) | shared
        described.append((name, location, [config] if config else [], flags))
    return assemble_job(kind, described, locator)
