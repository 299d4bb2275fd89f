"""A chain's statistics, diagnostics, modes, verdict and notes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

import numpy as np

from mcfit.analysis.modes import described_modes, flattest_marginal, splits_of
from mcfit.analysis.notes.convergence import judge
from mcfit.analysis.notes.shape import ShapeFacts, shape_notes
from mcfit.analysis.notes.tuning import tuning_notes
from mcfit.analysis.statistics import MarginalDraws, correlation_matrix, marginal, weighted_diagnostics
from mcfit.arrays import FloatArray, each_column
from mcfit.chain.stored import StoredChain
from mcfit.diagnostics import Diagnostics, diagnose, weight_ess
from mcfit.errors import InputError, listing, suggestion
from mcfit.records import Correlations, Sampling, Statistics, Summary, plain

DEFAULT_INTERVAL = 0.95


def interval_of(chain: StoredChain, interval: float | None = None) -> float:
    """Return the probability inside intervals: the one asked for, or else the run's."""
    if interval is None:
        interval = chain.record.interval or DEFAULT_INTERVAL
    if not 0 < interval < 1:
        raise InputError(f"The interval is a probability between 0 and 1, such as 0.68, not {interval:g}.")
    return interval


def chosen_names(asked: Iterable[str], known: Sequence[str]) -> list[str]:
    """Check the names that a user asks for. A family's name stands for its members."""
    chosen = []
    for name in asked:
        members = [name] if name in known else [each for each in known if each.startswith(f"{name}[")]
        if not members:
            hint = suggestion(name, known) or f" It has {listing(known)}."
            raise InputError(f'The chain has no parameter or derived value "{name}".{hint}')
        chosen += members
    return list(dict.fromkeys(chosen))


def summarize(
    chain: StoredChain,
    interval: float | None = None,
    hdi: bool = False,
    extra: Mapping[str, FloatArray] | None = None,
    diagnostics: Diagnostics | None = None,
    least_correlation: float = 0,
) -> Summary:
    """Summarise a chain.

    `interval` is the probability inside each interval, by default the run's; `hdi` makes it the shortest.
    `extra` adds derived values, each evaluated at `chain.sample().values` or given as (chain, draw).
    `diagnostics` saves diagnosing `chain.draws` again; importance sampling ignores it.
    Correlations weaker than `least_correlation` are left out, as they grow with the parameters' square.
    """
    interval, sample = interval_of(chain, interval), chain.sample()
    marginals = {
        name: marginal(column, sample.weights)
        for name, column in zip(chain.names, each_column(sample.values), strict=True)
    }
    if chain.weighted:
        diagnostics = weighted_diagnostics(list(marginals.values()))
    elif diagnostics is None:
        diagnostics = diagnose(chain.draws)
    parameters = {
        name: _statistics(one, diagnostics, index, interval, hdi)
        for index, (name, one) in enumerate(marginals.items())
    }
    derived, at_draws = {}, {name: chain[name].ravel() for name in chain.derived_names}
    for name, values in _derived_values(chain, extra or {}).items():
        marginals[name], derived[name] = _derived(chain, values, sample.weights, interval, hdi)
        if not chain.weighted and values.size > 1:
            at_draws[name] = values.astype(np.float64).ravel()

    verdict, tuning = judge(chain, diagnostics), tuning_notes(chain)
    modes, shape = {}, []
    # The shape of draws that are still on their way says nothing of the posterior's.
    if chain.draws.size and not any(note["kind"] == "burn_in" for note in tuning):
        ess = np.full(len(chain.names), _resampled_ess(chain)) if chain.weighted else diagnostics.ess_bulk
        ess = np.nan_to_num(ess)
        flat = {name: flattest_marginal(chain, name, marginals[name]) for name in chain.names}
        splits = [] if chain.run.is_prior_only else splits_of(chain, flat, ess, at_draws)
        modes = described_modes(chain, splits, at_draws, interval, hdi)
        shape = shape_notes(
            ShapeFacts(chain, marginals, flat, dict(zip(chain.names, ess, strict=True)), splits, modes)
        )
    least_squares, correlation = chain.record.least_squares, {}
    if least_correlation <= 1:
        correlation = named_correlations(chain.names, correlation_matrix(*sample), least_correlation)
    return Summary(
        converged=verdict.converged,
        verdict=verdict.line,
        parameters=parameters,
        derived=derived,
        interval=interval,
        hdi=hdi,
        correlation=correlation,
        least_squares=None if least_squares is None else plain(dict(least_squares)),
        fit=plain(chain.record.fit),
        log_evidence=plain(chain.run.log_evidence) if verdict.converged else None,
        sampler=plain(_sampling(chain, verdict.pareto_k)),
        modes=modes,
        notes=plain([*verdict.notes, *tuning, *shape, *chain.record.notes]),
    )


