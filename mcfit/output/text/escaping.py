"""Keeping user text literal on a terminal and in file names, CSV and Markdown."""

import os
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import TextIO

# C0 and C1 controls, line separators, overrides of the writing direction, and undecodable bytes.
_CONTROL = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
# An underscore inside a word and a bracket that opens no link are already literal.
_MARKDOWN_SPECIAL = r"[\\`*|<>$~&]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\("
_SPREADSHEET_FORMULA = ("=", "+", "-", "@")
# A label such as -20 runs nothing, and must read back as it was.
_SIGNED_NUMBER = r"(?a)[-+]\d*[.,]?\d+([eE][-+]?\d+)?"
_STYLES = {"bold": 1, "red": 31, "green": 32, "yellow": 33}


def visible(text: str) -> str:
    """Spell out the characters that a terminal would obey rather than show."""
    if text.isprintable():
        return text
    return re.sub(_CONTROL, lambda found: found[0].encode("unicode_escape").decode(), text)


def display_width(text: str) -> int:
    """Count the terminal columns that `text` fills."""
    if text.isascii():
        return len(text)
    spacing = (character for character in text if not unicodedata.combining(character))
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in spacing)


def csv_text(text: str) -> str:
    """Quote one field, with a leading apostrophe where a spreadsheet would run it as a formula."""
    text = visible(text)
    if text.lstrip().startswith(_SPREADSHEET_FORMULA) and not re.fullmatch(_SIGNED_NUMBER, text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search('[",;]', text) else text


def markdown_text(text: str) -> str:
    return re.sub(_MARKDOWN_SPECIAL, r"\\\g<0>", visible(text))


def labelled(
    name: str, labels: Mapping[str, str], markup: Callable[[str], str], literal: Callable[[str], str]
) -> str:
    """Write a name by its label, which alone may hold `markup`. All else is kept `literal`.

    A family's label serves its members: with A labelled $A_0$, A[wild type] is $A_0$[wild type].
    """
    family, bracket, member = name.partition("[")
    if labels.get(name) is not None:
        return markup(labels[name])
    if bracket and labels.get(family) is not None:
        return markup(labels[family]) + literal(bracket + member)
    return literal(name)


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def styled(text: str, style: str, colour: bool) -> str:
    """Make `text` bold, red, green or yellow if `colour` is on."""
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if colour else text
