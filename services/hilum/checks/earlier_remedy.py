"""What the remedy of an earlier audit means for the findings of this one.

A test on data that was made to satisfy it is no pass. A warning or a failure stands, since it came in spite of that.
"""

from typing import NamedTuple

import polars as pl

from hilum.checks.context import CannotAssessError
from hilum.checks.shared.figures import NO_SHORTCUT
from hilum.domain.catalogue import Catalogue, class_sizes
from hilum.domain.evidence import Bars, Evidence, Grid
from hilum.domain.model import Model
from hilum.domain.remedy import APPARENT_SOURCE, EarlierRemedy, as_done
from hilum.domain.report import Finding
from hilum.domain.wording import count, listing

_OF_SHORTCUTS = ("shortcuts", "confounders", "occlusion", "histograms", "attention")
"""The checks that a remedy is chosen to satisfy."""
_BLACK_OUTSIDE = "the export made everything outside the lungs black, so finding nothing there proves nothing"
_JUDGE_A_MODEL = (
    "train a model with 'hilum train --cleaned', and audit it with --model on images from another hospital."
)
_WITHHELD: dict[object, str] = {"pass": "not assessed", NO_SHORTCUT: "Not assessed"}


class _Doubt(NamedTuple):
    reason: str
    """Completes "Not assessed: ..."."""
    advice: str


def _doubt(remedy: EarlierRemedy) -> _Doubt | None:
    """Why finding no shortcut would prove nothing."""
    if "cropping" in remedy.in_pixels:
        return _Doubt(
            _BLACK_OUTSIDE,
            f"The lungs and their outline can still carry a shortcut. To rule that out, {_JUDGE_A_MODEL}",
        )
    if remedy.confirms_itself:
        were = "were" if APPARENT_SOURCE in remedy.weights_from else "may have been"
        return _Doubt(
            f"the weights {were} fitted to these same pictures and labels to hide the shortcut, so not finding it "
            "proves nothing",
            f"To confirm the weights, {_JUDGE_A_MODEL} Or add each image's hospital and device to the label table, "
            "and audit the dataset again without --cleaned.",
        )
    return None


def forbids_a_pass(remedy: EarlierRemedy) -> bool:
    """Whether the checks of shortcuts could not pass, however many images there were."""
    return _doubt(remedy) is not None


def _without_passes(exhibit: Evidence) -> Evidence:
    if isinstance(exhibit, Grid):
        rows = [[_WITHHELD.get(cell, cell) for cell in row] for row in exhibit.rows]
        return exhibit.model_copy(update={"rows": rows})
    if isinstance(exhibit, Bars):
        bars = [bar.model_copy(update={"tone": "main"}) if bar.tone == "good" else bar for bar in exhibit.bars]
        return exhibit.model_copy(update={"bars": bars})
    return exhibit


def _withhold_passes(finding: Finding, doubt: _Doubt) -> None:
    """The figures stay, as they were measured."""
    lists = [value for value in (finding.model_extra or {}).values() if isinstance(value, list)]
    passed = [each for value in lists for each in value if isinstance(each, dict) and each.get("status") == "pass"]
    for each in passed:
        each.update(status="not_assessed", reason=doubt.reason)
    finding.evidence = list(map(_without_passes, finding.evidence))
    if finding.status in {"pass", "not_assessed"}:
        finding.status = "not_assessed"
        finding.summary = f"Not assessed: {doubt.reason}."
        finding.advice = [doubt.advice]
    elif passed:
        finding.notes.append(f"No finding can pass, since {doubt.reason}.")


def _say_not_applied(name: str, finding: Finding, remedy: EarlierRemedy) -> None:
    sentence = f"This is of the files as they are, and not {as_done(remedy.to_apply)} as images.csv asks."
    if name == "shortcuts":
        finding.summary += f" {sentence}"
        finding.advice.append(f"This audit did not judge that remedy. To do so, {_JUDGE_A_MODEL}")
    else:
        finding.notes.append(sentence)


def _say_what_is_unknown(finding: Finding, catalogue: Catalogue) -> None:
    """The first audit may have had a table from outside the dataset, which this one was not given."""
    known = {attribute.name for attribute in catalogue.attributes}
    if unknown := [name for name in catalogue.labelling.remedy.records_balanced if name not in known]:
        finding.summary += (
            f" This audit does not know each image's {listing(unknown)}: give the table that has it with a second "
            "--labels."
        )


def require_judgeable(name: str, catalogue: Catalogue) -> None:
    """The network of `content` takes a cropped chest for another body part, or for one that is cut off."""
    if name == "content" and "cropping" in catalogue.labelling.remedy.in_pixels:
        raise CannotAssessError(
            "the export cropped the pictures to the lungs, and only whole ones can be screened; see the audit of "
            "the originals"
        )


def qualify(name: str, finding: Finding, catalogue: Catalogue) -> None:
    """Changes the finding of a check of the dataset, in the light of the weights and the pixels that it was given."""
    remedy = catalogue.labelling.remedy
    if name == "segmentation" and "cropping" in remedy.in_pixels:
        finding.status = "not_assessed"
        finding.summary = "Not assessed: the export cropped the pictures, so each mask is simply what is not black."
    elif name == "segmentation" and remedy.in_pixels and catalogue.modality == "ct":
        finding.notes.append("The export equalised the slices' tone, and that makes their lungs harder to find.")
    if name not in _OF_SHORTCUTS:
        return
    if doubt := _doubt(remedy):
        _withhold_passes(finding, doubt)
    if remedy.to_apply:
        _say_not_applied(name, finding, remedy)
    if name == "confounders":
        _say_what_is_unknown(finding, catalogue)
    if remedy.weights_from:
        finding.notes.insert(0, remedy.describe_weights())


def qualify_for_model(name: str, finding: Finding, catalogue: Catalogue) -> None:
    """A model is judged without the weights, so only cropped pictures can flatter it."""
    if name == "attention" and "cropping" in catalogue.labelling.remedy.in_pixels:
        _withhold_passes(finding, _Doubt(_BLACK_OUTSIDE, "Audit the model on the original images."))


def notes_on_model(model: Model, unscored: pl.DataFrame) -> list[str]:
    """How its pictures were prepared. `unscored` are the held-out rows in which it found no lungs."""
    notes = []
    subject = f"A member of {model.name}" if model.members else model.name
    for remedy in dict.fromkeys(leaf.card.remedy for leaf in model.leaves):
        if remedy:
            notes.append(f"{subject} is given each picture {as_done(remedy)}, as its card asks.")
        if unasked := [each for each in model.in_pixels if each not in remedy]:
            notes.append(f"{subject} does not ask for pictures that are {as_done(unasked)}, but the export's are.")
    if unscored.height:
        sizes = listing(f"{size:,} {label}" for label, size in class_sizes(unscored, multi_label=False).items())
        notes.append(
            f"{count(unscored.height, 'image has', 'images have')} no score, because no lungs could be outlined for "
            f"cropping ({sizes}). That can bias every figure."
        )
    return notes
