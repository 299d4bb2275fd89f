"""The calls of `import mcfit` take and give Python values, and agree with the commands."""

import csv
import io
import json
import os
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from threadpoolctl import ThreadpoolController

import mcfit
from tests.support import command_line
from tests.support.command_line import TIMES, decay, write_table

pytestmark = pytest.mark.usefixtures("decay_project")

COLUMNS = {"t": TIMES, "y": decay()}
PRIORS = {"A": "uniform(0, 10)", "tau": "uniform(1, 100)", "sigma": "loguniform(0.001, 1)"}
CONFIG = {"model": "y = A * exp(-t / tau)", "priors": PRIORS, "ess": 400, "seed": 1}
TWO_CURVES = {"well": np.repeat(["p", "q"], 80), "t": np.tile(TIMES, 2), "y": [*decay(10), *decay(30, 1)]}


def curve(t, A, tau, offset=0.0):
    return A * np.exp(-t / tau) + offset


WITH_FUNCTION = CONFIG | {"model": curve, "response": "y"}


def printed(*arguments):
    return command_line.mcfit(*arguments).stdout


@pytest.fixture(scope="module")
def chain():
    return mcfit.run(CONFIG, COLUMNS)


@pytest.fixture(scope="module")
def of_function():
    return mcfit.run(WITH_FUNCTION, COLUMNS, jobs=1)


@pytest.mark.parametrize(
    ("keys", "data"),
    [
        ({}, "decay.csv"),
        ({}, pd.DataFrame(COLUMNS)),
        ({}, np.rec.fromarrays([TIMES, decay()], names="t,y")),
        ({"data": COLUMNS}, None),
        ({"data": {"columns": {"t": 1, "y": 2}}}, np.column_stack([TIMES, decay()])),
        ({"data": {"columns": {"t": "time (s)"}}}, pd.DataFrame({"time (s)": TIMES, "y": decay()})),
    ],
    ids=["path", "frame", "record array", "in the config", "array", "frame with data.columns"],
)
def test_data_in_any_form_give_the_same_draws(chain, keys, data):
    np.testing.assert_array_equal(mcfit.run(CONFIG | keys, data).draws, chain.draws)


def test_datasets_and_a_covariance_can_be_in_memory():
    covariance = 0.5 ** np.abs(np.subtract.outer(range(80), range(80)))
    first = {"data": pd.DataFrame(COLUMNS), "model": lambda t, a: a * t, "noise": {"covariance": covariance}}
    second = {"data": {"x": [1.0], "z": [2.0]}, "model": lambda x, b: b * x, "noise": "normal(1)"}
    best = mcfit.optimize({"datasets": {"one": first, "two": second}, "priors": {"a": "flat", "b": "flat"}})
    weighted = np.linalg.solve(covariance, TIMES)
    values = [best["parameters"][name]["value"] for name in "ab"]
    assert values == pytest.approx([weighted @ decay() / (weighted @ TIMES), 2], rel=1e-4)


def test_a_chain_can_be_extended(chain):
    longer = mcfit.run(CONFIG | {"ess": 9000}, COLUMNS, resume=chain)
    assert longer.draws.size > chain.draws.size
    np.testing.assert_array_equal(longer.draws[:, : chain.draws.shape[1]], chain.draws)


def test_a_function_gives_the_posterior_of_its_formula(chain, of_function):
    mine, theirs = (each.summary()["parameters"]["tau"] for each in (of_function, chain))
    assert abs(mine["mean"] - theirs["mean"]) < 4 * np.hypot(mine["mcse_mean"], theirs["mcse_mean"])
    assert list(of_function) == list(dict(of_function)) == ["A", "tau", "sigma"]


def test_a_saved_function_is_only_a_name_until_its_config_is_given(of_function):
    of_function.save("chain.npz")
    assert command_line.mcfit("plot", "chain.npz", "--kind", "fit").exit_code == 0
    with pytest.raises(mcfit.InputError, match=r"never runs code.*mcfit\.load\(path, config\)"):
        mcfit.load("chain.npz").to_arviz()
    assert "log_likelihood" in mcfit.load("chain.npz", WITH_FUNCTION).to_arviz()
    changed = partial(curve, offset=1.0)
    changed.__name__ = "curve"
    with pytest.raises(mcfit.InputError, match="has changed since the fit"):
        mcfit.load("chain.npz", WITH_FUNCTION | {"model": changed}).to_arviz()


