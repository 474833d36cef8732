"""What a shortcut costs, and the one thing to do next."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from hilum.checks.model_attention.sentences import GIVE_THE_MODEL, MORE_PATIENTS
from hilum.domain.policy import SEVERITY, Decision, unsettled
from hilum.domain.report import Finding, Metrics, NextAction
from hilum.domain.specs import AuditSpec
from hilum.domain.wording import quoted
from hilum.report.appendix import has_shortcut, main_and_appendix
from hilum.report.decision import may_be_misread
from hilum.report.headline import CAN_FAIL, not_run
from hilum.report.obstacle import Obstacle
from hilum.report.sheet import SHEET_FILE

_COLLECT = "Collect cases and controls from the same hospitals and devices, taken in the same way."
_EXPORT = "Export the training set. It has only the images that are kept, and no known patient in two splits."
_TELL = "tell your data protection officer"
_ELSEWHERE = "Before you rely on the model, test it on another hospital's images."
_UNMEASURED_COST = (
    "A model could score well on these images without reading the lungs, and then fail at another hospital. "
    "By how much was not measured."
)
_PAST_OBSTACLES: dict[Obstacle, str] = {
    "no_labels": "Ask the sender for a table with each file's name, label and patient.",
    "one_class": "Add images of the other class, from the same hospital and devices.",
    "no_masks": "Look at the images in which no lungs were found, and replace them or give their masks with --masks.",
    "too_few": "Collect images of more patients, above all in the smallest class, from the same hospital and devices.",
}
_OF_A_MODEL = ("attention", "performance")
_MENDED_BY_EXPORT = ("leakage", "duplicates")
_NEED_A_PERSON = ("labels", "drift", "histograms", "occlusion", "attention")
"""When these warn, no export mends it."""


@dataclass(frozen=True)
class Situation:
    """All that the next step depends on."""

    options: AuditSpec
    findings: Mapping[str, Finding]
    decision: Decision | None = None
    obstacle: Obstacle | None = None
    is_cleaned: bool = False
    """One dataset was audited as an earlier `images.csv` leaves it."""
    is_watched: bool = False
    """The watcher audits the next delivery unasked."""
    awaits_a_look: bool = False

    def is_troubled(self, name: str) -> bool:
        return name in self.findings and self.findings[name].status in {"fail", "warn"}

    def advice(self, names: Iterable[str]) -> list[str]:
        """The first advice of each of these that fails or warns, the worst first."""
        troubled = [self.findings[name] for name in names if self.is_troubled(name)]
        troubled.sort(key=lambda finding: SEVERITY.index(finding.status))
        return [finding.advice[0] for finding in troubled if finding.advice]

    @property
    def has_remedy(self) -> bool:
        return "confounders" in self.findings and bool(self.findings["confounders"].metrics.get("remedy"))


@dataclass(frozen=True)
class NextStep:
    sentences: list[str]
    action: NextAction | None


def cost_of(findings: Mapping[str, Finding]) -> str:
    measured = getattr(findings.get("confounders"), "cost", "")
    return measured or (_UNMEASURED_COST if has_shortcut(findings) else "")


def _then_audit(situation: Situation, *sentences: str, when: str = "Then") -> NextStep:
    if situation.is_watched:
        return NextStep([*sentences, "Hilum audits the next delivery when it arrives."], None)
    return NextStep([*sentences, f"{when} audit again."], "audit_again")


def _after_a_look(privacy: Finding) -> list[str]:
    sentences = [privacy.advice[0], "If none identifies anyone, you can take the delivery; an export covers that text."]
    if any(privacy.metrics[name] for name in ("doubtful_files", "doubtful_columns", "unscreened")):
        sentences.append("Before you do, settle the other doubts that the check on identities lists.")
    return [*sentences, f"If anyone can be identified, send {SHEET_FILE} to the sender, and {_TELL}."]


def _send_back(situation: Situation) -> NextStep:
    privacy = situation.findings.get("privacy")
    sentences = [f"Send {SHEET_FILE} to the sender, and ask for a corrected delivery."]
    if privacy and situation.awaits_a_look:
        sentences = _after_a_look(privacy)
    elif privacy and may_be_misread(situation.findings):
        sentences += [privacy.advice[0], f"If anyone can be identified, {_TELL}."]
    elif privacy and privacy.status == "fail":
        sentences.append(f"Pass none of the files on, and {_TELL}.")
    return _then_audit(situation, *sentences, when="When the new delivery has replaced this one,")


def _on_performance(situation: Situation, names: list[str]) -> list[str]:
    """Its advice, if that is for one of these models. It is for the first model that has the check's status."""
    finding = situation.findings["performance"]
    advised = next((each["model"] for each in getattr(finding, "models", []) if each["status"] == finding.status), None)
    return situation.advice(["performance"]) if advised in names else []


