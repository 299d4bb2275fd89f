"""Results that need the model. For a Python model they are stored, since a chain never runs code."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcfit.analysis.fit_view.polar import plane
from mcfit.analysis.fit_view.view import Curves, LegendNames, Points, View, Words
from mcfit.analysis.fit_view.viewing import view_of
from mcfit.analysis.loo import LeaveOneOut, leave_one_out
from mcfit.chain.restore import model_of, needs_code
from mcfit.chain.stored import StoredChain, some_draws
from mcfit.config.settings import PlotSettings
from mcfit.limits import MAX_PYTHON_DRAWS
from mcfit.model.model import Model

_SKETCH_DRAWS = 200
_VIEW_PARTS = {"words": Words, "names": LegendNames, "points": Points, "curves": Curves}


def stored_arrays(chain: StoredChain, model: Model) -> dict[str, np.ndarray]:
    """Return each dataset's fit figure and cross-validation, as arrays for the chain file."""
    arrays: dict[str, np.ndarray] = {}
    for number, dataset in enumerate(model.datasets):
        if not (dataset.has_data and chain.draws.size):
            continue
        view = view_of(chain, model, dataset, MAX_PYTHON_DRAWS)
        parts: dict[str, Any] = view._asdict() if view else {}
        if not chain.run.is_prior_only:
            parts["loo"] = leave_one_out(dataset, some_draws(chain, dataset.frame.rows, MAX_PYTHON_DRAWS))
        for name, part in parts.items():
            arrays |= {f"{number}/{name}/{key}": np.asarray(each) for key, each in part._asdict().items()}
    return arrays


def _read(chain: StoredChain, number: int, name: str, kind: Any) -> Any:
    """A field that the chain lacks is empty."""
    fields = [chain.precomputed.get(f"{number}/{name}/{key}") for key in kind._fields]
    if (first := fields[0]) is None:
        return None
    if kind is Words:
        return Words(*("" if field is None else str(field) for field in fields))
    return kind(*(np.full(first.shape, np.nan) if field is None else field for field in fields))


def views(chain: StoredChain, model: Model, numbers: Sequence[int] | None = None) -> list[View]:
    """Return what the fit figures show: a view of each dataset, or of those numbered, that has one."""
    found = []
    for number in range(len(model.datasets)) if numbers is None else numbers:
        dataset = model.datasets[number]
        if needs_code(model):
            parts = [_read(chain, number, name, kind) for name, kind in _VIEW_PARTS.items()]
            found.append(View(*parts) if all(parts) else None)
        else:
            found.append(view_of(chain, model, dataset, MAX_PYTHON_DRAWS if model.python_calls else None))
        # The two views of complex data get a third, their plane, ahead of them.
        magnitude, phase = [None, *found][-2:]
        if magnitude and phase and (magnitude.words.part, phase.words.part) == ("magnitude", "phase"):
            found.insert(-2, plane(magnitude, phase, model.datasets[number - 1], dataset))
    return [view for view in found if view]


def cross_validation(chain: StoredChain, model: Model, number: int) -> LeaveOneOut | None:
    """Return a dataset's scores; None if it has no rows, or a Python model's were not stored."""
    dataset = model.datasets[number]
    if not dataset.has_data:
        return None
    if needs_code(model):
        return _read(chain, number, "loo", LeaveOneOut)
    return leave_one_out(dataset, some_draws(chain, dataset.frame.rows))


def rough_view(chain: StoredChain) -> tuple[View | None, PlotSettings]:
    """Return the first view, from as few draws as a small sketch needs, with the config's `plot`."""
    model, step = model_of(chain), chain.log_posterior.size // _SKETCH_DRAWS + 1
    few = replace(chain, draws=chain.draws[:, ::step], log_posterior=chain.log_posterior[:, ::step])
    return next(iter(views(few, model) if few.draws.size else ()), None), model.config.plot
