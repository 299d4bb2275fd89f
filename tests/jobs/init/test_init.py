import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy.optimize import curve_fit

from mcfit import api
from mcfit.jobs.init import fits
from tests.support.command_line import TIMES, decay, mcfit, noisy, shell, write_table

pytestmark = pytest.mark.usefixtures("decay_project")

DECAY = "y = A * exp(-t / tau)"


def initial(*arguments):
    """Return the config's text, and what any YAML reader makes of it."""
    result = mcfit("init", *arguments)
    assert result.exit_code == 0, result.stderr
    return result.stdout, yaml.safe_load(result.stdout)


def summary_of(text):
    result = mcfit("run", "-", "--no-plots", "--seed", 1, "--format", "json", input=text)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def assert_recovers(text, **truths):
    summary = summary_of(text)
    assert not {"at_bound", "multimodal"} & {note["kind"] for note in summary["notes"]}
    for name, truth in truths.items():
        assert abs(summary["parameters"][name]["mean"] - truth) < 4 * summary["parameters"][name]["sd"]


def bounds(prior):
    return [float(number) for number in re.fullmatch(r"(?:log)?uniform\((.*), (.*)\)", prior).groups()]


def test_a_decay_gets_round_wide_priors_that_run():
    text, config = initial("decay.csv", DECAY)
    assert list(config["priors"]) == ["A", "tau", "sigma"]
    assert re.fullmatch(r"uniform\(0, [45]0\)", config["priors"]["tau"])
    assert config["priors"]["sigma"] == "loguniform(0.003, 1)"
    assert_recovers(text, A=3, tau=20, sigma=0.05)


def test_the_config_runs_wherever_it_is_saved():
    Path("models.py").write_text("import numpy as np\ndef decay(t, A, tau): return A * np.exp(-t / tau)\n")
    result = shell(
        f"mkdir other; mcfit init decay.csv '{DECAY}' > here.yaml\n"
        "mcfit init decay.csv models.py:decay > other/fit.yaml; mcfit check other/fit.yaml"
    )
    assert result.returncode == 0, result.stderr
    assert "\ndata: decay.csv\n" in Path("here.yaml").read_text()


def test_an_evident_error_column_is_used_and_named():
    write_table("decay.csv", {"t": TIMES, "y": decay(), "y err": [0.05] * 80})
    result = mcfit("init", "decay.csv", DECAY)
    assert result.stderr == 'The column "y err" is taken as the error bars.\n'
    assert yaml.safe_load(result.stdout)["noise"] == "normal(`y err`)"
    assert_recovers(result.stdout, tau=20)


@pytest.mark.parametrize("errors", [{"dy": [0.0] + [0.05] * 79}, {"dy": [0.05] * 80, "err": [0.02] * 80}])
def test_doubtful_error_columns_are_only_mentioned(errors):
    write_table("decay.csv", {"t": TIMES, "y": decay(), **errors})
    text, config = initial("decay.csv", DECAY)
    assert config["noise"] == "normal(sigma)"
    assert "There may be error bars in dy" in text


def test_a_shape_by_name_on_awkward_headers_keeps_its_width_positive():
    x = 1.7e9 + TIMES
    y = noisy(np.exp(-0.5 * ((TIMES - 40) / 6) ** 2)) * 1e-20
    write_table("it's #1.csv", {"time: UTC": x, "counts #2": y})
    text, config = initial("it's #1.csv", "gaussian")
    assert config["model"] == "`counts #2` = gaussian(`time: UTC`, height, centre, sd)"
    assert bounds(config["priors"]["sd"])[0] == 0
    assert np.ptp(bounds(config["priors"]["centre"])) < 1000
    assert_recovers(text, height=1e-20, centre=1.7e9 + 40, sd=6)


def test_a_growth_gets_a_negative_lifetime():
    write_table("decay.csv", {"t": TIMES, "y": decay(tau=-80)})
    low, high = bounds(initial("decay.csv", DECAY)[1]["priors"]["tau"])
    assert low < -80 < high <= 0


@pytest.mark.parametrize("model", ["hill", "y = bottom + top * x^slope / (ec50^slope + x^slope)"])
def test_a_half_maximal_dose_stays_positive(model):
    dose = np.geomspace(0.05, 3000, 36)
    write_table("doses.csv", {"x": dose, "y": noisy(5 + 90 / (1 + (40 / dose) ** 1.3), sd=4)})
    text, config = initial("doses.csv", model)
    assert bounds(config["priors"]["ec50"])[0] == 0
    assert_recovers(text, ec50=40, slope=1.3)


