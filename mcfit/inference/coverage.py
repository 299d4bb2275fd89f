"""The alarm for mass that the draws never visit.

All chains share one proposal, so R-hat cannot see a region that it misses. The draws are therefore checked
against a weighted reference sample, which comes from the search and from tuning.
"""

import math
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray, each_column
from mcfit.diagnostics import normalised_weights
from mcfit.inference.tuning.pool import resample

_MOST_POINTS, _MOST_VALUES, _MOST_DRAWS = 4000, 200_000, 16_000
# A gap is suspect if it holds as much mass as this many effective draws, and is this many sds wide.
_CHANCE_DRAWS, _NARROWEST_GAP = 10, 0.03
# Missed mass matters if it is this share of what lies beyond one end of the interval.
_SHARE_OF_TAIL = 0.2


def mass_that_matters(interval: float) -> float:
    return _SHARE_OF_TAIL * (1 - max(interval, 0.95)) / 2


class Missed(NamedTuple):
    share: float
    axis: int  # the parameter in which the place differs most from the draws
    value: float
    distance: float  # along that axis, to the nearest draw

    def alarm(self, names: tuple[str, ...], is_default: bool) -> str:
        name, ratio = names[self.axis], abs(self.value) / max(self.distance, 1e-300)
        digits = int(np.clip(math.log10(max(ratio, 1)) + 3, 3, 15))
        share = f"{self.share:.0%}" if self.share > 0.02 else f"{self.share:.1%}"
        remedy = "Narrow" if is_default else "Use the default sampler, or narrow"
        return (
            f"About {share} of the probability lies where the draws never went, near {name} = "
            f"{self.value:.{digits}g}. {remedy} the prior of {name} to the region that you believe."
        )


class Reference(NamedTuple):
    points: FloatArray  # (point, parameter), in the user's units
    weights: FloatArray  # each one's share of the whole posterior

    def missed(self, draws: FloatArray, ess: float) -> Missed | None:
        """Find the most mass that lies in gaps between the draws, beyond what chance would leave there."""
        if not len(self.weights):
            return None
        draws, found = draws[:: max(1, len(draws) // _MOST_DRAWS)], []
        least = _CHANCE_DRAWS / np.clip(ess, 1, _MOST_DRAWS)
        for column, values in zip(each_column(draws), self.points.T, strict=True):
            ordered, order = np.sort(column), values.argsort()
            edges = np.concatenate([[-np.inf], ordered, [np.inf]])
            wide = (edges[1:] - edges[:-1] > _NARROWEST_GAP * ordered.std()).nonzero()[0]
            first, last = values[order].searchsorted(edges[[wide, wide + 1]], side="right")
            weights = np.concatenate([[0], self.weights[order]])
            masses, squares = (sums[last] - sums[first] for sums in (weights.cumsum(), (weights**2).cumsum()))
            if (is_sure := masses - 2 * np.sqrt(squares) > least).any():
                heaviest = (masses * is_sure).argmax()
                found.append((masses[is_sure].sum(), np.sort(order[first[heaviest] : last[heaviest]])))
        return self._described(*max(found, key=lambda pair: pair[0]), draws) if found else None

    def _described(self, share: float, rows: IntArray, draws: FloatArray) -> Missed:
        point = self.points[rows[self.weights[rows].argmax()]]
        distances = np.abs(draws - point).min(axis=0)
        axis = int(np.nan_to_num(distances / draws.std(axis=0)).argmax())
        return Missed(float(share), axis, float(point[axis]), float(distances[axis]))


def reference_of(points: FloatArray, log_weights: FloatArray, rng: np.random.Generator) -> Reference:
    weights, most = normalised_weights(log_weights), min(_MOST_POINTS, _MOST_VALUES // points.shape[1])
    if len(points) > most:
        weights = np.bincount(resample(log_weights, most, rng), minlength=len(points)) / most
    # Copies of one point are no more telling than that point.
    _, rows, copies = np.unique(points.sum(axis=1), return_index=True, return_inverse=True)
    weights = np.bincount(copies, weights).astype(np.float64)
    return Reference(points[rows[weights > 0]], weights[weights > 0])
