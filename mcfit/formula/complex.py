"""Complex formulas, lowered to a real tree for each part, so that nothing else meets a complex number."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from mcfit.errors import InputError
from mcfit.formula.functions import COMPLEX
from mcfit.formula.parser import expand
from mcfit.formula.tree import ONE, ZERO, Node, call, walk, with_arguments


class Pair(NamedTuple):
    real: Node
    imag: Node

    @property
    def tree(self) -> Node:
        return call(COMPLEX, self.real, self.imag)


def is_complex(tree: Node) -> bool:
    """Whether a tree that has been lowered is complex."""
    return tree.function is COMPLEX


def parts(tree: Node) -> Pair:
    return Pair(*tree.arguments) if is_complex(tree) else Pair(tree, ZERO)


def _rule(real: str, imag: str) -> Callable[..., Pair]:
    """The formulas are of a + ib and, for two arguments, c + id."""

    def apply(first: Pair, second: Pair = Pair(ZERO, ZERO)) -> Pair:  # noqa: B008
        values = dict(zip("abcd", (*first, *second), strict=True))
        return Pair(expand(real, **values), expand(imag, **values))

    return apply


_add, _subtract = _rule("a + c", "b + d"), _rule("a - c", "b - d")
_multiply = _rule("a * c - b * d", "a * d + b * c")
_inverse = _rule("a / (a^2 + b^2)", "-b / (a^2 + b^2)")
_exp = _rule("exp(a) * cos(b)", "exp(a) * sin(b)")
_times_i, _over_i = _rule("-b", "a"), _rule("b", "-a")
# Neither overflows where the result is near ±1, as it is in a diffusion element at high frequency.
_tanh = _rule(
    "tanh(a) / (cos(b)^2 + (tanh(a) * sin(b))^2)",
    "(1 - tanh(a)^2) * sin(b) * cos(b) / (cos(b)^2 + (tanh(a) * sin(b))^2)",
)
_LARGER = "sqrt((sqrt(a^2 + b^2) + abs(a)) / 2)"  # of a square root's two parts; the other follows from it
_SMALLER = f"where({_LARGER} == 0, 0, b / (2 * {_LARGER}))"
_SIDE = "where(b < 0, -1, 1)"
_general_sqrt = _rule(
    f"where(a >= 0, {_LARGER}, {_SIDE} * {_SMALLER})", f"where(a >= 0, {_SMALLER}, {_SIDE} * {_LARGER})"
)
_imaginary_sqrt = _rule("sqrt(abs(b) / 2)", "sqrt(abs(b) / 2) * sign(b)")
_ONE = Pair(ONE, ZERO)


def _divide(z: Pair, w: Pair) -> Pair:
    if w.imag is ZERO:
        return Pair(z.real / w.real, z.imag / w.real)
    return _over_i(Pair(z.real / w.imag, z.imag / w.imag)) if w.real is ZERO else _multiply(z, _inverse(w))


def _size(z: Pair) -> Node:
    return call("abs", z.real + z.imag) if ZERO in z else expand("sqrt(a^2 + b^2)", a=z.real, b=z.imag)


def _angle(z: Pair) -> Node:
    return expand("arctan2(b, a)", a=z.real, b=z.imag)


def _log(z: Pair) -> Pair:
    return Pair(call("log", _size(z)), _angle(z))


def _sqrt(z: Pair) -> Pair:
    return _imaginary_sqrt(z) if z.real is ZERO else _general_sqrt(z)


def _power(z: Pair, w: Pair) -> Pair:
    if w.imag is not ZERO:
        return _exp(_multiply(w, _log(z)))
    if w.real.kind == "number" and w.real.label in range(1, 9):
        return reduce(_multiply, [z] * int(w.real.label))
    size, angle = call("^", _size(z), w.real), w.real * _angle(z)
    return Pair(size * call("cos", angle), size * call("sin", angle))


def _scaled(z: Pair, factor: str) -> Pair:
    return _multiply(z, Pair(expand(factor), ZERO))


def _arcsinh(z: Pair) -> Pair:
    """It is odd, and this form loses no digits on the right half of the plane."""
    side = Pair(expand("where(a < 0, -1, 1)", a=z.real), ZERO)
    z = _multiply(z, side)
    return _multiply(side, _log(_add(z, _sqrt(_add(_multiply(z, z), _ONE)))))


def _arctanh(z: Pair) -> Pair:
    return _scaled(_subtract(_log(_add(_ONE, z)), _log(_subtract(_ONE, z))), "0.5")


def _arcsin(z: Pair) -> Pair:
    return _over_i(_arcsinh(_times_i(z)))


_RULES: dict[str, Callable[..., Pair]] = {
    "+": _add,
    "-": _subtract,
    "*": _multiply,
    "/": _divide,
    "^": _power,
    "unary -": _rule("-a", "-b"),
    "conj": _rule("a", "-b"),
    "square": lambda z: _multiply(z, z),
    "sqrt": _sqrt,
    "exp": _exp,
    "expm1": _rule("expm1(a) * cos(b) - 2 * sin(b / 2)^2", "exp(a) * sin(b)"),
    "log": _log,
    "log1p": _rule("log1p(a * (2 + a) + b^2) / 2", "arctan2(b, 1 + a)"),
    "log10": lambda z: _scaled(_log(z), "1 / log(10)"),
    "log2": lambda z: _scaled(_log(z), "1 / log(2)"),
    "sin": _rule("sin(a) * cosh(b)", "cos(a) * sinh(b)"),
    "cos": _rule("cos(a) * cosh(b)", "-sin(a) * sinh(b)"),
    "tan": lambda z: _over_i(_tanh(_times_i(z))),
    "sinh": _rule("sinh(a) * cos(b)", "cosh(a) * sin(b)"),
    "cosh": _rule("cosh(a) * cos(b)", "sinh(a) * sin(b)"),
    "tanh": _tanh,
    "arcsin": _arcsin,
    "arccos": lambda z: _subtract(Pair(expand("pi / 2"), ZERO), _arcsin(z)),
    "arctan": lambda z: _over_i(_arctanh(_times_i(z))),
    "arcsinh": _arcsinh,
    "arccosh": lambda z: _log(_add(z, _multiply(_sqrt(_add(z, _ONE)), _sqrt(_subtract(z, _ONE))))),
    "arctanh": _arctanh,
}
_TO_REAL: dict[str, Callable[[Pair], Node]] = {
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "abs": _size,
    "arg": _angle,
}


def needs_real(place: str, what: str) -> InputError:
    return InputError(
        f"{place}: {what} must be real, but is complex. "
        "Take abs(...), real(...), imag(...) or arg(...) of it."
    )


def lowered_call(name: str, arguments: list[Node], place: str) -> Node:
    """Build a call of which some arguments are complex. The result is real, or one pair of real trees."""
    pairs = [parts(argument) for argument in arguments]
    if name in _TO_REAL:
        return _TO_REAL[name](*pairs)
    if name in _RULES:
        return _RULES[name](*pairs).tree
    if name == "where" and not is_complex(arguments[0]):
        return Pair(*(call(name, arguments[0], *choice) for choice in zip(*pairs[1:], strict=True))).tree
    raise needs_real(place, f"an argument of {name}" if name.isidentifier() else f'each side of "{name}"')


def lowered(tree: Node, place: str) -> Node:
    """Lower every call in a tree that has a complex argument."""
    done: dict[Node, Node] = {}
    for node in walk(tree, enter=lambda node: node.kind == "call" and not is_complex(node)):
        arguments = [done.get(part, part) for part in node.arguments]
        if node.kind != "call" or is_complex(node):
            continue
        if any(map(is_complex, arguments)):
            done[node] = lowered_call(node.operation, arguments, place)
        else:
            done[node] = with_arguments(node, tuple(arguments))
    return done.get(tree, tree)
