"""Fits with groups, against quadrature: modes in each group, a funnel, and a population with two modes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import mcfit
from mcfit.diagnostics import effective_size
from mcfit.inference.coordinates.groups import Marginal
from mcfit.inference.samplers import gibbs
from mcfit.inference.search.groups import group_leads, group_modes, widened
from mcfit.inference.search.landscape import landscape_of
from mcfit.inference.search.search import search
from mcfit.inference.tuning.chart import Charts
from mcfit.inference.tuning.sites import fitted_sites, refitted
from tests.support.small_fits import posterior_of

SQUARES = {
    "model": "y = a^2",
    "noise": "normal(0.5)",
    "priors": {"a[g]": "normal(mu, tau)", "mu": "normal(0.3, 1)", "tau": "halfnormal(1)"},
}
DATA = {"g": np.arange(6), "y": np.array([4.2, 0.3, 1.5, 2.4, 6.0, 0.9])}


def quadrature():
    """Return the log evidence, and the chances that mu and the first group's a are negative."""
    a, mu, tau = np.arange(-3.99, 4, 0.02), np.arange(-3.95, 4, 0.1), np.arange(0.05, 5, 0.1)
    priors = stats.norm.pdf(a, mu[:, None, None], tau[:, None]) * 0.02
    likelihoods = stats.norm.pdf(DATA["y"], a[:, None] ** 2, 0.5)
    groups = priors @ likelihoods
    joint = groups.prod(axis=2) * np.outer(stats.norm.pdf(mu, 0.3), stats.halfnorm.pdf(tau)) * 0.01
    first = priors @ (likelihoods[:, 0] * (a < 0)) / groups[..., 0]
    return np.log(joint.sum()), joint[mu < 0].sum() / joint.sum(), (joint * first).sum() / joint.sum()


def assert_share(marks, exact):
    error = np.sqrt(exact * (1 - exact) / effective_size(marks.astype(float)))
    assert marks.mean() == pytest.approx(exact, abs=4.5 * error)


def assert_evidence(chain, exact):
    assert chain.run.log_evidence["value"] == pytest.approx(exact, abs=4.5 * chain.run.log_evidence["error"])


@pytest.mark.parametrize("particles", [1, 3])
def test_modes_in_each_group_and_in_the_population(monkeypatch, particles):
    start = gibbs.starting_state
    monkeypatch.setattr(gibbs, "starting_state", lambda *given: start(*given)._replace(particles=particles))
    monkeypatch.setattr(gibbs, "_POOR_ACCEPTANCE", 0)
    chain, exact = mcfit.run(SQUARES | {"iterations": 400}, DATA, seed=1), quadrature()
    assert chain.run.method == "Gibbs steps by group"
    assert_evidence(chain, exact[0])
    assert_share(chain["mu"] < 0, exact[1])
    assert_share(chain["a[0]"] < 0, exact[2])


def test_groups_with_nothing_shared_visit_every_combination_of_modes():
    chain = mcfit.run(SQUARES | {"priors": {"a[g]": "normal(0.3, 2)"}}, DATA, seed=1)
    a = np.arange(-5.995, 6, 0.01)[:, None]
    logs = stats.norm.logpdf(a, 0.3, 2) + stats.norm.logpdf(DATA["y"], a**2, 0.5) + np.log(0.01)
    assert chain.summary()["converged"]
    assert_evidence(chain, special.logsumexp(logs, axis=0).sum())
    chances = special.softmax(logs, axis=0)[a[:, 0] < 0].sum(axis=0)
    assert_share((chain["a[0]"] < 0) & (chain["a[4]"] > 0), chances[0] * (1 - chances[4]))


def surveyed(config, data, rng):
    with np.errstate(all="ignore"):
        landscape = landscape_of(posterior_of(config, data))
        return landscape, search(landscape, np.nan, rng)


@pytest.mark.parametrize(("lowest", "has_rivals"), [(0, False), (-3, True)])
def test_a_group_has_rival_modes_only_if_a_valley_parts_them(monkeypatch, rng, lowest, has_rivals):
    def with_a_climb_stalled_at_zero(landscape, point, *others):
        (found,) = group_modes(landscape, point, *others)
        is_jitter = np.char.startswith(landscape.space.names, "jitter")
        return [found._replace(points=np.vstack([found.points, np.where(is_jitter, 0, point)]))]

    monkeypatch.setattr("mcfit.inference.tuning.sites.group_modes", with_a_climb_stalled_at_zero)
    config = {
        "model": "y = level[g]",
        "noise": "normal(sqrt(1 + jitter[g]^2))",
        "priors": {"level[g]": "normal(0, 5)", "jitter[g]": f"uniform({lowest}, 3)"},
    }
    data = {"g": np.repeat(np.arange(3), 20), "y": np.tile(1.4 * stats.norm.ppf(np.arange(0.5, 20) / 20), 3)}
    landscape, survey = surveyed(config, data, rng)
    with np.errstate(all="ignore"):
        assert fitted_sites(Charts(landscape, survey), survey, rng)[1] == has_rivals


