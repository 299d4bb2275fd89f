"""The check of numerical operators after a run."""

import numpy as np
import pytest
from scipy import optimize

import mcfit
from mcfit.chain.restore import last_densities, model_of
from tests.support.toy_operator import with_average

X = np.linspace(2, 10, 30)
NOISE = np.random.default_rng(0).normal(0, 0.002, len(X))


@pytest.fixture(autouse=True)
def average(monkeypatch):
    with_average(monkeypatch)


def run(formula, y, **keys):
    config = {"model": f"y = {formula}", "noise": "normal(0.002)", "priors": {"w": "uniform(0.1, 0.5)"}}
    return mcfit.run(config | {"ess": 400} | keys, {"x": X, "y": y + NOISE}, seed=1)


def test_an_accurate_model_is_left_alone():
    chain = run("average(w * u^2, u, 0, x)", 0.2 * X**2 / 3)
    assert (chain.run.refinement, chain.summary()["converged"]) == (0, True)


def test_a_coarse_model_is_refined_and_sampled_again():
    chain = run("average(1 / (1 + (u / w)^2), u, 0, x)", 0.2 * np.arctan(X / 0.2) / X)
    assert chain.run.refinement > 0
    assert chain.summary()["converged"]
    assert abs(chain["w"].mean() - 0.2) < 3 * chain["w"].std()
    restored = model_of(chain)
    assert restored.symbols.runtime.refinement == chain.run.refinement
    assert last_densities(chain).are_those_of(restored)


def test_an_error_that_refinement_does_not_cure_is_an_alarm():
    chain = run("w + 3 * average(u < 5 * w, u, 0, x)", 0.2 + 3 / X)
    assert not chain.summary()["converged"]
    assert any("numerical steps (average)" in alarm for alarm in chain.run.alarms)


def test_derived_values_are_refined_without_sampling_again():
    chain = run("w + 0 * x", 0.2, derived={"mean": "average(1 / (1 + (u / w)^2), u, 0, 5)"})
    assert (chain.run.refinement, chain.summary()["converged"]) == (0, True)
    exact = chain["w"] * np.arctan(5 / chain["w"]) / 5
    np.testing.assert_allclose(chain["mean"], exact, atol=0.02 * exact.std())


def test_a_derived_value_that_never_settles_is_an_alarm():
    chain = run("w + 0 * x", 0.2, derived={"mean": "average(w / u, u, 0, 1)"})
    assert any("other values of mean" in alarm for alarm in chain.run.alarms)


def test_optimize_is_refined_too():
    config = {"model": "y = average(1 / (1 + (u / w)^2), u, 0, x)", "noise": "normal(0.002)"}
    found = mcfit.optimize(
        config | {"priors": {"w": "uniform(0.1, 0.5)"}}, {"x": X, "y": 0.2 * np.arctan(X / 0.2) / X}
    )
    assert found["parameters"]["w"]["value"] == pytest.approx(0.2, abs=2e-4)
    assert "not_converged" not in [note["kind"] for note in found["notes"]]


def test_optimize_says_when_refinement_is_no_cure():
    config = {
        "model": "y = w",
        "priors": {"w": "uniform(0.1, 0.5)"},
        "derived": {"mean": "average(w / u, u, 0, 1)"},
    }
    notes = mcfit.optimize(config, {"y": 0.2 + NOISE})["notes"]
    assert any("other values of mean" in note["message"] for note in notes)


def area_of_peak(slope, width):
    return width * np.sqrt(np.pi) / slope


ROOT = optimize.brentq(lambda u: u + np.sin(u) / 2 - 1.3, 0, 3)
HIDDEN = {  # each pulse, and its area. All lie before x = 2.
    "exp(-((U + sin(U) / 2 - 1.3) / 1e-4)^2)": area_of_peak(1 + np.cos(ROOT) / 2, 1e-4),
    "exp(-(U^2 + U - 3.75)^2 / 1e-8)": area_of_peak(4, 1e-4),
    "(3.75 < U^2 + U < 3.7504)": 1e-4,
}


def assert_found(config, area):
    priors = {"priors": {"w": "uniform(0.1, 0.5)"}, "noise": "normal(0.002)"}
    found = mcfit.optimize(config | priors, {"x": X[::6], "y": 0.2 * (X[::6] + 1e4 * area)})
    assert found["parameters"]["w"]["value"] == pytest.approx(0.2, abs=2e-5)


@pytest.mark.parametrize("pulse", HIDDEN)
def test_a_peak_whose_place_is_hidden_is_found(pulse):
    assert_found({"model": f"y = w * integral(1 + 1e4 * {pulse.replace('U', 'u')}, u, 0, x)"}, HIDDEN[pulse])


@pytest.mark.parametrize(("pulse", "clock"), [*zip(HIDDEN, ["x", "z", "z"], strict=True)])
def test_a_pulse_whose_time_is_hidden_is_found(pulse, clock):
    odes = {"dz/dx": "1", "dA/dx": f"1 + 1e4 * {pulse.replace('U', clock)}"}
    assert_found({"model": "y = w * A", "odes": odes, "initial": {"z": 0, "A": 0}}, HIDDEN[pulse])
