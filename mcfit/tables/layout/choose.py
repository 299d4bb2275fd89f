"""Choose the delimiter and the table, and say what that leaves out."""

import re
from bisect import bisect_right
from collections import Counter

from mcfit.config.settings import DataSource
from mcfit.tables.layout.delimiters import SPACES, possible_delimiters, split_lines
from mcfit.tables.layout.header import ROW, Header, begins_with_a_word, role
from mcfit.tables.layout.page import COMMENT, EMPTY, FAULTY, Page, Search, patterns_of
from mcfit.tables.layout.rows import Candidate, find_tables
from mcfit.tables.table import folded


def choose_delimiter(sample: str, search: Search, source: DataSource) -> str:
    """Take the one that shows the most wanted names, and then the most rows with no faulty cell."""
    texts, numbers = split_lines(sample)
    search = search._replace(start=1, lines=None, markers=())

    def quality(delimiter: str) -> tuple[int, float]:
        page = Page(texts, numbers, patterns_of(texts, delimiter), delimiter, search)
        table, _ = choose_table(page)
        if table is None or (table.width == 1 and delimiter != SPACES):
            return 0, 0
        if search.has_keys and table.usual == FAULTY:
            return table.matches, len(table.rows) + 1
        if delimiter == "," and _has_decimal_commas(page, table, source.decimal):
            return table.matches, 0  # if the names fit another delimiter too
        # Several tabs in a row may only be there to line the columns up.
        gaps = delimiter == "\t" and not table.header and EMPTY in table.usual.rstrip(EMPTY)
        counts = Counter(page.patterns[index] for index in table.rows)
        is_spaced = delimiter.startswith(" ")  # where a row with another number of cells is split wrongly
        whole = [each for each in counts if len(each) == len(table.usual) or not is_spaced]
        rows = (each for each in whole if not begins_with_a_word(each, table.usual))
        doubts = {each: each.count(FAULTY) + gaps + (role(each, table.usual) != ROW) for each in rows}
        return table.matches, sum(counts[each] / (1 + doubts[each]) for each in doubts)

    delimiters = possible_delimiters(sample, source.delimiter, source.decimal)
    return max(delimiters, key=quality) if len(delimiters) > 1 else delimiters[0]


def _has_decimal_commas(page: Page, table: Candidate, decimal: str | None) -> bool:
    """Say whether the rows have commas as in "1,5", never "1, 5", and the user or the header says so too."""
    is_hinted = "," not in page.texts[table.lines[0]] if table.matches else decimal == ","
    rows = "\n".join(page.texts[index] for index in table.rows)
    return is_hinted and bool(re.search(r"\d,\d", rows)) and not re.search(r'\d, |",', rows)


def choose_table(page: Page) -> tuple[Candidate | None, list[Candidate]]:
    """Return the first table with the most wanted names or else the longest, and all the tables."""
    search = page.search
    if search.has_keys and (table := _under_keys(page)):
        return table, [table]
    tables = find_tables(page)

    def rank(table: Candidate) -> tuple[int, bool, bool, int]:
        is_wide_enough = table.width > max(search.positions, default=0)
        size = 0 if table.matches else page.size(table.rows)
        return table.matches, is_wide_enough, not table.is_settings, size

    marked = marked_tables(page, tables)
    return marked[0] if marked else max(tables, key=rank, default=None), tables


def _under_keys(page: Page) -> Candidate | None:
    """A table to join is all that stands below the names of its keys. A line too many there does no harm."""
    for index in range(min(len(page.texts), 100)):
        names = page.cells(index)
        if len(names) > 1 and page.search.wanted <= set(map(folded, names)):
            below = (at for at in page.filled(index + 1, len(page.texts)) if page.patterns[at] != COMMENT)
            rows = [at for at in below if page.texts[at] != page.texts[index]]
            return Candidate(Header(index, names, len(page.search.wanted)), rows, FAULTY) if rows else None
    return None


def marked_tables(page: Page, tables: list[Candidate]) -> list[Candidate]:
    """Return the first table below each line that holds the text of `after`."""
    tables = [table for table in tables if not table.is_settings or (table.matches and len(table.rows) > 1)]
    ends = [page.numbers[table.rows[-1]] for table in tables]
    positions = dict.fromkeys(bisect_right(ends, marker - 1) for marker in page.search.markers)
    return [tables[position] for position in positions if position < len(tables)]


def describe_layout(page: Page, table: Candidate, tables: list[Candidate]) -> str:
    """Say where the header is, and all that was left out."""
    patterns, rows, (top, bottom) = page.patterns, table.rows, table.lines
    others = [each.rows[0] for each in tables if not each.is_settings]

    def filled(first: int, stop: int) -> list[int]:
        return [index for index in page.filled(first, stop) if page.numbers[index] >= page.search.start]

    between = filled(top + 1, rows[0])
    inside = sorted(set(filled(rows[0], bottom)).difference(rows)) if len(rows) <= bottom - rows[0] else []
    # Labels such as #1 make comments of the first rows.
    comments = [at for at in between if re.match(r"\s*#\d", page.texts[at])]
    comments += [index for index in inside if patterns[index] == COMMENT]
    repeats = [index for index in inside if patterns[index] != COMMENT]
    above = "an earlier table" if any(at < top for at in others) else "title"
    below = "a further table" if any(at > bottom for at in others) else "footer"
    parts = {
        above: filled(0, top),
        "units": [index for index in between if patterns[index] != COMMENT],
        f"{len(comments):,} comment{'s' * (len(comments) > 1)}": comments,
        f"{len(repeats):,} repeated header{'s' * (len(repeats) > 1)}": repeats,
        below: filled(bottom + 1, len(patterns)),
    }
    left_out = [f"{what} on {page.where(indices)}" for what, indices in parts.items() if indices]
    header = f"header on {page.where([top])}" if table.header else "no header"
    return f"{header}; left out: {', '.join(left_out)}" if left_out else header
