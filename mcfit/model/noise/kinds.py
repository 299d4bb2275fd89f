"""The noise models, and a config's `noise` bound to its dataset."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from mcfit.config.settings import DatasetSettings, Entry, NoiseSettings
from mcfit.errors import InputError, listing, suggestion
from mcfit.formula.parser import expand, match_arguments, parse, unquoted
from mcfit.formula.tree import ZERO, HasLabel, Node, parameters_in, substitute
from mcfit.model.binding.names import Names, column_named
from mcfit.model.binding.scope import Scope
from mcfit.model.distributions import BINOMIAL, NEGATIVE_BINOMIAL, POISSON, PRIORS, Distribution
from mcfit.model.noise.correlated.base import Correlation
from mcfit.rounding import rounded
from mcfit.tables.table import Table


class NoiseKind(NamedTuple):
    """The formulas use the argument names, `model`, and `y` for the observed value."""

    distribution: Distribution
    arguments: tuple[str, ...]  # as the user gives them
    description: str
    mapping: tuple[str, ...]  # the distribution's arguments
    spread: str  # the scatter of y
    scale: str = ""  # the argument that the scatter is proportional to
    expected: str = "model"
    residual: str = ""  # near standard normal; by default (y - expected) / spread
    deviance: str = ""  # each row's share of χ²
    counts: bool = False
    # Conditions that mark impossible rows, each with what to say. {y} is the response's name.
    refusals: tuple[tuple[str, str], ...] = ()
    error_bars: tuple[str, str] | None = None  # below and above y, if the two differ

    @property
    def name(self) -> str:
        return self.distribution.name


def _xlog(count: str, expected: str) -> str:
    return f"where({count} > 0, ({count}) * log(({count}) / ({expected})), 0)"


def _is_fractional(count: str) -> str:
    """Allow for rounding, as in `fraction * n`."""
    return f"abs({count} - round({count})) > 1e-13 * abs({count})"


def _draw_split_normal(rng: Any, shape: Any, centre: Any, below: Any, above: Any) -> Any:
    """Invert the cumulative probability of one normal deviate, which keeps predictive bands smooth."""
    from scipy.special import ndtr, ndtri

    z, share = rng.standard_normal(shape), below / (below + above)
    low, high = ndtri(ndtr(z) / (2 * share)), ndtri(ndtr(-z) / (2 * (1 - share)))
    return centre + np.where(ndtr(z) < share, below * low, -above * high)


def _split_normal_tail(distance: str, near: str, far: str) -> str:
    inside = f"log(2 * {near} / (below + above)) + log_ndtr({distance} / {near})"
    beyond = f"log1p(-2 * {far} / (below + above) * exp(log_ndtr(-{distance} / {far})))"
    return f"where({distance} < 0, {inside}, {beyond})"


_SPLIT_NORMAL = Distribution(
    "split_normal",
    ("centre", "below", "above"),
    "two halves of Gaussians",
    "-0.5 * ((x - centre) / where(x < centre, below, above))^2 - log((below + above) * sqrt(pi / 2))",
    _draw_split_normal,
    _split_normal_tail("(x - centre)", "below", "above"),
    _split_normal_tail("(centre - x)", "above", "below"),
    positive=("below", "above"),
    information=(("x - centre", "1 / sqrt(below * above)"), ("below", "1 / below"), ("above", "1 / above")),
)
_COUNT_REMEDY = "Fit the raw counts, with any background or exposure in the model, or use normal noise."
_NOT_COUNTS = (
    ("y < 0", "{y} is negative, but {noise} noise needs counts. " + _COUNT_REMEDY),
    (_is_fractional("y"), "{y} is not a whole number, but {noise} noise needs counts. " + _COUNT_REMEDY),
)

_KINDS = (
    NoiseKind(
        PRIORS["normal"],
        ("sd",),
        "Gaussian scatter",
        ("model", "sd"),
        spread="sd",
        scale="sd",
        deviance="((y - model) / sd)^2",
    ),
    NoiseKind(
        _SPLIT_NORMAL,
        ("down", "up"),
        "values published as y +up -down",
        ("model", "up", "down"),  # y lies below a model that its upper error bar must reach
        spread="(down + up) / 2",
        residual="(y - model) / where(model > y, up, down)",
        deviance="((y - model) / where(model > y, up, down))^2",
        error_bars=("down", "up"),
    ),
    NoiseKind(
        PRIORS["student_t"],
        ("nu", "scale"),
        "scatter with outliers",
        ("nu", "model", "scale"),
        spread="scale",
        scale="scale",
    ),
    NoiseKind(
        PRIORS["lognormal"],
        ("sd_of_log",),
        "multiplicative scatter; the model is the median",
        ("log(model)", "sd_of_log"),
        spread="sd_of_log * model",
        scale="sd_of_log",
        residual="log(y / model) / sd_of_log",
        deviance="(log(y / model) / sd_of_log)^2",
        refusals=(
            (
                "y <= 0",
                "{y} is not above zero, as lognormal noise needs. Use normal noise, or put the detection "
                "limit in such rows and mark them with upper_limit.",
            ),
        ),
    ),
    NoiseKind(
        POISSON,
        (),
        "counts",
        ("model",),
        spread="sqrt(model)",
        deviance=f"2 * ({_xlog('y', 'model')} - (y - model))",
        counts=True,
        refusals=_NOT_COUNTS,
    ),
    NoiseKind(
        NEGATIVE_BINOMIAL,
        ("phi",),
        "counts with variance model + model² / phi",
        ("model", "phi"),
        spread="sqrt(model + model^2 / phi)",
        deviance=f"2 * ({_xlog('y', 'model')} - {_xlog('y + phi', 'model + phi')})",
        counts=True,
        refusals=_NOT_COUNTS,
    ),
    NoiseKind(
        BINOMIAL,
        ("n",),
        "successes out of n; the model is the probability",
        ("n", "model"),
        spread="sqrt(n * model * (1 - model))",
        expected="n * model",
        deviance=f"2 * ({_xlog('y', 'n * model')} + {_xlog('n - y', 'n * (1 - model)')})",
        counts=True,
        refusals=(
            *_NOT_COUNTS,
            (_is_fractional("n"), "the number of trials is not a whole number. Check binomial(n)."),
            ("round(y) > round(n)", "{y} is more than the number of trials. Check both columns."),
        ),
    ),
)
NOISE_KINDS = {kind.name: kind for kind in _KINDS}


# Stands for the fitted value in the noise's arguments.
MODEL = Node("stand_in", ("fitted value",))


class UncertainColumn(NamedTuple):
    """A column under `x_error` (measured with error) or `x_jitter` (set, and missed)."""

    column: Node
    sd: Node
    population: tuple[Node, Node] | None  # the mean and sd of the true values, where they were measured
    refinement: int  # of the integral over it
    shape: tuple[Node, ...] = ()  # the parameters of a population that is not normal
    shape_names: tuple[str, ...] = ()  # all that it could have


class Noise(NamedTuple):
    kind: NoiseKind
    arguments: dict[str, Node]  # may hold MODEL
    place: str
    correlation: Correlation | None = None
    upper_limit: Node | None = None
    lower_limit: Node | None = None
    uncertain: tuple[UncertainColumn, ...] = ()

    @property
    def limits(self) -> list[Node]:
        return [marks for marks in (self.upper_limit, self.lower_limit) if marks]

    @property
    def trees(self) -> list[Node]:
        optional = [*(self.correlation.trees if self.correlation else ()), *self.limits]
        uncertain = [
            tree for x in self.uncertain for tree in (x.column, x.sd, *(x.population or ()), *x.shape)
        ]
        return [*self.arguments.values(), *optional, *uncertain]

    @property
    def scatter_trees(self) -> list[Node]:
        """The trees, but for those of a population of true x, which is no part of the scatter."""
        return self._replace(
            uncertain=tuple(each._replace(population=None, shape=()) for each in self.uncertain)
        ).trees

    @property
    def is_given(self) -> bool:
        """Whether the size of the scatter is known. Fitting a process cannot excuse wrong error bars."""
        is_process = self.correlation and self.correlation.is_process
        return not parameters_in(*(self.arguments.values() if is_process else self.scatter_trees))

    def tree(self, formula: str, model: Node, y: Node = ZERO) -> Node:
        """Build one of the kind's formulas around a fitted value."""
        return substitute(expand(formula, model=MODEL, y=y, **self.arguments), {MODEL: model})

    def distribution_arguments(self, model: Node) -> tuple[Node, ...]:
        return tuple(self.tree(formula, model) for formula in self.kind.mapping)


