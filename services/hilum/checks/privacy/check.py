"""Could anyone be identified?"""

from collections.abc import Iterator

import polars as pl

from hilum.checks.context import Context
from hilum.checks.contract import Answer, Check
from hilum.checks.privacy.exhibits import exhibits
from hilum.checks.privacy.findings import PLACES, Findings, gather, tables_and_other_files
from hilum.domain.flags import flag
from hilum.domain.hiding import stand_ins
from hilum.domain.policy import Status
from hilum.domain.report import Finding
from hilum.domain.wording import count, listing
from hilum.ingestion.text.measure import BurnedInIdentities

_DOUBTS = tuple(f"perhaps_{place}" for place in PLACES)
_MOST_IN_A_DETAIL = 8
_MISREAD_SHARE = 0.001
"""Of harmless films, the search for text has flagged 0.03% to 0.04%."""
_WHERE = {
    "header": "in the header",
    "pixels": "in the picture",
    "name": "in the file's or folder's name",
    "text": "in a text file",
}
_ADVICE = {
    "header": "remove or replace the header fields listed here, as the DICOM basic confidentiality profile does",
    "pixels": "export the pictures again without the patient's details printed on them",
    "name": "name files and folders by pseudonyms or serial numbers",
    "text": "leave out the reports and notes that name patients",
}
_LIMITS = (
    "The screen can miss an unusual name, and it does not judge examination dates, "
    "hospitals' names, overlays, faces or rare conditions."
)


def _found(findings: Findings, columns: int, may_be_misread: int) -> str:
    if may_be_misread:
        return f"In {count(may_be_misread, 'file')}, text in the picture may identify someone."
    parts = []
    if files := findings.files(*PLACES):
        places = [f"{findings.files(place):,} {_WHERE[place]}" for place in PLACES if findings.files(place)]
        if len(places) == 1:
            places = [_WHERE[place] for place in PLACES if findings.files(place)]
        parts.append(f"{count(files, 'file identifies', 'files identify')} someone: {listing(places)}.")
    if columns:
        parts.append(f"{count(columns, 'table column holds', 'table columns hold')} people's details.")
    return " ".join(parts)


def _gaps(findings: Findings, doubtful_files: int, doubtful_columns: int) -> list[str]:
    gaps = []
    doubtful = [
        count(size, noun) for size, noun in ((doubtful_files, "file"), (doubtful_columns, "table column")) if size
    ]
    if doubtful:
        gaps.append(f"In {listing(doubtful)}, Hilum cannot tell whether a number, date or name is real or a pseudonym.")
    if findings.unscreened:
        gaps.append(f"{count(findings.unscreened, 'file')} could not be screened in full.")
    return gaps


def _may_be_misread(findings: Findings, columns: int) -> int:
    """How many files are flagged, if all for text in the picture, and no more than false alarms would explain."""
    if columns or findings.files(*(place for place in PLACES if place != "pixels")):
        return 0
    flagged = findings.files("pixels")
    return flagged if flagged <= _MISREAD_SHARE * findings.images else 0


def _advice(findings: Findings, *, columns: int, may_be_misread: int, has_doubts: bool) -> Iterator[str]:
    fixes = [_ADVICE[place] for place in PLACES if findings.files(place)]
    if columns:
        fixes.append("delete the table columns listed here, or replace their values with pseudonyms")
    if may_be_misread:
        yield (
            f"Pass nothing on until you have read the text in the {count(may_be_misread, 'file')} that flags.csv lists "
            "as identity_in_pixels. Hilum's own pictures cover it, so open the originals, or in the console choose "
            "'Show covered text'. In so many images, the search can take a few harmless markers for identities."
        )
        yield "If one does identify someone, ask for a de-identified copy, and tell your data protection officer."
    elif fixes:
        yield "Do not pass this on. Ask the sender for a de-identified copy, and tell your data protection officer."
    yield from (f"The sender must {'then ' if may_be_misread else ''}{fix}." for fix in fixes)
    if has_doubts:
        yield "Ask the sender to confirm that the doubtful fields, names and columns hold pseudonyms."
    if findings.files("perhaps_pixels"):
        yield "Look yourself at the pictures whose text could not be read. flags.csv lists them as possible_identity."
    if findings.unscreened:
        yield "Look yourself at the files that flags.csv lists as not_screened, such as PDFs, or remove them."


