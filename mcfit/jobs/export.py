"""A chain's draws for other tools, with the data and the log likelihood of each row where they take them."""

from typing import Any

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.chain.restore import holds_model, runnable_model
from mcfit.chain.stored import StoredChain, generator_for
from mcfit.config.settings import Config
from mcfit.errors import InputError, argument
from mcfit.limits import MAX_LOG_LIKELIHOOD_VALUES
from mcfit.model.dataset import Dataset
from mcfit.model.noise.simulation import simulate_responses
from mcfit.output.exports import data_tree

_BLOCK_VALUES = 2_000_000


def arviz_tree(chain: StoredChain, config: Config | None = None) -> Any:
    """Add each dataset's observations and, at every draw, its log likelihood and a new set of data.

    Under correlated noise, a row's likelihood is conditional on all the others, as LOO needs.
    """
    observed: dict[str, FloatArray] = {}
    log_likelihood: dict[str, FloatArray] = {}
    predictive: dict[str, FloatArray] = {}
    datasets = runnable_model(chain, config).datasets if holds_model(chain) else []
    datasets = [dataset for dataset in datasets if dataset.has_data]
    points, rng = chain.draws.reshape(-1, len(chain.names)), generator_for(chain)
    _check_size(len(points), sum(dataset.frame.rows for dataset in datasets))
    for dataset in datasets:
        frame, inputs = dataset.frame, dataset.inputs
        name = dataset.name or dataset.response_text or (inputs[0] if len(inputs) == 1 else "rows")
        shape = (*chain.log_posterior.shape, frame.rows)
        if dataset.response:
            observed[name] = frame.constant(dataset.response)
            predictive[name] = _replicates(dataset, points, rng).reshape(shape)
        else:
            prefix = f"{dataset.name}_" if dataset.name else ""
            observed |= {prefix + column: frame.table.numbers(column) for column in inputs}
        if len(points) and not chain.run.is_prior_only:
            log_likelihood[name] = _log_likelihood(dataset, points).reshape(shape)
    return data_tree(chain, observed, log_likelihood, predictive)


def _replicates(dataset: Dataset, points: FloatArray, rng: np.random.Generator) -> FloatArray:
    values, step = np.empty((len(points), dataset.frame.rows)), max(_BLOCK_VALUES // dataset.frame.rows, 1)
    for first in range(0, len(points), step):
        values[first : first + step] = simulate_responses(dataset, points[first : first + step], rng)[0]
    return values


def _log_likelihood(dataset: Dataset, points: FloatArray) -> FloatArray:
    values = np.empty((len(points), dataset.frame.rows))
    for rows, block in dataset.pointwise(points):
        values[:, rows] = block
    return values


def _check_size(draws: int, rows: int) -> None:
    if draws * rows > MAX_LOG_LIKELIHOOD_VALUES:
        raise InputError(
            f"The log likelihood of {rows:,} rows at {draws:,} draws would take "
            f"{draws * rows * 8e-9:.1f} GB, and the limit is {MAX_LOG_LIKELIHOOD_VALUES * 8e-9:.0f} GB. "
            f"Keep fewer draws with {argument('thin')}, or export as csv."
        )
