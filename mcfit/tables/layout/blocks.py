"""Find the runs of lines that are rows of a table.

Rows are judged against the commonest pattern of cells. When in doubt a line counts as a row: it
then gives an error if it is used, where leaving it out would go unnoticed.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from mcfit.tables.cells import MISSING_WORDS
from mcfit.tables.layout.dialect import BLANK, COMMENT, split
from mcfit.tables.layout.kinds import CODE, EMPTY, MISSING, NUMBER, TEXT, TYPO

# What a line holds in the columns where the table has numbers.
DATA = "data"  # numbers, some perhaps missing or mistyped
MIXED = "mixed"  # numbers and words
GAPS = "gaps"  # only missing values and failed readings
WORDS = "words"

_TOTALS = r"(?:grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|moyenne"
_SPREADS = r"median|s\.?d\.?|st\w*[. ]*dev\w*|std|sem|variance|count"
_SUMMARIES = rf"(?:{_TOTALS}|{_SPREADS}|min(?:imum)?|max(?:imum)?):?"
_STATISTICS = rf"{_TOTALS}|{_SPREADS}|min\w*|max\w*|n|rows|points|end.*|.*[:=]"
# What instruments write in place of a reading.
_FAILURES = frozenset(
    {"err", "error", "fail", "failed", "fault", "invalid", "bad", "timeout", "no data", "saturated"}
    | {"ol", "ovf", "ovrflw", "over", "overflow", "overload", "overrange", "under", "underflow", "underrange"}
)
# Rarer patterns than these are stray lines, not tables.
_MOST_PATTERNS = 30
_MOST_FOOTER_ROWS = 8


class Page(NamedTuple):
    """Lines as one delimiter reads them, with what is known of the table sought."""

    texts: list[str]
    patterns: list[str]
    delimiter: str
    wanted: frozenset[str]  # names of columns, folded
    breaks: frozenset[str]  # the roles of lines that always end a table

    def cells(self, index: int) -> list[str]:
        return split(self.texts[index], self.delimiter)

    def label(self, index: int) -> str:
        return next((cell for cell in self.cells(index) if cell), "")

    def role(self, index: int, seed: str) -> str:
        found = _pattern_role(self.patterns[index], seed)
        return GAPS if found == WORDS and self._is_failed_reading(index, seed) else found

    def readings(self, index: int, seed: str) -> list[str]:
        """Return the folded cells in the columns that hold numbers; none if the line is no whole row."""
        cells = self.cells(index)
        return [folded(cells[column]) for column in numeric_columns(seed) if len(cells) == len(seed)]

    def _is_failed_reading(self, index: int, seed: str) -> bool:
        readings = self.readings(index, seed)
        words = set(readings) - MISSING_WORDS
        is_header = (index == 0 and len(readings) == 1) or not self.wanted.isdisjoint(words)  # "error"
        return bool(words) and words <= _FAILURES and not is_header


class Block(NamedTuple):
    rows: list[int]  # indices of lines
    seed: str  # the commonest pattern
    ceiling: int  # the first line that may belong to its header


def folded(name: str) -> str:
    return " ".join(name.casefold().split())


@lru_cache(maxsize=256)
def numeric_columns(seed: str) -> tuple[int, ...]:
    number = NUMBER if NUMBER in seed else TYPO
    return tuple(column for column, kind in enumerate(seed) if kind == number)


@lru_cache(maxsize=4096)
def _pattern_role(pattern: str, seed: str) -> str:
    if pattern in (BLANK, COMMENT):
        return pattern
    kinds = {pattern[column] for column in numeric_columns(seed) if column < len(pattern)}
    if NUMBER in kinds:
        return MIXED if TEXT in kinds else DATA
    if kinds & {TEXT, CODE}:
        return WORDS
    if TYPO in kinds or NUMBER in pattern:
        return DATA
    return GAPS if MISSING in kinds or (kinds and EMPTY not in pattern[:1] and TEXT in seed[:1]) else WORDS


def find_blocks(page: Page) -> list[Block]:
    """Return the blocks in the order of the file. The commonest patterns claim their lines first."""
    counts = Counter(page.patterns)
    weights = {seed: count * (seed.count(NUMBER) or 0.1 * seed.count(TYPO)) for seed, count in counts.items()}
    seeds = sorted((seed for seed in weights if weights[seed]), key=lambda seed: -weights[seed])
    blocks: list[Block] = []
    for seed in seeds[:_MOST_PATTERNS]:
        starts = [0, *(block.rows[-1] + 1 for block in blocks)]
        stops = [*(block.rows[0] for block in blocks), len(page.patterns)]
        for start, stop in zip(starts, stops, strict=True):
            if seed in page.patterns[start:stop]:
                blocks.extend(_Scan(page, seed, start, stop).blocks())
        blocks.sort()
    return blocks


class _Scan:
    """One pass over a stretch of lines, for the tables that have the pattern `seed`."""

    def __init__(self, page: Page, seed: str, start: int, stop: int) -> None:
        self._page, self._seed, self._start, self._stop = page, seed, start, stop

    def _role(self, index: int) -> str:
        return self._page.role(index, self._seed)

    def blocks(self) -> Iterator[Block]:
        patterns = self._page.patterns
        data = {
            pattern
            for pattern in set(patterns[self._start : self._stop])
            if _pattern_role(pattern, self._seed) == DATA
        }
        rows: list[int] = []
        seen: set[str] = set()
        ceiling = self._start
        for index in range(self._start, self._stop):
            if patterns[index] not in data:
                continue
            if rows and index > rows[-1] + 1:
                gap = range(rows[-1] + 1, index)
                if self._ends_table(gap, rows, seen):
                    if self._seed in seen:
                        yield Block(self._with_end(rows, index), self._seed, ceiling)
                    rows, seen, ceiling = [], set(), rows[-1] + 1
                else:
                    rows.extend(line for line in gap if self._is_stray_row(line, rows[0]))
            rows.append(index)
            seen.add(patterns[index])
        if self._seed in seen:
            yield Block(self._with_end(rows, self._stop), self._seed, ceiling)

    def _is_stray_row(self, index: int, first_row: int) -> bool:
        return self._role(index) not in (BLANK, COMMENT) and not self._repeats_header(index, first_row)

    def _repeats_header(self, index: int, first_row: int) -> bool:
        above = self._page.texts[max(first_row - 3, 0) : first_row]
        return self._role(index) == WORDS and self._page.texts[index] in above

    def _ends_table(self, gap: range, rows: list[int], seen: set[str]) -> bool:
        roles = [self._role(index) for index in gap]
        if self._page.breaks.intersection(roles):
            return True
        following = [pattern for pattern in self._page.patterns[gap.stop : gap.stop + 3] if NUMBER in pattern]
        words = [index for index in gap if self._role(index) == WORDS]
        is_set_apart = BLANK in roles or COMMENT in roles
        if not words:
            is_heading = (BLANK in roles or self._seed not in seen) and any(
                map(self._is_commented_header, gap)
            )
            return is_heading or (is_set_apart and len(following) > 1 and _is_new_width(following, seen))
        if not is_set_apart and all(self._repeats_header(index, rows[0]) for index in words):
            return False
        text_lines = len(words) + roles.count(MIXED)
        if text_lines > 1 and (is_set_apart or len(rows) < text_lines):
            return True
        is_new_pattern = seen.isdisjoint(following) and (len(following) > 1 or _is_new_width(following, seen))
        headers = [index for index in words if self._could_be_header(index, following)]
        if headers:
            return is_set_apart or is_new_pattern or text_lines > 1 or self._names_wanted(headers[-1])
        return (
            is_new_pattern
            and len(following) > 1
            and (is_set_apart or self._is_other_layout(following[0], seen))
        )

    def _could_be_header(self, index: int, following: list[str]) -> bool:
        names = [name for name in self._page.cells(index) if name]
        needed = following[0].count(NUMBER) if following else 0
        return len(set(names)) >= max(needed - 1, 2) or self._names_wanted(index)

    def _is_commented_header(self, index: int) -> bool:
        if self._role(index) != COMMENT:
            return False
        names = split(self._page.texts[index].lstrip("#%!/; "), self._page.delimiter)
        return len(names) == len(self._seed) and len(self._page.wanted.intersection(map(folded, names))) > 1

    def _names_wanted(self, index: int) -> bool:
        return not self._page.wanted.isdisjoint(map(folded, self._page.cells(index)))

    def _is_other_layout(self, pattern: str, seen: set[str]) -> bool:
        return pattern.count(NUMBER) > max(other.count(NUMBER) for other in seen)

    def _with_end(self, rows: list[int], stop: int) -> list[int]:
        """Add the damaged rows that follow the last good one, or take off a closing row of totals."""
        labels = [self._page.label(row).lower() for row in rows[-_MOST_FOOTER_ROWS:]]
        for position in range(max(len(rows) - _MOST_FOOTER_ROWS, 2), len(rows)):
            if self._is_footer(rows, position, labels[position - len(rows) :]):
                return rows[:position]
        for index in range(rows[-1] + 1, stop):
            if self._is_last_row(index, index == rows[-1] + 1):
                rows.append(index)
            elif self._role(index) not in (BLANK, COMMENT):
                break
        return rows

    def _is_footer(self, rows: list[int], position: int, labels: list[str]) -> bool:
        index = rows[position]
        if self._page.patterns[index] == NUMBER != self._seed:  # a count or a date on its own
            return position == len(rows) - 1 and index > rows[position - 1] + 1
        return _is_summary(labels, index > rows[position - 1] + 1) and all(
            self._page.label(row).lower() != labels[0] for row in rows[:position][-1000:]
        )

    def _is_last_row(self, index: int, is_adjacent: bool) -> bool:
        pattern, role = self._page.patterns[index], self._role(index)
        if role == WORDS:  # no footer has the same word in every column
            words = self._page.readings(index, self._seed)
            is_repeated = len(words) > 1 and len(set(words)) == 1 and words[0] != ""
            return is_adjacent and is_repeated and not re.fullmatch(_STATISTICS, words[0])
        if role != MIXED:
            return role == GAPS and (is_adjacent or MISSING in pattern)
        if self._page.delimiter.startswith(" ") and len(pattern) != len(self._seed):
            return pattern.startswith(NUMBER * 2)
        if pattern[numeric_columns(self._seed)[0]] != TEXT:
            return True
        is_like_rows = len(pattern) == len(self._seed) and pattern.count(NUMBER) > 1
        return (is_adjacent or is_like_rows) and not re.fullmatch(
            _STATISTICS, self._page.label(index).lower()
        )


def _is_summary(labels: list[str], is_set_apart: bool) -> bool:
    """Say whether closing rows with these labels are totals and statistics of the rows above."""
    if not labels[0][:1].isalpha():
        return False
    if re.fullmatch(rf"(?:{_TOTALS}):?", labels[0]):
        return True
    # Right below the rows, a lone SD may be a place, and min and max the controls of an assay.
    is_evident = is_set_apart or (len(set(labels)) > 1 and not set(labels) <= {"min", "max"})
    return is_evident and all(re.fullmatch(_SUMMARIES, label) for label in labels)


def _is_new_width(following: list[str], seen: set[str]) -> bool:
    """Both must differ: remarks lengthen a row, and missing values move its last number."""
    is_new_length = set(map(len, following)).isdisjoint(map(len, seen))
    return is_new_length and {row.rfind(NUMBER) for row in following}.isdisjoint(
        row.rfind(NUMBER) for row in seen
    )
