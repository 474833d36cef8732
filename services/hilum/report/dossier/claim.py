"""Which items of CLAIM 2024 a report answers.

The checklist is Tejani et al., Radiology: Artificial Intelligence 2024;6(4):e240300. The topics are our short names for
its 44 items, and no substitute for their text.
"""

from collections.abc import Mapping

from hilum.domain.dossier import ClaimItem
from hilum.domain.evidence import Grid
from hilum.domain.model import Model
from hilum.domain.report import Finding

_TOPICS = (
    "title", "abstract", "background", "aims", "prospective or not", "the study's goal", "sources of the data",
    "who was eligible", "preprocessing", "subsets of the data", "de-identification", "missing data",
    "how the images were taken", "the reference standard", "why that standard", "who labelled",
    "labelling of the test set", "agreement between readers", "how the data were split", "what the splits do not share",
    "the planned sample size", "the model", "software", "first weights", "training", "choice of the final model",
    "ensembling", "measures of performance", "statistics", "robustness", "explanations", "internal test",
    "external test", "trial registration", "numbers included and excluded", "the cohort in each split",
    "performance and its uncertainty", "diagnostic accuracy", "errors", "limitations", "use in practice",
    "the protocol", "availability", "funding",
)  # fmt: skip
_ANSWERED, _IN_PART = "answered", "in part"
_KEPT_AS = {
    "best": "It is the epoch with the best sum of validation AUC and accuracy; see model.json.",
    "last": "It is the last epoch, since the validation images were too few to choose one; see model.json.",
}


def _was_assessed(findings: Mapping[str, Finding], name: str) -> bool:
    return name in findings and findings[name].status != "not_assessed"


def _of_the_data(findings: Mapping[str, Finding], *, has_demographics: bool) -> dict[int, tuple[str, str]]:
    answers = {
        8: (_IN_PART, "What was left out of the test. It does not say how the patients were chosen."),
        12: (_IN_PART, "The cohort's missing values, and what was left out. Gaps before the delivery are unknown."),
        19: (_IN_PART, "The cohort gives each split's size, but not how a given split was drawn."),
        35: (_IN_PART, "What was left out of the test, from the delivered files on. Earlier exclusions are unknown."),
        36: (_ANSWERED, "The cohort by split.") if has_demographics else (_IN_PART, "The cohort lacks age or sex."),
    }
    if _was_assessed(findings, "privacy"):
        answers[11] = _IN_PART, "'privacy' looks for identities that are left. It does not know how any were removed."
    if _was_assessed(findings, "leakage"):
        answers[20] = _IN_PART, "'leakage' says whether the dataset's splits share images or known patients."
    return answers


def _choice_of_epoch(models: list[Model]) -> tuple[str, str]:
    """A person picks a snapshot, and release 1's cards do not tell one from the best epoch."""
    ways = {leaf.card.training.get("kept_as") for model in models for leaf in model.leaves}
    for way, sentence in _KEPT_AS.items():
        if ways == {way}:
            return _ANSWERED, sentence
    return _IN_PART, "model.json names each model's epoch. Say how it was chosen."


def _of_the_models(models: list[Model]) -> dict[int, tuple[str, str]]:
    """Only what holds for all of them."""
    answers = {}
    if models:
        answers[9] = _IN_PART, "The model's card has its size and scaling. Steps before the delivery are unknown."
    if models and all("recipe" in leaf.card.training for model in models for leaf in model.leaves):
        answers[22] = _IN_PART, "model.json names the architecture, its input and its classes."
        answers[24] = _ANSWERED, "model.json says whether it started from ImageNet's weights, and has the seed."
        answers[25] = _ANSWERED, "model.json has the recipe, and each epoch's figures."
        answers[26] = _choice_of_epoch(models)
    if models and all(model.members and "chosen" in model.card.training for model in models):
        answers[27] = _ANSWERED, "The mean of its members' probabilities. model.json has the search that chose them."
    return answers


def _of_the_test(findings: Mapping[str, Finding], *, has_calls: bool) -> dict[int, tuple[str, str]]:
    if findings["performance"].metrics.get("auc") is None:
        return {}
    answers = {
        28: (_ANSWERED, "'performance'."),
        29: (_ANSWERED, "'performance': 95% intervals that keep a patient's images together, and paired differences."),
        32: (_IN_PART, "'performance', if the test images are from the source of the training images."),
        33: (_IN_PART, "'performance', only if the test images are from another source. Hilum cannot tell."),
        37: (_ANSWERED, "'performance', overall and by subgroup."),
        38: (_ANSWERED, "Predictive values, and the ROC and calibration curves."),
        39: (_IN_PART, "The confusion matrix and the worst errors. What they mean for patients is for you to say."),
    }
    if not has_calls:
        answers[38] = _IN_PART, "The ROC curve. The other figures need --threshold."
        answers[39] = _IN_PART, "The extreme scores. A confusion matrix needs --threshold."
    attention = findings["attention"].metrics if "attention" in findings else {}
    if attention.get("reliance") is not None:
        answers[30] = _ANSWERED, "'attention' changes the images, and 'performance' compares subgroups."
    elif getattr(findings["performance"], "attributes", None):
        answers[30] = _IN_PART, "'performance' compares subgroups."
    if attention.get("maps"):
        answers[31] = _ANSWERED, "'attention' has the heatmaps, and tests whether they are faithful."
    return answers


def map_to_claim(
    findings: Mapping[str, Finding], models: list[Model], *, has_demographics: bool, has_calls: bool
) -> list[ClaimItem]:
    answers = _of_the_data(findings, has_demographics=has_demographics)
    answers |= _of_the_models(models) | _of_the_test(findings, has_calls=has_calls)
    items = []
    for number, topic in enumerate(_TOPICS, 1):
        status, where = answers.get(number, ("not answered", ""))
        items.append(ClaimItem.model_validate({"item": number, "topic": topic, "status": status, "where": where}))
    return items


def claim_table(items: list[ClaimItem]) -> Grid:
    yours = ", ".join(f"{each.topic} ({each.item})" for each in items if each.status == "not answered")
    return Grid(
        title="The CLAIM 2024 checklist",
        caption="By the numbers of Tejani et al., Radiology: Artificial Intelligence 2024;6(4):e240300. An answered "
        f"item is reported, which does not mean that the result is good. Only you can answer the others: {yours}.",
        columns=["Item", "Here it is", "Where"],
        rows=[[f"{each.item}. {each.topic}", each.status, each.where] for each in items if each.where],
    )
