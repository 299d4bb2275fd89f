import csv
import io
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from mcfit import load
from tests.support.command_line import CONFIG, TIMES, decay, mcfit, noisy, shell, write_table

pytestmark = pytest.mark.usefixtures("decay_project")

PYTHON_MODEL = """\
import pathlib
import numpy as np

pathlib.Path("ran").touch()


def decay(t, A, tau):
    return A * np.exp(-t / tau)


def running(t, A, tau):
    return A * np.exp(-(t - t[0]) / tau)
"""


def fit(*arguments, input=None):
    result = mcfit("run", "fit.yaml", "--no-plots", "--seed", 1, "--format", "json", *arguments, input=input)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def columns(result):
    assert result.exit_code == 0, result.output
    header, *rows = csv.reader(io.StringIO(result.stdout))
    return dict(zip(header, np.array(rows, dtype=float).T, strict=True))


@pytest.mark.parametrize("model", ["y = A * exp(-t / tau)", "log(y) = log(A) - t / tau"])
def test_a_fit_recovers_what_was_simulated(model):
    Path("decay.csv").unlink()
    truth = {"A": 3, "tau": 20, "sigma": 0.05}
    values = [f"--value={name}={value}" for name, value in truth.items()]
    made = mcfit("simulate", "fit.yaml", "--at", "t=0:100:200", *values, "--seed", 1, f"--set=model={model}")
    found = fit("--data", "-", f"--set=model={model}", input=made.stdout)["parameters"]
    for name, value in truth.items():
        assert abs(found[name]["mean"] - value) < 4 * found[name]["sd"]


def test_simulate_reports_its_draws_and_spares_the_data_file():
    made = mcfit("simulate", "fit.yaml", "--value", "sigma=1e-9")
    drawn = dict(line.strip().split("=") for line in made.stderr.splitlines()[1:])
    np.testing.assert_allclose(
        columns(made)["y"], float(drawn["A"]) * np.exp(-TIMES / float(drawn["tau"])), atol=1e-8
    )
    seed = made.stderr.split()[1].rstrip(".")
    assert mcfit("simulate", "fit.yaml", "--value", "sigma=1e-9", "--seed", seed).stdout == made.stdout
    assert mcfit("simulate", "fit.yaml", "-o", "decay.csv").exit_code == 2


def test_predict_and_plot():
    fit()
    chain = load("chain.npz")
    at_rows = mcfit("predict", "-", input=Path("chain.npz").read_bytes())
    np.testing.assert_allclose(columns(at_rows)["residual"], decay() - columns(at_rows)["median"])
    assert mcfit("predict", "chain.npz", "--data", "decay.csv").stdout == at_rows.stdout
    start = columns(mcfit("predict", "chain.npz", "--data", "-", input="T\n0\n1\n"))
    assert start["mean"][0] == pytest.approx(chain["A"].mean(), abs=4 * chain["A"].std() / np.sqrt(2000))
    assert columns(mcfit("predict", "chain.npz", "--at", "t=0:200:5"))["t"].tolist() == [0, 50, 100, 150, 200]
    drawn = mcfit("plot", "chain.npz", "--kind", "fit,corner", "--parameters", "A,tau", "--format", "svg")
    assert [Path(line) for line in drawn.stdout.split()] == sorted(Path("chain_plots").glob("[!.]*"))
    assert 'Did you mean "corner"' in mcfit("plot", "chain.npz", "--kind", "coner").stderr
    script = "from mcfit.jobs import predict as p; import mcfit, sys; p.predict(mcfit.load('chain.npz'))"
    assert shell(f'"{sys.executable}" -c "{script}; sys.exit(\'scipy\' in sys.modules)"').returncode == 0


def test_each_dataset_has_its_own_curve_and_figure():
    write_table("half.csv", {"t": TIMES, "v": decay(seed=1) / 2})
    datasets = (
        "datasets:\n  whole: {data: decay.csv, model: y = A * exp(-t / tau)}\n"
        "  a/half: {data: half.csv, model: v = A / 2 * exp(-t / tau)}\n"
    )
    Path("fit.yaml").write_text(datasets + CONFIG.split("\n", 2)[2])
    fit()
    assert "--dataset" in mcfit("predict", "chain.npz").stderr
    whole, half = (columns(mcfit("predict", "chain.npz", "--dataset", name)) for name in ("whole", "a/half"))
    np.testing.assert_allclose(whole["mean"], 2 * half["mean"])
    assert len(mcfit("plot", "chain.npz", "--kind", "fit").stdout.split()) == 2
    assert len(list(Path("chain_plots").glob("[!.]*"))) == 2


def test_bayes_factor_of_conjugate_models():
    x = np.linspace(-1, 1, 30)
    y = 0.6 * x + np.random.default_rng(0).normal(size=30)
    write_table("decay.csv", {"x": x, "y": y})
    start = "data: decay.csv\nnoise: normal(1)\npriors:\n  a: normal(0, 2)\n"
    for name, rest in {"level": "model: y = a", "line": "  b: normal(0, 3)\nmodel: y = a + b * x"}.items():
        Path("fit.yaml").write_text(start + rest)
        fit("-o", f"{name}.npz")
    result = mcfit("compare", "level.npz", "line.npz", "--prior", "0.9,0.1", "--format", "json")
    level, line = json.loads(result.stdout)["models"]
    exact = [
        stats.multivariate_normal(cov=np.eye(30) + 4 + sd**2 * np.outer(x, x)).logpdf(y) for sd in (0, 3)
    ]
    error = max(level["log_bayes_factor_error"], line["log_bayes_factor_error"])
    assert np.log(line["probability"] / level["probability"]) == pytest.approx(
        exact[1] - exact[0] - np.log(9), abs=4 * error + 1e-6
    )
    for format in ("table", "csv", "markdown", "latex"):
        result = mcfit("compare", "level.npz", "line.npz", "--format", format)
        assert "line.npz" in result.stdout
        assert "priors' widths" in result.output