def _after_the_remedy(situation: Situation, attention: list[Metrics]) -> NextStep:
    """`attention` has the records of the models that were trained with a remedy. Others are only there to compare."""
    names = list(dict.fromkeys(str(each["model"]) for each in attention))
    records = [*attention, *getattr(situation.findings["performance"], "models", [])]
    statuses = {each["status"] for each in records if each["model"] in names}
    subject = f"{quoted(names, most=3)} {'was' if len(names) == 1 else 'were'} trained with a remedy"
    if statuses == {"pass"}:
        return NextStep([f"{subject}, and passed.", _ELSEWHERE], "audit_elsewhere")
    if not statuses & {"warn", "fail"}:
        return _then_audit(situation, f"{subject}, but the images are too few to tell if it worked.", MORE_PATIENTS)
    collect = situation.findings["confounders"].advice[-1:] if situation.has_remedy else []
    advice = _on_performance(situation, names)
    if "fail" in statuses and advice and all(each["status"] != "fail" for each in attention):
        # A wrong card fails a model just as a lost shortcut does, and is far cheaper to mend than the data.
        sentences = [
            f"{subject}, and failed. Do not use it.",
            *advice,
            "If that is not the fault, it needs other data.",
        ]
        return _then_audit(situation, *sentences, *(collect or [_COLLECT]), when="When that is settled,")
    if "fail" in statuses:
        sentences = [f"{subject}, which was not enough. Do not use it.", *(collect or [_COLLECT])]
        return _then_audit(situation, *sentences, when="When the model has been trained on those,")
    return NextStep([f"{subject}, and a concern is left.", *advice, _ELSEWHERE], "audit_elsewhere")


def _for_a_model(situation: Situation) -> NextStep:
    main, _ = main_and_appendix(situation.findings)
    judged = {name: main[name] for name in _OF_A_MODEL if name in main}
    advice = situation.advice(judged)[:1]
    remedied = [each for each in getattr(judged.get("attention"), "models", []) if each["remedied"]]
    if advice and remedied:  # advising the remedy again would go round in a circle
        return _after_the_remedy(situation, remedied)
    if advice and situation.has_remedy:
        remedy = situation.findings["confounders"].advice[:1]
        return NextStep([*advice, *remedy, "The export applies this remedy. Train the model again on it."], "export")
    if advice and has_shortcut(situation.findings):
        collect = situation.advice(["confounders"]) or [_COLLECT]
        return _then_audit(situation, *advice, *collect, when="When the model has been trained on those,")
    if advice:
        return _then_audit(situation, *advice, when="When that is settled,")
    if not situation.options.model and judged["performance"].status == "pass":
        return NextStep([_ELSEWHERE, GIVE_THE_MODEL], "audit_elsewhere")
    if situation.obstacle == "one_class":
        return _then_audit(situation, _PAST_OBSTACLES["one_class"])
    if situation.obstacle == "outside_the_lungs" and judged["performance"].status == "pass":
        return NextStep([_ELSEWHERE], "audit_elsewhere")  # no number of images would settle `attention`
    if unsettled := [finding for finding in judged.values() if finding.status != "pass"]:
        advice = [line for finding in unsettled for line in finding.advice[:1] if line != GIVE_THE_MODEL]
        return _then_audit(situation, *advice[:1] or [MORE_PATIENTS])
    return NextStep([_ELSEWHERE], "audit_elsewhere")


