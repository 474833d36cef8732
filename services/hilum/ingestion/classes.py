"""Turns the labels of all datasets into classes, and classes into yes-or-no targets."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from hilum.domain.catalogue import Target
from hilum.domain.errors import InputError
from hilum.domain.specs import DatasetOptions
from hilum.domain.wording import count, listing, percent, quoted
from hilum.ingestion.entries import BLANK, UNCERTAIN, Entry, Reading
from hilum.ingestion.tables.labels import NO_FINDING
from hilum.ingestion.tables.values import CODES
from hilum.ingestion.vocabulary import fold, is_control

MAX_CLASSES = 250

Names = tuple[str, ...]


def _usable(reading: Reading) -> list[Entry]:
    return [entry for entry in reading.entries if entry.status == "usable"]


def names_in(readings: Sequence[Reading]) -> Counter[str]:
    labels = Counter(entry.findings for reading in readings for entry in _usable(reading))
    names = Counter[str]()
    for findings, images in labels.items():
        for name in findings:
            if name not in {BLANK, UNCERTAIN}:
                names[name] += images
    return names


def _names_mentioned(reading: Reading) -> set[str]:
    entries = reading.entries
    return set[str]().union(*{entry.findings for entry in entries}, *{entry.unknown for entry in entries})


def _rename(reading: Reading, names: dict[str, str | None]) -> None:
    """`names` is keyed by folded spelling."""
    folded = {name: names.get(fold(name), name) for name in _names_mentioned(reading)}
    renamed = cache(lambda old: tuple(filter(None, map(folded.get, old))))
    in_order = cache(lambda old: tuple(sorted(set(renamed(old)))))
    for entry in reading.entries:
        entry.findings = in_order(entry.findings)
        entry.unknown = renamed(entry.unknown)


def _unify_spellings(readings: Sequence[Reading]) -> None:
    by_use = sorted(names_in(readings).items(), key=lambda item: (item[1], item[0]))
    for reading in readings:
        _rename(reading, {fold(name): " ".join(name.split()) for name, _ in by_use})


def _means(name: str, wanted: str | None) -> bool:
    """Later editions of Cohen's table write Pneumonia/Viral/COVID-19."""
    return wanted is not None and fold(wanted) in {fold(name), *map(fold, name.split("/"))}


def _two_classes(reading: Reading, options: DatasetOptions, names: Counter[str]) -> tuple[str, str] | None:
    """What to call cases and controls, when an option or a coded column asks for just those."""
    if not (options.positive or options.negative or reading.coded_finding):
        return None
    positive, negative = (
        next((name for name in names if wanted and fold(name) == fold(wanted)), wanted)
        for wanted in (options.positive, options.negative)
    )
    if reading.coded_finding and (positive, negative) == (None, None):
        positive = reading.coded_finding
    rest = [name for name in names if not _means(name, positive or negative)]
    return (
        positive or (rest[0] if len(rest) == 1 else f"not {negative}"),
        negative or (rest[0] if len(rest) == 1 else f"not {positive}"),
    )


def _side(findings: Names, unknown: Names, options: DatasetOptions, positive: str, negative: str) -> Names:
    wanted = options.positive or (None if options.negative else positive)
    if not findings or findings[0] in {BLANK, UNCERTAIN}:
        return findings
    if any(_means(name, wanted) for name in findings):
        return (positive,)
    if any(_means(name, wanted) for name in unknown):
        return ()
    if options.negative is None or any(_means(name, options.negative) for name in findings):
        return (negative,)
    return () if wanted else (positive,)


def _fill_gaps(reading: Reading, options: DatasetOptions, positive: str | None, negative: str) -> None:
    for gap, word, choice in ((BLANK, "blank", options.blank), (UNCERTAIN, "uncertain", options.uncertain)):
        gaps = [entry for entry in _usable(reading) if gap in entry.findings]
        filler = {"positive": positive, "negative": negative}.get(choice)
        if gaps and choice == "positive" and filler is None:
            raise InputError("--uncertain positive needs --positive when there are several diseases")
        if gaps:
            outcome = f"counted as '{filler}'" if filler else "left without a label"
            reading.understanding.append(f"{count(len(gaps), f'{word} label')} {outcome} (--{word} {choice}).")
        for entry in reading.entries:
            if gap in entry.findings:
                entry.findings = (filler,) if filler else ()
    if reading.several_findings and any(entry.unknown for entry in reading.entries):
        reading.understanding.append(f"Within each finding: --blank {options.blank}, --uncertain {options.uncertain}.")


