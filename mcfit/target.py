"""All that inference knows of a fit: a log density on batches, the structure that speeds it up, and a plan.

Points are (point, parameter) arrays in the user's units.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray

BATCH_SECONDS = 0.02
DEFAULT_CHAINS = 4
# R-hat needs about 100 effective draws in each half of a chain.
FEWEST_DRAWS_PER_CHAIN = 200


class ZeroDensityError(Exception):
    """No point was found where the posterior is above zero."""


def defined(values: FloatArray) -> FloatArray:
    """NaN means zero density. So does +inf, which only a set of no probability can have."""
    return np.where(values < np.inf, values, -np.inf)


class LogDensity(Protocol):
    def __call__(self, points: FloatArray, /) -> FloatArray:
        """Map (point, parameter) to (point,); -inf outside the support, and never NaN."""


class Space(NamedTuple):
    """What is known of each parameter before any evaluation."""

    names: tuple[str, ...]
    lower: FloatArray
    upper: FloatArray
    log_scale: BoolArray  # values of one sign, best explored by the logarithm of their size
    periodic: BoolArray  # angles; the density repeats every 2π
    proper: BoolArray  # whether the prior can be normalised
    oscillating: BoolArray  # may have any number of narrow peaks


class Target(LogDensity, Protocol):
    """A posterior."""

    @property
    def space(self) -> Space: ...

    @property
    def structure(self) -> "Structure": ...

    def gradient(self, points: FloatArray, /) -> tuple[FloatArray, FloatArray]:
        """Return the values and their (point, parameter) gradient, which is always finite."""

    def log_prior(self, points: FloatArray, /) -> FloatArray: ...

    def guess(self, rng: np.random.Generator, count: int, /) -> FloatArray:
        """Draw from the priors. Constraints may be broken, and improper priors give any sensible values."""


class Cost(NamedTuple):
    """The seconds that some work takes by a fixed model. No decision rests on the clock, so seeds repeat."""

    point: float = 1e-7
    call: float = 1e-4  # however few the points

    def of(self, points: float, calls: float = 1) -> float:
        return points * self.point + calls * self.call

    def affords(self, seconds: float, fewest: int, most: float) -> int:
        """Return how many points take this long. A dear call is always filled."""
        return int(max(fewest, min(max(seconds, self.call) / self.point, most)))

    def batch(self, fewest: int = 1, most: float = np.inf) -> int:
        """Return how many points outweigh the cost of a call, yet are soon done."""
        return self.affords(max(BATCH_SECONDS, 10 * self.call), fewest, most)

    def times(self, factor: float, more_per_point: float = 0.0) -> "Cost":
        return Cost(factor * self.point + more_per_point, factor * self.call)


class LinearSystem(NamedTuple):
    """A least-squares problem per point, at noise scale 1.

    With the linear parameters β, the sum of squared residuals is |factor · (β, -1)|².
    """

    factor: FloatArray  # (point, linear + 1, linear + 1), upper triangular
    log_normaliser: FloatArray  # (point,), the log likelihood at zero residual


class LinearStructure(Protocol):
    """The parameters that are Gaussian given the rest, or nearly so, and the noise scale."""

    indices: IntArray
    # (wave, 2) places in `indices` of an amplitude and its phase, whose columns stand for A cos p, A sin p.
    waves: IntArray
    scale: int | None  # the parameter that multiplies every error bar, if there is one
    rows: int
    exact: bool  # whether a system gives the likelihood itself, or only a guide to it
    constant: bool  # whether every point has the same system

    def system(self, points: FloatArray, /) -> LinearSystem: ...

    def around(self, point: FloatArray, /) -> "LinearStructure":
        """Return the structure whose guide is best near this fit."""


class Level(Protocol):
    """Members of a hierarchy, which scatter around a location, by a scale, that other parameters set."""

    indices: IntArray
    logarithmic: bool  # whether it is their logarithms that do so

    def location_and_scale(self, points: FloatArray, /) -> tuple[FloatArray, FloatArray]:
        """Return two arrays that broadcast to (point, member)."""

    def pull_back(self, points: FloatArray, by_location: FloatArray, by_scale: FloatArray, /) -> FloatArray:
        """Turn a gradient by location and scale into one by the parameters."""


def parents(level: Level, point: FloatArray) -> tuple[BoolArray, BoolArray]:
    """Mark the parameters that a level's location depends on, and its scale, at a (1, parameter) point."""
    ones = np.ones((1, len(level.indices)))
    return level.pull_back(point, ones, 0 * ones)[0] != 0, level.pull_back(point, 0 * ones, ones)[0] != 0