def test_a_failing_function_is_quoted_and_keeps_its_traceback():
    def broken(t, A, tau):
        raise ValueError("no such rate")

    with pytest.raises(mcfit.McfitError, match=r"ValueError: no such rate\nIt was called with A =") as caught:
        mcfit.run(CONFIG | {"model": broken}, COLUMNS)
    assert isinstance(caught.value.__cause__, ValueError)


@pytest.mark.parametrize("model", ["y = A * exp(-t / tau)", curve])
def test_init_gives_a_config_that_runs(model):
    config = mcfit.init(pd.DataFrame(COLUMNS), model, ess=400, jobs=1)
    assert (config["model"], list(config["priors"])) == (model, ["A", "tau", "sigma"])
    assert mcfit.run(config, seed=1, jobs=1)["tau"].mean() == pytest.approx(20, abs=1)


def test_optimize_and_check_give_what_their_commands_print():
    best = json.loads(printed("optimize", "fit.yaml", "--seed", 1, "--format", "json"))
    assert mcfit.optimize("fit.yaml", seed=1) == best
    assert mcfit.check("fit.yaml") == json.loads(printed("check", "fit.yaml", "--format", "json"))


def test_simulate_gives_what_its_command_prints():
    made = mcfit.simulate("fit.yaml", t=np.linspace(0, 9, 4), values={"tau": 20}, seed=1)
    text = printed("simulate", "fit.yaml", "--at", "t=0:9:4", "--value", "tau=20", "--seed", 1)
    assert made["y"].tolist() == [float(row["y"]) for row in csv.DictReader(io.StringIO(text))]
    assert (made.seed, list(made.drawn)) == (1, ["A", "sigma"])


def test_a_function_can_be_simulated():
    made = mcfit.simulate(WITH_FUNCTION, t=TIMES, values={"A": 3, "tau": 20, "sigma": 0.001})
    np.testing.assert_allclose(made["y"], curve(TIMES, 3, 20), atol=0.01)


def test_batch_gives_what_its_command_prints():
    write_table("decay.csv", TWO_CURVES)
    rows = json.loads(printed("batch", "fit.yaml", "--by", "well", "--seed", 1, "-j", 1, "--format", "json"))
    assert mcfit.batch("fit.yaml", pd.DataFrame(TWO_CURVES), by="well", seed=1, jobs=1) == rows


def test_a_batch_of_a_function_is_the_same_in_other_processes():
    config = WITH_FUNCTION | {"model": lambda t, A, tau: A * np.exp(-t / tau)}
    wide = {"t": TIMES, "p": decay(10), "q": decay(30)}
    rows = mcfit.batch(config, wide, each="*", jobs=1)
    assert [row["tau_mean"] for row in rows] == pytest.approx([10, 30], rel=0.05)
    assert mcfit.batch(config, wide, each="*", jobs=2) == rows


def test_a_function_that_cannot_travel_stays_here():
    lock = threading.Lock()
    config = WITH_FUNCTION | {"model": lambda t, A, tau: lock and A * np.exp(-t / tau)}
    assert mcfit.run(config, COLUMNS, jobs=2).summary()["converged"]
    with pytest.raises(mcfit.InputError, match="cannot be sent to other processes"):
        mcfit.batch(config, TWO_CURVES, by="well", jobs=2)


def test_compare_gives_what_its_command_prints(chain):
    other = mcfit.run(CONFIG | {"model": "y = A / (1 + t / tau)"}, COLUMNS)
    chain.save("a.npz"), other.save("b.npz")
    expected = json.loads(printed("compare", "a.npz", "b.npz", "--format", "json"))
    assert mcfit.compare({"a.npz": chain, "b.npz": other}) == mcfit.compare(["a.npz", "b.npz"]) == expected
    assert [row["model"] for row in mcfit.compare([chain, other])["models"]] == ["model 1", "model 2"]


def test_a_chain_prints_its_summary(chain):
    chain.save("chain.npz")
    assert f"{chain}\n" == printed("summarize", "chain.npz")
    assert chain.summary()["verdict"] in chain._repr_html_()
    assert '<td data-title="name">tau</td>' in chain._repr_html_()


def test_a_family_has_an_axis_of_groups():
    priors = {"A": "uniform(0, 10)", "tau[well]": "uniform(1, 100)"}
    grouped = mcfit.run(CONFIG | {"priors": priors, "derived": {"rate": "1 / tau"}}, TWO_CURVES)
    assert (grouped.groups("tau"), "tau" in grouped) == (["p", "q"], True)
    np.testing.assert_array_equal(grouped["tau"][:, :, 1], grouped["tau[q]"])
    np.testing.assert_allclose(grouped["rate"], 1 / grouped["tau"])
    with pytest.raises(KeyError, match='Did you mean "tau"'):
        grouped["tua"]


