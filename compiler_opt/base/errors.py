"""The error that users see, and helpers for wording it."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A problem that the user can fix. The message names the cause and the fix."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known name, or '' if none is near."""
    nearest = difflib.get_close_matches(name, sorted(known), n=1, cutoff=0.6)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Iterable[str], limit: int = 3) -> str:
    """The first few names and a count of the rest."""
    listed = list(names)
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest


def check_number(
    name: str,
    value: object,
    low: float,
    high: float = float("inf"),
    *,
    whole: bool = False,
) -> None:
    """Refuses a setting that is not a number from `low` to `high`."""
    if (
        isinstance(value, int | float)
        and not isinstance(value, bool)
        and (isinstance(value, int) or not whole)
        and low <= value <= high
    ):
        return
    kind = "a whole number" if whole else "a number"
    bounds = f"of at least {low}" if high == float("inf") else f"from {low} to {high}"
    raise UserError(f"{name} must be {kind} {bounds}, not {value!r}.")


def check_choice(name: str, value: object, *choices: object) -> None:
    """Refuses a setting that is not one of `choices`."""
    if value not in choices:
        options = " or ".join(map(repr, choices))
        raise UserError(f"{name} must be {options}, not {value!r}.")


def check_strings(name: str, value: object) -> tuple[str, ...]:
    """Refuses a setting that is not a sequence of strings."""
    if isinstance(value, list | tuple) and all(isinstance(x, str) for x in value):
        return tuple(value)
    raise UserError(f"{name} must be a tuple of strings, as in ('a',), not {value!r}.")
