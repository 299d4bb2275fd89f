"""Inference on densities written by hand: the modes' shares, each fallback, and each way of stopping."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mcfit.diagnostics import diagnose, effective_size
from mcfit.inference import driver, metered, strategy
from mcfit.inference.samplers import hamiltonian
from mcfit.inference.sampling import sample
from mcfit.inference.tuning import tuning
from mcfit.target import Plan, Structure
from tests.support.hand_written import Gaussians

ONE_MODE = Gaussians([1], [[1, 2]], [0.5])
SHORT = Plan(seed=1, ess=600)


def two_modes(size, structure=None):
    return Gaussians([0.7, 0.3], [[3] * size, [-3] * size], [0.5, 0.4], structure)


def assert_right(result, target, share_below_zero):
    is_below = (result.kept.draws[:, :, 0] < 0).astype(float)
    error = np.sqrt(share_below_zero * (1 - share_below_zero) / effective_size(is_below))
    assert (result.record["stopped"], result.record["alarms"]) == ("done", [])
    assert is_below.mean() == pytest.approx(share_below_zero, abs=4.5 * error)
    evidence = result.record["log_evidence"]
    assert evidence["value"] == pytest.approx(target.log_evidence, abs=4.5 * evidence["error"])


def test_a_mode_of_three_in_a_thousand_gets_its_share():
    target = Gaussians([0.997, 0.003], [[4, 4, 4], [-5, 0, 2]], [0.5, 0.3])
    assert_right(sample(target, Plan(seed=1, ess=20_000)), target, 0.003)


@pytest.mark.parametrize(
    ("method", "target"),
    [("Hamiltonian proposals", two_modes(10)), ("block moves", two_modes(3, Structure(jumping=[0])))],
)
def test_a_poor_mixture_gives_way_to_chains_that_jump_between_modes(monkeypatch, method, target):
    monkeypatch.setattr(strategy, "MOST_STEPS", 1)
    monkeypatch.setattr(strategy, "MOST_STEPS_IF_SMOOTH", 1)
    result = sample(target, SHORT)
    assert result.record["method"] == method
    assert_right(result, target, 0.3)


def without_the_lesser_mode(tuned, *_):
    heaviest = tuned.fitted.core.take(np.array([tuned.fitted.core.weights.argmax()]))
    fitted = tuned.fitted._replace(core=heaviest, searched=heaviest)
    pool = tuning.fill_pool(tuned.chart.coordinates, heaviest, 100, np.random.default_rng(0))
    return tuned._replace(fitted=fitted, pool=pool)


def test_a_run_that_leaves_mass_unvisited_is_tuned_again(monkeypatch):
    stages = iter([without_the_lesser_mode])
    monkeypatch.setattr(strategy, "repaired", lambda *given: next(stages, tuning.repaired)(*given))
    assert_right(sample(two_modes(4), SHORT), two_modes(4), 0.3)


def test_mass_that_stays_unvisited_raises_an_alarm(monkeypatch):
    monkeypatch.setattr(strategy, "repaired", without_the_lesser_mode)
    (alarm,) = sample(two_modes(4), SHORT).record["alarms"]
    assert "where the draws never went, near u" in alarm


@pytest.mark.parametrize("has_stuck", [False, True])
def test_a_run_that_has_stuck_raises_an_alarm_if_it_stops_short(monkeypatch, has_stuck):
    stages = iter([without_the_lesser_mode] * has_stuck)
    monkeypatch.setattr(strategy, "repaired", lambda *given: next(stages, tuning.repaired)(*given))
    monkeypatch.setattr(driver, "_FIRST_CHECK_ESS", 1000)
    monkeypatch.setattr(driver, "MAX_STORED_VALUES", 20_000)
    result = sample(two_modes(4), Plan(seed=1))
    assert result.record["stopped"] == "draw_limit"
    assert diagnose(result.kept.draws).converged.all()
    assert ["chains stick" in alarm for alarm in result.record["alarms"]] == [True] * has_stuck


class Cliff(Gaussians):
    """Its gradient hides a fall that Hamiltonian paths of any step run over."""

    def gradient(self, points):
        values, slopes = super().gradient(points)
        return values - 1e4 * (points[:, 0] > 1.5), slopes


def test_paths_that_keep_diverging_raise_an_alarm(monkeypatch):
    monkeypatch.setattr(strategy, "MOST_MIXTURE_AXES", 0)
    for limit in ("_MOST_LEAPS", "_MOST_EARLY_LEAPS"):
        monkeypatch.setattr(hamiltonian, limit, 2)
    monkeypatch.setattr(hamiltonian, "_ACCEPTANCE", (0.6, 0.7))
    record = sample(Cliff([1], [[1, 2]], [0.5]), SHORT._replace(ess=400)).record
    assert record["divergences"] > 0
    assert "Hamiltonian paths diverged" in record["alarms"][0]


@pytest.mark.parametrize("sampler", ["auto", "metropolis"])
def test_a_run_out_of_time_in_any_stage_resumes_to_the_unbroken_one(monkeypatch, sampler):
    plan, target, calls = SHORT._replace(sampler=sampler, ess=400), ONE_MODE, 0

    def check(meter):
        nonlocal calls
        if (calls := calls + 1) > limit and meter.deadline < np.inf:
            raise metered.OutOfTimeError

    limit, unbroken = 0, sample(target, plan)
    monkeypatch.setattr(metered.Meter, "check", check)
    result, methods = None, set()
    while not result or result.record["stopped"] == "time":
        calls, limit = 0, 2 * limit + 1
        result = sample(target, plan._replace(max_seconds=1000), result and result.kept)
        methods.add(result.record["method"])
    assert methods == {"search", unbroken.record["method"]}
    assert_array_equal(result.kept.draws, unbroken.kept.draws)


def test_the_time_limit_cuts_the_search_short():
    result = sample(ONE_MODE, SHORT._replace(max_seconds=0))
    assert (result.record["stopped"], result.record["evaluations"], result.kept.draws.size) == ("time", 0, 0)


def test_an_interrupted_search_is_kept():
    def interrupt(progress):
        if progress.stage == "tuning":
            raise KeyboardInterrupt

    stopped = sample(ONE_MODE, SHORT, progress=interrupt)
    resumed, unbroken = sample(ONE_MODE, SHORT, stopped.kept), sample(ONE_MODE, SHORT)
    assert stopped.record["stopped"] == "interrupted"
    assert stopped.record["evaluations"] + resumed.record["evaluations"] == unbroken.record["evaluations"]
    assert_array_equal(resumed.kept.draws, unbroken.kept.draws)


def test_a_run_that_makes_no_headway_stops_as_stalled():
    assert sample(ONE_MODE, SHORT._replace(sampler="metropolis", widths=1e6)).record["stopped"] == "stalled"


def test_derived_values_count_towards_the_limit_on_draws(monkeypatch):
    monkeypatch.setattr(driver, "MAX_STORED_VALUES", 100_000)
    assert sample(ONE_MODE, Plan()).record["stopped"] == "done"
    assert sample(ONE_MODE, Plan(derived=100)).record["stopped"] == "draw_limit"
