"""Check a reading against what it leaves out, and refuse one in doubt with the key that settles it."""

import re
from collections import Counter
from itertools import groupby, pairwise, takewhile

import numpy as np

from mcfit.errors import InputError, listing
from mcfit.tables.cells import Conventions, text_numbers
from mcfit.tables.layout.choose import marked_tables
from mcfit.tables.layout.header import ROW, Header, numeric_columns, role
from mcfit.tables.layout.page import (
    BLANK,
    COMMENT,
    EMPTY,
    FAULTY,
    NUMBER,
    SPACES,
    TEXT,
    Page,
    delimiter_name,
    patterns_of,
)
from mcfit.tables.layout.rows import MOST_FOOTER_ROWS, Candidate, next_step
from mcfit.tables.table import folded, lines_advice


def check_table(page: Page, table: Candidate, tables: list[Candidate]) -> None:
    """Refuse a reading that may have taken cells from the wrong rows or columns."""
    if len(marked := marked_tables(page, tables)) > 1:
        raise _refusal(page, marked, 'the text of "after" stands over several tables')
    if page.search.has_keys and table.usual == FAULTY:
        long = {each for each in set(page.patterns) if each[table.width :].strip(EMPTY)}
        _check_widths(page, table, long | _misfits(page, table._replace(usual=NUMBER * table.width)))
        return
    _check_header(page, table)
    if not page.search.lines:
        _check_commas(page, table)
        _check_wrapping(page, table)
    _check_widths(page, table, _misfits(page, table))
    if not page.search.lines:
        _check_left_out(page, table, tables)
        _check_restarts(page, table)
        _check_end(page, table, table.rows)
        if not table.header:
            _check_end(page, table, table.rows[::-1])


def _refusal(page: Page, tables: list[Candidate], problem: str, index: int | None = None) -> InputError:
    keys = listing((f'"lines: {page.span(table.lines)}"' for table in tables), 4).replace(" and ", " or ")
    index = tables[0].lines[0] if index is None else index
    return page.error(index, f'{problem}. Under "data", say which to read: {keys}.')


def _check_header(page: Page, table: Candidate) -> None:
    advice = 'Give each column one name, or pick columns by position with "columns" under "data".'
    above = page.filled(max(table.rows[0] - 10, 0), table.rows[0])[-2:]
    for index in above if page.search.wanted and not table.matches else ():
        if page.search.wanted <= set(re.findall(r"\w+", folded(page.texts[index]))):
            commas = " Numbers with commas in them need quotes, or another delimiter."
            raise page.error(
                index,
                f'the header "{page.texts[index].strip()[:80]}" does not fit the rows below it, which have '
                f"{len(table.usual)} cells separated by {delimiter_name(page.delimiter)}. {advice}"
                + (commas if page.delimiter == "," else ""),
            )
    if table.header and table.matches and _may_be_marked(page, table, table.header):
        problem = "the mark that begins the header may make it a comment, or may name the first column"
        raise page.error(table.header.line, f"{problem}. {advice}")
    if table.header and table.matches and page.delimiter == SPACES and _is_shifted(page, table, table.header):
        raise page.error(table.header.line, f"the names do not sit over their columns. {advice}")


def _may_be_marked(page: Page, table: Candidate, header: Header) -> bool:
    """Say whether a header such as "#,x,y" has a cell more than any row."""
    if page.patterns[header.line] != COMMENT or header.names[0].strip("#%!/;") or not header.names[-1]:
        return False
    return len(header.names) == 1 + max(len(page.patterns[index]) for index in table.rows)


