"""Every function that a formula can call: its NumPy call, its derivatives as formulas, and its properties."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mcfit.formula import special
from mcfit.formula.special import from_scipy


class Function:
    """An operation on arrays that broadcast to (point, row). It returns a new array.

    `signature` names it and its arguments, as in "clip(x, low, high)". `partials` has a formula for each
    argument, over those names and `result`. Without them or a `transpose`, finite differences take over.
    """

    failure = ""  # for one that may have no value: the likely cause, and its remedy

    def __init__(
        self,
        signature: str,
        evaluate: Callable[..., Any],
        *partials: str,
        linear_in: Sequence[str] = (),
        inverses: Sequence[str] = (),
        cost: int = 1,
        call_cost: int = 0,
        is_condition: bool = False,
        jumps: bool = False,
        kinks: bool = False,
        oscillates: bool = False,
        runs_code: bool = False,
        couples_rows: bool = False,
        takes_scalars: bool = False,
        transpose: Callable[[Any], Any] | None = None,
        keeps_apart: Collection[str] = (),
    ) -> None:
        self.name, _, names = signature.removesuffix(")").rpartition("(")
        self.arguments = tuple(names.split(", ")) if names else ()
        self.evaluate, self.partials = evaluate, partials
        # Each set of arguments in which it is linear while the others are held: a + b has one, "a b", and
        # a * b has two.
        self.linear_in = [[self.arguments.index(name) for name in each.split()] for each in linear_in]
        self.inverses = inverses  # each argument in terms of `result` and the others
        self.cost = cost  # of one value, in additions
        self.call_cost = call_cost  # of one call, whatever its size
        self.is_condition = is_condition  # gives 1 or 0
        self.jumps = jumps  # its value steps as an argument changes
        self.kinks = kinks  # its slope does
        self.oscillates = oscillates  # parameters inside it can have many narrow peaks, however few the rows
        self.runs_code = runs_code  # it is the user's own
        # Whether a row's value depends on other rows, as in a running sum. Such rows are never parted.
        self.couples_rows = couples_rows
        self.takes_scalars = takes_scalars or runs_code  # or else such a function gets a value at every row
        self.most_points: int | None = None  # in a batch, if it holds much memory for each
        self._transpose = transpose  # of a linear map across rows, in place of partials
        self.keeps_apart = keeps_apart  # columns whose groups it never mixes
        if transpose:
            self.linear_in = [[0]]

    @property
    def has_derivatives(self) -> bool:
        return bool(self.partials or self._transpose)

    @cached_property
    def transpose(self) -> "Function | None":
        return self._transpose and Function(
            f"transpose of {self.name}(x)", self._transpose, couples_rows=True, transpose=self.evaluate
        )


def _comparison(name: str, test: np.ufunc, jumps: bool = True) -> Function:
    """Truth is 1.0 or 0.0, so that conditions can be added and multiplied."""

    def evaluate(a: Any, b: Any) -> Any:
        return test(a, b).astype(np.float64)

    return Function(f"{name}(a, b)", evaluate, "0", "0", is_condition=True, jumps=jumps)


def _logic(signature: str, test: np.ufunc) -> Function:
    """A missing value counts as false, as it does in a comparison."""

    def evaluate(*values: Any) -> Any:
        return test(*(np.abs(value) > 0 for value in values)).astype(np.float64)

    return Function(signature, evaluate, *["0"] * test.nin, is_condition=True, jumps=True)


def _slope(call: str, name: str) -> str:
    """A central difference in a positive argument by which the derivative has no closed form."""
    above, below = (call.replace("?", f"{name} * {factor}") for factor in ("1.00001", "0.99999"))
    return f"({above} - {below}) / (0.00002 * {name})"


_SYMBOLS = (
    Function("+(a, b)", np.add, "1", "1", linear_in=["a b"], inverses=["result - b", "result - a"]),
    Function("-(a, b)", np.subtract, "1", "-1", linear_in=["a b"], inverses=["result + b", "a - result"]),
    Function("*(a, b)", np.multiply, "b", "a", linear_in=["a", "b"], inverses=["result / b", "result / a"]),
    Function(
        "/(a, b)", np.divide, "1 / b", "-result / b", linear_in=["a"], inverses=["result * b", "a / result"]
    ),
    Function(
        "^(a, b)",
        np.power,
        "b * a^(b - 1)",
        "where(result == 0, 0, result * log(a))",
        inverses=["result^(1 / b)", "log(result) / log(a)"],
    ),
    Function("unary -(x)", np.negative, "-1", linear_in=["x"], inverses=["-result"]),
    _comparison("<", np.less),
    _comparison("<=", np.less_equal),
    _comparison(">", np.greater),
    _comparison(">=", np.greater_equal),
    # These change only at single values, which have no probability.
    _comparison("==", np.equal, jumps=False),
    _comparison("!=", np.not_equal, jumps=False),
    _logic("and(a, b)", np.logical_and),
    _logic("or(a, b)", np.logical_or),
    _logic("not(x)", np.logical_not),
)

_ELEMENTARY = (
    Function(
        "where(condition, a, b)",
        lambda condition, a, b: np.where(condition != 0, a, b),
        *("0", "condition != 0", "condition == 0"),
        linear_in=["a b"],
    ),
    Function("square(x)", np.square, "2 * x", inverses=["sqrt(result)"]),
    Function("sqrt(x)", np.sqrt, "0.5 / result", inverses=["result^2"]),
    Function("cbrt(x)", np.cbrt, "1 / (3 * result^2)", inverses=["result^3"]),
    Function("exp(x)", np.exp, "result", inverses=["log(result)"]),
    Function("expm1(x)", np.expm1, "result + 1", inverses=["log1p(result)"]),
    Function("log(x)", np.log, "1 / x", inverses=["exp(result)"]),
    Function("log1p(x)", np.log1p, "1 / (1 + x)", inverses=["expm1(result)"]),
    Function("log10(x)", np.log10, "1 / (x * log(10))", inverses=["10^result"]),
    Function("log2(x)", np.log2, "1 / (x * log(2))", inverses=["2^result"]),
    Function("logaddexp(a, b)", np.logaddexp, "exp(a - result)", "exp(b - result)"),
    Function("sin(x)", np.sin, "cos(x)", oscillates=True),
    Function("cos(x)", np.cos, "-sin(x)", oscillates=True),
    Function("tan(x)", np.tan, "1 + result^2", oscillates=True),
    Function("arcsin(x)", np.arcsin, "1 / sqrt(1 - x^2)", inverses=["sin(result)"]),
    Function("arccos(x)", np.arccos, "-1 / sqrt(1 - x^2)"),
    Function("arctan(x)", np.arctan, "1 / (1 + x^2)", inverses=["tan(result)"]),
    Function("arctan2(y, x)", np.arctan2, "x / (x^2 + y^2)", "-y / (x^2 + y^2)"),
    Function("sinh(x)", np.sinh, "cosh(x)"),
    Function("cosh(x)", np.cosh, "sinh(x)"),
    Function("tanh(x)", np.tanh, "1 - result^2"),
    Function("arcsinh(x)", np.arcsinh, "1 / sqrt(x^2 + 1)", inverses=["sinh(result)"]),
    Function("arccosh(x)", np.arccosh, "1 / sqrt(x^2 - 1)"),
    Function("arctanh(x)", np.arctanh, "1 / (1 - x^2)", inverses=["tanh(result)"]),
    Function("hypot(a, b)", np.hypot, "a / result", "b / result"),
    Function("radians(x)", np.radians, "pi / 180", inverses=["degrees(result)"]),
    Function("degrees(x)", np.degrees, "180 / pi", inverses=["radians(result)"]),
    Function("abs(x)", np.abs, "sign(x)", kinks=True),
    Function("sign(x)", np.sign, "0", jumps=True),
    Function("floor(x)", np.floor, "0", jumps=True),
    Function("ceil(x)", np.ceil, "0", jumps=True),
    Function("round(x)", np.rint, "0", jumps=True),
    Function("mod(a, b)", np.mod, "1", "-floor(a / b)", jumps=True, oscillates=True),
    Function("min(a, b)", np.minimum, "a <= b", "a > b", kinks=True),
    Function("max(a, b)", np.maximum, "a >= b", "a < b", kinks=True),
    Function(
        "clip(x, low, high)", np.clip, "low <= x <= high", "x < low < high", "max(x, low) > high", kinks=True
    ),
    Function("sinc(x)", np.sinc, "where(x == 0, 0, (cos(pi * x) - result) / x)", oscillates=True),
    Function("expit(x)", lambda x: 1 / (1 + np.exp(-x)), "result * (1 - result)", inverses=["logit(result)"]),
    Function("logit(x)", lambda x: np.log(x / (1 - x)), "1 / (x * (1 - x))", inverses=["expit(result)"]),
)

_GAMMA_DENSITY = "exp((a - 1) * log(x) - x - lgamma(a))"

_SPECIAL = (
    Function("erf(x)", special.erf, "2 / sqrt(pi) * exp(-x^2)"),
    Function("erfc(x)", special.erfc, "-2 / sqrt(pi) * exp(-x^2)"),
    Function("erfcx(x)", from_scipy("erfcx"), "2 * x * result - 2 / sqrt(pi)"),
    Function("erfinv(x)", from_scipy("erfinv"), "sqrt(pi) / 2 * exp(result^2)"),
    Function("log_ndtr(x)", special.log_ndtr, "exp(-x^2 / 2 - result) / sqrt(2 * pi)"),
    Function("gamma(x)", special.gamma, "result * digamma(x)"),
    Function("lgamma(x)", special.lgamma, "digamma(x)"),
    Function("digamma(x)", special.digamma, _slope("digamma(?)", "x")),
    Function("log_rising(a, n)", special.log_rising, "digamma(a + n) - digamma(a)", "digamma(a + n)"),
    Function("gammainc(a, x)", from_scipy("gammainc"), _slope("gammainc(?, x)", "a"), _GAMMA_DENSITY),
    Function(
        "gammaincc(a, x)", from_scipy("gammaincc"), _slope("gammaincc(?, x)", "a"), f"-{_GAMMA_DENSITY}"
    ),
    Function(
        "betainc(a, b, x)",
        from_scipy("betainc"),
        _slope("betainc(?, b, x)", "a"),
        _slope("betainc(a, ?, x)", "b"),
        "exp((a - 1) * log(x) + (b - 1) * log1p(-x) + lgamma(a + b) - lgamma(a) - lgamma(b))",
    ),
    Function(
        "stdtr(nu, t)",
        from_scipy("stdtr"),
        _slope("stdtr(?, t)", "nu"),
        "exp(lgamma((nu + 1) / 2) - lgamma(nu / 2)) / sqrt(nu * pi) * (1 + t^2 / nu)^(-(nu + 1) / 2)",
    ),
    Function("j0(x)", from_scipy("j0"), "-j1(x)", oscillates=True),
    Function("j1(x)", from_scipy("j1"), "where(x == 0, 0.5, j0(x) - result / x)", oscillates=True),
    Function("i0(x)", from_scipy("i0"), "i1(x)"),
    Function("i1(x)", from_scipy("i1"), "where(x == 0, 0.5, i0(x) - result / x)"),
    Function("k0(x)", from_scipy("k0"), "-k1(x)"),
    Function("k1(x)", from_scipy("k1"), "-k0(x) - result / x"),
    Function("exp1(x)", from_scipy("exp1"), "-exp(-x) / x"),
    Function("lambertw(x)", special.lambertw, "1 / (exp(result) + x)"),
    Function(
        "eccentric_anomaly(M, e)",
        special.eccentric_anomaly,
        "1 / (1 - e * cos(result))",
        "sin(result) / (1 - e * cos(result))",
        inverses=["result - e * sin(result)", "(result - M) / sin(result)"],
        cost=80,
        oscillates=True,
    ),
    Function(
        "faddeeva_real(x, y)",
        special.faddeeva_real,
        "2 * (y * faddeeva_imaginary(x, y) - x * result)",
        "2 * (x * faddeeva_imaginary(x, y) + y * result - 1 / sqrt(pi))",
    ),
    Function(
        "faddeeva_imaginary(x, y)",
        special.faddeeva_imaginary,
        "2 * (1 / sqrt(pi) - x * result - y * faddeeva_real(x, y))",
        "2 * (y * result - x * faddeeva_real(x, y))",
    ),
)

# It only holds a complex value's two parts while a formula is bound, and is never evaluated.
COMPLEX = Function("complex value(real, imag)", np.positive)
# What these do to a real number. complex.py has the rest.
_OF_COMPLEX = (
    Function("real(z)", np.positive, "1", linear_in=["z"], inverses=["result"]),
    Function("conj(z)", np.positive, "1", linear_in=["z"], inverses=["result"]),
    Function("imag(z)", lambda z: 0 * z, "0", linear_in=["z"]),
    Function("arg(z)", lambda z: np.arctan2(0, z), "0", jumps=True),
)

FUNCTIONS = {each.name: each for each in (*_SYMBOLS, *_ELEMENTARY, *_SPECIAL, COMPLEX, *_OF_COMPLEX)}
_OTHER_SPELLINGS = {"ln": "log", "pow": "^", "power": "^", "minimum": "min", "maximum": "max"}
_OTHER_SPELLINGS |= {"gammaln": "lgamma", "sigmoid": "expit"}
_OTHER_SPELLINGS |= {"a" + name[3:]: name for name in FUNCTIONS if name.startswith("arc")}
FUNCTIONS |= {spelling: FUNCTIONS[name] for spelling, name in _OTHER_SPELLINGS.items()}