@pytest.mark.parametrize("scatter", [1.0, 1.05, 1.1])
def test_the_search_finds_a_scatter_that_many_groups_fix_closely(rng, scatter):
    y = np.hypot(scatter, 0.3) * stats.zscore(rng.standard_normal(1000))
    priors = {"a[g]": "normal(0, tau)", "tau": "loguniform(0.1, 10)"}
    config = {"model": "y = a[g]", "noise": "normal(0.3)", "priors": priors}
    landscape, survey = surveyed(config, {"g": np.arange(1000), "y": y}, rng)
    found = landscape.density.to_user(survey.modes.points)[0, landscape.is_scatter]
    assert found == pytest.approx(scatter, rel=0.005)  # a fifth of its sd


def test_the_groups_parts_and_blocks_are_those_of_the_whole(rng):
    priors = {"a[g]": "normal(mu, 2)", "k[g]": "uniform(0, 2)", "b[h]": "normal(0, 1)", "mu": "normal(0, 1)"}
    data = {"g": rng.permutation(30) % 5, "h": np.arange(30) % 2, "x": rng.random(30), "y": rng.random(30)}
    target = posterior_of({"model": "y = a * exp(-k * x) + b", "priors": priors}, data)
    groups, points = target.structure.groups, rng.uniform(0.5, 1.5, (3, len(target.space.names)))
    assert_allclose(groups.values(points).sum(axis=1), target(points))
    (inner, outer), factors = groups.information(points), target.curvature(points)
    whole = factors.swapaxes(1, 2) @ factors
    columns = np.hstack([groups.members, np.tile(groups.shared, (5, 1))])
    assert_allclose(inner, whole[:, groups.members[:, :, None], columns[:, None]], atol=1e-6)
    assert_allclose(outer, whole[:, groups.shared[:, None], groups.shared], atol=1e-6)


def test_a_constraint_between_groups_keeps_them_together():
    assert posterior_of(SQUARES | {"constraints": ['a["0"] < a["1"]']}, DATA).structure.groups is None


def test_the_search_finds_the_mirror_image_of_a_population(rng):
    priors = {"a[g]": "normal(mu, tau)", "mu": "normal(1, 2)", "tau": "halfnormal(2)"}
    config = {"model": "y = a^2", "noise": "normal(0.2)", "priors": priors}
    landscape, survey = surveyed(config, {"g": np.arange(8), "y": np.linspace(3, 5, 8)}, rng)
    mu = landscape.space.names.index("mu")
    assert np.sort(survey.modes.points[:2, mu]) == pytest.approx([-2, 2], abs=0.05)
    with np.errstate(all="ignore"):
        (found,) = group_modes(landscape, widened(landscape, survey.modes.points[:1]), 0.03, rng)
        leads = group_leads(landscape, survey.modes.points[0], found)
    assert leads[-1, mu] == pytest.approx(-2, abs=0.05)


def sites_for(config, data, rng):
    landscape, survey = surveyed(config, data, rng)
    with np.errstate(all="ignore"):
        return landscape, fitted_sites(Charts(landscape, survey), survey, rng)[0].sites


def test_corrected_sites_follow_a_shared_parameter_along_a_curve(rng):
    priors = {"a[g]": "normal(0, 10)", "k": "normal(0, 0.5)"}
    config = {"model": "y = a + k + 0.3 * k^2", "noise": "normal(0.1)", "priors": priors}
    landscape, sites = sites_for(config, {"g": np.arange(50), "y": np.zeros(50)}, rng)
    k = np.array([[-0.7], [0], [0.7]])

    def errors():
        means = Marginal(landscape.density, sites, 1).conditional(k).means[0, 0]
        return np.abs(means + k + 0.3 * k**2).mean(axis=1).max() / 0.1

    assert errors() > 1
    with np.errstate(all="ignore"):
        for _ in range(4):
            sites = refitted(landscape.density, sites, rng.normal(0, 0.5, (200, 1)), rng)
    assert errors() < 0.3


def test_groups_on_curved_ridges_get_more_sites_and_exact_draws():
    config = {
        "model": "y = a * b",
        "noise": "normal(0.1)",
        "priors": {"a[g]": "uniform(0, 4)", "b[g]": "uniform(0, 4)"},
    }
    y = np.linspace(0.5, 2, 11)
    chain = mcfit.run(config, {"g": np.arange(11), "y": y}, seed=1)
    a = np.arange(0.0005, 4, 0.001)[:, None]
    masses = (stats.norm.cdf(4 * a, y, 0.1) - stats.norm.cdf(0, y, 0.1)) / a * 0.001 / 16
    assert chain.run.method == "Gibbs steps by group"
    assert chain.summary()["converged"]
    assert_evidence(chain, np.log(masses.sum(axis=0)).sum())
    assert_share(chain["a[0]"] > 3, masses[a[:, 0] > 3, 0].sum() / masses[:, 0].sum())


