"""The noise models, and a config's `noise` bound to its dataset."""

from typing import NamedTuple

import numpy as np

from mcfit.config.settings import DatasetSettings, Entry, NoiseSettings
from mcfit.errors import InputError, listing, suggestion
from mcfit.formula.parser import expand, match_arguments, parse, unquoted
from mcfit.formula.tree import ZERO, HasLabel, Node, substitute
from mcfit.model.distributions import BINOMIAL, NEGATIVE_BINOMIAL, POISSON, PRIORS, Distribution
from mcfit.model.names import Names, column_named
from mcfit.model.scope import Scope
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

    @property
    def name(self) -> str:
        return self.distribution.name

    @property
    def counts(self) -> bool:
        return not self.scale


def _xlog(count: str, expected: str) -> str:
    return f"where({count} > 0, ({count}) * log(({count}) / ({expected})), 0)"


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
    ),
    NoiseKind(
        POISSON,
        (),
        "counts",
        ("model",),
        spread="sqrt(model)",
        deviance=f"2 * ({_xlog('y', 'model')} - (y - model))",
    ),
    NoiseKind(
        NEGATIVE_BINOMIAL,
        ("phi",),
        "counts with variance model + model² / phi",
        ("model", "phi"),
        spread="sqrt(model + model^2 / phi)",
        deviance=f"2 * ({_xlog('y', 'model')} - {_xlog('y + phi', 'model + phi')})",
    ),
    NoiseKind(
        BINOMIAL,
        ("n",),
        "successes out of n; the model is the probability",
        ("n", "model"),
        spread="sqrt(n * model * (1 - model))",
        expected="n * model",
        deviance=f"2 * ({_xlog('y', 'n * model')} + {_xlog('n - y', 'n * (1 - model)')})",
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


class Noise(NamedTuple):
    kind: NoiseKind
    arguments: dict[str, Node]  # may hold MODEL
    place: str
    ar1: Node | None = None
    ar1_by: str | None = None
    upper_limit: Node | None = None
    lower_limit: Node | None = None
    uncertain: tuple[UncertainColumn, ...] = ()

    @property
    def limits(self) -> list[Node]:
        return [marks for marks in (self.upper_limit, self.lower_limit) if marks]

    @property
    def trees(self) -> list[Node]:
        optional = filter(None, [self.ar1, *self.limits])
        uncertain = [tree for x in self.uncertain for tree in (x.column, x.sd, *(x.population or ()))]
        return [*self.arguments.values(), *optional, *uncertain]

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


def default_priors(names: Names, settings: DatasetSettings, table: Table) -> dict[str, Entry]:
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
    for key, (mean, sd) in own.populations.items():
        if (column := table.find(unquoted(key))) and np.isfinite(values := table.numbers(column)).any():
            centre, spread = np.nanmean(values), 10 * (np.nanstd(values) or 1.0)
            priors |= {mean: f"normal({centre:.17g}, {spread:.17g})", sd: f"halfnormal({spread:.17g})"}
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
    if dataset is None:
        return UncertainColumn(column, scope.formula(sd), None)
    names = scope.symbols.names.datasets[dataset.name].populations[name]
    mean, spread = (scope.bind(Node("name", key), sd.place) for key in names)
    return UncertainColumn(column, scope.formula(sd), (mean, spread))


def bind_noise(dataset: DatasetSettings, scope: Scope) -> Noise:
    settings = dataset.noise
    assert settings
    fitted = scope if dataset.part else scope.knowing({"model": MODEL})
    kind, arguments = NOISE_KINDS["normal"], {"sd": ZERO}
    if settings.distribution:
        kind, arguments = _distribution(settings.distribution, fitted)
    if (settings.covariance or settings.ar1) and kind.name != "normal":
        raise InputError(f"{settings.place}: covariance and ar1 go with normal noise only.")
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
        fitted.formula(settings.ar1) if settings.ar1 else None,
        scope.label_column(unquoted(settings.ar1_by.text), settings.ar1_by.place)
        if settings.ar1_by
        else None,
        _marks(settings.upper_limit, scope),
        _marks(settings.lower_limit, scope),
        (*measured, *missed),
    )
