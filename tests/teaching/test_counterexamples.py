import numpy as np
import pytest
from scipy import stats

import cvxmetric as cm
from cvxmetric.teaching import check_norm, chord_test

DATA = cm.datasets.make_pairs(200, n_features=2, rank=2, mislabelled=0.1)
Z, LABELS = DATA.A - DATA.B, np.where(DATA.similar, -1, 1)


def risk(M):
    return np.logaddexp(0, -LABELS * (np.einsum("ij,jk,ik->i", Z, M, Z) - 1)).mean()


def rank_one(rng):
    v = rng.normal(size=3)
    return np.outer(v, v)


@pytest.mark.parametrize(
    ("function", "points"),
    [
        (lambda L: risk(L.T @ L), (2, 2)),
        (lambda M: 0 if np.linalg.matrix_rank(M) <= 1 else np.inf, rank_one),
        (lambda m: -np.log(0.5 + np.arctan(m) / np.pi), ()),
        (lambda x: 1e-30 * np.sin(x).sum(), 2),
    ],
)
def test_a_failing_chord_is_found_and_is_real(function, points):
    test = chord_test(function, points)
    x, y = test.ends
    assert test.excess == pytest.approx(
        function((x + y) / 2) - (function(x) + function(y)) / 2, abs=0
    )
    assert test.excess > 0
    assert str(test).startswith("Not convex")


@pytest.mark.parametrize(
    ("function", "points"),
    [
        (risk, (2, 2)),
        (lambda m: -stats.norm.logcdf(m), ()),
        (lambda m: np.log(1 + np.exp(-m)), ()),  # rounds in steps where it is small
        (lambda x: 1e12 + x.sum() / 3, 4),
        (lambda x: -np.log(x), ()),
    ],
)
def test_a_convex_function_is_neither_accused_nor_cleared(function, points):
    test = chord_test(function, points)
    assert test.ends is None
    assert "proves nothing" in str(test)


@pytest.mark.parametrize(
    ("function", "points", "message"),
    [
        (lambda x: x, 2, "one real number"),
        (lambda x: None, 2, "one real number"),
        (lambda x: np.nan, 2, "its domain"),
        (np.eye(2), 2, "Pass a function"),
        (np.sum, np.eye(2), "shape"),
        (np.sum, lambda rng: np.ones(rng.integers(1, 4)), "one shape"),
    ],
)
def test_bad_input(function, points, message):
    with pytest.raises(cm.InputError, match=message):
        chord_test(function, points)


def minkowski(p):
    return lambda x: np.linalg.norm(x, p)


def mahalanobis(M):
    return lambda x: np.sqrt(x @ M @ x)


@pytest.mark.parametrize(
    "norm",
    [
        *map(minkowski, [1, 1.5, 2, np.inf]),
        mahalanobis(np.diag([1e-20, 1, 1e20])),
        mahalanobis(np.ones((3, 3)) + 1e-8 * np.eye(3)),
    ],
)
def test_a_norm_is_neither_accused_nor_cleared(norm):
    result = check_norm(norm, 3)
    assert not result.failures
    assert "proves nothing" in str(result)


def test_p_below_one_breaks_only_the_triangle():
    f = minkowski(2 / 3)
    ((axiom, (x, y)),) = check_norm(f, 2).failures.items()
    assert axiom == "triangle inequality"
    assert (f(x + y), f(x) + f(y)) == pytest.approx((2**1.5, 2))


@pytest.mark.parametrize("d", [2, 3, 12])
@pytest.mark.parametrize("seed", range(4))
def test_a_singular_matrix_breaks_only_definiteness(d, seed):
    rng = np.random.default_rng(seed)
    units = 10 ** rng.uniform(-4, 4, d)
    L = rng.normal(size=(d - 1, d))
    ((axiom, (x,)),) = check_norm(mahalanobis((L * units).T @ (L * units)), d).failures.items()
    assert axiom == "definiteness"
    assert np.linalg.norm(L @ (x * units)) < 1e-5 * np.linalg.norm(x * units)


@pytest.mark.parametrize(
    ("function", "broken"),
    [
        (lambda x: x @ x, {"homogeneity", "triangle inequality"}),
        (np.count_nonzero, {"homogeneity"}),
        (lambda x: abs(x[0]), {"definiteness"}),
        (lambda x: np.abs(np.diff(x) * [1, 3] + x[0]).sum(), {"definiteness"}),
        (lambda x: 1 + np.abs(x).sum(), {"definiteness", "homogeneity"}),
        (lambda x: -np.abs(x).sum(), {"non-negativity", "triangle inequality"}),
    ],
)
def test_each_axiom_is_told_apart(function, broken):
    assert set(check_norm(function, 3).failures) == broken
