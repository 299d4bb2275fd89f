"""What a `model` is taken to say."""

import pytest

from tests.support.built_models import X, Y, flat, loaded, refusal

XY = {"x": X, "y": Y}


@pytest.mark.parametrize(
    ("columns", "text", "equation"),
    [
        (XY, "y ~ a * x", "y = a * x"),
        (XY, "log(y) ~ a * (x ~= 1)", "log(y) = a * (x ~= 1)"),
        (XY, "y <- a * x", "y = a * x"),
        (XY, "=a * x", "y = a * x"),
        (XY, "y = a .* x;", "y = a .* x"),
        (XY, "f(x) = a * x", "y = a * x"),
        (XY, "f(x, a) = a * x", "y = a * x"),
        (XY | {"f": Y}, "f(x) = a * x", "f = a * x"),
        (XY | {"z": Y}, "f(x) = a * x", "y = a * x"),
        ({"x": X, "volts": Y}, "f(x) = a * x", "volts = a * x"),
        ({"x": X, "gamma": Y}, "gamma(x) = a * x", "gamma = a * x"),
        (XY, "y / x = a * x", "y / x = a * x"),
        (XY, "y = a * x * max(y)", "y = a * x * max(y)"),
        (XY, "y = a * previous(y)", "y = a * previous(y)"),
        ({"dy": Y, "dx": X}, "dy / dx = a", "dy / dx = a"),
    ],
)
def test_equations(columns, text, equation):
    model = loaded(columns, model=text, noise="normal(1)", priors=flat("a")).model
    assert model.datasets[0].settings.model.text == equation


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("y = a * x * (9 - y)", "y = solve(y == a * x * (9 - y), y, low, high)"),
        ("log(y) = a * y", "y = solve(log(y) == a * y, y, low, high)"),
        ("dy/dx = -a * y", '"odes"'),
        ("diff(y, x) = -a * y", '"odes"'),
        ("(x - a)^2 + y^2 = 1", '"log_likelihood"'),
        ("0 = x^2 + y^2 - a", '"log_likelihood"'),
        ("y = ifelse(x < 1, a, 0)", "where(condition, a, b)"),
        ("y = a * Exp[x]", "exp(x)"),
        ("y = a * x²", "x^2"),
        ("y = a * e^x", "exp(x)"),
        ("y = a * p(1)", "p1"),
    ],
)
def test_refusals(text, advice):
    assert advice in refusal(XY, model=text, priors=flat("a"))


@pytest.mark.parametrize(("key", "where", "rows"), [("a[scan]", None, 8), ("a", "scan == 2", 4)])
def test_scans_may_be_told_apart_by_a_group_or_by_where(tmp_path, key, where, rows):
    scans = (f"# scan {scan}\n" + "".join(f"{scan},{x},5\n" for x in range(4)) for scan in (1, 2))
    (tmp_path / "d.csv").write_text("scan,x,y\n" + "".join(scans))
    data = {"file": tmp_path / "d.csv", "where": where}
    assert len(loaded(None, data=data, model="y = a * x", priors=flat(key)).model.tables[0]) == rows


def test_two_unnamed_columns_are_x_and_y(tmp_path):
    (tmp_path / "d.txt").write_text("1 2\n2 5\n3 6\n")
    model = loaded(None, data=tmp_path / "d.txt", model="log(y) = a * x", priors=flat("a")).model
    assert model.tables[0].numbers("y").tolist() == [2, 5, 6]
