"""What inference may know of a model: a log density on batches, and the structure that speeds it up.

Points are (point, parameter) arrays throughout.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray


def defined(values: FloatArray) -> FloatArray:
    """NaN means zero density. So does +inf, which only a set of no probability can have."""
    return np.where(values < np.inf, values, -np.inf)


class LogDensity(Protocol):
    def __call__(self, points: FloatArray, /) -> FloatArray:
        """Map (point, parameter) to (point,); -inf outside the support, and never NaN."""


class Differentiable(LogDensity, Protocol):
    def gradient(self, points: FloatArray, /) -> tuple[FloatArray, FloatArray]:
        """Return the values and their (point, parameter) gradient, which is always finite."""

    def curvature(self, points: FloatArray, /) -> FloatArray:
        """Return upper triangular R, (point, parameter, parameter), where RᵀR is the Fisher information."""


class ZeroDensityError(Exception):
    """No point was found where the posterior is above zero."""


class Allowed(NamedTuple):
    """Draws from the priors that meet the constraints."""

    points: FloatArray  # may be fewer than were wanted, or none
    log_share: float  # the log of the prior probability that the constraints hold
    error: float  # of `log_share`


class Proposal(Protocol):
    def draw(self, rng: np.random.Generator, count: int, /) -> FloatArray: ...

    def log_density(self, points: FloatArray, /) -> FloatArray: ...


DEFAULT_CHAINS = 4
# R-hat needs about 100 effective draws in each half of a chain.
FEWEST_DRAWS_PER_CHAIN = 200


class Plan(NamedTuple):
    """What a run is asked to do."""

    start: FloatArray  # NaN where not given, as in `widths`
    widths: FloatArray  # of Metropolis steps
    sampler: str = "auto"  # or metropolis, importance, rejection or prior
    seed: int = 0
    chains: int | None = None
    iterations: int | None = None
    burn: int = 0
    thin: int = 1
    ess: int = 4000
    max_seconds: float = np.inf
    interval: float = 0.95  # the probability inside the intervals that will be reported
    uniform: bool = False  # whether Metropolis steps are uniform rather than normal
    proposal: Proposal | None = None  # the user's own, for importance or rejection sampling


class Space(NamedTuple):
    """What is known of each parameter before any evaluation."""

    names: tuple[str, ...]
    lower: FloatArray
    upper: FloatArray
    log_scale: BoolArray  # scales, best explored by their logarithm
    periodic: BoolArray  # angles; the density repeats every 2π
    proper: BoolArray  # whether the prior can be normalised
    oscillating: BoolArray  # may have any number of narrow peaks


class LinearSystem(NamedTuple):
    """A least-squares problem per point, at noise scale 1.

    With the linear parameters β, the sum of squared residuals is |factor · (β, -1)|².
    """

    factor: FloatArray  # (point, linear + 1, linear + 1), upper triangular
    log_normaliser: FloatArray  # (point,), the log likelihood at zero residual


class LinearStructure(Protocol):
    """The parameters that are Gaussian given the rest, or nearly so, and the noise scale."""

    indices: IntArray
    scale: int | None  # the parameter that multiplies every error bar, if there is one
    rows: int
    exact: bool  # whether a system gives the likelihood itself, or only a guide to it
    constant: bool  # whether every point has the same system

    def system(self, points: FloatArray, /) -> LinearSystem: ...

    def around(self, point: FloatArray, /) -> "LinearStructure":
        """Return the structure whose guide is best near this fit."""


class Level(Protocol):
    """Parameters that scatter around a location, by a scale, which other parameters set."""

    indices: IntArray
    logarithmic: bool  # whether it is their logarithms that do so

    def location_and_scale(self, points: FloatArray, /) -> tuple[FloatArray, FloatArray]:
        """Return two (point, member) arrays."""

    def pull_back(self, points: FloatArray, by_location: FloatArray, by_scale: FloatArray, /) -> FloatArray:
        """Turn a gradient by location and scale into one by the parameters."""


class Target(Differentiable, Protocol):
    """A posterior, in the user's units."""

    space: Space
    rows: int
    cost: int  # array elements computed per point; tuning weighs work by this, never by the clock
    evaluations: int
    is_unbatched: bool  # whether it calls code that takes one point at a time, at an unknown cost
    is_constrained: bool  # whether some guesses break a constraint
    exact_curvature: bool  # whether it keeps all its digits in ill-conditioned models

    @property
    def smooth(self) -> bool:
        """Whether the gradient sees every parameter's effect."""

    @property
    def linear(self) -> LinearStructure | None: ...

    @property
    def levels(self) -> Sequence[Level]:
        """The levels of a hierarchy, parents first."""

    @property
    def families(self) -> Sequence[IntArray]:
        """Sets of parameters whose members each govern their own rows."""

    @property
    def terms(self) -> Sequence[IntArray]:
        """Sets of parameters that belong to one term of a sum, such as one peak."""

    @property
    def interchangeable(self) -> Sequence[IntArray]:
        """(component, parameter) tables of indices whose rows can be swapped without effect."""

    def log_prior(self, points: FloatArray, /) -> FloatArray: ...

    def by_member(self, points: FloatArray, family: int, /) -> FloatArray:
        """Return the (point, member) log density of the rows that each member of a family governs."""

    def guess(self, rng: np.random.Generator, count: int, /) -> FloatArray:
        """Draw from the priors, ignoring constraints; improper ones give values that the data suggest."""

    def allowed(self, rng: np.random.Generator, count: int, /) -> Allowed: ...

    def plausible(self, rng: np.random.Generator, count: int, /) -> FloatArray:
        """Draw (count,) values on the scales that the data suggest, for any parameter."""

    def subsample(self, rng: np.random.Generator, rows: int, /) -> "Target":
        """Return the posterior of about this many random rows, or itself if they cannot be parted."""
