"""Finds the trajectories among a tree's points and rows, and puts their results back in place."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mcfit.arrays import FloatArray, IntArray


class Layout:
    """Sorts elements into trajectories: those along the last axis whose settings are equal share one.

    The other axes along which settings vary, such as that of the points, become the `points` here. All the
    rest become `rows`.
    """

    def __init__(self, settings: Sequence[Any], times: Sequence[Any]) -> None:
        self._shape = np.broadcast_shapes(*map(np.shape, (*settings, *times)))
        shape = self._shape or (1,)
        varied = np.broadcast_shapes((1,) * len(shape), *map(np.shape, settings))
        self._axes = sorted(range(len(shape)), key=lambda axis: varied[axis] != 1 and axis < len(shape) - 1)
        self._sorted_shape = [shape[axis] for axis in self._axes]
        points = math.prod(varied[:-1])
        self.times = np.empty((len(times), math.prod(shape) // max(points, 1), points))  # (time, row, point)
        for row, values in zip(self.times, times, strict=True):
            row.reshape(self._sorted_shape).transpose(np.argsort(self._axes))[...] = values
        firsts, trajectories = _distinct([each for each in settings if np.shape(each)[-1:] > (1,)], varied)
        self._settings = np.empty((len(settings), len(firsts), points))
        for row, values in zip(self._settings, settings, strict=True):
            own = np.take(values, firsts, axis=-1) if np.shape(values)[-1:] > (1,) else values
            row.T.reshape(*varied[:-1], len(firsts))[...] = own
        self._trajectories = np.resize(trajectories, self.times.shape[1])

    def batches(self) -> Iterator[tuple[FloatArray, FloatArray, IntArray, IntArray, IntArray]]:
        """Yield (setting, trajectory, point) and (time, rank, trajectory, point) arrays, padded with NaN.

        With them come the rows that they hold, and each one's rank and trajectory. A trajectory with far more
        rows than most comes in another batch, or its padding would fill the memory.
        """
        if not self.times.size:
            return
        counts = np.bincount(self._trajectories)
        order = np.argsort(self._trajectories, kind="stable")
        ranks = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
        sizes = np.log2(np.maximum(counts * len(counts) / len(order), 1)) // 2
        for size in sorted(set(sizes.tolist())):
            chosen = np.flatnonzero(sizes == size)
            mine = sizes[self._trajectories[order]] == size
            rows, members = order[mine], chosen.searchsorted(self._trajectories[order[mine]])
            times = np.full((len(self.times), counts[chosen].max(), len(chosen), self.times.shape[2]), np.nan)
            times[:, ranks[mine], members] = self.times[:, rows]
            yield self._settings[:, chosen], times, rows, ranks[mine], members

    def restored(self, values: FloatArray) -> FloatArray:
        """Put (row, point) values back into the shape of the arguments."""
        ordered = values.reshape(self._sorted_shape).transpose(np.argsort(self._axes))
        return np.ascontiguousarray(ordered).reshape(self._shape)


def _distinct(settings: Sequence[FloatArray], shape: tuple[int, ...]) -> tuple[IntArray, IntArray]:
    """Number the places along the last axis by their settings. Return each number's first place, and all."""
    if not settings or not math.prod(shape):
        return np.zeros(min(shape[-1], 1), dtype=np.intp), np.zeros(shape[-1], dtype=np.intp)
    stacked = np.vstack([np.reshape(each, (-1, shape[-1])) for each in settings], dtype=np.float64)
    as_bytes = np.ascontiguousarray(stacked.T).view(f"V{8 * len(stacked)}").ravel()
    _, firsts, numbers = np.unique(as_bytes, return_index=True, return_inverse=True)
    return firsts, numbers
