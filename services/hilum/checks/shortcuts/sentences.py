"""What the `shortcuts` check says. It describes the trace; `confounders` names the cause and the remedy."""

import re
from typing import Literal

import scipy

from hilum.checks.shared.detectors import DETECTOR_NAMES
from hilum.checks.shared.figures import with_interval
from hilum.checks.shared.outside import OutsideFit, ProbeContext, ShortcutLimits
from hilum.checks.shared.samples import Sample
from hilum.checks.shortcuts.location import SCATTERED, SPREAD, Location, has_mark
from hilum.domain.policy import Status, lies_in_lungs
from hilum.domain.wording import count, listing, percent, quoted
from hilum.stats.auc import Estimate

Extent = Literal["background", "over the lungs", "whole image"]

_KINDS_NAMED = 2
_FINDINGS_NAMED = 4
_EXTENTS: dict[Extent, str] = {
    "background": "It lies mostly outside the lungs.",
    "over the lungs": "On some images at least it touches the lungs, so cropping to the lungs would not remove it.",
    "whole image": "It shows in the lungs too, so cropping to the lungs would not remove it.",
}


def images_to_settle(limits: ShortcutLimits, outside: Estimate, images: int, significance: float) -> int:
    """At the AUC seen so far, about how many images would make it a pass or an alarm."""
    to_pass = (outside.high - outside.auc) / max(limits.shortcut_pass - max(outside.auc, 0.5), 1e-3)
    to_alarm = scipy.stats.t.isf(significance, 99) / max(scipy.stats.t.isf(outside.p_value, 99), 1e-3)
    return int(float(f"{images * max(min(to_pass, to_alarm), 1.1) ** 2 * 1.1:.2g}"))


def too_rare(context: ProbeContext) -> list[str]:
    """The findings that had too few images to be tested at all."""
    return [name for name in context.cohort.skipped if lies_in_lungs(context.policy, name)]


def place_in_words(location: Location) -> str:
    return re.sub(r"^at the (\w+ \w+)$", r"in the \1 corner", location.place or "")


def _findings(context: ProbeContext, *statuses: Status) -> list[str]:
    return [fit.target.positive for fit in context.fits if context.status_of(fit) in statuses]


def _named(findings: list[str]) -> str:
    return listing(findings, most=_FINDINGS_NAMED)


def _figure(context: ProbeContext, fit: OutsideFit) -> str:
    within = f"Within each {listing(context.policy.accepted_confounders)}, the" if fit.unadjusted else "The"
    return (
        f"{within} background and any marks alone tell {fit.target.positive} from {fit.target.negative} images with "
        f"an AUC of {with_interval(fit.estimate)}, where 0.5 is guessing."
    )


def _opening(sample: Sample, location: Location) -> str:
    if location.mark is None:
        return "The label can be guessed without the lungs."
    is_marked = has_mark(sample.outside["stamps"], location.mark)
    positive, target = sample.design.positive, sample.target
    return (
        f"A small mark {place_in_words(location)} gives the label away: one was found on "
        f"{percent(is_marked[positive].mean())} of the {target.positive} images and "
        f"{percent(is_marked[~positive].mean())} of the {target.negative} images."
    )


def found_summary(context: ProbeContext, sample: Sample, fit: OutsideFit, location: Location) -> str:
    sentences = [_opening(sample, location), _figure(context, fit)]
    if others := _findings(context, "fail", "warn")[1:]:
        sentences.append(f"There is a shortcut for {_named(others)} too.")
    return " ".join(sentences)


def unsettled_summary(context: ProbeContext, fit: OutsideFit) -> str:
    """For a check that found nothing, and had too few images of at least one finding to rule a shortcut out."""
    unsettled = _findings(context, "not_assessed") + too_rare(context)
    if len(context.fits) + len(context.cohort.skipped) == 1:
        sentences = [f"{count(fit.images, 'image')} are too few to tell whether there is a shortcut."]
    else:
        sentences = [f"There are too few images to tell whether there is a shortcut for {_named(unsettled)}."]
    if context.status_of(fit) == "not_assessed":
        limits = context.thresholds(ShortcutLimits)
        needed = images_to_settle(limits, fit.estimate, fit.images, context.shortcut_significance)
        sentences += [
            f"From the background and any marks alone, the AUC for {fit.target.positive} is "
            f"{with_interval(fit.estimate)}, where 0.5 is guessing.",
            f"It would take about {needed:,} images in all to settle that.",
        ]
    if passed := _findings(context, "pass"):
        sentences.append(f"It is ruled out only for {_named(passed)}.")
    return " ".join(sentences)


def passed_summary(context: ProbeContext, fit: OutsideFit) -> str:
    within = f"Within each {listing(context.policy.accepted_confounders)}, the" if fit.unadjusted else "The"
    subject = f"{within} background and any marks tell little or nothing"
    figure = f"{with_interval(fit.estimate)}, where 0.5 is guessing"
    if len(context.fits) == 1:
        sentences = [f"{subject} about the label: the AUC is {figure}."]
    else:
        sentences = [
            f"{subject} about {_named(_findings(context, 'pass'))}.",
            f"For {fit.target.positive}, which comes closest, the AUC is {figure}.",
        ]
    if elsewhere := list(context.cohort.skipped):
        sentences.append(f"Not tested, as a sign outside the lungs is expected: {_named(elsewhere)}.")
    return " ".join(sentences)


def _trace(fit: OutsideFit, location: Location) -> str:
    place = place_in_words(location)
    if location.mark is not None:
        return f"Look at the mark {place}, and ask who or what puts it there."
    if location.place == SCATTERED:
        return (
            "One class has more small marks, in several places. Look at the marked images, and ask who or what puts "
            "them there. A dense, round nodule can be taken for a mark: if that is all they are, this is no shortcut."
        )
    strongest = max(estimate.auc for estimate in fit.detectors.values())
    ranked = sorted(fit.detectors.items(), key=lambda item: -item[1].auc)
    kinds = [DETECTOR_NAMES[name].lower() for name, estimate in ranked if estimate.auc - 0.5 >= 0.9 * (strongest - 0.5)]
    how = f"most in {', and in '.join(kinds)}" if 0 < len(kinds) <= _KINDS_NAMED else "in several ways at once"
    where = f" The difference is plainest {place}." if place else ""
    if location.place == SPREAD:
        where = " The difference is spread over the whole background."
    return f"The two classes differ {how}.{where}"


def advice(fit: OutsideFit, location: Location, extent: Extent) -> list[str]:
    reach = _EXTENTS[extent]
    if location.mark is not None and extent == "whole image":
        reach = "The mark is not all: the lungs differ along with it, so neither erasing it nor cropping would do."
    return [
        "Do not trust an accuracy measured on these images: a model can earn part of it without seeing the disease.",
        f"{_trace(fit, location)} {reach}",
    ]


def notes(context: ProbeContext, fit: OutsideFit) -> list[str]:
    said = [
        "The background is the part of the frame that is hardly ever lung. The rest is searched only for artificial "
        "marks, such as letters, dots and arrows, so a tube or a drain there usually goes unseen.",
        "A difference in the background can also come from the patients, such as their age or build.",
    ]
    if not context.usable["patient"].count():
        said.append(
            "No patient identifiers were given. If some patients have several images, these AUCs may be too high."
        )
    elif context.catalogue.modality == "ct":
        said.append("Slices are scored per patient.")
    if fit.unadjusted:
        said.append(
            f"Your policy accepts that the classes differ by {quoted(context.policy.accepted_confounders)}, so that "
            f"difference was evened out first. With it, the AUC is {with_interval(fit.unadjusted)}."
        )
    return said
