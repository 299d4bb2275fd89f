"""What later commands take from a chain: its model, some of its draws, and random numbers."""

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.chain.stored import StoredChain
from mcfit.errors import InputError
from mcfit.limits import MAX_PREDICTION_DRAWS, MAX_PREDICTION_VALUES
from mcfit.model.load import restore_model
from mcfit.model.model import Model
from mcfit.model.scope import SourceReader

_FEWEST_DRAWS = 200


def holds_model(chain: StoredChain) -> bool:
    return bool(chain.record.config and chain.record.data.datasets)


def model_of(chain: StoredChain, read_source: SourceReader = None) -> Model:
    """Rebuild the model that was fitted. No code runs unless `read_source` is given."""
    remedy = 'Give the file that "mcfit run" wrote, or rerun the fit.'
    arrays = {f"data/{key}": array for key, array in chain.data.items()}
    try:
        model = restore_model(chain.record.config, chain.record.data.datasets, arrays, read_source)
    except (KeyError, TypeError, ValueError):
        raise InputError(f"The chain does not hold the whole of its config and data. {remedy}") from None
    if model.names != chain.names:
        raise InputError(f"The chain's parameters are not those of its config. {remedy}")
    return model


def needs_code(model: Model) -> bool:
    """Whether the model calls a Python function that it was restored without."""
    return bool(model.symbols.python_calls) and not model.python_calls


def is_prior_only(chain: StoredChain) -> bool:
    return chain.run.sampler == "prior"


def some_draws(
    chain: StoredChain, rows: int, most: int = MAX_PREDICTION_DRAWS, values: int = MAX_PREDICTION_VALUES
) -> FloatArray:
    """Return evenly spaced, equally weighted (point, parameter) draws: fewer where rows are many."""
    draws = chain.draws.reshape(-1, len(chain.names))
    if not len(draws):
        raise InputError("The chain has no draws yet. Continue the run with --resume.")
    count = min(len(draws), most, max(_FEWEST_DRAWS, values // max(rows, 1)))
    return draws[np.arange(count) * len(draws) // count]


def best_draw(chain: StoredChain) -> FloatArray:
    """Return the most probable draw, which unlike the mean cannot fall between two modes."""
    return chain.draws.reshape(-1, len(chain.names))[np.nan_to_num(chain.log_posterior, nan=-np.inf).argmax()]


def generator_for(chain: StoredChain) -> np.random.Generator:
    return np.random.default_rng(abs(chain.record.seed or 0))
