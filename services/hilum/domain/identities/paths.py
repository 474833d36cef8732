"""Finds identities in the names of files and folders, and hides them from what is printed."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import polars as pl

from hilum.domain.identities.names import Evidence, Run, runs
from hilum.domain.identities.numbers import RECORD_WORDS, has_early_date
from hilum.domain.identities.signs import BIRTH_DATE, NAME, Sign, joined
from hilum.domain.identities.text import BIRTH_WORDS, signs_in, stated_signs
from hilum.domain.identities.words import (
    WORD,
    is_common_name,
    may_be_name,
    readable,
    unaccented,
    without_codes,
    words_of,
)
from hilum.domain.safe_words import is_known_safe

WITHHELD_NOTE = (
    "'[withheld 1]' and the like stand for files and folders whose names may identify someone. flags.csv has them."
)

_SUFFIX = (
    r"(?i)(\.(png|jpe?g|tiff?|bmp|webp|gif|dcm|dicom|ima|nii|gz|zip|parquet|csv|tsv|txt|xlsx?|jsonl?|pdf|docx?))+$"
)
_UNHASHED = pl.col("part").str.replace_all(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4,12}){4}|[0-9a-fA-F]{20,}", "#")
_MAY_HOLD_A_NUMBER = rf"(?i)19\d\d|\d-\d\d(-|$)|[a-z]{{6}}\d\d[a-z]|\d{{17}}|{RECORD_WORDS}|{BIRTH_WORDS}"
_LONGEST_NAME = 4
_FEWEST_ALIKE = 3
_SHARE_ALIKE = 0.3
_FEWEST_RANDOM = 50


class _Candidate(NamedTuple):
    """Words in a file's or folder's name that may be a person's."""

    shape: str
    run: Run
    stands_alone: bool
    """Nothing else in the name is unfamiliar, and it is no sentence."""
    has_date: bool


def _candidates(shapes: Collection[str]) -> dict[str, list[_Candidate]]:
    """By what surrounds them, so that 'Roe_Jane_0' and 'Poe_Edgar_0' are judged together."""
    by_pattern = defaultdict(list)
    for shape in shapes:
        text = readable(shape)
        found = [run for run in runs(text) if any(may_be_name(word.casefold()) for word in run.words)]
        for run in found:
            rest = f"{text[: run.start]}@{text[run.stop :]}"
            stands_alone = len(found) == 1 and len(run.words) <= _LONGEST_NAME and len(WORD.findall(rest)) <= 3
            has_date = bool(re.search(r"0{6}|00[-_.]00[-_.]00", rest))
            by_pattern[re.sub("0+", "0", rest)].append(_Candidate(shape, run, stands_alone, has_date))
    return by_pattern


def _is_common(run: Run) -> bool:
    return any(len(word) > 2 and is_common_name(word.casefold()) and may_be_name(word.casefold()) for word in run.words)


def _judge_alone(candidate: _Candidate, *, is_file: bool) -> Sign | None:
    run = candidate.run
    evidence = run.evidence
    is_lower = all(word.islower() for word in run.words)
    if evidence == Evidence.TWO_COMMON:
        return Sign(NAME)
    if evidence == Evidence.ONE_COMMON and (run.is_capitalised or (candidate.stands_alone and is_lower)):
        return Sign(NAME)
    if evidence == Evidence.UNFAMILIAR and candidate.stands_alone and run.is_capitalised:
        return Sign(NAME, sure=candidate.has_date or (is_file and all(word.istitle() for word in run.words)))
    if _is_common(run) and candidate.stands_alone and run.is_capitalised and candidate.has_date:
        return Sign(NAME)
    return None