@pytest.mark.parametrize("function", ["decay", "running"])
def test_a_chain_never_runs_the_python_file_that_it_names(function):
    Path("other.yaml").write_text(CONFIG)
    # A module is run once for each text, so each change makes any further run show.
    Path("models.py").write_text(f"{PYTHON_MODEL}# {function}")
    Path("fit.yaml").write_text(CONFIG.replace("A * exp(-t / tau)", f"models.py:{function}(t, A, tau)"))
    fit()
    Path("ran").unlink()
    Path("models.py").write_text(f"{PYTHON_MODEL}# {function}, changed")
    assert mcfit("plot", "chain.npz", "--kind", "fit").exit_code == 0
    assert mcfit("summarize", "chain.npz", "--expr", "tau > 20").exit_code == 0
    (scores,) = json.loads(mcfit("compare", "chain.npz", "--format", "json").stdout)["models"]
    assert 1 < scores["p_loo"] < 6
    assert "--config" in mcfit("predict", "chain.npz").stderr
    assert "does not name" in mcfit("predict", "chain.npz", "--config", "other.yaml").stderr
    assert not Path("ran").exists()

    found = columns(mcfit("predict", "chain.npz", "--config", "fit.yaml"))
    assert np.abs(found["standardised_residual"]).max() < 4
    assert Path("ran").exists()
    elsewhere = mcfit("predict", "chain.npz", "--config", "fit.yaml", "--at", "t=5")
    assert ("only at the fitted" in elsewhere.stderr) == (function == "running")


def test_an_expression_that_needs_python_gets_advice_that_works():
    Path("models.py").write_text(PYTHON_MODEL)
    Path("fit.yaml").write_text(f"{CONFIG}derived:\n  late: models.py:decay(50, A, tau)\n")
    late = fit()["derived"]["late"]["mean"]
    result = mcfit("summarize", "chain.npz", "--expr", "twice=2 * late")
    assert result.exit_code == 2
    assert "models.py:decay" in result.stderr and "--resume" in result.stderr
    assert "--config" not in result.stderr
    resumed = fit("--resume", "--set", "derived.twice=2 * late")
    assert resumed["derived"]["twice"]["mean"] == pytest.approx(2 * late)


@pytest.mark.parametrize("settings", ["", "sampler: importance\n", "constraints: [A < tau]\n"])
def test_a_python_model_may_be_edited_only_if_its_values_stay(settings):
    Path("models.py").write_text(PYTHON_MODEL)
    Path("fit.yaml").write_text(CONFIG.replace("A * exp(-t / tau)", "models.py:decay(t, A, tau)") + settings)
    fit()
    predict = ("predict", "chain.npz", "--config", "fit.yaml")
    before = columns(mcfit(*predict))["median"]
    Path("models.py").write_text(f"{PYTHON_MODEL}# a comment")
    np.testing.assert_array_equal(columns(mcfit(*predict))["median"], before)
    Path("models.py").write_text(PYTHON_MODEL.replace("-t / tau", "-t * tau"))
    result = mcfit(*predict)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "models.py:decay has changed since the fit" in result.stderr


def test_compare_says_which_model_a_prior_cuts_off():
    fit("-o", "wide.npz")
    fit("-o", "narrow.npz", "--set", "priors.tau=uniform(1, 18)")
    notes = json.loads(mcfit("compare", "wide.npz", "narrow.npz", "--format", "json").stdout)["notes"]
    (message,) = (note["message"] for note in notes if note["kind"] == "at_bound")
    assert message.startswith("narrow.npz piles up against the edge of the prior in tau.")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (
            ("plot", "chain.npz", "-o", "figure.pdf"),
            "-o names a folder, not a figure. Try -o figures --format pdf.",
        ),
        (("run", "chain.npz", "--resume"), "chain.npz is a chain. This command takes the config"),
        (("simulate", "chain.npz"), "chain.npz is a chain. This command takes the config"),
    ],
)
def test_the_wrong_kind_of_path_is_named(arguments, advice):
    fit()
    result = mcfit(*arguments)
    assert result.exit_code == 2
    assert advice in result.stderr


@pytest.mark.parametrize(
    ("formula", "is_wrong"), [("A * t * (dose - 1.5) / tau", False), ("A * dose + t / tau", True)]
)
def test_series_that_err_opposite_ways_get_a_note(formula, is_wrong):
    t, dose = np.tile(np.linspace(-1, 1, 20), 4), np.repeat(np.arange(4), 20)
    write_table("decay.csv", {"t": t, "dose": dose, "y": noisy(0.5 * t * (dose - 1.5))})
    kinds = [note["kind"] for note in fit("--set", f"model=y = {formula}")["notes"]]
    assert ("correlated_residuals" in kinds) == is_wrong
