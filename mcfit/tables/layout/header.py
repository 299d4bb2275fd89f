"""Find the line that names a block's columns."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mcfit.tables.layout.blocks import DATA, GAPS, MIXED, WORDS, Block, Page, folded, numeric_columns
from mcfit.tables.layout.dialect import BLANK, COMMENT, SPACES, WIDE_SPACES, split
from mcfit.tables.layout.kinds import EMPTY, NUMBER, TEXT, kind

# How far above the first row a header is looked for.
_REACH = 40
_UNIT = (
    r"[(\[].*[)\]]|[-%1]?|°.?|a\.?u\.?|.*[/^].*|deg\w*|sec\w*|min|hours?|days?|counts|cps|volts?|pp[mb]|units?"
    r"|[fpnuµμmckMG]?(?:[smghlLVAWKNJMTFC]|Hz|Pa|eV|mol|rad|bar|[oO]hms?|Ω|dB)"
)


class Header(NamedTuple):
    line: int  # an index into the page
    names: list[str]
    matches: int  # how many of the wanted names it has


def find_header(page: Page, block: Block) -> tuple[Header | None, list[int]]:
    """Return the header, and the block's rows, which now begin right below it."""
    candidates = list(_candidates(page, block))
    header = max(candidates, key=lambda header: header.matches, default=None)  # of equals, the nearest
    if header is None or not header.matches:
        header = _likeliest(page, block, candidates)
    if header is None:
        return None, _rows_without_header(page, block)
    between = range(header.line + 1, block.rows[0])
    rows = [index for index in between if _is_first_row(page, block, index)] + block.rows
    return header, rows[1:] if rows[0] == header.line else rows


def lines_above(page: Page, block: Block) -> list[int]:
    """Return the lines that could be a header, nearest first."""
    lines = range(block.rows[0] - 1, max(block.ceiling, block.rows[0] - _REACH) - 1, -1)
    above, has_passed_words = [], False
    for index in (index for index in lines if page.patterns[index] != BLANK):
        above.append(index)
        line_role = page.role(index, block.seed)
        if has_passed_words and line_role == MIXED:  # what lies above this belongs to other rows
            break
        has_passed_words |= line_role == WORDS
    return above


def _candidates(page: Page, block: Block) -> Iterator[Header]:
    widths = {len(page.patterns[index]) for index in block.rows[:1000]}
    for index in lines_above(page, block):
        headers = [
            _header(page, index, names)
            for names in _spellings(page, block, index)
            if _fits(page, block, names, widths)
        ]
        if headers:
            yield max(headers, key=lambda header: header.matches)
    # Numbers may be names too, such as wavelengths, but only if they are asked for.
    first = page.cells(block.rows[0])
    names = {folded(first[column]) for column in numeric_columns(block.seed) if column < len(first)}
    if names & page.wanted and len(block.rows) > 1:
        yield _header(page, block.rows[0], first)


def _header(page: Page, index: int, names: list[str]) -> Header:
    return Header(index, names, len(page.wanted.intersection(map(folded, names))))


def _spellings(page: Page, block: Block, index: int) -> Iterator[list[str]]:
    """Yield the ways to split a line into names, likeliest first."""
    text = page.texts[index]
    if page.patterns[index] == COMMENT:
        bare = re.sub(r"^\s*[#%!/;]+ *", "", text)
        for names in (bare, bare.lstrip("\t"), bare.partition(":")[2], text):  # "# Columns: x y"
            for delimiter in dict.fromkeys([page.delimiter, ",", SPACES]):
                if delimiter == page.delimiter or len(split(names, delimiter)) == len(block.seed):
                    yield from _splittings(names, delimiter)
        return
    yield from _splittings(text, page.delimiter)
    if block.seed[0] == TEXT or page.texts[block.rows[0]].startswith('"'):
        names_after_first = ["", *page.cells(index)]  # R gives its column of row names no header
        if len(names_after_first) == len(block.seed):
            yield names_after_first


def _splittings(text: str, delimiter: str) -> Iterator[list[str]]:
    if delimiter != SPACES:
        yield split(text, delimiter)
        return
    words = split(text, SPACES)
    if not any(word.endswith(",") for word in words):
        # A unit in brackets belongs to the name before it.
        has_units = re.search(r"\w [(\[]", text) and '"' not in text
        yield re.findall(r"\S+(?: (?:\([^()]*\)|\[[^][]*\]))?", text) if has_units else words
    yield split(text, WIDE_SPACES)


def _fits(page: Page, block: Block, names: list[str], widths: set[int]) -> bool:
    if not any(re.search(r"\w", name) for name in names):
        return False
    if page.delimiter.startswith(" "):
        return len(names) in widths and len(names) > numeric_columns(block.seed)[-1]
    # Numbers past an empty column are a table or settings on the side.
    return (
        NUMBER not in block.seed[len(names) :].partition(EMPTY)[0]
        and len(names) > numeric_columns(block.seed)[0]
    )


def _likeliest(page: Page, block: Block, candidates: list[Header]) -> Header | None:
    """With no wanted name to go by, take the nearest line that names the numeric columns."""
    columns = numeric_columns(block.seed)
    nearest = lines_above(page, block)[:4]
    full = [
        header
        for header in candidates
        if header.line in nearest
        and _is_full(header.names, columns)
        and not _is_damaged_row(page, block, header.line)
    ]
    if not full or (page.patterns[full[0].line] == COMMENT and full[0].line != nearest[0]):
        return None
    header = full[0]
    is_mixed = page.role(header.line, block.seed) == MIXED
    if len(full) > 1 and full[1].line >= header.line - 2:
        above = full[1]
        is_top = above.line == 0 and page.role(0, block.seed) == WORDS
        if _is_units(header.names) or (is_mixed and is_top):
            return above
    return header


def _is_full(names: list[str], columns: tuple[int, ...]) -> bool:
    unnamed = [column for column in columns if column >= len(names) or not names[column]]
    return unnamed in ([], [0]) or 2 * len(unnamed) < len(columns)  # an index often has no name


def _is_damaged_row(page: Page, block: Block, index: int) -> bool:
    """A header may hold numbers, as in "time,1,2", but does not begin with one."""
    pattern = page.patterns[index]
    is_mixed = page.role(index, block.seed) == MIXED and len(pattern) == len(block.seed)
    return page.role(index, block.seed) == GAPS or (
        is_mixed and pattern[numeric_columns(block.seed)[0]] != TEXT
    )


def _is_units(cells: list[str]) -> bool:
    return all(re.fullmatch(_UNIT, cell) for cell in cells)


def _is_first_row(page: Page, block: Block, index: int) -> bool:
    """Say whether a line between the header and the first good row is a damaged row."""
    if page.role(index, block.seed) not in (DATA, MIXED, GAPS):
        return False
    cells = page.cells(index)
    kinds = set(map(kind, cells))
    return not _is_units(cells) or (NUMBER in kinds and TEXT not in kinds)


def _rows_without_header(page: Page, block: Block) -> list[int]:
    rows = block.rows
    while len(rows) > 1 and page.patterns[rows[0]] == NUMBER != block.seed:  # a count or a date on its own
        rows = rows[1:]
    while rows[0] > block.ceiling and _is_damaged_row(page, block, rows[0] - 1):
        rows = [rows[0] - 1, *rows]
    return rows
