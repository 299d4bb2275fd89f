"""Lines of text, split into cells, and the kind of each cell."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from mcfit.arrays import FloatArray
from mcfit.errors import InputError
from mcfit.tables.cells import MISSING_WORDS, as_text, decimal_marks, quantity, shape, tidy
from mcfit.tables.times import is_clock, is_date

SPACES = " "
WIDE_SPACES = "  "  # two or more, so that a cell may hold single ones
COMMA_SPACE = ", "  # between numbers that have decimal commas
FRAMED = "| |"  # bars around the cells as well as between them, as in Markdown
# In order of preference, where two read a file equally well.
DELIMITER_NAMES = {
    "\t": "tabs",
    ";": "semicolons",
    COMMA_SPACE: "commas with spaces",
    ",": "commas",
    "|": "bars",
    FRAMED: "bars",
    SPACES: "spaces",
    WIDE_SPACES: "aligned columns",
}

# One letter for each kind of cell. A line's pattern is its cells' kinds, such as "tnn", BLANK or COMMENT.
NUMBER = "n"  # dates, times and numbers with units too
ABSENT = "m"
EMPTY = "e"
FAULTY = "~"  # stands where a number was meant, as 3.9O1 and ERR do
TEXT = "t"
BLANK = ""
COMMENT = "#"

_MISSING_SHAPES = frozenset(map(shape, MISSING_WORDS))
# What instruments write in place of a reading.
_FAILURES = frozenset(
    {"err", "error", "fail", "failed", "fault", "invalid", "bad", "timeout", "no data", "saturated", "ol"}
    | {"ovf", "ovrflw", "over", "overflow", "overload", "overrange", "under", "underflow", "underrange"}
    | {"inf", "+inf", "-inf", "infinity", "-infinity", "bdl", "<lod", "<loq"}
)
# Lines drawn across a table; "---" alone is a missing value.
_RULES = ("----", "====", "____", "****", "|---", "| ---", "|:--")
_PAGE_NUMBER = r"(?i)\D*(?:1+[-/.]1+[-/.]1+\D*)?\bpage:? +1+(?: of 1+)?\W*"  # perhaps after a date
_DECIMAL_COMMAS = r"(?m)\d, +[-+]?\d+,\d+(?:[eE].\d+)?(, | *$)|^ *[-+]?\d+,\d+, +[-+]?\d+ *$"
# A quoted cell of more lines than this is taken for a stray quote.
_MOST_QUOTED_LINES = 50


class Search(NamedTuple):
    """What is known of the table before looking for it."""

    name: str  # of the file, for messages
    unit: str = "line"  # what messages call a line
    wanted: frozenset[str] = frozenset()  # names of its columns, folded
    positions: frozenset[int] = frozenset()  # of the columns chosen by position, from 0
    start: int = 1  # the first line that may be a row
    lines: tuple[int, int | None] | None = None  # the user's choice, all of which is one table
    markers: tuple[int, ...] = ()  # the lines that hold the text of `after`
    has_keys: bool = False  # whether it is a table to join, which may have no numbers at all


class Stretch(NamedTuple):
    """Lines that were skimmed, since they are all rows."""

    source: str
    span: slice
    values: FloatArray  # (row, column), for the columns of plain numbers


class Page(NamedTuple):
    """A file as one delimiter reads it. All else refers to a line by its index here."""

    texts: list[str]
    numbers: Sequence[int]  # of the lines in the file, from 1
    patterns: list[str]
    delimiter: str
    search: Search
    stretches: Mapping[int, Stretch] = {}  # each is here as its first row

    def cells(self, index: int) -> list[str]:
        return split(self.texts[index], self.delimiter)

    def text(self, index: int) -> str:
        """Return a line, or all the lines that it stands for."""
        stretch = self.stretches.get(index)
        return stretch.source[stretch.span] if stretch else self.texts[index]

    def filled(self, start: int, stop: int) -> list[int]:
        return [index for index in range(start, stop) if self.patterns[index] != BLANK]

    def size(self, indices: Sequence[int]) -> int:
        skimmed = self.stretches.keys() & indices
        return len(indices) + sum(len(self.stretches[index].values) - 1 for index in skimmed)

    def span(self, indices: Sequence[int]) -> str:
        first, last = self.numbers[indices[0]], self.numbers[indices[-1]] + self.size(indices[-1:]) - 1
        return str(first) if first == last else f"{first}-{last}"

    def where(self, indices: Sequence[int]) -> str:
        return f"{self.search.unit}{'s' * ('-' in self.span(indices))} {self.span(indices)}"

    def error(self, index: int, problem: str) -> InputError:
        return InputError(f"{self.search.name}, {self.search.unit} {self.numbers[index]}: {problem}")


@lru_cache(maxsize=1 << 14)
def kind(cell: str) -> str:
    text = tidy(cell.strip())
    if not text:
        return EMPTY
    if shape(text.lower()) in _MISSING_SHAPES:
        return ABSENT
    if text.lower() in _FAILURES or text == "O" or text[0] == "=":
        return FAULTY
    if not any(map(str.isdigit, text)):
        return TEXT
    if decimal_marks(text) or is_clock(text) or is_date(text):
        return NUMBER
    if (match := quantity(text)) and not re.search(r"[a-z]{4}", match["unit"] or ""):  # not "30 rows"
        return NUMBER
    letters = sum(map(str.isalpha, text))
    is_name = text[0].isalpha() and (letters > 1 or not re.search(r"[.,]\d", text))  # not l.5
    is_unit = text[0] in "([" or re.match(r"1/\D", text)
    return TEXT if is_name or is_unit or letters >= max(3, sum(map(str.isdigit, text))) else FAULTY


def patterns_of(texts: Iterable[str], delimiter: str) -> list[str]:
    shapes = list(map(shape, texts))
    known = {text: _pattern(text, delimiter) for text in set(shapes)}
    return [known[text] for text in shapes]


def _pattern(text: str, delimiter: str) -> str:
    kinds = "".join(map(kind, split(text, delimiter)))
    if not kinds.strip(EMPTY):
        return BLANK
    start = text.lstrip(" ")
    is_marked = start.startswith(("#", "%", "!", "//", '"# ')) or (start[0] == ";" != delimiter)
    is_rule = not text.strip("-=_*+:|,; \t") and any(run in text for run in _RULES)
    is_page_number = "page" in text.lower() and re.fullmatch(_PAGE_NUMBER, text)
    return COMMENT if is_rule or is_page_number or (is_marked and kinds[0] != ABSENT) else kinds


def possible_delimiters(sample: str) -> list[str]:
    """Spaces are always possible, since they also stand for a single column."""
    has_comma_space = ", " in sample and re.search(_DECIMAL_COMMAS, sample)
    found = [each for each in DELIMITER_NAMES if each in sample or each == SPACES]
    found = [each for each in found if each != FRAMED and (each != COMMA_SPACE or has_comma_space)]
    return [as_used(each, sample) for each in found]


def as_used(delimiter: str, sample: str) -> str:
    """Bars frame the rows if every line of numbers begins with one. Otherwise a first cell is empty."""
    is_framed = delimiter == "|" and not re.search(r"(?m)^ *[-+.\w][^|\n]*\| *[-+.\d]", sample)
    return FRAMED if is_framed else delimiter


def delimiter_name(delimiter: str) -> str:
    return DELIMITER_NAMES.get(delimiter, f'"{delimiter}"')


def split_lines(text: str, first: int = 1) -> tuple[list[str], Sequence[int]]:
    """Split at line ends, except inside a quoted cell. Return the lines, and their numbers."""
    texts = text.split("\n")
    if '"' not in text:
        return texts, range(first, first + len(texts))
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
    return records, numbers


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
    """Yield each line's cells. Only a line with quotes needs the csv module, which limits a cell's length."""
    for text in texts:
        text, mark = _without_comment(text, delimiter) if "#" in text else text, delimiter
        if delimiter == SPACES:
            text = text.replace(" ± ", "±").replace(" +/- ", "±").replace(" +- ", "±")
            text = text.replace("\t", " ").strip()
        elif delimiter in (WIDE_SPACES, COMMA_SPACE):
            text, mark = re.sub(r"\s{2,}" if delimiter == WIDE_SPACES else r",\s+", "\t", text.strip()), "\t"
        elif delimiter == FRAMED:
            text, mark = text.strip().removeprefix("|").removesuffix("|"), "|"
        if '"' in text and len(text) < csv.field_size_limit():
            yield next(csv.reader([text], delimiter=mark, skipinitialspace=True))
        elif '"' in text:
            yield re.findall(rf'(?:^|{re.escape(mark)}) *"?((?<=")[^"]*|[^{re.escape(mark)}]*)"?', text)
        else:
            cells = text.split(mark)
            yield [cell for cell in cells if cell] if mark == SPACES else cells


def split(text: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(split_rows([text], delimiter))]


def grid_text(rows: Iterable[Iterable[object]]) -> str:
    """Return cells as the lines that `split` with tabs takes apart again."""

    def quoted(cell: object) -> str:
        text = " ".join(as_text(cell).splitlines())
        return '"' + text.replace('"', '""') + '"' if '"' in text or "\t" in text else text

    return "\n".join("\t".join(map(quoted, row)) for row in rows)


def _without_comment(text: str, delimiter: str) -> str:
    """Cut a comment that follows a number; "sample #3" and #N/A are cells."""
    start = r"\s" if delimiter in (SPACES, WIDE_SPACES) else re.escape(delimiter)
    match = re.search(rf"(?:^|{start}) *[-+]?[\d.,]*\d(?:[eE][-+]?\d+)? +(#\S*)", text)
    if not match or kind(match[1]) == ABSENT or text.count('"', 0, match.end()) % 2:
        return text
    return text[: match.start(1)]
