"""Lines of text, split into cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mcfit.tables.cells import shape
from mcfit.tables.layout.kinds import EMPTY, MISSING, kind

SPACES = " "
WIDE_SPACES = "  "  # two or more, so that a cell may hold single ones
# In order of preference, where two read a file equally well.
DELIMITER_NAMES = {
    "\t": "tabs",
    ";": "semicolons",
    ",": "commas",
    "|": "bars",
    SPACES: "spaces",
    WIDE_SPACES: "aligned columns",
}

# A line's pattern is the kinds of its cells, or one of these.
BLANK = ""
COMMENT = "#"

# Lines drawn across a table; "---" alone is a missing value.
_RULES = ("----", "====", "____", "****", "|---", "| ---", "|:--")
# A quoted cell of more lines than this is taken for a stray quote.
_MOST_QUOTED_LINES = 50

# Tried with the wrong delimiter, a wide table's whole line is one cell.
csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))


class Lines(NamedTuple):
    """Records of text, and where each begins in the file."""

    texts: list[str]
    numbers: Sequence[int]

    def part(self, start: int, stop: int | None = None) -> "Lines":
        return Lines(self.texts[start:stop], self.numbers[start:stop])


def line_start(text: str, lines: int, start: int = 0) -> int:
    """Return the position after that many line ends."""
    for _ in range(lines):
        start = text.find("\n", start) + 1
        if not start:
            return len(text)
    return start


def split_lines(text: str, first: int = 1) -> Lines:
    """Split at line ends, except inside a quoted cell."""
    texts = text.split("\n")
    if '"' not in text:
        return Lines(texts, range(first, first + len(texts)))
    records, numbers, index = [], [], 0
    while index < len(texts):
        record, count = texts[index], 1
        if record.count('"') % 2 and (opening := re.search(r'(?:^|[,;\t|]) *(")(?:[^"]|"")*$', record)):
            count = _quoted_lines(texts[index + 1 : index + _MOST_QUOTED_LINES]) + 1
            stray = record[: opening.start(1)] + record[opening.end(1) :]
            record = " ".join(texts[index : index + count]) if count > 1 else stray
        records.append(record)
        numbers.append(first + index)
        index += count
    return Lines(records, numbers)


def _quoted_lines(following: list[str]) -> int:
    """Count the lines up to the closing quote; none if that would swallow rows of data."""
    for count, line in enumerate(following, 1):
        quoted = line.replace('""', "").partition('"')[0]
        if re.search(r"(?:^|[,;\t|]) *[-+]?[\d.]+[,;\t|]|[,;\t|][-+]?[\d.]+$", quoted):
            break
        if line.count('"') % 2:
            return count
    return 0


def split_rows(texts: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    texts = (_without_comment(text, delimiter) if "#" in text else text for text in texts)
    if delimiter == WIDE_SPACES:
        texts, delimiter = (re.sub(r"\s{2,}", "\t", text.strip()) for text in texts), "\t"
    elif delimiter == SPACES:
        texts = (text.replace("\t", " ").strip() for text in texts)
    return csv.reader(texts, delimiter=delimiter, skipinitialspace=True)


def split(text: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(split_rows([text], delimiter))]


def join_cells(cells: Iterable[str]) -> str:
    """Return the one line that `split` with tabs takes apart again."""
    cells = (" ".join(cell.splitlines()) for cell in cells)
    return "\t".join(
        '"' + cell.replace('"', '""') + '"' if '"' in cell or "\t" in cell else cell for cell in cells
    )


def _without_comment(text: str, delimiter: str) -> str:
    """Cut a comment that follows a number; "sample #3" and #N/A are cells."""
    start = r"\s" if delimiter in (SPACES, WIDE_SPACES) else re.escape(delimiter)
    match = re.search(rf"(?:^|{start}) *[-+]?[\d.,]*\d(?:[eE][-+]?\d+)? +(#\S*)", text)
    if not match or kind(match[1]) == MISSING or text.count('"', 0, match.end()) % 2:
        return text
    return text[: match.start(1)]


def shapes_of(texts: list[str]) -> list[str]:
    known: dict[str, str] = {}
    return [known.setdefault(text, text) for text in map(shape, texts)]


def patterns_of(shapes: list[str], delimiter: str) -> list[str]:
    known = {text: _pattern(text, delimiter) for text in set(shapes)}
    return [known[text] for text in shapes]


def _pattern(text: str, delimiter: str) -> str:
    kinds = "".join(map(kind, split(text, delimiter)))
    if not kinds.strip(EMPTY):
        return BLANK
    start = text.lstrip(" ")
    is_marked = start.startswith(("#", "%", "!", "//", '"# ')) or (start[0] == ";" != delimiter)
    is_rule = not text.strip("-=_*+:|,; \t") and any(run in text for run in _RULES)
    return COMMENT if is_rule or (is_marked and kinds[0] != MISSING) else kinds
