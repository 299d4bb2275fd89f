"""Check a reading against what it leaves out, and refuse one in doubt with the key that settles it."""

import math
import re
from collections import Counter
from itertools import groupby, pairwise, takewhile

import numpy as np
from numpy.typing import NDArray

from mcfit.arrays import FloatArray
from mcfit.errors import InputError, listing
from mcfit.tables.layout.choose import marked_tables
from mcfit.tables.layout.delimiters import SPACES, WIDE_SPACES, delimiter_name, split
from mcfit.tables.layout.header import ROW, numeric_columns, role
from mcfit.tables.layout.page import BLANK, COMMENT, EMPTY, FAULTY, NUMBER, TEXT, Page, patterns_of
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
    if table.matches and _may_be_marked(page, table):
        problem = "what begins the header may only mark it as such, or may name the first column"
        raise page.error(table.lines[0], f"{problem}. {advice}")
    if table.matches and _is_shifted(page, table):
        raise page.error(table.lines[0], f"the names do not sit over their columns. {advice}")


def _may_be_marked(page: Page, table: Candidate) -> bool:
    """Say whether "#,x,y" or "Data: x y" may be two names: no row has three cells, or spaces part them."""
    is_label = table.usual[0] == NUMBER and table.names[0].endswith(":") and ":" not in table.names[-1]
    is_mark = page.patterns[table.lines[0]] == COMMENT and not table.names[0].strip("#%!/;")
    is_wider = table.names[-1] != "" and table.width - 1 == max(len(page.patterns[at]) for at in table.rows)
    return (is_wider and (is_mark or is_label)) or (is_label and page.delimiter == SPACES)


def _is_shifted(page: Page, table: Candidate) -> bool:
    """Say whether the places of names that were spaced out by eye, or their gaps, belie their order."""
    line, row = page.texts[table.lines[0]], page.texts[table.rows[-1]].expandtabs()
    text, columns = line.expandtabs(), [found.span() for found in re.finditer(r"\S+", row)]
    if page.delimiter != SPACES or len(columns) != table.width:
        return False
    under, end = [], 0
    for name in table.names:
        end = (start := text.find(name, end)) + len(name)
        under.append([at for at, (left, right) in enumerate(columns) if left < end and start < right])
    shifts = [min((each - at for each in found), key=abs, default=0) for at, found in enumerate(under)]
    # If only wide gaps part the names, one with a space in it may make up for a column that has none.
    wide = list(map(folded, split(line[line.find(table.names[0]) :].replace("\t", WIDE_SPACES), WIDE_SPACES)))
    used = {folded(name): at for at, name in enumerate(table.names) if folded(name) in page.search.wanted}
    is_ambiguous = used.keys() <= set(wide) and any(wide.index(name) != at for name, at in used.items())
    if is_ambiguous and (min(shifts) < 0 or WIDE_SPACES not in row):
        return True
    # Long names over narrow columns drift to the right, but then the last is beyond them all.
    fixed = table.width if table.width - 1 in under[-1] else 1 + (table.names[0] in "#%!")
    return max(shifts[:fixed]) > 0 and "   " in text and WIDE_SPACES in row


def _misfits(page: Page, table: Candidate) -> set[str]:
    counts, usual, width = Counter([page.patterns[index] for index in table.rows]), table.usual, table.width
    is_last_unnamed = table.header is not None and not table.names[-1]

    def is_pushed_along(pattern: str) -> bool:
        """Remarks may spill over at the end of a row; a number there comes from a stray separator."""
        if len(pattern) <= width:
            return is_last_unnamed and usual.endswith(NUMBER + EMPTY) and pattern[width - 1 :] == NUMBER
        return pattern[width] in (NUMBER, FAULTY) or pattern[width - 1] == NUMBER != usual[width - 1 :]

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
    near = [table, *(each for each in others if not each.is_settings or 0 < table.matches == each.matches)]
    for first, second in pairwise(sorted(near, key=lambda each: each.lines)):
        is_like = len(first.usual) == len(second.usual) or 0 < first.matches == second.matches
        if not is_like or table not in (first, second):
            continue
        step = next_step(page, table, first.rows, second.rows)
        between = range(first.rows[-1] + 1, second.lines[0])
        is_alike = first.header and {*first.names} == {*second.names}
        # Two tables under one header are apart only if x starts again, after a blank line or a title.
        if (not -np.inf < step < 0 or not between) if is_alike else 0 < step < 3:
            whole = first._replace(rows=second.rows)
            problem = "this may begin another table, or go on with the one above"
            raise _refusal(page, [first, second, whole], problem, second.lines[0])


