"""The errors that users are shown, and the wording that they share."""

from collections.abc import Iterable


class McfitError(Exception):
    """A failure while running, explained in the user's terms."""

    exit_code = 1


class InputError(McfitError):
    """Bad usage, config or data. The message names the file, the place and the remedy."""

    exit_code = 2


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return ' Did you mean "x"?' for the closest choice, or nothing if none is close."""
    from difflib import get_close_matches

    folded = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(word.casefold(), folded, n=1, cutoff=0.6)
    return f' Did you mean "{folded[close[0]]}"?' if close else ""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join items as 'a, b and c', counting those past `most`."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return " and ".join([", ".join(words[:-1]), words[-1]]) if len(words) > 1 else "".join(words)
