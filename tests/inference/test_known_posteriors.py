"""Hard posteriors against quadrature, and simulation-based calibration."""

import numpy as np
import pytest
from quadrature import RIGHT, attempt, make_problem

import mcfit
from known_answers.calibration import EXPERIMENTS, ranks, uniformity
from known_answers.problem import disagreements

KINDS = [
    "aliased_frequency",
    "line_positive",
    "decay_plateau",
    "decay_tiny_units",
    "two_peaks",
    "step",
    "flat_calendar_cubic",
    "hierarchy_small_scatter",
    "banana",
]


@pytest.mark.parametrize("kind", KINDS)
def test_a_hard_posterior_matches_quadrature(kind):
    trial = attempt(make_problem(kind, "marginal", 1), seed=1)
    assert trial.verdict == RIGHT, trial.detail


def test_a_python_model_matches_quadrature():
    trial = attempt(make_problem("decay_against_bound", "marginal", 1), seed=1, as_python=True)
    assert trial.verdict == RIGHT, trial.detail


def test_quadrature_notices_a_narrowed_prior():
    problem = make_problem("decay_against_bound", "marginal", 1)
    narrowed = problem.config | {"priors": problem.config["priors"] | {"tau": "uniform(0, 4)"}}
    found = disagreements(problem, problem.reference(1), mcfit.run(narrowed, problem.data, seed=1))
    assert any(text.startswith("tau") for text in found)


@pytest.mark.parametrize("copies", [1, 2])
def test_calibration_passes_unless_the_likelihood_is_doubled(rng, copies):
    """Giving every row twice doubles the log likelihood."""
    experiment, table = EXPERIMENTS["decay"], []
    for seed in range(60):
        truth = experiment.draw_truth(rng)
        data = {name: np.tile(column, copies) for name, column in experiment.simulate(rng, **truth).items()}
        table.append(ranks(truth, mcfit.run(experiment.config | {"ess": 400}, data, seed=seed, jobs=1)))
    least = min(min(uniformity(column)) for column in np.transpose(table))
    assert (least > 0.001) == (copies == 1)


@pytest.mark.parametrize(
    ("kind", "signal"),
    [
        ("decay_with_offset", "marginal"),
        ("peak_too_many", "marginal"),
        ("poisson_step", "weak"),
        ("funnel", "marginal"),
        ("unequal_modes", "strong"),
    ],
)
def test_mass_far_from_the_best_fit_is_not_missed(kind, signal):
    trial = attempt(make_problem(kind, signal, 1), seed=1)
    assert trial.verdict == RIGHT, trial.detail
