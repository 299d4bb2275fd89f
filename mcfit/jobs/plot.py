"""A chain's figures, to show or to save. Matplotlib is loaded only when one is drawn."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcfit.chain.restore import holds_model, needs_code, runnable_model
from mcfit.chain.stored import StoredChain
from mcfit.config.read import Overrides, read_config
from mcfit.config.settings import Config
from mcfit.errors import InputError, argument, listing, suggestion
from mcfit.files.writing import PathLike
from mcfit.jobs.rows import responses_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from mcfit.output.figures.style import FigurePage

KINDS = ("trace", "corner", "fit")
# These keys of `plot` change the numbers that are drawn, so they need the model.
_NEED_THE_MODEL = ("x", "group", "components", "subtract")


def figures(
    chain: StoredChain,
    kind: str,
    *,
    parameters: Sequence[str] = (),
    keys: Mapping[str, Any] = {},
    overrides: Overrides = (),
    dataset: str | None = None,
    ax: "Axes | None" = None,
    config: Config | None = None,
) -> Iterator["FigurePage"]:
    """Draw one kind of figure, a page at a time. A fit with nothing to show has no page.

    `keys` are those of `plot`, and "labels". `config` lets a Python model run.
    """
    _check_kind(kind)
    shown = _with_keys(chain, keys, overrides)
    if kind == "fit":
        return _fit_pages(shown, chain, dataset, ax, config)
    if ax is not None:
        raise InputError(f"The {kind} figure has many panels. Leave out {argument('ax')}.")
    if kind == "trace":
        from mcfit.output.figures.trace import trace_pages

        return trace_pages(shown, parameters)
    from mcfit.output.figures.corner import corner_pages

    return corner_pages(shown, parameters)


def plot_chain(
    chain: StoredChain,
    folder: PathLike,
    kinds: Sequence[str] = KINDS,
    parameters: Sequence[str] = (),
    format: str = "png",
    *,
    overrides: Overrides = (),
    config: Config | None = None,
    say: Callable[[str], object] = lambda remark: None,
) -> list[Path]:
    """Save the figures in `folder` and return their paths. `say` is given the remarks on them."""
    from mcfit.output.figures.saving import save_figure

    for kind in kinds:
        _check_kind(kind)
    each_kind = [
        figures(chain, kind, parameters=parameters, overrides=overrides, config=config)
        for kind in KINDS
        if kind in kinds
    ]
    paths, remarks = [], []
    for page in (page for pages in each_kind for page in pages):
        paths.append(save_figure(page.figure, folder, page.name, format))
        remarks += page.remarks
    for remark in dict.fromkeys(remarks):
        say(remark)
    return paths


def _check_kind(kind: str) -> None:
    if kind not in KINDS:
        hint = suggestion(kind, KINDS) or f" The kinds are {listing(KINDS)}."
        raise InputError(f'There is no figure "{kind}".{hint}')


def _with_keys(chain: StoredChain, keys: Mapping[str, Any], overrides: Overrides) -> StoredChain:
    """Return the chain with its `plot` and `labels` changed."""
    if not (keys or overrides):
        return chain
    for key in (key for key, _ in overrides if key.partition(".")[0].lower() not in ("plot", "labels")):
        raise InputError(
            f"{argument('overrides')} {key}: a figure cannot change the fit. Set plot.KEY or labels.NAME."
        )
    stored, plot, labels = chain.record.config, dict(keys), keys.get("labels") or {}
    plot.pop("labels", None)
    changed = {
        "plot": {**(stored.get("plot") or {}), **plot},
        "labels": {**chain.labels, **labels} if isinstance(labels, Mapping) else labels,
    }
    checked = _checked(changed, overrides)
    config = {**stored, **{key: checked.get(key, {}) for key in changed}}
    return replace(chain, record=chain.record._replace(config=config))


def _checked(keys: Mapping[str, Any], overrides: Overrides = ()) -> dict[str, Any]:
    """Check some keys as a config's, which has to have a model."""
    return read_config({"log_likelihood": "0", **keys}, overrides, name="the figure").plain


def _fit_pages(
    chain: StoredChain, as_run: StoredChain, dataset: str | None, ax: "Axes | None", config: Config | None
) -> Iterator["FigurePage"]:
    from mcfit.analysis.precomputed import views
    from mcfit.output.figures.fit import fit_in_axes, fit_pages

    if not holds_model(chain):
        return iter(())
    try:
        model = runnable_model(chain, config)
    except InputError as error:
        if chain is as_run:
            raise
        runnable_model(as_run, config)  # raises if the new keys are not at fault
        raise InputError(f"{error} A chain holds only the columns that its config uses.") from None
    plot = model.config.plot
    if needs_code(model):
        _check_as_stored(chain, as_run)
    numbers = None if dataset is None and ax is None else responses_of(model, dataset)
    # The two parts of complex data are one response, whose first view is its plane.
    if ax is not None and numbers and len(numbers) > 1 and not model.datasets[numbers[0]].settings.part:
        raise InputError(f"One response goes in {argument('ax')}. Choose it with {argument('dataset')}.")
    found = views(chain, model, numbers)
    if ax is not None:
        return iter([fit_in_axes(chain, view, plot, ax) for view in found[:1]])
    # The responses of one table share a figure.
    tables = groupby(found, lambda view: view.words.dataset)
    return (page for _, own in tables for page in fit_pages(chain, list(own), plot))


def _check_as_stored(chain: StoredChain, as_run: StoredChain) -> None:
    """A Python model's curves were worked out during the run."""
    now, then = (
        _checked({"plot": each.record.config.get("plot")}).get("plot", {}) for each in (chain, as_run)
    )
    if changed := [f"plot.{key}" for key in _NEED_THE_MODEL if now.get(key) != then.get(key)]:
        raise InputError(
            f"To change {listing(changed)}, the Python model must run. Name its config with "
            f"{argument('config')}."
        )
