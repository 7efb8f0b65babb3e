"""An explanation, laid out for a person."""

import difflib
import json
from collections.abc import Iterator
from typing import Any

import jsonpatch
from rich.text import Text

from webhook.commands.explain.steps import Explanation
from webhook.engine.basics.reasons import Outcome, Reason
from webhook.engine.basics.wording import printable
from webhook.engine.peerpods.choose_machine import MACHINE_TYPE
from webhook.engine.record.record import RECORD

_STYLES = {
    "rejected": "yellow",
    "warning": "yellow",
    "loose": "yellow",
    "pending": "red",
    "cause": "red",
    "chosen": "green",
    "remedy": "green",
    "+": "green",
    "-": "red",
}
_WIDTH = 11


def trace(explanation: Explanation) -> Iterator[Text]:
    """The lines are built as Text, never as markup, so that brackets in a user's name stay brackets."""
    workload, decision = explanation.workload, explanation.decision
    title = printable(f"{workload.kind} {workload.namespace}/{workload.name}".removesuffix("/"))
    result = ", ".join(filter(None, (f"tier {decision.tier.name}" if decision.tier else None, decision.machine_type)))
    if decision.outcome is not Outcome.PLACED:
        result = f"{decision.outcome} ({result or decision.reason})"
    yield Text.assemble((title, "bold"), ": ", (result, "bold red" if decision.unplaceable else "bold green"))

    for step in explanation.steps:
        yield labelled(step.step, step.message)
    told = {step.message for step in explanation.steps}
    if decision.placement and (
        decision.unplaceable or decision.reason is Reason.FALLBACK or decision.outcome is Outcome.LOOSE
    ):
        told.add(decision.placement.message)
    for warning in explanation.warnings:
        if warning not in told:
            yield labelled("warning", warning)
    if decision.unplaceable:
        yield labelled(
            "result", "the pod is refused" if not decision.allowed else "the pod is admitted, with a warning"
        )
    changes = list(_changes(explanation))
    for number, change in enumerate(changes):
        yield labelled("" if number else "change", change, _STYLES[change[0]])
    if not changes and decision.allowed:
        yield labelled("change", "none")


def labelled(label: str, message: str, style: str = "") -> Text:
    return Text.assemble((f"  {label:<{_WIDTH}}", _STYLES.get(label, "dim")), (printable(message), style))


def _changes(explanation: Explanation) -> Iterator[str]:
    """Applies the patch as the API server would, so that the lines show its real effect."""
    before = explanation.workload.manifest
    after = jsonpatch.apply_patch(before, explanation.patch)
    for line in difflib.ndiff(list(_placement_of(before)), list(_placement_of(after))):
        if line[0] in "+-":
            yield line


def _placement_of(pod: Any) -> Iterator[str]:
    spec, annotations = pod["spec"], (pod.get("metadata") or {}).get("annotations") or {}
    for key, value in (spec.get("nodeSelector") or {}).items():
        yield f"nodeSelector {key}: {value}"
    node = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    for term in (node.get("requiredDuringSchedulingIgnoredDuringExecution") or {}).get("nodeSelectorTerms") or ():
        yield f"affinity requires {_spelled(term)}"
    for each in node.get("preferredDuringSchedulingIgnoredDuringExecution") or ():
        yield f"affinity prefers {_spelled((each or {}).get('preference'))}"
    for spread in filter(None, spec.get("topologySpreadConstraints") or ()):
        for key in ("nodeTaintsPolicy", "nodeAffinityPolicy", "minDomains"):
            if key in spread:
                yield f"spread over {spread.get('topologyKey')}: {key} {spread[key]}"
    for toleration in spec.get("tolerations") or ():
        yield f"toleration {json.dumps(toleration)}"
    if MACHINE_TYPE in annotations:
        yield f"annotation {MACHINE_TYPE}: {annotations[MACHINE_TYPE]}"
    if RECORD in annotations:
        yield f"annotation {RECORD}"


def _spelled(term: Any) -> str:
    expressions = [each for key in ("matchExpressions", "matchFields") for each in (term or {}).get(key) or () if each]
    return " and ".join(
        f"{each.get('key')} {each.get('operator')} {json.dumps(each.get('values') or [])}" for each in expressions
    )