def test_gibbs_steps_that_stick_are_tuned_again_with_more_particles(monkeypatch):
    start, warmed_again, particles = gibbs.starting_state, gibbs.Gibbs.warmed_again, []

    def with_no_warm_up_and_narrow_sites(*given):
        state = start(*given)
        choice = state.fitted.choice
        narrow = choice.sites._replace(corrections=choice.sites.corrections.copy())
        narrow.corrections[0, 1, :-1] = -1.5
        return state._replace(fitted=state.fitted._replace(choice=choice._replace(sites=narrow)), warm_up=0)

    def watched(*given):
        particles.append((state := warmed_again(*given)).particles)
        return state

    monkeypatch.setattr(gibbs, "starting_state", with_no_warm_up_and_narrow_sites)
    monkeypatch.setattr(gibbs.Gibbs, "warmed_again", watched)
    chain = mcfit.run(SQUARES | {"ess": 1500}, DATA, seed=1)
    assert particles[0] == 2
    assert chain.summary()["converged"]
    assert_share(chain["mu"] < 0, quadrature()[1])


@pytest.mark.parametrize("seed", range(2))
def test_a_narrow_mode_far_out_in_the_population_gets_a_site(seed):
    t, centres = np.arange(0, 60, 0.25), np.array([28, 30, 31, 33, 35, 36])
    y = 3 * np.exp(-8 * (t - centres[:, None]) ** 2)
    y[0] += 4 * np.exp(-8 * (t - 15) ** 2)
    config = {
        "model": "y = 3 * exp(-8 * (t - centre)^2)",
        "noise": "normal(1)",
        "priors": {"centre[g]": "normal(mu, tau)", "mu": "normal(30, 10)", "tau": "halfnormal(5)"},
    }
    data = {"g": np.repeat(np.arange(6), len(t)), "t": np.tile(t, 6), "y": y.ravel()}
    sites = sites_for(config, data, np.random.default_rng(seed))[1]
    found = sites.centres[0, :-1, 0, 0][sites.log_heights[:-1, 0, 0] > -np.inf]
    assert np.abs(found[:, None] - [15, 28]).min(axis=0) == pytest.approx(0, abs=0.1)


def test_a_weak_peak_leaves_the_data_as_often_as_it_should():
    """Its height is free there, but only a wide scatter lets it go."""
    t, centres, heights = np.arange(30.0), np.array([10, 13, 15, 18, 21]), np.array([1.7, 5, 5, 5, 5])
    y = heights[:, None] * np.exp(-((t - centres[:, None]) ** 2) / 4)
    config = {
        "model": "y = h * exp(-(t - centre)^2 / 4)",
        "noise": "normal(1)",
        "priors": {"h[g]": "uniform(0, 30)", "centre[g]": "normal(15, tau)", "tau": "halfnormal(5)"},
    }
    chain = mcfit.run(config, {"g": np.repeat(np.arange(5), 30), "t": np.tile(t, 5), "y": y.ravel()}, seed=1)
    centre, h, tau = np.arange(-60, 90, 0.1), np.arange(0.05, 30, 0.1), np.arange(0.55, 25, 0.1)
    shapes = np.exp(-((t - centre[:, None]) ** 2) / 4)
    likelihoods = np.exp(h * (y @ shapes.T)[..., None] - h**2 * (shapes**2).sum(axis=1)[:, None] / 2)
    priors = stats.norm.pdf(centre, 15, tau[:, None])
    groups = priors @ likelihoods.sum(axis=2).T
    joint = groups.prod(axis=1) * stats.halfnorm.pdf(tau, scale=5)
    tall = priors @ likelihoods[0][:, h > 6].sum(axis=1) / groups[:, 0]
    is_tall = chain["h[0]"] > 6
    assert chain.run.method == "Gibbs steps by group"
    assert_share(is_tall, joint @ tall / joint.sum())
    assert effective_size(is_tall.astype(float)) > is_tall.size / 10


def test_a_member_that_overflows_spoils_only_its_own_group(rng):
    config = {"model": "y = log(a)", "noise": "normal(1)", "priors": {"a[g]": "lognormal(0, 3)"}}
    landscape, sites = sites_for(config, {"g": np.arange(2), "y": np.zeros(2)}, rng)
    members = np.array([[1.0, 1.0], [1.0, 800.0]])[None, :, None]
    with np.errstate(all="ignore"):
        usual, wild = Marginal(landscape.density, sites, 1).parts(np.empty((1, 0)), members)[2][:, 0]
    assert wild.tolist() == [usual[0], -np.inf, usual[2]]
