"""Notes on the tables as they were read."""

from collections.abc import Iterator, Sequence

from mcfit.errors import listing
from mcfit.formula.parser import quoted
from mcfit.model.load import Reading
from mcfit.records import Note


def rows_skipped(reading: Reading) -> Iterator[Note]:
    if skipped := reading.skipped.tolist():
        rows = "1 row" if len(skipped) == 1 else f"{len(skipped):,} rows"
        message = (
            f"Skipped {rows} of {reading.table.source} with a missing value (line{'s' * (len(skipped) > 1)} "
            f"{listing(skipped)})."
        )
        yield Note(kind="rows_skipped", message=message)


def unused_errors(reading: Reading) -> Iterator[Note]:
    if reading.unused_errors:
        column = reading.unused_errors[0]
        message = (
            f'Column "{column}" of {reading.table.source} looks like error bars, but the config gives no '
            f"noise, so one noise level was fitted. To use it, add:\nnoise: normal({quoted(column)})"
        )
        yield Note(kind="unused_errors", message=message)


FINDERS = [rows_skipped, unused_errors]


def data_notes(readings: Sequence[Reading]) -> list[Note]:
    return [note for reading in readings for find in FINDERS for note in find(reading)]
