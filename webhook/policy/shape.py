"""Checks plain data against the schema, and puts pydantic's findings into the policy's own words."""

import typing
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from webhook.documents.yaml_reader import KeyPath
from webhook.engine.basics.wording import listed, quoted, suggestion
from webhook.policy.faults import Fault
from webhook.policy.section import Section

_EXPECTED = {
    "model_type": "a mapping of keys to values",
    "dict_type": "a mapping of keys to values",
    "list_type": "a list",
    "string_type": "one value",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "float_parsing": "a number, such as 0.25",
    "float_type": "a number",
}
_Root = typing.TypeVar("_Root", bound=Section)
_SALVAGE_ROUNDS = 5  # Removing a bad value can leave its parent incomplete, once for each level of nesting.


def check_shape(root: type[_Root], data: dict[str, Any]) -> tuple[_Root | None, list[Fault], list[KeyPath]]:
    """Returns the file, its faults, and the paths of the bad values that were left out so that checks can go on."""
    faults: list[Fault] = []
    dropped: list[KeyPath] = []
    data = {key: value for key, value in data.items() if not key.startswith("x-")}
    for _ in range(_SALVAGE_ROUNDS):
        try:
            return root.model_validate(data), faults, dropped
        except ValidationError as error:
            details = error.errors(include_url=False)
        faults = faults or [_fault(root, detail) for detail in details]
        paths = {_present(data, _path_of(detail)) for detail in details}
        dropped += paths
        data = _without(data, (), paths, {path[:n] for path in paths for n in range(len(path))})
    return None, faults, dropped


def _path_of(detail: ErrorDetails) -> KeyPath:
    # The schema holds a condition's plain values under the key `is`, which the user did not write.
    unwritten = ("[key]", "is") if {"when", "never"}.intersection(detail["loc"]) else ("[key]",)
    return tuple(step for step in detail["loc"] if step not in unwritten)


def _fault(root: type[Section], detail: ErrorDetails) -> Fault:
    path, kind, given = _path_of(detail), detail["type"], detail["input"]
    if kind == "extra_forbidden":
        keys = _keys_at(root, path[:-1])
        return Fault(path, f"unknown key{suggestion(str(path[-1]), keys) or f'; valid keys: {listed(keys, 20)}'}")
    if kind == "missing":
        return Fault(path[:-1], f"{path[-1]} is missing")
    if kind == "value_error":
        return Fault(path, str(detail["ctx"]["error"]))
    if kind == "literal_error":
        return Fault(path, f"expected {detail['ctx']['expected']}, and found {_describe(given)}")
    if kind == "string_type" and given is None:
        return Fault(path, 'has no value; write "" for an empty one, and quote the word null')
    if kind == "string_type" and isinstance(given, dict) and list(given.values()) == [None]:
        return Fault(path, f'YAML reads braces as a mapping; quote the value: "{{{next(iter(given))[:70]}}}"')
    if kind in _EXPECTED:
        return Fault(path, f"expected {_EXPECTED[kind]}, and found {_describe(given)}")
    if kind == "too_short":
        return Fault(path, "cannot be empty")
    return Fault(path, detail["msg"].removeprefix("Input ").removeprefix("String "))


def _describe(value: Any) -> str:
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, dict):
        return "a mapping"
    return "a list" if isinstance(value, list) else "nothing"


def _keys_at(section: type[Section], path: KeyPath) -> Sequence[str]:
    while path:
        field = next((field for field in section.model_fields.values() if field.alias == path[0]), None)
        if field is None:  # Only a condition takes keys of any name.
            return ("not", "exists")
        section, containers = _section_in(field.annotation) or (section, 0)
        path = path[1 + containers :]
    return section.keys()


def _section_in(annotation: Any) -> tuple[type[Section], int] | None:
    """The section that a field holds, and how many lists or mappings lie around it."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation, 0
    for argument in typing.get_args(annotation):
        if found := _section_in(argument):
            return found[0], found[1] + (typing.get_origin(annotation) in (list, dict))
    return None


def _present(data: Any, path: KeyPath) -> KeyPath:
    """Returns the longest start of the path that exists in the data."""
    for depth, step in enumerate(path):
        if isinstance(data, dict) and step == 0:  # A single mapping may stand for a list of one.
            return path[:depth]
        if not (step in data if isinstance(data, dict) else isinstance(data, list) and isinstance(step, int)):
            return path[:depth]
        data = data[step]
    return path


def _without(data: Any, at: KeyPath, paths: set[KeyPath], parents: set[KeyPath]) -> Any:
    """Returns a copy of the data without these paths. It must be a copy, since YAML aliases share their values."""
    if at not in parents:
        return data
    entries = data.items() if isinstance(data, dict) else enumerate(data)
    kept = {key: _without(value, (*at, key), paths, parents) for key, value in entries if (*at, key) not in paths}
    return kept if isinstance(data, dict) else list(kept.values())
