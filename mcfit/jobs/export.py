"""A chain's draws for other tools, with the data and the log likelihood of each row where they take them."""

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.chain.restore import holds_model, is_prior_only, runnable_model
from mcfit.chain.stored import StoredChain
from mcfit.config.settings import Config
from mcfit.errors import InputError, argument
from mcfit.limits import MAX_LOG_LIKELIHOOD_VALUES
from mcfit.model.noise.pointwise import log_likelihood_blocks


def observed_and_log_likelihood(
    chain: StoredChain, config: Config | None = None
) -> tuple[dict[str, FloatArray], dict[str, FloatArray]]:
    """Return each dataset's (row,) observations, and its (chain, draw, row) log likelihood.

    Under correlated noise, a row's likelihood is conditional on all the others, as LOO needs.
    """
    observed: dict[str, FloatArray] = {}
    log_likelihood: dict[str, FloatArray] = {}
    if not holds_model(chain):
        return observed, log_likelihood
    datasets = [dataset for dataset in runnable_model(chain, config).datasets if dataset.has_data]
    points = chain.draws.reshape(-1, len(chain.names))
    is_wanted = bool(len(points)) and not is_prior_only(chain)
    if is_wanted:
        _check_size(len(points), sum(dataset.frame.rows for dataset in datasets))
    for dataset in datasets:
        frame, inputs = dataset.frame, dataset.inputs
        name = dataset.name or dataset.response_text or (inputs[0] if len(inputs) == 1 else "rows")
        if dataset.response:
            observed[name] = frame.constant(dataset.response)
        else:
            prefix = f"{dataset.name}_" if dataset.name else ""
            observed |= {prefix + column: frame.table.numbers(column) for column in inputs}
        if is_wanted:
            values = np.empty((len(points), frame.rows))
            for rows, block in log_likelihood_blocks(dataset, points):
                values[:, rows] = block
            log_likelihood[name] = values.reshape(*chain.log_posterior.shape, frame.rows)
    return observed, log_likelihood


def _check_size(draws: int, rows: int) -> None:
    if draws * rows > MAX_LOG_LIKELIHOOD_VALUES:
        raise InputError(
            f"The log likelihood of {rows:,} rows at {draws:,} draws would take "
            f"{draws * rows * 8e-9:.1f} GB, and the limit is {MAX_LOG_LIKELIHOOD_VALUES * 8e-9:.0f} GB. "
            f"Keep fewer draws with {argument('thin')}, or export as csv."
        )
