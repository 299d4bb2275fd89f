"""Targets written by hand, with no config, formula or structure."""

import numpy as np

from mcfit.arrays import log_sum
from mcfit.target import Space, Structure

HALF_WIDTH = 10.0


class Gaussians:
    """A sum of round Gaussians, under a uniform prior. Its evidence is the prior's density."""

    def __init__(self, weights, centres, sds, structure=None):
        self.weights, self.centres, self.sds = (
            np.array(part, dtype=float) for part in (weights, centres, sds)
        )
        size = self.centres.shape[1]
        no, ends = np.zeros(size, dtype=bool), np.full(size, HALF_WIDTH)
        self.space = Space(tuple(f"u{axis}" for axis in range(size)), -ends, ends, no, no, ~no, no)
        self.structure = structure or Structure()
        self.log_evidence = -size * np.log(2 * HALF_WIDTH)

    def log_prior(self, points):
        return np.where((np.abs(points) <= HALF_WIDTH).all(axis=1), self.log_evidence, -np.inf)

    def guess(self, rng, count):
        return rng.uniform(-HALF_WIDTH, HALF_WIDTH, (count, self.centres.shape[1]))

    def gradient(self, points):
        sds, size = self.sds[:, None], points.shape[1]
        standard = (points - self.centres[:, None]) / sds[..., None]
        parts = (
            np.log(self.weights[:, None] / (np.sqrt(2 * np.pi) * sds) ** size) - (standard**2).sum(axis=2) / 2
        )
        slopes = -np.einsum("kp,kpi->pi", np.exp(parts - log_sum(parts)) / sds, standard)
        return np.nan_to_num(log_sum(parts)) + self.log_prior(points), np.nan_to_num(slopes)

    def __call__(self, points):
        return self.gradient(points)[0]
