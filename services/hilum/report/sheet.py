"""The sheet for the sender: every file to fix, and what to do. It says nothing of other sites, or of the analyses."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from hilum.domain.identities.paths import private_stand_ins
from hilum.domain.images_csv import guard
from hilum.domain.report import Finding

SHEET_FILE = "for-the-sender.csv"


class Request(NamedTuple):
    problem: str
    """With `{}` where the flag's detail goes."""
    remedy: str
    is_needed: bool = True
    """Else the sender is only asked to check."""


_SEND_FRONTAL = "Send the patient's frontal chest image, or take the file off the list."
_SEND_SERIES = "Send the whole series again."
_ANONYMISE = "Anonymise the file and send it again."
REQUESTS = {
    "identity_in_header": Request("Its header identifies someone, in these fields: {}.", _ANONYMISE),
    "identity_in_pixels": Request(
        "The picture seems to show {}.",
        "Export it without the patient's details on the picture, and send it again. "
        "If the text identifies no one, say so.",
    ),
    "identity_in_name": Request(
        "Its name, or a folder's, holds {}.",
        "Rename it with a study number, and send it again.",
    ),
    "identity_in_table": Request(
        "The table holds {}.", "Delete those columns, or put study numbers in them, and send it again."
    ),
    "identity_in_text": Request("The text holds {}.", "Leave this file out."),
    "unreadable": Request("It cannot be opened: {}.", "Export it and send it again."),
    "missing": Request("The table lists it, but it did not arrive.", "Send it, or take its row out of the table."),
    "not_chest": Request("It is not the chest image that we need ({}).", _SEND_FRONTAL),
    "lateral": Request("It is a lateral film.", _SEND_FRONTAL),
    "not_axial": Request("It is {}.", "Send the axial series, unless it is in this delivery."),
    "turned": Request("It lies on its side, or upside down.", "Export it upright, and send it again."),
    "inverted": Request("It is a negative: the bones are dark.", "Export it with the bones white, and send it again."),
    "cropped": Request("Part of the chest is cut off.", "Send the whole image."),
    "exposure": Request(
        "It is too bright, too dark or too faint to read.", "Export it with its usual window, or send a repeat film."
    ),
    "too_small": Request("It is too small: {}.", "Send the original, at its full size."),
    "screenshot": Request("It is a picture of a screen.", "Send the original file from the archive."),
    "missing_slices": Request("Its series is incomplete: {}.", _SEND_SERIES),
    "chest_cut_off": Request("Its series is incomplete: {}.", _SEND_SERIES),
    "reconstructions_disagree": Request(
        "Its scan was sent in two reconstructions, with different labels or patients.", "Say which is right."
    ),
    "rows_disagree": Request("Its rows in the table disagree.", "Correct the table, and send it again."),
    "unlisted": Request("The table has no row for it.", "Add its row to the table, or withdraw the file."),
    "copies_disagree": Request("It was sent more than once, with different labels.", "Say which label is right."),
    "mirrored": Request(
        "The heart appears on the patient's right.",
        "If the image is mirrored, send it the right way round. If it is dextrocardia, say so.",
        is_needed=False,
    ),
    "header_disagrees": Request(
        "Its header and its picture disagree: {}.", "Check that the header belongs to this image.", is_needed=False
    ),
    "possible_identity": Request(
        "We cannot tell whether this identifies someone: {}.",
        "If it does, remove it and send the file again. If it is a pseudonym, or names no one, say so.",
        is_needed=False,
    ),
    "copy": Request(
        "It is a copy of another image in this delivery.",
        "If another image was meant, send that one. Otherwise nothing is needed.",
        is_needed=False,
    ),
    "delivered_before": Request(
        "We have this image already.",
        "If another image was meant, send that one. Otherwise nothing is needed.",
        is_needed=False,
    ),
}
"""By flag, the most urgent first. The sender can do nothing about any other."""
_ALWAYS_CERTAIN = (
    "identity_in_header", "identity_in_pixels", "identity_in_name", "identity_in_table", "identity_in_text",
    "missing_slices", "chest_cut_off",
    "rows_disagree", "copies_disagree", "reconstructions_disagree",
)  # fmt: skip
"""Their action is `review` because a person must settle them, and not because Hilum is unsure."""
_ALL_AGAIN = (
    "The whole delivery",
    "It cannot be taken as it is.",
    "Mend the files below. Then send all of it again, the sound files too.",
    "yes",
)
_COLUMNS = ("File", "What is wrong", "What to do", "Needed")


