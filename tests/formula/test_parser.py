"""What text means as a formula, and what is said when it means nothing."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcfit.errors import InputError
from mcfit.formula.parser import expand, left_side, parse, parse_equation, quoted, unquoted
from mcfit.formula.tree import Node, walk
from mcfit.limits import MAX_FORMULA_LENGTH, MAX_FORMULA_NESTING


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2 * 3", 7),
        ("2^3^2", 512),
        ("2**3^2", 512),
        ("2 * 3^2", 18),
        ("-2^2", -4),
        ("2^-1 * 4", 2),
        ("8 / 4 / 2", 1),
        ("8 - 4 - 2", 2),
        ("1e-3 + .5 + 2.", 2.501),
        ("1 < 2 < 3", 1),
        ("1 < 3 < 2", 0),
        ("not 1 > 2 and 0 or 1", 1),
        ("(1 < 2) + (2 <= 2)", 2),
        ("6 ÷ 2 − 1 × 2", 1),
        ("where(1 > 2, 5, 6)", 6),
        ("2 * pi", 2 * math.pi),
        ("not (inf - inf)", 1),
        ("(inf - inf) or 0", 0),
    ],
)
def test_value(text, value):
    assert expand(text).label == pytest.approx(value)


@pytest.mark.parametrize("name", ["lambda", "gamma", "E", "τ", "µ", "None", "if", "android", "e1", "_"])
def test_any_identifier_is_a_name(name):
    assert parse(name) is Node("name", name)


@settings(derandomize=True, deadline=None)
@given(st.text('ab1`+. "()·é', min_size=1) | st.sampled_from(["and", "t`+other.py:f(1)+`t", "a·b", "`"]))
def test_any_header_is_quoted_as_one_name(header):
    assert parse(f"{quoted(header)} + {quoted(header)}").arguments == (Node("name", header),) * 2
    assert unquoted(quoted(header)) == header


@pytest.mark.parametrize(
    ("text", "function", "top"),
    [
        ("a/models.py:f(x)", "a/models.py:f", "a/models.py:f"),
        ("a / models.py:f(x)", "models.py:f", "/"),
        ("(a + b)/models.py:f(x)/c", "models.py:f", "/"),
        ("g(x)/lib/models.py:f(x)", "lib/models.py:f", "/"),
        ("a * ../my-models.py:f(x)", "../my-models.py:f", "*"),
        ("a / /lib/models.py:f(x)", "/lib/models.py:f", "/"),
        ("-/models.py:f(x)", "/models.py:f", "unary -"),
        ('a/"my models.py":f(x)', "my models.py:f", "/"),
    ],
)
def test_paths_and_division(text, function, top):
    tree = parse(text)
    assert tree.label == top
    assert function in [node.label for node in walk(tree)]


@pytest.mark.parametrize(
    ("equation", "left"),
    [("y = x", "y"), ("`a=b` = x", "`a=b`"), ("(y >= 1) = x", "(y >= 1)"), ("f(x, a=1)", "")],
)
def test_left_side(equation, left):
    assert left_side(equation) == left


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("2 x", 'an operator is missing before "x"'),
        ("exp(x", 'lacks a closing ")"'),
        ("a +", "missing before the end"),
        ("np.exp(x)", "without a prefix"),
        ("1,5 * x", "decimals with a point"),
        ("a % b", "mod(a, b)"),
        ("[a + b] * c", "round brackets"),
        ('s == "a', "Close the quote"),
        ("__import__('os').system('ls')", "does not belong"),
        pytest.param(
            "(" * MAX_FORMULA_NESTING + "x" + ")" * MAX_FORMULA_NESTING, "nests more than", id="brackets"
        ),
        pytest.param("-" * 5000 + "x", "nests more than", id="signs"),
        pytest.param("x+" * MAX_FORMULA_LENGTH + "x", "the limit is", id="length"),
    ],
)
def test_message_names_place_and_problem(text, words):
    with pytest.raises(InputError, match=r"^fit.yaml, line 2: ") as error:
        parse(text, "fit.yaml, line 2")
    assert words in str(error.value)


def test_longest_formula_needs_no_recursion():
    terms = MAX_FORMULA_LENGTH // 2 - 10
    assert len(walk(parse("a-" * terms + "1 + m.py:f()"))) == terms + 4


PIECES = [*"()[],=+-*/^<>`\"'. \n", "x", "1", "1e", "not", "and", "m.py:f", "exp", "τ", "²", "**"]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.text(max_size=30) | st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_parses_or_is_refused(text):
    try:
        assert isinstance(parse_equation(text, "here")[1], Node)
    except InputError as error:
        assert str(error).startswith("here: ")
