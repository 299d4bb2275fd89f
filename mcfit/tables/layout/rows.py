"""Find the runs of lines that are tables.

Lines are judged against the commonest pattern of cells. When in doubt a line counts as a row: it then
gives an error if it is used, where leaving it out would go unnoticed.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from mcfit.tables.layout.delimiters import split
from mcfit.tables.layout.header import (
    MIXED,
    ROW,
    WORDS,
    Header,
    begins_with_a_word,
    find_header,
    numeric_columns,
    role,
)
from mcfit.tables.layout.page import BLANK, COMMENT, FAULTY, NUMBER, TEXT, Page, Search
from mcfit.tables.table import folded

_TOTALS = r"(?:(?:grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|moyenne):?"
_STATISTICS = rf"{_TOTALS}|(?:median|s\.?d\.?|st\w*[. ]*dev\w*|std|sem|variance|count|(?:min|max)(?:imum)?):?"
_NEW_PAGE = r"(?i)\b(?:(?:page|sheet|seite)\W+\d+|continued|cont'?d)\b"
_FOOTERS = rf"{_STATISTICS}|n|rows|points|end.*|.*[:=]"
# Rarer patterns than these are stray lines, not tables.
_MOST_PATTERNS = 30
MOST_FOOTER_ROWS = 8


class Candidate(NamedTuple):
    """Some lines of a page that make a table."""

    header: Header | None
    rows: list[int]
    usual: str  # the commonest pattern

    @property
    def matches(self) -> int:
        return self.header.matches if self.header else 0

    @property
    def names(self) -> list[str]:
        """Each column's header, or ""."""
        names = self.header.names if self.header else []
        return names + [""] * (len(self.usual) - len(names))

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def lines(self) -> tuple[int, int]:
        return self.header.line if self.header else self.rows[0], self.rows[-1]

    def used(self, search: Search) -> list[int]:
        """Return the columns that were asked for, by name or by position."""
        names = enumerate(map(folded, self.names))
        return [at for at, name in names if at in search.positions or name in search.wanted]

    def measured(self, search: Search) -> list[int]:
        """Return the columns of numbers that were asked for, or else all of them."""
        numeric = numeric_columns(self.usual)
        return sorted(set(self.used(search)).intersection(numeric) or numeric)

    @property
    def is_settings(self) -> bool:
        """Say whether the rows are names with values, or sentences, as in a preamble."""
        numbers = self.usual.count(NUMBER)
        is_wordy = numbers <= self.usual.count(TEXT) and (numbers == 1 or not self.header)
        return len(self.rows) == 1 or (is_wordy and self.usual[0] == TEXT)


def find_tables(page: Page) -> list[Candidate]:
    """Return the tables in the order of the file. The commonest patterns claim their lines first."""
    first = bisect_left(page.numbers, page.search.start)
    counts = Counter(page.patterns[first:])
    for index, stretch in page.stretches.items():
        counts[page.patterns[index]] += len(stretch.values) - 1
    weights = {each: counts[each] * (each.count(NUMBER) or 0.1 * each.count(FAULTY)) for each in counts}
    commonest = sorted(filter(weights.get, weights), key=lambda each: -weights[each])
    tables: list[Candidate] = []
    for usual in commonest[: 1 if page.search.lines else _MOST_PATTERNS]:
        starts = [first, *(table.lines[1] + 1 for table in tables)]
        stops = [*(table.lines[0] for table in tables), len(page.patterns)]
        for start, stop in zip(starts, stops, strict=True):
            if usual in page.patterns[start:stop]:
                tables.extend(_tables_between(page, usual, start, stop))
        tables.sort(key=lambda table: table.rows[0])
    return _pages_joined(page, tables)


