"""Bands at very many rows of one column, interpolated between a few of them.

What is interpolated is the distance from one draw's curve, which is evaluated at every row. That distance
is about one sd, so the error is small beside the band however steep or well measured the curve is.
"""

from collections.abc import Callable

import numpy as np

from mcfit.analysis.predict import Bands, bands
from mcfit.arrays import FloatArray, IntArray
from mcfit.formula.tree import Node
from mcfit.model.frame import Frame, columns_of
from mcfit.model.noise.simulation import Replicator

_FEWEST_ROWS = 20_000
_KNOTS = (2000, 10_000, 50_000)  # tried in turn
# The bands of this many draws are worked out both ways, and must agree to this many sds at every row.
_CHECKED_DRAWS, _TOLERANCE = 32, 0.01
_REFERENCE = Node("column", ("reference curve",))


@np.errstate(all="ignore")
def interpolated_bands(
    curve: Node,
    frame: Frame,
    points: FloatArray,
    interval: float,
    replicator_for: Callable[[FloatArray], Replicator | None],
) -> Bands | None:
    """Return what `bands` would, or None unless the rows are many and the bands smooth along them."""
    numeric, labelled = columns_of(curve)
    if frame.rows < _FEWEST_ROWS or len(numeric) != 1 or labelled or curve.couples_rows:
        return None
    x, reference = frame.table.numbers(*numeric), frame.evaluate([curve], points[:1])[0][0]
    frame, order = frame.with_extra({_REFERENCE: reference}), np.argsort(x)

    def between(knots: IntArray, draws: FloatArray, replicator: Replicator | None) -> Bands:
        known = bands(curve, frame.take(knots), draws, interval, replicator, _REFERENCE)
        return Bands(*(np.interp(x, x[knots], values) for values in known))

    few = points[:: -(-len(points) // _CHECKED_DRAWS)]
    replicator = replicator_for(few)
    if replicator and replicator.whole:  # The band of counts moves in steps.
        return None
    exact = bands(curve, frame, few, interval, replicator, _REFERENCE)
    choices = (order[np.linspace(0, len(x) - 1, count).astype(np.intp)] for count in _KNOTS)
    for knots in (knots for knots in choices if 4 * len(knots) <= len(x)):
        if _agree(exact, between(knots, few, replicator)):
            return _restored(between(knots, points, replicator_for(points)), reference)
    return None


def _agree(exact: Bands, guessed: Bands) -> bool:
    """A band that was not asked for is NaN throughout."""
    return all(
        (np.abs(other - own) <= _TOLERANCE * exact.sd).all() or np.isnan(own).all()
        for own, other in zip(exact, guessed, strict=True)
    )


def _restored(found: Bands, reference: FloatArray) -> Bands | None:
    if found.undefined.any() or not np.isfinite(found.sd).all():
        return None
    return Bands(*(values + reference for values in found))._replace(sd=found.sd, undefined=found.undefined)
