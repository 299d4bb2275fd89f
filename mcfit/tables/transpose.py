"""Turn a table whose variables run along the lines."""

from itertools import groupby, zip_longest

from mcfit.tables.layout.blocks import folded
from mcfit.tables.layout.choose import Request, delimiter_name, possible_delimiters
from mcfit.tables.layout.dialect import BLANK, COMMENT, Lines, join_cells, patterns_of, shapes_of, split
from mcfit.tables.layout.kinds import EMPTY, NUMBER, TYPO


def transpose(lines: Lines, request: Request) -> tuple[Lines, str]:
    """Return the table's columns as tab-separated records, and a phrase for what was turned."""
    shapes = shapes_of(lines.texts)
    delimiters = possible_delimiters("\n".join(lines.texts), request)
    readings = {delimiter: patterns_of(shapes, delimiter) for delimiter in delimiters}
    delimiter = max(
        readings, key=lambda each: sum(2 * row.count(NUMBER) - row.count(TYPO) for row in readings[each])
    )
    patterns = readings[delimiter]

    def rank(run: list[int]) -> tuple[int, int]:
        matches = len(
            request.wanted.intersection(folded(split(lines.texts[index], delimiter)[0]) for index in run)
        )
        numbers = sum(patterns[index].count(NUMBER) for index in run)
        return matches, min(numbers, 3) if matches or request.breaks else numbers  # of equals, the first

    run = max(_runs(patterns), key=rank, default=[])
    if not run:
        return Lines([], []), ""
    rows = [split(lines.texts[index], delimiter) for index in run]
    if delimiter.startswith(" "):
        for index, row in zip(run, rows, strict=True):
            if len(row) != len(rows[0]):
                problem = (
                    f"there are {len(row)} cells here but {len(rows[0])} above. Write NA for a missing value."
                )
                raise request.error(lines.numbers[index], problem)
    texts = [join_cells(column) for column in zip_longest(*rows, fillvalue="")]
    phrase = f"{request.unit}s {lines.numbers[run[0]]}-{lines.numbers[run[-1]]} transposed"
    return Lines(
        texts, range(1, len(texts) + 1)
    ), phrase if request.delimiter else f"{delimiter_name(delimiter)}, {phrase}"


def _runs(patterns: list[str]) -> list[list[int]]:
    """Return the runs of lines between blank lines and titles."""
    indices = [index for index, pattern in enumerate(patterns) if pattern != COMMENT]
    runs = groupby(indices, key=lambda index: len(patterns[index].replace(EMPTY, BLANK)) > 1)
    return [list(run) for is_table, run in runs if is_table]
