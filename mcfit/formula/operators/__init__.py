"""The operators that a formula can call. A fit imports only those that it uses."""

import math
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import NamedTuple

from mcfit.errors import InputError
from mcfit.formula.complex import Pair, is_complex, needs_real, parts
from mcfit.formula.parser import match_arguments
from mcfit.formula.tree import ZERO, Node, number


class Usage(NamedTuple):
    """How a call is written. The variable follows the formulas, and stands in them for a value of its own."""

    builder: str  # "module:function", which takes the refinement and each argument's tree
    formulas: tuple[str, ...]
    variable: str
    others: tuple[str, ...] = ("low", "high")
    defaults: Mapping[str, float] = {}
    is_linear: bool = False  # in each formula, which may then be complex
    is_at_variable: bool = False  # whether the result is still a function of the variable

    @property
    def arguments(self) -> tuple[str, ...]:
        return (*self.formulas, self.variable, *self.others)

    def match(self, call: Node, place: str) -> dict[str, Node]:
        """Name the arguments of a parsed call, in order, with the defaults of those that it leaves out."""
        keywords = [part.label for part in call.arguments if part.kind == "keyword"]
        if "equation" in self.formulas and [part.kind for part in call.arguments[:2]] == ["keyword", "name"]:
            raise InputError(
                f'{place}: write the equation with "==", as in solve(left == right, u, low, high).'
            )
        given = (*self.arguments[: len(call.arguments) - len(keywords)], *keywords)
        missing = [
            Node("keyword", name, (number(value),))
            for name, value in self.defaults.items()
            if name not in given
        ]
        matched = match_arguments(
            Node("apply", call.label, (*call.arguments, *missing)), self.arguments, place
        )
        return {name: matched[name] for name in self.arguments}

    def build(self, refinement: int, trees: Mapping[str, Node], place: str) -> Node:
        for name in (name for name in self.arguments if is_complex(trees[name])):
            if not (self.is_linear and name in self.formulas):
                raise needs_real(place, f"{name}, in {self.builder.rpartition(':')[2]}(...),")
            (a, b), (c, d) = (
                parts(self.build(refinement, {**trees, name: part}, place)) for part in parts(trees[name])
            )
            return Pair(a - d, b + c).tree
        if self.is_linear and any(trees[name] is ZERO for name in self.formulas):
            return ZERO
        try:
            return resolve_name(self.builder)(refinement, *(trees[name] for name in self.arguments))
        except InputError as error:
            raise InputError(f"{place}: {error}") from None


OPERATORS = {
    "integral": Usage(f"{__name__}.integral:integral", ("f",), "u", is_linear=True),
    "solve": Usage(f"{__name__}.root:solve", ("equation",), "u"),
    "argmax": Usage(f"{__name__}.maximum:argmax", ("f",), "u"),
    "max_over": Usage(f"{__name__}.maximum:max_over", ("f",), "u"),
    "derivative": Usage(
        f"{__name__}.breaks:derivative", ("f",), "u", (), is_linear=True, is_at_variable=True
    ),
    "convolve": Usage(
        f"{__name__}.convolution:convolve",
        ("f", "g"),
        "t",
        defaults={"low": -math.inf, "high": math.inf},
        is_linear=True,
        is_at_variable=True,
    ),
}