def requests_for(rows: pl.DataFrame, flags: pl.DataFrame) -> pl.DataFrame:
    """One for each file and flag that concerns the sender, with `is_needed`. A doubtful flag only asks for a check."""
    needed = [name for name, request in REQUESTS.items() if request.is_needed]
    is_doubtful = (pl.col("action") == "review") & ~pl.col("flag").is_in(_ALWAYS_CERTAIN)
    # A spoilt copy needs no mending, since a better one is kept.
    is_spare = (pl.col("check") == "content") & (pl.col("flag") == "copy").any().over("row")
    files = rows.select("row", "dataset", "path", "frame").sort("dataset", "path", "frame").with_row_index("line", 2)
    return (
        flags.filter(pl.col("flag").is_in(list(REQUESTS)), ~is_spare)
        .join(files, on="row")
        .with_columns(is_needed=pl.col("flag").is_in(needed) & ~is_doubtful)
        .sort(~pl.col("is_needed"), pl.col("flag").cast(pl.Enum(list(REQUESTS))), "dataset", "path", "frame")
        .unique(["dataset", "path", "flag"], keep="first", maintain_order=True)
    )


def _printable_paths(rows: pl.DataFrame, requests: pl.DataFrame) -> list[str]:
    """The sheet may travel by ordinary mail, so it has no file or folder name that identifies someone."""
    is_merge = rows["dataset"].n_unique() > 1
    paths = [f"{name}/{path}" if is_merge else path for name, path in requests.select("dataset", "path").rows()]
    private = private_stand_ins(rows, "\n".join(paths))
    printable = []
    for path, own_path, line in zip(paths, requests["path"], requests["line"], strict=True):
        hidden = "/".join(private.get(part, part) for part in path.split("/"))
        if hidden == path:  # its parts may be harmless, or shared with other files, and identify someone together
            hidden = private.get(own_path, path)
        printable.append(path if hidden == path else f"{hidden} (ask us for line {line} of images.csv)")
    return printable


def _line(file: str, row: Mapping[str, Any]) -> tuple[str, str, str, str]:
    request = REQUESTS[row["flag"]]
    problem = request.problem.format((row["detail"] or "").removeprefix("possibly: "))
    if request.is_needed and not row["is_needed"]:
        problem = f"Please look at it; we are not sure. {problem}"
    return file, problem, request.remedy, "yes" if row["is_needed"] else "check"


def _as_sheet(lines: Sequence[tuple[str, ...]]) -> str:
    """It starts with a byte order mark, without which Excel garbles accents."""
    return pl.DataFrame(lines, dict.fromkeys(_COLUMNS, pl.String), orient="row").write_csv(include_bom=True)


def sheet_csv(rows: pl.DataFrame, requests: pl.DataFrame, findings: Mapping[str, Finding], *, wants_all: bool) -> str:
    """`wants_all`: the delivery goes back through a gateway, which then holds none of its files."""
    lines = [_ALL_AGAIN] if wants_all else []
    has_private_columns = "privacy" in findings and findings["privacy"].metrics["columns"]
    if has_private_columns and "identity_in_table" not in requests["flag"]:  # it lies outside the dataset
        request = REQUESTS["identity_in_table"]
        lines.append(("The table of labels", request.problem.format("people's details"), request.remedy, "yes"))
    files = map(guard, _printable_paths(rows, requests))
    return _as_sheet([*lines, *map(_line, files, requests.iter_rows(named=True))])


def with_other_requests(sheet: bytes, before: pl.DataFrame, after: pl.DataFrame) -> str:
    """A sheet of the requests `before`, once people have reviewed the flags. Its files keep their printable names."""
    lines = pl.read_csv(sheet, infer_schema=False).rows()
    others = len(lines) - before.height
    files = {path: line[0] for path, line in zip(before["path"], lines[others:], strict=True)}
    return _as_sheet([*lines[:others], *(_line(files[row["path"]], row) for row in after.iter_rows(named=True))])
