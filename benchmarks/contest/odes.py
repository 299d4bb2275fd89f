"""Turn a config with `odes` into the programs that an expert would write by hand, using nothing of mcfit's.

Each peer gets the loosest accuracy that passes mcfit's own rule, found for it beforehand.
"""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from contest.translation import (
    KEYS,
    VARIATES,
    Translation,
    UntranslatableError,
    as_list,
    in_order,
    python,
)

_STEPS = (20, 40, 80, 160, 640, 2500)  # of RK4 in all; with more, odeint is quicker
_TOLERANCES = [10.0**-digits for digits in range(2, 11)]

_RK4 = """
@njit(cache=True, fastmath={{"contract", "reassoc", "arcp"}})
def solve(starts, constants):
    found = np.empty((STATES, len(starts), len(TIMES)))
    for point in range(len(starts)):
        t, given = START, constants[point]
        {y} = {initial}
        for row in range(len(TIMES)):
            steps = int(np.ceil((TIMES[row] - t) / {step!r}))
            h = (TIMES[row] - t) / max(steps, 1)
            for _ in range(steps):
                {a} = rates(({y}), t, given)
                {b} = rates(({half_a}), t + h / 2, given)
                {c} = rates(({half_b}), t + h / 2, given)
                {d} = rates(({whole_c}), t + h, given)
                {y} = {new}
                t += h
            t = TIMES[row]
            {store} = {y}
    return found
WALKERS = 256  # a solve is so quick that emcee's own work would dominate with fewer
"""
_ODEINT = """
from scipy.integrate import odeint
GRID = np.append(START, TIMES)
def solve(starts, constants):
    found = [
        odeint(rates, start, GRID, (given,), rtol={tolerance!r}, atol={absolute!r}, mxstep=5000)[1:]
        for start, given in zip(starts, constants)
    ]
    return np.transpose(found, (2, 0, 1))
"""
_STAN = """
functions {{
  real where(real condition, real a, real b) {{ return condition != 0 ? a : b; }}
  vector rates(real {time}, vector y, vector given) {{
    {unpack}
    return [{rates}]';
  }}
}}
data {{ {data} }}
transformed data {{ real pi_ = pi(); }}
parameters {{ vector[{size}] z; }}
model {{
  vector[{size}] point = centre + axes * z;
  real u;
  real v;
  {body}
}}
"""


def _stan(line: str) -> str:
    """Stan would divide whole numbers as such."""
    line = re.sub(r"(?<![\w.\[])(?<![\d.]e[-+])(\d+)(?![\w.\]])", r"\1.0", line)
    return line.replace("**", "^").replace("np.inf", "positive_infinity()")


