"""What the search learned, kept for the whole run: the best fit, alarms, and witnesses of the mass.

All chains share one proposal, so R-hat cannot see a region that it misses. The witnesses come
from the search instead, and a run that leaves their mass unvisited has not converged.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference.search.families import Landmark
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.symmetry import Symmetry
from mcfit.target import Target

UNVISITED_SHARE = 0.02


class Survey(NamedTuple):
    best: FloatArray  # in natural coordinates
    sd: FloatArray
    symmetry: Symmetry
    alarms: list[str]
    witnesses: FloatArray  # (point, parameter) in the user's units, folded
    weights: FloatArray  # of the witnesses
    landmarks: list[Landmark]

    def landscape(self, target: Target) -> Landscape:
        return Landscape(target).around(self.best, self.sd)

    def to_arrays(self) -> dict[str, np.ndarray]:
        tables = {f"survey/order {number}": table for number, table in enumerate(self.symmetry.tables)}
        return tables | {
            "survey/best": np.array([self.best, self.sd]),
            "survey/angles": np.array([self.symmetry.angles, self.symmetry.centres], dtype=np.float64),
            "survey/alarms": np.array(self.alarms, dtype=str),
            "survey/witnesses": np.column_stack([self.witnesses, self.weights]),
            "survey/landmarks": np.array(self.landmarks, dtype=np.float64).reshape(-1, 4),
        }

    def unvisited(self, names: tuple[str, ...], draws: FloatArray, ess: float) -> list[str]:
        """Return an alarm if (chain, draw, parameter) draws, worth `ess`, leave known mass unvisited."""
        draws = draws[:, :: max(1, len(draws) * draws.shape[1] // 16_000)].reshape(-1, len(names))
        draws, ess = self.symmetry.fold(draws) if self.symmetry else draws, min(ess, 4000)
        found = [self._in_gaps(axis, draws[:, axis], ess) for axis in range(len(names)) if len(self.weights)]
        found += [
            mark for mark in self.landmarks if np.abs(draws[:, mark.axis] - mark.position).min() > 3 * mark.sd
        ]
        worst = max(found, key=lambda mark: mark.share, default=None)
        if not worst or worst.share <= UNVISITED_SHARE:
            return []
        name = names[worst.axis]
        return [
            f"About {worst.share:.0%} of the probability lies where the draws never went, near {name} = "
            f"{worst.position:.6g}. Use the default sampler if you chose another, or narrow the prior of "
            f"{name} to the region that you believe."
        ]

    def _in_gaps(self, axis: int, draws: FloatArray, ess: float) -> Landmark:
        """Add up the witnesses' mass in gaps between draws, beyond what chance would put there."""
        positions = self.witnesses[:, axis]
        gaps = np.searchsorted(np.sort(draws), positions)
        masses = np.bincount(gaps, self.weights)
        sure = masses - 3 * np.sqrt(np.bincount(gaps, self.weights**2)) > 10 / max(ess, 1)
        weights = np.where(sure[gaps], self.weights, 0)
        heaviest = np.flatnonzero(gaps == np.where(sure, masses, -1).argmax())
        return Landmark(
            axis,
            positions[heaviest[self.weights[heaviest].argmax()]] if sure.any() else np.nan,
            0.0,
            float(weights.sum()),
        )


def survey_from_arrays(arrays: Mapping[str, np.ndarray]) -> Survey:
    tables = tuple(table for key, table in arrays.items() if key.startswith("survey/order "))
    angles, centres = arrays["survey/angles"]
    best, sd = arrays["survey/best"]
    witnesses = arrays["survey/witnesses"]
    landmarks = [Landmark(int(axis), *rest) for axis, *rest in arrays["survey/landmarks"]]
    symmetry = Symmetry(tables, angles.astype(np.intp), centres)
    return Survey(
        best, sd, symmetry, arrays["survey/alarms"].tolist(), witnesses[:, :-1], witnesses[:, -1], landmarks
    )
