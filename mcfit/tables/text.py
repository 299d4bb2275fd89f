"""From a file's text, or a sheet's cells, to the columns of its table."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise, zip_longest
from typing import Any

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.config.settings import DataSource
from mcfit.errors import InputError
from mcfit.limits import MAX_COLUMNS, MAX_LINE_CHARACTERS
from mcfit.tables.cells import (
    Conventions,
    Numbers,
    as_labels,
    evident_decimal,
    has_error,
    plain_numbers,
    text_numbers,
    typed_numbers,
)
from mcfit.tables.layout.check import check_table
from mcfit.tables.layout.choose import choose_delimiter, choose_table, describe_layout
from mcfit.tables.layout.delimiters import (
    delimiter_name,
    grid_text,
    possible_delimiters,
    split,
    split_lines,
    split_rows,
)
from mcfit.tables.layout.page import BLANK, COMMENT, EMPTY, FAULTY, NUMBER, TEXT, Page, Search, patterns_of
from mcfit.tables.layout.rows import Candidate
from mcfit.tables.layout.skim import line_start, row_parser, skim
from mcfit.tables.table import Cells, Origin, Source, Table, folded

Grid = Sequence[Sequence[object]]  # rows of cells that have types

# The delimiter is chosen from this much of the start of a file, and half as much of its middle.
_SAMPLE_CHARACTERS = 4000


class NotHereError(InputError):
    """What was asked for is not in this text, though it may be on another sheet."""


def read_text(text: str, source: DataSource, search: Search, grid: Grid | None = None) -> Table:
    """Return the table, whose columns with no header are called "". A sheet's `grid` gives the values."""
    part, search = _chosen_part(text, source, search)
    if source.transpose:
        return _transposed(part, source, search, grid)
    start, middle = _samples(part)
    above = _headers_above(text, search)
    delimiter = choose_delimiter("\n".join([*above.values(), *start, *middle]), search, source)
    mark = source.decimal or _usual_decimal(middle, delimiter) or "."
    parser = row_parser(middle, delimiter, mark) if middle and not search.has_keys else None
    page = skim(part, delimiter, search, parser, above)
    if max(map(len, page.texts)) > MAX_LINE_CHARACTERS or max(map(len, page.patterns)) > MAX_COLUMNS:
        raise InputError(
            f"{search.name} has lines too long for the limit of {MAX_COLUMNS:,} columns. "
            'If each line is one variable, set "transpose: true" under "data".'
        )
    table, tables = choose_table(page)
    if table is None:
        raise NotHereError(_no_table(part, source, search))
    check_table(page, table, tables)

    sample = [page.texts[index] for index in table.rows[:: len(table.rows) // 200 + 1]]
    usual_decimal = _usual_decimal(middle if page.stretches else sample, delimiter) if grid is None else None
    conventions = Conventions(source.decimal, source.dates, usual_decimal)
    body = _Body(page, table, conventions, grid)
    marked = [split(line, delimiter) for line in sample if has_error(line)]
    with_errors = {column for cells in marked for column, cell in enumerate(cells) if has_error(cell)}
    parsed, headers = set(parser.columns if parser else ()), _headers(page, table)
    columns = [(name, body.cells(at, at in parsed, at in with_errors)) for at, name in enumerate(headers)]
    how = "" if grid is not None else delimiter_name(delimiter) if table.width > 1 else "one column"
    commas = "decimal commas" if (source.decimal or usual_decimal) == "," else ""
    reading = ", ".join(filter(None, [how, commas, describe_layout(page, table, tables)]))
    found = Table(search.name, columns, body.origin, reading)
    found.is_alone = len(tables) == 1
    return found


def _chosen_part(text: str, source: DataSource, search: Search) -> tuple[str, Search]:
    """Apply `lines`, `skip` and `after`: return the text that is left, and what that adds to the search."""
    first, last = source.lines or ((source.skip or 0) + 1, None)
    start = line_start(text, first - 1)
    stop = line_start(text, last - first + 1, start) if last else len(text)
    if source.after is not None:
        words = r"[^\S\n]+".join(map(re.escape, source.after.split()))
        # "Run 1" is not meant to find "Run 10", nor "run 1", if there is a "Run 1".
        patterns = (f"{case}{edge}{words}{edge}" for case in ("", "(?i)") for edge in (r"(?!(?<=\w)\w)", ""))
        searches = (list(re.compile(each).finditer(text, start, stop)) for each in patterns)
        if not (ends := [match.end() for match in next(filter(None, searches), [])]):
            problem = f'has no {search.unit} containing "{source.after}". Correct "after".'
            raise NotHereError(f"{search.name} {problem}")
        gaps = (text.count("\n", *gap) for gap in pairwise([start, *ends]))
        search = search._replace(markers=tuple(first + lines for lines in accumulate(gaps)))
        start, first = line_start(text, 1, ends[0]), search.markers[0] + 1
    return text[start:stop], search._replace(start=first, lines=source.lines)


def _headers_above(text: str, search: Search) -> dict[int, str]:
    """Return lines above the chosen part that bear on it: that of `after`, or the nearest and any headers."""
    lines = text[: line_start(text, search.start - 1)].split("\n")[: search.start - 1]
    names = re.compile("|".join(map(re.escape, search.wanted)) or "(?!)")
    found = [at for at, line in enumerate(lines, 1) if search.lines and names.search(folded(line))]
    nearest = range(1, len(lines) + 1)[-4:] if found else search.markers[:1]
    return {number: lines[number - 1] for number in sorted({*found[-5:], *nearest})}


def _samples(text: str) -> tuple[list[str], list[str]]:
    """Return whole lines from the start of a text and, if it is long, from its middle."""
    end = max(line_start(text, 1, _SAMPLE_CHARACTERS), line_start(text, 6))
    if len(text) < 3 * end:
        return text.split("\n"), []
    middle = line_start(text, 1, len(text) // 2)
    return text[: end - 1].split("\n"), text[middle : line_start(text, 3, middle + end // 2)].split("\n")


def _usual_decimal(lines: list[str], delimiter: str) -> str | None:
    """Return the decimal mark of some lines at large, if they have commas that raise the question."""
    cells = [cell for line in lines for cell in split(line[:2000], delimiter)]
    return evident_decimal(cells) if any("," in cell for cell in cells) else None


def _no_table(text: str, source: DataSource, search: Search) -> str:
    keys = [key for key in ("lines", "skip", "after") if getattr(source, key)]
    where = f' in the part that "{keys[0]}" chooses' if keys else ""
    if not text.strip():
        return f"{search.name} is empty{where}."
    return (
        f"{search.name} has no rows of numbers{where}. It begins "
        f'"{text.strip()[:60].splitlines()[0]}". If it does hold a table, set "delimiter" under "data".'
    )


def _headers(page: Page, table: Candidate) -> list[str]:
    """Return each column's header, or "". A delimiter at the end of every line makes no column."""
    headers, patterns = table.names, Counter(page.patterns[index] for index in table.rows)
    filled = max(len(pattern.rstrip(EMPTY)) for pattern in patterns)
    while len(headers) > filled and not headers[-1] and len(headers) - 1 not in page.search.positions:
        headers.pop()
    # A name may stand over the first of its replicates only, which must not pass for all of them.
    common = [each for each, count in patterns.items() if each == table.usual or 4 * count > len(table.rows)]
    named = [at for at, name in enumerate(headers) if name]
    for start, stop in pairwise([*named, len(table.header.names)] if table.header else []):
        last = max(each[start:stop].partition(TEXT)[0].rfind(NUMBER) for each in common)
        headers[start : start + last + 1] = [headers[start]] * (last + 1)
    return headers


class _Body:
    """A table's rows, which are split into cells only if that is needed."""

    def __init__(self, page: Page, table: Candidate, conventions: Conventions, grid: Grid | None) -> None:
        self._page, self._table, self._conventions, self._grid = page, table, conventions, grid
        self._stretches = {
            at: page.stretches[row] for at, row in enumerate(table.rows) if row in page.stretches
        }
        firsts = np.asarray(page.numbers, dtype=np.intp)[table.rows]
        lines = self._expanded(firsts, lambda at, values: np.arange(firsts[at], firsts[at] + len(values)))
        self.origin = Origin((Source(page.search.name, page.search.unit),), lines)

    def cells(self, column: int, is_parsed: bool, has_errors: bool) -> Cells:
        numbers = partial(self._numbers, column, is_parsed)
        return Cells(numbers, lambda: as_labels(self._column(column)), lambda: self.origin, has_errors)

    def _expanded(
        self, firsts: np.ndarray, of_stretch: Callable[[int, FloatArray], np.ndarray]
    ) -> np.ndarray:
        """Put each stretch's values in place of its first row's."""
        parts, start = [], 0
        for at, stretch in self._stretches.items():
            parts += [firsts[start:at], of_stretch(at, stretch.values)]
            start = at + 1
        return np.concatenate([*parts, firsts[start:]])

    def _split(self, lines: Iterable[str]) -> list[str]:
        """Return the cells, row after row."""
        cells, width = [], self._table.width
        for row in split_rows(lines, self._page.delimiter):
            cells += row if len(row) == width else (row + [""] * width)[:width]
        return cells

    @cached_property
    def _examined_cells(self) -> list[str]:
        return self._split(self._page.texts[index] for index in self._table.rows)

    @cached_property
    def _all_cells(self) -> list[str]:
        lines = (line for index in self._table.rows for line in self._page.text(index).split("\n"))
        return self._split(lines) if self._stretches else self._examined_cells

    def _column(self, column: int) -> Sequence[Any]:
        if self._grid is None:
            return self._all_cells[column :: self._table.width]
        rows = (self._grid[line - 1] for line in self.origin.lines.tolist())
        return [row[column] if column < len(row) else "" for row in rows]

    def _numbers(self, column: int, is_parsed: bool) -> Numbers:
        """A column that is not all plain numbers is converted whole, which finds what is wrong."""
        if self._grid is not None:
            return typed_numbers(self._column(column), self._conventions)
        examined = self._examined_cells[column :: self._table.width]
        if is_parsed and (firsts := plain_numbers(examined, self._conventions)) is not None:
            return Numbers(self._expanded(firsts, lambda _, values: values[:, column]))
        return text_numbers(self._column(column), self._conventions)


def _transposed(text: str, source: DataSource, search: Search, grid: Grid | None) -> Table:
    """Read a table whose variables run along the lines."""
    texts, numbers = split_lines(text, search.start)
    delimiters = possible_delimiters(text, source.delimiter, source.decimal)
    pages = [Page(texts, numbers, patterns_of(texts, each), each, search) for each in delimiters]
    page = max(pages, key=lambda page: sum(2 * at.count(NUMBER) - at.count(FAULTY) for at in page.patterns))
    if not (run := _variables(page)):
        raise NotHereError(_no_table(text, source, search))
    rows = [page.cells(index) if grid is None else grid[numbers[index] - 1] for index in run]
    for index, row in zip(run, rows, strict=True):
        if page.delimiter.startswith(" ") and len(row) != len(rows[0]):
            problem = f"there are {len(row)} cells here but {len(rows[0])} above"
            raise page.error(index, f"{problem}. Write NA for a missing value.")
    columns = list(zip_longest(*rows, fillvalue=""))
    plain = DataSource(delimiter="\t", decimal=source.decimal, dates=source.dates)
    search = search._replace(unit="column", markers=())
    table = read_text(grid_text(columns), plain, search, None if grid is None else columns)
    how = f"{delimiter_name(page.delimiter)}, " * (source.delimiter is None)
    table.reading = f"{how}{page.where(run)} transposed, {table.reading.removeprefix('tabs, ')}"
    return table


def _variables(page: Page) -> list[int]:
    """Return the first run of lines with the most wanted names, or else the run with the most numbers."""
    runs: list[list[int]] = []
    patterns, search = page.patterns, page.search
    for index, pattern in enumerate(patterns):
        if len(pattern.replace(EMPTY, BLANK)) < 2:
            continue
        # A name alone is a title, unless it lies among lines that are alike but for their names.
        last = runs[-1][-1] if runs else index
        between = set(patterns[last + 1 : index]) - {COMMENT}
        is_alike = BLANK not in between and len(patterns[last].rstrip(EMPTY)) > len(pattern) / 2
        names = (page.cells(at)[0] for at in (runs[-1][:3] if runs else ()))
        if runs and (search.lines or not between or (is_alike and page.cells(index)[0] not in names)):
            runs[-1].append(index)
        else:
            runs.append([index])

    def size(run: list[int]) -> int:
        return sum(patterns[index].count(NUMBER) for index in run)

    def rank(run: list[int]) -> tuple[int, int]:
        matches = len(search.wanted.intersection(folded(page.cells(index)[0]) for index in run))
        return matches, min(size(run), 3) if matches or search.markers else size(run)

    chosen = max(runs, key=rank, default=[])
    tables = [run for run in runs if size(run) > 2 * len(run)]
    others = [run for run in runs if run is not chosen and (run in tables or _goes_on(page, chosen, run))]
    marked = {next((run[0] for run in tables if page.numbers[run[0]] > at), -1) for at in search.markers}
    is_left_out = sum(map(size, others)) > size(chosen) or any(_goes_on(page, chosen, run) for run in others)
    if len(marked - {-1}) > 1 or (is_left_out and not search.markers):
        choices = " or ".join(f'"lines: {page.span(run)}"' for run in [chosen, *others[:3]])
        problem = "there are several tables, or parts of one"
        raise page.error(chosen[0], f'{problem}. Under "data", say which to read: {choices}.')
    return chosen


def _goes_on(page: Page, first: list[int], second: list[int]) -> bool:
    """Say whether two runs have the same names, and their first variable rises or falls through both."""
    above, below = ([page.cells(index) for index in run] for run in sorted([first, second]))
    values = text_numbers(above[0][1:] + below[0][1:], Conventions()).values
    signs = np.sign(np.diff(values[np.isfinite(values)]))
    return [row[0] for row in above] == [row[0] for row in below] and abs(signs.sum()) == len(signs) > 2
