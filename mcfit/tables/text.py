"""From a file's text, or a sheet's cells, to the columns of its table."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise, zip_longest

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
from mcfit.tables.layout.page import (
    ABSENT,
    BLANK,
    COMMENT,
    EMPTY,
    FAULTY,
    NUMBER,
    Page,
    Search,
    as_used,
    delimiter_name,
    grid_text,
    patterns_of,
    possible_delimiters,
    split,
    split_lines,
    split_rows,
)
from mcfit.tables.layout.rows import Candidate
from mcfit.tables.layout.skim import row_parser, skim
from mcfit.tables.table import Cells, Origin, Source, Table, folded

Grid = Sequence[Sequence[object]]  # rows of cells that have types

# The delimiter is chosen from this much of the start of a file, and half as much of its middle.
_SAMPLE_CHARACTERS = 4000


class NotHereError(InputError):
    """What was asked for is not in this text, though it may be on another sheet."""


def read_grid(grid: Grid, source: DataSource, search: Search) -> Table:
    """Find the table as in a text, but take its values from the cells themselves."""
    return read_text(grid_text(grid), source, search, grid)


def read_text(text: str, source: DataSource, search: Search, grid: Grid | None = None) -> Table:
    """Return the table with its columns as they are headed; those with no header are called ""."""
    part, search = _chosen_part(text, source, search)
    delimiter = "\t" if grid is not None else source.delimiter and as_used(source.delimiter, part[:100_000])
    if source.transpose:
        return _transposed(part, delimiter, source, search, grid)
    start, middle = _samples(part)
    above = _headers_above(text, search)
    delimiter = delimiter or choose_delimiter("\n".join([*above.values(), *start, *middle]), search)
    mark = source.decimal or _usual_decimal(middle, delimiter) or "."
    parser = row_parser(middle, delimiter, mark) if middle and not search.has_keys else None
    page = skim(part, delimiter, search, parser, above)
    if max(map(len, page.texts)) > MAX_LINE_CHARACTERS:
        raise _too_wide(search)
    table, tables = choose_table(page)
    if table is None:
        raise NotHereError(_no_table(part, source, search))
    if table.width > MAX_COLUMNS:
        raise _too_wide(search)
    check_table(page, table, tables)

    sample = [page.texts[index] for index in table.rows[:: len(table.rows) // 200 + 1]]
    usual_decimal = _usual_decimal(sample, delimiter) if grid is None else None
    conventions = Conventions(source.decimal, source.dates, usual_decimal)
    is_parsed = parser and mark == (source.decimal or usual_decimal or ".")
    body = _Body(page, table, parser.columns if parser and is_parsed else [], conventions, grid)
    marked = [split(line, delimiter) for line in sample if has_error(line)]
    with_errors = {column for cells in marked for column, cell in enumerate(cells) if has_error(cell)}
    columns = [(name, body.cells(at, at in with_errors)) for at, name in enumerate(_headers(page, table))]
    how = "" if grid is not None else delimiter_name(delimiter) if table.width > 1 else "one column"
    commas = "decimal commas" if (source.decimal or usual_decimal) == "," else ""
    reading = ", ".join(filter(None, [how, commas, describe_layout(page, table, tables)]))
    found = Table(search.name, columns, body.origin, reading)
    found.is_alone = len(tables) == 1
    return found


def _line_start(text: str, lines: int, start: int = 0) -> int:
    """Return the position after that many line ends."""
    for _ in range(lines):
        start = text.find("\n", start) + 1
        if not start:
            return len(text)
    return start


def _chosen_part(text: str, source: DataSource, search: Search) -> tuple[str, Search]:
    """Apply `lines`, `skip` and `after`: return the text that is left, and what that adds to the search."""
    first, last = source.lines or ((source.skip or 0) + 1, None)
    start = _line_start(text, first - 1)
    stop = _line_start(text, last - first + 1, start) if last else len(text)
    if source.after is not None:
        words = r"[^\S\n]+".join(map(re.escape, source.after.split()))
        # "Run 1" is not meant to find "Run 10", nor "run 1", if there is a "Run 1".
        patterns = (f"{case}{edge}{words}{edge}" for case in ("", "(?i)") for edge in (r"(?!(?<=\w)\w)", ""))
        matches = next(
            filter(None, (list(re.compile(each).finditer(text, start, stop)) for each in patterns)), []
        )
        if not matches:
            raise NotHereError(
                f'{search.name} has no {search.unit} containing "{source.after}". Correct "after".'
            )
        markers, position = [first], start
        for match in matches:
            markers.append(markers[-1] + text.count("\n", position, match.start()))
            position = match.start()
        search = search._replace(markers=tuple(markers[1:]))
        start, first = _line_start(text, 1, matches[0].end()), markers[1] + 1
    return text[start:stop], search._replace(start=first, lines=source.lines)


def _headers_above(text: str, search: Search) -> dict[int, str]:
    """Return lines above the chosen part that bear on it: that of `after`, or the nearest and any headers."""
    if search.markers:
        start = _line_start(text, search.markers[0] - 1)
        return {search.markers[0]: text[start : _line_start(text, 1, start)].rstrip("\n")}
    lines = text[: _line_start(text, search.lines[0] - 1)].split("\n")[:-1] if search.lines else []
    names = re.compile("|".join(map(re.escape, search.wanted)) or "(?!)")
    found = [number for number, line in enumerate(lines, 1) if names.search(folded(line))][-5:]
    nearest = range(1, len(lines) + 1)[-4:] if found else ()
    return {number: lines[number - 1] for number in sorted({*found, *nearest})}


def _samples(text: str) -> tuple[list[str], list[str]]:
    """Return whole lines from the start of a text and, if it is long, from its middle."""
    end = max(_line_start(text, 1, _SAMPLE_CHARACTERS), _line_start(text, 6))
    if len(text) < 3 * end:
        return text.split("\n"), []
    middle = _line_start(text, 1, len(text) // 2)
    return text[: end - 1].split("\n"), text[middle : _line_start(text, 3, middle + end // 2)].split("\n")


def _usual_decimal(lines: list[str], delimiter: str) -> str | None:
    """Return the decimal mark of some lines at large, if they have commas that raise the question."""
    clue = '"' if delimiter == "," else ","  # without it, no cell holds a comma
    if not any(clue in line for line in lines):
        return None
    cells = [cell for line in lines for cell in split(line, delimiter)[:100]]
    return evident_decimal(cells) if any("," in cell for cell in cells) else None


def _too_wide(search: Search) -> InputError:
    return InputError(
        f"{search.name} has lines too long for the limit of {MAX_COLUMNS:,} columns. "
        'If each line is one variable, set "transpose: true" under "data".'
    )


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
    headers = [*(table.header.names if table.header else []), *[""] * table.width][: table.width]
    patterns = {page.patterns[index] for index in table.rows}
    filled = max(len(pattern.rstrip(EMPTY)) for pattern in patterns)
    while len(headers) > filled and not headers[-1] and len(headers) - 1 not in page.search.positions:
        headers.pop()
    # A name may stand over the first of its replicates only, which must not pass for all of them.
    # One between two others may be mostly missing, but a column that is wholly empty parts tables.
    numeric = {at for at, kind in enumerate(table.usual) if kind == NUMBER}
    for gap in re.finditer(f"(?<={NUMBER})[{EMPTY}{ABSENT}](?={NUMBER})", table.usual):
        if any(pattern[gap.start() : gap.end()] in (NUMBER, ABSENT) for pattern in patterns):
            numeric.add(gap.start())
    for at in range(1, min(len(headers), len(table.header.names)) if table.header else 0):
        if not headers[at] and {at - 1, at} <= numeric:
            headers[at] = headers[at - 1]
    return headers


class _Body:
    """A table's rows, which are split into cells only if that is needed."""

    def __init__(
        self, page: Page, table: Candidate, parsed: list[int], conventions: Conventions, grid: Grid | None
    ) -> None:
        self._page, self._table, self._conventions, self._grid = page, table, conventions, grid
        stretches = page.stretches
        self._stretches = {at: stretches[index] for at, index in enumerate(table.rows) if index in stretches}
        self._parsed = {column: position for position, column in enumerate(parsed)}
        lines = np.asarray(page.numbers, dtype=np.intp)[table.rows]
        starts = {
            at: np.arange(lines[at], lines[at] + len(each.values)) for at, each in self._stretches.items()
        }
        self.origin = Origin((Source(page.search.name, page.search.unit),), self._expanded(lines, starts))

    def cells(self, column: int, has_errors: bool) -> Cells:
        labels = lambda: as_labels(self._column(column))  # noqa: E731
        return Cells(lambda: self._numbers(column), labels, lambda: self.origin, has_errors)

    @staticmethod
    def _expanded(values: np.ndarray, stretches: dict[int, np.ndarray]) -> np.ndarray:
        """Put each stretch's values in place of its first row's."""
        starts = [0, *(at + 1 for at in stretches)]
        parts = [(values[start:at], stretches[at]) for start, at in zip(starts, stretches, strict=False)]
        return np.concatenate([*(part for pair in parts for part in pair), values[starts[-1] :]])

    def _split(self, lines: Iterable[str]) -> list[str]:
        """Return the cells, row after row."""
        cells, width = [], self._table.width
        for row in split_rows(lines, self._page.delimiter):
            cells += row if len(row) == width else (row + [""] * width)[:width]
        return cells

    @cached_property
    def _examined_cells(self) -> list[str]:
        return self._split([self._page.texts[index] for index in self._table.rows])

    @cached_property
    def _all_cells(self) -> list[str]:
        if not self._stretches:
            return self._examined_cells
        return self._split(line for index in self._table.rows for line in self._page.text(index).split("\n"))

    def _column(self, column: int) -> Sequence[object]:
        if self._grid is None:
            return self._all_cells[column :: self._table.width]
        rows = (self._grid[line - 1] for line in self.origin.lines.tolist())
        return [row[column] if column < len(row) else "" for row in rows]

    def _numbers(self, column: int) -> Numbers:
        if self._grid is not None:
            return typed_numbers(self._column(column), self._conventions)
        if (values := self._from_stretches(column)) is not None:
            return Numbers(values)
        return text_numbers(self._all_cells[column :: self._table.width], self._conventions)

    def _from_stretches(self, column: int) -> FloatArray | None:
        """Return a column of plain numbers. Any other is converted whole, which finds what is wrong."""
        if column not in self._parsed:
            return None
        values = plain_numbers(self._examined_cells[column :: self._table.width], self._conventions)
        parsed = {at: stretch.values[:, self._parsed[column]] for at, stretch in self._stretches.items()}
        return None if values is None else self._expanded(values, parsed)


