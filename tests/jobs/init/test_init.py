import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.support.command_line import TIMES, decay, mcfit, noisy, shell, write_table

pytestmark = pytest.mark.usefixtures("decay_project")

DECAY = "y = A * exp(-t / tau)"


def initial(*arguments):
    """Return the config's text, and what any YAML reader makes of it."""
    result = mcfit("init", *arguments)
    assert result.exit_code == 0, result.stderr
    return result.stdout, yaml.safe_load(result.stdout)


def assert_recovers(text, **truths):
    result = mcfit("run", "-", "--no-plots", "--seed", 1, "--format", "json", input=text)
    assert result.exit_code == 0, result.output
    summary = json.loads(result.stdout)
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
