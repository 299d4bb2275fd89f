"""Questions put to a finished chain: further formulas, and the log likelihood of each row."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.chain.restore import holds_model, is_prior_only, model_of
from mcfit.chain.stored import StoredChain
from mcfit.config.read import read_config
from mcfit.config.settings import Entry
from mcfit.errors import InputError, listing
from mcfit.files.writing import PathLike
from mcfit.formula.tree import Node, walk
from mcfit.limits import MAX_LOG_LIKELIHOOD_VALUES
from mcfit.model.model import Model
from mcfit.model.names import Declaration, declare
from mcfit.model.noise.pointwise import log_likelihood_blocks
from mcfit.model.scope import source_reader

# Per chain. Few, since the function may be slow.
_CHECKED_DRAWS = 4

_NAMED = re.compile(r"""([^=<>!("']+)=(?!=)(.*)""", re.DOTALL)
_CONDITIONS = ("<", "<=", ">", ">=", "==", "!=", "and", "or", "not")


def declaration_of(pair: str) -> Declaration:
    """Read `--expr NAME=FORMULA`, or a bare formula, which is its own name."""
    if named := _NAMED.fullmatch(pair):
        return declare(named[1].strip(), Entry(named[2].strip(), "--expr"))
    return Declaration(pair.strip(), None, Entry(pair.strip(), "--expr"))


def expressions(chain: StoredChain, pairs: Sequence[str]) -> dict[str, np.ndarray]:
    """Evaluate each formula at `chain.sample().values`. A formula may use those before it."""
    if not pairs:
        return {}
    model, points = model_of(chain), chain.sample().values
    found: dict[str, np.ndarray] = {}
    for pair in pairs:
        quantity = model.quantity(declaration_of(pair))
        _check_needs_no_code(quantity.tree, model)
        model.derived.append(quantity)
        values = quantity.evaluate(points)
        columns = values.T != 0 if quantity.tree.operation in _CONDITIONS else values.T
        found |= dict(zip(quantity.names, columns, strict=True))
    return found


def _check_needs_no_code(tree: Node, model: Model) -> None:
    reached = {node.label for node in walk(tree)}
    if names := sorted({each.name for each in model.symbols.python_calls.values() if each in reached}):
        raise InputError(
            f"--expr: this needs {listing(names)}, and a chain never runs code that it names. Put the "
            'formula under "derived" in the config, and repeat the run with --resume, which keeps its draws.'
        )


def runnable_model(chain: StoredChain, config_path: PathLike | None) -> Model:
    """Rebuild the chain's model, with only those Python functions that the user's own config names."""
    model = model_of(chain)
    functions = sorted({node.label for node in model.symbols.python_calls})
    if config_path is None or not functions:
        return model
    config = read_config(config_path)
    text = "\n".join(_texts(config.plain)).replace('"', "")
    unnamed = [name for name in functions if not re.search(rf"(?<![\w./\\]){re.escape(name)}(?!\w)", text)]
    if unnamed:
        raise InputError(
            f"{config.source} does not name {listing(unnamed)}, which the chain uses. "
            "Give the config that the chain was fitted with."
        )
    model = model_of(chain, source_reader(config.folder))
    if not _is_as_fitted(chain, model):
        raise InputError(
            f"{listing(functions)} has changed since the fit, so the chain's draws do not belong to it. "
            "Undo the change, or run the fit again."
        )
    return model


def _is_as_fitted(chain: StoredChain, model: Model) -> bool:
    """Allow an edit, such as a comment or a new function, that leaves the draws' densities as they were."""
    from mcfit.jobs.resuming import fingerprint
    from mcfit.posterior.posterior import Posterior

    then = chain.record.data.fingerprint
    if is_prior_only(chain) or then.get("Python model") == fingerprint(model)["Python model"]:
        return True
    last_draws = chain.draws[:, -_CHECKED_DRAWS:].reshape(-1, len(chain.names))
    densities = chain.log_posterior[:, -_CHECKED_DRAWS:].ravel()
    return np.allclose(Posterior(model)(last_draws), densities, rtol=1e-9, atol=1e-3)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


def observed_and_log_likelihood(
    chain: StoredChain, config_path: PathLike | None = None
) -> tuple[dict[str, FloatArray], dict[str, FloatArray]]:
    """Return each dataset's (row,) observations, and its (chain, draw, row) log likelihood.

    Under correlated noise, a row's likelihood is conditional on all the others, as LOO needs.
    """
    observed: dict[str, FloatArray] = {}
    log_likelihood: dict[str, FloatArray] = {}
    if not holds_model(chain):
        return observed, log_likelihood
    datasets = [dataset for dataset in runnable_model(chain, config_path).datasets if dataset.has_data]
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
            "Keep fewer draws with --thin, or export as csv."
        )