def _transposed(
    text: str, delimiter: str | None, source: DataSource, search: Search, grid: Grid | None
) -> Table:
    """Read a table whose variables run along the lines."""
    texts, numbers = split_lines(text, search.start)
    pages = [
        Page(texts, numbers, patterns_of(texts, each), each, search)
        for each in ([delimiter] if delimiter else possible_delimiters(text))
    ]
    page = max(
        pages, key=lambda page: sum(2 * row.count(NUMBER) - row.count(FAULTY) for row in page.patterns)
    )
    run = _variables(page)
    if not run:
        raise NotHereError(_no_table(text, source, search))
    rows = [page.cells(index) if grid is None else grid[numbers[index] - 1] for index in run]
    for index, row in zip(run, rows, strict=True):
        if page.delimiter.startswith(" ") and len(row) != len(rows[0]):
            problem = (
                f"there are {len(row)} cells here but {len(rows[0])} above. Write NA for a missing value."
            )
            raise page.error(index, problem)
    columns = list(zip_longest(*rows, fillvalue=""))
    plain = DataSource(delimiter="\t", decimal=source.decimal, dates=source.dates)
    search = search._replace(unit="column", markers=())
    table = read_text(grid_text(columns), plain, search, None if grid is None else columns)
    how = f"{delimiter_name(page.delimiter)}, " * (delimiter is None)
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
    others = [run for run in tables if run is not chosen]
    marked = {next((run[0] for run in tables if page.numbers[run[0]] > at), -1) for at in search.markers}
    if len(marked - {-1}) > 1 or (not search.markers and sum(map(size, others)) > size(chosen)):
        choices = " or ".join(f'"lines: {page.span(run)}"' for run in [chosen, *others[:3]])
        raise page.error(chosen[0], f'there are several tables. Under "data", say which to read: {choices}.')
    for first, second in pairwise([] if search.markers else runs):
        if chosen in (first, second) and _goes_on(page, first, second):
            raise page.error(
                second[0],
                "the table above seems to go on here. Put each variable on one line or, to read one part, "
                f'set "lines: {page.span(first)}" or "lines: {page.span(second)}" under "data".',
            )
    return chosen


def _goes_on(page: Page, first: list[int], second: list[int]) -> bool:
    """Say whether two runs have the same names, and their first variable rises or falls through both."""
    above, below = ([page.cells(index) for index in run] for run in (first, second))
    if [row[0] for row in above] != [row[0] for row in below]:
        return False
    values = text_numbers(above[0][1:] + below[0][1:], Conventions()).values
    values = values[np.isfinite(values)]
    return len(values) > 3 and bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())
