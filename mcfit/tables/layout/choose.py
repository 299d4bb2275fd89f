"""Choose the delimiter and the table, check the choice against what it leaves out, and say what it is."""

import re
from bisect import bisect_right
from collections import Counter
from itertools import pairwise

import numpy as np

from mcfit.errors import InputError, listing
from mcfit.tables.cells import Conventions, text_numbers
from mcfit.tables.layout.header import MIXED, Header, begins_with_a_word, numeric_columns, role
from mcfit.tables.layout.page import (
    BLANK,
    COMMENT,
    EMPTY,
    FAULTY,
    NUMBER,
    SPACES,
    Page,
    Search,
    delimiter_name,
    patterns_of,
    possible_delimiters,
    split_lines,
)
from mcfit.tables.layout.rows import Candidate, find_tables, next_step
from mcfit.tables.table import folded


def choose_delimiter(sample: str, search: Search) -> str:
    """Take the one that shows the most wanted names, and then the most rows with no faulty cell."""
    delimiters = possible_delimiters(sample)
    texts, numbers = split_lines(sample)
    search = search._replace(start=1, lines=None, markers=())

    def quality(delimiter: str) -> tuple[int, float]:
        page = Page(texts, numbers, patterns_of(texts, delimiter), delimiter, search)
        table, _ = choose_table(page)
        if table is None or (table.width == 1 and delimiter != SPACES):
            return 0, 0
        # Several tabs in a row may only be there to line the columns up.
        gaps = delimiter == "\t" and not table.header and EMPTY in table.usual.rstrip(EMPTY)
        counts = Counter(page.patterns[index] for index in table.rows)
        is_spaced = delimiter.startswith(" ")  # where a row with another number of cells is split wrongly
        whole = [each for each in counts if len(each) == len(table.usual) or not is_spaced]
        return table.matches, sum(counts[each] / (1 + each.count(FAULTY) + gaps) for each in whole)

    return max(delimiters, key=quality)


def choose_table(page: Page) -> tuple[Candidate | None, list[Candidate]]:
    """Return the first table with the most wanted names or else the longest, and all the tables."""
    search = page.search
    if search.has_keys and (table := _under_keys(page)):
        return table, [table]
    tables = find_tables(page)

    def rank(table: Candidate) -> tuple[int, bool, bool, int]:
        is_wide_enough = table.width > max(search.positions, default=0)
        return (
            table.matches,
            is_wide_enough,
            not table.is_settings,
            0 if table.matches else page.size(table.rows),
        )

    marked = _marked(page, tables)
    return marked[0] if marked else max(tables, key=rank, default=None), tables


def _under_keys(page: Page) -> Candidate | None:
    """A table to join is all that stands below the names of its keys. A line too many there does no harm."""
    for index in range(min(len(page.texts), 100)):
        names = page.cells(index)
        if len(names) > 1 and page.search.wanted <= set(map(folded, names)):
            below = page.filled(index + 1, len(page.texts))
            rows = [
                at for at in below if page.patterns[at] != COMMENT and page.texts[at] != page.texts[index]
            ]
            return Candidate(Header(index, names, len(page.search.wanted)), rows, FAULTY) if rows else None
    return None


def _marked(page: Page, tables: list[Candidate]) -> list[Candidate]:
    """Return the first table below each line that holds the text of `after`."""
    tables = [table for table in tables if not table.is_settings or (table.matches and len(table.rows) > 1)]
    ends = [page.numbers[table.rows[-1]] for table in tables]
    positions = dict.fromkeys(bisect_right(ends, marker - 1) for marker in page.search.markers)
    return [tables[position] for position in positions if position < len(tables)]


def check_table(page: Page, table: Candidate, tables: list[Candidate]) -> None:
    """Refuse a reading that may have taken cells from the wrong rows or columns."""
    if len(marked := _marked(page, tables)) > 1:
        raise _refusal(page, marked, 'the text of "after" stands over several tables')
    if page.search.has_keys and table.usual == FAULTY:
        _check_widths(page, table, {each for each in set(page.patterns) if each[table.width :].strip(EMPTY)})
        return
    _check_header(page, table)
    _check_widths(page, table, _misfits(page, table))
    if not page.search.lines:
        _check_left_out(page, table, tables)
        _check_restarts(page, table)
        _check_wrapping(page, table)


def _refusal(page: Page, tables: list[Candidate], problem: str, index: int | None = None) -> InputError:
    keys = listing((f'"lines: {page.span(table.lines)}"' for table in tables), 4).replace(" and ", " or ")
    index = tables[0].lines[0] if index is None else index
    return page.error(index, f'{problem}. Under "data", say which to read: {keys}.')