def _is_shifted(page: Page, table: Candidate, header: Header) -> bool:
    """Say whether names that were spaced out by eye stand over later columns than their order says."""
    text, row = (page.texts[index].expandtabs() for index in (header.line, table.rows[-1]))
    columns = [found.span() for found in re.finditer(r"\S+", row)]
    if "   " not in text or "  " not in row or len(columns) != len(header.names):
        return False
    under, end = [], 0
    for name in header.names:
        end = (start := text.find(name, end)) + len(name)
        under.append([at for at, (left, right) in enumerate(columns) if left < end and start < right])
    is_late = [bool(found) and found[0] > at for at, found in enumerate(under)]
    # Long names over narrow columns drift to the right, but then the last is beyond them all.
    first = 1 if header.names[0] in "#%!" else 0
    return any(is_late[: first + 1]) or (any(is_late) and len(columns) - 1 in under[-1])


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
    sound = {each for each in set(page.patterns) - misfits if role(each, table.usual) == ROW}
    runs = groupby(table.rows, lambda index: page.patterns[index] in sound)
    good = max((list(run) for is_sound, run in runs if is_sound), key=page.size, default=[])
    raise page.error(
        wrong[0],
        f'"{page.texts[wrong[0]].strip()[:80]}" has {len(page.patterns[wrong[0]])} cells, but the table has '
        f"{table.width} columns. Look for a stray or missing separator; write NA for a missing value, "
        "and put quotes around text that holds the separator."
        + (lines_advice(page.span(good)) if 2 * page.size(good) > page.size(table.rows) else ""),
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
    near = [
        each for each in tables if each is table or not each.is_settings or 0 < table.matches == each.matches
    ]
    position = near.index(table)
    for first, second in pairwise(near[max(position - 1, 0) : position + 2]):
        if len(first.usual) != len(second.usual) and not 0 < first.matches == second.matches:
            continue
        step = next_step(page, table, first.rows, second.rows)
        between = range(first.rows[-1] + 1, second.lines[0])
        is_alike = first.header and second.header and {*first.header.names} == {*second.header.names}
        # Two tables under one header are apart only if x starts again, after a blank line or a title.
        if (not -np.inf < step < 0 or not between) if is_alike else 0 < step < 3:
            whole = first._replace(rows=second.rows)
            problem = "this may begin another table, or go on with the one above"
            raise _refusal(page, [first, second, whole], problem, second.lines[0])


def _check_restarts(page: Page, table: Candidate) -> None:
    """Scans that are parted by remarks must not be pooled. A row that is commented out parts nothing."""
    titles = {
        each
        for each in set(page.patterns)
        if each[:1] == TEXT and NUMBER not in each and len(each.rstrip(EMPTY)) < len(table.usual)
    }
    rows = [index for index in table.rows if page.patterns[index] not in titles]

    def is_remark(index: int) -> bool:
        if page.patterns[index] != COMMENT:
            return page.patterns[index] in titles
        return patterns_of([page.texts[index].lstrip("#%!/; ")], page.delimiter) != [table.usual]

    starts = [0]
    for at in (at for at in range(1, len(rows)) if rows[at] > rows[at - 1] + 1):
        gap = range(rows[at - 1] + 1, rows[at])
        between, remarks = [page.patterns[index] for index in gap], sum(map(is_remark, gap))
        if remarks or between.count(BLANK) > 1:  # two blank lines part gnuplot's scans
            step = next_step(page, table, rows[max(starts[-1], at - 20) : at], rows[at : at + 3])
            is_titled = np.isnan(step) and BLANK in between and not titles.isdisjoint(between)
            starts += [at] * bool(step < 0 or is_titled or (step > 10 and remarks > 1))
    if len(starts) > 1:
        first, second, *_ = (rows[start:stop] for start, stop in pairwise([*starts, len(rows)]))
        choices = [table._replace(rows=first), Candidate(None, second, table.usual), table]
        raise _refusal(page, choices, "the rows start again here, as in another scan", second[0])


def _check_end(page: Page, table: Candidate, rows: list[int]) -> None:
    """Settings or a heading may pass for the last of `rows`, but are labelled or written unlike the rest."""
    used, numeric, is_top = table.used(page.search), numeric_columns(table.usual), rows[0] > rows[-1]
    inner = rows[: max(len(rows) - MOST_FOOTER_ROWS, len(rows) // 2 + 1)][-100:]
    # A word among numbers that are in use is an error of its own.
    leading = [at for at in range(numeric[0] + 1) if is_top or at not in used or at < numeric[0]]

    def label(index: int) -> str:
        cells = (page.cells(index)[at] for at in leading if page.patterns[index][at : at + 1] == TEXT)
        return re.sub(r"\d", "", next(cells, ""))

    def decimals(index: int) -> set[tuple[int, int]]:
        cells = page.cells(index) + [""] * table.width
        return {(at, len(re.sub(r"^[^.,]*", "", cells[at]))) for at in numeric[:9]}

    labels, forms = set(map(label, inner)), set().union(*map(decimals, inner))
    named = list(takewhile(lambda index: label(index) not in labels, reversed(rows)))[::-1]
    end = named or [at for at in rows[-1:] if is_top or page.patterns[at - 1] == BLANK]
    if not end or len(body := rows[: -len(end)]) < 2:
        return
    # A table may close with a blank or a control: doubt only several rows, with no number like the rest.
    is_control = not is_top and (len(end) == 1 or any(decimals(at) & forms for at in end))
    if is_control and _has_same_form(page, table, body, end):
        return
    step = next_step(page, table, body, end)
    is_off = not 0 <= step < 1.5 if named else step < 0 or step > 10
    is_unlike = len(inner) > 4 and len(body) > 2 * len(labels)
    is_unlike &= not any(decimals(at) <= forms for at in end)
    is_unlike &= len(set(map(label, end))) == len(end)  # rows that share a label are a group
    is_heading = is_top and page.patterns[rows[-1]][numeric[0] :][:1] == TEXT
    if is_heading or (is_off and (is_unlike or (named and labels == {""}))):
        problem = "this may be a row, or else a heading or a setting"
        raise _refusal(page, [table._replace(rows=sorted(body)), table], problem, end[0])


def _has_same_form(page: Page, table: Candidate, body: list[int], end: list[int]) -> bool:
    """Say whether `end` follows `body` with no gap, and has labels and numbers in the same columns."""
    has_labels = 0 not in table.used(page.search) and _begins_with_labels(page, body)
    usual = TEXT + table.usual[1:] if has_labels else table.usual
    return page.patterns[end[0] - 1] != BLANK and all(
        len(each) == len(usual) and role(each, usual) == ROW and (each[0] != EMPTY or table.usual[0] == EMPTY)
        for each in {page.patterns[index] for index in end}
    )


def _begins_with_labels(page: Page, rows: list[int]) -> bool:
    """Labels may look like numbers, but then they repeat, or have words among them."""
    rows = rows[-100:]
    is_repeating = len({page.cells(index)[0] for index in rows}) <= max(2, len(rows) / 2)
    return is_repeating or any(page.patterns[index][0] != NUMBER for index in rows)


def _check_commas(page: Page, table: Candidate) -> None:
    """With no header to count the columns, decimal commas pass for separators, but leave cells like 047."""
    if table.header or page.delimiter != "," or any("." in page.texts[index] for index in table.rows[:200]):
        return
    rows = [page.cells(index) for index in table.rows[:200] if page.patterns[index] == table.usual]
    used = table.used(page.search)
    for column in (at + 1 for at in used if at + 1 not in used and table.usual[at : at + 2] == NUMBER * 2):
        cells = [row[column] for row in rows]
        is_padded = all(map(str.isdecimal, cells)) and any(re.match(r"0\d\d", cell) for cell in cells)
        # Days of the year and codes have leading zeros too, but are in order, or repeat.
        falls = sum(first > second for first, second in pairwise(cells))
        if is_padded and len(cells) / 5 < falls < 0.8 * len(cells) < len(set(cells)):
            raise page.error(
                table.rows[0],
                f"column {column + 1} seems to be the decimals of column {column}. If the commas are "
                'decimal, save the file with semicolons between its columns, and set "delimiter" to ";" '
                f'under "data". Otherwise set "lines: {page.span(table.lines)}".',
            )


def _check_wrapping(page: Page, table: Candidate) -> None:
    """Some formats wrap one series over the lines, several points to each, with one x or one each."""
    width, rows = len(table.usual), [at for at in table.rows[:200] if page.patterns[at] == table.usual]
    if table.matches or width < 3 or len(rows) < 3 or table.usual != NUMBER * width:
        return
    cells = [cell for index in rows for cell in page.cells(index)]
    values = text_numbers(cells, Conventions()).values.reshape(-1, width) / 1e9  # no sum overflows
    y = values[:, 1:]
    along, around, down = (np.abs(each).mean() for each in (np.diff(y), y[1:, 0] - y[:-1, -1], np.diff(y.T)))
    is_paired = width % 2 == 0 and abs(np.sign(np.diff(values[:, ::2].ravel())).mean()) == 1
    preamble, count = "\n".join(page.texts[: rows[0]][-200:]), page.size(table.rows)
    stated = set(map(int, re.findall(r"(?i)(?:points|pts|values|channels)\W+(\d{1,12})\b", preamble)))
    is_counted = count not in stated and any(
        (count - 1) * each < total <= count * each for total in stated for each in (width, width - 1)
    )
    is_left_over = page.patterns[table.rows[-1]] == NUMBER and page.search.positions == {0}
    if is_counted or (width > 3 and (is_paired or is_left_over or max(along, around) < down / 2)):
        raise page.error(
            rows[0],
            "the values seem to run on along the lines, several points to each. Save the file with one point "
            f'on each line or, if it has that already, set "lines: {page.span(table.lines)}" under "data".',
        )