def leaves_out_noise(settings: DatasetSettings) -> bool:
    noise = settings.noise
    return bool(settings.model) and not (noise and (noise.distribution or noise.covariance))


def with_default_noise(settings: DatasetSettings) -> DatasetSettings:
    if not (settings.model and leaves_out_noise(settings)):
        return settings
    noise = settings.noise or NoiseSettings(settings.model.place)
    return settings._replace(noise=noise._replace(distribution=Entry("normal(sigma)", noise.place)))


def _is_default_written_out(settings: DatasetSettings) -> bool:
    tree = parse(*settings.noise.distribution) if settings.noise and settings.noise.distribution else ZERO
    return tree.arguments == (Node("name", "sigma"),) and tree.label.lower() == "normal"


def default_priors(
    names: Names, settings: DatasetSettings, table: Table, chosen: Collection[str]
) -> dict[str, Entry]:
    """Return priors for the noise scale that a config leaves out, and for populations of true x."""
    if not settings.model:
        return {}
    place, own = settings.model.place, names.datasets[settings.name]
    priors: dict[str, str] = {}
    if leaves_out_noise(settings):
        used = own.response | own.curve
        # Unless sigma is declared, a column of that name in any letter case gives the error bars.
        column = None if "sigma" in names.declared else table.find("sigma")
        if "sigma" in (*used.declared, *used.values) or (column and column in map(table.find, used.values)):
            raise InputError(
                f'{place}: the model uses "sigma", which is also the name of the default noise level. Name '
                'the noise yourself: add "noise: normal(scatter)" and the prior "scatter: jeffreys".'
            )
        priors |= {} if column else {"sigma": "jeffreys"}
    elif _is_default_written_out(settings) and not (table.find("sigma") or "sigma" in own.curve.values):
        priors["sigma"] = "jeffreys"
    for key, (mean, sd, *shape) in own.populations.items():
        if (column := table.find(unquoted(key))) and np.isfinite(values := table.numbers(column)).any():
            centre, spread = np.nanmean(values), 10 * (np.nanstd(values) or 1.0)
            middle, width = (rounded(float(each), float(spread) / 1e3) for each in (centre, spread))
            priors |= {mean: f"normal({middle}, {width})", sd: f"halfnormal({width})"}
            priors |= {name: "normal(0, 1)" for name in shape if name in chosen}
    return {name: Entry(text, place) for name, text in priors.items()}


