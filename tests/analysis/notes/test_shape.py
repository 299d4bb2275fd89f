import numpy as np
import pytest
from scipy import stats

from mcfit.analysis.summary import summarize
from tests.support.made_chains import chain_of, kinds_of, notes_of, with_repeats

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SHAPE = (4, 2000)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def mixture(rng, weights, means, sds):
    component = rng.choice(len(weights), SHAPE, p=weights)
    return rng.normal(np.take(means, component), np.take(sds, component))


SINGLE_PEAKS = {
    "normal": lambda rng: rng.normal(size=SHAPE),
    "flat": lambda rng: rng.random(SHAPE),
    "skewed": lambda rng: rng.lognormal(0, 2, SHAPE),
    "heavy tails": lambda rng: rng.standard_cauchy(SHAPE),
    "funnel": lambda rng: rng.normal(size=SHAPE) * rng.lognormal(0, 1.5, SHAPE),
    "plateau": lambda rng: np.where(
        rng.random(SHAPE) < 0.4, rng.normal(3, 0.05, SHAPE), 99 * rng.random(SHAPE)
    ),
}


@pytest.mark.parametrize("kind", SINGLE_PEAKS)
def test_single_peaks_are_one_mode(rng, kind):
    chains = (chain_of({"x": with_repeats(rng, SINGLE_PEAKS[kind](rng), 0.5)}) for _ in range(50))
    assert sum(bool({*kinds_of(chain)} - {"heavy_tails"}) for chain in chains) <= 1


def test_a_point_where_a_chain_stuck_is_not_a_mode(rng):
    draws = rng.normal(size=SHAPE)
    draws[0, 100:400] = 3.5
    assert "multimodal" not in kinds_of(chain_of({"x": draws}))


@pytest.mark.parametrize(
    ("weights", "means", "sds"),
    [
        ([0.6, 0.4], [1.0, 900.0], [1e-6, 1e-5]),
        ([0.97, 0.03], [0.0, 1.2e-19], [1e-20, 1e-20]),
        ([0.5, 0.3, 0.2], [1.7e9, 1.7e9 + 9, 1.7e9 - 50], [1, 0.01, 4]),
    ],
)
def test_modes_are_placed_and_weighed(rng, weights, means, sds):
    draws = with_repeats(rng, mixture(rng, weights, means, sds), 0.7)
    summary = chain_of({"x": draws, "y": rng.normal(size=SHAPE)}).summary()
    ess = summary["parameters"]["x"]["ess_bulk"]
    assert [note["parameters"] for note in summary["notes"]] == [["x"]]
    for mode, weight, mean, sd in zip(summary["modes"]["x"], weights, means, sds, strict=True):
        assert abs(mode["weight"] - weight) < 4 * np.sqrt(weight * (1 - weight) / ess)
        assert abs(mode["parameters"]["x"]["mean"] - mean) < 4 * sd / np.sqrt(weight * ess)
        assert abs(mode["parameters"]["x"]["sd"] / sd - 1) < 4 / np.sqrt(2 * weight * ess)


def test_parameters_that_switch_together_share_a_note(rng):
    x, other = (mixture(rng, [0.7, 0.3], [0, 20], [1, 1]) for _ in range(2))
    chain = chain_of({"x": x, "other": other, "y": rng.normal(size=SHAPE) - x})
    assert [note["parameters"] for note in notes_of(chain, "multimodal")] == [["x", "y"], ["other"]]


def test_chains_stuck_in_separate_modes(rng):
    chain = chain_of({"x": rng.normal(size=SHAPE) + np.array([[0], [0], [0], [500]])})
    assert kinds_of(chain) == ["not_converged", "multimodal"]
    assert "weights are unreliable" in notes_of(chain, "multimodal")[0]["message"]


def test_a_phase_cut_in_two_suggests_the_angle_prior(rng):
    about = {"phi": {"lower": 0, "upper": 2 * np.pi, "prior_sd": 1.81}}
    (note,) = chain_of({"phi": rng.normal(0.01, 0.03, SHAPE) % (2 * np.pi)}, about).summary()["notes"]
    assert note["kind"] == "multimodal"
    assert note["message"].endswith("priors:\n  phi: angle")


def test_the_far_mode_of_an_angle_is_not_cut_in_two(rng):
    draws = (mixture(rng, [0.7, 0.3], [0, np.pi], [0.1, 0.1]) + np.pi) % (2 * np.pi) - np.pi
    assert len(chain_of({"phi": draws}, {"phi": {"angle": True}}).summary()["modes"]["phi"]) == 2