def _check_header(page: Page, table: Candidate) -> None:
    advice = 'Give each column one name, or pick columns by position with "columns" under "data".'
    above = page.filled(max(table.rows[0] - 10, 0), table.rows[0])[-2:]
    for index in above if page.search.wanted and not table.matches else ():
        if page.search.wanted <= set(re.findall(r"\w+", folded(page.texts[index]))):
            commas = " Numbers with commas in them need quotes, or another delimiter." * (
                page.delimiter == ","
            )
            raise page.error(
                index,
                f'the header "{page.texts[index].strip()[:80]}" does not fit the rows below it, which have '
                f"{len(table.usual)} cells separated by {delimiter_name(page.delimiter)}. {advice}{commas}",
            )
    if table.header and table.matches and page.delimiter == SPACES and _is_shifted(page, table, table.header):
        raise page.error(table.header.line, f"the names do not sit over their columns. {advice}")
    first = page.patterns[table.rows[0]]
    is_doubtful = role(first, table.usual) == MIXED and begins_with_a_word(first, table.usual)
    if is_doubtful and not table.header and not page.search.lines:
        rows = [index for index in table.rows if page.patterns[index] == table.usual]
        problem = "this may be a row or a heading"
        raise _refusal(page, [table._replace(rows=rows), table], problem, table.rows[0])


def _is_shifted(page: Page, table: Candidate, header: Header) -> bool:
    """Say whether names that were spaced out by eye stand over later columns than their order says."""
    text = page.texts[header.line].expandtabs()
    columns = [found.span() for found in re.finditer(r"\S+", page.texts[table.rows[-1]].expandtabs())]
    words = [found.span() for found in re.finditer(r"\S+", text)][-len(columns) :]
    if "   " not in text or len(words) != len(columns) or len(header.names) != len(columns):
        return False
    under = [
        [at for at, (left, right) in enumerate(columns) if left < end and start < right]
        for start, end in words
    ]
    return all(under[1:]) and any(found[0] > at for at, found in enumerate(under) if found)


def _misfits(page: Page, table: Candidate) -> set[str]:
    counts, usual, width = Counter([page.patterns[index] for index in table.rows]), table.usual, table.width
    is_last_unnamed = not any(table.header.names[width - 1 :]) if table.header else False

    def is_pushed_along(pattern: str) -> bool:
        """Remarks may spill over at the end of a row; a number there comes from a stray separator."""
        if len(pattern) <= width:
            return is_last_unnamed and usual.endswith(NUMBER + EMPTY) and pattern[width - 1 :] == NUMBER
        return pattern[width] in (NUMBER, FAULTY) or (
            pattern[width - 1] == NUMBER != usual[width - 1 : width]
        )

    # Some programs leave off empty last cells, but a lone short row has more likely lost a separator.
    # Between spaces, nothing shows which cell is missing.
    short = {pattern for pattern in counts if 1 < len(pattern) <= numeric_columns(usual)[-1]}
    is_short_wrong = page.delimiter.startswith(" ") or sum(counts[pattern] for pattern in short) == 1
    return set(filter(is_pushed_along, counts)) | (short if is_short_wrong else set())


def _check_widths(page: Page, table: Candidate, misfits: set[str]) -> None:
    wrong = [index for index in table.rows if page.patterns[index] in misfits] if misfits else []
    if not wrong:
        return
    good = sorted(set(table.rows).difference(wrong))
    is_outside = good and not any(good[0] < index < good[-1] for index in wrong)
    raise page.error(
        wrong[0],
        f'"{page.texts[wrong[0]].strip()[:80]}" has {len(page.patterns[wrong[0]])} cells, but the table has '
        f"{table.width} columns. Look for a stray or missing separator; write NA for a missing value, "
        "and put quotes around text that holds the separator."
        + (f' If this is no row, set "lines: {page.span(good)}" under "data".' if is_outside else ""),
    )


