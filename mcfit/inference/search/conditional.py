"""The linear parameters and the noise scale, given the rest."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, diagonal, factor_of_vectors, solve_upper
from mcfit.target import LinearStructure, LinearSystem

Arrays = TypeVar("Arrays", bound=tuple[FloatArray, ...])


def in_batches(
    work: Callable[[FloatArray], Arrays], points: FloatArray, linear: LinearStructure
) -> tuple[FloatArray, ...]:
    """Bound the memory of work that holds a few matrices per point."""
    size = max(1, 250_000 // (len(linear.indices) + 1) ** 2)
    if len(points) <= size:
        return work(points)
    parts = [work(points[first : first + size]) for first in range(0, len(points), size)]
    return tuple(np.concatenate(arrays) for arrays in zip(*parts, strict=True))


class Gaussian(NamedTuple):
    """Per point: β has precision RᵀR and mean R⁻¹ shift."""

    factor: FloatArray
    shift: FloatArray

    def at(self, standard: FloatArray | float = 0.0) -> FloatArray:
        return solve_upper(self.factor, self.shift + standard)


def given_rest(
    system: LinearSystem,
    scale: FloatArray,
    prior: tuple[FloatArray, FloatArray],
    held: BoolArray,
    values: FloatArray,
) -> Gaussian:
    """Condition on the `held` linear parameters having `values`; they come out as standard normal.

    `prior` is the centre and 1 / sd of a weak Gaussian stand-in, which keeps the answer defined
    where the data say nothing.
    """
    count, size = values.shape
    centre, root = prior
    vectors = np.zeros((count, size + 1, 2 * size + 1))
    np.divide(system.factor.swapaxes(1, 2), scale[:, None, None], out=vectors[:, :, : size + 1])
    basis, target = vectors[:, :size, : size + 1], vectors[:, size, : size + 1]
    if held.any():
        target -= np.einsum("pk,pkr->pr", np.where(held, values, 0), basis)
        basis *= ~held[..., None]
    if not root.all():
        lengths = np.sqrt(np.einsum("pkr,pkr->pk", basis, basis))
        root = np.where(root > 0, root, np.where(lengths > 0, 1e-14 * lengths, 1))
    diagonal(vectors[:, :size, size + 1 :])[...] = np.where(held, 1, root)
    vectors[:, size, size + 1 :] = np.where(held, 0, root * centre)
    factor = factor_of_vectors(vectors)
    return Gaussian(factor[:, :size, :size], factor[:, :size, size])


def squared_residuals(system: LinearSystem, values: FloatArray) -> FloatArray:
    residuals = np.einsum("prk,pk->pr", system.factor[:, :, :-1], values) - system.factor[:, :, -1]
    return np.einsum("pr,pr->p", residuals, residuals)


def log_likelihood(linear: LinearStructure, system: LinearSystem, points: FloatArray) -> FloatArray:
    """Read the likelihood off an exact system, with no pass over the rows."""
    squares = squared_residuals(system, points[:, linear.indices])
    if linear.scale is None:
        return system.log_normaliser - squares / 2
    scale = points[:, linear.scale]
    return system.log_normaliser - squares / (2 * scale**2) - linear.rows * np.log(scale)
