"""The shape of a file of tests. The descriptions here are what editors show through the JSON Schema."""

from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from webhook.commands.described_pod import Described
from webhook.engine.basics.reasons import Outcome, Reason
from webhook.engine.basics.wording import listed, quoted, suggestion
from webhook.policy.section import Section
from webhook.policy.values import Many, OrEmpty, Text


def _one_of(codes: type[StrEnum]) -> BeforeValidator:
    def check(text: Any) -> Any:
        if isinstance(text, str) and text not in list(codes):
            hint = suggestion(text, codes) or f"; codes: {listed(list(codes), 50)}"
            raise ValueError(f"there is no such code as {quoted(text)}{hint}")
        return text

    return BeforeValidator(check)


class Expectation(Section):
    """What the decision must be. Only the keys that are given are checked."""

    tier: Text | None = None
    """The expected tier, or null to expect none."""
    machine_type: Text | None = None
    """The expected machine type, or null to expect none."""
    split: Text | None = None
    """The expected split, or null to expect none. `tier` is then that of the first replica."""
    replicas: dict[Text, Annotated[int, Field(ge=0)]] = {}
    """How many of the workload's replicas each tier gets. For a `pod`, as many replicas as these add up to."""
    outcome: Annotated[Outcome, _one_of(Outcome)] = Outcome.PLACED
    reason: Annotated[Reason, _one_of(Reason)] = Reason.RULE

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, data: Any) -> Any:
        return data  # Other sections drop their nulls, but here a null is an expectation.

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError(f"expects nothing, and so could not fail; give one of: {listed(self.keys())}")
        return self


class Case(Section):
    name: Text | None = None
    pod: OrEmpty[Described] | None = None
    manifest: Text | None = None
    """A file of pods or workloads, all of which must meet the expectation. Relative to this file."""
    expect: Expectation

    @model_validator(mode="after")
    def _has_one_subject(self) -> Self:
        if (self.pod is None) == (self.manifest is None):
            raise ValueError("give either pod or manifest")
        return self


class SuiteFile(Section):
    """Tests of a poolfit policy."""

    model_config = ConfigDict(title="poolfit tests")

    policy: Text | None = None
    """The path of the policy, relative to this file. --policy takes its place."""
    cluster: Many[Text] = []
    """Files of nodes, namespaces, volumes and the like. Relative to this file."""
    tests: Annotated[list[Case], Field(min_length=1)]