def _distribution(formula: Entry, scope: Scope) -> tuple[NoiseKind, dict[str, Node]]:
    tree = parse(*formula)
    name = tree.label.lower() if tree.kind in ("name", "apply") else ""
    if name not in NOISE_KINDS:
        hint = (
            suggestion("normal" if name.startswith("gauss") else name, NOISE_KINDS)
            or f" The noise models are {listing(NOISE_KINDS)}."
        )
        raise InputError(
            f'{formula.place}: "{formula.text}" is not a noise model.{hint} '
            "For error bars, write normal(...)."
        )
    given = match_arguments(tree, NOISE_KINDS[name].arguments, formula.place)
    return NOISE_KINDS[name], {key: scope.bind(part, formula.place) for key, part in given.items()}


def _marks(formula: Entry | None, scope: Scope) -> Node | None:
    if not formula:
        return None
    tree = scope.formula(formula)
    if tree.by_point or not tree.by_row:
        raise InputError(f"{formula.place}: a limit is marked by a column, or a condition on columns.")
    # An empty cell marks nothing.
    is_condition = tree.function.is_condition or isinstance(tree.label, HasLabel)
    return tree if is_condition else expand("abs(marks) > 0", marks=tree)


def _uncertain(name: str, sd: Entry, dataset: DatasetSettings | None, scope: Scope) -> UncertainColumn:
    column = scope.bind(column_named(name), sd.place)
    if column.kind != "column":
        raise InputError(f'{sd.place}: "{name}" must be a column.')
    refinement = scope.symbols.runtime.refinement
    if dataset is None:
        return UncertainColumn(column, scope.formula(sd), None, refinement)
    names = scope.symbols.names.datasets[dataset.name].populations[name]
    known = [*names[:2], *(key for key in names[2:] if key in scope.symbols.names.declared)]
    mean, spread, *shape = (scope.bind(Node("name", key), sd.place) for key in known)
    return UncertainColumn(column, scope.formula(sd), (mean, spread), refinement, tuple(shape), names[2:])


def bind_noise(dataset: DatasetSettings, scope: Scope) -> Noise:
    """Bind the noise of each row alone. For complex data, the scope gives `model` its meaning."""
    settings = dataset.noise
    assert settings
    fitted = scope if dataset.part else scope.knowing({"model": MODEL})
    kind, arguments = NOISE_KINDS["normal"], {"sd": ZERO}
    if settings.distribution:
        kind, arguments = _distribution(settings.distribution, fitted)
    measured = [_uncertain(name, sd, dataset, scope) for name, sd in settings.x_error.items()]
    missed = [_uncertain(name, sd, None, scope) for name, sd in settings.x_jitter.items()]
    if len({uncertain.column for uncertain in (*measured, *missed)}) < len(measured) + len(missed):
        raise InputError(
            f"{settings.place}: a column is given two errors. Keep x_error if it was measured, "
            "or x_jitter if it was set."
        )
    return Noise(
        kind,
        arguments,
        settings.place,
        None,
        _marks(settings.upper_limit, scope),
        _marks(settings.lower_limit, scope),
        (*measured, *missed),
    )
