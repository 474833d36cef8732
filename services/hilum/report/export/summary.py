"""What a user should know of an export."""

from collections.abc import Iterator

import polars as pl
from scipy.stats import fisher_exact

from hilum.domain.catalogue import USABLE, class_sizes
from hilum.domain.export import (
    CHANGED,
    DISPUTED,
    DROPPED,
    EXPORTED,
    GONE,
    LEFT_OUT,
    NO_MASK,
    TEXT_REMAINS,
    ExportSummary,
)
from hilum.domain.images_csv import FLAG_SEPARATOR
from hilum.domain.remedy import EarlierRemedy, as_done
from hilum.domain.specs import ExportSpec
from hilum.domain.splits import ROLES
from hilum.domain.wording import count, listing, percent
from hilum.report.export.choice import CHOSEN, WAS_DROPPED, was_flagged
from hilum.report.export.edited_tables import finding_columns
from hilum.report.export.tables import UNKNOWN_FINDING

_UNEVEN_SHARE = 0.1
_UNEVEN_CHANCE = 0.05
_REMEDIES = {
    DISPUTED: "To settle it, give the rows of each 'duplicate_group' one label in images.csv.",
    CHANGED: "Audit the dataset again.",
    GONE: "Put it back, or audit the dataset again.",
    TEXT_REMAINS: "Ask for the image without the text.",
}


def _images(number: int) -> str:
    return count(number, "image")


def _uneven_covering(exported: pl.DataFrame, classes: dict[str, int]) -> str | None:
    """A warning if the boxes go with a class, for the class where they do most."""
    labelled = exported.drop_nulls("label")
    covered = labelled["shows_box"]
    worst = 0.0
    warning = None
    for name, size in classes.items():
        others = labelled.height - size
        is_member = labelled["label"] == name
        if finding_columns(exported):
            is_member = labelled["label"].str.split("|").list.contains(name)
        inside = int((covered & is_member).sum())
        outside = int(covered.sum()) - inside
        gap = inside / size - outside / others if others else 0
        chance = fisher_exact([[inside, size - inside], [outside, others - outside]], alternative="greater").pvalue
        is_large = gap >= _UNEVEN_SHARE and inside > 1
        if gap > worst and (is_large or chance * len(classes) < _UNEVEN_CHANCE):
            worst = gap
            warning = (
                f"Text is covered on {percent(inside / size)} of the images of '{name}', and on "
                f"{percent(outside / others)} of the others. A model can learn the boxes instead of the disease. "
                "Ask for the images without the text, or drop them in flags.csv."
            )
    return warning


def _of_remedy(remedy: EarlierRemedy) -> Iterator[str]:
    if remedy.weights_from:
        yield remedy.describe_weights()
    if remedy.of_pixels:
        yield (
            f"The pictures are {as_done(remedy.of_pixels)}. The same must be done to every image that a model "
            "trained on them is given. Hilum does so for a model that 'hilum train' makes of this export."
        )


def _doubts_of_remedy(rows: pl.DataFrame, remedy: EarlierRemedy) -> Iterator[str]:
    if remedy.confirms_itself:
        yield "No audit of these images can confirm the weights. Test the model on images from another hospital."
    if "cropping" in remedy.of_pixels and (dim := rows.filter(CHOSEN, "is_dim").height):
        yield (
            f"Cropping left {_images(dim)} so dark that Hilum would read their 16 bits back too bright. For "
            "'hilum train', export with --bits 8."
        )
    lungless = rows.filter(left_out=NO_MASK)
    if lungless.height:
        tried = class_sizes(rows.filter(CHOSEN | (pl.col("left_out") == NO_MASK)), multi_label=False)
        sizes = class_sizes(lungless, multi_label=False)
        by_label = listing(f"{size:,} of {tried[label]:,} '{label}'" for label, size in sizes.items())
        yield (
            f"Left out because {NO_MASK}: {_images(lungless.height)}{f' ({by_label})' if sizes else ''}. "
            "Look at them: the worst disease can hide the lungs, and a model that crops cannot score such images."
        )


