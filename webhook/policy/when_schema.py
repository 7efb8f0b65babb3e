"""The shape of a condition, as in `when` and `never`."""

from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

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

    @property
    def matches(self) -> dict[str, MatchSection]:
        return self.__pydantic_extra__

    @property
    def ranges(self) -> dict[str, RangeSection]:
        return {name: bounds for name in type(self).model_fields if (bounds := getattr(self, name))}
