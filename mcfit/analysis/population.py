"""Groups that were never measured: a `new` one drawn from its population, or the `typical` one at its centre.

Such a group borrows a fitted one's place in the draws, so that every formula can be evaluated as it is.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.errors import InputError, listing
from mcfit.formula.tree import Node, parameters_in
from mcfit.model.frame import Frame, columns_of, groups_by
from mcfit.model.model import Model
from mcfit.model.priors.prior import Prior

UNMEASURED = ("new", "typical")


class PopulationRows(NamedTuple):
    """Rows that can be evaluated at the same draws."""

    rows: IntArray
    frame: Frame
    points: FloatArray


def prior_trees(priors: Sequence[Prior]) -> list[Node]:
    return [tree for prior in priors for tree in prior.trees]


def unmeasured_in(model: Model, labels: Mapping[str, np.ndarray]) -> dict[str, list[str]]:
    """Map each column of groups to the unmeasured ones among `labels`. A fitted group keeps its name."""
    families = [prior.leaf.label for prior in model.priors if prior.leaf.kind == "grouped"]
    found = {
        family.column: [
            word for word in UNMEASURED if word not in family.labels and word in labels[family.column]
        ]
        for family in families
        if family.column in labels
    }
    return {column: words for column, words in found.items() if words}


def populations(model: Model, trees: Sequence[Node], columns: Sequence[str]) -> list[Prior]:
    """Return the priors from which the trees' groups of these columns are drawn, each after its parents."""
    needed, found = set(parameters_in(*trees)), []
    for prior in reversed(model.drawing_order):
        if prior.leaf in needed and prior.leaf.kind == "grouped" and prior.leaf.label.column in columns:
            found.append(prior)
            needed |= set(parameters_in(*prior.trees))
    return found[::-1]


def is_population(prior: Prior) -> bool:
    """A prior describes the groups if it was fitted, or is of deviations as in mu + tau * z[group]."""
    if prior.conditional or not prior.distribution.location_and_scale:
        return prior.conditional
    arguments = dict(zip(prior.distribution.arguments, prior.arguments, strict=True))
    location, scale = (
        prior.frame.constant(arguments[name]) for name in prior.distribution.location_and_scale
    )
    return bool((location == 0).all() and (scale <= 1).all())


def split_by_population(
    model: Model, frame: Frame, points: FloatArray, priors: Sequence[Prior], rng: np.random.Generator
) -> Iterator[PopulationRows]:
    """Split the rows by the population that they are of, and put its draws in place of a fitted group's."""
    families = {prior.leaf.label.column: prior.leaf.label for prior in priors}
    if not families:
        yield PopulationRows(np.arange(frame.rows), frame, points)
        return
    numeric, labelled = columns_of(*prior_trees(priors))
    # One seed for all parts keeps a band smooth along a covariate of the population.
    seed = int(rng.integers(2**63))
    for rows in groups_by(frame, sorted({*families, *numeric, *labelled})).rows():
        table = frame.take(rows).table
        labels = {column: str(table.labels(column)[0]) for column in families}
        words = {column: label for column, label in labels.items() if label not in families[column].labels}
        words = {column: label for column, label in words.items() if label in UNMEASURED}
        own = Frame(
            table.with_columns({column: np.full(len(rows), families[column].labels[0]) for column in words})
        )
        yield PopulationRows(rows, own, _drawn(model, own.take(np.arange(1)), points, priors, words, seed))


def _drawn(
    model: Model, row: Frame, points: FloatArray, priors: Sequence[Prior], words: Mapping[str, str], seed: int
) -> FloatArray:
    points, rng = points.copy(), np.random.default_rng(seed)
    chosen = [prior.on(row) for prior in priors if prior.leaf.label.column in words]
    for prior in chosen:
        is_new = words[prior.leaf.label.column] == "new"
        points[:, prior.indices[:1]] = prior.draw(rng, points) if is_new else prior.median(points)
    # The constraints bind a new group too.
    leaves = {prior.leaf for prior in chosen}
    for constraint in model.constraints:
        if leaves & set(parameters_in(constraint)) and row.can_evaluate(constraint):
            points = points[row.evaluate([constraint], points)[0][:, 0] != 0]
            if not len(points):
                raise InputError(f"No {listing(words.values())} {listing(words)} meets the constraints.")
    return points
