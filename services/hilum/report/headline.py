"""The decision and the verdict as one sentence, and what that does not cover."""

from collections.abc import Mapping

from hilum.checks.registry import checks_for, select_checks
from hilum.domain import policy
from hilum.domain.policy import Decision, Verdict
from hilum.domain.report import Finding
from hilum.domain.specs import AuditSpec
from hilum.domain.wording import listing
from hilum.report.appendix import main_and_appendix
from hilum.report.decision import may_be_misread
from hilum.report.obstacle import Obstacle

ALL_CLEAR = "The checks found nothing that would mislead a model."
OF_THE_DELIVERY = ("privacy", "content", "files")
"""The checks that can send a delivery back."""
CAN_FAIL = ("privacy", "content", "performance", "shortcuts", "leakage", "duplicates", "confounders")

_TROUBLES_NAMED = 2
_GAPS_NAMED = 5
_TOPICS = {
    "privacy": "patients' identities",
    "content": "unusable images",
    "external": "accuracy at another hospital",
    "performance": "whether the model works for everyone",
    "shortcuts": "clues outside the lungs",
    "confounders": "how the classes were collected",
    "leakage": "overlap between training and test images",
    "drift": "changes since earlier deliveries",
    "duplicates": "copies",
    "files": "unreadable files",
    "labels": "wrong labels",
    "occlusion": "accuracy with the lungs hidden",
    "histograms": "grey levels",
    "attention": "where a model looks",
    "segmentation": "lung outlines",
    "embeddings": "the effect of copies",
}
"""What each check is about, for a reader who does not know its name."""
_OBSTACLES: dict[Obstacle, str] = {
    "no_labels": "the images have no labels",
    "one_class": "all labelled images are of one class",
    "outside_the_lungs": "the findings lie outside the lungs",
    "remedied": "this audit cannot tell whether the remedy removed the shortcut or only hid it",
    "no_masks": "the lungs were not found in most images",
    "too_few": "the images are too few to tell whether a model would learn the disease",
}
_KEEP: dict[Decision | None, str] = {
    "accept": "Keep the delivery",
    "accept_in_part": "Keep the usable part of the delivery",
}


def _topics(names: list[str]) -> list[str]:
    return [_TOPICS.get(name, name) for name in names]


def _with_status(findings: Mapping[str, Finding], status: str) -> list[str]:
    """Their names, with the appendix last."""
    main, appendix = main_and_appendix(findings)
    return [name for name, finding in (main | appendix).items() if finding.status == status]


def _troubles(options: AuditSpec, names: list[str], *, are_doubts: bool = False) -> str:
    checks = [checks_for(options)[name] for name in names]
    clauses = [check.doubt if are_doubts and check.doubt else check.trouble for check in checks]
    if len(clauses) > _TROUBLES_NAMED:
        return f"{', '.join(clauses[:_TROUBLES_NAMED])}, and more"
    return ", and ".join(clauses)


def not_run(options: AuditSpec, findings: Mapping[str, Finding]) -> list[str]:
    """Those that `--checks` left out, and of them first those that can fail a dataset."""
    usual = [check.name for check in select_checks(options.model_copy(update={"checks": ()}))]
    return sorted((name for name in usual if name not in findings), key=lambda name: name not in CAN_FAIL)


def _not_assessed(options: AuditSpec, findings: Mapping[str, Finding]) -> list[str]:
    """Of the checks that the verdict rests on. `confounders` has nothing to assess where there is no shortcut."""
    checks, gaps = checks_for(options), []
    for name, finding in findings.items():
        decides = (
            name in {"privacy", "content", "shortcuts", "leakage", *options.checks} or checks[name].subject == "model"
        )
        skipped = [each["finding"] for each in getattr(finding, "findings", []) if each["status"] == "not_assessed"]
        if decides and finding.status == "not_assessed":
            gaps += _topics([name])
        elif skipped:
            gaps.append(f"{_topics([name])[0]} for {listing(skipped, most=2)}")
    return gaps


def _gaps(options: AuditSpec, findings: Mapping[str, Finding]) -> list[str]:
    sentences = []
    if not_assessed := _not_assessed(options, findings):
        sentences.append(f"Could not be assessed: {'; '.join(not_assessed)}.")
    if left_out := not_run(options, findings):
        sentences.append(f"Not checked: {listing(_topics(left_out), most=_GAPS_NAMED)}.")
    return sentences


def _sent_back(options: AuditSpec, findings: Mapping[str, Finding], *, awaits_a_look: bool) -> str:
    failed = _with_status(findings, "fail")
    if awaits_a_look:
        sentence = "Send this delivery back, unless a look clears it: a few pictures may identify someone."
    elif "privacy" in failed and not may_be_misread(findings):
        sentence = "Send this delivery back: people can be identified."
    else:
        sentence = "Send this delivery back: too many images are missing or unusable."
    if others := [name for name in failed if name not in OF_THE_DELIVERY]:
        return f"{sentence} It has other faults too: {_troubles(options, others)}."
    return sentence


def _failed(options: AuditSpec, findings: Mapping[str, Finding], decision: Decision | None) -> str:
    failed = _with_status(findings, "fail")
    subjects = dict.fromkeys(checks_for(options)[name].subject for name in failed)
    if decision and "model" not in subjects:
        return f"{_KEEP[decision]}, but do not train on it as it is: {_troubles(options, failed)}."
    return f"Do not rely on this {' or '.join(subjects)} as it is: {_troubles(options, failed)}."


def _inconclusive(
    options: AuditSpec, findings: Mapping[str, Finding], decision: Decision | None, obstacle: Obstacle | None
) -> str:
    statuses = {name: finding.status for name, finding in findings.items()}
    unsettled = policy.unsettled(options.policy, statuses, options.checks)
    reason = _OBSTACLES[obstacle] if obstacle else f"it could not assess {listing(_topics(unsettled))}"
    if decision:
        return f"{_KEEP[decision]}, but Hilum cannot vouch for it as training data: {reason}."
    subject = "model" if "performance" in findings else "dataset"
    return f"Hilum cannot vouch for this {subject}: {reason}."


def headline(
    options: AuditSpec,
    verdict: Verdict,
    findings: Mapping[str, Finding],
    decision: Decision | None = None,
    obstacle: Obstacle | None = None,
    *,
    awaits_a_look: bool = False,
) -> str:
    """Its first sentence stands alone."""
    if decision == "send_back":
        return _sent_back(options, findings, awaits_a_look=awaits_a_look)
    if verdict == "fail":
        return _failed(options, findings, decision)
    if verdict == "inconclusive":
        return _inconclusive(options, findings, decision, obstacle)
    gaps = _gaps(options, findings)
    if verdict == "warn":
        doubts = _troubles(options, _with_status(findings, "warn"), are_doubts=True)
        opening = "Usable with care"
        if decision and "performance" not in findings:
            opening = f"{_KEEP[decision]}, and train on it with care"
        return " ".join([f"{opening}: {doubts}.", *gaps])
    if gaps:
        return " ".join(["No fault was found, but not everything could be checked.", *gaps])
    return ALL_CLEAR
