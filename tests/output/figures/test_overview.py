import numpy as np
import pytest

from mcfit.jobs.batch.table import CurveResult, GroupTable
from mcfit.output.figures.overview import Overview

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def overview(labels, groups=None):
    found = Overview(["k"], {}, 0.95, group="dose" if groups else None)
    for value, label in enumerate(labels, 1):
        estimate = {"lower": value - 0.5, "median": value, "upper": value + 0.5}
        found.add(label, "ok", {"k": estimate}, None, groups[value - 1] if groups else "")
    parameter, fits = found.page().figure.axes
    return parameter, {text.get_text().partition(":")[0]: text.get_position() for text in fits.texts}


def test_wells_are_laid_out_as_their_plate():
    _, places = overview(["C07", "B2", "B7", "C2", "D3"])
    assert places["B7"][0] == places["C07"][0] > places["D3"][0] > places["B2"][0] == places["C2"][0]
    assert places["B7"][1] == places["B2"][1] > places["C2"][1] > places["D3"][1]


def test_groups_arrange_the_parameters_and_the_fits():
    parameter, places = overview(list("pqrs"), ["10", "2", "10", "2"])
    assert [label.get_text() for label in parameter.get_xticklabels()] == ["2", "10"]
    assert [segment[0, 1] for segment in parameter.collections[-1].get_segments()] == [3, 2]
    assert places["q"][1] == places["s"][1] > places["p"][1] == places["r"][1]


def test_a_groups_mean_and_spread_are_of_its_curves_that_converged():
    table = GroupTable("dose", ["k"])
    for dose, status, k in [("a", "ok", 1), ("b", "ok", 5), ("a", "ok", 3), ("a", "not_converged", 99)]:
        table.add(CurveResult("", status, {"k": {"median": k}}, {"dose": dose}, []))
    expected = {
        "curves": [2, 1],
        "left_out": [1, 0],
        "k_mean": [2, 5],
        "k_sd": [2**0.5, np.nan],
        "k_se": [1, np.nan],
    }
    np.testing.assert_equal(table.columns(), {"dose": ["a", "b"], **expected})