@pytest.mark.parametrize(("distance", "kinds"), [(-5, ["at_bound"]), (0, ["at_bound"]), (2, [])])
def test_piling_against_a_bound(rng, distance, kinds):
    draws = 0.5 + 0.01 * (stats.truncnorm.rvs(-np.inf, distance, size=SHAPE, random_state=rng) - distance)
    notes = chain_of({"b": draws}, {"b": {"lower": 0, "upper": 0.5, "prior_sd": 0.14}}).summary()["notes"]
    assert [note["kind"] for note in notes] == kinds
    assert all("b at the upper bound 0.5" in note["message"] for note in notes)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("top", "kinds"), [(6, ["only_a_limit"]), (30, [])])
def test_a_plateau_that_reaches_a_bound_gives_a_limit_on_all_that_run_along_it(rng, sign, top, kinds):
    logs = rng.uniform(0, 6, SHAPE)
    columns = {"K": sign * np.exp(logs), "fall": rng.normal(-logs, 0.1), "other": rng.normal(size=SHAPE)}
    lower, upper = sorted(sign * np.exp([-4, top]))
    chain = chain_of(columns, {"K": {"lower": lower, "upper": upper, "log_scale": True}})
    assert kinds_of(chain) == kinds
    for note in chain.summary()["notes"]:
        assert f"K {'> ' if sign > 0 else '< -'}1." in note["message"]
        assert "fall < -0." in note["message"]
        assert note["parameters"] == ["K", "fall"]


def test_a_posterior_like_its_prior_is_unidentified_once(rng):
    columns = {"k": np.exp(rng.uniform(0, 10, SHAPE))}
    about = {"k": {"lower": 1, "upper": np.exp(10), "prior_sd": 10 / np.sqrt(12), "log_scale": True}}
    assert kinds_of(chain_of(columns, about)) == ["unidentified"]
    assert kinds_of(chain_of(columns, about, {"sampler": "prior"})) == []
    structural = [{"kind": "unidentified", "message": "Only a product is measured.", "parameters": ["k"]}]
    assert chain_of(columns, about, notes=structural).summary()["notes"] == structural


def test_notes_stay_short_with_many_groups(rng):
    makers = [SINGLE_PEAKS["flat"], lambda rng: rng.exponential(0.01, SHAPE)]
    makers.append(lambda rng: mixture(rng, [0.5, 0.5], [0.3, 0.6], [0.01, 0.01]))
    columns = {f"A[{index}]": makers[index % 3](rng) for index in range(100)}
    about = {name: {"lower": 0, "upper": 1, "prior_sd": 0.29} for name in columns}
    notes = chain_of(columns, about).summary()["notes"]
    assert {name for note in notes for name in note["parameters"]} == set(columns)
    assert sum(len(note["message"]) for note in notes) < 1500


@pytest.mark.parametrize(
    ("degrees", "fewest", "most"), [(1, 40, 40), (1.5, 32, 40), (6, 0, 1), (30, 0, 0)], ids=str
)
def test_tails_too_heavy_for_a_variance_are_noted(rng, degrees, fewest, most):
    chains = (chain_of({"x": with_repeats(rng, rng.standard_t(degrees, SHAPE), 0.7)}) for _ in range(40))
    assert fewest <= sum("heavy_tails" in kinds_of(chain) for chain in chains) <= most


def test_the_skew_of_a_noise_level_from_few_rows_is_no_heavy_tail(rng):
    chains = (chain_of({"sigma": rng.chisquare(6, (4, 150)) ** -0.5}) for _ in range(100))
    assert sum("heavy_tails" in kinds_of(chain) for chain in chains) <= 2


def test_a_ratio_has_heavy_tails_but_a_rare_condition_has_none(rng):
    chain = chain_of({"x": rng.normal(size=SHAPE), "y": rng.normal(2, 1, SHAPE)})
    notes = summarize(chain, extra={"ratio": chain["x"] / chain["y"], "rare": chain["x"] > 3})["notes"]
    assert [(note["kind"], note["parameters"]) for note in notes] == [("heavy_tails", ["ratio"])]


def test_each_mode_is_described_by_what_differs_in_it(rng):
    side = rng.random(SHAPE) < 0.25
    noise = rng.normal(size=(3, *SHAPE))
    chain = chain_of({"same": noise[0], "x": 30 * side + noise[1], "shifted": 2 * side + noise[2]})
    (modes,) = summarize(chain, extra={"twice": 2 * chain["x"]})["modes"].values()
    assert modes[0]["differing"] == ["x", "shifted", "twice"]
    lesser = modes[1]["derived"]["twice"]
    assert [lesser[key] for key in ("lower", "median", "upper")] == pytest.approx([56.08, 60, 63.92], abs=0.5)


def test_groups_with_modes_of_their_own_are_described_apart(rng):
    columns = {f"A[{group}]": mixture(rng, [0.6, 0.4], [group, 99], [1, 1]) for group in range(12)}
    modes = chain_of(columns).summary()["modes"]
    assert [each[0]["differing"] for each in modes.values()] == [[name] for name in columns]
    assert modes["A[11]"][0]["parameters"]["A[11]"]["mean"] == pytest.approx(11, abs=0.1)
