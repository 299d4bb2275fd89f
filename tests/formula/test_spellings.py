"""Formulas typed as in other tools work, or get the right spelling."""

import pytest

from mcfit.errors import InputError
from mcfit.formula.parser import parse, parse_equation, written


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("a .* exp(-b.*x) ./ x.^2", "a * exp(-b * x) / x^2"),
        ("2.*x + 2.^x", "2 * x + 2^x"),
        ("x ~= 1 and x <> 2", "x != 1 and x != 2"),
    ],
)
def test_symbols_with_one_meaning(theirs, ours):
    assert parse(theirs) is parse(ours)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("y = x < k ? a : b", "where(condition, a, b)"),
        ("y = a if x < k else b", "where(condition, a, b)"),
        ("y = a * Exp[-x]", "exp(...)"),
        ("y = If[x < k, a, b]", "where(condition, a, b)"),
        ("y = 2x", "2 * x"),
        ("y = (x - a)²", "^2"),
        ("y = a * LOG(x)", "log10"),
        ("y = a * d$x", "header alone"),
        ("f = @(x) a * x", '"y = "'),
        ("y' = -k * y", '"odes"'),
        ("y''(t) = -k * y", '"odes"'),
        ("d^2y/dt^2 = -k * y", '"odes"'),
    ],
)
def test_hints(text, hint):
    with pytest.raises(InputError) as caught:
        parse_equation(text, "fit.yaml")
    assert hint in str(caught.value)


@pytest.mark.parametrize(
    "text",
    ['mean(od, by=`Time (h)`, where=strain == "blank")', "(a - (b - 1)) / (-(x ^ 0.5))", 'not A["K12A"]'],
)
def test_a_formula_is_written_as_it_parses(text):
    assert written(parse(text.replace(", ", ","))) == text