def _reduce(reading: Reading, options: DatasetOptions, names: Counter[str]) -> str | None:
    """Apply --positive, --negative, --blank and --uncertain; answer with the class of the cases, if there is one."""
    pair = _two_classes(reading, options, names)
    if pair is None:
        diseases = [name for name in names if not is_control(name)]
        control = next((name for name, _ in names.most_common() if is_control(name)), NO_FINDING)
        _fill_gaps(reading, options, diseases[0] if len(diseases) == 1 else None, control)
        return None
    became: dict[str, Counter[str]] = {name: Counter() for name in (*pair, "")}
    side_of = cache(lambda findings, unknown: _side(findings, unknown, options, *pair))
    for entry in _usable(reading):
        side = side_of(entry.findings, entry.unknown)
        if entry.findings and entry.findings[0] not in {BLANK, UNCERTAIN}:
            became[side[0] if side else ""][" + ".join(entry.findings)] += 1
        entry.findings, entry.unknown = side, ()
    for name, values in became.items():
        if values and list(values) != [name]:
            sources = listing((f"'{value}' ({size:,})" for value, size in values.most_common()), most=8)
            reading.understanding.append(f"{f'Class {name!r}' if name else 'No label'}: {sources}.")
    reading.several_findings = False
    _fill_gaps(reading, options, *pair)
    return pair[0]


def _check_names(names: Counter[str], options: Sequence[DatasetOptions]) -> None:
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"the labels take {len(names):,} values, over the limit of {MAX_CLASSES}; check --label-column"
        )
    for option in options:
        for flag, wanted in (("--positive", option.positive), ("--negative", option.negative)):
            # It may name the class that the gaps will form, unless there are controls under another name.
            filled = flag == "--negative" and "negative" in {option.blank, option.uncertain}
            filled = filled and (is_control(wanted or "") or not any(map(is_control, names)))
            if wanted and not filled and not any(_means(name, wanted) for name in names):
                found = (
                    f"the labels are {quoted(name for name, _ in names.most_common())}"
                    if names
                    else "there are no labels"
                )
                raise InputError(f"{flag}: no image is labelled '{wanted}'; {found}")


def _name_coded_classes(reading: Reading, options: DatasetOptions) -> None:
    """A column 'Edema' of 1 and 0 gives the classes 'Edema' and 'not Edema', unless the options speak of 1 and 0."""
    finding = reading.coded_finding
    spoken = {CODES[fold(word)]: word for word in (options.positive, options.negative) if word and fold(word) in CODES}
    if finding:
        _rename(reading, dict(spoken) or {"1": finding, "0": f"not {finding}"})


def _warn_of_unused_renamings(readings: Sequence[Reading], options: Sequence[DatasetOptions]) -> None:
    """A mistyped name would leave its class as it was. Datasets share options, so any of them may have the name."""
    known = {fold(name) for reading in readings for name in _names_mentioned(reading)}
    for reading, option in zip(readings, options, strict=True):
        unused = [old for old in option.class_map if fold(old) not in known]
        if unused and not reading.is_own_table:
            reading.warnings.append(f"--class-map renames {quoted(unused)}, which no image is labelled")
            reading.quoted.update(unused)
            known.update(map(fold, unused))


def resolve_classes(readings: Sequence[Reading], options: Sequence[DatasetOptions]) -> tuple[tuple[Target, ...], bool]:
    """Rewrites each entry's findings as its class or classes. Answers with the targets, and whether they overlap."""
    _warn_of_unused_renamings(readings, options)
    for reading, option in zip(readings, options, strict=True):
        # The audit that wrote an images.csv may have renamed its classes already.
        done = {fold(new) for new in option.class_map.values() if new} if reading.is_own_table else set()
        _rename(reading, {fold(old): new for old, new in option.class_map.items() if fold(old) not in done})
        _name_coded_classes(reading, option)
    _unify_spellings(readings)
    names = names_in(readings)
    _check_names(names, options)
    positives = {_reduce(reading, option, names) for reading, option in zip(readings, options, strict=True)}
    for reading in readings:
        usable = _usable(reading)
        unlabelled = sum(not entry.findings for entry in usable)
        if len(usable) / 2 < unlabelled < len(usable):
            reading.warnings.append(f"{percent(unlabelled / len(usable))} of the images ended up with no label")

    sizes = names_in(readings)
    by_size = sorted(sizes, key=lambda name: (-sizes[name], name))
    if any(r.several_findings or any(len(entry.findings) > 1 for entry in _usable(r)) for r in readings):
        return tuple(Target(positive=name, negative="other") for name in by_size if not is_control(name)), True
    if len(by_size) == 2:
        control, case = sorted(by_size, key=lambda name: (name in positives, not is_control(name) and name != "-1"))
        return (Target(positive=case, negative=control),), False
    return tuple(Target(positive=name, negative="other") for name in by_size if len(by_size) > 2), False