def _tables_between(page: Page, usual: str, start: int, stop: int) -> Iterator[Candidate]:
    patterns, runs = page.patterns, list[list[int]]()
    row_patterns = {pattern for pattern in set(patterns[start:stop]) if role(pattern, usual) == ROW}
    for index in (index for index in range(start, stop) if patterns[index] in row_patterns):
        if runs and index == runs[-1][-1] + 1:
            runs[-1].append(index)
        elif runs and not _ends_table(page, usual, runs[-1], index):
            roles = {at: role(patterns[at], usual) for at in range(runs[-1][-1] + 1, index + 1)}
            strays = {at for at in roles if roles[at] == WORDS and not _is_repeated(page, at, runs[-1][0])}
            runs[-1] += [at for at in roles if roles[at] in (ROW, MIXED) or at in strays]
        else:
            runs.append([index])
    ceiling = 0 if page.search.lines else start
    for rows, end in zip(runs, [*(run[0] for run in runs[1:]), stop], strict=True):
        if any(patterns[index] == usual for index in rows):
            header, rows = find_header(page, rows, usual, ceiling)
            while not header and len(rows) > 1 and patterns[rows[0]] == NUMBER != usual:  # a count, or a date
                rows = rows[1:]
            rows = _with_last_rows(page, usual, _without_totals(page, usual, rows), end)
            yield Candidate(header, rows, usual)
        ceiling = rows[-1] + 1


def _is_repeated(page: Page, index: int, top: int) -> bool:
    """Say whether a line heads another page of the table that begins at `top`."""
    return page.texts[index].strip() in map(str.strip, page.texts[max(top - 10, 0) : top])


def _ends_table(page: Page, usual: str, rows: list[int], below: int) -> bool:
    """Say whether the lines between some rows and the next, `below`, begin another table."""
    search, patterns, gap = page.search, page.patterns, range(rows[-1] + 1, below)
    if search.lines:
        return False
    roles = [role(patterns[index], usual) for index in gap]
    # A file that `after` picks from has sections, each begun by a line like the one that it names.
    if search.markers and (WORDS in roles or (patterns[0] == COMMENT and COMMENT in roles)):
        return True
    is_set_apart, words = BLANK in roles or COMMENT in roles, roles.count(WORDS)
    following = [pattern for pattern in patterns[below : below + 3] if role(pattern, usual) == ROW]
    # Both must differ: remarks lengthen a row, and missing values move its last number.
    before = {patterns[at] for at in (*rows[:3], *rows[-10:]) if role(patterns[at], usual) == ROW}
    pairs = product(before, following)
    is_other_form = all(len(old) != len(new) and old.rfind(NUMBER) != new.rfind(NUMBER) for old, new in pairs)
    if words and all(role(pattern, following[0]) == MIXED for pattern in before):
        return True  # settings, a title, and then numbers alone
    if is_other_form and (words or (is_set_apart and (len(following) > 1 or following == [NUMBER]))):
        return True
    for index, line_role in zip(gap, roles, strict=True):
        if line_role == COMMENT and BLANK not in roles and usual in before:
            continue
        names = set(map(folded, split(page.texts[index].lstrip("#%!/; "), page.delimiter))) - {""}
        wanted = len(names & search.wanted)
        has_names = line_role == WORDS and len(names) >= max(following[0].count(NUMBER) - 1, 2)
        is_header = wanted > (line_role != WORDS) or (has_names and (is_set_apart or words > 1))
        if is_header or (line_role == WORDS and _is_repeated(page, index, rows[0])):
            return True
    return len(rows) < words + roles.count(MIXED) and words > 0  # a few numbers in a preamble


def _label(page: Page, index: int) -> str:
    return next((cell for cell in page.cells(index) if cell), "").lower()