def columns_of(text):
    rows = list(csv.DictReader(io.StringIO(text)))
    return {name: [row[name] for row in rows] for name in rows[0]}


def test_predict_and_solve_give_what_their_command_prints(chain):
    chain.save("chain.npz")
    write_table("unknowns.csv", unknowns := {"y": [2.5, 1.5]})
    pairs = [
        (chain.predict(t=np.linspace(0, 9, 4), interval=0.5), ["--at", "t=0:9:4", "--interval", 0.5]),
        (chain.predict(pd.DataFrame(COLUMNS)), ["--data", "decay.csv"]),
        (chain.solve("t", unknowns), ["--data", "unknowns.csv", "--solve", "t"]),
    ]
    for found, options in pairs:
        expected = columns_of(printed("predict", "chain.npz", *options))
        assert list(found) == list(expected)
        for name in ("median", "lower", "upper"):
            assert found[name].tolist() == list(map(float, expected[name]))


def test_a_function_predicts_while_it_is_in_memory(of_function):
    assert of_function.predict(t=0)["median"] == pytest.approx([np.median(of_function["A"])], abs=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda chain: chain.predict(time=[1]), 'does not use "time"'),
        (lambda chain: chain.predict(t=[]), "one value, or a one-dimensional list"),
        (lambda chain: chain.predict(COLUMNS, t=[1]), "Give one of them"),
        (lambda chain: chain.solve("A", COLUMNS), '"A"'),
        (lambda chain: chain.plot("traces"), 'Did you mean "trace"'),
        (lambda chain: chain.groups("tau"), "has no groups"),
    ],
)
def test_a_chain_refuses_bad_input_and_names_no_flag(chain, call, message):
    with pytest.raises(mcfit.InputError, match=message) as caught:
        call(chain)
    assert "--" not in str(caught.value)


def test_a_figure_has_real_axes_and_shows_in_a_notebook(of_function):
    figure = of_function.plot(logy=True, labels={"y": "Signal"})
    assert (figure.axes[0].get_yscale(), figure.axes[0].get_ylabel()) == ("log", "Signal")
    assert figure._repr_png_().startswith(b"\x89PNG")
    own = Figure().add_subplot()
    assert of_function.plot("fit", own) is own.figure
    assert own.has_data()
    with pytest.raises(mcfit.InputError, match='unknown key "log_y"'):
        of_function.plot(log_y=True)


def test_to_pandas_has_a_row_for_each_draw(chain):
    frame = chain.to_pandas()
    assert list(frame) == ["chain", "iteration", "A", "tau", "sigma", "log_posterior"]
    np.testing.assert_array_equal(frame["tau"], chain["tau"].ravel())


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("route", ["to_arviz", "netcdf"])
def test_arviz_draws_its_posterior_predictive_plot(chain, route):
    import arviz
    import matplotlib.pyplot as plt

    chain.save("chain.npz")
    is_exported = route == "netcdf"
    tree = (
        arviz.from_netcdf(printed("export", "chain.npz", "-o", "fit.nc").strip())
        if is_exported
        else chain.to_arviz()
    )
    axes = arviz.plot_ppc(tree, num_pp_samples=5, random_seed=0)
    assert len(axes.lines) > 5
    plt.close("all")


def test_the_posterior_predictive_has_fresh_noise_in_each_row(chain):
    new = chain.to_arviz()["posterior_predictive"]["y"].values
    misses = (new - curve(TIMES, chain["A"][..., None], chain["tau"][..., None])) / chain["sigma"][..., None]
    error = misses.size**-0.5
    assert abs(misses.mean()) < 4 * error
    assert abs(misses.std() - 1) < 4 * error
    assert abs((misses[..., 1:] * misses[..., :-1]).mean()) < 4 * error


def test_a_notebook_gets_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    monkeypatch.setattr("mcfit.output.progress.DELAY_SECONDS", 0)
    mcfit.run(CONFIG, COLUMNS, progress=False)
    assert not capsys.readouterr().err
    mcfit.run(CONFIG, COLUMNS)
    assert "00:00" in capsys.readouterr().err