def test_a_phase_is_an_angle():
    x = np.sort(np.random.default_rng(0).uniform(0, 20, 80))
    write_table("wave.csv", {"x": x, "y": noisy(2 * np.sin(2 * np.pi * 0.3 * x - 2))})
    text, config = initial("wave.csv", "sine")
    assert config["priors"]["phase"] == "angle"
    assert_recovers(text, amplitude=2, frequency=0.3, phase=-2)


@pytest.mark.parametrize(
    ("model", "truth"), [("sine", {"frequency": 0.7}), ("y = A * cos(2 * pi * x / P + phi)", {"P": 1 / 0.7})]
)
def test_evenly_spaced_data_get_the_slowest_of_their_aliases(model, truth):
    x = np.linspace(0.1, 10, 100)
    write_table("wave.csv", {"x": x, "y": noisy(2 * np.sin(2 * np.pi * 0.7 * x + 1))})
    assert_recovers(initial("wave.csv", model)[0], **truth)


def test_grouped_parameters_share_one_range():
    columns = {"t": [*TIMES] * 2, "y": [*decay(), *(4 * decay())], "sample": ["a"] * 80 + ["b"] * 80}
    write_table("decay.csv", columns)
    text, config = initial("decay.csv", "y = A[sample] * exp(-t / T)")
    assert list(config["priors"]) == ["A[sample]", "T", "sigma"]
    assert_recovers(text, **{"A[a]": 3, "A[b]": 12, "T": 20})


def test_a_degenerate_fit_still_gives_proper_priors_and_says_so():
    text, config = initial("decay.csv", "y = a * b * exp(-t / tau)")
    assert re.search(r"\n  a: (log)?uniform.*# the data do not determine this", text)
    assert np.isfinite(bounds(config["priors"]["b"])).all()
    assert mcfit("check", "-", input=text).exit_code == 0


def test_data_without_noise_give_a_valid_config():
    write_table("line.csv", {"x": TIMES, "y": 2 * TIMES + 1})
    text, config = initial("line.csv", "line")
    low, high = bounds(config["priors"]["slope"])
    assert low < 1.5 < 2.5 < high
    assert mcfit("check", "-", input=text).exit_code == 0


@pytest.mark.parametrize("noise", ["poisson", "negative_binomial(phi)", "student_t(nu, s)"])
def test_other_noise_and_keys_are_carried_over(noise):
    rng = np.random.default_rng(0)
    scatter = rng.gamma(20, 1 / 20, 80) if "phi" in noise else 1
    np.savetxt("counts.txt", np.c_[TIMES, rng.poisson(200 * np.exp(-TIMES / 40) * scatter)])
    keys = ["data.columns.t=1", "data.columns.y=2", "data.where=t > 1", "priors.A=normal(200, 50)"]
    text, config = initial("counts.txt", DECAY, "--noise", noise, *(f"--set={key}" for key in keys))
    assert (config["noise"], config["priors"]["A"]) == (noise, "normal(200, 50)")
    assert config["data"]["where"] == "t > 1"
    assert_recovers(text, tau=40)


def test_a_model_that_misses_the_columns_is_refused():
    result = mcfit("init", "decay.csv", "y = a + b * x")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr == (
        "Error: the model uses no column of decay.csv, which has t and y. "
        "Use those names, or give a column yours, as in --set data.columns.x=1.\n"
    )


@pytest.mark.parametrize(
    ("formula", "exact"),
    [
        ("K * sin(2 * pi * (t - t0) / P)", lambda phase: np.sin(2 * np.pi * phase)),
        ("K * cos(2 * pi / P * (t - t0))", lambda phase: np.cos(2 * np.pi * phase)),
    ],
)
def test_an_epoch_gets_one_cycle_among_the_data(formula, exact):
    times = 2_459_000 + np.sort(np.random.default_rng(0).uniform(0, 200, 70))
    epoch = times.mean() + 3
    write_table("orbit.csv", {"t": times, "y": noisy(23 * exact((times - epoch) / 17.3), sd=2)})
    text, config = initial("orbit.csv", f"y = {formula}")
    low, high = bounds(config["priors"]["t0"])
    assert low < epoch < high < low + 17.4
    assert_recovers(text, K=23, t0=epoch, P=17.3)


def test_the_advice_on_headers_with_units_can_be_pasted():
    write_table("decay.csv", {"[t] (µs)": TIMES, "y (V)": decay()})
    advice = mcfit("init", "decay.csv", DECAY).stderr.partition("as in ")[2].rstrip(".\n")
    assert_recovers(initial("decay.csv", DECAY, *shlex.split(advice))[0], A=3, tau=20)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_prefactor_far_from_the_data_leaves_the_energy_where_least_squares_has_it(sign):
    kelvins = np.linspace(300, 340, 8)
    rates = sign * 1e9 * np.exp(-8400 / kelvins)
    rates = noisy(rates, sd=0.05 * np.ptp(rates))
    (_, best), _ = curve_fit(lambda t, k, e: k * np.exp(e / 340 - e / t), kelvins, rates, [rates[-1], 8400])
    write_table("rates.csv", {"T": kelvins, "k": rates})
    text, config = initial("rates.csv", "k = A * exp(-E / T)")
    assert config["priors"]["A"].startswith("loguniform")
    energy = summary_of(text)["parameters"]["E"]
    # A uniform prior on A moves it by over a standard deviation.
    assert energy["median"] == pytest.approx(best, abs=0.3 * energy["sd"])