def _judge_together(alike: list[_Candidate]) -> Sign | None:
    """Many names that differ in the same place are patients', unless they are few and familiar."""
    distinct = {candidate.run.words: candidate.run for candidate in alike}.values()
    if len(distinct) < _FEWEST_ALIKE:
        return None
    common = sum(map(_is_common, distinct))
    full = sum(run.evidence > Evidence.NONE for run in distinct)
    if common >= max(_SHARE_ALIKE * len(distinct), 2) or (full >= _FEWEST_ALIKE and full > len(distinct) / 2):
        return Sign(NAME)
    return None


def _names(
    shapes: Collection[str], files: Collection[str], shared: Collection[str]
) -> Iterator[tuple[str, Sign | None]]:
    for candidates in _candidates(shapes).values():
        alike = [each for each in candidates if each.stands_alone and each.shape not in shared]
        together = _judge_together(alike)
        yield from ((each.shape, together) for each in alike)
        for each in candidates:
            if each.shape not in shared or each.run.evidence == Evidence.TWO_COMMON:
                yield each.shape, _judge_alone(each, is_file=each.shape in files)
    for shape in shapes:
        if "^" in shape and re.search(r"[^\W\d_]\^[^\W\d_]", shape) and all(map(may_be_name, words_of(shape)[:2])):
            yield shape, Sign(NAME)


def _numbers(parts: pl.DataFrame) -> Iterator[tuple[str, Sign | None]]:
    """One in some hundred numbers of eight digits reads as a birth date, so most names of a shape must have one."""
    sizes = dict(parts["shape"].value_counts().rows())
    dated = defaultdict(list)
    for part, shape in parts.filter(_UNHASHED.str.contains(_MAY_HOLD_A_NUMBER)).select("part", "shape").rows():
        yield from ((part, sign) for sign in stated_signs(unaccented(part)))
        if has_early_date(without_codes(part)):
            dated[shape].append(part)
    for shape, alike in dated.items():
        is_spelled_out = "0" * 8 not in shape and "#" not in shape
        if is_spelled_out or len(alike) >= _SHARE_ALIKE * sizes[shape]:
            is_sure = is_spelled_out or len(alike) >= _FEWEST_ALIKE or any(map(may_be_name, words_of(shape)))
            yield from ((part, Sign(BIRTH_DATE, is_sure)) for part in alike)


def _drawn_at_random(files: pl.Series) -> set[str]:
    """The shapes of files that an upload service named. A few of those spell words, but names differ in length."""
    lengths = files.str.len_chars()
    alike = files.filter(lengths == lengths.median())
    return set(alike) if len(alike) >= max(_FEWEST_RANDOM, 0.9 * len(files)) else set()


def _parts(paths: pl.Series) -> pl.DataFrame:
    """A row for each folder and file of each path, without its suffix."""
    parts = pl.DataFrame({"path": paths}).with_row_index("at").with_columns(part=pl.col("path").str.split("/"))
    parts = parts.explode("part").with_columns(is_file=pl.col("at") != pl.col("at").shift(-1, fill_value=len(paths)))
    return parts.with_columns(pl.col("part").str.replace(_SUFFIX, ""))


def judge_paths(paths: pl.Series, shared: Collection[str] = ()) -> pl.Series:
    """For each path, the texts of its signs, or null.

    `shared` are names that stand for many patients by right, as those of classes and datasets do. They count only
    if they hold two common names, and so does a folder that holds everything.
    """
    parts = _parts(paths)
    shape = _UNHASHED.str.replace_all(r"\d", "0")
    distinct = (
        parts.group_by("part").agg(pl.col("is_file").any(), paths=pl.col("at").n_unique()).with_columns(shape=shape)
    )
    holds_everything = (pl.col("paths") == len(paths)) & ~pl.col("is_file")
    files = distinct.filter("is_file")["shape"].unique()
    of_many = set(distinct.filter(holds_everything | pl.col("part").is_in(list(shared)))["shape"])
    by_shape: defaultdict[str, list[Sign | None]] = defaultdict(list)
    for each, sign in _names(set(distinct["shape"].unique()), set(files), of_many | _drawn_at_random(files)):
        if sign:
            by_shape[each].append(sign)
    named = distinct.filter(pl.col("shape").is_in(list(by_shape))).select("part", "shape").rows()
    by_part = defaultdict(list, {part: list(by_shape[each]) for part, each in named})
    for part, sign in _numbers(distinct):
        by_part[part].append(sign)
    by_path: defaultdict[int, list[Sign | None]] = defaultdict(list)
    for at, part in parts.filter(pl.col("part").is_in(list(by_part))).select("at", "part").rows():
        by_path[at] += by_part[part]
    texts = {at: joined(signs) for at, signs in by_path.items()}
    return pl.Series([texts.get(at) for at in range(len(paths))], dtype=pl.String)


