"""Notes on the tables as they were read."""

from collections.abc import Iterator, Sequence
from typing import Any

from mcfit.analysis.notes import config_lines
from mcfit.errors import counted, listing
from mcfit.model.load import Reading
from mcfit.records import Note


def rows_skipped(reading: Reading) -> Iterator[Note]:
    if skipped := reading.skipped.tolist():
        rows = counted(len(skipped), "row")
        message = (
            f"Skipped {rows} of {reading.table.source} with a missing value (line{'s' * (len(skipped) > 1)} "
            f"{listing(skipped)})."
        )
        yield Note(kind="rows_skipped", message=message)


def similar_labels(reading: Reading) -> Iterator[Note]:
    for column in dict.fromkeys(reading.labels):
        spellings: dict[str, list[str]] = {}
        for label in dict.fromkeys(reading.table.labels(column).tolist()):
            spellings.setdefault("".join(label.casefold().split()), []).append(f'"{label}"')
        if alike := [" and ".join(labels) for labels in spellings.values() if len(labels) > 1]:
            more = f", as do {len(alike) - 1:,} more" * (len(alike) > 1)
            message = (
                f'In column "{column}" of {reading.table.source}, {alike[0]} differ only in letter case or '
                f"spacing{more}. They are taken as different labels. If they are one, spell them alike."
            )
            yield Note(kind="similar_labels", message=message)


def unused_errors(reading: Reading) -> Iterator[Note]:
    bars = reading.unused_errors
    if bars and (columns := bars.columns or bars.doubtful):
        names = listing([f'"{column}"' for column in columns])
        message = (
            f"{reading.table.source} seems to give errors in {names}, but the config gives no noise, so one "
            "noise level was fitted."
        )
        changes: dict[str, Any] = {"noise": bars.noise}
        if bars.where:
            changes["data"] = {"where": bars.where}
        # Errors in x can explain all the scatter, and then 1 / sigma would be improper.
        priors = {bars.scale: "positive" if bars.x_errors else "jeffreys"} if bars.scale else {}
        advice = f" To use them, add:{config_lines(reading.dataset, changes, priors)}" if bars.columns else ""
        yield Note(kind="unused_errors", message=message + advice)


FINDERS = [rows_skipped, similar_labels, unused_errors]


def data_notes(readings: Sequence[Reading]) -> list[Note]:
    return [note for reading in readings for find in FINDERS for note in find(reading)]
