"""Find the line that names the columns of some rows."""

import re
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from mcfit.tables.layout.delimiters import FRAMED, SPACES, WIDE_SPACES, split
from mcfit.tables.layout.page import ABSENT, BLANK, COMMENT, EMPTY, FAULTY, NUMBER, TEXT, Page
from mcfit.tables.table import folded

# The role of a line, by what it holds in the columns where the table's commonest pattern has numbers.
ROW = "row"  # numbers, some perhaps missing or faulty
MIXED = "mixed"  # numbers and words, or only a label: a damaged row, a setting or a header
WORDS = "words"

# How many lines of words may stand between a header and its rows.
_REACH = 40
_UNIT = (
    r"[(\[].*[)\]]|[-%1#]?|°.?|a\.?u\.?|.*[/^].*|deg\w*|sec\w*|min|hours?|days?|counts|cps|volts?|pp[mb]|units?"
    r"|[fpnuµμmckMG]?(?:[smghlLVAWKNJMTFC]|Hz|Pa|eV|mol|rad|bar|[oO]hms?|Ω|dB)"
)


class Header(NamedTuple):
    line: int  # an index into the page
    names: list[str]
    matches: int  # how many of the wanted names it has


@lru_cache(maxsize=256)
def numeric_columns(pattern: str) -> tuple[int, ...]:
    number = NUMBER if NUMBER in pattern else FAULTY
    return tuple(column for column, kind in enumerate(pattern) if kind == number)


@lru_cache(maxsize=4096)
def role(pattern: str, usual: str) -> str:
    if pattern in (BLANK, COMMENT):
        return pattern
    kinds = {pattern[column] for column in numeric_columns(usual) if column < len(pattern)}
    if TEXT in kinds:
        return MIXED if NUMBER in kinds else WORDS
    if kinds & {NUMBER, FAULTY, ABSENT} or (NUMBER in pattern and len(pattern) == len(usual)):
        return ROW
    return MIXED if NUMBER in pattern or (kinds and pattern[0] == usual[0] == TEXT) else WORDS


def begins_with_a_word(pattern: str, usual: str) -> bool:
    """A header, a setting or a total may hold numbers, as "time,1,2" does, but not in the first column."""
    first = numeric_columns(usual)[0]
    return pattern[first : first + 1] == TEXT


def find_header(page: Page, rows: list[int], usual: str, ceiling: int) -> tuple[Header | None, list[int]]:
    """Look no higher than `ceiling`. Return the header, and the rows, which now begin right below it."""
    above = _lines_above(page, rows[0], usual, ceiling)
    forms = {page.patterns[index] for index in rows[:1000]}
    candidates = {index: found for index in above if (found := _as_header(page, index, usual, forms))}
    # Numbers may be names too, such as wavelengths, if they are asked for or begin with an empty corner.
    own, columns = _header(page, rows[0], page.cells(rows[0])), numeric_columns(usual)
    asked = (0, *columns) if len(columns) > 2 else columns  # as in sample,0,10,20
    is_asked_for = any(folded(own.names[at]) in page.search.wanted for at in asked if at < len(own.names))
    header = max(candidates.values(), key=lambda each: each.matches, default=None)  # the nearest of equals
    if len(rows) > 1 and is_asked_for and own.matches > (header.matches if header else 0):
        return own, rows[1:]
    top = header.line if header and header.matches else None
    if top is None:
        top, header = _likeliest(page, rows[0], usual, above, candidates)
    has_corner = len(own.names) > 2 and [at for at in rows if page.patterns[at][0] == EMPTY] == rows[:1]
    if header is None and len(rows) > 2 and has_corner:
        return own, rows[1:]
    between = [index for index in reversed(above) if index > top and _is_row(page, index, usual)]
    rows = between + rows
    while header and rows[1:] and NUMBER not in page.patterns[rows[0]] and _is_units(page.cells(rows[0])):
        rows = rows[1:]
    return header, rows


def _lines_above(page: Page, top: int, usual: str, ceiling: int) -> list[int]:
    """Return the lines that could be a header, nearest first."""
    above, passed, has_passed_words = [], 0, False
    for index in range(top - 1, ceiling - 1, -1):
        if (line_role := role(page.patterns[index], usual)) != BLANK:
            above.append(index)
        passed += line_role in (WORDS, COMMENT)
        # Numbers above words belong to other rows, and so does what lies above them.
        if passed == _REACH or (has_passed_words and line_role in (MIXED, ROW)):
            break
        is_title = page.search.lines and len(page.patterns[index]) != len(usual)
        has_passed_words |= line_role == WORDS and not is_title
    return above


