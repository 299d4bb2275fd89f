"""Convolution on an even lattice, by product integration and an FFT.

The response g is a sum of basis functions, one at each node. The other formula, f, is integrated against
each: from its values at the nodes where it is smooth, and by adaptive quadrature elsewhere. So f may step,
diverge or peak between two nodes. Arrays have one entry, or row, for each set of parameters: a "problem".
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from mcfit.arrays import BoolArray, FloatArray, IntArray
from mcfit.formula.operator import Closure
from mcfit.formula.operators.quadrature import integrate

_MARGIN = 2  # nodes sampled beyond each end, for the differences
_ROUNDING = 1e-15  # of an FFT, as a share of the largest sum that it could give


class Basis(NamedTuple):
    """A function centred on a node."""

    # Its polynomial in each cell that it reaches, from the left, of 1 + the share of the way across the cell.
    polynomials: FloatArray
    # Its integral with a smooth f, in steps, from the values at the nodes and their second differences.
    smooth: Callable[[FloatArray, FloatArray], FloatArray]


def _lagrange(node: int) -> FloatArray:
    others = [other for other in range(4) if other != node]
    return polynomial.polyfromroots(others) / np.prod(np.subtract(node, others))


HAT = Basis(np.array([[-1.0, 1], [2, -1]]), lambda f, second: f[..., 2:-2] + second[..., 1:-1] * (1 / 12))
# The hat with its left half turned over, for a response that steps at a node.
ODD_HAT = Basis(np.array([[1.0, -1], [2, -1]]), lambda f, _: (f[..., 3:-1] - f[..., 1:-3]) * (1 / 6))
CUBIC = Basis(np.array([_lagrange(node) for node in (3, 2, 1, 0)]), lambda f, _: f[..., 2:-2].copy())


class Signal(NamedTuple):
    """The formula f, which counts as zero beyond its limits."""

    f: Closure
    low: FloatArray
    high: FloatArray
    breaks: FloatArray  # (break, problem)
    refinement: int

    def take(self, problems: IntArray | slice) -> "Signal":
        f, low, high, breaks, refinement = self
        return Signal(f.take(problems), low[problems], high[problems], breaks[:, problems], refinement)


class Response(NamedTuple):
    """The formula g, as the coefficients of each basis at the nodes `first + step * j`."""

    first: FloatArray
    step: FloatArray
    bases: Sequence[Basis]
    coefficients: Sequence[FloatArray]  # each (problem, node), or (1, node) if all share them
    is_sharp: bool = False  # whether it has edges, which pass a narrow peak of f on unsmoothed

    @property
    def nodes(self) -> int:
        return self.coefficients[0].shape[1]

    def take(self, problems: IntArray | slice) -> "Response":
        coefficients = [each if len(each) == 1 else each[problems] for each in self.coefficients]
        return self._replace(first=self.first[problems], step=self.step[problems], coefficients=coefficients)


def on_lattice(signal: Signal, response: Response, origin: FloatArray, count: int) -> FloatArray:
    """Return the (output, problem, node) convolution at `origin + step * node`, for `count` nodes."""
    step, nodes = response.step, response.nodes
    start = origin - response.first - (nodes - 1) * step
    # Only the nodes between the limits need work.
    span = np.clip((np.array([signal.low, signal.high]) - start) / step, 0, count + nodes - 1)
    first = max(int(span[0].min()) - _MARGIN, 0)
    last = max(min(int(span[1].max()) + _MARGIN + 1, count + nodes - 1), first + 1)
    weights = _weights(signal, response.bases, start + first * step, step, last - first)
    return _sums(weights, response.coefficients, nodes - 1 - first, count) * step[:, None]


def _sums(
    weights: Sequence[FloatArray], coefficients: Sequence[FloatArray], first: int, count: int
) -> FloatArray:
    """Return `count` values of the discrete convolutions' sum, from the index `first`."""
    length = weights[0].shape[-1] + coefficients[0].shape[-1] - 1
    start, stop = np.clip([first, first + count], 0, length)
    size = _fast_length(max(stop, length - start, weights[0].shape[-1], coefficients[0].shape[-1]))
    sums = np.zeros((*weights[0].shape[:-1], count))
    spectrum = np.fft.rfft(weights[0], size)
    spectrum *= np.fft.rfft(coefficients[0], size)
    for weight, coefficient in zip(weights[1:], coefficients[1:], strict=True):
        if len(nodes := np.flatnonzero(coefficient.any(axis=0))) > 2:
            spectrum += np.fft.rfft(weight, size) * np.fft.rfft(coefficient, size)
            continue
        for node in nodes:  # the two ends of a table
            low, high = np.clip([node - first, node - first + weight.shape[-1]], 0, count)
            part = weight[..., low + first - node :][..., : high - low]
            sums[..., low:high] += part * coefficient[:, node, None]
    if stop > start:
        sums[..., start - first : stop - first] += np.fft.irfft(spectrum, size)[..., start:stop]
    # Rounding must not make a count's mean negative where it is zero.
    largest = np.abs(weights[0]).max(axis=-1) * np.abs(coefficients[0]).sum(axis=-1)
    sizes = np.abs(sums)
    sums[sizes < _ROUNDING * largest[..., None]] = 0
    return sums


