"""What the driver asks of a sampler: to advance a state made of arrays, one block at a time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.diagnostics import Diagnostics, diagnose

State = Mapping[str, np.ndarray]


class Block(NamedTuple):
    """Some iterations of every chain, in the user's units."""

    draws: FloatArray  # (chain, iteration, parameter)
    log_posterior: FloatArray  # (chain, iteration)
    accepted: FloatArray  # (chain, iteration), from 0 to 1

    def part(self, iterations: slice) -> "Block":
        return Block(*(array[:, iterations] for array in self))


def empty_block(chains: int, size: int) -> Block:
    return Block(np.empty((chains, 0, size)), np.empty((chains, 0)), np.empty((chains, 0)))


class Sampler(ABC):
    """A sampler is built from a state and never changed, so a run can resume from any stored state."""

    method: str  # for the summary
    steps = 1.0  # the iterations expected per effective draw

    def __init__(self, state: State) -> None:
        self.state = state

    @abstractmethod
    def advance(self, state: State, rng: np.random.Generator) -> tuple[State, Block]:
        """Return the next state, and the iterations on the way there. Tuning may return none."""

    def revised(
        self, state: State, draws: FloatArray, steps: float, rng: np.random.Generator
    ) -> "Sampler | None":
        """Return a sampler tuned on these draws, if it is worth starting again with it.

        `steps` is the iterations that an effective draw has really taken.
        """
        return None

    def pooled(self, state: State) -> Block | None:
        """Return the draws, for a sampler that keeps them in its state because later ones change them."""
        return None

    def diagnostics(self, state: State, draws: FloatArray) -> Diagnostics:
        return diagnose(draws)

    def is_hopeless(self, state: State) -> bool:
        """Whether much work has given next to no draws."""
        return False

    def report(self, state: State, draws: FloatArray, rng: np.random.Generator) -> dict[str, Any]:
        """Return what the run's record should say: the evidence, alarms, and so on."""
        return {}


def block_points(state: State, nanoseconds: float, most: int = 2048) -> int:
    """Size a block to outweigh the cost of a call and to share among threads, yet be soon over."""
    return int(min(np.clip(2e7 / nanoseconds, 256, most), state["largest block"]))
