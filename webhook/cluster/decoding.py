"""Decodes what an API server sends. Any team can store an object that is nested too deeply for a decoder."""

import re
from typing import Any, TypeVar

import msgspec

_Shape = TypeVar("_Shape")
_DEEPEST = 40  # No field that poolfit reads lies deeper. An object's managedFields can be thousands of levels deep.
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{}]')


def decode(data: Any, shape: type[_Shape]) -> _Shape:
    try:
        return msgspec.json.decode(data, type=shape)
    except RecursionError:
        return msgspec.json.decode(_shallow(bytes(data)), type=shape)


def _shallow(data: bytes) -> bytes:
    """Returns the JSON with null in place of every value that lies too deep."""
    kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(data):
        if token[0] in b"[{":
            if (depth := depth + 1) == _DEEPEST:
                kept.append(data[start : token.start()])
        elif token[0] in b"]}" and (depth := depth - 1) == _DEEPEST - 1:
            start = token.end()
    return b"null".join([*kept, data[start:]])
