"""The log density and its curvature group by group, where each row belongs to one group."""

from collections.abc import Callable, Sequence

import numpy as np

from mcfit.arrays import FloatArray, IntArray, finite_or_zero
from mcfit.formula.derivative import mixed_families
from mcfit.formula.tree import Family, parameters_in
from mcfit.posterior.squares import Slope, Squares, sum_by_position
from mcfit.posterior.term import MemberSums, Term, arithmetic, chunks
from mcfit.target import Groups, defined


def find_groups(
    priors: Sequence[Term],
    likelihoods: Sequence[Term],
    size: int,
    within_bounds: Callable[[FloatArray], FloatArray],
) -> Groups | None:
    """Take the column with the most members, if nothing ties one of its groups to another."""
    trees = [term.log_density for term in (*priors, *likelihoods)]
    leaves, columns = parameters_in(*trees), dict[str, list[Family]]()
    for family in sorted(
        {leaf.label for leaf in leaves if leaf.kind == "grouped"}, key=lambda one: one.first
    ):
        columns.setdefault(family.column, []).append(family)
    families = max(columns.values(), key=lambda some: sum(len(one.labels) for one in some), default=[])
    if len({family.labels for family in families}) != 1 or len(families[0].labels) < 2:
        return None
    members = np.column_stack([family.indices for family in families])
    named = [leaf.label for leaf in leaves if leaf.kind == "parameter"]
    if np.isin(named, members).any() or any(leaf.label in families for leaf in mixed_families(*trees)):
        return None
    parts = _Parts(priors, likelihoods, families, size, within_bounds)
    return Groups(members, parts.shared, parts.values, parts.information)


class _Parts:
    def __init__(
        self,
        priors: Sequence[Term],
        likelihoods: Sequence[Term],
        families: Sequence[Family],
        size: int,
        within_bounds: Callable[[FloatArray], FloatArray],
    ) -> None:
        self._within_bounds = within_bounds
        self._groups = len(families[0].labels)
        self._families = len(families)
        self._column = np.full(size, -1)  # of each parameter, in a group's block of the information
        for number, family in enumerate(families):
            self._column[family.indices] = number
        self.shared = np.flatnonzero(self._column < 0)
        self._column[self.shared] = len(families) + np.arange(len(self.shared))

        def with_groups(term: Term) -> tuple[Term, IntArray, MemberSums]:
            """Rows with no member count as one more group."""
            own = [
                leaf
                for leaf in parameters_in(term.log_density)
                if leaf.kind == "grouped" and leaf.label in families
            ]
            groups = (
                term.frame.position(own[0]) - own[0].label.first
                if own
                else np.full(term.frame.rows, self._groups)
            )
            return term, groups, MemberSums(groups)

        self._priors, self._likelihoods = (
            [with_groups(term) for term in some] for some in (priors, likelihoods)
        )
        self._rows = max(term.frame.rows for term in likelihoods)

    def values(self, points: FloatArray) -> FloatArray:
        def add(
            terms: list[tuple[Term, IntArray, MemberSums]], points: FloatArray, totals: FloatArray
        ) -> FloatArray:
            for term, groups, sums in terms:
                if groups[0] == self._groups:
                    term.add_values(points, totals[:, -1])
                    continue
                for chunk in chunks(len(points), term.frame.rows, term.rows.width, term.call_cost):
                    sums.add(term.rows(points[chunk])[0], totals[chunk])
            return defined(totals)

        totals = np.zeros((len(points), self._groups + 1))
        totals[:, -1] = self._within_bounds(points)
        with arithmetic(self._rows):
            totals = add(self._priors, points, totals)
            allowed = totals[:, -1] > -np.inf
            totals[allowed] = add(self._likelihoods, points[allowed], totals[allowed])
        return totals

    def information(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        count, width = len(points), self._families + len(self.shared)
        inner = np.zeros((self._families, width, count, self._groups))
        outer = np.zeros((count, len(self.shared), len(self.shared)))
        with arithmetic(self._rows):
            for term, groups, sums in (*self._priors, *self._likelihoods):
                for chunk in chunks(count, term.frame.rows, term.slopes.width):
                    for slopes, weight in zip(*term.slopes(points[chunk]), strict=True):
                        self._add(slopes, weight, groups, sums, inner[:, :, chunk], outer[chunk])
        return finite_or_zero(inner).transpose(2, 3, 0, 1), finite_or_zero(outer)

    def _add(
        self,
        slopes: list[Slope],
        weight: FloatArray,
        groups: IntArray,
        sums: MemberSums,
        inner: FloatArray,
        outer: FloatArray,
    ) -> None:
        own, shared = [], []
        for position, values in slopes:
            column, weighted = self._column[position], finite_or_zero(np.asarray(values * weight))
            if np.max(column) < self._families:
                own.append(Slope(int(np.max(column)), weighted))
            else:
                shared.append(Slope(int(column) if np.ndim(column) == 0 else column, weighted))
        Squares(outer).add(
            [Slope(column - self._families, values) for column, values in shared], 1.0, len(groups)
        )
        for family, first in own:
            for column, second in (*own, *shared):
                if isinstance(column, int):
                    sums.add(first * second, inner[family, column])
                else:  # a family of another column
                    cells = sum_by_position(
                        first * second, column * self._groups + groups, len(outer), inner[0, :, 0].size
                    )
                    inner[family] += cells.reshape(len(outer), -1, self._groups).swapaxes(0, 1)
