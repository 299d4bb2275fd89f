"""Choose the delimiter and the table, check its rows, and say what was found."""

import re
from collections import Counter
from typing import NamedTuple

from mcfit.errors import InputError
from mcfit.limits import MAX_COLUMNS, MAX_LINE_CHARACTERS
from mcfit.tables.cells import evident_decimal
from mcfit.tables.layout.blocks import WORDS, Block, Page, find_blocks, folded, numeric_columns
from mcfit.tables.layout.dialect import (
    BLANK,
    COMMENT,
    DELIMITER_NAMES,
    SPACES,
    WIDE_SPACES,
    Lines,
    patterns_of,
    shapes_of,
)
from mcfit.tables.layout.header import Header, find_header, lines_above
from mcfit.tables.layout.kinds import EMPTY, NUMBER, TYPO

# The delimiter is chosen from this many lines, which is longer than instruments' preambles.
_SAMPLE_LINES = 3000
_SAMPLE_CHARACTERS = 300_000


class Request(NamedTuple):
    """What is known of the table before looking for it."""

    name: str  # of the file, for messages
    unit: str = "line"  # what messages call a record
    wanted: frozenset[str] = frozenset()
    least_columns: int = 0
    delimiter: str | None = None
    breaks: frozenset[str] = frozenset()  # set by `after`, which also asks for the first table

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.name}, {self.unit} {line}: {problem}")


class Layout(NamedTuple):
    page: Page
    block: Block
    header: Header | None
    rows: list[int]

    @property
    def matches(self) -> int:
        return self.header.matches if self.header else 0

    @property
    def width(self) -> int:
        return max(len(self.header.names) if self.header else 0, len(self.block.seed))


def find_layout(lines: Lines, request: Request) -> Layout | None:
    if max(map(len, lines.texts), default=0) > MAX_LINE_CHARACTERS:
        raise too_wide(request)
    shapes = shapes_of(lines.texts)

    def layout(delimiter: str, count: int) -> Layout | None:
        patterns = patterns_of(shapes[:count], delimiter)
        return _best_table(
            Page(lines.texts[:count], patterns, delimiter, request.wanted, request.breaks), request
        )

    count = _sample_size(lines.texts)
    delimiters = possible_delimiters("\n".join(lines.texts[:count]), request)
    layouts = {delimiter: found for delimiter in delimiters if (found := layout(delimiter, count))}
    if "\t" in layouts and _is_regular(layouts["\t"]):
        layouts.pop(SPACES, None)  # which would also split cells such as "run 1"
    best = max(layouts.values(), key=_quality, default=None)
    if count < len(shapes):
        best = layout(best.page.delimiter if best else delimiters[0], len(shapes))
    if best and best.width > MAX_COLUMNS:
        raise too_wide(request)
    return best


def too_wide(request: Request) -> InputError:
    return InputError(
        f"{request.name} has lines too long for the limit of {MAX_COLUMNS:,} columns. "
        'If each line is one variable, set "transpose: true" under "data".'
    )


def _sample_size(texts: list[str]) -> int:
    characters = 0
    for count, text in enumerate(texts[:_SAMPLE_LINES], 1):
        characters += len(text)
        if characters > _SAMPLE_CHARACTERS and count >= 10:
            return count
    return _SAMPLE_LINES


def possible_delimiters(sample: str, request: Request) -> list[str]:
    if request.delimiter:
        return [request.delimiter]
    # Spaces also stand for a single column.
    return [delimiter for delimiter in DELIMITER_NAMES if delimiter in sample or delimiter == SPACES]


def _is_regular(layout: Layout) -> bool:
    widths = {len(layout.page.patterns[index]) for index in layout.rows}
    return widths == {layout.width} != {1} and (layout.header is not None or EMPTY not in layout.block.seed)


