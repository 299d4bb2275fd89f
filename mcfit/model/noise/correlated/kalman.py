"""The Kalman filter, which factorises a covariance in time linear in the rows.

The process is the first element of a state that a matrix A takes from row to row. The filter tracks the part
D of the state's covariance that earlier rows explain, as celerite does (Foreman-Mackey et al. 2017).

NumPy needs long arrays, so a small batch of points has its rows cut into stretches that are filtered side by
side. What each stretch inherits from the one before is worked out exactly. Arrays are laid out as
(state..., step, stretch, point).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray

# Stretches cost a second pass, which pays only while a batch has fewer points than this.
_FEW_POINTS = 250
# Stretches times points. Longer arrays are no faster.
_LONG_ENOUGH = 2000


class FilterLayout:
    """Where each row is filtered."""

    def __init__(self, order: IntArray, points: int) -> None:
        stretches = 1 if points >= _FEW_POINTS else min(math.isqrt(len(order)), _LONG_ENOUGH // points)
        steps = -(-len(order) // stretches)
        places = np.arange(steps * stretches).reshape(stretches, steps).T
        self.is_padding = places >= len(order)
        self._rows = order[np.minimum(places, len(order) - 1)]
        self._places = np.empty_like(order)
        self._places[self._rows[~self.is_padding]] = np.flatnonzero(~self.is_padding)

    def arranged(self, values: FloatArray) -> FloatArray:
        """Map (point, row) to (step, stretch, point). A value common to all rows stays one."""
        return values.T[None] if values.shape[1] == 1 else values.T[self._rows]

    def by_row(self, values: FloatArray) -> FloatArray:
        return values.reshape(-1, values.shape[-1]).take(self._places, axis=0).T


class _Pass(NamedTuple):
    """The filter's run along each stretch."""

    links: FloatArray  # (state, step, ...): the state's covariance with the row, given those before it
    weights: FloatArray  # (step, ...): 1 / the row's variance, given those before it
    explained: FloatArray  # (state, state, ...): D after the last step
    # How the mean of the state before a stretch reaches each row's prediction, and the last state.
    reaches: FloatArray
    transfer: FloatArray

    def information(self) -> FloatArray:
        """What each stretch says of the state before it."""
        return np.einsum("ik...,jk...->ij...", self.reaches * self.weights, self.reaches)


def _product(left: FloatArray, right: FloatArray) -> FloatArray:
    return np.einsum("ij...,jk...->ik...", left, right)


def _applied(matrix: FloatArray, vector: FloatArray) -> FloatArray:
    return np.einsum("ij...,j...->i...", matrix, vector)


def _sandwich(outer: FloatArray, inner: FloatArray) -> FloatArray:
    return _product(_product(outer, inner), outer.swapaxes(0, 1))


