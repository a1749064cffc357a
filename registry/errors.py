"""Errors that the user can mend, worded for the user."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input. The command line prints the message alone, without a traceback."""


def unknown(kind: str, name: str, known: Iterable[str], hint: str = "") -> UserError:
    """The error for a name that is not among `known`, with the nearest ones that are."""
    spelling = {choice.lower(): choice for choice in sorted(known)}
    nearest = [spelling[match] for match in get_close_matches(name.lower(), spelling, cutoff=0.6)]
    parts = [f"Unknown {kind} {name!r}."]
    if nearest:
        parts.append(f"Did you mean {' or '.join(nearest)}?")
    if len(spelling) <= 20:
        parts.append(f"The choices are: {', '.join(spelling.values()) or 'none'}.")
    return UserError(" ".join([*parts, hint]).strip())