class OdeTranslation(Translation):
    keys = KEYS | {"odes", "initial"}
    reference_run = ("emcee+odeint", 2000)
    peers = ("emcee+rk4", "emcee+odeint", "stan")

    def __init__(self, case: Path, has_walls: bool = False) -> None:
        super().__init__(case, has_walls)
        if self.groups or "define" in self.config:
            raise UntranslatableError("groups and definitions beside odes")
        keys = [key.replace(" ", "").split("/") for key in self.config["odes"]]
        self.time, self.states = keys[0][1][1:], [python(state[1:]) for state, _ in keys]
        self.rates = [python(rate) for rate in self.config["odes"].values()]
        initial = {python(name): python(value) for name, value in self.config["initial"].items()}
        self.start, self.initial = (
            initial.get(python(self.time), "0"),
            [initial[name] for name in self.states],
        )
        words = dict.fromkeys(re.findall(r"\b[^\W\d]\w*_\b", " ".join(self.rates)))
        self.constants = [word for word in words if word not in (*self.states, python(self.time), "pi_")]
        if {*map(python, self.columns)} & {*self.constants} or (np.diff(self.columns[self.time]) <= 0).any():
            raise UntranslatableError("only one trajectory, in order of time, is supported")

    def sources(self) -> dict[str, str]:
        return {"numpy": self._with_odeint(1e-10).replace("cache=True", "cache=False")}

    def files_for(self, peer: str, is_accurate: Callable[[str], bool]) -> dict[str, str] | None:
        span = float(self.columns[self.time].max() - eval(self.start))
        rk4 = next(filter(is_accurate, (self._with_rk4(1.000001 * span / steps) for steps in _STEPS)), None)
        if peer == "emcee+rk4":
            return rk4 and {"rk4_density.py": rk4}
        tolerance = next(each for each in _TOLERANCES if is_accurate(self._with_odeint(each)))
        if peer == "emcee+odeint":
            return {"odeint_density.py": self._with_odeint(tolerance)}
        return {"model.stan": self._stan_program(not rk4, tolerance)} if "CMDSTAN" in os.environ else None

    def _numba_rates(self) -> str:
        lines = [f"{name} = y[{at}]" for at, name in enumerate(self.states)]
        lines += [f"{name} = given[{at}]" for at, name in enumerate(self.constants)]
        return "\n".join(
            [
                "from numba import njit",
                f"STATES, START, TIMES = {len(self.states)}, float({self.start}), {python(self.time)}",
                "@njit(cache=True, error_model='numpy')",
                "\n    ".join([f"def rates(y, {python(self.time)}, given):", *lines]),
                f"    return {''.join(f'0.0 + {rate}, ' for rate in self.rates)}",
                "def side_by_side(like, *values):",
                "    return np.hstack([0 * like + value for value in values])",
            ]
        )

    def _with_rk4(self, step: float) -> str:
        def each(text: str) -> str:
            return "".join(f"{text.replace('#', str(at))}, " for at in range(len(self.states)))

        parts = {name: f"{name}#" for name in "yabcd"} | {"initial": "starts[point, #]"}
        parts |= {"half_a": "y# + h / 2 * a#", "half_b": "y# + h / 2 * b#", "whole_c": "y# + h * c#"}
        parts |= {"new": "y# + h / 6 * (a# + 2 * (b# + c#) + d#)", "store": "found[#, point, row]"}
        return self._with(_RK4.format(step=step, **{name: each(text) for name, text in parts.items()}))

    def _with_odeint(self, tolerance: float) -> str:
        return self._with(_ODEINT.format(tolerance=tolerance, absolute=tolerance * self._smallest))

    @property
    def _smallest(self) -> float:
        """The size of the smallest response, by which to set an absolute tolerance."""
        sizes = np.abs([self.columns[model.split("=")[0].strip()] for model in as_list(self.config["model"])])
        return float(sizes[sizes > 0].min())

    def _with(self, solver: str) -> str:
        starts, constants = (
            f"side_by_side(point[0], {', '.join(each)})" for each in (self.initial, self.constants)
        )
        call = f"{''.join(f'{name}, ' for name in self.states)} = solve({starts}, {constants})"
        return self.source("numpy", self._numba_rates() + solver, [call])

    def _stan_program(self, is_stiff: bool, tolerance: float) -> str:
        rows, size = len(self.columns[self.time]), len(self.parameters)
        unpack = [f"real {name} = y[{at}];" for at, name in enumerate(self.states, 1)]
        unpack += [f"real {name} = given[{at}];" for at, name in enumerate(self.constants, 1)]
        data = [f"vector[{rows}] {python(name)};" for name in self.numbers]
        data += [f"vector[{size}] centre;", f"matrix[{size}, {size}] axes;"]
        solver = (
            f"array[{rows}] vector[{len(self.states)}] found = ode_{'bdf' if is_stiff else 'rk45'}_tol("
            f"rates, [{_stan(', '.join(self.initial))}]', {self.start} - 1e-12, "
            f"to_array_1d({python(self.time)}), "
            f"{tolerance}, {tolerance * self._smallest}, 5000, [{', '.join(self.constants)}]');"
        )
        body = [*self._stan_priors(), solver]
        body += [
            f"vector[{rows}] {name} = to_vector(found[:, {at}]);" for at, name in enumerate(self.states, 1)
        ]
        for model, noise in self.responses:
            left, right = (_stan(python(side.strip())) for side in model.split("=", 1))
            kind, _, sd = noise.partition("(")
            centre = f"log({right})" if kind == "lognormal" else right
            body.append(f"{left} ~ {kind}({centre}, {_stan(python(sd))};")
        return _STAN.format(
            time=python(self.time),
            unpack=" ".join(unpack),
            rates=_stan(", ".join(self.rates)),
            data=" ".join(data),
            size=size,
            body="\n  ".join(body),
        )

    def _stan_priors(self) -> Iterable[str]:
        yield from (f"real {_stan(line)};" for line in in_order(self.fixed))
        for at, (name, _, prior) in enumerate(self.parameters, 1):
            variate, value = VARIATES[prior.variate], f"{prior.location} + ({prior.scale}) * v"
            yield _stan(f"u = point[{at}]; v = {variate.value}; target += {variate.log_density};")
            yield _stan(f"real {name}_ = {f'exp({value})' if prior.is_logarithmic else value};")
            yield _stan(f"target += {prior.weight.replace('?', f'{name}_') or 0};")