def named_correlations(names: Sequence[str], matrix: FloatArray, least: float = 0) -> Correlations:
    labels, named = np.array(names, dtype=object), {}
    for name, row in zip(names, matrix, strict=True):
        kept = ~(np.abs(row) < least)
        values = np.where(np.isnan(row[kept]), np.array(None), row[kept])
        named[name] = dict(zip(labels[kept].tolist(), values.tolist(), strict=True))
    return named


def _statistics(
    one: MarginalDraws, diagnostics: Diagnostics, index: int, interval: float, hdi: bool
) -> Statistics:
    quality = {
        key: getattr(diagnostics, key)[index] for key in ("mcse_mean", "ess_bulk", "ess_tail", "r_hat")
    }
    return cast(Statistics, {**one.estimates(interval, hdi), **plain(quality)})


def _derived_values(chain: StoredChain, extra: Mapping[str, FloatArray]) -> dict[str, np.ndarray]:
    at_proposals = chain.weighted.derived if chain.weighted else None
    values = {
        name: chain[name] if at_proposals is None else at_proposals[:, index]
        for index, name in enumerate(chain.derived_names)
    }
    for name in extra:
        if name in chain:
            raise InputError(f'The chain already has "{name}". Give the new value another name.')
    return values | {name: np.asarray(array) for name, array in extra.items()}


def _derived(
    chain: StoredChain, given: np.ndarray, weights: FloatArray | None, interval: float, hdi: bool
) -> tuple[MarginalDraws, Statistics]:
    values = given.astype(np.float64)
    if weights is not None and values.ndim < 2:
        one = marginal(np.broadcast_to(values, weights.shape), weights)
        diagnostics = weighted_diagnostics([one])
    else:
        shape = chain.log_posterior.shape
        values = np.broadcast_to(values, shape) if values.size == 1 else values.reshape(shape)
        one = marginal(values)
        diagnostics = _diagnose_derived(chain, values, one)
    statistics = _statistics(one, diagnostics, 0, interval, hdi)
    if statistics["sd"] == 0:
        statistics.update({"mcse_mean": 0.0, "ess_bulk": None, "ess_tail": None, "r_hat": None})
    is_binary = bool(statistics["sd"]) and bool(((one.values == 0) | (one.values == 1)).all())
    statistics.update({"undefined": one.undefined, "condition": is_binary or given.dtype == np.bool_})
    return one, statistics


def _diagnose_derived(chain: StoredChain, values: FloatArray, one: MarginalDraws) -> Diagnostics:
    mean, sd = one.moments
    if chain.weighted:
        ess = _resampled_ess(chain) * (1 - one.undefined) or math.nan
        return Diagnostics(*np.array([[math.nan], [ess], [math.nan], [sd / math.sqrt(ess)]]))
    # Undefined draws set to the mean add nothing to its error, and keep the chains in step.
    diagnostics = diagnose(np.where(np.isfinite(values), values, mean)[:, :, None])
    share = 1 - one.undefined or math.nan
    return Diagnostics(
        diagnostics.r_hat,
        diagnostics.ess_bulk * share,
        diagnostics.ess_tail * share,
        diagnostics.mcse_mean / share,
    )


def _resampled_ess(chain: StoredChain) -> float:
    """Return the worth of draws resampled from weights, which carry the errors of both steps."""
    assert chain.weighted
    ess, count = weight_ess(chain.weighted.log_weights), chain.log_posterior.size
    return ess * count / (ess + count) if count else 0.0


def _sampling(chain: StoredChain, pareto_k: float | None) -> Sampling:
    run = chain.run
    return Sampling(
        name=run.sampler,
        seed=chain.record.seed,
        chains=chain.draws.shape[0],
        draws=chain.draws.shape[1],
        method=run.method,
        acceptance=run.acceptance,
        evaluations=run.evaluations,
        seconds=run.seconds,
        iterations=run.iterations,
        burn=run.burn,
        thin=run.thin,
        stopped=run.stopped,
        ess_goal=run.ess_goal,
        log_bound=run.log_bound,
        divergences=run.divergences,
        pareto_k=pareto_k,
    )