def _check_left_out(page: Page, table: Candidate, tables: list[Candidate]) -> None:
    if page.search.markers:
        return
    others = [each for each in tables if each is not table]
    rivals = [each for each in others if not each.is_settings or (table.is_settings and each.matches > 0)]
    used, unused = page.size(table.rows), sum(page.size(each.rows) for each in rivals)
    if unused > used:
        problem = f"reading this table of {used:,} rows would leave out {unused:,} other rows of numbers"
        raise _refusal(page, [table, *rivals], problem)
    position = tables.index(table)
    for first, second in pairwise(tables[max(position - 1, 0) : position + 2]):
        if len(first.usual) != len(second.usual) or not (first in rivals or second in rivals):
            continue
        step, between = (
            next_step(page, table, first.rows, second.rows),
            range(first.rows[-1] + 1, second.lines[0]),
        )
        is_alike = first.header and second.header and first.header.names == second.header.names
        # Two tables under one header are apart only if x starts again, after a blank line or a title.
        if (step >= 0 or np.isnan(step) or not between) if is_alike else 0 < step < 3:
            whole = first._replace(rows=second.rows)
            problem = "this may begin another table, or go on with the one above"
            raise _refusal(page, [first, second, whole], problem, second.lines[0])


def _check_restarts(page: Page, table: Candidate) -> None:
    """Scans that are parted by comments must not be pooled. A row that is commented out parts nothing."""
    rows = table.rows
    if len(rows) > rows[-1] - rows[0]:
        return

    def is_remark(index: int) -> bool:
        bare = page.texts[index].lstrip("#%!/; ")
        return page.patterns[index] == COMMENT and patterns_of([bare], page.delimiter) != [table.usual]

    cuts = [at for at in range(1, len(rows)) if any(map(is_remark, range(rows[at - 1] + 1, rows[at])))]
    parts = [rows[start:stop] for start, stop in pairwise([0, *cuts, len(rows)])]
    for above, below in pairwise(parts):
        if next_step(page, table, above, below) < 0:
            choices = [table._replace(rows=above), Candidate(None, below, table.usual), table]
            raise _refusal(
                page, choices, "x starts again here, after a comment, as in another scan", below[0]
            )


def _check_wrapping(page: Page, table: Candidate) -> None:
    """Some formats wrap one series over the lines, several values to each, after at most one x."""
    width, rows = len(table.usual), [at for at in table.rows[:200] if page.patterns[at] == table.usual]
    if table.matches or width < 4 or len(rows) < 3 or table.usual != NUMBER * width:
        return
    cells = [cell for index in rows for cell in page.cells(index)]
    values = text_numbers(cells, Conventions()).values.reshape(-1, width)[:, 1:] / 1e9  # no sum overflows
    along, around, down = (
        np.abs(steps).mean()
        for steps in (np.diff(values), values[1:, 0] - values[:-1, -1], np.diff(values, axis=0))
    )
    stated = set(re.findall(r"[=:]\s*(\d+)\s*$", "\n".join(page.texts[: rows[0]][-200:]), re.MULTILINE))
    count = page.size(table.rows)
    is_counted = str(count) not in stated and {str(count * width), str(count * (width - 1))} & stated
    if is_counted or max(along, around) < down / 2:
        raise page.error(
            rows[0],
            "the values seem to run on along the lines, several points to each. Save the file with one point "
            f'on each line or, if it has that already, set "lines: {page.span(table.lines)}" under "data".',
        )


def describe(page: Page, table: Candidate, tables: list[Candidate]) -> tuple[str, list[str]]:
    """Return where the header is, and phrases for all that was left out."""
    patterns, rows, (top, bottom) = page.patterns, table.rows, table.lines
    others = [each.rows[0] for each in tables if not each.is_settings]

    def filled(first: int, stop: int) -> list[int]:
        return [index for index in page.filled(first, stop) if page.numbers[index] >= page.search.start]

    between = filled(top + 1, rows[0])
    inside = sorted(set(filled(rows[0], bottom)).difference(rows)) if len(rows) <= bottom - rows[0] else []
    # Labels such as #1 make comments of the first rows.
    comments = [at for at in between if re.match(r"\s*#\d", page.texts[at])]
    comments += [index for index in inside if patterns[index] == COMMENT]
    repeats = [index for index in inside if patterns[index] not in (BLANK, COMMENT)]
    parts = {
        "an earlier table" if any(at < top for at in others) else "title": filled(0, top),
        "units": [index for index in between if patterns[index] != COMMENT],
        f"{len(comments):,} comment{'s' * (len(comments) > 1)}": comments,
        f"{len(repeats):,} repeated header{'s' * (len(repeats) > 1)}": repeats,
        "a further table" if any(at > bottom for at in others) else "footer": filled(
            bottom + 1, len(patterns)
        ),
    }
    left_out = [f"{what} on {page.where(indices)}" for what, indices in parts.items() if indices]
    return f"header on {page.where([top])}" if table.header else "no header", left_out