def _quality(layout: Layout) -> tuple[int, bool, int, bool]:
    """A wrong delimiter leaves few numbers, and cells such as "25;1" that are nearly numbers."""
    patterns = Counter(layout.page.patterns[index] for index in layout.rows)
    numbers = sum(
        count * (2 * pattern.count(NUMBER) - pattern.count(TYPO)) for pattern, count in patterns.items()
    )
    is_sound = _first_misfit(layout) is None
    is_spaced = layout.page.delimiter in (SPACES, WIDE_SPACES)
    return layout.matches, is_sound or not is_spaced, numbers, is_sound and not is_spaced


def _best_table(page: Page, request: Request) -> Layout | None:
    layouts: list[Layout] = []
    for block in find_blocks(page):
        layout = Layout(page, block, *find_header(page, block))
        if layouts and _continues(layouts[-1], layout):
            start = layouts.pop()
            if start.header is None or start.header != layout.header:
                layout = layout._replace(header=start.header, rows=start.rows + block.rows)
        layouts.append(layout)

    def is_more_than_settings(layout: Layout) -> bool:
        return len(layout.rows) > 1 and (layout.matches > 0 or len(numeric_columns(layout.block.seed)) > 1)

    def rank(layout: Layout) -> tuple[int, bool, bool, int]:
        size = 0 if layout.matches else len(layout.rows)  # of tables with the right names, the first
        return layout.matches, layout.width >= request.least_columns, is_more_than_settings(layout), size

    first = next(filter(is_more_than_settings, layouts), None) if request.breaks else None
    return first or max(layouts, key=rank, default=None)


def _continues(first: Layout, second: Layout) -> bool:
    """Labels that begin as text and go on as numbers make two blocks of one table."""
    patterns, seed = first.page.patterns, first.block.seed
    is_adjacent = set(patterns[first.rows[-1] + 1 : second.block.rows[0]]) <= {BLANK, COMMENT}
    # Had the first been the commoner, it would have taken in what belongs to it.
    is_rarer = len(first.block.rows) * seed.count(NUMBER) <= len(second.rows) * second.block.seed.count(
        NUMBER
    )
    if not (is_adjacent and is_rarer) or second.matches > first.matches:
        return False
    is_like_rows = len(seed) == len(second.block.seed) and (seed.count(NUMBER) > 1 or seed[0] == NUMBER)
    return first.matches > 0 or (is_like_rows and (len(first.rows) > 1 or first.header is not None))


def check_rows(layout: Layout, lines: Lines, request: Request) -> None:
    """Refuse a table in which cells may have slipped into the wrong columns."""
    page = layout.page
    if not layout.matches and request.wanted:
        for above in lines_above(page, layout.block)[:2]:
            if request.wanted <= set(re.findall(r"\w+", folded(page.texts[above]))):
                raise request.error(lines.numbers[above], _header_misfit(layout, above))
    index = _first_misfit(layout)
    if index is not None:
        raise request.error(
            lines.numbers[index],
            f'"{page.texts[index].strip()[:80]}" has {len(page.patterns[index])} cells, but the table has '
            f"{len(column_headers(layout))} columns. Look for a stray or missing separator; "
            "write NA for a missing value, and put quotes around text that holds the separator.",
        )


def _header_misfit(layout: Layout, index: int) -> str:
    page = layout.page
    advice = 'Give each column one name, or pick columns by position with "columns" under "data".'
    if page.delimiter == ",":
        advice += " Numbers with commas in them need quotes, or another delimiter."
    return (
        f'the header "{page.texts[index].strip()[:80]}" does not fit the rows below it, which have '
        f"{len(layout.block.seed)} cells separated by {delimiter_name(page.delimiter)}. {advice}"
    )


def _first_misfit(layout: Layout) -> int | None:
    patterns = layout.page.patterns
    counts = Counter([patterns[index] for index in layout.rows])
    misfits = {pattern for pattern in counts if _is_pushed_along(pattern, layout)}
    short = [pattern for pattern in counts if 1 < len(pattern) <= numeric_columns(layout.block.seed)[-1]]
    # Some programs leave off empty last cells, but a lone short row has more likely lost a separator.
    # Between spaces, nothing shows which cell is missing.
    if layout.page.delimiter in (SPACES, WIDE_SPACES) or sum(counts[pattern] for pattern in short) == 1:
        misfits.update(short)
    return next(index for index in layout.rows if patterns[index] in misfits) if misfits else None


