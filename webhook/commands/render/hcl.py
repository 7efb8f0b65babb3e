"""Writes HCL as `tofu fmt` lays it out. Text is always a literal: only Code can refer to anything."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

_BARE_KEYS = ("source", "version")  # Other keys are quoted, since they are labels and may be any word.


@dataclass(frozen=True)
class Code:
    """HCL code that is written unquoted. It must never be made from a user's text."""

    code: str


Value = str | int | bool | Code | Sequence["Value"] | Mapping[str, "Value"]


@dataclass(frozen=True)
class Block:
    kind: str
    attributes: Mapping[str, Value | None] = field(default_factory=dict)
    """Attributes whose value is None are left out."""
    blocks: Sequence["Block"] = ()
    labels: Sequence[str] = ()


def write(blocks: Sequence[Block]) -> str:
    return "\n\n".join("\n".join(_block(block)) for block in blocks) + "\n"


def _block(block: Block) -> Iterator[str]:
    head = " ".join([block.kind, *map(_string, block.labels)])
    body = list(_attributes({name: value for name, value in block.attributes.items() if value is not None}))
    for inner in block.blocks:
        body += [*([""] if body else []), *_block(inner)]
    yield from (f"{head} {{", *(line and f"  {line}" for line in body), "}") if body else (f"{head} {{}}",)


def _attributes(attributes: Mapping[str, Value]) -> Iterator[str]:
    simple = {name: value for name, value in attributes.items() if not isinstance(value, Mapping)}
    width = max(map(len, simple), default=0)
    yield from (f"{name:{width}} = {_value(value)}" for name, value in simple.items())
    for name, value in attributes.items():
        if isinstance(value, Mapping):
            entries = {key if key in _BARE_KEYS else _string(key): item for key, item in value.items()}
            yield from (f"{name} = {{", *(f"  {line}" for line in _attributes(entries)), "}")


def _value(value: Value) -> str:
    if isinstance(value, Code):
        return value.code
    if isinstance(value, str):
        return _string(value)
    return json.dumps(value) if isinstance(value, int) else f"[{', '.join(map(_value, value))}]"


def _string(text: str) -> str:
    # Escaped by code point, $ and % cannot begin a template, and a quote or a line break cannot end the string.
    escaped = (char if " " <= char <= "~" and char not in '"\\$%' else f"\\U{ord(char):08x}" for char in text)
    return f'"{"".join(escaped)}"'
