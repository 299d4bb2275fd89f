"""The little that init reads from a formula about each parameter. The rest it learns by evaluating."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcfit.arrays import IntArray
from mcfit.formula.structure import interchangeable, linear_parameters, oscillating_parameters
from mcfit.formula.tree import Node, parameters_in, walk
from mcfit.model.frame import Frame
from mcfit.model.model import Model


class Span(NamedTuple):
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    def within(self, limits: "Span") -> "Span":
        return Span(max(self.low, limits.low), min(self.high, limits.high))


def hull(values: Sequence[float]) -> Span:
    return Span(float(min(values)), float(max(values)))


@dataclass(frozen=True, eq=False)
class Parameter:
    """A parameter that needs a prior, with all its groups."""

    name: str
    indices: IntArray  # its positions in a point, one for each group
    is_linear: bool
    is_offset: bool  # whether it is only added to the curve
    may_oscillate: bool
    column: Span | None  # the range of the column that it is a place along, as x0 is in x - x0
    is_break: bool  # whether the curve has a jump or a kink at that place

    @property
    def has_origin(self) -> bool:
        """Whether its sign depends only on where x or y is counted from."""
        return self.is_offset or self.column is not None


def curves_of(model: Model) -> list[Node]:
    return [dataset.model for dataset in model.datasets if dataset.model]


def curve_parameters(model: Model, names: Collection[str]) -> list[Parameter]:
    """Describe those of the curve's parameters that are named."""
    curves = curves_of(model)
    priors = [prior for prior in model.priors if prior.name in names]
    linear = linear_parameters(curves, [prior.leaf for prior in priors])
    terms = walk(*curves, enter=_is_sum)
    used_otherwise = parameters_in(*(node for node in terms if node.arguments and not _is_sum(node)))
    oscillating = oscillating_parameters(*curves)
    columns: dict[Node, Span] = {}
    breaks: dict[Node, Span] = {}
    for dataset, curve in zip(model.datasets, curves, strict=True):
        columns.update(_places(dataset.frame, [curve]))
        breaks.update(_places(dataset.frame, [node for node in walk(curve) if _is_switch(node)]))
    return [
        Parameter(
            prior.name,
            prior.indices,
            is_linear=prior.leaf in linear,
            is_offset=prior.leaf not in used_otherwise,
            may_oscillate=prior.leaf in oscillating or bool(model.python_calls),
            column=None if prior.leaf in linear else columns.get(prior.leaf),
            is_break=prior.leaf in breaks,
        )
        for prior in priors
    ]


def _is_sum(node: Node) -> bool:
    return node.operation in ("+", "-")


def _is_switch(node: Node) -> bool:
    return node.function.jumps or node.function.kinks


def _places(frame: Frame, trees: list[Node]) -> Iterator[tuple[Node, Span]]:
    """Yield each parameter that is subtracted from, or compared with, a column or a formula of columns."""
    for node in walk(*trees):
        if len(node.arguments) != 2 or not (node.operation == "-" or _is_switch(node)):
            continue
        for column, leaf in (node.arguments, node.arguments[::-1]):
            is_known = column.by_row and not (column.by_point or column.variables)
            if is_known and leaf.kind in ("parameter", "grouped"):
                values = frame.constant(column)
                values = values[np.isfinite(values)]
                if values.size and values.min() < values.max():
                    yield leaf, Span(float(values.min()), float(values.max()))


def alike_components(model: Model, parameters: list[Parameter]) -> list[list[list[Parameter]]]:
    """Find the terms that can swap places, such as two peaks, each as its parameters in matching order."""
    by_name = {parameter.name: parameter for parameter in parameters}
    by_leaf = {prior.leaf: by_name[prior.name] for prior in model.priors if prior.name in by_name}
    kinds = {leaf: leaf.kind == "grouped" and leaf.label.column for leaf in by_leaf}
    return [
        sorted(([by_leaf[leaf] for leaf in term] for term in terms), key=lambda term: term[0].indices[0])
        for terms in interchangeable(curves_of(model), kinds)
    ]
