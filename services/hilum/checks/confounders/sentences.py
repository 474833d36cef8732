"""What the `confounders` check says, in a data manager's words."""

import polars as pl

from hilum.checks.confounders.cost import Costing
from hilum.checks.confounders.diagnosis import Diagnosis
from hilum.checks.confounders.questions import ANY_FINDING
from hilum.checks.confounders.remedies import Remedy
from hilum.checks.confounders.rest import Rest
from hilum.checks.confounders.trial import Trial
from hilum.checks.shared.cohort import NOT_RECORDED
from hilum.domain.catalogue import RARE, Attribute, Target
from hilum.domain.remedy import APPARENT_SOURCE
from hilum.domain.wording import listing, percent, quoted
from hilum.stats.against import Against
from hilum.stats.auc import Estimate
from hilum.stats.remedy_choice import LEAST_GAIN, Effect

COLLECT = (
    "Collect cases and controls from the same sources: for every hospital, device and export that supplies one class, "
    "images of the other class too."
)
RECORD_SOURCES = "Record each image's hospital and device in the label table, so that the cause can be named."
NO_WEIGHTS_BY_SOURCE = (
    "No weights by apparent source are offered. The groups were drawn with the help of the labels, and were not shown "
    "to stand apart in each class, so such weights might only hide the shortcut from this audit."
)
_LEVELS_NAMED = 3
_RESTS: dict[Rest, str] = {
    "chance": "could be chance",
    "patient": "looks like the patients (their build, posture or age) rather than the equipment",
    "acquisition": "looks like the way the images were taken or exported rather than the patients' build or age",
    "unclear": "could be the patients (their build or age) or the way the images were taken",
}


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def cases(target: Target) -> str:
    return "images with any finding" if target == ANY_FINDING else f"{target.positive} images"


def controls(target: Target) -> str:
    return "images with no finding" if target == ANY_FINDING else f"{target.negative} images"


def remedy_name(remedy: Remedy) -> str:
    return {
        None: "nothing",
        "weighting": f"weighting by {listing(remedy.balances)}",
        "matching": f"matching on {listing(remedy.balances)}",
        "cropping": "cropping to the lungs",
        "normalising": "normalising the tone",
    }[remedy.kind]


def lopsidedness(cause: Attribute, shares: pl.DataFrame, target: Target) -> str:
    telling = shares.filter(pl.col("level") != RARE) if shares["level"][0] == RARE and shares.height > 2 else shares
    first, last = telling.row(0), telling.row(-1)
    level, _, of_cases, of_controls = first if first[2] - first[3] >= 0.5 * (last[3] - last[2]) else last
    name = f"{cause.word}, as read from the pictures," if cause.is_inferred else cause.name
    return (
        f"{capitalised(name)} is '{level}' in {percent(of_cases)} of the {cases(target)} and "
        f"{percent(of_controls)} of the {controls(target)}."
    )


def how_much_is_explained(diagnosis: Diagnosis, rest: Rest | None) -> str:
    if diagnosis.explained is None or rest is None:
        return ""
    if diagnosis.likeliest is None:
        # The shortcut check has ruled chance out, by a test that is sharper than this interval.
        return "" if rest == "chance" else f"The shortcut {_RESTS[rest]}."
    others = [attribute.title for attribute in diagnosis.together[1:]]
    subject = f"Together with {listing(others)}, that" if others else "That"
    share = round(diagnosis.explained, 1)
    amount = "hardly any" if share == 0 else "nearly all" if share == 1 else f"about {share:.0%}"
    figures = (
        f"between images that are alike in this, the AUC without the lungs is {diagnosis.auc_within_together:.2f} "
        f"instead of {diagnosis.auc_outside:.2f}"
    )
    if rest == "chance" and diagnosis.is_unexplained:
        return f"{subject} explains {amount} of the shortcut: {figures}. Few images are alike, so that figure is rough."
    if rest == "chance" and share < 1:
        return f"{subject} explains {amount} of the shortcut, and perhaps all: {figures}. What is left could be chance."
    return f"{subject} explains {amount} of the shortcut: {figures}. The rest {_RESTS[rest]}."


def _side(name: str, shares: pl.DataFrame, *, mostly_cases: bool) -> str:
    """Completes "images ...", for the levels that lean to that class."""
    if name == APPARENT_SOURCE:
        return "whose surroundings look like the other class's"
    leaning = shares.filter((pl.col("cases") > pl.col("controls")) == mostly_cases)
    levels = leaning.sort("images", "level", descending=[True, False])["level"]
    return f"whose {name} is {quoted(levels, most=_LEVELS_NAMED, last='or')}"


def going_against(name: str, shares: pl.DataFrame, target: Target) -> tuple[str, str]:
    """The cases, and the controls, that go against a cause."""
    return (
        f"{cases(target)} {_side(name, shares, mostly_cases=False)}",
        f"{controls(target)} {_side(name, shares, mostly_cases=True)}",
    )


def _with_range(estimate: Estimate) -> str:
    return f"{estimate.auc:.2f} ({estimate.low:.2f} to {estimate.high:.2f})"


