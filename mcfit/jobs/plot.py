"""Drawing a chain's figures."""

from collections.abc import Sequence
from pathlib import Path

from mcfit.chain.stored import StoredChain
from mcfit.errors import InputError, listing, suggestion
from mcfit.files.writing import PathLike

KINDS = ("trace", "corner", "fit")


def plot_chain(
    chain: StoredChain,
    folder: PathLike,
    kinds: Sequence[str] = KINDS,
    parameters: Sequence[str] = (),
    format: str = "png",
    logx: bool = False,
    logy: bool = False,
) -> list[Path]:
    """Save the figures in `folder` and return their paths. A fit with nothing to show has no fit figure."""
    for kind in kinds:
        if kind not in KINDS:
            hint = suggestion(kind, KINDS) or f" The kinds are {listing(KINDS)}."
            raise InputError(f'There is no figure "{kind}".{hint}')
    paths = []
    # Each module loads only if its figure is wanted.
    if "trace" in kinds:
        from mcfit.output.figures.trace import plot_trace

        paths += plot_trace(chain, folder, parameters, format)
    if "corner" in kinds:
        from mcfit.output.figures.corner import plot_corner

        paths += plot_corner(chain, folder, parameters, format)
    if "fit" in kinds:
        paths += _plot_fits(chain, folder, format, logx, logy)
    return paths


def _plot_fits(chain: StoredChain, folder: PathLike, format: str, logx: bool, logy: bool) -> list[Path]:
    from mcfit.analysis.precomputed import views
    from mcfit.chain.restore import holds_model, model_of
    from mcfit.output.figures.fit import plot_fit

    if not holds_model(chain):
        return []
    model = model_of(chain)
    logx, logy = logx or model.config.plot.logx, logy or model.config.plot.logy
    return [
        path for view in views(chain, model) for path in plot_fit(chain, view, folder, format, logx, logy)
    ]
