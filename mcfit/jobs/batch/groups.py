"""The mean and spread of each parameter over the curves of a group, such as the replicate wells of a dose."""

import math
from collections.abc import Sequence

import numpy as np

from mcfit.jobs.batch.table import CurveResult


class GroupTable:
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