def test_the_package_is_typed():
    assert Path(mcfit.__file__).with_name("py.typed").exists()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mcfit.run(CONFIG, {"t": TIMES, "y": [1, 2]}), '"y" has 2 values but "t" has 80'),
        (lambda: mcfit.run(CONFIG, pd.DataFrame(COLUMNS)[:0]), "is empty"),
        (lambda: mcfit.batch(CONFIG, [COLUMNS, COLUMNS]), "go in one table"),
        (lambda: mcfit.run(CONFIG), "there is no data"),
        (lambda: mcfit.run(pd.DataFrame(COLUMNS), CONFIG), "must be a path or a dict, not a DataFrame"),
        (lambda: mcfit.run(CONFIG, COLUMNS, seed=-1), "must be a whole number"),
        (lambda: mcfit.run(CONFIG, COLUMNS, jobs=-1), "number of cores"),
        (lambda: mcfit.run(CONFIG | {"derived": {"r": len}}, COLUMNS), "cannot store a function"),
        (lambda: mcfit.run(CONFIG | {"response": "y"}, COLUMNS), "goes with a Python function"),
        (lambda: mcfit.run(WITH_FUNCTION | {"response": "z"}, COLUMNS), '"z"'),
        (lambda: mcfit.run(CONFIG | {"model": lambda t, *p: t}, COLUMNS), "must name its columns"),
        (lambda: mcfit.run(CONFIG | {"model": lambda t, k: t}, COLUMNS), '"k"'),
        (lambda: mcfit.simulate(CONFIG, t=np.ones((2, 2))), "one-dimensional"),
        (lambda: mcfit.simulate(CONFIG, COLUMNS, t=[1]), "both give the rows"),
        (lambda: mcfit.optimize(CONFIG, COLUMNS, method="newton"), "no method"),
        (lambda: mcfit.batch(CONFIG, COLUMNS), "give `by` a column"),
        (lambda: mcfit.compare([CONFIG, CONFIG]), "must be a Chain or a path"),
    ],
)
def test_bad_input_gets_a_clear_error_that_names_no_flag(call, message):
    with pytest.raises(mcfit.InputError, match=message) as caught:
        call()
    assert "--" not in str(caught.value)


def test_init_takes_differential_equations_as_the_command_does():
    config = mcfit.init(COLUMNS, ["dN/dt = -k * N", "y = N"], jobs=1)
    assert (config["odes"], config["initial"]) == ({"dN/dt": "-k * N"}, {"N": "N0"})
    assert config["priors"].keys() == {"k", "N0", "sigma"}


def test_a_column_of_labels_is_never_taken_for_the_response():
    data = {"well": ["p"] * len(TIMES), "t": TIMES, "a": decay()}  # the function's A hides the column a
    with pytest.raises(mcfit.InputError, match='predicts, with the key "response"'):
        mcfit.init(data, curve)


def test_a_figure_says_that_a_chain_lacks_the_columns_not_in_use(chain):
    with pytest.raises(mcfit.InputError, match="holds only the columns that its config uses"):
        chain.plot(group="well")


def test_no_chains_and_a_report_named_as_a_pdf_are_refused(chain):
    for call in (partial(mcfit.compare, []), partial(mcfit.report, [], "none.html")):
        with pytest.raises(mcfit.InputError, match="list of chains is empty"):
            call()
    with pytest.raises(mcfit.InputError, match="a report is an HTML file"):
        chain.report("fit.pdf")


def test_check_describes_a_table():
    config = {"model": "y = a * ramp(x)", "tables": {"ramp": {"x": [0, 1, 4], "y": [0, 2, 3]}}}
    described = mcfit.check(config | {"priors": {"a": "flat"}}, {"x": [1, 2, 3], "y": [2, 2, 3]})
    assert described["tables"] == {
        "ramp": "3 points, with x from 0 to 4 and y from 0 to 3; undefined beyond them"
    }


@pytest.mark.parametrize(("given", "threads"), [({}, 1), ({"OMP_NUM_THREADS": "2"}, 2)])
@pytest.mark.parametrize("call", [mcfit.run, mcfit.optimize])
def test_blas_has_one_thread_during_a_fit_unless_the_user_chooses(monkeypatch, call, given, threads):
    environment = {key: value for key, value in os.environ.items() if "NUM_THREADS" not in key} | given
    monkeypatch.setattr(os, "environ", environment)
    blas, seen = ThreadpoolController().select(user_api="blas"), set()

    def watching(t, A, tau):
        seen.update(library["num_threads"] for library in blas.info())
        return curve(t, A, tau)

    with blas.limit(limits=2):
        call(CONFIG | {"model": watching}, COLUMNS, jobs=1)
        assert {library["num_threads"] for library in blas.info()} == {2}
    assert seen == {threads}
