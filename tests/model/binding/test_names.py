"""What names mean: columns, constants, definitions, groups, filters and datasets."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mcfit.errors import InputError
from mcfit.model.load import restore_model, stored_form
from mcfit.posterior.posterior import Posterior
from tests.support.built_models import COLUMNS, X, Y, fitted, flat, loaded, log_likelihood, posterior, refusal


@pytest.mark.parametrize("name", ["lambda", "gamma", "E", "τ", "pi", "model", "flat", "exp", "self", "`and`"])
def test_any_name_serves_in_any_role(name):
    parameter = loaded(model=f"y = {name} * x", priors=flat(name)).model
    column = loaded({name.strip("`"): X, "y": Y}, model=f"y = a * {name}", priors=flat("a")).model
    defined = loaded(model=f"y = {name}", define={name: "a * x"}, priors=flat("a")).model
    for model in (parameter, column, defined):
        np.testing.assert_allclose(fitted(model, 2, 1), 2 * X)
    derived = loaded(
        model="y = a * x", priors=flat("a"), derived={name: "a + 1", "next": f"2 * {name}"}
    ).model
    assert derived.derive(np.array([[2.0, 1]]))[1].tolist() == [[3, 6]]


def test_letter_case():
    model = loaded({"Time": X, "Y": Y, "t": Y}, model="y = T * time", priors=flat("T")).model
    np.testing.assert_allclose(fitted(model, 2, 1), 2 * X)
    assert model.other_case == {"time": "Time", "y": "Y"}


def test_constants_come_from_the_rows_in_use():
    model = loaded(
        COLUMNS | {"y": np.where(X == 3, np.nan, Y)},
        data={"where": "x > first"},
        model="y = a * (x - mean(x)) + sum(x^2) + max(x, 2) + row",
        priors={"a": "uniform(min(x), 2 * max(x))", "first": 0.5},
    ).model
    x = X[1:5]
    np.testing.assert_allclose(fitted(model, 2, 1), 2 * (x - 1.75) + x @ x + np.maximum(x, 2) + [1, 2, 3, 4])
    assert np.ravel(model.priors[0].bounds).tolist() == [1, 5]


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("bad", [1]),
        ("not bad", [0, 2]),
        ("bad < 1", [0]),
        ("bad != 1", [0, 2]),
        ("bad and x > 0", [1]),
        ("large", [2]),
    ],
)
def test_filters_with_missing_values(where, rows):
    columns = {"x": [1, 2, 3], "y": [1, 2, 3], "bad": [0, 1, np.nan]}
    keys = {"data": {"where": where}, "define": {"large": "g > 1.5", "g": "gamma(x)"}}
    model = loaded(columns, model="y = a * x", priors=flat("a"), **keys).model
    assert model.datasets[0].frame.table.numbers("row").tolist() == rows


def test_a_fixed_value_may_serve_the_plot_alone():
    model = loaded(model="y = a * x", priors={"a": "flat", "P": 2}, plot={"x": "mod(x, P)"}).model
    np.testing.assert_allclose(model.datasets[0].frame.constant(model.plot_x), X % 2)


def test_grouped_derived_values():
    derived = {
        "area[well]": "dose / a[well] + m",
        "one": 'area["007"]',
        "ratio": 'a / a["w1"]',
        "twice[medium]": "2 * m",
        "scaled": 'half["w1"]',
    }
    keys = {"priors": flat("a[well] m[medium]"), "define": {"half": "a * dose / 2"}, "derived": derived}
    model = loaded(model="y = a * x + m", noise="normal(1)", **keys).model
    names, values = model.derive(np.array([[1.0, 4, 5, 100, 200]]))
    assert dict(zip(names, values[0], strict=True)) == pytest.approx(
        {"area[w2]": 110, "area[w1]": 105, "area[007]": 206, "one": 206}
        | {"ratio[w2]": 0.25, "ratio[w1]": 1, "ratio[007]": 1.25, "twice[rich]": 200, "twice[poor]": 400}
        | {"scaled": 40}
    )


def test_a_family_can_be_indexed_by_another_column():
    columns = {"home": ["a", "b", "c"], "away": ["b", "c", "a"], "y": [1, 2, 3]}
    model = loaded(columns, model="y = skill[home] - skill[away]", priors=flat("skill[home]")).model
    assert fitted(model, 1, 10, 100, 1).tolist() == [-9, -90, 99]


def test_a_constraint_holds_for_every_group():
    columns = COLUMNS | {"cap": [5, 3, np.nan, 9, 3, 9]}
    target = posterior(
        columns, model="y = a * x", noise="normal(1)", priors=flat("a[well]"), constraints=["0 < a < cap"]
    )
    points = np.array([[4.0, 2, 8], [4, 4, 8], [4, 2, -1]])
    assert target.log_prior(points).tolist() == [0, -np.inf, -np.inf]


def test_datasets_share_parameters_and_fixed_values(tmp_path):
    (tmp_path / "one.csv").write_text("x,y,g\n1,2,p\n2,3,q\n")
    (tmp_path / "two.csv").write_text("x,k,g\n3,4,r\n6,5,p\n")
    datasets = {
        "one": {"data": str(tmp_path / "one.csv"), "model": "y = a * x + middle", "noise": "normal(1)"},
        "two": {"data": str(tmp_path / "two.csv"), "model": "k = a + middle + mean(x)", "noise": "poisson"},
    }
    model = loaded(None, datasets=datasets, priors={"a[g]": "flat", "middle": "mean(x)"}).model
    expected = stats.norm([4, 7]).logpdf([2, 3]).sum() + stats.poisson([10.5, 8.5]).logpmf([4, 5]).sum()
    assert model.names == ("a[p]", "a[q]", "a[r]")
    assert log_likelihood(Posterior(model), 1, 2, 3) == pytest.approx(expected)
    restored = restore_model(model.config.plain, *stored_form(model))
    assert log_likelihood(Posterior(restored), 1, 2, 3) == pytest.approx(expected)


def test_log_likelihood_is_summed_over_rows_and_nan_is_zero_density():
    assert log_likelihood(posterior(log_likelihood="log(a) - a * x", priors=flat("a")), 2) == pytest.approx(
        stats.expon(scale=0.5).logpdf(X).sum()
    )
    assert posterior(None, log_likelihood="log(a)", priors=flat("a"))(np.array([[1.0], [-1]])).tolist() == [
        0,
        -np.inf,
    ]


def test_definitions_that_double_at_each_level():
    define = {"d0": "a * x"} | {f"d{level + 1}": f"d{level} + d{level}" for level in range(90)}
    target = posterior(model="y = d90 / 2^90", noise="normal(1)", define=define, priors=flat("a"))
    assert target.gradient(np.array([[2.0]]))[1][0, 0] == pytest.approx(X @ (Y - 2 * X))
    assert target.linear.indices.tolist() == [0]
    assert not target.structure.interchangeable


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"model": "y = a * doze"}, 'Did you mean "dose"'),
        ({"model": "y = a * e^x"}, "exp(x)"),
        ({"model": "y = a * x²"}, "x^2"),
        ({"model": "y = a(x + 1)"}, "a * (...)"),
        ({"model": "y = a * exq(x)"}, 'Did you mean "exp"'),
        ({"model": "y = a + gaussian"}, "gaussian(x, height, centre, sd)"),
        ({"model": "y = sum(a * x)"}, "takes a column"),
        ({"model": "y = sum(a, x)"}, "sum(column)"),
        ({"model": "y = a * x[well]"}, "has no groups"),
        ({"model": "y = a * model"}, "fitted value under noise"),
        ({"model": "a = x"}, 'left of "="'),
        ({"model": 'y = a * "x"'}, "backticks"),
        ({"model": 'y = a["w3"]', "priors": flat("a[well]")}, 'no group "w3"'),
        ({"model": "y = d[medium]", "define": {"d": "2 * a"}, "priors": flat("a[well]")}, "Write d[well]"),
        ({"model": "y = d", "define": {"d": "a + f", "f": "d"}}, "d uses f uses d"),
        ({"model": "a * x", "define": {"d": "1 +"}}, "missing before the end"),
        ({"define": {"spare": "q"}}, 'uses "q"'),
        ({"data": {"where": "x > a"}}, 'cannot use the parameter "a"'),
        ({"data": {"where": "x > 10"}}, "no row of data.csv"),
        ({"constraints": ["a == 1"]}, "an inequality"),
        ({"derived": {"d": "a * x"}}, "needs a single value"),
        ({"derived": {"d[well]": "a * x"}}, "not constant within well"),
        ({"derived": {"a": "1"}}, "is taken"),
        ({"priors": {"a": 1}, "noise": "normal(1)"}, "nothing to fit"),
        ({"model": "y = d0", "define": {f"d{n}": f"d{n + 1} + a" for n in range(500)}}, "nest more than"),
    ],
)
def test_refusals(keys, words):
    message = refusal(**{"model": "y = a * x", "priors": flat("a")} | keys)
    assert message.startswith("fit.yaml")
    assert words in message


def test_too_many_parameters():
    columns = {"g": np.arange(4000), "y": np.ones(4000)}
    assert "the limit is" in refusal(columns, model="y = a", priors=flat("a[g]"))


WORDS = [
    "a",
    "g",
    "x",
    "well",
    "model",
    "d",
    "0",
    "inf",
    '"w1"',
    'g["w1"]',
    "g[medium]",
    "d[well]",
    'd["w1"]',
    "flat",
]
FORMS = [
    "{} + {}",
    "{} * {}",
    "{} < {}",
    "{} == {}",
    "max({})",
    "normal({}, {})",
    "where({}, {}, 1)",
    "exp(a={})",
]
formulas = st.recursive(
    st.sampled_from(WORDS),
    lambda parts: st.builds(str.format, st.sampled_from(FORMS), parts, parts),
    max_leaves=4,
)
PLACES = [
    lambda text: {"model": f"y = {text}"},
    lambda text: {"model": text},
    lambda text: {"noise": f"normal({text})"},
    lambda text: {"noise": {"ar1": text}},
    lambda text: {"noise": {"upper_limit": text}},
    lambda text: {"noise": {"distribution": "normal(1)", "x_jitter": {"x": text}}},
    lambda text: {"priors": {"a": text, "g[well]": "flat"}},
    lambda text: {"priors": {"a": "flat", "g[well]": f"normal(1, 2, lower={text})"}},
    lambda text: {"define": {"d": text}},
    lambda text: {"derived": {"q": text}},
    lambda text: {"constraints": [text]},
    lambda text: {"data": {"where": text}},
]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(formulas, st.sampled_from(PLACES))
def test_any_formula_anywhere_works_or_is_refused(text, place):
    keys = {
        "model": "y = a * x + g",
        "priors": flat("a g[well]"),
        "define": {"d": "2 * g"},
        "derived": {"q": "a * g"},
    }
    try:
        target = posterior(**keys | place(text))
    except InputError as error:
        assert str(error).startswith(("fit.yaml", "data.csv"))
        return
    points = np.full((2, len(target.space.names)), 0.5)
    target.model.derive(points)
    np.testing.assert_allclose(target.gradient(points)[0], target(points))
    assert not np.isnan(target(points)).any()
