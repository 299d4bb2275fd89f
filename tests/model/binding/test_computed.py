"""Reductions with `by` and `where`, and running sums."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mcfit.errors import InputError
from mcfit.model.load import restore_model, stored_form
from tests.support.built_models import fitted, flat, loaded, refusal

PLATE = {
    "t": [0, 0, 0, 0, 1, 1, 1, 1],
    "strain": ["blank", "blank", "a", "b"] * 2,
    "od": [1, 3, 5, 9, 2, 6, 7, np.nan],
    "y": np.arange(8.0),
}


def values(formula, where=None):
    data = {"where": where} if where else {}
    model = loaded(PLATE, data=data, model=f"y = k * {formula}", priors=flat("k"), noise="normal(1)").model
    restored = restore_model(model.config.plain, *stored_form(model))
    assert_allclose(fitted(restored, 1), fitted(model, 1))
    return dict(zip(model.datasets[0].frame.table.numbers("row").tolist(), fitted(model, 1), strict=True))


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("mean", 4.5, 5),
        ("min", 1, 2),
        ("max", 9, 7),
        ("sum", 18, 15),
        ("median", 4, 6),
        ("sd", np.sqrt(35 / 3), np.sqrt(7)),
        ("count", 4, 3),
    ],
)
def test_a_value_for_each_group(name, first, second):
    assert_allclose(list(values(f"{name}(od, by=t)").values()), [first] * 4 + [second] * 4)


@pytest.mark.parametrize(
    ("formula", "where", "expected"),
    [
        ('mean(od, by=t, where=strain == "blank")', 'strain != "blank"', {2: 2, 3: 2, 6: 4, 7: 4}),
        ('mean(od, where=strain == "blank")', 'strain == "a"', {2: 3, 6: 3}),
        ("mean(od, by=t)", 'strain != "blank"', {2: 7, 3: 7, 6: 7, 7: 7}),
        ("sum(od, by=t, by=strain)", "t == 0", {0: 4, 1: 4, 2: 5, 3: 9}),
        ("max(od - mean(od, by=t), by=strain)", 'strain != "b"', {0: 1, 1: 1, 2: 2, 4: 1, 5: 1, 6: 2}),
        ("median(od)", "t == 0", {0: 4, 1: 4, 2: 4, 3: 4}),
        ("od", "od > mean(od, by=t)", {2: 5, 3: 9, 5: 6, 6: 7}),
        ("cumsum(od)", None, {0: 1, 1: 4, 2: 9, 3: 18, 4: 20, 5: 26, 6: 33}),
        ("cumsum(od, by=strain)", 'strain == "a"', {2: 5, 6: 12}),
        ("cumsum(od, by=strain, where=t == 1)", "t == 1", {4: 2, 5: 8, 6: 7}),
        ("previous(y, by=strain)", None, {1: 0, 4: 1, 5: 4, 6: 2, 7: 3}),
        ("previous(od, where=row >= 0)", "t == 1", {4: 9, 5: 2, 6: 6, 7: 7}),
    ],
)
def test_the_rows_that_it_sees(formula, where, expected):
    assert values(formula, where) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["cumsum", "previous"])
def test_a_running_value_must_say_whether_rows_that_are_left_out_count(name):
    with pytest.raises(InputError, match=r'first at data.csv, row 4.*"where=row >= 0"'):
        values(f"{name}(od)", "row != 2")


def test_in_priors_and_derived_values():
    priors = {"k[strain]": "uniform(0, max(od, by=strain))"}
    derived = {"share[strain]": "k / count(od, by=strain)"}
    model = loaded(PLATE, model="od = k", noise="normal(1)", priors=priors, derived=derived).model
    assert_allclose(model.derive(np.ones((1, 3)))[1], [[1 / 4, 1 / 2, 1]])


@pytest.mark.parametrize(
    ("formula", "problem"),
    [
        ("mean(od, by=time)", 'there is no column "time"'),
        ("mean(k * od, by=t)", "Move any parameters outside it"),
        ("mean(od, by=t + 1)", "by= takes a column"),
        ("mean(od, per=t)", "optionally with by= and where="),
        ('mean(od, where=strain == "blnk")', "no row of data.csv meets the where"),
        ("loop", "is defined by itself"),
        ("level(od)", "takes columns, not arguments"),
    ],
)
def test_refusals(formula, problem):
    define = {"loop": "mean(loop, by=t)"} if formula == "loop" else {"level(c)": "mean(c, by=t)"}
    define = define if formula in ("loop", "level(od)") else {}
    assert problem in refusal(PLATE, model=f"y = k * {formula}", priors=flat("k"), define=define)
