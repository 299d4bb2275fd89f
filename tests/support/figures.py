"""Chains to draw without sampling, and what a figure shows."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from mcfit.analysis.precomputed import views
from mcfit.chain.restore import model_of
from mcfit.config.read import read_config
from mcfit.jobs.plot import figures
from mcfit.model.load import Files, load_model, stored_form
from mcfit.tables.table import ArrayTable
from tests.support.made_chains import chain_from


def near(config, data, **values):
    """A chain whose draws lie within a millionth of these values; a family's members share one."""
    priors = {name.replace("_by_", "[") + "]" * ("_by_" in name): "flat" for name in values}
    settings = read_config({"priors": priors} | config)
    model = load_model(settings, Files({"": ArrayTable("data", data)}, {}, {})).model
    centres = {name.partition("_by_")[0]: value for name, value in values.items()}
    centre = np.array([centres[name.partition("[")[0]] for name in model.names])
    draws = centre * np.random.default_rng(0).normal(1, 1e-6, (2, 100, len(centre)))
    descriptions, arrays = stored_form(model)
    meta = {"config": settings.plain, "data": {"datasets": descriptions}}
    return chain_from(draws, model.names, np.zeros((2, 100)), meta, arrays)


def view(chain):
    (found,) = views(chain, model_of(chain))
    return found


def fit_figure(chain, **keys):
    (page,) = figures(chain, "fit", keys=keys)
    return page.figure


def shown_texts(figure):
    """Return the texts that are drawn. Matplotlib also keeps ticks beyond the ends of an axis."""
    FigureCanvasAgg(figure).draw()
    spare = set()
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        low, high = axis.get_view_interval()
        spare |= {tick.label1 for tick in axis.get_major_ticks() if not low <= tick.get_loc() <= high}
    return [
        text for text in figure.findobj(Text) if text.get_visible() and text.get_text() and text not in spare
    ]


def drawn_texts(figure):
    return [text.get_text() for text in shown_texts(figure)]
