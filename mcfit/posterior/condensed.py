"""Many rows under normal noise, reduced to a few that give the same sum of squares for a smooth curve.

The rows are sorted by the curve's one column, and cut into pieces. Each piece becomes the nodes of the
Gaussian quadrature for its own rows and weights (Golub and Welsch 1969). That is exact wherever the curve is
a polynomial on each piece, and so a caller must check it against all the rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.formula.operator import Operator
from mcfit.formula.parser import expand
from mcfit.formula.tree import ONE, Node, number, walk
from mcfit.model.dataset import Dataset
from mcfit.model.noise.likelihood import Likelihood
from mcfit.posterior.parts import Part, parts_of

_NODES = 8  # of each piece, which make it exact up to degree 7
_PIECES = (16, 128, 1024)
_LEAST_GAIN = 10  # in the number of rows

# A condensed row's residual is _TARGET - _ROOT * curve, where _ROOT is the root of its weight.
_TARGET, _ROOT = Node("column", ("condensed target",)), Node("column", ("condensed root",))


@dataclass(frozen=True, eq=False, kw_only=True)
class _Condensed(Dataset):
    """A dataset whose frame has the condensed rows."""

    scale: Node  # the factor that every error bar has
    rows: int  # before condensing
    mean_log_bar: float

    @cached_property
    def likelihood(self) -> Likelihood:
        curve, share = _ROOT * self.formula, number(self.rows / self.frame.rows)
        z = (_TARGET - curve) / self.scale
        normaliser = share * expand(
            "-(log(sd) + bar + 0.5 * log(2 * pi))", sd=self.scale, bar=number(self.mean_log_bar)
        )
        return Likelihood(
            expand("-0.5 * z^2 + normaliser", z=z, normaliser=normaliser),
            [(curve, ONE / self.scale), (self.scale, expand("sqrt(2 * n) / sd", n=share, sd=self.scale))],
            guide=z,
            normaliser=normaliser,
        )


def condensed_parts(datasets: Sequence[Dataset]) -> Iterator[list[Part]]:
    """Yield ever finer stand-ins for the datasets' rows, for as long as they save work."""
    for pieces in _PIECES:
        condensed = [_condensed(dataset, pieces) for dataset in datasets]
        if not any(condensed):
            return
        others = [dataset for dataset, part in zip(datasets, condensed, strict=True) if not part]
        yield [*filter(None, condensed), *parts_of(others)]


def _condensed(dataset: Dataset, pieces: int) -> Part | None:
    frame = dataset.frame
    if frame.rows < _LEAST_GAIN * _NODES * pieces or not dataset.response:
        return None
    if not ((column := _sole_column(dataset.formula)) and (factors := _scale_and_bar(dataset))):
        return None
    scale, bar = factors
    x, y, bars = (frame.constant(tree) for tree in (column, dataset.response, bar))
    if not (np.isfinite([x, y, bars]).all() and (bars > 0).all()):
        return None
    order = np.argsort(x, kind="stable")
    rules = [_quadrature(x[rows], y[rows], 1 / bars[rows]) for rows in np.array_split(order, pieces)]
    nodes, roots, targets = np.hstack(rules)
    few = frame.take(order[: len(nodes)]).with_extra({column: nodes, _ROOT: roots, _TARGET: targets})
    mean_log_bar = float(np.log(bars).mean())
    condensed = _Condensed(
        dataset.data, few, dataset.formula, scale=scale, rows=frame.rows, mean_log_bar=mean_log_bar
    )
    return Part([condensed], few, stands_for=frame.rows)


def _sole_column(curve: Node) -> Node | None:
    """Return the one column that a curve reads, if it can be smooth and is cheap between the rows."""
    nodes = walk(curve)
    if curve.couples_rows or any(
        node.function.jumps or node.function.runs_code or isinstance(node.label, Operator) for node in nodes
    ):
        return None
    leaves = [node for node in nodes if node.kind in ("column", "grouped")]
    return leaves[0] if len(leaves) == 1 and isinstance(leaves[0].label, str) else None


def _scale_and_bar(dataset: Dataset) -> tuple[Node, Node] | None:
    """Split independent normal noise into a factor for all rows, and one that has no parameters."""
    noise = dataset.noise
    if not noise or noise.kind.name != "normal" or noise.correlation or noise.uncertain or noise.limits:
        return None
    sd = noise.tree("sd", dataset.formula)
    first, second = sd.arguments if sd.operation == "*" else (sd, ONE)
    splits = [(first, second), (second, first), (ONE, sd)]
    return next(((scale, bar) for scale, bar in splits if not (scale.by_row or bar.by_point)), None)


def _quadrature(x: FloatArray, y: FloatArray, roots: FloatArray) -> FloatArray:
    """Return nodes, roots of weights and targets for sorted rows. The last holds what no curve can fit."""
    middle, half = (x[0] + x[-1]) / 2, (x[-1] - x[0]) / 2
    unit, targets = (x - middle) / (half or 1), roots * y
    basis = np.linalg.qr(np.polynomial.legendre.legvander(unit, _NODES - 1) * roots[:, None]).Q
    nodes, rotation = np.linalg.eigh(basis.T @ (unit[:, None] * basis))
    projection = targets @ basis
    rule = [np.clip(middle + half * nodes, x[0], x[-1]), roots @ basis @ rotation, projection @ rotation]
    return np.column_stack([rule, [x[0], 0, np.linalg.norm(targets - basis @ projection)]])