@cache
def _fast_length(least: int) -> int:
    """Return the first length from `least` on whose FFT is quick. SciPy's would cost its import."""
    return min(
        odd << max(int(-(-least // odd) - 1).bit_length(), 1) for odd in (1, 3, 5, 9, 15, 25, 27, 45, 75)
    )


def _weights(
    signal: Signal, bases: Sequence[Basis], start: FloatArray, step: FloatArray, count: int
) -> list[FloatArray]:
    """Return, for each basis, its (output, problem, node) integrals with f, in steps."""
    problems = np.arange(len(start))[:, None]
    positions = start[:, None] + step[:, None] * np.arange(-_MARGIN, count + _MARGIN)
    values = signal.f.take(problems).stacked(positions)
    np.copyto(values, 0, where=(positions <= signal.low[:, None]) | (positions >= signal.high[:, None]))
    second = _second_difference(values)
    weights = [basis.smooth(values, second) for basis in bases]
    is_rough = _near_breaks(signal, start, step, count)
    sizes = np.abs(values[..., _MARGIN:-_MARGIN])
    np.copyto(sizes, 0, where=is_rough)
    allowed = 1e-4 / 30**signal.refinement * np.fmax.reduce(sizes, axis=-1, keepdims=True)
    fourth = _second_difference(second)
    is_rough |= ~(np.abs(fourth, out=fourth) <= np.minimum(allowed, 1e300)).all(axis=0)
    if (rough := np.flatnonzero(is_rough)).size:
        owners, nodes = np.divmod(rough, count)
        for weight, exact in zip(
            weights, _integrated(signal, bases, start, step, owners, nodes), strict=True
        ):
            weight[:, owners, nodes] = exact
    return weights


def _second_difference(values: FloatArray) -> FloatArray:
    first = values[..., 1:] - values[..., :-1]
    return first[..., 1:] - first[..., :-1]


def _near_breaks(signal: Signal, start: FloatArray, step: FloatArray, count: int) -> BoolArray:
    cells = np.floor((np.vstack([signal.low, signal.high, signal.breaks]) - start) / step)
    nodes = cells + np.arange(1 - _MARGIN, 1 + _MARGIN)[:, None, None]
    is_inside = (nodes >= 0) & (nodes < count)
    near = np.zeros((len(start), count), dtype=bool)
    near[np.nonzero(is_inside)[2], nodes[is_inside].astype(np.intp)] = True
    return near


def _integrated(
    signal: Signal,
    bases: Sequence[Basis],
    start: FloatArray,
    step: FloatArray,
    owners: IntArray,
    nodes: IntArray,
) -> list[FloatArray]:
    """Return each basis's (output, node) integrals at some nodes, from f's moments in the cells nearby."""
    reach, stride = len(bases[0].polynomials), nodes.max() + 2 * _MARGIN + 1
    keys = owners * stride + nodes + _MARGIN + np.arange(-reach // 2, reach // 2)[:, None]
    cells, around = np.unique(keys, return_inverse=True)
    owner, cell = np.divmod(cells, stride)
    part, width = signal.take(owner), step[owner]
    left = start[owner] + (cell - _MARGIN) * width

    def integrand(positions: FloatArray, which: IntArray) -> FloatArray:
        across = 1 + (positions - left[which]) / width[which]  # never zero, so each moment keeps its digits
        moments = [part.f.take(which).stacked(positions)]
        for _ in range(1, reach):
            moments.append(moments[-1] * across)
        return np.concatenate(moments)

    low, high = np.clip([left, left + width], part.low, part.high)
    moments = integrate(integrand, low, high, part.breaks, signal.refinement) / width
    by_cell = moments.reshape(reach, -1, len(cells))[:, :, around.reshape(keys.shape)]
    return [np.einsum("cm,mocn->on", basis.polynomials, by_cell) for basis in bases]


def between_nodes(values: FloatArray, positions: FloatArray) -> FloatArray:
    """Interpolate (output, problem, node) values by cubics, at (problem, row) positions counted in nodes."""
    outputs, problems, count = values.shape
    cells = np.clip(positions.astype(np.intp), 1, count - 3)
    s = positions - cells
    cells += count * np.arange(problems)[:, None] - 1
    flat = values.reshape(outputs, -1)
    before, here, after, beyond = (flat[:, offset:].take(cells, axis=1) for offset in range(4))
    rise = after - here
    bend = (2 - s) * (rise - here + before) + (1 + s) * (beyond - after - rise)
    cubic = here + s * (rise + (s - 1) * (1 / 6) * bend)
    # Where a curve rises from nothing, a cubic may dip below zero.
    return np.where((cubic < 0) & (here >= 0) & (after >= 0) & (before * beyond == 0), 0, cubic)
