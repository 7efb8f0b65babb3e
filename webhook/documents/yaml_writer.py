"""Writes YAML in which text stays text, whichever version of YAML its reader follows."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from webhook.engine.basics.wording import printable

# PyYAML would leave y, n and 1e3 bare, which kubectl reads as booleans and a number.
_PLAIN = re.compile(r"[A-Za-z][\w./-]*|[0-9]+(m|[KMGT]i|[MG])", re.ASCII)
_KEYWORDS = frozenset(("y", "n", "yes", "no", "on", "off", "true", "false", "null"))
_NO_WRAPPING = 2**30


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # Where a literal block cannot hold the text, PyYAML falls back on double quotes.
        style = None if _is_plain(text) else "|" if "\n" in text or '"' in text else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def documents(objects: Iterable[Mapping[str, Any]]) -> str:
    return yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, width=_NO_WRAPPING)


def inline(value: object) -> str:
    """Returns the value as one line of YAML, for files that are written line by line to carry comments."""
    if isinstance(value, Mapping):
        entries = ", ".join(f"{inline(key)}: {inline(item)}" for key, item in value.items())
        return f"{{ {entries} }}" if entries else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    if isinstance(value, str) and _is_plain(value):
        return value
    style = '"' if isinstance(value, str) else None
    return yaml.safe_dump(value, default_style=style, width=_NO_WRAPPING).partition("\n")[0]


def comment(text: str) -> str:
    return f"# {printable(text)}"


def _is_plain(text: str) -> bool:
    return _PLAIN.fullmatch(text) is not None and text.lower() not in _KEYWORDS