def may_name_a_patient(dataset: str) -> bool:
    """As 'Canary_Alpha.zip' may. Only its files' headers can tell."""
    return sum(map(may_be_name, words_of(re.sub(_SUFFIX, "", dataset)))) >= 2


def _own_parts(paths: pl.Series, is_flagged: pl.Series) -> pl.Series:
    """The folders and files of the flagged paths that no other path has."""
    own = _parts(paths.filter(is_flagged))["part"].unique()
    return own.filter(~own.is_in(_parts(paths.filter(~is_flagged))["part"].implode()))


def private_labels(labels: Collection[str], paths: pl.Series, is_flagged: pl.Series) -> list[str]:
    """The labels that a report withholds, since they are the names of folders that may identify someone."""
    own = set(_own_parts(paths, is_flagged).str.to_lowercase()) if is_flagged.any() else set()
    return [label for label in labels if label.lower() in own and not _is_harmless(label)]


def _private_texts(rows: pl.DataFrame) -> pl.Series:
    """The flagged paths, those of their parts that no other path has, and other names that a report may print."""
    is_flagged = rows["identifying_name"].is_not_null()
    texts = [rows["path"].filter(is_flagged)]
    if is_flagged.any():
        texts.append(_own_parts(rows["path"], is_flagged))
        datasets = rows["dataset"].unique()
        texts.append(datasets.filter(judge_paths(datasets, list(datasets)).is_not_null()))
        wholly_flagged = set(datasets) - set(rows["dataset"].filter(~is_flagged).unique())
        texts.append(pl.Series(list(filter(may_name_a_patient, wholly_flagged)), dtype=pl.String))
    if "elsewhere_path" in rows.columns and len(others := rows["elsewhere_path"].drop_nulls().unique()):
        texts.append(others.filter(judge_paths(others).is_not_null()))
    groups = pl.concat([rows["label"], rows["split"]]).drop_nulls().unique().str.split("|").explode().drop_nulls()
    texts.append(pl.Series([group for group in groups.unique() if signs_in(group)], dtype=pl.String))
    return pl.concat(texts).unique().sort()


def _is_harmless(part: str) -> bool:
    """Such as the folder 'normal' or '12', when all of its files are flagged."""
    is_plain = not any(may_be_name(word) or is_common_name(word) or not word.isascii() for word in words_of(part))
    return (
        "." not in part and "/" not in part and (is_known_safe(part) or (is_plain and sum(map(str.isdigit, part)) < 5))
    )


def private_stand_ins(rows: pl.DataFrame, printed: str) -> dict[str, str]:
    """For the paths, folders and labels in `printed` that identify someone. No report may have them."""
    private = _private_texts(rows)
    private = private.filter(private != "")
    if private.is_empty():
        return {}
    lower = private.str.to_lowercase()
    found = pl.Series([printed]).str.to_lowercase().str.extract_many(lower.to_list(), overlapping=True).explode()
    present = private.filter(lower.is_in(found.drop_nulls().implode()))
    return {
        text: f"[withheld {number}]" for number, text in enumerate(filter(lambda t: not _is_harmless(t), present), 1)
    }