class KalmanFactor:
    """Implements `CovarianceFactor`."""

    def __init__(
        self, layout: FilterLayout, moves: FloatArray, links: FloatArray, variances: FloatArray
    ) -> None:
        """`moves` are the matrices A, and `links` the state's covariance with the process.

        The `variances` of the independent noise are infinite at rows that were not observed.
        """
        self._layout, self._moves = layout, moves
        self._states, _, self._steps, self._stretches, self._points = moves.shape
        self._links = np.broadcast_to(links, moves.shape[1:])
        self._variances = np.where(layout.is_padding[..., None], np.inf, variances)
        explained = np.zeros((self._states, self._states, *moves.shape[3:]))
        if self._stretches > 1:
            explained = self._inherited(self._filter(explained))
        self._pass = self._filter(explained)
        self._scales = np.sqrt(self._pass.weights)
        self.sds = layout.by_row(1 / self._scales)

    def _identity(self) -> FloatArray:
        return np.eye(self._states)[..., None, None]

    def _filter(self, explained: FloatArray) -> _Pass:
        links, weights = np.empty(self._links.shape), np.empty(self._links.shape[1:])
        is_cut = self._stretches > 1
        reaches, transfer = np.empty(links.shape if is_cut else 0), self._identity()
        for step in range(self._steps):
            move = self._moves[:, :, step]
            explained = _sandwich(move, explained)
            link = np.subtract(self._links[:, step], explained[0], out=links[:, step])
            gain = (link * np.reciprocal(link[0] + self._variances[step], out=weights[step]))[:, None]
            explained += gain * link
            if is_cut:
                transfer = _product(move, transfer)
                reaches[:, step] = transfer[0]
                transfer -= gain * transfer[0]
        return _Pass(links, weights, explained, reaches, transfer)

    def _inherited(self, alone: _Pass) -> FloatArray:
        """Return D before each stretch, from a pass in which each began with none."""
        ends, transfers, informations = (
            part.transpose(2, 3, 0, 1) for part in (alone.explained, alone.transfer, alone.information())
        )
        starts, identity = np.zeros(ends.shape), np.eye(self._states)
        for at in range(self._stretches - 1):
            carried = _solve(identity - starts[at] @ informations[at], starts[at])
            starts[at + 1] = ends[at] + transfers[at] @ carried @ transfers[at].swapaxes(1, 2)
        return np.ascontiguousarray(starts.transpose(2, 3, 0, 1))

    def _carried(self, ends: FloatArray, transfer: FloatArray) -> FloatArray:
        """Return the state before each stretch, from those at which they end if they begin at zero."""
        starts = np.zeros(ends.shape)
        for at in range(self._stretches - 1):
            starts[..., at + 1, :] = ends[..., at, :] + _applied(transfer[:, :, at], starts[..., at, :])
        return starts

    def _innovations(self, *residuals: FloatArray) -> FloatArray:
        """Return, for each set of residuals, how far each row is from its prediction by those before it."""
        misses = np.empty(
            (len(residuals), self._steps, self._stretches, max(self._points, *map(len, residuals)))
        )
        for each, values in zip(misses, residuals, strict=True):
            each[:] = self._layout.arranged(values)
        links, weights, _, reaches, transfer = self._pass
        mean = np.zeros((self._states, *misses[:, 0].shape))
        for step in range(self._steps):
            mean, miss = _applied(self._moves[:, :, step], mean), misses[:, step]
            miss -= mean[0]
            mean += (links[:, step, None] * weights[step]) * miss
        if self._stretches > 1:
            misses -= np.einsum("ik...,ir...->rk...", reaches, self._carried(mean, transfer))
        return misses

    def whiten(self, *residuals: FloatArray) -> Sequence[FloatArray]:
        misses = self._innovations(*residuals)
        misses *= self._scales
        return [self._layout.by_row(each) for each in misses]

    def colour(self, deviates: FloatArray) -> FloatArray:
        pulls = self._layout.arranged(deviates) * self._scales
        # The first column is the state's mean. The others follow where the mean before the stretch goes.
        means = np.eye(self._states, self._states + 1, 1)[..., None, None]
        predictions = np.empty((self._states + 1, *pulls.shape))
        for step in range(self._steps):
            means = _product(self._moves[:, :, step], means)
            predictions[:, step] = means[0]
            means[:, 0] += self._pass.links[:, step] * pulls[step]
        inherited = np.einsum("ik...,i...->k...", predictions[1:], self._carried(means[:, 0], means[:, 1:]))
        return self._layout.by_row(predictions[0] + inherited + pulls / self._pass.weights)

    def _smoothed(self, misses: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return what the later rows add to each row's prediction, and take from its variance.

        This is the smoother of de Jong (1989).
        """
        pulls, (added, taken) = misses * self._pass.weights, np.empty((2, *misses.shape))
        score, information = self._from_later_stretches(pulls)
        for step in reversed(range(self._steps)):
            link, weight = self._pass.links[:, step], self._pass.weights[step]
            along = _applied(information, link)
            added[step], taken[step] = (link * score).sum(axis=0), (link * along).sum(axis=0)
            score[0] += pulls[step] - weight * added[step]
            information[0] -= weight * along
            information[:, 0] -= weight * along
            information[0, 0] += weight + weight**2 * taken[step]
            back = self._moves[:, :, step].swapaxes(0, 1)
            score, information = _applied(back, score), _sandwich(back, information)
        return added, taken

    def _from_later_stretches(self, pulls: FloatArray) -> tuple[FloatArray, FloatArray]:
        scores = np.zeros((self._states, *pulls.shape[1:]))
        informations = np.zeros(self._pass.explained.shape)
        if self._stretches > 1:
            own_scores, own = (self._pass.reaches * pulls).sum(axis=1), self._pass.information()
            for at in range(self._stretches - 1, 0, -1):
                back = self._pass.transfer[:, :, at].swapaxes(0, 1)
                scores[:, at - 1] = own_scores[:, at] + _applied(back, scores[:, at])
                informations[:, :, at - 1] = own[:, :, at] + _sandwich(back, informations[:, :, at])
        return scores, informations

    def precision(self, residuals: FloatArray) -> tuple[FloatArray, FloatArray]:
        (misses,), weights = self._innovations(residuals), self._pass.weights
        added, taken = self._smoothed(misses)
        return self._layout.by_row((misses - added) * weights), self._layout.by_row(
            weights + weights**2 * taken
        )

    def unobserved(self, residuals: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the mean and variance of the process, which hold at the rows that were not observed."""
        (misses,) = self._innovations(residuals)
        added, taken = self._smoothed(misses)
        return residuals + self._layout.by_row(added - misses), self._layout.by_row(
            self._pass.links[0] - taken
        )


def _solve(matrices: FloatArray, right: FloatArray) -> np.ndarray:
    try:
        return np.linalg.solve(matrices, right)
    except np.linalg.LinAlgError:  # noise too small for the digits there are, which gets zero density
        return np.linalg.solve(np.where(np.linalg.det(matrices)[:, None, None] == 0, np.nan, matrices), right)
