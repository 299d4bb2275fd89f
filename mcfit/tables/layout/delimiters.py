"""Text, split into lines and cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence

from mcfit.tables.cells import MISSING_WORDS, as_text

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

_DECIMAL_COMMAS = r"(?m)\d, +[-+]?\d+,\d+(?:[eE].\d+)?(, | *$)|^ *[-+]?\d+,\d+, +[-+]?\d+ *$"
# A quoted cell of more lines than this is taken for a stray quote.
_MOST_QUOTED_LINES = 50


def possible_delimiters(sample: str, given: str | None, decimal: str | None) -> list[str]:
    """Spaces also stand for a single column."""
    found = [each for each in ("\t", ";", ",", "|", WIDE_SPACES) if each in sample]
    if ", " in sample and re.search(_DECIMAL_COMMAS, sample):
        found.append(COMMA_SPACE)
    if not found or decimal == "," or re.search(r"(?m)[ \t]|^[^,;|\n]+$", sample):
        found.append(SPACES)
    found = [given] if given else [each for each in DELIMITER_NAMES if each in found]
    # Bars frame the rows if every line of numbers begins with one. Otherwise a first cell is empty.
    is_framed = "|" in found and not re.search(r"(?m)^ *[-+.\w][^|\n]*\| *[-+.\d]", sample)
    return [FRAMED if each == "|" and is_framed else each for each in found]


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
    if not match or match[1].lower() in MISSING_WORDS or text.count('"', 0, match.end()) % 2:
        return text
    return text[: match.start(1)]
