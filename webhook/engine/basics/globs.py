"""Lists of names in which `*` stands for any run of characters and `?` for one."""

import re
from collections.abc import Iterable
from fnmatch import translate


class Globs:
    __slots__ = ("_match", "patterns")

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self.patterns = tuple(patterns)
        self._match = re.compile("|".join(map(translate, self.patterns))).match

    def __contains__(self, name: str) -> bool:
        return bool(self.patterns and self._match(name))


def plain_globs(patterns: Iterable[str]) -> Globs:
    """Returns globs in which `[` is an ordinary character."""
    return Globs(pattern.replace("[", "[[]") for pattern in patterns)
