"""Chains with known posteriors, for the tests of the summary and its notes."""

import json

import numpy as np

from mcfit import Chain
from mcfit.chain.format import unpacked


def chain_from(draws, names, log_posterior, meta, arrays=None):
    """Make a chain from the parts of its file."""
    arrays = {"draws": draws, "names": np.array(names), "log_posterior": log_posterior, **(arrays or {})}
    return Chain(**vars(unpacked(arrays, json.loads(json.dumps(meta, default=lambda value: value.tolist())))))


def chain_of(columns, about=None, run=None, log_posterior=None, arrays=None, **meta):
    draws = np.stack(list(columns.values()), axis=-1).astype(float)
    run = {"sampler": "auto", "burn": 0, "thin": 1, "stopped": "done", **(run or {})}
    if log_posterior is None:
        log_posterior = np.zeros(draws.shape[:2])
    return chain_from(draws, tuple(columns), log_posterior, {"run": run, "parameters": about, **meta}, arrays)


def with_repeats(rng, series, acceptance):
    moved = rng.random(series.shape) < acceptance
    return np.take_along_axis(series, np.maximum.accumulate(moved * np.arange(series.shape[1]), axis=1), 1)


def metropolis(log_density, start, widths, proposal="normal", iterations=3000, burn=500, chains=8, seed=0):
    rng = np.random.default_rng(seed)
    shape = (iterations, chains, len(widths))
    steps = (rng.uniform(-1, 1, shape) if proposal == "uniform" else rng.normal(size=shape)) * list(
        widths.values()
    )
    thresholds = np.log(rng.random(shape[:2]))
    position = np.broadcast_to(start, shape[1:]).astype(float)
    value = log_density(position)
    draws, values, accepted = np.empty(shape), np.empty(shape[:2]), np.empty(shape[:2])
    for index in range(iterations):
        candidate = position + steps[index]
        candidate_value = log_density(candidate)
        accepted[index] = moves = thresholds[index] < candidate_value - value
        draws[index] = position = np.where(moves[:, None], candidate, position)
        values[index] = value = np.where(moves, candidate_value, value)
    run = {
        "sampler": "metropolis",
        "burn": burn,
        "acceptance": accepted[burn:].mean(),
        "proposal": proposal,
        "proposal_widths": widths,
        "given_widths": list(widths),
    }
    return chain_of(dict(zip(widths, draws[burn:].T, strict=True)), run=run, log_posterior=values[burn:].T)


def notes_of(chain, kind):
    return [note for note in chain.summary()["notes"] if note["kind"] == kind]


def kinds_of(chain):
    return [note["kind"] for note in chain.summary()["notes"]]
