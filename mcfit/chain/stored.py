"""A run's draws, with all that is known about them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import NamedTuple, Self

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.chain.record import PriorRecord, Record, RunRecord
from mcfit.diagnostics import normalised_weights
from mcfit.errors import InputError, argument, listing, suggestion
from mcfit.limits import MAX_PREDICTION_DRAWS, MAX_PREDICTION_VALUES

_FEWEST_DRAWS = 200


class UnknownNameError(InputError, KeyError):
    """A name that is neither a parameter nor a derived value."""

    # KeyError would put the message in quotes.
    __str__ = InputError.__str__


class Sample(NamedTuple):
    """The points that statistics are taken over: the pooled draws, or importance sampling's proposals."""

    values: FloatArray  # (point, parameter)
    weights: FloatArray | None  # (point,), summing to 1; None if they are equal


class Weighted(NamedTuple):
    """Importance sampling's proposals, from which its draws were resampled."""

    proposals: FloatArray  # (point, parameter)
    log_weights: FloatArray
    derived: FloatArray | None = None  # (point, derived value)


class BurnIn(NamedTuple):
    iterations: IntArray
    trace: FloatArray  # (chain, iteration, parameter)


@dataclass(frozen=True, eq=False, repr=False)
class StoredChain:
    """What a chain file holds. `chain["tau"]` gives (chain, draw), or for a family (chain, draw, group)."""

    draws: FloatArray  # (chain, draw, parameter)
    names: tuple[str, ...]
    log_posterior: FloatArray  # (chain, draw)
    record: Record
    burn_in: BurnIn
    derived_names: tuple[str, ...] = ()
    derived: FloatArray | None = None  # (chain, draw, derived value)
    weighted: Weighted | None = None
    data: Mapping[str, np.ndarray] = field(default_factory=dict)
    state: Mapping[str, np.ndarray] = field(default_factory=dict)  # the sampler's, to resume from
    precomputed: Mapping[str, np.ndarray] = field(default_factory=dict)  # what needs a Python model

    def __repr__(self) -> str:
        chains, length, _ = self.draws.shape
        derived = f"; derived {listing(self.derived_names)}" if self.derived_names else ""
        return f"<Chain: {chains} × {length:,} draws of {listing(self.names)}{derived}>"

    def __contains__(self, name: object) -> bool:
        return name in self.names or name in self.derived_names or bool(self._members(str(name)))

    def __iter__(self) -> Iterator[str]:
        return iter(self.names + self.derived_names)

    def __getitem__(self, name: str) -> FloatArray:
        if name in self.names:
            return self.draws[:, :, self.names.index(name)]
        if name in self.derived_names and self.derived is not None:
            return self.derived[:, :, self.derived_names.index(name)]
        return np.stack([self[f"{name}[{group}]"] for group in self.groups(name)], axis=-1)

    def keys(self) -> list[str]:
        return list(self)

    def groups(self, family: str) -> list[str]:
        """Return the labels along the last axis of `chain[family]`."""
        if members := self._members(str(family)):
            return [member[len(family) + 1 : -1] for member in members]
        if family in self:
            raise InputError(f'"{family}" has no groups.')
        known = dict.fromkeys([*self, *(name.partition("[")[0] for name in self)])
        hint = suggestion(str(family), known) or f" It has {listing(self)}."
        raise UnknownNameError(f'The chain has no parameter or derived value "{family}".{hint}')

    def _members(self, family: str) -> list[str]:
        return [name for name in self if name.startswith(f"{family}[") and name.endswith("]")]

    @property
    def run(self) -> RunRecord:
        return self.record.run

    @property
    def labels(self) -> dict[str, str]:
        """The config's axis labels, by name."""
        return self.record.config.get("labels") or {}

    @property
    def data_names(self) -> list[str]:
        """The names of the files that were fitted, without their folders."""
        return [PurePath(dataset["source"]).name for dataset in self.record.data.datasets]

    @property
    def iterations(self) -> IntArray:
        """The iteration at which each draw was kept."""
        return self.run.burn + self.run.thin * np.arange(1, self.draws.shape[1] + 1)

    def sample(self) -> Sample:
        if self.weighted:
            return Sample(self.weighted.proposals, normalised_weights(self.weighted.log_weights))
        return Sample(self.draws.reshape(-1, len(self.names)), None)

    def about(self, name: str) -> PriorRecord:
        return self.record.parameters.get(name) or PriorRecord()

    def trimmed(self, burn: int | None = None, thin: int | None = None) -> Self:
        """Keep the draws that a run with this larger `burn` and `thin` would have kept."""
        run = self.run
        burn, thin = run.burn if burn is None else burn, run.thin if thin is None else thin
        if (burn, thin) == (run.burn, run.thin):
            return self
        self._check_trim(burn, thin)
        dropped, step = (burn - run.burn) // run.thin, thin // run.thin
        kept = slice(dropped + step - 1, None, step)
        if not self.iterations[kept].size:
            last = run.burn + run.thin * self.draws.shape[1]
            raise InputError(
                f"A burn of {burn:,} and a thin of {thin:,} leave none of the {last:,} iterations. Drop less."
            )
        return replace(
            self,
            draws=self.draws[:, kept],
            log_posterior=self.log_posterior[:, kept],
            derived=None if self.derived is None else self.derived[:, kept],
            burn_in=BurnIn(
                np.concatenate([self.burn_in.iterations, self.iterations[:dropped]]),
                np.concatenate([self.burn_in.trace, self.draws[:, :dropped]], axis=1),
            ),
            record=self.record._replace(run=run._replace(burn=run.burn + dropped * run.thin, thin=thin)),
            state={},  # It continues the whole chain, not this part of it.
        )

    def _check_trim(self, burn: int, thin: int) -> None:
        run, burn_name, thin_name = self.run, argument("burn"), argument("thin")
        if self.weighted:
            raise InputError(
                f"Importance sampling has no iterations to drop. Leave out {burn_name} and {thin_name}."
            )
        if burn < run.burn:
            raise InputError(
                f"{burn_name} counts from the run's first iteration, and the run already dropped "
                f"{run.burn:,}. Give {run.burn:,} or more."
            )
        if thin < run.thin or thin % run.thin:
            raise InputError(
                f"{thin_name} counts the run's iterations, of which it kept one in {run.thin:,}. "
                f"Give a multiple of that, such as {2 * run.thin}."
            )


def some_draws(
    chain: StoredChain, rows: int, most: int = MAX_PREDICTION_DRAWS, values: int = MAX_PREDICTION_VALUES
) -> FloatArray:
    """Return evenly spaced, equally weighted (point, parameter) draws: fewer where rows are many."""
    draws = chain.draws.reshape(-1, len(chain.names))
    if not len(draws):
        raise InputError(f"The chain has no draws yet. Continue the run with {argument('resume')}.")
    count = min(len(draws), most, max(_FEWEST_DRAWS, values // max(rows, 1)))
    return draws[np.arange(count) * len(draws) // count]


def best_draw(chain: StoredChain) -> FloatArray:
    """Return the most probable draw, which unlike the mean cannot fall between two modes."""
    return chain.draws.reshape(-1, len(chain.names))[np.nan_to_num(chain.log_posterior, nan=-np.inf).argmax()]


def generator_for(chain: StoredChain) -> np.random.Generator:
    return np.random.default_rng(abs(chain.record.seed or 0))