def test_data_short_of_the_plateau_give_a_limit():
    doses = np.arange(1.0, 13)
    write_table("rates.csv", {"s": doses, "v": noisy(1000 * doses / (1000 + doses), sd=0.3)})
    text, _ = initial("rates.csv", "v = V * s / (K + s)")
    (note,) = summary_of(text)["notes"]
    assert (note["kind"], note["parameters"]) == ("only_a_limit", ["V", "K"])
    assert 12 < float(re.search(r"K > ([\d.]+)", note["message"])[1]) < 1000


@pytest.mark.parametrize("height", [1e17, 1e60, 1e120, 2e162])
def test_a_search_that_runs_far_along_a_plateau_leaves_priors_near_the_data(monkeypatch, height):
    days = np.arange(20.0)
    cells = noisy(2 * np.exp(0.25 * days), sd=1)
    (first, rate), _ = curve_fit(lambda day, first, rate: first * np.exp(rate * day), days, cells, [2, 0.25])
    runaway = np.array([[height, rate, np.log(height / first) / rate, 1]])
    monkeypatch.setattr(fits, "_maxima", lambda _: runaway)
    write_table("growth.csv", {"day": days, "cells": cells})
    _, config = initial("growth.csv", "cells = most / (1 + exp(-rate * (day - middle)))")
    low, high = bounds(config["priors"]["most"])
    assert low < 10 * cells.max() < high < 1e9


def test_a_break_stays_among_the_data():
    x = np.linspace(500, 700, 15)
    write_table("stick.csv", {"x": x, "y": noisy(np.where(x < 610, 0.02, 0.05) * (x - 610), sd=0.6)})
    _, config = initial("stick.csv", "y = y0 + where(x < x0, k1, k2) * (x - x0)")
    assert bounds(config["priors"]["x0"]) == [500, 700]


def test_two_fits_that_are_the_same_curve_get_the_same_weight():
    """Absorption and elimination can swap, if the dose changes to suit."""
    hours = np.array([0.25, 0.5, 1, 2, 4, 6, 8, 12, 24])
    write_table(
        "drug.csv", {"t": hours, "y": noisy(10 * (np.exp(-0.12 * hours) - np.exp(-1.5 * hours)), sd=0.3)}
    )
    text, _ = initial("drug.csv", "y = D * ka / (ka - ke) * (exp(-ke * t) - exp(-ka * t))")
    (modes,) = summary_of(text)["modes"].values()
    weights = [mode["weight"] for mode in modes]
    assert weights == pytest.approx([0.5, 0.5], abs=0.05)


def test_rows_without_weight_are_left_out():
    masked = np.arange(80) % 10 == 0
    write_table("decay.csv", {"t": TIMES, "y": np.where(masked, 99, decay()), "ivar": 400 * ~masked})
    text, config = initial("decay.csv", DECAY, "--set", "data.where=t > 1")
    assert config["data"]["where"] == "(t > 1) and ivar > 0"
    assert_recovers(text, A=3, tau=20)


def test_errors_in_x_do_not_flatten_the_slope():
    rng = np.random.default_rng(0)
    true_x = rng.normal(5, 2, 120)
    write_table("line.csv", {"x": rng.normal(true_x, 1.2), "dx": [1.2] * 120, "y": rng.normal(2 * true_x, 2)})
    text, config = initial("line.csv", "line")
    assert config["noise"] == {"distribution": "normal(sigma)", "x_error": {"x": "dx"}}
    assert_recovers(text, slope=2)


def test_powers_in_other_spellings_become_no_parameters():
    assert "write t^2" in mcfit("init", "decay.csv", "y = a + b * t + c * t²").stderr
    assert "Write exp(x) for e^x" in mcfit("init", "decay.csv", "y = A * e^(-t / tau)").stderr
    assert "e" in initial("decay.csv", "y = e^2 * exp(-t / tau)")[1]["priors"]


def test_a_prefactor_that_would_overflow_is_refused_with_the_remedy():
    write_table("decay.csv", {"t": 20_000 + TIMES, "y": decay()})
    assert "(t - min(t))" in mcfit("init", "decay.csv", DECAY).stderr


