"""Errors that are the user's to mend. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable, Sequence


class UserError(Exception):
    """A setting or an input is wrong. The message says which, and what to do."""


class Unavailable(UserError):
    """A corpus or a weights file is not on this machine. The rest of a table runs without it."""


def suggest(wrong: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or all of them if none is near."""
    names = sorted(valid)
    if nearest := difflib.get_close_matches(wrong.lower(), names, n=1):
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {', '.join(names)}." if names else "There is nothing to set here."


def first_few(items: Sequence[str], most: int = 10) -> str:
    """An indented list, cut short with a count."""
    lines = [*items[:most], f"and {len(items) - most:,} more"] if len(items) > most else items
    return "\n".join(f"  {line}" for line in lines)
