"""Whether a stored run is the same fit, and how to take it up again."""

import json
import zlib
from collections.abc import Mapping

import numpy as np

from mcfit.chain.chain import Chain
from mcfit.errors import InputError, listing
from mcfit.inference.driver import Plan, Run, resumed
from mcfit.inference.samplers.base import Block, Sampler
from mcfit.model.load import stored_form
from mcfit.model.model import Model

# The keys that may change between a run and its continuation. The data is compared by its values.
_FREE_KEYS = {
    "iterations",
    "ess",
    "max_seconds",
    "seed",
    "interval",
    "labels",
    "plot",
    "derived",
    "annealing",
    "data",
}


def fingerprint(model: Model) -> dict[str, int]:
    """Checksums that guard against a slip, not against forgery."""
    data = code = 0
    for key, array in stored_form(model)[1].items():
        if not key.endswith("/lines"):
            data = zlib.crc32(array.tobytes(), data)
    for call in model.python_calls:
        code = zlib.crc32(call.callee.source.text, code)
    return {"data": data, "Python model": code}


def _as_text(value: object) -> str:
    return "".join(json.dumps(value, default=str).split())


def check_resumable(chain: Chain, model: Model, prior_only: bool) -> None:
    config, then = model.config, chain.meta.get("config") or {}
    if "state/counters" not in chain.arrays:
        raise InputError("The chain holds no sampler state, so it cannot be resumed. Run without --resume.")
    keys = sorted((then.keys() | config.plain.keys()) - _FREE_KEYS)
    changed = [f'"{key}"' for key in keys if _as_text(then.get(key)) != _as_text(config.plain.get(key))]
    changed += [
        f"the {part}"
        for part, value in fingerprint(model).items()
        if chain.meta["data"]["fingerprint"][part] != value
    ]
    changed += ['"seed"'] * (config.seed not in (None, chain.meta["seed"]))
    changed += ["--prior-only"] * (prior_only != (chain.run["sampler"] == "prior"))
    if changed:
        raise InputError(
            f"{config.source}: the run cannot be resumed, because {listing(changed)} changed since it began. "
            "Undo the change, or run without --resume."
        )
    if config.iterations and config.iterations < chain.run["iterations"]:
        raise InputError(
            f"{config.source}: the chain already has {chain.run['iterations']:,} iterations. Raise "
            '"iterations" to extend it.'
        )


def stored_state(chain: Chain) -> dict[str, np.ndarray]:
    return {
        key.removeprefix("state/"): array for key, array in chain.arrays.items() if key.startswith("state/")
    }


def stored_run(chain: Chain, sampler: Sampler, state: Mapping[str, np.ndarray], plan: Plan) -> Run:
    draws = chain.draws.copy()
    draws[:, :, state["angles"]] = state["unwrapped"]
    burn_in = chain.burn_in()[1]
    blank = np.zeros(burn_in.shape[:2])
    return resumed(
        sampler,
        state,
        Block(draws, chain.log_posterior, 0 * chain.log_posterior),
        Block(burn_in, blank, blank),
        plan,
    )