def _about_a_mark(situation: Situation) -> list[str]:
    metrics = situation.findings["shortcuts"].metrics if has_shortcut(situation.findings) else {}
    if not metrics.get("mark"):
        return []
    if metrics.get("extent") == "whole image":  # without the mark, the shortcut would only be harder to see
        return ["Ask the sender what puts the mark there."]
    return ["Ask the sender what puts the mark there, and for the images without it."]


def _for_a_shortcut(situation: Situation) -> NextStep:
    advice = situation.findings["confounders"].advice[:1] if "confounders" in situation.findings else []
    if situation.has_remedy:
        return _export(situation, *advice)
    fault = "the shortcut" if has_shortcut(situation.findings) else "this"
    sentences = [*_about_a_mark(situation), *(advice or [_COLLECT]), f"Exporting does not mend {fault}."]
    if not any(finding.status == "fail" for finding in situation.findings.values()):
        sentences.append("If you train meanwhile, test the model at another hospital.")
    return _then_audit(situation, *sentences, when="When the new images are in,")


def _past_obstacle(situation: Situation, obstacle: Obstacle) -> NextStep:
    if obstacle == "outside_the_lungs":
        return _export(situation, "Hilum cannot look for shortcuts here, so test any model at another hospital.")
    if obstacle == "remedied":  # another audit of the same images would settle nothing
        advice = situation.findings["shortcuts"].advice[:1]
        return NextStep(advice, None if situation.is_watched else "train")
    if obstacle == "no_labels" and not situation.is_watched:
        sentences = [
            "Fill in the column 'label' of images.csv, and audit again.",
            "If you have a table of labels already, give that with --labels instead.",
        ]
        return NextStep(sentences, "audit_with_labels")
    return _then_audit(situation, _PAST_OBSTACLES[obstacle])


def _export(situation: Situation, *advice: str) -> NextStep:
    sentences = [*situation.advice(["privacy"]), *advice]
    if situation.is_cleaned and not situation.has_remedy:
        return NextStep([*sentences, "Train on the cleaned images, and test the model at another hospital."], "train")
    sentences.append("Export the training set, which applies this remedy." if situation.has_remedy else _EXPORT)
    return NextStep(sentences, "export")


def _for_a_kept_delivery(situation: Situation) -> NextStep:
    findings, options = situation.findings, situation.options
    if "performance" in findings and (options.model or options.predictions) and situation.obstacle != "no_labels":
        return _for_a_model(situation)
    if {*CAN_FAIL} & {*not_run(options, findings)}:
        advice = situation.advice(name for name in findings if name != "shortcuts")[:1]
        if situation.is_watched:
            return NextStep([*advice, "To run every check, take 'checks' out of the site's settings."], None)
        return NextStep([*advice, "Only some checks were run. Run them all before you train."], "audit_in_full")
    if has_shortcut(findings) or situation.is_troubled("confounders"):
        return _for_a_shortcut(situation)
    if situation.obstacle:
        return _past_obstacle(situation, situation.obstacle)
    statuses = {name: finding.status for name, finding in findings.items()}
    if missed := unsettled(options.policy, statuses, options.checks):
        advice = [line for name in missed if name in findings for line in findings[name].advice[:1]]
        return _then_audit(
            situation, *advice or ["Read below why a check that you require was not assessed, and mend that."]
        )
    return _export(situation, *situation.advice(_NEED_A_PERSON)[:1])


def next_step(situation: Situation) -> NextStep:
    """For the first state that holds. An export is advised only when it leaves no known fault in the data."""
    if situation.decision == "send_back":
        return _send_back(situation)
    step = _for_a_kept_delivery(situation)
    if step.action == "export":
        return step
    # The headline names these faults, so a step that is about another must not pass over them.
    findings = situation.findings
    failed = [name for name in _MENDED_BY_EXPORT if name in findings and findings[name].status == "fail"]
    advice = [line for line in situation.advice(failed) if line not in step.sentences]
    return NextStep([*advice, *step.sentences], step.action)