def _in_100(estimate: Estimate) -> int:
    return round(100 * round(estimate.auc, 2))


def _compared(name: str, shares: pl.DataFrame, target: Target, against: Against) -> str:
    """Opens the sentence on the figure against the cause. If too few of a class go against it, all of it is used."""
    hard_cases, hard_controls = going_against(name, shares, target)
    if against.has_cases and against.has_controls:
        if name == APPARENT_SOURCE:
            return f"On images {_side(name, shares, mostly_cases=True)}"
        return f"On images that go against the {name} ({hard_cases}, and {hard_controls})"
    if against.has_cases:
        return f"Given only the {hard_cases}, and all {controls(target)},"
    return f"Given only the {hard_controls}, and all {cases(target)},"


def cost(costing: Costing, name: str, shares: pl.DataFrame, remedied: tuple[Remedy, Effect] | None) -> str:
    target, against, hard = costing.target, costing.against, costing.against_cause
    sentences = [
        f"A classifier trained on this dataset would tell {cases(target)} from {controls(target)} "
        f"{_in_100(costing.usual)} times in 100: an AUC of {_with_range(costing.usual)}, where 0.50 is guessing."
    ]
    if against is None or hard is None:
        differ = "have surroundings like the other class's" if name == APPARENT_SOURCE else f"go against the {name}"
        sentences.append(f"Too few images {differ} to tell how much of that is the disease.")
        return " ".join(sentences)
    worse = ", which is worse than guessing" if hard.high < 0.5 and name != APPARENT_SOURCE else ""
    sentences.append(
        f"{_compared(name, shares, target, against)} it would do so {_in_100(hard)} times in 100: "
        f"{_with_range(hard)}{worse}."
    )
    if name == APPARENT_SOURCE:
        sentences.append("Those images were picked with the help of the labels, so that figure may be too low.")
    if remedied:
        remedy, effect = remedied
        sentences.append(
            f"After {remedy_name(remedy)} it would score {_with_range(effect.against)} there, and "
            f"{effect.usual.auc:.2f} overall."
        )
    return " ".join(sentences)


def collect(name: str, shares: pl.DataFrame, target: Target) -> str:
    if name == APPARENT_SOURCE:
        return COLLECT
    recorded = shares.filter(pl.col("level") != NOT_RECORDED)
    if (recorded["cases"] > recorded["controls"]).n_unique() < 2:
        return f"Record the {name} of every image, and collect cases and controls that are alike in it."
    hard_cases, hard_controls = going_against(name, recorded, target)
    return f"Collect more {hard_cases}, and more {hard_controls}."


def advice(trial: Trial, costing: Costing, what_to_collect: str) -> list[str]:
    """`costing` is of the finding that the report describes."""
    best, untouched = trial.recommended, trial.outcomes[0].remedy
    hard = costing.against_cause
    if best is None and hard and hard.auc > costing.usual.auc - LEAST_GAIN:
        return [
            "Hilum's classifier loses too little for any remedy to prove itself, so the weights are left as they are. "
            f"Yours may lose more: test it on such images. {what_to_collect}"
        ]
    if best is None or best.effect is None:
        return [f"No remedy was shown to work, so the weights are left as they are. {what_to_collect}"]
    remedy = best.remedy
    by = listing(remedy.balances)
    steps = {
        "weighting": f"Train with the weights in images.csv, which balance {by} between the classes. The "
        f"{untouched.images:,} images are then worth {remedy.effective_images:,}.",
        "matching": f"Train on the {remedy.images:,} of {untouched.images:,} images that images.csv keeps, which are "
        f"matched on {by} between the classes.",
        "cropping": "Crop every image to its lungs, in training and in use.",
        "normalising": "Equalise every image's histogram, in training and in use.",
    }
    lines = [f"{steps[str(remedy.kind)]} 'hilum export' and 'hilum train --cleaned' do that."]
    if best.effect.usual.low <= 0.5:
        lines[0] = f"{lines[0]} But expect little: without the shortcut, Hilum's classifier is no better than guessing."
    effect = trial.effects.get(costing.target)
    if effect is None or effect.objection:
        lines[0] = f"{lines[0]} It helps other findings, but was not shown to help '{costing.target.positive}'."
    if remedy.leftover.shortcut.low > 0.5:
        where = "from its trace in the lungs" if remedy.kind == "cropping" else "without the lungs"
        # The first line is the one that the first screen shows.
        lines[0] += (
            f" Part of the shortcut stays: {where}, the AUC is then still "
            f"{_with_range(remedy.leftover.shortcut)}. So test the model on images from another hospital."
        )
    if APPARENT_SOURCE in remedy.balances:
        lines.append("These weights were fitted to these images' labels, so auditing them again cannot confirm them.")
    lines.append(
        "Your own model may lean on the cause less than Hilum's classifier does, and then gain less. So train it with "
        "the remedy and without, and audit the two together."
    )
    lines.append(f"The lasting remedy is other images. {what_to_collect}")
    return lines
