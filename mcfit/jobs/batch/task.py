"""Fitting one curve. This is what a worker runs."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple

from mcfit.chain.stored import StoredChain
from mcfit.errors import InputError, McfitError
from mcfit.jobs.batch.columns import find_column
from mcfit.jobs.batch.curves import Curve
from mcfit.jobs.run import fit
from mcfit.model.load import load_model
from mcfit.records import Summary
from mcfit.tables.table import Table

STATISTICS: Final = ("mean", "sd", "median", "lower", "upper")


class Record(NamedTuple):
    """What the table and the overview need to know of a curve, as plain values."""

    label: str
    status: str  # "ok", "not_converged" or "failed"
    statistics: dict[str, dict[str, float | None]]  # by name, then by statistic
    kept: dict[str, str]
    notes: list[dict[str, str]]  # each with a kind and a message


class Outcome(NamedTuple):
    record: Record
    chain: StoredChain | None = None
    error: McfitError | None = None
    chain_path: Path | None = None  # takes the chain's place once that is saved


def fit_curve(curve: Curve, keep: Sequence[str], with_chain: bool) -> Outcome:
    kept: dict[str, str] = {}
    try:
        files = curve.parsed(keep)
        kept = kept_values(list(files.tables.values()), keep)
        loaded = load_model(curve.config, files)
        # Leaving rows out may make a column constant.
        kept |= kept_values(loaded.model.tables, keep)
        chain, summary = fit(loaded)
    except McfitError as error:
        return failure(curve.label, error, kept)
    except Exception as error:  # One curve's odd data must not cost the others their fits.
        return failure(curve.label, McfitError(f"{type(error).__name__}: {error}"), kept)
    return Outcome(_record(curve.label, summary, keep, kept), chain if with_chain else None)


def failure(label: str, error: McfitError, kept: dict[str, str] | None = None) -> Outcome:
    record = Record(label, "failed", {}, kept or {}, [{"kind": "error", "message": str(error)}])
    # A fresh error has no traceback to keep the curve's data alive.
    return Outcome(record, error=(InputError if isinstance(error, InputError) else McfitError)(str(error)))


def kept_values(tables: Sequence[Table], keep: Sequence[str]) -> dict[str, str]:
    """Return, as typed, each column that has one value throughout."""
    kept = {}
    for name in keep:
        with suppress(InputError):  # a column that no curve has is refused before any is fitted
            column = find_column(tables, name, "--keep")
            values = {value for table in tables if column in table.names for value in table.labels(column)}
            if len(values := values - {""}) <= 1:
                kept[name] = "".join(values)
    return kept


def _record(label: str, summary: Summary, keep: Sequence[str], kept: dict[str, str]) -> Record:
    statistics = {
        name: {key: values[key] for key in STATISTICS}
        for name, values in (summary["parameters"] | summary["derived"]).items()
    }
    notes = [{"kind": note["kind"], "message": note["message"]} for note in summary["notes"]]
    notes += [
        {"kind": "not_kept", "message": f'"{name}" does not have one value in this curve.'}
        for name in keep
        if name not in kept
    ]
    return Record(label, "ok" if summary["converged"] else "not_converged", statistics, kept, notes)