def _notes(rows: pl.DataFrame, summary: ExportSummary, spec: ExportSpec, remedy: EarlierRemedy) -> Iterator[str]:
    exported = rows.filter(CHOSEN)
    splits = listing(f"{name} {size:,}" for name, size in summary.splits.items())
    yield f"Exported {_images(summary.images)}: {splits}."
    classes = listing((f"'{name}' ({size:,})" for name, size in summary.classes.items()), most=20)
    yield f"Labels: {classes}." if classes else "No image has a label."
    yield from _of_remedy(remedy)
    if exported["split"].count():
        yield "The splits are the audit's suggested ones, and not the dataset's own."
    if summary.brought_back:
        flags = exported["dropped_by"].drop_nulls().str.split(FLAG_SEPARATOR).explode().value_counts()
        dropped_as = listing(f"{name} {size:,}" for name, size in sorted(flags.rows()))
        yield (
            f"Edits to flags.csv brought back {_images(summary.brought_back)} ({dropped_as}), with weight 1 unless "
            "images.csv gives another."
        )
    if summary.for_review:
        yield f"Exported though still marked 'review' in flags.csv: {_images(summary.for_review)}."
    yield (
        f"Identifying text was covered in {_images(summary.covered)}. The search for it is a screen, and no guarantee."
        if summary.covered
        else "No identifying text was covered. The search for it is a screen, and no guarantee."
    )
    if spec.bits == 8 and (deep := int(exported["is_deep"].sum())):
        yield f"{count(deep, 'image was', 'images were')} reduced to 8 bits. --bits 16 keeps the depth."
    if slices := int(exported["is_ct"].sum()):
        window = "equalised from the lung window" if "normalising" in remedy.of_pixels else "in the lung window"
        yield f"{count(slices, 'CT slice is', 'CT slices are')} {window}, and not in Hounsfield units."
    for reason, number in summary.left_out.items():
        if reason not in {*_REMEDIES, NO_MASK}:
            yield f"Left out because {reason}: {_images(number)}."
    yield f"{EXPORTED} and {LEFT_OUT} in {spec.audit} name the originals. Do not hand them over with the export."


def _warnings(rows: pl.DataFrame, summary: ExportSummary) -> Iterator[str]:
    exported = rows.filter(CHOSEN)
    for reason, remedy in _REMEDIES.items():
        if number := summary.left_out.get(reason):
            yield f"Left out because {reason}: {_images(number)}. {remedy}"
    if number := rows.filter(USABLE, "keep", WAS_DROPPED, left_out=DROPPED).height:
        yield (
            f"Setting 'keep' to true did not bring back {_images(number)}. In flags.csv, delete the rows that drop "
            "them, or change 'drop' to 'note'."
        )
    if number := exported.filter(was_flagged("turned", "inverted")).height:
        yield f"Exported without correction, though flagged as turned or inverted: {_images(number)}."
    if number := exported.filter(weight=0).height:
        yield f"Exported with weight 0, as images.csv says: {_images(number)}. A weighted loss ignores them."
    if uneven := _uneven_covering(exported, summary.classes):
        yield uneven
    if summary.classes and (number := exported["label"].null_count()):
        yield (
            f"{count(number, 'image has', 'images have')} no label. Leave them out of training; datalist.json lists "
            "them apart, under 'unlabelled'."
        )
    is_unknown = pl.any_horizontal(False, *(pl.col(column).is_null() for column in finding_columns(exported)))
    if number := exported.drop_nulls("label").filter(is_unknown).height:
        yield (
            f"A finding is unknown for {_images(number)}. It is blank in metadata.csv and {UNKNOWN_FINDING} in "
            "datalist.json; leave those out of the loss."
        )
    if empty := [split for split in ROLES if split not in summary.splits]:
        yield f"No image is left for {listing(empty, last='or')}, so the export has no such folder."


def summarise(rows: pl.DataFrame, spec: ExportSpec, remedy: EarlierRemedy, doubts: list[str]) -> ExportSummary:
    """`doubts` are warnings about the audit itself."""
    exported = rows.filter(CHOSEN)
    splits = dict(exported["suggested_split"].value_counts().rows())
    summary = ExportSummary(
        images=exported.height,
        splits={split: splits[split] for split in ROLES if split in splits},
        classes=class_sizes(exported, multi_label=bool(finding_columns(exported))),
        covered=int(exported["covered"].sum()),
        brought_back=exported.filter(WAS_DROPPED).height,
        for_review=int(exported["for_review"].sum()),
        left_out=dict(sorted(rows["left_out"].drop_nulls().value_counts().rows())),
        applied=list(remedy.of_pixels),
        notes=[],
        warnings=[],
    )
    notes = list(_notes(rows, summary, spec, remedy))
    warnings = [*doubts, *_doubts_of_remedy(rows, remedy), *_warnings(rows, summary)]
    return summary.model_copy(update={"notes": notes, "warnings": warnings})
