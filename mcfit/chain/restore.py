"""A chain and its model: rebuilding one from the other, and telling whether they belong together."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.chain.stored import StoredChain
from mcfit.config.read import read_config
from mcfit.config.settings import Config, as_mapping
from mcfit.errors import InputError, argument, listing
from mcfit.formula.parser import PYTHON_FUNCTION
from mcfit.model.binding.scope import SourceReader, source_reader
from mcfit.model.load import restore_model, stored_form
from mcfit.model.model import Model

# Per chain. Few, since a Python function may be slow.
_CHECKED_DRAWS = 4
# A log density that moves by less than this leaves the posterior as it was.
_DENSITY_TOLERANCE = 0.01
# The keys that may change between a run and its continuation. Data are compared by their values.
_FREE_KEYS = {
    *("iterations", "ess", "max_seconds", "seed", "interval", "labels", "plot", "derived", "annealing"),
    *("data", "covariance"),
}
# The keys of a chain's record whose text may mention a file.
_PROSE_KEYS = ("source", "reading", "message")


def holds_model(chain: StoredChain) -> bool:
    return bool(chain.record.config and chain.record.data.datasets)


def model_of(chain: StoredChain, read_source: SourceReader = None) -> Model:
    """Rebuild the model that was fitted. No code runs unless `read_source` is given."""
    remedy = 'Give the file that "mcfit run" wrote, or rerun the fit.'
    arrays = {f"data/{key}": array for key, array in chain.data.items()}
    try:
        model = restore_model(
            chain.record.config,
            chain.record.data.datasets,
            arrays,
            read_source,
            chain.run.refinement,
            chain.names,
        )
    except (KeyError, TypeError, ValueError):
        raise InputError(f"The chain does not hold the whole of its config and data. {remedy}") from None
    if model.names != chain.names:
        raise InputError(f"The chain's parameters are not those of its config. {remedy}")
    return model


def needs_code(model: Model) -> bool:
    """Whether the model calls a Python function that it was restored without."""
    return bool(model.uses.functions) and not model.symbols.runtime.read_source


def runnable_model(chain: StoredChain, config: Config | None) -> Model:
    """Rebuild the chain's model, with only those Python functions that the user's own config names."""
    model = model_of(chain)
    functions = sorted(model.uses.functions)
    if config is None or not functions:
        return model
    named = _python_functions(config)
    files = {(_stored_name(file), name): file for file, name in named} | {pair: pair[0] for pair in named}
    if unnamed := [function for function in functions if function.rpartition(":")[::2] not in files]:
        raise InputError(
            f"{config.source} does not name {listing(unnamed)}, which the chain uses. "
            "Give the config that the chain was fitted with."
        )
    typed, read_source = {stored: file for (stored, _), file in files.items()}, source_reader(config)
    model = model_of(chain, lambda file, place: read_source(typed[file], place))
    if not (chain.run.is_prior_only or last_densities(chain).are_those_of(model)):
        raise InputError(
            f"{listing(functions)} has changed since the fit, so the chain's draws do not belong to it. "
            "Undo the change, or run the fit again."
        )
    return model


def folder_remover(config: Config, also: Sequence[str] = ()) -> Callable[[Any], Any]:
    """Return a function that shortens paths in plain values to file names, to keep folder names private."""
    from mcfit.tables.read import files_of

    sources = [*(each.data for each in config.datasets), *config.tables.values()]
    files = [*also, *(file for source in sources if source for file in files_of(source))]
    as_mapping(config, lambda file: files.append(file) or file)  # type: ignore[func-returns-value]
    hidden = {file for file in files if config.folder.parts or _leads_out(file)}
    code = {file for file, _ in _python_functions(config) if _leads_out(file)}

    def shortened(text: str, key: str) -> str:
        if text in hidden and _leads_out(text):
            return PurePath(text).name
        # In a formula, a/b is no path.
        for path in sorted(code | hidden if key in _PROSE_KEYS else code, key=len, reverse=True):
            text = text.replace(path, PurePath(path).name)
        return text

    return lambda value: _with_texts(value, shortened)


def _leads_out(file: str) -> bool:
    return PurePath(file).is_absolute() or file.startswith(os.pardir)


def _stored_name(file: str) -> str:
    return PurePath(file).name if _leads_out(file) else file


def _python_functions(config: Config) -> list[tuple[str, str]]:
    """List the file, as typed, and the name of each function that a config names."""
    found: list[str] = []
    _with_texts(config.plain, lambda text, _: found.extend(re.findall(PYTHON_FUNCTION, text)))
    return [function.replace('"', "").rpartition(":")[::2] for function in found]


def _with_texts(value: Any, change: Callable[[str, str], object], key: str = "") -> Any:
    """Apply `change` to each text in plain values, with the key that it stands under."""
    if isinstance(value, dict):
        return {key: _with_texts(item, change, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, change, key) for item in value]
    return change(value, key) if isinstance(value, str) else value


class Densities(NamedTuple):
    """A few draws with their log posterior. No checksum could see all that a Python function depends on."""

    points: FloatArray
    log_posterior: FloatArray
    refinement: int

    def are_those_of(self, model: Model) -> bool:
        from mcfit.posterior.posterior import Posterior

        model = model.with_runtime(refinement=self.refinement)
        with np.errstate(all="ignore"):
            found = Posterior(model)(self.points) if len(self.points) else self.log_posterior
        return np.allclose(found, self.log_posterior, rtol=1e-9, atol=_DENSITY_TOLERANCE)


def last_densities(chain: StoredChain) -> Densities:
    last = np.s_[:, -_CHECKED_DRAWS:]
    points = chain.draws[last].reshape(-1, len(chain.names))
    return Densities(points, chain.log_posterior[last].ravel(), chain.run.refinement)


def fingerprint(model: Model) -> dict[str, int]:
    checksum = 0
    for call in model.python_calls:
        checksum = call.callee.source.checksum(checksum)
    return {"Python model": checksum}


def check_resumable(chain: StoredChain, model: Model, prior_only: bool) -> None:
    """Raise InputError unless the model is the one that the chain was sampling, and the chain is whole."""
    config, run, resume = model.config, chain.run, argument("resume")
    length = max((run.iterations or 0) - run.burn, 0) // run.thin
    is_cut = chain.draws.shape[:2] != (run.chains or len(chain.draws), length)
    if not holds_model(chain) or (length and not chain.state) or is_cut:
        raise InputError(
            f"The chain was cut or changed after its run, so it cannot be resumed. Run without {resume}."
        )
    then, now = (
        _fixed_keys(folder_remover(config)(each.plain))
        for each in (read_config(chain.record.config, name="the chain's config"), config)
    )
    changed = [f'"{key}"' for key in sorted(then.keys() | now.keys()) if then.get(key) != now.get(key)]
    changed += ['"seed"'] * (config.seed not in (None, chain.record.seed))
    changed += [argument("prior_only")] * (prior_only != chain.run.is_prior_only)
    changed += ["the data"] * (model.names != chain.names or not _has_same_data(chain, model)) * (not changed)
    if not (changed or _has_same_density(chain, model)):
        changed.append("the Python model" if model.python_calls else "the model's density")
    if changed:
        raise InputError(
            f"{config.source}: the run cannot be resumed, because {listing(changed)} changed since it began. "
            f"Undo the change, or run without {resume}."
        )
    if config.iterations and config.iterations < (run.iterations or 0):
        raise InputError(
            f"{config.source}: the chain already has {run.iterations:,} iterations. Raise "
            '"iterations" to extend it.'
        )


def _fixed_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys that resuming must not change, as text with no spaces."""
    fixed: dict[str, Any] = {}
    for key, value in keys.items():
        if key == "datasets":
            fixed[key] = [(name, _fixed_keys(dataset)) for name, dataset in value.items()]
        elif key == "noise" and isinstance(value, dict):
            fixed[key] = _fixed_keys(value)
        elif key not in _FREE_KEYS:
            fixed[key] = "".join(json.dumps(value, sort_keys=True).split())
    return fixed


