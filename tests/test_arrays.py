"""Batched triangular factors against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mcfit import arrays as triangular


def gram(factors):
    return factors.swapaxes(-1, -2) @ factors


@pytest.fixture
def factors(rng):
    return triangular.factor_of_vectors(rng.standard_normal((5, 3, 10)))


@pytest.mark.parametrize("factorise", [triangular.factor_of_vectors, triangular.orthogonal_factor])
@pytest.mark.parametrize("length", [2, 10])
def test_a_factor_has_the_gram_matrix_of_its_vectors_in_any_units(rng, factorise, length):
    vectors, units = rng.standard_normal((5, 3, length)), np.array([1e-23, 1, 1e30])
    found = factorise(vectors * units[:, None])
    assert_array_equal(found, np.triu(found))
    assert (triangular.diagonal(found) >= 0).all()
    assert_allclose(gram(found / units), gram(vectors.swapaxes(1, 2)), atol=1e-10)


def test_nearly_parallel_vectors_keep_their_digits():
    found = triangular.factor_of_vectors(np.array([[[1, 0], [1, 1e-10]]]))
    assert found[0, 1, 1] == pytest.approx(1e-10, rel=1e-6, abs=0)


@pytest.mark.usefixtures("infinities_allowed")
def test_one_broken_point_leaves_the_others_alone(rng):
    vectors = rng.standard_normal((3, 2, 6))
    expected = triangular.factor_of_vectors(vectors)
    vectors[0, 0, 0] = np.nan
    assert_allclose(triangular.factor_of_vectors(vectors)[1:], expected[1:])


def test_adding_a_diagonal(factors):
    roots = np.array([0, 1, 3.0])
    assert_allclose(gram(triangular.with_diagonal(factors, roots)), gram(factors) + np.diag(roots**2))


def test_solving_and_inverting(rng, factors):
    right = rng.standard_normal((5, 3))
    assert_allclose(np.matvec(factors, triangular.solve_upper(factors, right)), right)
    assert_allclose(np.vecmat(triangular.solve_lower(factors, right), factors), right)
    assert_allclose(triangular.inverse_of(factors[0]) @ factors[0], np.eye(3), atol=1e-12)


@pytest.mark.parametrize("size", range(1, 9))
@pytest.mark.parametrize("count", [6, 120])
def test_factors_of_every_size_give_back_their_matrices(size, count):
    rng = np.random.default_rng(size)
    vectors = triangular.zero_matrices(count, size, 20)
    vectors += rng.standard_normal(vectors.shape)
    vectors[1, 0] = 0
    vectors[2, -1] = 3 * vectors[2, 0]
    vectors[3] = vectors[3, :1] + 1e-7 * vectors[3]
    vectors *= 10 ** rng.uniform(-50, 50, (count, size, 1))
    matrices, lengths = gram(vectors.swapaxes(1, 2)), np.linalg.norm(vectors, axis=2)
    factors, doubtful = triangular.cholesky(matrices)
    assert doubtful.tolist() == ([2, 3] if size > 1 else [])
    for found in (factors, triangular.factor_of_vectors(vectors)):
        assert (np.triu(found) == found).all()
        assert (np.abs(gram(found) - matrices) <= 1e-10 * lengths[:, None] * lengths[..., None]).all()


@pytest.mark.parametrize("size", [1, 2, 8])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("count", [2, 120])
def test_a_matrix_that_is_not_finite_is_doubtful_and_spoils_no_other(size, value, count):
    matrices = np.tile(np.eye(size), (count, 1, 1))
    matrices[0, 0, 0] = value
    with np.errstate(all="ignore"):
        factors, doubtful = triangular.cholesky(matrices)
    assert doubtful.tolist() == [0]
    assert_allclose(factors[1], np.eye(size))


@pytest.mark.parametrize("count", [1, 2, 7, 8])
def test_the_median_is_numpys(count):
    values = np.random.default_rng(count).standard_normal((count, 3))
    values[0, 1:] = np.nan, -np.inf
    assert_allclose(triangular.median(values), np.median(values, axis=0))
    assert_allclose(triangular.median(values[:, 0]), np.median(values[:, 0]))
