"""The shape of a condition, as in `when` and `never`."""

from typing import Annotated, Any, Self

from pydantic import (
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from webhook.engine.tiers.conditions import GRACE_PERIOD
from webhook.policy.section import Section
from webhook.policy.values import Amount, AttributeValue, Many

_Values = Annotated[Many[AttributeValue], Field(min_length=1)]


class RangeSection(Section):
    at_least: Amount | None = None
    above: Amount | None = None
    at_most: Amount | None = None
    below: Amount | None = None


class MatchSection(Section):
    """A value, a pattern with * and ?, a list of either, or a mapping with one of these keys."""

    is_: _Values | None = Field(None, alias="is")
    not_: _Values | None = Field(None, alias="not")
    """The condition holds if none of the pod's values is one of these."""
    all: _Values | None = None
    """The condition holds if each of the pod's values is one of these, such as the image of every container."""
    exists: bool | None = None
    """Whether the pod has any value."""

    @model_validator(mode="before")
    @classmethod
    def _values_stand_for_themselves(cls, data: Any) -> Any:
        if data is None:
            raise ValueError("has no value; for a pod without one, write { exists: false }")
        return data if isinstance(data, dict) else {"is": data}

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise ValueError("give values, or one of not, all and exists")
        return self

    @model_serializer(mode="wrap")
    def _values_stay_a_list(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Dumps plain values as a list, so that a policy from before `not` and `exists` keeps its hash."""
        return self.is_ or dump(self)


class WhenSection(Section):
    """All that is given must hold. Any other key is an attribute or a built-in, with what it must be."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, MatchSection] = Field(init=False)

    cpu: RangeSection | None = None
    memory: RangeSection | None = None
    ratio: RangeSection | None = None
    """Memory in MiB over CPU in millicores."""
    accelerators: RangeSection | None = None
    """The number of GPUs, TPUs and the like."""
    grace_period: RangeSection | MatchSection | None = None
    """A range of the pod's terminationGracePeriodSeconds, such as { above: 2m }."""

    @field_validator("grace_period", mode="before")
    @classmethod
    def _range_or_attribute(cls, data: Any) -> Any:
        """A policy may also have an attribute of this name."""
        is_match = not isinstance(data, dict) or not data.keys().isdisjoint(MatchSection.keys())
        return (MatchSection if is_match else RangeSection).model_validate(data)

    @property
    def matches(self) -> dict[str, MatchSection]:
        own = {GRACE_PERIOD: self.grace_period} if isinstance(self.grace_period, MatchSection) else {}
        return self.__pydantic_extra__ | own

    @property
    def ranges(self) -> dict[str, RangeSection]:
        given = {field.alias or name: getattr(self, name) for name, field in type(self).model_fields.items()}
        return {key: bounds for key, bounds in given.items() if isinstance(bounds, RangeSection)}
