"""Each move must leave the posterior as it is, however poor the mixture that guides it."""

import numpy as np
import pytest

from mcfit.inference.mixture import Mixture
from mcfit.inference.search.landscape import landscape_of
from mcfit.inference.search.search import search
from mcfit.inference.tuning import moves
from mcfit.inference.tuning.chart import Chart, Choice
from mcfit.target import Plan
from tests.support.hand_written import Gaussians

pytestmark = pytest.mark.usefixtures("infinities_allowed")

SIZE, COUNT = 10, 20_000
TARGET = Gaussians([0.7, 0.3], [[0.5] * SIZE, [-0.5] * SIZE], [0.9, 0.7])
# Its weights, widths and tails are all wrong, and differ between its components.
GUIDE = Mixture(
    np.array([0.4, 0.6]),
    TARGET.centres,
    np.array([0.9, 1.6])[:, None, None] * np.eye(SIZE),
    np.array([3.0, 40]),
    np.arange(0),
)


def exact_draws(rng, count):
    labels = rng.choice(2, count, p=TARGET.weights)
    return TARGET.centres[labels] + TARGET.sds[labels, None] * rng.standard_normal((count, SIZE))


def of_one_kind(kind):
    def move(chart, current, rng):
        return moves.moved(chart, GUIDE, exact_draws(rng, 500), current, tuple(np.eye(4)[kind]), rng)

    return move


MOVES = {name: of_one_kind(kind) for kind, name in enumerate(["step", "jump", "difference", "anywhere"])}
MOVES["redraw"] = lambda chart, current, rng: moves.redrawn(chart, GUIDE, current, rng)


@pytest.mark.parametrize("name", MOVES)
def test_exact_draws_stay_exact(name, rng):
    landscape = landscape_of(TARGET)
    chart = Chart(landscape, search(landscape, Plan().start, rng), Choice())
    current = first = chart.coordinates.evaluate(exact_draws(rng, COUNT))
    for _ in range(6):
        current, _ = MOVES[name](chart, current, rng)
    assert (current.points != first.points).any(axis=1).mean() > 0.3
    squares = TARGET.weights @ (TARGET.centres[:, 0] ** 2 + TARGET.sds**2)
    for power, exact in (1, TARGET.weights @ TARGET.centres[:, 0]), (2, squares):
        values = (current.points**power).mean(axis=1)
        assert values.mean() == pytest.approx(exact, abs=4.5 * values.std() / np.sqrt(COUNT))
