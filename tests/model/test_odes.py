"""Configs with differential equations: trajectories, events from rows, their errors, and every command."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

import mcfit
from mcfit.limits import MAX_ODE_STATES
from mcfit.odes import operator
from mcfit.posterior.accuracy import blow_up_alarm
from tests.support.built_models import fitted, flat, loaded, posterior, refusal
from tests.support.command_line import mcfit as command
from tests.support.command_line import noisy, write_table

NAN = np.nan
T = np.array([3, 0.5, 1, 1, 0, 2])
PLAIN = {"t": T, "y": np.ones(6), "flask": list("ababab"), "heat": [1, 2, 1, 2, 2, 1]}
DECAY = {"odes": {"dC/dt": "-k * C"}, "initial": {"C": 5}, "model": "y = C", "priors": flat("k sigma")}
DOSES = {
    "id": list("aaaaabbbc"),
    "t": [0, 1, 2, 2, 3, 1, 1.5, 4, 2],
    "amt": [10, NAN, 0, 20, NAN, 7, 0, 0, NAN],
    "y": [NAN, 1, 1, NAN, 1, 1, 1, 1, 1],
}
DOSE = {"when": "amt > 0", "add": {"C": "amt"}, "by": "id"}
DOSED = DECAY | {"initial": {"C": 0}, "events": [DOSE]}
E = np.exp(-1)
AFTER_DOSES = np.array([10 * E, 10 * E**2, 10 * E**3 + 20 * E, 0, 7 * E**0.5, 7 * E**3, 0])


def curve(columns, config, *point, **changes):
    return fitted(loaded(columns, **config | changes).model, *point)


@pytest.fixture
def solves(monkeypatch):
    """The number of trajectories in each solve."""
    counts, solve = [], operator.solve_states
    monkeypatch.setattr(
        operator, "solve_states", lambda *given: counts.append(len(given[2])) or solve(*given)
    )
    return counts


def test_times_may_repeat_and_come_in_any_order():
    assert_allclose(curve(PLAIN, DECAY, 0.7, 1), 5 * np.exp(-0.7 * T))


def test_rows_share_a_trajectory_if_their_groups_and_columns_agree(solves):
    priors = {"k[flask]": "flat", "sigma": "flat"}
    found = curve(PLAIN, DECAY, 0.2, 0.3, 1, odes={"dC/dt": "-k * heat * C^2"}, priors=priors)
    assert_allclose(found, 1 / (0.2 + np.tile([0.2, 0.3], 3) * PLAIN["heat"] * T), rtol=1e-4)
    assert solves[-1] == 4


def test_trajectories_of_very_unequal_sizes():
    t, flask = np.linspace(0, 1, 120), np.minimum(np.arange(120), 40)
    columns = {"t": t, "y": t, "heat": flask}
    assert_allclose(
        curve(columns, DECAY, 0.1, 1, odes={"dC/dt": "-k * heat * C"}), 5 * np.exp(-0.1 * flask * t)
    )


def test_states_at_other_times_and_several_responses_share_one_solve(solves):
    odes, columns = {"dC/dt": "-k * C", "dD/dt": "k * C"}, PLAIN | {"z": [1, NAN, 1, 1, 1, 1]}
    model = ["y = C(t + 1) - C", "z = D"]
    target = posterior(columns, **DECAY | {"odes": odes, "initial": {"C": 5, "D": "C / 5"}, "model": model})
    solves.clear()
    found = target(np.array([[1.0, 1], [2, 1]]))[0]
    residuals = np.append(5 * np.exp(-T) * (E - 1), np.delete(6 - 5 * np.exp(-T), 1)) - 1
    assert found == pytest.approx(-0.5 * residuals @ residuals - 5.5 * np.log(2 * np.pi))
    assert solves == [2]


def test_the_time_need_be_no_column_if_no_row_has_one():
    found = curve(
        {"heat": [1, 2], "y": [1, 1]}, DECAY, 1, 1, odes={"dC/dt": "-k * heat * C * t"}, model="y = C(2)"
    )
    assert_allclose(found, 5 * np.exp([-2, -4]), rtol=1e-4)


def test_the_start_is_the_same_for_responses_that_lack_different_rows():
    columns = {"Time (h)": [10, 11, 12], "y": [NAN, 1, 1], "z": [1, 1, 1]}
    config = {"odes": {"dC/d`Time (h)`": "-k * C"}, "initial": {"C": 5, "Time (h)": "min(`Time (h)`)"}}
    assert_allclose(curve(columns, DECAY | config, 1, 1, model=["y = C", "z = C"]), [5 * E, 5 * E**2])


def test_before_a_fitted_shift_a_state_has_its_initial_value():
    found = curve(PLAIN, DECAY, 1, 1, 0.8, model="y = C(t - lag)", priors=flat("k sigma lag"))
    assert_allclose(found, 5 * np.exp(-np.maximum(T - 0.8, 0)))


def test_each_subject_gets_its_own_doses():
    model, (reading,) = loaded(DOSES, **DOSED)
    assert_allclose(fitted(model, 1, 1), AFTER_DOSES)
    assert (reading.skipped.size, reading.only_events) == (0, 2)


def test_a_grouped_parameter_tells_subjects_apart_too():
    config = DOSED | {"events": [DOSE | {"by": None}], "model": "y = gain * C"}
    found = curve(DOSES, config, 1, 1, 1, 2, 3, priors=flat("k sigma gain[id]"))
    assert_allclose(found, AFTER_DOSES * [1, 1, 1, 2, 2, 2, 3])


def test_an_empty_cell_makes_a_condition_false():
    assert_allclose(curve(DOSES, DOSED, 1, 1, events=[DOSE | {"when": "amt != 0"}]), AFTER_DOSES)


def test_a_dose_can_be_scaled_and_delayed():
    event = DOSE | {"add": {"C": "share * amt"}, "at": "t + lag"}
    found = curve(DOSES, DOSED, 1, 1, 0.5, 0.25, events=[event], priors=flat("k sigma share lag"))
    assert_allclose(found, AFTER_DOSES * 0.5 * np.exp(0.25))


def test_a_dataset_without_doses_takes_those_of_the_one_that_has_them():
    effects = {"id": list("ba"), "t": [2.0, 1.0], "z": [1.0, 1.0]}
    datasets = {"drug": {"data": DOSES, "model": "y = C"}, "effect": {"data": effects, "model": "z = C"}}
    config = {key: value for key, value in DOSED.items() if key != "model"}
    dataset = loaded(None, **config, datasets=datasets).model.datasets[1]
    assert_allclose(dataset.frame.evaluate([dataset.model], np.ones((1, 2)))[0][0], [7 * E, 10 * E])


def test_an_operator_can_be_in_a_rate():
    target = posterior(PLAIN, **DECAY | {"odes": {"dC/dt": "-solve(root / k == C, root, -1, 100)"}})
    for found, exact in zip(
        *(each.gradient(np.ones((1, 2))) for each in (target, posterior(PLAIN, **DECAY))), strict=True
    ):
        assert_allclose(found, exact, rtol=1e-4)


def test_an_operator_can_be_around_a_state():
    derived = {
        "area": "integral(C, t, 0, 2)",
        "half": "solve(model == 2.5, t, 0, 9)",
        "speed": "derivative(C(1), k)",
    }
    model = loaded(PLAIN, **DECAY | {"derived": derived}).model
    assert_allclose(model.derive(np.ones((1, 2)))[1][0], [5 * (1 - E**2), np.log(2), -5 * E], rtol=1e-4)


@pytest.mark.parametrize("integrand", ["C", "abs(C)"], ids=["as a state", "by quadrature"])
def test_an_area_and_a_peak_across_doses(integrand):
    derived = {"area[id]": f"integral({integrand}, t, 0.5, 4)", "peak[id]": "max_over(model, t, 0, 3)"}
    found = loaded(DOSES, **DOSED | {"derived": derived}).model.derive(np.ones((1, 2)))[1][0]
    areas = [10 * (E**0.5 - E**4) + 20 * (1 - E**2), 7 * (1 - E**3), 0]
    assert_allclose(found, [*areas, 20 + 10 * E**2, 7, 0], rtol=1e-6)


@pytest.mark.parametrize(("rate", "area"), [("-k * C", 2.5), ("-k * C / (1 + C)", 8.75), ("k - C", np.nan)])
def test_an_area_without_end(rate, area):
    changes = {"odes": {"dC/dt": rate}, "derived": {"area": "integral(C, t, 0, inf)"}}
    assert_allclose(loaded(PLAIN, **DECAY | changes).model.derive(np.full((1, 2), 2.0))[1], area, rtol=1e-4)


def test_a_table_in_a_rate_has_its_narrow_pulse():
    feed = {"x": [0, 2.4, 2.4001, 2.4002, 5], "y": [0, 0, 1e4, 0, 0]}
    found = curve(PLAIN, DECAY, 1, 1, odes={"dC/dt": "k * feed(t)"}, tables={"feed": feed})
    assert_allclose(found, 5 + (T > 2.5), rtol=1e-5)


@pytest.mark.parametrize(
    "changes",
    [
        {"model": "y = C(t - lag)"},
        {"events": [DOSE | {"at": "t + lag"}]},
        {"odes": {"dC/dt": "-k * C / (lag + C)"}},
        {"odes": {"dC/dt": "-k * where(C > 10 * lag, 2, 1) * C"}},  # by finite differences
        {"model": "y = integral(C, t, 0, t)", "events": [DOSE | {"at": "t + lag"}]},
        {"model": "y = derivative(C, t) * lag"},
    ],
)
def test_the_gradient_agrees_with_finite_differences(changes):
    config = DOSED | {"priors": {"k[id]": "uniform(0, 3)", "sigma": 3, "lag": "uniform(0, 1)"}} | changes
    target, point = posterior(DOSES, **config), np.array([0.9, 0.5, 1.1, 0.3])
    fine, moves = type(target)(target.model.with_runtime(refinement=2)), 1e-3 * np.eye(4)
    exact = (fine(point + moves) - fine(point - moves)) / 2e-3
    assert_allclose(target.gradient(point[None])[1][0], exact, atol=5e-3 * np.abs(exact).max())


MANY = {f"dC{at or ''}/dt": "-k" for at in range(MAX_ODE_STATES + 1)}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"initial": None}, 'odes.dC/dt: the state "C" has no initial value'),
        ({"initial": {"C": 1, "D": 0}}, 'initial.D: "D" is not a state'),
        ({"initial": {"C": "2 * C"}}, "initial.C: this initial value depends on itself"),
        ({"initial": {"C": 1, "t": 0.7}}, "data.csv, rows 2 and 5: t = 0 is before"),
        ({"model": "y = C(t - 1)"}, "rows 2 and 5: t = -1 is before"),
        ({"odes": {"dC/dt": "-k", "dD/dheat": "1"}}, 'odes.dD/dheat: "dD/dheat" has the time heat'),
        ({"odes": {"dC/dtime": "-k"}}, 'odes.dC/dtime: data.csv has no column "time"'),
        ({"odes": {"C'": "-k"}}, "as in dC/dt"),
        ({"odes": {"d2C/dt2": "-k"}}, '"dC/dt: speed" and "dspeed/dt: ..."'),
        ({"odes": {"dC/dt": "-k * C(t - 1)"}}, "odes.dC/dt: C(...) is a state at another time"),
        ({"odes": {"dC/dt": "-k * D"}}, 'odes.dC/dt: the formula uses "D"'),
        ({"odes": MANY}, f"the limit is {MAX_ODE_STATES}"),
        ({"odes": {"dk/dt": "1"}, "initial": {"k": 0}}, '"k" is both a parameter and a state'),
        ({"odes": {"dy/dt": "k"}, "initial": {"y": 0}, "model": "t = y"}, '"y" is both a state and a column'),
        ({"odes": None}, '"initial" goes with differential equations'),
        ({"model": "y = k * t"}, "no formula uses a state"),
        ({"events": [{"at": 1, "add": {"gut": 1}}]}, 'add.gut: "gut" is not a state'),
        ({"events": [{"add": {"C": 1}}]}, "an event needs its time"),
        ({"events": [{"at": 1}]}, 'an event needs "add" or "set"'),
        ({"events": [{"at": -1, "add": {"C": 1}}]}, "at: t = -1 is before"),
        ({"events": [{"at": "C", "add": {"C": 1}}]}, "at: this time cannot depend on a state"),
        ({"events": [{"when": "C > 1", "set": {"C": 1}}]}, '"when" picks rows before the fit'),
        ({"events": [{"when": "heat > 9", "set": {"C": 1}}]}, 'no row of data.csv meets "when"'),
        ({"events": [{"when": "amt > 0", "set": {"C": 1}}]}, 'when: the formula uses "amt"'),
    ],
)
def test_a_mistake_is_named_with_its_place(changes, words):
    assert words in refusal(PLAIN, **DECAY | changes)


@pytest.mark.parametrize(
    ("columns", "event", "words"),
    [
        ({}, {"by": None}, ["row 6: t runs backwards, from 3 to 1", '"by: id"']),
        ({"t": [0, 1, 2, 2, 2, 2, 3, 4, 5]}, {"by": None}, ["rows 4 and 6", "twice at t = 2", '"by: id"']),
        ({"t": [-1, 1, 2, 2, 3, 1, 1.5, 4, 2]}, {}, ["row 1: t = -1 is before"]),
        ({"t": [NAN, 1, 2, 2, 3, 1, 1.5, 4, 2]}, {}, ['row 1: column "t" is empty']),
        ({"id": ["a", "", "", "", "", "b", "", "", "c"]}, {}, ['column "id" is empty']),
        ({}, {"when": "t == 3"}, ['row 5: the event at fit.yaml, events.1 needs a value from "amt"']),
    ],
)
def test_a_mistake_in_the_rows_of_doses_is_named(columns, event, words):
    message = refusal(DOSES | columns, **DOSED | {"events": [DOSE | event]})
    assert all(part in message for part in words), message


@pytest.mark.parametrize(("limit", "is_cut"), [(0.3, True), (0.5, False)])
def test_an_alarm_if_the_posterior_has_mass_where_a_solve_blows_up(limit, is_cut):
    """D has no part in the fit, and blows up by the last row once k passes the limit."""
    odes = {"dC/dt": "-k * C", "dD/dt": f"k / {3 * limit} * D^2"}
    columns = {"t": T, "y": 5 * np.exp(-0.3 * T)}
    changes = {"odes": odes, "initial": {"C": 5, "D": 1}, "priors": {"k": "uniform(0, 1)", "sigma": 0.2}}
    chain = mcfit.run(DECAY | changes | {"ess": 400}, data=columns, seed=1)
    assert chain.summary()["converged"] != is_cut
    assert ("cannot be solved where the posterior has mass" in str(chain).replace("\n  ", " ")) == is_cut


def test_no_alarm_where_the_data_keep_the_posterior_from_a_pole():
    changes = {"odes": {"dC/dt": "k * C^2"}, "initial": {"C": 1}, "noise": "lognormal(1)"}
    columns = {"t": T, "y": 1 / (1 - 0.3 * T)}
    target = posterior(columns, **DECAY | changes | {"priors": {"k": "uniform(0, 1)"}})
    grid = np.linspace(0, 1 / 3, 2000)[:-1, None]
    weights = np.exp(target(grid))
    draws = np.random.default_rng(0).choice(grid, 4000, p=weights / weights.sum())
    assert blow_up_alarm(target, draws[None]) == ""


CONFIG = """\
data: doses.csv
odes:
  dC/dt: -k * C