def _is_pushed_along(pattern: str, layout: Layout) -> bool:
    """Remarks may spill over at the end of a row; a number there comes from a stray separator."""
    width, seed = layout.width, layout.block.seed
    if len(pattern) <= width:
        is_unnamed = layout.header is not None and not any(layout.header.names[width - 1 :])
        return is_unnamed and seed.endswith(NUMBER + EMPTY) and pattern[width - 1 :] == NUMBER
    return pattern[width] in (NUMBER, TYPO) or (pattern[width - 1] == NUMBER != seed[width - 1 : width])


def column_headers(layout: Layout, least: int = 0) -> list[str]:
    """Return each column's header, or "". A delimiter at the end of every line makes no column."""
    headers = [*(layout.header.names if layout.header else []), *[""] * layout.width][: layout.width]
    while len(headers) > max(len(layout.block.seed.rstrip(EMPTY)), least) and not headers[-1]:
        headers.pop()
    return headers


def usual_decimal(layout: Layout) -> str | None:
    """Return the decimal mark of the table at large, if it has commas that raise the question."""
    sample = layout.rows[:: len(layout.rows) // 200 + 1]
    clue = '"' if layout.page.delimiter == "," else ","  # without it, no cell holds a comma
    if not any(clue in layout.page.texts[index] for index in sample):
        return None
    cells = [cell for index in sample for cell in layout.page.cells(index)[:100]]
    return evident_decimal(cells) if any("," in cell for cell in cells) else None


def delimiter_name(delimiter: str) -> str:
    return DELIMITER_NAMES.get(delimiter, f'"{delimiter}"')


def describe(layout: Layout, lines: Lines, unit: str) -> tuple[str, list[str]]:
    """Return where the header is, and phrases for all that was left out."""
    patterns, rows = layout.page.patterns, layout.rows
    top = layout.header.line if layout.header else rows[0]

    def filled(start: int, stop: int) -> list[int]:
        return [index for index in range(start, stop) if patterns[index] != BLANK]

    def span(indices: list[int]) -> str:
        first, last = lines.numbers[indices[0]], lines.numbers[indices[-1]]
        return f"{unit} {first}" if first == last else f"{unit}s {first}-{last}"

    def holds_table(indices: list[int]) -> bool:
        return (
            sum(
                patterns[index].count(NUMBER) >= min(2, layout.block.seed.count(NUMBER)) > 0
                for index in indices
            )
            > 1
        )

    left_out = []
    if above := filled(0, top):
        left_out.append(f"{'an earlier table' if holds_table(above) else 'title'} on {span(above)}")
    between = filled(top + 1, rows[0])
    if units := [index for index in between if patterns[index] != COMMENT]:
        left_out.append(f"units on {span(units)}")
    # Labels such as #1 make comments of the first rows.
    if hidden := [index for index in between if re.match(r"\s*#\d", lines.texts[index])]:
        left_out.append(f"{len(hidden):,} comment{'s' * (len(hidden) > 1)} on {span(hidden)}")
    if len(rows) <= rows[-1] - rows[0] and (
        inside := sorted(set(filled(rows[0], rows[-1])).difference(rows))
    ):
        what = "comment" if all(patterns[index] == COMMENT for index in inside) else "repeated header"
        left_out.append(f"{len(inside):,} {what}{'s' * (len(inside) > 1)} on {span(inside)}")
    if below := filled(rows[-1] + 1, len(patterns)):
        left_out.append(f"{'a further table' if holds_table(below) else 'footer'} on {span(below)}")
    return f"header on {span([top])}" if layout.header else "no header", left_out


def breaks_after(line: str) -> frozenset[str]:
    """A file that `after` picks from has sections, each begun by a line like this one."""
    return frozenset([WORDS, COMMENT] if patterns_of([line], SPACES) == [COMMENT] else [WORDS])