def test_a_header_is_only_ever_a_name():
    Path("other.py").write_text("open('ran', 'w')\ndef f(*_): return 0.0\n")
    write_table("decay.csv", {"t": TIMES, "y`+other.py:f(1)+`y": decay()})
    assert_recovers(initial("decay.csv", "exponential_decay")[0], tau=20)
    assert not Path("ran").exists()


@pytest.mark.parametrize("seed", range(2))
def test_no_peak_is_made_of_noise(seed):
    write_table("noise.csv", {"x": TIMES, "y": np.random.default_rng(seed).normal(size=80)})
    low, high = bounds(initial("noise.csv", "gaussian")[1]["priors"]["height"])
    assert -1000 < low <= 0 <= high < 1000


def test_extra_scatter_whose_best_fit_is_zero_gets_an_upper_limit():
    write_table("decay.csv", {"t": TIMES, "y": decay(), "dy": [0.08] * 80})
    text, config = initial("decay.csv", DECAY, "--noise", "normal(sqrt(dy^2 + (f * model)^2 + s^2))")
    low, high = bounds(config["priors"]["s"])
    assert low == 0
    assert 3 * summary_of(text)["parameters"]["s"]["upper"] < high < 10


def test_no_counts_at_all_leave_room_for_an_upper_limit():
    write_table("none.csv", {"x": TIMES, "y": [0] * 80})
    low, high = bounds(initial("none.csv", "y = rate", "--noise", "poisson")[1]["priors"]["rate"])
    assert low <= 0
    assert np.exp(-80 * high) < 1e-4


def test_several_responses_share_parameters_and_keep_their_own_noise():
    product = noisy(1e-6 * (1 - np.exp(-TIMES / 20)), sd=2e-8)
    write_table("decay.csv", {"t": TIMES, "y": decay(), "y_err": [0.05] * 80, "p": product})
    text, config = initial("decay.csv", DECAY, "p = B * (1 - exp(-t / tau))")
    assert config["noise"] == ["normal(y_err)", "normal(sigma_p)"]
    assert_recovers(text, A=3, B=1e-6, tau=20, sigma_p=2e-8)


def test_the_constants_of_a_differential_equation_get_priors():
    text, config = initial("decay.csv", "y = N", "--set", "odes.dN/dt=-k * N", "--set", "initial.N=N0")
    assert bounds(config["priors"]["k"])[0] == 0
    assert_recovers(text, k=1 / 20, N0=3)


def test_an_oscillator_gets_its_slowest_alias():
    t = np.arange(0, 12, 0.4)
    data = {"t": t, "y": np.random.default_rng(0).normal(np.cos(2.3 * t), 0.05)}
    priors = api.init(data, ["dx/dt = v", "dv/dt = -w^2 * x", "v(0) = 0", "y = x"], jobs=1)["priors"]
    low, high = bounds(priors["w"])
    assert low < 2.3 < high < np.pi / 0.4


def test_a_differential_equation_over_years_starts_at_the_first():
    years = np.arange(1990.0, 2010)
    data = {"year": years, "y": np.random.default_rng(0).normal(50 * np.exp(0.1 * (years - 1990)), 2)}
    config = api.init(data, ["dN/dyear = r * N", "y = N"], jobs=1)
    low, high = bounds(config["priors"]["N0"])
    assert (config["initial"]["year"], low < 50 < high < 500) == ("min(year)", True)


def test_a_complex_law_is_fitted_with_positive_constants():
    hertz = np.geomspace(0.1, 1e5, 25)
    exact = 18 + 1 / (1 / 240 + 2.5e-5 * (2j * np.pi * hertz) ** 0.86)
    write_table("cell.csv", {"f": hertz, "re": noisy(exact.real, sd=1), "im": noisy(exact.imag, sd=1)})
    text, _ = initial("cell.csv", "re + 1j * im = R0 + 1 / (1 / R1 + Q * (2j * pi * f)^n)")
    assert_recovers(text, R0=18, R1=240, Q=2.5e-5, n=0.86)


def test_a_coefficient_whose_best_fit_is_all_but_zero_gets_both_signs():
    x = np.linspace(-1, 1, 9)
    write_table("level.csv", {"x": x, "y": 5 + np.cos(9 * x) + 1e-4 * x})
    low, high = bounds(initial("level.csv", "line")[1]["priors"]["slope"])
    assert low < -1 < 1 < high


def test_an_alias_is_not_preferred_for_its_smaller_phase():
    x = np.linspace(0, 0.01, 40)
    write_table("wave.csv", {"x": x, "y": noisy(2 * np.sin(2 * np.pi * 1500 * x - 2.5), sd=0.5)})
    low, high = bounds(initial("wave.csv", "sine")[1]["priors"]["frequency"])
    assert low < 1500 < high < 2400