initial: {C: 0}
events:
  - when: amt > 0
    by: id
    add: {C: amt}
model: y = C
noise: normal(0.01)
priors:
  k: uniform(0, 3)
ess: 400
seed: 1
"""


def rows_of(*arguments):
    result = command(*arguments)
    assert result.exit_code == 0, result.output
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y = np.array(DOSES["y"])
    y[~np.isnan(y)] = AFTER_DOSES
    write_table("doses.csv", DOSES | {"y": y})
    Path("fit.yaml").write_text(CONFIG)


@pytest.mark.usefixtures("project")
def test_a_chain_keeps_the_doses_for_forecasts():
    assert command("run", "fit.yaml", "--no-plots").exit_code == 0
    assert command("run", "fit.yaml", "--no-plots", "--resume", "--set", "ess=2000").exit_code == 0
    Path("doses.csv").unlink()
    found = {row["id"]: float(row["median"]) for row in rows_of("predict", "chain.npz", "--at", "t=5")}
    assert found == pytest.approx({"a": 10 * E**5 + 20 * E**3, "b": 7 * E**4, "c": 0}, rel=0.01)
    assert "t = -1 is before" in command("predict", "chain.npz", "--at", "t=-1").output

    write_table("regimen.csv", {"id": ["new"] * 3, "t": [0, 1, 2], "amt": [100, 50, 0]})
    found = [float(row["median"]) for row in rows_of("predict", "chain.npz", "--data", "regimen.csv")]
    assert found == pytest.approx([0, 100 * E, 100 * E**2 + 50 * E], rel=0.01)
    write_table("stranger.csv", {"id": ["new"], "t": [1]})
    assert "list no events for id = new" in command("predict", "chain.npz", "--data", "stranger.csv").output


@pytest.mark.usefixtures("project")
def test_simulated_data_keep_their_doses_and_give_back_the_truth():
    assert command("simulate", "fit.yaml", "--value", "k=0.4", "-o", "made.csv").exit_code == 0
    best = json.loads(command("optimize", "fit.yaml", "--data", "made.csv", "--format", "json").stdout)
    assert best["parameters"]["k"]["value"] == pytest.approx(0.4, abs=4 * best["parameters"]["k"]["stderr"])


@pytest.mark.usefixtures("project")
def test_a_batch_gives_each_curve_its_own_doses():
    rows = rows_of(
        "batch", "fit.yaml", "--by", "id", "--set", "data.where=id != 'c'", "--format", "csv", "-j", 1
    )
    assert [float(row["k_mean"]) for row in rows] == pytest.approx([1, 1], rel=0.01)


@pytest.mark.usefixtures("project")
def test_init_takes_the_equations():
    t = np.arange(10.0, 20)
    write_table("pair.csv", {"t": t, "y": noisy(4 - 4 * np.exp(3 - 0.3 * t), 0.02)})
    result = command("init", "pair.csv", "dA/dt = -k * A", "dB/dt = k * A", "B(10) = 0", "y = B")
    config = yaml.safe_load(result.stdout)
    assert {name: str(value) for name, value in config["initial"].items()} == {"A": "A0", "B": "0", "t": "10"}
    best = mcfit.optimize(config)["parameters"]
    assert [best[name]["value"] for name in ("k", "A0")] == pytest.approx([0.3, 4], rel=0.03)
