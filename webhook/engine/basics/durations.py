"""Lengths of time, as people write them."""

import re

from webhook.engine.basics.wording import quoted


def parse_duration(text: str) -> int:
    """Returns the duration in seconds."""
    match = re.fullmatch(r"(?:([0-9]{1,4})h)?(?:([0-9]{1,6})m)?(?:([0-9]{1,7})s)?", text.strip())
    if match is None or not any(match.groups()):
        problem = "has no unit" if text.strip().replace(".", "").isdigit() else "is not a duration"
        raise ValueError(f"{quoted(text)} {problem}; write whole hours, minutes or seconds, such as 5m, 90s or 1h30m")
    return sum(int(number) * unit for number, unit in zip(match.groups("0"), (3600, 60, 1), strict=True))
