"""Definitions with arguments, and the variables of operators."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcfit.formula.parser import parse, quoted, unquoted
from mcfit.formula.tree import Node
from mcfit.model.load import restore_model, stored_form
from tests.support.built_models import COLUMNS, X, Y, fitted, flat, loaded, refusal
from tests.support.toy_operator import with_average


@pytest.fixture(autouse=True)
def average(monkeypatch):
    with_average(monkeypatch)


@pytest.mark.parametrize(
    ("define", "formula", "expected"),
    [
        ({"f(u, v)": "u / v"}, "f(a, x) + f(v=2, u=x)", 2 / X + X / 2),
        ({"f(a)": "a^2", "g(x)": "f(x + 1)"}, "a * g(3)", 32),  # arguments hide other names
        ({"c": "2 * x", "f(x)": "x + c"}, "f(a)", 2 + 2 * X),  # but not inside other definitions
        ({"exp(u)": "u + 1"}, "exp(a)", 3),
        ({"exp": "3"}, "exp * exp(a)", 3 * np.exp(2)),
        ({}, "average(a * u, u, 0, x)", X),
        ({}, "average(a * x, x, 0, x)", X),
        ({"line": "a * x"}, "average(line, x, 0, 4) + line", 4 + 2 * X),
        ({"line": "a * u"}, "average(line, u, 0, 4)", 4),
        ({}, "average(a * (x - mean(x)), x, 0, 2)", 2 * (1 - X.mean())),
        ({}, "average(a * x, a, 0, a)", X),
        ({}, "average(a * X * x, X, 0, 2)", 2 * X),
        ({}, "average(a * X, X, 0, 2)", 2),
        ({}, "average(average(a * u, u, 0, u), u, 0, x)", X / 2),
        ({"f(c)": "average(c * x, x, 0, 2)"}, "a * f(x)", 2 * X),  # the caller's x is not captured
        ({"f(c)": "average(c * u, u, 0, 2)"}, "average(a * f(u), u, 0, x)", X),
        ({"f(z)": "average(z, z, 0, z)"}, "a * f(x)", X),
    ],
)
def test_each_name_has_its_meaning(define, formula, expected):
    model = loaded(model=f"y = {formula}", define=define, priors=flat("a")).model
    np.testing.assert_allclose(fitted(model, 2), expected)
    np.testing.assert_allclose(fitted(restore_model(model.config.plain, *stored_form(model)), 2), expected)


def test_a_derived_value_varies_a_column_through_the_model():
    derived = {"level[well]": "average(model, x, 0, 4)"}
    model = loaded(model="y = a * x + dose", priors={"a[well]": "flat"}, derived=derived).model
    names, values = model.derive(np.array([[1.0, 2, 3, 1]]))
    assert names == ["level[w2]", "level[w1]", "level[007]"]
    np.testing.assert_allclose(values, [[12, 24, 36]])


@pytest.mark.parametrize("body", ["a * x**2", "float(a) * np.array([each**2 for each in x])"])
def test_a_python_function_inside_an_operator(tmp_path, body):
    file = Path(tmp_path, "curve.py")
    file.write_text(f"import numpy as np\ndef f(x, a):\n    return {body}\n")
    for variable, expected in [("x", 2 * X**2 / 3), ("a", X**3 / 2)]:
        model = loaded(model=f'y = average("{file}":f(x, a), {variable}, 0, x)', priors=flat("a")).model
        np.testing.assert_allclose(fitted(model, 2), expected)


@pytest.mark.parametrize(
    ("define", "formula", "words"),
    [
        ({"f(u)": "f(u - 1)"}, "f(a)", "a definition uses itself: f uses f"),
        ({"f(u)": "u"}, "a * f", "give f its arguments: f(u)"),
        ({"f(u)": "u"}, "f(a, x)", "Write f(u)"),
        ({"f(u, u)": "u"}, "f(a, x)", "must be different names"),
        ({"f(u)": "u * typo"}, "a * x", '"typo"'),
        ({"c": "2"}, "average(a, c, 0, 1)", "u must be a new name, a column or a parameter"),
        (
            {"f0(u)": "u"} | {f"f{n + 1}(u)": f"f{n}(u + 1) + f{n}(2 * u)" for n in range(40)},
            "f40(a)",
            "more than 10,000 different calls",
        ),
    ],
)
def test_mistakes_are_named(define, formula, words):
    assert words in refusal(model=f"y = {formula}", define=define, priors=flat("a"))


@given(st.text(min_size=1) | st.text("`\"':=(). aof+py", min_size=1))
def test_any_header_is_quoted_to_one_name(header):
    assert parse(quoted(header)) is Node("name", header)
    assert unquoted(quoted(header)) == header


@pytest.mark.parametrize("header", ["y` + evil.py:f(x) + `y", "a = b", "not"])
def test_a_header_never_becomes_a_formula(header):
    model = loaded({"x": COLUMNS["x"], header: Y}, model="line", priors=flat("slope intercept")).model
    assert model.datasets[0].response is Node("column", header)
