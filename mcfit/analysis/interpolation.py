"""Bands at very many rows of one column, interpolated between a few of them.

What is interpolated is the distance from one draw's curve, which is evaluated at every row. That distance
is about one sd, so the error is small beside the band however steep or well measured the curve is.
"""

from collections.abc import Callable

import numpy as np

from mcfit.analysis.predict import Bands, bands
from mcfit.arrays import FloatArray
from mcfit.formula.tree import Node
from mcfit.model.frame import Frame, columns_of
from mcfit.model.noise.simulation import Replicator

_FEWEST_ROWS, _KNOTS = 20_000, 2000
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
    knots = np.argsort(x)[np.linspace(0, len(x) - 1, _KNOTS).astype(np.intp)]
    frame = frame.with_extra({_REFERENCE: reference})

    def between_knots(draws: FloatArray, replicator: Replicator | None) -> Bands:
        known = bands(curve, frame.take(knots), draws, interval, replicator, _REFERENCE)
        return Bands(*(np.interp(x, x[knots], values) for values in known))

    few = points[:: -(-len(points) // _CHECKED_DRAWS)]
    replicator = replicator_for(few)
    if replicator and replicator.whole:  # The band of counts moves in steps.
        return None
    exact = bands(curve, frame, few, interval, replicator, _REFERENCE)
    for own, guessed in zip(exact, between_knots(few, replicator), strict=True):
        agrees = np.abs(guessed - own) <= _TOLERANCE * exact.sd
        if not (agrees.all() or np.isnan(own).all()):  # A band that was not asked for is NaN.
            return None
    found = between_knots(points, replicator_for(points))
    if found.undefined.any() or not np.isfinite(found.sd).all():
        return None
    return Bands(*(values + reference for values in found))._replace(sd=found.sd, undefined=found.undefined)
