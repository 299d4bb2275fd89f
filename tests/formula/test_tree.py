"""Compiled trees, their derivatives and the structure claimed for them, against plain evaluation."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import special

from mcfit.formula.derivative import adjoints, derivatives
from mcfit.formula.functions import COMPLEX, FUNCTIONS, Function
from mcfit.formula.parser import expand
from mcfit.formula.rearrange import summed
from mcfit.formula.structure import interchangeable, linear_parameters
from mcfit.formula.tree import ZERO, Node, add_all, call, number
from mcfit.model.frame import Frame
from mcfit.tables.table import ArrayTable

X = np.array([0.31, 0.87, 1.43, 2.19])
FRAME = Frame(ArrayTable("data", {"x": X}))
PARAMETERS = [Node("parameter", index) for index in range(4)]
LEAVES = {"x": Node("column", "x"), **dict(zip("abcd", PARAMETERS, strict=True))}
POINTS = np.array([[0.71, 1.37, 0.43, 1.91], [1.23, 0.59, 1.77, 0.37], [-0.83, 1.13, -1.51, 0.67]])
PLAIN = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "unary -": np.negative,
    "exp": np.exp,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "hypot": np.hypot,
    "where": lambda a, b, c: np.where(a > 0.9, b, c),
}
quick = settings(derandomize=True, deadline=None, max_examples=150)


def _branches(parts):
    return (
        st.tuples(st.sampled_from(["+", "-", "*", "*", "/", "hypot"]), parts, parts)
        | st.tuples(st.sampled_from(["unary -", "exp", "sin", "cos", "tanh"]), parts)
        | st.tuples(st.just("^"), parts, st.sampled_from([-2.0, -1.0, 2.0, 3.0, 7.0]))
        | st.tuples(st.just("where"), parts, parts, parts)
    )


recipes = st.recursive(st.sampled_from([*"xxabcd", 0.0, 1.0, -1.0, 2.5]), _branches, max_leaves=10)


def built(recipe):
    if not isinstance(recipe, tuple):
        return LEAVES.get(recipe) or number(recipe)
    name, first, *rest = recipe[0], *map(built, recipe[1:])
    return call(name, call(">", first, number(0.9)) if name == "where" else first, *rest)


def plainly(recipe, points):
    """Evaluate by recursion, and give up on examples where rounding would be magnified."""
    if isinstance(recipe, tuple):
        with np.errstate(all="ignore"):
            value = PLAIN[recipe[0]](*(plainly(part, points) for part in recipe[1:]))
        assume((np.abs(value) < 100).all())
    else:
        value = {"x": X, **dict(zip("abcd", points.T[:, :, None], strict=True))}.get(recipe, recipe)
    return np.broadcast_to(value, (len(points), len(X)))


def compiled(tree, points):
    return FRAME.evaluate([tree], points)[0]


def assert_slopes(tree, points):
    forward, reverse = derivatives(tree), adjoints(tree)
    for leaf, step in zip(PARAMETERS, 1e-6 * np.eye(4), strict=True):
        expected = (compiled(tree, points + step) - compiled(tree, points - step)) / 2e-6
        for found in (forward, reverse):
            np.testing.assert_allclose(
                compiled(found.get(leaf, ZERO), points), expected, rtol=1e-4, atol=1e-6
            )


@quick
@given(recipes)
def test_trees_evaluate_as_plain_recursion_does(recipe):
    expected, tree = plainly(recipe, POINTS), built(recipe)
    np.testing.assert_allclose(compiled(tree, POINTS), expected, atol=1e-9)
    with np.errstate(all="ignore"):
        (total,) = FRAME.compile([summed(tree)])(POINTS)
    np.testing.assert_allclose(np.broadcast_to(total, (3, 1))[:, 0], expected.sum(axis=1), atol=1e-9)


@quick
@given(recipes, st.lists(st.booleans(), min_size=4, max_size=4))
def test_points_that_share_some_parameters_keep_their_own_values(recipe, is_shared):
    points = np.where(is_shared, POINTS[0], POINTS[np.arange(40) % 3])  # the first and the last are alike
    expected, tree = plainly(recipe, points), built(recipe)
    with np.errstate(all="ignore"):
        rows, total = FRAME.compile([tree, summed(tree)])(points)
    np.testing.assert_allclose(np.broadcast_to(rows, expected.shape), expected, atol=1e-9)
    np.testing.assert_allclose(np.broadcast_to(total, (40, 1))[:, 0], expected.sum(axis=1), atol=1e-9)
    assert not tree.by_point or len(rows) == 40


def test_a_term_that_a_scan_holds_still_is_computed_once():
    sizes = []
    noted = Function("noted(x)", lambda values: sizes.append(values.size) or values + 0)
    a, b, x = (LEAVES[name] for name in "abx")
    points = np.tile(POINTS[0], (100, 1))
    points[:, 1] = np.linspace(0, 1, 100)
    np.testing.assert_allclose(compiled(call(noted, a + x) * b, points), (points[:, :1] + X) * points[:, 1:2])
    assert sizes == [len(X)]


WIDE = ["+", "*", "*", "*", "/", "/"]
SIZES = [1e-300, 1e-200, 1e-160, 1e-100, 0.5, 3.0, 40.0, 1e100, 1e160, 1e200, 1e300]
wide_recipes = st.recursive(
    st.sampled_from([*"xxxabcd", 2.5]),
    lambda parts: (
        st.tuples(st.sampled_from(WIDE), parts, parts)
        | st.tuples(st.just("^"), parts, st.sampled_from([-2.0, -0.5, 2.0, 3.0]))
        | st.tuples(
            st.just("exp"), st.tuples(st.just("unary -"), st.tuples(st.just("^"), parts, st.just(2.0)))
        )
    ),
    max_leaves=6,
)


def written_out(recipe, values):
    if isinstance(recipe, tuple):
        return PLAIN[recipe[0]](*(written_out(part, values) for part in recipe[1:]))
    return values.get(recipe, values["x"].dtype.type(recipe) if isinstance(recipe, float) else None)


@settings(quick, max_examples=400)
@given(wide_recipes, st.lists(st.sampled_from(SIZES), min_size=6, max_size=6))
def test_trees_keep_their_values_near_underflow_and_overflow(recipe, sizes):
    """No value is further than the formula as written from the one that a wider range of floats gives."""
    x, point = np.array(sizes[:2]), np.array(sizes[2:])
    frame, tree = Frame(ArrayTable("data", {"x": x})), built(recipe)
    with np.errstate(all="ignore"):
        rows, total = frame.evaluate([tree], point[None])[0][0], frame.compile([summed(tree)])(point[None])[0]
        plain, wide = (
            np.broadcast_to(
                written_out(
                    recipe, {"x": x.astype(kind), **dict(zip("abcd", point.astype(kind), strict=True))}
                ),
                2,
            )
            for kind in (np.float64, np.longdouble)
        )

        def is_no_worse(found, plain, wide):
            undefined = ~np.isfinite(plain) & ~np.isfinite(found)  # each is a density of zero
            allowed = np.nan_to_num(np.abs(plain - wide), nan=np.inf) + 1e-9 * np.abs(wide) + 1e-320
            return (undefined | (found == plain) | (np.abs(found - wide) <= allowed)).all()

        assert is_no_worse(rows, plain, wide)
        assert is_no_worse(total, plain.sum(), wide.sum())


@pytest.mark.parametrize(
    ("text", "x", "point", "expected"),
    [
        ("log(a * exp(-0.5 * ((x - b) / c)^2))", 38.0, [2, 0, 1], np.log(2 * np.exp(-722))),
        ("log(a * exp(-0.5 * ((x - b) / c)^2))", 1000.0, [2, 0, 1], -np.inf),
        ("((x - b) / c)^2", 3e-170, [1, 1e-170, 1e-170], 4),
        ("((x - b) / c)^2", 3e170, [1, 1e170, 1e170], 4),
        ("(a * x) * b", 1e-200, [1e200, 1e200, 1], 1e200),
        ("(a + x) / x", 1e-310, [1e-310, 1, 1], 2),
        ("sin(a * x) * cos(a * x)", 1e-300, [1, 1, 1], 1e-300),
        ("sin(a * x) / cos(a * x)", np.pi, [1, 1, 1], np.tan(np.pi)),
        ("sin(a * x) + cos(a * x)", 1e300, [1, 1, 1], np.sin(1e300) + np.cos(1e300)),
    ],
)
def test_shortcuts_at_the_ends_of_the_range(text, x, point, expected):
    frame, tree = Frame(ArrayTable("data", {"x": [x]})), expand(text, **LEAVES)
    with np.errstate(all="ignore"):
        for root in (tree, summed(tree)):
            assert frame.compile([root])(np.array([point], dtype=float))[0] == pytest.approx(
                expected, abs=0, rel=1e-9
            )


@quick
@given(recipes)
def test_slopes_of_random_trees(recipe):
    plainly(recipe, POINTS)
    tree = built(recipe)
    # hypot(0, 0) has no slope.
    assume(all(np.isfinite(compiled(slope, POINTS)).all() for slope in adjoints(tree).values()))
    assert_slopes(tree, POINTS)


@pytest.mark.parametrize("name", sorted({function.name for function in FUNCTIONS.values()} - {COMPLEX.name}))
def test_every_function_has_slopes_and_takes_shared_parameters(name):
    texts = ["a * x / 3 + 1" if name == "arccosh" else "a * x / 3", "b * x / 4", "c * x / 5"]
    tree = call(name, *(expand(text, **LEAVES) for text in texts[: len(FUNCTIONS[name].arguments)]))
    assert np.isfinite(compiled(tree, POINTS[:2])).all()
    assert_slopes(tree, POINTS[:2])
    for is_shared in np.eye(3, 4, dtype=bool):
        pair = np.where(is_shared, POINTS[0], POINTS[:2])
        many = compiled(tree, pair.repeat(20, axis=0))
        np.testing.assert_allclose(many, compiled(tree, pair).repeat(20, axis=0), rtol=1e-12)


def test_slope_of_incomplete_gamma_at_large_counts():
    assert_slopes(expand("gammainc(500, 490 + a * x) + gammaincc(500, 490 + b * x)", **LEAVES), POINTS)


def test_branch_not_taken_leaves_no_nan():
    assert_slopes(expand("where(x > 1, a * sqrt(b * (x - 1)), c)", **LEAVES), POINTS)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("erf", special.erf),
        ("lgamma", special.gammaln),
        ("gamma", special.gamma),
        ("log_ndtr", special.log_ndtr),
    ],
)
def test_special_functions_one_value_at_a_time(name, reference):
    values = [-np.inf, -50, -3, -2.5, 0, 1e-5, 0.7, 30, 200, np.inf, np.nan]
    found = [FUNCTIONS[name].evaluate(np.float64(value)) for value in values]
    np.testing.assert_allclose(found, reference(values), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("values", [np.geomspace(1e-200, 1e200, 41), np.linspace(0.01, 30, 300), X - 1, 2.5])
def test_digamma_is_that_of_scipy(values):
    assert FUNCTIONS["digamma"].evaluate(values) == pytest.approx(special.digamma(values), 1e-14, 1e-14)


@pytest.mark.parametrize("start", [0.3, 9e3, 2e4, 1e10, 1e18])
def test_log_rising_keeps_its_digits(start):
    found = FUNCTIONS["log_rising"].evaluate(np.float64(start), np.float64(7))
    assert found == pytest.approx(np.log(start + np.arange(7)).sum(), abs=1e-10)


@quick
@given(recipes)
def test_linear_parameters_are_jointly_linear(recipe):
    indices = [leaf.label for leaf in linear_parameters([built(recipe)], PARAMETERS)]
    moved = POINTS.copy()
    moved[:, indices] = POINTS[::-1, indices] + 0.3
    first, middle, last = (plainly(recipe, points) for points in (POINTS, (POINTS + moved) / 2, moved))
    np.testing.assert_allclose(middle, (first + last) / 2, atol=1e-9)


@pytest.mark.parametrize(
    ("text", "linear"),
    [
        ("a * exp(-x / b) + c", "ac"),
        ("a * (b + c * x)", "bc"),
        ("a * (a + b)", "b"),
        ("where(x < a, b, c) / d", "bc"),
    ],
)
def test_linear_parameters_are_found(text, linear):
    assert linear_parameters([expand(text, **LEAVES)], PARAMETERS) == [LEAVES[name] for name in linear]


def _renamed(recipe, names):
    return (
        tuple(_renamed(part, names) for part in recipe)
        if isinstance(recipe, tuple)
        else names.get(recipe, recipe)
    )


@quick
@given(recipes, st.sampled_from("+-"), st.sampled_from(["x", 1.0, "a", ("+", "a", "c")]))
def test_interchangeable_terms_can_be_swapped(recipe, sign, factor):
    first = _renamed(recipe, {"c": "a", "d": "b"})
    whole = ("*", factor, (sign, first, _renamed(first, {"a": "c", "b": "d"})))
    swapped = POINTS.copy()
    for terms in interchangeable([built(whole)], dict.fromkeys(PARAMETERS, "alike")):
        one, other = ([leaf.label for leaf in term] for term in terms[:2])
        swapped[:, one + other] = swapped[:, other + one]
    np.testing.assert_allclose(plainly(whole, swapped), plainly(whole, POINTS), atol=1e-9)


def test_a_term_that_is_used_elsewhere_is_not_interchangeable():
    a, b, c, d = PARAMETERS
    tree = expand("exp(-a * x) + exp(-x * b) + exp(-c * x) + exp(-d * x)", **LEAVES)
    kinds = dict.fromkeys(PARAMETERS, "alike")
    assert interchangeable([tree], kinds) == [[[a], [b], [c], [d]]]
    assert interchangeable([tree, c], kinds) == [[[a], [b], [d]]]
    assert interchangeable([tree], kinds | {b: "other", d: "other"}) == [[[a], [c]], [[b], [d]]]


def test_long_sums():
    leaves = [Node("parameter", index) for index in range(3000)]
    tree = add_all(leaf * LEAVES["x"] for leaf in leaves)
    assert derivatives(tree) == adjoints(tree) == dict.fromkeys(leaves, LEAVES["x"])
    assert linear_parameters([tree], leaves) == leaves
    assert interchangeable([tree], dict.fromkeys(leaves, "alike")) == [[[leaf] for leaf in leaves]]
