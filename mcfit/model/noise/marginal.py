"""The operator that integrates a row's likelihood over its true x.

The integrand can be a peak far narrower than the error bar, two peaks either side of a turning point, or
a plateau with a sharp edge. So it is sampled on a panel that spans the error bar, and each panel that does
not resolve it is narrowed to the part that matters, or cut in three. A peak that falls between two nodes
is given away by the residual, which passes through zero there.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray, slices
from mcfit.formula.operator import Closure, Operator, SlopeOf
from mcfit.formula.operators.layout import along_one_axis
from mcfit.formula.tree import Node, call, output

# The first panel spans this many sds each way. An outlier may need more, up to the second number.
_REACH, _MOST_REACH = 6.0, 1000.0
# As shares of an integral: what may be left out, and the last terms of a panel's Chebyshev series.
_NEGLIGIBLE, _ROUGH = 2e-4, 2e-3
# Where the integrand's logarithm is close to a polynomial, the rule is far better than its series suggests.
_SMOOTH_LOG, _ROUGH_IF_SMOOTH = 3e-4, 0.1
# The rule misjudges a peak by over 0.2% if the residual changes by more than this between two nodes.
_STEEP = 1.7
_MOST_ROUNDS, _MOST_PANELS = 30, 24
_BLOCK_VALUES = 100_000


@cache
def _rule(count: int) -> tuple[FloatArray, FloatArray]:
    """Return Gauss-Lobatto nodes on [0, 1], and weights for the integral and the last two Chebyshev terms."""
    polynomial = np.polynomial.Legendre.basis(count - 1)
    nodes = np.concatenate([[-1], polynomial.deriv().roots().real, [1]])
    terms = np.linalg.inv(np.polynomial.chebyshev.chebvander(nodes, count - 1))[-2:]
    return (1 + nodes) / 2, np.vstack([1 / (count * (count - 1) * polynomial(nodes) ** 2), terms])


class _Panels(NamedTuple):
    owners: IntArray  # the integral that each belongs to
    starts: FloatArray
    widths: FloatArray

    def take(self, which: IntArray | BoolArray) -> "_Panels":
        return _Panels(self.owners[which], self.starts[which], self.widths[which])


class _Settled(NamedTuple):
    owners: IntArray
    log_masses: FloatArray
    means: FloatArray  # (formula, panel)


class LogIntegral(Operator):
    """Gives log ∫ exp(g) dx, and then the mean under exp(g) of each formula in a fifth argument.

    `f` holds g and the standardised residual. g includes the density of x, which is normal with this `mean`
    and `sd`. `ceiling` is about the most that the rest of g can be.
    """

    signature = "errors in x(f, mean, sd, ceiling)"

    def __init__(self, refinement: int = 0) -> None:
        super().__init__(refinement)
        self.cost, self._count, self._share = 12, 21 + 16 * refinement, 10.0**-refinement

    def evaluations(self, rows: int) -> int:
        return 2 * self._count * rows

    def slopes(self, node: Node, leaves: Sequence[Node], slope_of: SlopeOf) -> Sequence[Sequence[Node]]:
        f = node.arguments[0]
        scores = Node("inner", f.label, tuple(slope_of(f.arguments[0], leaf) for leaf in leaves))
        extended = call(self, *node.arguments[:4], scores)
        return [[output(extended, position)] for position in range(1, len(leaves) + 1)]

    def extends(self, node: Node) -> Node | None:
        return call(self, *node.arguments[:4]) if len(node.arguments) > 4 else None

    def outputs(self, *arguments: Any) -> Sequence[Any]:
        shape, (f, mean, sd, ceiling, *formulas) = along_one_axis(*arguments)
        closures = [f, *formulas]
        results = [
            self._integrate([each.take(block) for each in closures], mean[block], sd[block], ceiling[block])
            for block in slices(len(mean) or 1, _BLOCK_VALUES // self._count)
        ]
        return [values.reshape(shape) for values in np.hstack(results)]

    def _integrate(
        self, closures: Sequence[Closure], mean: FloatArray, sd: FloatArray, ceiling: FloatArray
    ) -> FloatArray:
        totals, highest = np.full(len(mean), -np.inf), ceiling - np.log(sd * np.sqrt(2 * np.pi))
        first = _Panels(np.arange(len(mean)), mean - _REACH * sd, 2 * _REACH * sd)
        settled = list(self._settle(closures, first, totals, highest))
        # Further out, the density of x is too low for even a perfect fit of y to matter.
        reach = np.minimum(np.sqrt(2 * (ceiling - totals - np.log(_NEGLIGIBLE * self._share))), _MOST_REACH)
        if (far := np.flatnonzero((reach > _REACH) & (totals > -np.inf))).size:
            starts = np.column_stack([mean - reach * sd, mean + _REACH * sd])[far].ravel()
            tails = _Panels(np.repeat(far, 2), starts, np.repeat(((reach - _REACH) * sd)[far], 2))
            settled += self._settle(closures, tails, totals, highest)
        owners, log_masses, means = (np.concatenate(parts, axis=-1) for parts in zip(*settled, strict=True))
        shares = np.exp(log_masses - totals[owners])
        return np.vstack([totals, *(np.bincount(owners, shares * each, len(mean)) for each in means)])

    def _settle(
        self, closures: Sequence[Closure], panels: _Panels, totals: FloatArray, highest: FloatArray
    ) -> Iterator[_Settled]:
        """Yield panels as they are resolved, and add their masses to the log `totals`."""
        nodes, weights = _rule(self._count)
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            owners, starts, widths = panels
            x = nodes[:, None] * widths
            x += starts
            logs, residuals = (np.broadcast_to(each, x.shape) for each in closures[0].take(owners)(x))
            top = np.fmax(np.fmax.reduce(logs, axis=0), -1e300)
            heights = np.exp(np.fmax(logs - top, -100))  # undefined means no density
            area, *last_terms = weights @ heights
            log_masses = np.where(top > -1e300, top + np.log(area * widths), -np.inf)
            estimates = _added(totals, owners, log_masses)[owners]
            shares = np.exp(log_masses - estimates)
            roughness = (abs(last_terms[0]) + abs(last_terms[1])) / area
            is_smooth = np.abs(weights[1:] @ logs).sum(axis=0) < _SMOOTH_LOG
            is_open = shares * roughness > np.where(is_smooth, _ROUGH_IF_SMOOTH, _ROUGH) * self._share
            hiding = _may_hide_a_peak(residuals)
            could_matter = highest[owners] + np.log(widths) - estimates > np.log(_ROUGH * self._share)
            is_open |= hiding.any(axis=0) & could_matter
            is_open &= (np.bincount(owners, is_open)[owners] <= _MOST_PANELS << self.refinement) & (
                rounds_left > 0
            )
            done, rest = np.flatnonzero(~is_open), np.flatnonzero(is_open)
            totals[:] = _added(totals, owners[done], log_masses[done])
            means = np.empty((0, len(done)))
            if closures[1:]:
                values = closures[1].take(owners[done])(x[:, done])
                means = _means(values, weights[0, :, None] * heights[:, done] / area[done])
            yield _Settled(owners[done], log_masses[done], means)
            if not rest.size:
                return
            masses = heights.take(rest, axis=1) * (shares / area)[rest]
            panels = self._finer(panels.take(rest), masses, hiding.take(rest, axis=1))

    def _finer(self, panels: _Panels, masses: FloatArray, hiding: BoolArray) -> _Panels:
        """Narrow each panel to the gaps that matter. If that gains little, cut out the worst gap."""
        nodes = _rule(self._count)[0]
        matters = masses > _NEGLIGIBLE * self._share
        gaps = matters[1:] | matters[:-1] | hiding
        first, last = gaps.argmax(axis=0), len(gaps) - gaps[::-1].argmax(axis=0)
        edges = np.column_stack([first, first, first, last])
        if (wide := np.flatnonzero(nodes[last] - nodes[first] > 0.8)).size:
            steps = np.abs(np.diff(masses[:, wide], axis=0))
            worst = np.where(hiding[:, wide], np.inf, steps * gaps[:, wide]).argmax(axis=0)
            edges[wide, 1:3] = np.clip(worst[:, None] + [0, 1], edges[wide, :1], edges[wide, 3:])
        parents, parts = np.nonzero(edges[:, 1:] > edges[:, :-1])
        (owners, starts, widths), low = panels.take(parents), nodes[edges[parents, parts]]
        return _Panels(owners, starts + low * widths, (nodes[edges[parents, parts + 1]] - low) * widths)


def _may_hide_a_peak(residuals: FloatArray) -> BoolArray:
    """Mark the gaps in which the residual passes through zero, or close to it, in one steep step."""
    steps = np.abs(residuals[1:] - residuals[:-1])
    return (steps > _STEEP) & (np.abs(residuals[1:] + residuals[:-1]) < 1.5 * steps + 2)


def _added(totals: FloatArray, owners: IntArray, log_masses: FloatArray) -> FloatArray:
    top = np.maximum(totals, -1e300)
    np.maximum.at(top, owners, log_masses)
    return top + np.log(
        np.exp(totals - top) + np.bincount(owners, np.exp(log_masses - top[owners]), len(top))
    )


def _means(values: Sequence[Any], weights: FloatArray) -> FloatArray:
    """A formula may be undefined where it has no weight."""
    means = np.array([(each * weights).sum(axis=0) for each in values])
    if not np.isfinite(means).all():
        means = np.array([np.nan_to_num(each * weights, posinf=0, neginf=0).sum(axis=0) for each in values])
    return means
