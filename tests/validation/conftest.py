import numpy as np
import pytest
from sklearn.datasets import load_iris

import cvxmetric as cm
from cvxmetric import terms
from cvxmetric.validation import make_cases


@pytest.fixture(scope="session")
def data():
    return cm.datasets.make_pairs(300, n_features=3, rank=3, mislabelled=0.15)


@pytest.fixture(scope="session")
def iris():
    return load_iris(return_X_y=True)


def _ldml(**settings):
    return lambda pairs: cm.ldml(pairs, **settings)


def _case(method):
    return lambda _: make_cases(method)[0].problem


def _weighted(pairs):
    weights = np.arange(len(pairs)) % 3
    return cm.Pairs.from_differences(pairs.differences(), similar=pairs.similar, weights=weights)


PROBLEMS = {
    **{noise: _ldml(noise=noise) for noise in ("logistic", "gaussian", "laplace", "hypsecant")},
    **{method: _case(method) for method in ("mmc", "itml", "ranking", "lsml", "lmnn")},
    "penalised": _ldml(trace=0.01, ridge=0.01),
    "diagonal": _ldml(ridge=0.01, structure="diagonal"),
    "weighted": lambda pairs: cm.ldml(_weighted(pairs)),
    "dml-eig": cm.dml_eig,
    "shrunk diagonal dml-eig": lambda pairs: cm.dml_eig(
        _weighted(pairs), "diagonal", shrinkage=0.2
    ),
    "diagonal itml": lambda pairs: cm.itml(pairs, prior=np.eye(3) + 0.5, structure="diagonal"),
    "own with groups": lambda pairs: cm.Problem(
        pairs, terms.Hinge(), [terms.Ridge(0.01)], groups=np.arange(len(pairs)) % 3
    ),
}


@pytest.fixture(scope="session", params=PROBLEMS)
def fit(request, data):
    """A solved problem of each kind that has a metric for an answer."""
    return cm.solve(PROBLEMS[request.param](data.pairs), tol=1e-7)
