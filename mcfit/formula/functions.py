"""Every function that a formula can call, with its partial derivatives as formulas."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcfit.formula import special
from mcfit.formula.special import from_scipy


class Function:
    """An operation on arrays that broadcast to (point, row). It returns a new array.

    `partials` has one formula per argument, over the arguments `a`, `b`, `c` and the `result`.
    Without them the function is opaque. An operation that mixes rows sets `mixes_rows`, and if it
    is also linear it gives its `transpose` in place of partials.
    """

    __slots__ = ("evaluate", "mixes_rows", "name", "partials", "transpose")

    def __init__(
        self, name: str, evaluate: Callable[..., Any], *partials: str, mixes_rows: bool = False
    ) -> None:
        self.name = name
        self.evaluate = evaluate
        self.partials = partials
        self.mixes_rows = mixes_rows
        self.transpose: Function | None = None


def _comparison(name: str, test: np.ufunc) -> Function:
    """Truth is 1.0 or 0.0, so that conditions can be added and multiplied."""
    return Function(name, lambda a, b: test(a, b).astype(np.float64), "0", "0")


def _logic(name: str, test: np.ufunc) -> Function:
    """A missing value counts as false, as it does in a comparison."""
    return Function(
        name,
        lambda *values: test(*(np.abs(value) > 0 for value in values)).astype(np.float64),
        *["0"] * test.nin,
    )


def _slope(call: str, name: str) -> str:
    """A central difference in a positive shape argument whose derivative has no closed form."""
    above, below = (call.replace("?", f"{name} * {factor}") for factor in ("1.00001", "0.99999"))
    return f"({above} - {below}) / (0.00002 * {name})"


_OPERATORS = (
    Function("+", np.add, "1", "1"),
    Function("-", np.subtract, "1", "-1"),
    Function("*", np.multiply, "b", "a"),
    Function("/", np.divide, "1 / b", "-result / b"),
    Function("^", np.power, "b * a^(b - 1)", "where(result == 0, 0, result * log(a))"),
    Function("unary -", np.negative, "-1"),
    _comparison("<", np.less),
    _comparison("<=", np.less_equal),
    _comparison(">", np.greater),
    _comparison(">=", np.greater_equal),
    _comparison("==", np.equal),
    _comparison("!=", np.not_equal),
    _logic("and", np.logical_and),
    _logic("or", np.logical_or),
    _logic("not", np.logical_not),
)

_ELEMENTARY = (
    Function("where", lambda a, b, c: np.where(a != 0, b, c), "0", "a != 0", "a == 0"),
    Function("square", np.square, "2 * a"),
    Function("sqrt", np.sqrt, "0.5 / result"),
    Function("cbrt", np.cbrt, "1 / (3 * result^2)"),
    Function("exp", np.exp, "result"),
    Function("expm1", np.expm1, "result + 1"),
    Function("log", np.log, "1 / a"),
    Function("log1p", np.log1p, "1 / (1 + a)"),
    Function("log10", np.log10, "1 / (a * log(10))"),
    Function("log2", np.log2, "1 / (a * log(2))"),
    Function("logaddexp", np.logaddexp, "exp(a - result)", "exp(b - result)"),
    Function("sin", np.sin, "cos(a)"),
    Function("cos", np.cos, "-sin(a)"),
    Function("tan", np.tan, "1 + result^2"),
    Function("arcsin", np.arcsin, "1 / sqrt(1 - a^2)"),
    Function("arccos", np.arccos, "-1 / sqrt(1 - a^2)"),
    Function("arctan", np.arctan, "1 / (1 + a^2)"),
    Function("arctan2", np.arctan2, "b / (a^2 + b^2)", "-a / (a^2 + b^2)"),
    Function("sinh", np.sinh, "cosh(a)"),
    Function("cosh", np.cosh, "sinh(a)"),
    Function("tanh", np.tanh, "1 - result^2"),
    Function("arcsinh", np.arcsinh, "1 / sqrt(a^2 + 1)"),
    Function("arccosh", np.arccosh, "1 / sqrt(a^2 - 1)"),
    Function("arctanh", np.arctanh, "1 / (1 - a^2)"),
    Function("hypot", np.hypot, "a / result", "b / result"),
    Function("radians", np.radians, "pi / 180"),
    Function("degrees", np.degrees, "180 / pi"),
    Function("abs", np.abs, "sign(a)"),
    Function("sign", np.sign, "0"),
    Function("floor", np.floor, "0"),
    Function("ceil", np.ceil, "0"),
    Function("round", np.rint, "0"),
    Function("mod", np.mod, "1", "-floor(a / b)"),
    Function("min", np.minimum, "a <= b", "a > b"),
    Function("max", np.maximum, "a >= b", "a < b"),
    Function("clip", np.clip, "b <= a <= c", "a < b < c", "max(a, b) > c"),
    Function("sinc", np.sinc, "where(a == 0, 0, (cos(pi * a) - result) / a)"),
    Function("expit", lambda a: 1 / (1 + np.exp(-a)), "result * (1 - result)"),
    Function("logit", lambda a: np.log(a / (1 - a)), "1 / (a * (1 - a))"),
)

_GAMMA_DENSITY = "exp((a - 1) * log(b) - b - lgamma(a))"

_SPECIAL = (
    Function("erf", special.erf, "2 / sqrt(pi) * exp(-a^2)"),
    Function("erfc", special.erfc, "-2 / sqrt(pi) * exp(-a^2)"),
    Function("erfcx", from_scipy("erfcx"), "2 * a * result - 2 / sqrt(pi)"),
    Function("erfinv", from_scipy("erfinv"), "sqrt(pi) / 2 * exp(result^2)"),
    Function("log_ndtr", special.log_ndtr, "exp(-a^2 / 2 - result) / sqrt(2 * pi)"),
    Function("gamma", special.gamma, "result * digamma(a)"),
    Function("lgamma", special.lgamma, "digamma(a)"),
    Function("digamma", from_scipy("digamma"), _slope("digamma(?)", "a")),
    Function("log_rising", special.log_rising, "digamma(a + b) - digamma(a)", "digamma(a + b)"),
    Function("gammainc", from_scipy("gammainc"), _slope("gammainc(?, b)", "a"), _GAMMA_DENSITY),
    Function("gammaincc", from_scipy("gammaincc"), _slope("gammaincc(?, b)", "a"), f"-{_GAMMA_DENSITY}"),
    Function(
        "betainc",
        from_scipy("betainc"),
        _slope("betainc(?, b, c)", "a"),
        _slope("betainc(a, ?, c)", "b"),
        "exp((a - 1) * log(c) + (b - 1) * log1p(-c) + lgamma(a + b) - lgamma(a) - lgamma(b))",
    ),
    Function(
        "stdtr",
        from_scipy("stdtr"),
        _slope("stdtr(?, b)", "a"),
        "exp(lgamma((a + 1) / 2) - lgamma(a / 2)) / sqrt(a * pi) * (1 + b^2 / a)^(-(a + 1) / 2)",
    ),
    Function("j0", from_scipy("j0"), "-j1(a)"),
    Function("j1", from_scipy("j1"), "where(a == 0, 0.5, j0(a) - result / a)"),
    Function("i0", from_scipy("i0"), "i1(a)"),
    Function("i1", from_scipy("i1"), "where(a == 0, 0.5, i0(a) - result / a)"),
    Function("k0", from_scipy("k0"), "-k1(a)"),
    Function("k1", from_scipy("k1"), "-k0(a) - result / a"),
    Function("exp1", from_scipy("exp1"), "-exp(-a) / a"),
    Function("lambertw", special.lambertw, "1 / (exp(result) + a)"),
    Function(
        "faddeeva_real",
        special.faddeeva_real,
        "2 * (b * faddeeva_imaginary(a, b) - a * result)",
        "2 * (a * faddeeva_imaginary(a, b) + b * result - 1 / sqrt(pi))",
    ),
    Function(
        "faddeeva_imaginary",
        special.faddeeva_imaginary,
        "2 * (1 / sqrt(pi) - a * result - b * faddeeva_real(a, b))",
        "2 * (b * result - a * faddeeva_real(a, b))",
    ),
)


FUNCTIONS = {function.name: function for function in (*_OPERATORS, *_ELEMENTARY, *_SPECIAL)}
_OTHER_SPELLINGS = {"ln": "log", "pow": "^", "power": "^", "minimum": "min", "maximum": "max"}
_OTHER_SPELLINGS |= {"gammaln": "lgamma", "sigmoid": "expit"}
_OTHER_SPELLINGS |= {"a" + name[3:]: name for name in FUNCTIONS if name.startswith("arc")}
FUNCTIONS |= {spelling: FUNCTIONS[name] for spelling, name in _OTHER_SPELLINGS.items()}

# The parameters inside these can have many narrow peaks, however few the rows.
OSCILLATING = frozenset(FUNCTIONS[name] for name in ("sin", "cos", "tan", "mod", "sinc", "j0", "j1"))
