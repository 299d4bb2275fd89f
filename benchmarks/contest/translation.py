"""Turn a config into the log density that an expert would write by hand, using nothing of mcfit's.

Every parameter is a location plus a scale times a standard variate, which is in turn a function of an
unbounded coordinate, so hierarchies are non-centred. But the logit of a uniform parameter can bend a
straight ridge, so those may instead keep their walls.
"""

import re
from collections.abc import Callable, Sequence
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from harness.cases import read_columns


class UntranslatableError(Exception):
    """The config uses something that the peers' scripts lack."""


class Variate(NamedTuple):
    value: str  # of the coordinate u
    log_density: str  # of u, with the Jacobian; v is the value
    inverse: str  # of v


class Prior(NamedTuple):
    variate: str
    location: str = "0"
    scale: str = "1"
    is_logarithmic: bool = False
    weight: str = ""  # a further log density, of the value "?"


VARIATES = {
    "unit": Variate("1 / (1 + exp(-u))", "2 * log(v) - u", "log(v / (1 - v))"),
    "walled": Variate("u", "where(abs(u - 0.5) < 0.5, 0.0, -np.inf)", "v"),
    "normal": Variate("u", "-0.5 * u**2", "v"),
    "halfnormal": Variate("exp(u)", "u - 0.5 * v**2", "log(v)"),
    "exponential": Variate("exp(u)", "u - v", "log(v)"),
    "cauchy": Variate("u", "-log1p(u**2)", "v"),
    "halfcauchy": Variate("exp(u)", "u - log1p(v**2)", "log(v)"),
    "flat": Variate("u", "0 * u", "v"),
    "positive": Variate("exp(u)", "u", "log(v)"),
}
PRIORS = {
    "uniform": Prior("unit", "{0}", "{1} - {0}"),
    "loguniform": Prior("unit", "log({0})", "log({1} / {0})", is_logarithmic=True),
    "normal": Prior("normal", "{0}", "{1}"),
    "lognormal": Prior("normal", "{0}", "{1}", is_logarithmic=True),
    "halfnormal": Prior("halfnormal", scale="{0}"),
    "exponential": Prior("exponential", scale="1 / {0}"),
    "cauchy": Prior("cauchy", "{0}", "{1}"),
    "halfcauchy": Prior("halfcauchy", scale="{0}"),
    "flat": Prior("flat"),
    "positive": Prior("positive"),
    "jeffreys": Prior("flat", is_logarithmic=True),
    "normal above 0": Prior("positive", weight="-0.5 * ((? - {0}) / {1})**2"),
}
FUNCTIONS = ("abs", "arctan", "cos", "exp", "log", "log10", "log1p", "sin", "sqrt", "tan", "tanh", "where")
LIBRARIES = {"numpy": "numpy", "jax": "jax.numpy", "pytensor": "pytensor.tensor"}
KEYS = {"data", "model", "noise", "priors", "define", "derived", "labels", "plot"}

# The NumPy density takes (coordinate, point, 1), and the others a single point.
_ONE_POINT = "def per_row(values, index):\n    return values[index]\ndef total(x):\n    return x.sum()"
_BATCH = (
    "def per_row(values, index):\n    return values[..., 0].T[:, index]\n"
    "def total(x):\n    return x.sum(axis=-1, keepdims=True)"
)
# Small enough for the temporary arrays to stay in the processor's cache.
_CHUNKS = """def batched(points):
    points, step = points.T[..., None], max(1, 32768 // ROWS)
    with np.errstate(all="ignore"):
        parts = [log_density(points[:, at : at + step]) for at in range(0, points.shape[1], step)]
    return np.fmax(np.concatenate(parts)[:, 0], -np.inf)"""
_NAME = re.compile(r"\b[^\W\d]\w*\b(?!\s*\()")


class Parameter(NamedTuple):
    name: str
    labels: list[str]  # of its groups, if it has any
    prior: Prior  # with the arguments filled in

    @property
    def names(self) -> list[str]:
        return [f"{self.name}[{label}]" for label in self.labels] or [self.name]


def python(formula: object) -> str:
    """Each of the config's names gains an underscore, to clash with none of Python's or the script's."""
    text = str(formula).replace("^", "**")
    if unknown := set(re.findall(r"([^\W\d]\w*)\s*\(", text)) - set(FUNCTIONS) or re.findall('["`]', text):
        raise UntranslatableError(", ".join(sorted(unknown)))
    return re.sub(r"(\w+)\[(\w+)\]", r"per_row(\1, \2)", _NAME.sub(r"\g<0>_", text))


