"""What inference falls back on when its usual way has nothing to work with."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import special, stats

import mcfit
from mcfit.diagnostics import effective_size
from mcfit.inference import strategy
from mcfit.inference.samplers import independence
from mcfit.inference.sampling import sample
from mcfit.inference.search.landscape import landscape_of
from mcfit.inference.search.search import search
from mcfit.inference.tuning import tuning
from mcfit.inference.tuning.chart import Charts, Choice
from mcfit.target import Plan, ZeroDensityError
from tests.support.hand_written import Gaussians
from tests.support.small_fits import DECAY, DECAY_DATA, posterior_of

pytestmark = pytest.mark.usefixtures("infinities_allowed")

ONE_MODE = Gaussians([1], [[1, 2]], [0.5])
SHORT = Plan(seed=1, ess=600)


def assert_mean(values, expected):
    assert values.mean() == pytest.approx(expected, abs=4.5 * values.std() / np.sqrt(effective_size(values)))


def test_nested_hierarchies_take_hamiltonian_paths_down_their_funnel(rng):
    """Given the scatter, the data are jointly Gaussian, so its marginal is known on a grid."""
    site, plot = np.repeat(np.arange(3), 4), np.repeat(np.arange(6), 2)
    y = rng.normal(0, 1.2, 12)
    priors = {"a[site]": "normal(0, tau)", "b[plot]": "normal(0, tau)", "tau": "halfnormal(1)"}
    config = {"model": "y = a + b", "noise": "normal(1)", "priors": priors, "ess": 1000}
    chain = mcfit.run(config, {"site": site, "plot": plot, "y": y}, seed=1, jobs=1)
    shared = 1.0 * (site[:, None] == site) + (plot[:, None] == plot)
    grid = np.arange(0.005, 6, 0.01)
    logs = stats.halfnorm.logpdf(grid) + np.log(0.01)
    logs += [stats.multivariate_normal.logpdf(y, cov=np.eye(12) + tau**2 * shared) for tau in grid]
    assert chain.run.method == "Hamiltonian proposals"
    assert_mean(chain["tau"], special.softmax(logs) @ grid)
    assert_mean(1.0 * (chain["tau"] < 0.1), special.softmax(logs) @ (grid < 0.1))
    evidence = chain.run.log_evidence
    assert evidence["value"] == pytest.approx(special.logsumexp(logs), abs=4.5 * evidence["error"])


def test_the_search_finds_room_that_constraints_leave_to_no_guess():
    config = {"log_likelihood": "-u0", "priors": {f"u{rank}": "uniform(0, 1)" for rank in range(4)}}
    config["constraints"] = ["abs(u0 - u1) < 1e-3", "abs(u1 - u2) < 1e-3", "abs(u2 - u3) < 1e-3"]
    survey = search(landscape_of(posterior_of(config)), np.nan, np.random.default_rng(1))
    assert np.abs(np.diff(survey.modes.points[0])).max() < 1e-3


def emptied(pool):
    return pool._replace(inside=pool.inside.take(np.arange(0)), log_weights=pool.log_weights[:0])


def piloted(rng):
    survey = search(landscape := landscape_of(ONE_MODE), np.nan, rng)
    return tuning.pilot(Charts(landscape, survey)[Choice()], survey.modes, rng)


def test_a_pilot_that_fell_outside_the_support_is_not_repaired(rng):
    first = piloted(rng)
    first = first._replace(pool=emptied(first.pool))
    assert tuning.repaired(first, 1e9, 0.005, rng) is first


def test_a_repair_that_falls_outside_the_support_is_dropped(monkeypatch, rng):
    first = piloted(rng)
    first = first._replace(fitted=first.fitted._replace(steps=50.0))
    assert tuning.repaired(first, 1e9, 0.005, rng) is not first
    monkeypatch.setattr(tuning, "fill_pool", lambda *_: emptied(first.pool))
    assert tuning.repaired(first, 1e9, 0.005, rng) is first


def test_chains_stay_in_place_through_a_block_with_no_usable_proposal(monkeypatch):
    draw_pool, changes = independence.draw_pool, iter([emptied])
    monkeypatch.setattr(
        independence, "draw_pool", lambda *given: next(changes, lambda pool: pool)(draw_pool(*given))
    )
    result = sample(ONE_MODE, SHORT)
    assert result.record["stopped"] == "done"
    assert_mean(result.kept.draws[:, :, 1], 2)


@pytest.mark.parametrize("is_standardised", [False, True])
def test_the_other_coordinates_serve_if_one_pilot_finds_nothing(monkeypatch, rng, is_standardised):
    def pilot(chart, *others):
        tuned = tuning.pilot(chart, *others)
        if chart.choice.standardised == is_standardised:
            return tuned._replace(fitted=tuned.fitted._replace(steps=3.0))
        failed = tuned.fitted._replace(steps=np.inf)
        return tuned._replace(fitted=failed, pool=emptied(tuned.pool), sample=emptied(tuned.sample))

    monkeypatch.setattr(strategy, "pilot", pilot)
    survey = search(landscape := landscape_of(posterior_of(DECAY, DECAY_DATA)), np.nan, rng)
    state, _ = strategy.Strategy(landscape, survey, SHORT).first(rng)
    assert state.fitted.choice.standardised == is_standardised


def test_importance_sampling_with_no_proposal_is_refused(monkeypatch):
    monkeypatch.setattr(strategy, "FEWEST_POINTS", np.inf)
    with pytest.raises(ZeroDensityError):
        sample(ONE_MODE, SHORT._replace(sampler="importance"))


def test_a_random_walk_cannot_start_where_the_density_is_zero():
    with pytest.raises(ZeroDensityError):
        sample(ONE_MODE, SHORT._replace(sampler="metropolis", start=np.array([20.0, 0.0])))


def test_draws_are_kept_if_time_runs_out_before_they_can_be_continued():
    earlier = sample(ONE_MODE, SHORT).kept._replace(state={})
    result = sample(ONE_MODE, SHORT._replace(ess=5000, max_seconds=0), earlier)
    assert result.record["stopped"] == "time"
    assert_array_equal(result.kept.draws, earlier.draws)


def test_an_interruption_before_any_work_is_passed_on():
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sample(ONE_MODE, SHORT, progress=interrupt)


def test_priors_that_the_constraints_leave_no_room_in_cannot_be_drawn_from():
    priors = dict.fromkeys("uv", "uniform(0, 1)")
    target = posterior_of({"log_likelihood": "-u - v", "priors": priors, "constraints": ["u + v > 3"]})
    with pytest.raises(ZeroDensityError):
        sample(target, SHORT._replace(sampler="prior"))
