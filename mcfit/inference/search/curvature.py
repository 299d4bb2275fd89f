"""The Fisher information in natural coordinates, and Newton steps with it.

Where there are groups, the matrix has a small block for each and a border for the shared parameters. The
groups are eliminated first (a Schur complement), so the work grows only in proportion to their number.
"""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import (
    BoolArray,
    FloatArray,
    cholesky,
    column_lengths,
    diagonal,
    factor_of_vectors,
    finite_or_zero,
    solve_lower,
    solve_upper,
    with_diagonal,
)
from mcfit.inference.costs import factor_seconds
from mcfit.inference.search.landscape import Landscape
from mcfit.target import Cost, Groups

_ANGLE_ROOT = np.sqrt(3) / np.pi  # 1 / sd of a uniform angle


class Factor(NamedTuple):
    """Upper triangular R, where RᵀR is a precision, with the groups' members first."""

    outer: FloatArray  # (point, outer, outer); alone, it is the factor of the outer parameters' marginal
    inner: FloatArray  # (point, group, family, family)
    border: FloatArray  # (point, group, outer, family)
    groups: Groups | None

    @property
    def log_volumes(self) -> FloatArray:
        pivots = diagonal(self.outer), diagonal(self.inner).reshape(len(self.outer), -1)
        return -np.log(np.hstack(pivots)).sum(axis=1)

    def newton(self, gradients: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the steps to the top of the quadratic, and each parameter's share of the gain."""
        if not self.groups:
            half = solve_lower(self.outer, gradients)
            return solve_upper(self.outer, half), half**2 / 2
        members, shared = self.groups.members, self.groups.shared
        half, steps = np.empty_like(gradients), np.empty_like(gradients)
        half[:, members] = inner = solve_lower(self.inner, gradients[:, members])
        rest = gradients[:, shared] - np.einsum("pgsf,pgf->ps", self.border, inner)
        half[:, shared] = solve_lower(self.outer, rest)
        steps[:, shared] = solve_upper(self.outer, half[:, shared])
        rest = inner - np.einsum("pgsf,ps->pgf", self.border, steps[:, shared])
        steps[:, members] = solve_upper(self.inner, rest)
        return steps, half**2 / 2


class Curvature(NamedTuple):
    outer: FloatArray  # the information's triangular factor; with groups, the shared block itself
    inner: FloatArray  # as `Groups.information` gives it
    lengths: FloatArray  # (point, parameter): 1 / sd given all the others
    groups: Groups | None

    def repeated(self, times: int) -> "Curvature":
        arrays = (array.repeat(times, axis=0) for array in (self.outer, self.inner, self.lengths))
        return Curvature(*arrays, self.groups)  # type: ignore[call-arg, arg-type]

    def factor(self, roots: FloatArray, held: BoolArray | bool = False) -> Factor:
        """Add roots² to the diagonal. The `held` parameters are cut off, and given unit precision."""
        free = np.logical_not(held, out=np.empty(self.lengths.shape, dtype=bool))
        roots = np.where(free, roots, 1)
        if not self.groups:
            return Factor(with_diagonal(self.outer * free[:, None], roots), self.inner, self.inner, None)
        members, shared, families = self.groups.members, self.groups.shared, self.groups.members.shape[1]
        # Sums of squares have half the digits of their factors.
        added = roots**2 + 1e-10 * (self.lengths * free) ** 2
        inner = self.inner[..., :families] * free[:, members, None] * free[:, members[:, None]]
        diagonal(inner)[...] += added[:, members]
        inner = cholesky(inner.reshape(-1, families, families))[0].reshape(inner.shape)
        border = self.inner[..., families:] * free[:, members, None] * free[:, None, None, shared]
        border = solve_lower(inner[:, :, None], border.swapaxes(2, 3))
        outer = self.outer * free[:, shared, None] * free[:, None, shared]
        outer -= np.einsum("pgsf,pgtf->pst", border, border)
        diagonal(outer)[...] += added[:, shared]
        return Factor(cholesky(outer)[0], inner, border, self.groups)


def curvature_at(landscape: Landscape, points: FloatArray) -> Curvature:
    user = landscape.density.to_user(points)
    slopes, groups = landscape.density.slopes(user), landscape.groups
    if not groups:
        exact = landscape.structure.curvature
        outer = exact(user) * slopes[:, None] if exact else _by_differences(landscape, points)
        return Curvature(outer, np.empty((len(points), 0, 0, 0)), column_lengths(outer), None)
    inner, outer = groups.information(user)
    own, shared, families = slopes[:, groups.members], slopes[:, groups.shared], groups.members.shape[1]
    inner *= own[..., None]
    inner[..., :families] *= own[:, :, None]
    inner[..., families:] *= shared[:, None, None]
    outer *= shared[:, None] * shared[..., None]
    squares = np.empty_like(points)
    squares[:, groups.members], squares[:, groups.shared] = diagonal(inner[..., :families]), diagonal(outer)
    return Curvature(outer, inner, np.sqrt(squares), groups)


def newton_cost(landscape: Landscape) -> Cost:
    """The cost of a gradient, the curvature and its factor."""
    width = len(landscape.outer) + (landscape.groups.members.shape[1] if landscape.groups else 0)
    return landscape.density.cost.times(5 + width / 2, factor_seconds(width) * landscape.size / width)


def prior_roots(landscape: Landscape, curvature: Curvature) -> FloatArray:
    """Return the 1 / sd that each prior adds. An angle's adds nothing unless the data leave it free."""
    if not landscape.space.periodic.any():
        return landscape.prior_root
    shortfall = np.sqrt(np.maximum(_ANGLE_ROOT**2 - curvature.lengths**2, 0))
    return np.where(landscape.space.periodic, shortfall, landscape.prior_root)


def blocked(landscape: Landscape, points: FloatArray, gradients: FloatArray) -> BoolArray:
    """Mark the parameters that press against a bound."""
    return ((points <= landscape.lower) & (gradients < 0)) | ((points >= landscape.upper) & (gradients > 0))


def _by_differences(landscape: Landscape, points: FloatArray) -> FloatArray:
    """With no rows there is no Fisher information, so use the Hessian, made positive."""
    widths = np.minimum(np.maximum(np.abs(points), 1e-3), 1 / landscape.prior_root)
    steps = np.maximum(1e-5 * widths, 1e-13 * np.abs(points))
    steps = np.where(points + steps > landscape.upper, -steps, steps)
    moved = points[:, None] + steps[:, None] * np.eye(landscape.size)
    slopes = landscape.density.gradient(moved.reshape(-1, landscape.size))[1].reshape(moved.shape)
    changes = slopes - landscape.density.gradient(points)[1][:, None]
    hessian = finite_or_zero(changes / steps[..., None])
    lengths = np.sqrt(np.abs(diagonal(hessian)))
    lengths = np.where(lengths > 0, lengths, 1)[..., None]
    sizes, axes = np.linalg.eigh((hessian + hessian.swapaxes(1, 2)) / 2 / lengths / lengths.swapaxes(1, 2))
    return factor_of_vectors(axes * lengths * np.sqrt(np.abs(sizes))[:, None])
