"""Whether a stored run is the same fit, and how to take it up again."""

import json
import zlib

from mcfit.chain.stored import StoredChain
from mcfit.config.read import read_config
from mcfit.errors import InputError, listing
from mcfit.inference.sampling import Draws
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


def check_resumable(chain: StoredChain, model: Model, prior_only: bool) -> None:
    config, then = model.config, read_config(chain.record.config, name="the chain's config").plain
    keys = sorted((then.keys() | config.plain.keys()) - _FREE_KEYS)
    changed = [f'"{key}"' for key in keys if _as_text(then.get(key)) != _as_text(config.plain.get(key))]
    changed += [
        f"the {part}"
        for part, value in fingerprint(model).items()
        if chain.record.data.fingerprint.get(part) != value
    ]
    changed += ['"seed"'] * (config.seed not in (None, chain.record.seed))
    changed += ["--prior-only"] * (prior_only != (chain.run.sampler == "prior"))
    if changed:
        raise InputError(
            f"{config.source}: the run cannot be resumed, because {listing(changed)} changed since it began. "
            "Undo the change, or run without --resume."
        )
    if config.iterations and config.iterations < (chain.run.iterations or 0):
        raise InputError(
            f"{config.source}: the chain already has {chain.run.iterations:,} iterations. Raise "
            '"iterations" to extend it.'
        )


def stored_draws(chain: StoredChain) -> Draws:
    iterations, trace = chain.burn_in
    proposals, log_weights = chain.weighted[:2] if chain.weighted else (None, None)
    return Draws(chain.draws, chain.log_posterior, trace, iterations, proposals, log_weights, chain.state)
