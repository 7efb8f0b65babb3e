"""Numbers as every form of the report spells them. None is a figure that is not known, and never becomes 0."""

from webhook.commands.plan.usage import HOURS_A_MONTH

UNKNOWN = "?"
MONEY_DECIMALS = 2


def whole(number: float | None) -> str:
    return UNKNOWN if number is None else f"{number:,.0f}"


def cores(milli: int) -> str:
    return _three_digits(milli / 1000)


def gibibytes(amount: int) -> str:
    return _three_digits(amount / 2**30)


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.0%}"


def money(amount: float | None) -> str:
    return UNKNOWN if amount is None else f"{amount:,.{MONEY_DECIMALS}f}"


def monthly(hourly: float | None) -> str:
    return money(hourly and hourly * HOURS_A_MONTH)


def signed(text: str) -> str:
    if not text.strip("-0.%?"):
        return text.removeprefix("-")
    return text if text.startswith("-") else f"+{text}"


def _three_digits(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{round(number, 4):.3g}"