def _distribution(text: object, known: object) -> tuple[str, list[str]]:
    text = re.sub(r"^normal(\(.*), *lower=0\)$", r"normal above 0\1)", str(text))
    name, _, arguments = text.partition("(")
    if name not in known or "=" in arguments or "[" in arguments:
        raise UntranslatableError(text)
    return name, [f"({python(each)})" for each in re.split(r",(?![^(]*\))", arguments[:-1])]


def as_list(value: object) -> list:
    return value if isinstance(value, list) else [value]


def in_order(formulas: dict[str, str]) -> list[str]:
    needs = {
        name: [word for word in _NAME.findall(text) if word in formulas] for name, text in formulas.items()
    }
    return [f"{name} = {formulas[name]}" for name in TopologicalSorter(needs).static_order()]


def _function(signature: str, lines: list[str]) -> str:
    return "\n    ".join([f"def {signature}:", *lines])


class Translation:
    """A subclass takes further keys, and has its own peers. "emcee+NAME" runs NAME_density.py."""

    keys = KEYS
    peers = ("emcee", "numpyro", "nutpie", "bumps")
    reference_run = ("numpyro", 20_000)  # the peer and its steps, for a case that has no reference

    def __init__(self, case: Path, has_walls: bool = False) -> None:
        self.has_walls = has_walls
        self.config = {"noise": "normal(sigma)"} | yaml.safe_load((case / "config.yaml").read_text())
        if extra := set(self.config) - self.keys:
            raise UntranslatableError(", ".join(sorted(extra)))
        models, noises = as_list(self.config.get("model", "")), as_list(self.config["noise"])
        self.responses = list(zip(models, noises * (len(models) // len(noises)), strict=True))
        if not isinstance(self.config["data"], str) or not all("=" in model for model in models):
            raise UntranslatableError("only a plain CSV file and an equation are supported")
        self.data = case / self.config["data"]
        self.columns = read_columns(self.data)
        self.groups: dict[str, list[str]] = {}
        priors = ({"sigma": "jeffreys"} if self.config["noise"] == "normal(sigma)" else {}) | self.config[
            "priors"
        ]
        self.fixed = {
            python(name): str(priors.pop(name)) for name in [*priors] if str(priors[name])[0].isdigit()
        }
        # Parameters with the same variate lie together, so that one array operation serves them all.
        self.parameters = sorted(map(self._parameter, priors, priors.values()), key=lambda p: p.prior.variate)
        self.names = [name for parameter in self.parameters for name in parameter.names]

    def _parameter(self, key: str, text: str) -> Parameter:
        name, _, column = key.removesuffix("]").partition("[")
        if column and column not in self.groups:
            if self.columns[column].dtype.kind != "U":
                raise UntranslatableError(f"the labels in {column} are numbers")
            labels, self.columns[column] = np.unique(self.columns[column], return_inverse=True)
            self.groups[column] = labels.tolist()
        family, arguments = _distribution(text, PRIORS)
        prior = PRIORS[family]
        if self.has_walls and prior.variate == "unit":
            prior = prior._replace(variate="walled")
        filled = {key: getattr(prior, key).format(*arguments) for key in ("location", "scale", "weight")}
        return Parameter(name, self.groups.get(column, []), prior._replace(**filled))

    @property
    def numbers(self) -> dict[str, np.ndarray]:
        """The columns that the script reads, with group labels as indices."""
        return {name: cells for name, cells in self.columns.items() if cells.dtype.kind != "U"}

    def _unpacking(self) -> list[str]:
        """The lines that take `point` to each parameter's value, and to the log prior."""
        lines, values, first = ["prior = 0"], {}, 0
        for kind in dict.fromkeys(parameter.prior.variate for parameter in self.parameters):
            size = 0
            for name, labels, prior in (p for p in self.parameters if p.prior.variate == kind):
                variate = f"{kind}[{size}:{size + len(labels)}]" if labels else f"{kind}[{size}]"
                value = f"{prior.location} + ({prior.scale}) * {variate}"
                values[f"{name}_"] = f"exp({value})" if prior.is_logarithmic else value
                size += len(labels) or 1
            lines += [f"u = point[{first}:{first + size}]", f"{kind} = v = {VARIATES[kind].value}"]
            lines.append(f"prior = prior + ({VARIATES[kind].log_density}).sum(axis=0)")
            first += size
        weights = [p.prior.weight.replace("?", f"{p.name}_") for p in self.parameters if p.prior.weight]
        return lines + in_order(self.fixed | values) + [f"prior = prior + {weight}" for weight in weights]

    def _likelihood(self, model: str, noise: str, observed: str) -> tuple[str, str]:
        """Return what is observed, and the log likelihood up to a constant."""
        response = python(model.split("=", 1)[0].strip())
        noise, (sd, *_) = _distribution(noise, ("normal", "lognormal", "poisson"))
        if noise == "poisson":
            return response, f"total({observed} * log(model_) - model_)"
        response, fitted = (
            (f"np.log({response})", "log(model_)") if noise == "lognormal" else (response, "model_")
        )
        if set(_NAME.findall(sd)) <= {f"{parameter.name}_" for parameter in self.parameters}:
            return response, f"-0.5 * total(({observed} - {fitted})**2) / {sd}**2 - ROWS * log({sd})"
        return response, f"-total(0.5 * (({observed} - {fitted}) / {sd})**2 + log({sd}))"

    def sources(self) -> dict[str, str]:
        """Return each NAME_density.py by its name. That of "numpy" is the exact one."""
        return {name: self.source(library) for name, library in LIBRARIES.items()}

    def files_for(self, peer: str, is_accurate: Callable[[str], bool]) -> dict[str, str] | None:
        """Return any further files that a peer needs, or None if it cannot take this case.

        `is_accurate` judges the source of a density against the exact one.
        """
        return {}

    def source(self, library: str, preamble: str = "", first_lines: Sequence[str] = ()) -> str:
        """A module whose log_density takes coordinates that the matrix in start.npz makes isotropic."""
        definitions = {f"{name}_": python(formula) for name, formula in self.config.get("define", {}).items()}
        body, observations = [*first_lines], []
        for number, (model, noise) in enumerate(self.responses):
            observed, likelihood = self._likelihood(model, noise, f"observed{number}")
            observations.append(f"observed{number} = {observed}")
            body += in_order(definitions | {"model_": python(model.split("=", 1)[1].strip())})
            body.append(f"prior = prior + {likelihood}")
        columns = "".join(f"{python(name)}, " for name in self.numbers)
        moved = (
            "(CENTRE + z[..., 0].T @ AXES.T).T[..., None]" if library == "numpy" else "CENTRE + dot(AXES, z)"
        )
        return "\n".join(
            [
                f"import numpy as np\nfrom {library} import dot, {', '.join(FUNCTIONS)}\npi_ = np.pi",
                f"{columns} = np.loadtxt('numbers.csv', delimiter=',', skiprows=1, ndmin=2).T.copy()",
                *(f"{column}_ = {column}_.astype(int)" for column in self.groups),
                *observations,
                f"ROWS = len(observed0)\n{preamble}",
                "CENTRE, AXES = np.load('start.npz').values()\nSIZE = len(CENTRE)",
                f"{_BATCH}\n{_CHUNKS}" if library == "numpy" else _ONE_POINT,
                _function(
                    "log_density(z)",
                    [f"point = {moved}", *self._unpacking(), *body, "return prior\n"],
                ),
            ]
        )

    def to_user(self, points: np.ndarray) -> np.ndarray:
        """Map (coordinate, ...) to (parameter, ...)."""
        scope = vars(np) | {"np": np, "pi_": np.pi, "point": points}
        exec("\n".join(self._unpacking()), scope)
        return np.concatenate([scope[f"{p.name}_"].reshape(-1, *points.shape[1:]) for p in self.parameters])

    def from_user(self, values: np.ndarray) -> np.ndarray:
        ends = np.cumsum([len(parameter.names) for parameter in self.parameters])
        blocks = dict(zip((f"{p.name}_" for p in self.parameters), np.split(values, ends[:-1]), strict=True))
        scope, points = vars(np) | {"pi_": np.pi} | blocks, []
        exec("\n".join(in_order(self.fixed)), scope)
        for name, _, prior in self.parameters:
            value = f"log({name}_)" if prior.is_logarithmic else f"{name}_"
            variate = eval(f"({value} - {prior.location}) / ({prior.scale})", scope)
            points.append(eval(VARIATES[prior.variate].inverse, vars(np) | {"v": variate}))
        return np.concatenate(points)
