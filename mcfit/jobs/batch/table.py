"""The batch's two tables: one with a row for each curve, and one with a row for each group of curves."""

import math
from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from mcfit.output.text.tables import Column, Row, number_column, text_column
from mcfit.records import Note
from mcfit.rounding import plus_minus

STATISTICS: Final = ("mean", "sd", "median", "lower", "upper")


class CurveResult(NamedTuple):
    """What the table and the overview need to know of a curve, as plain values."""

    label: str
    status: str  # "ok", "not_converged" or "failed"
    statistics: dict[str, dict[str, float | None]]  # by name, then by statistic
    kept: dict[str, str]
    notes: list[Note]


def _estimate_column(name: str) -> Column:
    def show(row: Row) -> str:
        return plus_minus(row.get(f"{name}_mean"), row.get(f"{name}_sd"))

    # Rows are printed as they come, so there is room for longer values than the first.
    return Column(name, name, show, width=len("0.00813 ± 0.00087"))


class BatchTable:
    def __init__(self, names: Sequence[str], keep: Sequence[str]) -> None:
        self._names = names
        self._numbers = [
            number_column(f"{name}_{statistic}", within=f"{name}_sd")
            for name in names
            for statistic in STATISTICS
        ]
        taken = {"label", "status", "notes", *(column.key for column in self._numbers)}
        self._kept = {name: f"{name}_kept" if name in taken else name for name in keep}

    def columns(self, format: str) -> list[Column]:
        """Five columns for each name would wrap on a terminal, so there it gets one."""
        return [
            text_column("label", width=16),
            text_column("status", width=len("not_converged")),
            *map(text_column, self._kept.values()),
            *(map(_estimate_column, self._names) if format == "table" else self._numbers),
            Column("notes", "notes", lambda row: row[""], is_text=True),
        ]

    def row(self, result: CurveResult) -> Row:
        numbers = {
            f"{name}_{statistic}": value
            for name in self._names
            for statistic, value in result.statistics.get(name, {}).items()
        }
        notes = [(note["kind"], " ".join(note["message"].split())) for note in result.notes]
        # For reading, only what spoils a fit is spelled out. No column is named "", so that key is free.
        brief = [message if kind in ("error", "not_converged") else kind for kind, message in notes]
        return {
            "label": result.label,
            "status": result.status,
            **{key: result.kept.get(name) for name, key in self._kept.items()},
            **numbers,
            "notes": " ".join(f"{kind}: {message}" for kind, message in notes),
            "": "; ".join(dict.fromkeys(brief)),
        }


class GroupTable:
    """The mean and spread of each parameter over the curves of a group, such as the wells of one dose."""

    def __init__(self, column: str, names: Sequence[str]) -> None:
        self.column, self._names = column, names
        self._medians: dict[str, list[list[float | None]]] = {}
        self._left_out: dict[str, int] = {}

    def add(self, result: CurveResult) -> None:
        group = result.kept.get(self.column, "")
        medians = self._medians.setdefault(group, [])
        self._left_out[group] = self._left_out.get(group, 0) + (result.status != "ok")
        if result.status == "ok":
            medians.append([result.statistics.get(name, {}).get("median") for name in self._names])

    def columns(self) -> dict[str, np.ndarray]:
        """Give each group a row. The figures are of the medians of its curves that converged."""
        groups = [np.array(rows, float).reshape(-1, len(self._names)) for rows in self._medians.values()]
        columns = {
            "curves": np.array([len(medians) for medians in groups]),
            "left_out": np.array(list(self._left_out.values())),
        }
        for index, name in enumerate(self._names):
            figures = np.array([_mean_sd_and_se(medians[:, index]) for medians in groups]).T
            columns |= {
                f"{name}_{key}": each for key, each in zip(("mean", "sd", "se"), figures, strict=True)
            }
        title = f"{self.column}_group" if self.column in columns else self.column
        return {title: np.array(list(self._medians))} | columns


def _mean_sd_and_se(values: np.ndarray) -> tuple[float, float, float]:
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return values[0] if len(values) else math.nan, math.nan, math.nan
    return values.mean(), values.std(ddof=1), values.std(ddof=1) / math.sqrt(len(values))
