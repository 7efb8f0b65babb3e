"""What the API server accepts as a label. Anything else in a patch would block the pod."""

import re

from webhook.engine.basics.wording import quoted

LONGEST_NAME = 63

_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_DNS_SUBDOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_NAME_RULE = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"


def is_label_name(text: str) -> bool:
    """True of a label value that is not empty, and of a key without its prefix."""
    return _NAME.fullmatch(text) is not None


def check_label_value(text: str) -> str:
    if text and not is_label_name(text):
        raise ValueError(f"{quoted(text)} is not a valid label value: use {_NAME_RULE}")
    return text


def check_label_key(text: str) -> str:
    prefix, slash, name = text.rpartition("/")
    if not is_label_name(name) or (slash and not (len(prefix) <= 253 and _DNS_SUBDOMAIN.fullmatch(prefix))):
        raise ValueError(f"{quoted(text)} is not a valid key: use an optional lower-case 'domain/', then {_NAME_RULE}")
    return text
