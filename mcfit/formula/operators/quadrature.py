"""Adaptive Clenshaw-Curtis quadrature of many integrals at once, each refined on its own.

The breaks cut each interval into pieces, and one rule settles most. The rest are integrated over the
logarithm of the distance from their ends, where a singularity, a narrow peak at a break and an infinite
range are all smooth. The rule includes a panel's ends, so no step can hide between two panels.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray, slices

# From (node, panel) positions, and the integral that each panel belongs to, to (output, node, panel) values.
Integrand = Callable[[FloatArray, IntArray], FloatArray]

NODES = 17
# With more breaks than this, as in a table, the pieces are short enough to try a smaller rule first.
_MANY_BREAKS, FEW_NODES = 16, 7
# A piece whose first error is below this share gets a larger rule, before the dearer logarithmic one.
_PROMISING, _MANY_NODES = 0.02, 41
_TOLERANCE = 1e-7  # of an error estimate that is itself cautious, as a share of the integral of |f|
_BLOCK_VALUES = 32_768  # evaluated at once, so that they stay in the cache
_BLOCK_PIECES = 2048  # refined together
_LOG_EDGES = np.array([-230.0, -40, -18, -8, -3, 0, 3, 8, 18, 40, 230])
_MOST_HALVINGS = 45
_MOST_PANELS = 1024  # that one piece may have open at once
# An error estimate above this share of the integral of |f| means that it diverges, or has no value.
_HOPELESS = 1e-4
_UNDERFLOW = 1e-290  # below which a value may have lost its digits


@cache
def _rule(nodes: int) -> tuple[FloatArray, FloatArray]:
    """Return positions on [0, 1], and weights for the integral and the last two Chebyshev coefficients."""
    angles, degrees = np.linspace(np.pi, 0, nodes), np.arange(nodes)
    coefficients = np.linalg.inv(np.cos(np.outer(angles, degrees)))
    integral = (1 / (1 - degrees[::2] ** 2.0)) @ coefficients[::2]
    return (1 + np.cos(angles))[:, None] / 2, np.vstack([integral, coefficients[-2:]])


class _Estimate(NamedTuple):
    """Each is (output, panel)."""

    value: FloatArray
    error: FloatArray
    size: FloatArray  # the integral of |f|


def _estimate(values: FloatArray, widths: FloatArray) -> _Estimate:
    weights = _rule(values.shape[1])[1]
    sums = weights @ values
    error = np.abs(sums[:, 1]) + np.abs(sums[:, 2])
    return _Estimate(sums[:, 0] * widths, error * widths, (weights[0] @ np.abs(values)) * widths)


def _joined(estimates: list[_Estimate]) -> _Estimate:
    return _Estimate(*(np.concatenate(parts, axis=1) for parts in zip(*estimates, strict=True)))


def _sums(values: FloatArray, owners: IntArray, count: int) -> FloatArray:
    return np.array([np.bincount(owners, row, count) for row in values], dtype=np.float64)


class _Pieces(NamedTuple):
    owners: IntArray
    starts: FloatArray
    ends: FloatArray

    def take(self, which: IntArray | slice) -> "_Pieces":
        return _Pieces(self.owners[which], self.starts[which], self.ends[which])


def _cut(low: FloatArray, high: FloatArray, breaks: FloatArray) -> _Pieces:
    origin = np.where(np.isinf(low) & np.isinf(high), 0, low)  # so that each piece has a finite end
    inside = np.fmin(np.fmax(np.vstack([breaks, origin]), low), high)
    edges = np.sort(np.vstack([low, inside, high]).T, axis=1)
    owners, positions = np.nonzero(edges[:, 1:] > edges[:, :-1])
    return _Pieces(owners, edges[owners, positions], edges[owners, positions + 1])


def integrate(
    integrand: Integrand,
    low: FloatArray,
    high: FloatArray,
    breaks: FloatArray,
    refinement: int,
) -> FloatArray:
    """Return (output, integral) values, or NaN where there is none. `breaks` are (break, integral)."""
    count, tolerance = len(low), max(_TOLERANCE / 100**refinement, 1e-13)
    pieces = _cut(np.minimum(low, high), np.maximum(low, high), breaks)
    value, error, size = _plain(integrand, pieces, FEW_NODES if len(breaks) > _MANY_BREAKS else NODES)
    # Against its own size, since another piece's may yet prove far smaller than it seems.
    is_settled: Any = ((error <= tolerance * size) & np.isfinite(size)).all(axis=0)
    if (near := np.flatnonzero(~is_settled & (error < _PROMISING * size).all(axis=0))).size:
        value[:, near], error, size[:, near] = _plain(integrand, pieces.take(near), _MANY_NODES)
        is_settled[near] = (error <= tolerance * size[:, near]).all(axis=0)
    unsettled = np.flatnonzero(~is_settled)
    if unsettled.size:
        size[:, unsettled] = 0
        known = _sums(size, pieces.owners, count)
        # An integral's pieces are refined together, whichever other integrals there are.
        owners = pieces.owners[unsettled]
        firsts = sorted(set(owners.searchsorted(owners[::_BLOCK_PIECES])))
        for block in np.split(unsettled, firsts[1:]):
            value[:, block] = _refined(integrand, pieces.take(block), known, tolerance)
    signs = np.where(low == high, 0, np.sign(high - low))
    return _sums(value, pieces.owners, count) * signs


def _plain(integrand: Integrand, pieces: _Pieces, nodes: int) -> _Estimate:
    estimates = []
    for block in slices(len(pieces.owners) or 1, _BLOCK_VALUES // nodes):
        owners, starts, ends = pieces.take(block)
        widths = ends - starts
        positions = starts + widths * _rule(nodes)[0]
        # Just inside the ends, where the integrand may step or have no value.
        inset = np.minimum(1e-13 * widths + 2e-15 * (np.abs(starts) + np.abs(ends)), widths / 2)
        positions[0], positions[-1] = starts + inset, ends - inset
        estimates.append(_estimate(integrand(positions, owners), widths))
    return _joined(estimates)


def _logarithmic(integrand: Integrand, pieces: _Pieces, logs: FloatArray) -> FloatArray:
    """Return the integrand, times its Jacobian, over the logarithm of the distance from the nearer end."""
    owners, starts, ends = pieces
    widths = ends - starts
    near = np.exp(-np.abs(logs))
    share = near / (1 + near)
    positions = np.where(logs < 0, starts + widths * share, ends - widths * share)
    jacobian = widths * share * (1 - share)
    if (infinite := np.flatnonzero(np.isinf(widths))).size:
        jacobian[:, infinite] = distance = np.exp(logs[:, infinite])
        start, end = starts[infinite], ends[infinite]
        positions[:, infinite] = np.where(np.isinf(end), start + distance, end - distance)
    return integrand(positions, owners) * jacobian


def _panels(
    integrand: Integrand, pieces: _Pieces, starts: FloatArray, widths: FloatArray
) -> tuple[_Estimate, FloatArray]:
    """Estimate each panel, and return its largest value beside an end or a gap: infinite if it is all gap.

    A formula may overflow, or be 0/0, far out. That is harmless only if it has faded before it gets there.
    """
    estimates, margins = [], []
    for block in slices(len(starts) or 1, _BLOCK_VALUES // NODES):
        logs = starts[block] + widths[block] * _rule(NODES)[0]
        values = _logarithmic(integrand, pieces.take(block), logs)
        margin = np.maximum(
            *(np.where(abs(logs[end]) == _LOG_EDGES[-1], abs(values[:, end]), 0) for end in (0, -1))
        )
        if (gaps := ~np.isfinite(values)).any():
            values[gaps] = 0
            beside = np.maximum(abs(values[:, 1:]) * gaps[:, :-1], abs(values[:, :-1]) * gaps[:, 1:]).max(
                axis=1
            )
            margin = np.where(gaps.all(axis=1), np.inf, np.maximum(beside, np.nan_to_num(margin, posinf=0)))
        estimates.append(_estimate(values, widths[block]))
        margins.append(margin)
    return _joined(estimates), np.concatenate(margins, axis=1)


def _refined(integrand: Integrand, pieces: _Pieces, known: FloatArray, tolerance: float) -> FloatArray:
    """Halve panels until each is accurate. `known` is the size of each integral's other pieces."""
    count = len(pieces.owners)
    integrals, owners = np.unique(pieces.owners, return_inverse=True)
    known = known[:, integrals] + _UNDERFLOW
    piece = np.repeat(np.arange(count), len(_LOG_EDGES) - 1)
    starts, widths = np.tile(_LOG_EDGES[:-1], count), np.tile(np.diff(_LOG_EDGES), count)
    totals, doubts = np.zeros((2, len(known), count))
    for halving in range(_MOST_HALVINGS + 1):
        estimate, margins = _panels(integrand, pieces.take(piece), starts, widths)
        is_gap = np.isinf(margins)
        sizes = known + _sums(estimate.size, owners[piece], len(integrals))
        if not halving:  # a piece with a gap in its middle, and no values, lies outside f's domain
            is_empty = _sums(estimate.size, piece, count) <= 1e-20 * sizes[:, owners]
            doubts[is_empty & is_gap[:, starts == 0]] = np.inf
        is_open: Any = (estimate.error > tolerance * sizes[:, owners[piece]]).any(axis=0)
        is_open &= (np.bincount(piece, is_open)[piece] <= _MOST_PANELS) & (halving < _MOST_HALVINGS)
        done = np.flatnonzero(~is_open)
        totals += _sums(estimate.value[:, done], piece[done], count)
        doubts += _sums((estimate.error / 10 + np.where(is_gap, 0, margins))[:, done], piece[done], count)
        known = known + _sums(estimate.size[:, done], owners[piece[done]], len(integrals))
        if not is_open.any():
            break
        piece, starts, widths = (np.repeat(each[is_open], 2) for each in (piece, starts, widths / 2))
        starts[1::2] += widths[1::2]
    return np.where((doubts <= _HOPELESS * known[:, owners]) & np.isfinite(doubts + totals), totals, np.nan)
