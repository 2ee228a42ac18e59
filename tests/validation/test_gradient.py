import numpy as np
import pytest
from scipy.special import expit

import cvxmetric as cm
from cvxmetric.validation import check_gradient, make_cases


def logistic(Z, similar):
    def function(M, tau):
        labels = np.where(similar, -1, 1)
        margins = labels * ((Z @ M * Z).sum(axis=1) - tau)
        slopes = -labels * expit(-margins) / len(Z)
        return np.logaddexp(0, -margins).mean(), (Z.T * slopes) @ Z, -slopes.sum()

    return function


def with_differences(objective):
    """The objective, and its gradient by central differences."""

    def function(M):
        steps = 1e-6 * np.eye(M.size).reshape(-1, *M.shape)
        slopes = [(objective(M + step) - objective(M - step)) / 2e-6 for step in steps]
        return objective(M), np.reshape(slopes, M.shape)

    return function


@pytest.mark.parametrize("case", make_cases(), ids=lambda case: case.name)
def test_a_right_gradient_agrees_in_any_units(case):
    assert check_gradient(case.problem, logistic(case.differences, case.similar), tol=1e-12)


def test_an_error_in_a_tiny_column_is_seen():
    case = make_cases()[4]

    def function(M, tau):
        value, G, _ = logistic(case.differences, case.similar)(M, tau)
        G[0, 0] = 0
        return value, G

    found = check_gradient(case.problem, function)
    assert found.errors["objective"] < 1e-12 < 0.01 < found.errors["gradient"]


def test_a_sum_for_a_mean_and_a_sign_are_named(data):
    def function(M, tau):
        value, G, h = logistic(data.A - data.B, data.similar)(M, tau)
        return 300 * value, G * np.nan, -h

    found = check_gradient(cm.ldml(data.pairs), function)
    assert not found
    assert list(found.hints.values()) == [
        "Yours is 300 times ours.",
        "Yours is not finite.",
        "Yours is -1 times ours.",
    ]


def test_other_objectives_against_finite_differences(data):
    far, case = (data.A - data.B)[~data.similar], make_cases("lsml")[0]
    arms = case.X[case.indices[:, [0, 2]]] - case.X[case.indices[:, [1, 3]]]

    def lsml(M):
        near, other = np.sqrt((arms @ M * arms).sum(axis=2)).T
        return M.trace() - np.linalg.slogdet(M)[1] + np.mean((near - other).clip(0) ** 2)

    for problem, objective in [
        (cm.dml_eig(data.pairs), lambda M: (far @ M * far).sum(axis=1).min()),
        (cm.mmc(data.pairs), lambda M: np.sqrt((far @ M * far).sum(axis=1)).sum()),
        (case.problem, lsml),
    ]:
        assert check_gradient(problem, with_differences(objective))
        by_factor = with_differences(lambda L, objective=objective: objective(L.T @ L))
        assert check_gradient(problem, by_factor, form="L")


def test_bad_input(data, iris):
    with pytest.raises(cm.InputError, match=r"shape \(9,\)"):
        check_gradient(cm.ldml(data.pairs), lambda M, tau: (0.0, M.ravel()))
    with pytest.raises(cm.InputError, match="no loss"):
        check_gradient(cm.lda(*iris), print)