def _without_totals(page: Page, usual: str, rows: list[int]) -> list[int]:
    """Take off closing rows that are totals or statistics, which pass for rows in a table with labels."""
    if not usual.strip(NUMBER) or (page.search.lines and page.search.lines[1]):
        return rows
    for position in range(max(len(rows) - MOST_FOOTER_ROWS, 1), len(rows)):
        labels = [_label(page, index) for index in rows[position:]]
        # Right below the rows, a lone SD may be a place, and min and max the controls of an assay.
        is_evident = rows[position] > rows[position - 1] + 1 or len(set(labels) - {"min"}) > 1
        are_statistics = all(re.fullmatch(_STATISTICS, label) for label in labels)
        is_total = re.fullmatch(_TOTALS, labels[0]) or (is_evident and are_statistics)
        # A label that other rows have too is no total.
        start = rf'\n[ "]*{re.escape(labels[0])}["{re.escape(page.delimiter)} ]'
        if is_total and not re.search(start, "\n" + "\n".join(map(page.text, rows[:position])).lower()):
            return rows[:position]
    return rows


def _with_last_rows(page: Page, usual: str, rows: list[int], stop: int) -> list[int]:
    """Add the damaged rows that follow the last good one."""
    for index in range(rows[-1] + 1, stop):
        pattern, is_adjacent = page.patterns[index], index == rows[-1] + 1
        if pattern in (BLANK, COMMENT):
            continue
        line_role, is_whole = role(pattern, usual), len(pattern) == len(usual)
        if line_role == WORDS:  # no footer has the same word in every column
            is_row = is_adjacent and is_whole and len(pattern) > 1 and len(set(page.cells(index))) == 1
        elif page.delimiter.startswith(" ") and not is_whole:
            is_row = pattern.startswith(NUMBER * 2)
        else:
            is_damaged = NUMBER in pattern and not begins_with_a_word(pattern, usual)
            is_row = is_adjacent or is_damaged or (is_whole and pattern.count(NUMBER) > 1)
        is_row = is_row or (line_role == MIXED and page.search.lines is not None)
        if line_role == ROW or not is_row or re.fullmatch(_FOOTERS, _label(page, index)):
            break
        rows.append(index)
    return rows


def _pages_joined(page: Page, tables: list[Candidate]) -> list[Candidate]:
    """Join the parts of a table that has its header again every few rows, while x runs on."""
    joined: list[Candidate] = []
    for table in tables:
        # The settings that head each page may have passed for a table.
        last = next((each for each in joined[:-6:-1] if each.matches or not each.is_settings), None)
        if last and last.header and table.header and last.names == table.names:
            between = page.filled(last.rows[-1] + 1, table.header.line)
            new = (at for at in between if not _is_repeated(page, at, last.rows[0]))
            is_plain = all(page.patterns[at] == COMMENT or re.search(_NEW_PAGE, page.texts[at]) for at in new)
            if is_plain and next_step(page, last, last.rows, table.rows) >= 0:
                last.rows.extend(table.rows)
                continue
        joined.append(table)
    return joined


def next_step(page: Page, table: Candidate, above: list[int], below: list[int]) -> float:
    """Return the step in x between two runs of rows, in steps of the first: below 0 if x starts again.

    x is the column in use that rises, or falls, most evenly. It is NaN with none, -inf if x turns.
    """
    above, used = above[-20:], table.used(page.search)
    rows, count = [page.cells(index, table.width) for index in (*above, *below[:20])], len(above)
    for column in used:
        before, after = ({row[column] for row in part} for part in (rows[:count], rows[count:]))
        if len(before) == len(after) == 1 and before != after and count > 1:
            return 1.0  # a column in use, such as the sample's name, tells the runs apart
    evenness, step = -1.0, np.nan
    for steps in np.diff(page.values([*above, *below[:3]], table.measured(page.search)[:3]).T):
        steps *= np.sign(steps[: count - 1].sum())
        own, leap = steps[: count - 1], steps[count - 1]
        if own.any() and (own >= 0).all() and own.mean() / own.max() > evenness:
            goes_on = (steps[count:] >= 0).all() and (count > 2 or leap >= 0)
            turn = -np.inf if count > 4 else np.nan  # fewer rows may be in order by chance
            leap = leap if leap or own.all() else own.max()  # among replicates, x runs on by repeating
            evenness, step = own.mean() / own.max(), leap / own.max() if goes_on else turn
    return float(step)