def _header(page: Page, index: int, names: list[str]) -> Header:
    return Header(index, names, len(page.search.wanted.intersection(map(folded, names))))


def _as_header(page: Page, index: int, usual: str, forms: set[str]) -> Header | None:
    """Return the split of a line that has a name for each column, and the most wanted names."""
    text, is_spaced = page.texts[index], page.delimiter.startswith(" ")
    is_comment = page.patterns[index] == COMMENT
    bare = re.sub(r"^\s*[#%!/;]+ *", "", text) if is_comment else text
    unlabelled, headers = re.sub(r"^[^:=]*[:=]|^[#~]\W*[A-Z]+ ", "", text), []  # "Columns: x y" or "#L x y"
    for spelling in dict.fromkeys([bare, bare.lstrip("\t"), unlabelled, text]):
        others = (",", FRAMED, SPACES, WIDE_SPACES) if is_comment or is_spaced else ()
        for delimiter in dict.fromkeys([page.delimiter, *others]):
            names = _names(spelling, delimiter)
            if is_spaced or delimiter != page.delimiter:
                fits = len(names) in map(len, forms) and len(names) > numeric_columns(usual)[-1]
                fits |= usual.rstrip(TEXT) == NUMBER * len(names)  # and then a remark
            else:  # numbers past an empty column are a table or settings on the side
                fits = NUMBER not in usual[len(names) :].partition(EMPTY)[0]
                fits |= usual[0] == EMPTY and any(form[0] == TEXT for form in forms)  # or before
                fits &= len(names) > numeric_columns(usual)[0]
            if not fits and len(names) == len(usual) - 1 and (usual[0] == TEXT or text[0] == '"'):
                names, fits = ["", *names], not is_comment  # R gives its column of row names no header
            header = _header(page, index, names)
            is_plain = is_comment or (spelling == text and delimiter in (page.delimiter, WIDE_SPACES))
            if fits and any(re.search(r"\w", name) for name in names) and (is_plain or header.matches):
                headers.append(header)
    return max(headers, key=lambda header: header.matches, default=None)


def _names(text: str, delimiter: str) -> list[str]:
    if delimiter != SPACES:
        return split(text, delimiter)
    if re.search(r"\w [(\[]", text) and '"' not in text:  # a unit in brackets belongs to the name before it
        return re.findall(r"\S+(?: (?:\([^()]*\)|\[[^][]*\]))?", text)
    words = split(text, SPACES)
    return [] if any(word.endswith(",") for word in words) else words


def _likeliest(
    page: Page, top: int, usual: str, above: list[int], candidates: dict[int, Header]
) -> tuple[int, Header | None]:
    """With no wanted name to go by, return the line below which the rows begin, and the nearest header."""
    patterns = page.patterns

    def is_damaged_row(index: int) -> bool:
        """A word stands for one of its numbers. A header has no like beside it, and a setting one number."""
        own = patterns[index]
        is_one_of_several = own.count(NUMBER) > 1 and patterns[max(index - 1, 0) : index + 2].count(own) > 1
        is_mixed = role(own, usual) == MIXED and len(own) == len(usual)
        return is_mixed and (is_one_of_several or not begins_with_a_word(own, usual))

    if damaged := list(takewhile(is_damaged_row, above)):
        top, above = damaged[-1], above[len(damaged) :]
    full = [candidates[at] for at in above[:4] if at in candidates and _is_full(candidates[at].names, usual)]
    if not full or (patterns[full[0].line] == COMMENT and full[0].line != above[0]):
        return top - 1, None
    header, *higher = full
    if higher and higher[0].line >= header.line - 2:
        is_first_row = [role(patterns[each.line], usual) for each in full[:2]] == [MIXED, WORDS]
        header = higher[0] if _is_units(header.names) or is_first_row else header
    return header.line, header


def _is_full(names: list[str], usual: str) -> bool:
    columns = numeric_columns(usual)
    unnamed = [column for column in columns if column >= len(names) or not names[column]]
    return unnamed in ([], [0]) or len(columns) - len(unnamed) > 1  # an index often has no name


def _is_units(cells: list[str]) -> bool:
    return all(re.fullmatch(_UNIT, cell) for cell in cells)


def _is_row(page: Page, index: int, usual: str) -> bool:
    """Say whether a line between the header and the first good row is a damaged row."""
    is_chosen = page.numbers[index] >= page.search.start
    line_role = role(page.patterns[index], usual)
    return is_chosen and (line_role == ROW or (line_role == MIXED and not _is_units(page.cells(index))))