class Groups(NamedTuple):
    """Sets of parameters that are independent of one another, given the shared ones."""

    members: IntArray  # (group, family)
    shared: IntArray  # all the other parameters
    # The log density's (point, group + 1) parts. The last holds no member.
    values: Callable[[FloatArray], FloatArray]
    # The Fisher information's blocks: (point, group, family, family + shared) and (point, shared, shared).
    information: Callable[[FloatArray], tuple[FloatArray, FloatArray]]


class Allowed(NamedTuple):
    """Draws from the priors that meet the constraints."""

    points: FloatArray  # may be fewer than were wanted, or none
    log_share: float  # the log of the prior probability that the constraints hold
    error: float  # of `log_share`


class Structure(NamedTuple):
    """What a model's form reveals. Inference uses what is given, and needs none of it."""

    rows: int = 0
    cost: Cost = Cost()  # of the log density
    is_unbatched: bool = False  # whether it calls code that takes one point at a time, at an unknown cost
    # Upper triangular R, (point, parameter, parameter), where RᵀR is the Fisher information.
    curvature: Callable[[FloatArray], FloatArray] | None = None
    exact_curvature: bool = False  # whether that keeps all its digits in ill-conditioned models
    jumping: Sequence[int] = ()  # the parameters in which the density has steps
    frequencies: Sequence[int] = ()  # those that set how fast the curve oscillates, and so have aliases
    located: Mapping[int, float] = {}  # those that need no search, each with a value near its one peak
    linear: LinearStructure | None = None
    levels: Sequence[Level] = ()  # of a hierarchy, parents first
    groups: Groups | None = None
    terms: Sequence[IntArray] = ()  # the parameters that only one term of a sum has, such as one peak's
    interchangeable: Sequence[IntArray] = ()  # (term, parameter) tables whose rows can swap without effect
    ordered: Sequence[IntArray] = ()  # parameters with one prior, which constraints keep in rising order
    allowed: Callable[[np.random.Generator, int], Allowed] | None = None  # None if every guess is
    # Draws (count,) values on the scales that the data suggest, for any parameter.
    plausible: Callable[[np.random.Generator, int], FloatArray] | None = None
    # Gives the posterior of about this many random rows, or None if they are too few or cannot be parted.
    subsample: Callable[[np.random.Generator, int], Target | None] | None = None
    # Yields ever finer and dearer stand-ins, each close to this density wherever the curve is smooth enough.
    condensed: Callable[[], Iterator[Target]] | None = None


class Proposal(Protocol):
    def draw(self, rng: np.random.Generator, count: int, /) -> FloatArray: ...

    def log_density(self, points: FloatArray, /) -> FloatArray: ...


class Plan(NamedTuple):
    """What a run is asked to do."""

    sampler: str = "auto"  # or metropolis, importance, rejection or prior
    seed: int = 0
    chains: int | None = None
    iterations: int | None = None
    burn: int = 0
    thin: int = 1
    ess: int = 4000
    max_seconds: float = np.inf
    interval: float = 0.95  # the probability inside the intervals that will be reported
    derived: int = 0  # the values that will be stored with each draw, beside the parameters
    start: FloatArray | float = np.nan  # NaN where not given, as in `widths`
    widths: FloatArray | float = np.nan  # of Metropolis steps
    uniform: bool = False  # whether Metropolis steps are uniform rather than normal
    proposal: Proposal | None = None  # the user's own, for importance or rejection sampling