def _detail(column: str) -> pl.Expr:
    more = pl.col(column).list.len() - _MOST_IN_A_DETAIL
    rest = (
        pl.when(pl.col(column).list.len() > _MOST_IN_A_DETAIL)
        .then(pl.format(" and {} more", more))
        .otherwise(pl.lit(""))
    )
    return pl.concat_str(pl.col(column).list.head(_MOST_IN_A_DETAIL).list.join(", "), rest)


def _flags(findings: Findings) -> Iterator[pl.DataFrame]:
    for place in PLACES:
        yield flag(findings.having(place), f"identity_in_{place}", "review", detail=_detail(place))
    doubts = [
        pl.when(pl.col(f"perhaps_{place}").list.len() > 0).then(
            pl.format(f"{{}} {_WHERE[place]}", _detail(f"perhaps_{place}"))
        )
        for place in PLACES
    ]
    detail = pl.concat_str(doubts, separator="; ", ignore_nulls=True)
    yield flag(findings.having(*_DOUBTS), "possible_identity", "note", detail=detail)
    yield flag(findings.rows.filter("has_gap"), "not_screened", "note", detail=pl.lit("could not be read in full"))
    for dataset, table in dict.fromkeys((each.dataset, each.table) for each in findings.columns if each.is_sure):
        own = [each for each in findings.columns if each.is_sure and (each.dataset, each.table) == (dataset, table)]
        held = listing((f"{each.signs[0].what} under '{each.heading}'" for each in own), most=_MOST_IN_A_DETAIL)
        yield flag(
            findings.rows.filter(dataset=dataset, path=table), "identity_in_table", "review", detail=pl.lit(held)
        )


def assess(context: Context) -> Answer:
    findings = gather(context)
    columns = sum(column.is_sure for column in findings.columns)
    doubtful_columns = len(findings.columns) - columns
    doubtful_files = findings.files(*PLACES, *_DOUBTS) - findings.files(*PLACES)
    may_be_misread = _may_be_misread(findings, columns)
    has_doubts = bool(doubtful_files or doubtful_columns)
    found, gaps = _found(findings, columns, may_be_misread), _gaps(findings, doubtful_files, doubtful_columns)
    status: Status = "fail" if found else "warn" if gaps else "pass" if findings.screened else "not_assessed"
    nothing = f"No name, birth date or record number was found in {count(findings.screened, 'file')}."
    notes = [*gaps, _LIMITS] if found else [_LIMITS]
    if findings.left_out:
        notes.append(
            f"Not opened: {count(findings.left_out, 'file')} that the system hides, or that this audit leaves out."
        )
    finding = Finding(
        status=status,
        summary=" ".join(
            [*([found] if found else [nothing, *gaps]), "The search can miss some, so this is no guarantee."]
        ),
        metrics={
            "files": findings.files(*PLACES),
            "in_headers": findings.files("header"),
            "in_pixels": findings.files("pixels"),
            "in_names": findings.files("name"),
            "in_text_files": findings.files("text"),
            "may_be_misread": may_be_misread,
            "columns": columns,
            "doubtful_files": doubtful_files,
            "doubtful_columns": doubtful_columns,
            "screened": findings.screened,
            "unscreened": findings.unscreened,
        },
        advice=list(_advice(findings, columns=columns, may_be_misread=may_be_misread, has_doubts=has_doubts)),
        notes=notes,
        evidence=list(exhibits(findings)),
    )
    tables = stand_ins("table", sorted(column.table for column in findings.columns))
    return Answer(finding, list(_flags(findings)), stand_ins=tables)


CHECK = Check(
    name="privacy",
    question="Could anyone be identified?",
    trouble="people can be identified",
    doubt="some files may identify someone",
    assess=assess,
    metrics=("files", "in_headers", "in_pixels", "in_names", "columns"),
    needs=(BurnedInIdentities(), tables_and_other_files),
)
