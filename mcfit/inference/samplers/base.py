"""What the driver asks of a sampler: to advance a typed state, one block of iterations at a time."""

from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, Protocol, TypedDict, TypeVar

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.diagnostics import Diagnostics, diagnose
from mcfit.inference.tuning.chart import Charts
from mcfit.records import Evidence
from mcfit.target import Cost, Plan, Structure

State = TypeVar("State")

_FEWEST_POINTS, BLOCK_POINTS = 256, 2048  # in a block: enough to share among threads, and the usual most
# For chains that take one step at a time: the iterations in a block, and the blocks of warm-up.
ITERATIONS, WARM_UP_BLOCKS = 16, 4
_ESS_PER_CHAIN, _FEWEST_CHAINS, _MOST_CHAINS = 160, 16, 64  # shorter chains would fail R-hat by chance


class SamplerRecord(TypedDict, total=False):
    """How the sampler ran, as docs/chain-format.md describes it."""

    sampler: str
    method: str
    iterations: int
    burn: int
    thin: int
    stopped: str
    ess_goal: int | None
    acceptance: float | None
    alarms: list[str]
    log_evidence: Evidence | None
    evaluations: int  # this and `seconds` count the present call alone
    seconds: float
    pareto_k: float
    log_bound: float
    divergences: int
    proposal: str
    proposal_widths: dict[str, float]
    given_widths: list[str]


class Block(NamedTuple):
    """Some iterations of every chain, in the user's units."""

    draws: FloatArray  # (chain, iteration, parameter)
    log_posterior: FloatArray  # (chain, iteration)
    accepted: FloatArray  # (chain, iteration), from 0 to 1

    def part(self, iterations: slice | np.ndarray) -> "Block":
        return Block(*(array[:, iterations] for array in self))


def empty_block(chains: int, size: int) -> Block:
    return Block(np.empty((chains, 0, size)), np.empty((chains, 0)), np.empty((chains, 0)))


class Sampler(ABC, Generic[State]):
    """A sampler is never changed, and can be built again from any of its states, so a run can resume."""

    method: str  # for the summary
    steps = 1.0  # the iterations expected per effective draw

    @abstractmethod
    def advance(self, state: State, rng: np.random.Generator) -> tuple[State, Block]:
        """Return the next state, and the iterations on the way there. Warm-up returns none."""

    def advance_by(self, state: State, rng: np.random.Generator, iterations: int) -> tuple[State, Block]:
        """As `advance`, given how many more iterations are wanted, to which a block may be cut."""
        return self.advance(state, rng)

    def is_unsound(self, state: State) -> bool:
        """Whether it has seen signs, which R-hat and ESS would miss, that it needs tuning again."""
        return False

    def report(self, state: State, draws: FloatArray, rng: np.random.Generator) -> SamplerRecord:
        """Return what the run's record should say: the evidence, alarms, and so on."""
        return {}

    # The rest is for samplers that weigh their proposals.

    def pooled(self, state: State) -> Block | None:
        """Return all the draws, if they are kept in the state because later ones change them."""
        return None

    def weighted(self, state: State) -> tuple[FloatArray, FloatArray] | None:
        """Return the proposals and their log weights, if the chain should store them."""
        return None

    def diagnostics(self, state: State, draws: FloatArray) -> Diagnostics:
        return diagnose(draws)

    def is_hopeless(self, state: State) -> bool:
        """Whether much work has given next to no draws."""
        return False


class SamplerState(Protocol):
    """A record of arrays and numbers, which `state.py` can store."""

    def sampler(self, charts: Charts, plan: Plan) -> Sampler[Any]: ...


def block_points(structure: Structure, cost: Cost, most: int = BLOCK_POINTS) -> int:
    if structure.is_unbatched:
        return _FEWEST_POINTS // 2
    return cost.batch(_FEWEST_POINTS, most)


def chains_for(cost: Cost, ess: int) -> int:
    """Where a call costs more than its points, use as many chains as R-hat can judge at this ESS."""
    return cost.affords(cost.call, _FEWEST_CHAINS, min(ess / _ESS_PER_CHAIN, _MOST_CHAINS))
