"""Copies of one fit: components that can swap labels, and angles that repeat. We sample one copy."""

import math
from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray
from mcfit.target import Target


class Symmetry(NamedTuple):
    """As a log density it is the restriction to one copy, scaled to keep the evidence."""

    tables: tuple[IntArray, ...]  # (component, parameter), ordered by the first parameter
    angles: IntArray
    centres: FloatArray  # of the angles' windows

    def __bool__(self) -> bool:
        return bool(self.tables or self.angles.size)

    def fold(self, points: FloatArray) -> FloatArray:
        """Map each point to its copy. Logarithms keep order, so natural coordinates work too."""
        points = points.copy()
        offsets = points[:, self.angles] - self.centres
        points[:, self.angles] -= 2 * np.pi * np.round(offsets / (2 * np.pi))
        for table in self.tables:
            order = np.argsort(points[:, table[:, 0]], axis=1)
            points[:, table] = np.take_along_axis(points[:, table], order[:, :, None], axis=1)
        return points

    def __call__(self, points: FloatArray) -> FloatArray:
        inside = (np.abs(points[:, self.angles] - self.centres) <= np.pi).all(axis=1)
        for table in self.tables:
            inside &= (np.diff(points[:, table[:, 0]], axis=1) >= 0).all(axis=1)
        return np.where(inside, sum(math.lgamma(len(table) + 1) for table in self.tables), -np.inf)


def symmetry_at(target: Target, point: FloatArray, sd: FloatArray, linear: BoolArray) -> Symmetry:
    """Order components by the parameter that best tells them apart at this fit.

    A position or a lifetime is preferred to a height, and an angle has no order.
    """
    tables = []
    for table in target.interchangeable:
        gaps = np.diff(np.sort(point[table], axis=0), axis=0).min(axis=0) / sd[table].max(axis=0)
        merit = np.where(linear[table[0]], np.minimum(gaps, 3) / 1000, gaps)
        key = int(np.where(target.space.periodic[table[0]], -1, merit).argmax())
        tables.append(np.roll(table, -key, axis=1))
    angles = np.flatnonzero(target.space.periodic)
    plain = Symmetry(tuple(tables), angles, np.zeros(len(angles)))
    return plain._replace(centres=plain.fold(point[None])[0, angles])
