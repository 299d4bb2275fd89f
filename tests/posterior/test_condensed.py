"""Condensed rows against all of them, and runs that rely on them."""

import numpy as np
import pytest

from mcfit.inference import sampling
from mcfit.inference.sampling import sample
from mcfit.target import Plan
from tests.support.built_models import flat, posterior

ROWS = 6000
SIGMA = {"s": "loguniform(0.01, 10)"}


def columns(curve, x=None):
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 10, ROWS) if x is None else x
    return {"x": x, "y": rng.normal(curve(x), 0.3), "dy": rng.uniform(0.1, 2, ROWS), "k": np.arange(ROWS) % 3}


@pytest.mark.parametrize("sd", ["s", "s * dy", "dy * s", "dy + 0 * x", "2 * s"])
@pytest.mark.parametrize("x", [None, np.arange(ROWS) % 3.0, np.arange(ROWS) // 100 / 6])
def test_a_polynomial_is_exact_with_any_error_bars_and_repeated_x(sd, x):
    priors = flat("a b") | (SIGMA if "s" in sd else {})
    full = posterior(columns(np.sin, x), model="y = a + (b * x / 10)^7", noise=f"normal({sd})", priors=priors)
    few, points = next(full.condensed()), np.random.default_rng(2).uniform(0.5, 1.5, (5, len(priors)))
    assert few.rows == ROWS
    assert few.structure.cost.point < full.structure.cost.point / 10
    np.testing.assert_allclose(few.gradient(points)[1], full.gradient(points)[1], rtol=1e-8)
    np.testing.assert_allclose(few(points), full(points), rtol=1e-11)
    for ours, theirs in zip(few.linear.system(points), full.linear.system(points), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8)


@pytest.mark.parametrize(
    ("model", "noise"),
    [
        ("a * x + k", "normal(s)"),
        ("a * (x > 3)", "normal(s)"),
        ("a * x", "normal(s * model)"),
        ("a * x", "normal(hypot(s, dy))"),
        ("a * x", "student_t(4, s)"),
        ("a * x", {"distribution": "normal(s)", "ar1": "0.5", "ar1_order": "x"}),
        ("a * x", {"distribution": "normal(s)", "upper_limit": "k == 0"}),
    ],
)
def test_other_likelihoods_are_not_condensed(model, noise):
    full = posterior(columns(np.exp), model=f"y = {model}", noise=noise, priors=flat("a") | SIGMA)
    assert not list(full.condensed())


def peak(width):
    return posterior(
        columns(lambda x: 3 * np.exp(-(((x - 4) / width) ** 2))),
        model=f"y = h * exp(-((x - c) / {width})^2)",
        noise="normal(s)",
        priors={"h": "uniform(0, 10)", "c": "uniform(3.9, 4.1)"} | SIGMA,
    )


def run(target, earlier=None, iterations=200):
    return sample(target, Plan(seed=1, iterations=iterations), earlier).kept


def error(target, kept):
    return np.abs(target(kept.draws[0]) - kept.log_posterior[0]).max()


def test_a_smooth_curve_is_sampled_from_condensed_rows_and_resumes_alike():
    target = peak(1)
    whole = run(target)
    assert 1e-9 < error(target, whole) < 1e-3
    np.testing.assert_array_equal(run(target, run(target, iterations=50)).draws, whole.draws)


def test_a_narrow_peak_is_sampled_from_all_the_rows():
    target = peak(0.03)
    assert error(target, run(target)) < 1e-8


def test_a_stand_in_that_fails_at_the_draws_is_dropped(monkeypatch):
    target = peak(1)
    other = peak(1.1)
    monkeypatch.setattr(sampling, "condensed_near", lambda *_: other)
    short = run(target)
    assert error(target, short) < 1e-8
    np.testing.assert_array_equal(run(target, short, 300).draws[:, :200], short.draws)


@pytest.mark.parametrize("holds", [False, True])
def test_an_interrupted_run_raises_an_alarm_if_its_condensed_rows_have_failed(monkeypatch, holds):
    def interrupt(progress):
        if progress.stage == "sampling":
            raise KeyboardInterrupt

    monkeypatch.setattr(sampling, "holds_at", lambda *_: holds)
    full = posterior(
        columns(np.sin),
        model="y = a * sin(b * x)",
        noise="normal(0.3)",
        priors=dict.fromkeys("ab", "uniform(0.5, 1.5)"),
    )
    record = sample(full, Plan(seed=1), progress=interrupt).record
    assert record["stopped"] == "interrupted"
    assert ["shortcut that has failed" in alarm for alarm in record["alarms"]] == [True] * (not holds)
