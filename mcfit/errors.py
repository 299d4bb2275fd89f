"""The errors that users are shown, and the wording that they share."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class McfitError(Exception):
    """A failure while running, explained in the user's terms."""

    exit_code = 1


class InputError(McfitError):
    """Bad usage, config or data. The message names the file, the place and the remedy."""

    exit_code = 2


class UserCodeError(McfitError):
    """A failure inside a Python model."""


# From an argument's name, one of its keys and an example of a value, to how the caller would type them.
Spelling = Callable[[str, str, str], str]


def _as_keyword(name: str, key: str, example: str) -> str:
    return f'{name}={{"{key}": ...}}' if key else f"`{name}`"


SPELLING: ContextVar[Spelling] = ContextVar("spelling", default=_as_keyword)


def argument(name: str, key: str = "", example: str = "...") -> str:
    """Name a job's argument in a message as its caller knows it: a keyword in Python, a flag in a shell."""
    return SPELLING.get()(name, key, example)


@contextmanager
def spelled(spelling: Spelling) -> Iterator[None]:
    token = SPELLING.set(spelling)
    try:
        yield
    finally:
        SPELLING.reset(token)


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def system_reason(error: OSError) -> str:
    return (error.strerror or str(error)).lower()