def _has_same_data(chain: StoredChain, model: Model) -> bool:
    """Compare the columns that both hold, as `plot` and `derived` may have brought in others."""

    def by_name(descriptions: Any, arrays: Mapping[str, np.ndarray]) -> dict[Any, np.ndarray | None]:
        found: dict[Any, np.ndarray | None] = {key: arrays[key] for key in arrays if "/tables/" in key}
        for number, described in enumerate(descriptions):
            found[number] = arrays.get(f"data/{number}/covariance")
            for kind in ("numbers", "labels"):
                for place, name in enumerate(described[kind]):
                    if name != "row":
                        found[number, kind, name] = arrays.get(f"data/{number}/{kind}/{place}")
        return found

    then = by_name(chain.record.data.datasets, {f"data/{key}": array for key, array in chain.data.items()})
    now = by_name(*stored_form(model))
    return all(_are_equal(then[key], now[key]) for key in then.keys() & now.keys())


def _are_equal(first: Any, second: Any) -> bool:
    return np.array_equal(first, second, equal_nan=np.asarray(first).dtype.kind == "f")


def _has_same_density(chain: StoredChain, model: Model) -> bool:
    if chain.draws.size and not chain.run.is_prior_only:
        return last_densities(chain).are_those_of(model)
    return fingerprint(model).items() <= chain.record.data.fingerprint.items()