def _check_restarts(page: Page, table: Candidate) -> None:
    """Scans that are parted by remarks must not be pooled. A row that is commented out parts nothing."""
    short = {each for each in set(page.patterns) if len(each.rstrip(EMPTY)) < len(table.usual)}
    wordy = {each for each in short if each[:1] == TEXT and (NUMBER not in each or table.usual[0] == NUMBER)}
    titles = wordy | (short & {NUMBER})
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
    """A setting may pass for the last of `rows`, but x does not run on into it, and it is unlike the rest."""
    first, is_top = numeric_columns(table.usual)[0], rows[0] > rows[-1]
    is_headed = is_top and table.header is not None  # a stock or a control often comes first
    # A word among numbers that are in use is an error of its own.
    leading = 0 if is_headed else first + (is_top or first not in table.used(page.search))

    def label(index: int) -> str:
        column = page.patterns[index][:leading].find(TEXT)
        return re.sub(r"\d", "", page.cells(index)[column]) if column >= 0 else ""

    inner = rows[: max(len(rows) - MOST_FOOTER_ROWS, len(rows) // 2 + 1)][-100:]
    labels = set(map(label, inner))
    named = list(takewhile(lambda index: label(index) not in labels, reversed(rows)))[::-1]
    end = named or rows[-1:]
    step = next_step(page, table, body, end) if len(body := rows[: -len(end)]) > 1 else 1
    if 0 < step < 1.5 if named else not (step <= 0 or step > 10):
        return
    is_apart = not is_headed and (is_top or BLANK in page.patterns[body[-1] : end[0]])
    # A series may well end with a point far out, but only ahead of the rest.
    values, unlike = _unlike(page, table, body, end, is_apart or bool(named) or (step < 0 and not is_top))
    is_odd = unlike.any(axis=1) if is_apart else unlike.all(axis=1)
    # Rows that share a label are a group, and a few rows set no standard.
    is_odd &= len(set(map(label, end))) == len(end) and len(body) > 2 * len(labels) and len(inner) > 4
    if named:  # a word is out of place among numbers that do not repeat; a blank has a dose of 0
        is_odd |= labels == {""} and len({page.cells(at)[0] for at in inner}) > max(2, len(inner) / 2)
        is_odd &= (values != 0).all(axis=1)
    if is_odd.any():
        without = Candidate(None if is_top else table.header, sorted(body), table.usual)
        raise _refusal(page, [without, table], "this may be a row, or else a heading or a setting", end[0])


def _unlike(
    page: Page, table: Candidate, body: list[int], end: list[int], may_be_far: bool
) -> tuple[FloatArray, NDArray[np.bool_]]:
    """Return the numbers of `end`, and which have other decimals than `body`, are its sum or lie far out."""
    # Evenly spaced rows alone could all be of one dose.
    body, columns = sorted({*body[:: len(body) // 100 + 1], *body[-50:]}), table.measured(page.search)[:9]
    own, values = np.split(page.values([*body, *end], columns) / 1e9, [len(body)])  # no sum overflows
    cells = [page.cells(index, table.width) for index in (*body, *end)]
    decimals = np.array([[len(re.sub(r"^[^.,]*", "", row[at])) for at in columns] for row in cells])
    low, high = np.fmin.reduce(own), np.fmax.reduce(own)
    is_far = np.maximum(low - values, values - high) > (high - low) / 3
    is_unlike = (decimals[len(body) :, None] != decimals[: len(body)]).all(axis=1) | (is_far & may_be_far)
    return values, (is_unlike | np.isclose(values, own.sum(axis=0), 1e-4, 0)) & (np.abs(values) > 0)


def _check_commas(page: Page, table: Candidate) -> None:
    """With no header to count the columns, decimal commas pass for separators."""
    last = page.numbers[table.rows[0]] + 200  # a row that was skimmed is far from the next
    rows = [at for at in table.rows[:200] if page.patterns[at] == table.usual and page.numbers[at] < last]
    used, has_points = table.used(page.search) or [0, 1], any("." in page.texts[index] for index in rows)
    if table.header or page.delimiter != "," or has_points or len(rows) < 4 or used[-1] + 1 >= table.width:
        return
    for column in range(1, min(table.width, 2 * used[-1] + 2)):
        digits, wholes = [page.cells(at)[column] for at in rows], page.values(rows, [column - 1])[:, 0]
        if _are_decimals(digits, np.abs(wholes), column in used, column - 1 in used):
            raise page.error(
                table.rows[0],
                f"column {column + 1} seems to be the decimals of column {column}. If so, "
                'save the file with semicolons between its columns, and set "decimal: comma" under "data". '
                f'Otherwise set "lines: {page.span(table.lines)}".',
            )


def _are_decimals(digits: list[str], wholes: FloatArray, are_used: bool, are_wholes_used: bool) -> bool:
    """Decimals are all that changes, or carry into the whole part, which smooths them, or else scatter."""
    is_tidy = len(set(map(len, digits))) == 1 or not any(re.match(r".+0$", each) for each in digits)
    if not (is_tidy and all(map(str.isdecimal, digits)) and len(set(digits)) > 1):
        return False
    if np.ptp(wholes) == 0:
        return are_wholes_used
    fractions, counts = (np.array([float(start + each[:15]) for each in digits]) for start in ("0.", "0"))
    alone, joined = (np.abs(np.diff(each, 2)).mean() for each in (fractions, wholes + fractions))
    is_scattered = not are_used and alone > 0.4 and len(set(digits)) > min(len(digits) / 2, 7)
    with np.errstate(all="ignore"):  # a replicate or an error bar goes with the column before it
        return bool((joined + 1e-9 < 0.9 * alone or is_scattered) and np.corrcoef(wholes, counts)[0, 1] < 0.6)


def _check_wrapping(page: Page, table: Candidate) -> None:
    """Some formats wrap one series over the lines, several points to each, with one x, one each or none."""
    width, rows = len(table.usual), [at for at in table.rows[:200] if page.patterns[at] == table.usual]
    if table.matches or width < 3 or len(rows) < 3 or table.usual != NUMBER * width:
        return
    values = page.values(rows[: 3 + 2000 // width], range(width)) / 1e9  # no sum overflows
    is_smooth = _runs_along(values[:, 1:], 0.5) or _runs_along(values[:, ::2], 0.6)
    is_series = len(table.used(page.search)) == 1 and _runs_along(values, 3)
    preamble, count = "\n".join(page.texts[: rows[0]][-200:]), page.size(table.rows)
    stated = set(map(int, re.findall(r"(?i)(?:points|pts|values|channels)\W+(\d{1,12})\b", preamble)))
    needed = {math.ceil(total / each) for total in stated for each in (width, width - 1)}  # lines, if wrapped
    is_counted = count in needed - stated
    if is_counted or (width > 3 and (is_series or is_smooth)):
        raise page.error(
            rows[0],
            "the values seem to run on along the lines, several points to each. Save the file with one point "
            f'on each line or, if it has that already, set "lines: {page.span(table.lines)}" under "data".',
        )


def _runs_along(values: FloatArray, ratio: float) -> bool:
    """Say whether steps along a line, and on to the next line, are under `ratio` of those down a column."""
    along, around, down = np.diff(values), values[1:, 0] - values[:-1, -1], np.diff(values.T)
    return bool(max(np.abs(along).mean(), np.abs(around).mean()) < ratio * np.abs(down).mean())
