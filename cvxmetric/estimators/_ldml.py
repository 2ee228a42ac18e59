"""LDML as an estimator."""

from dataclasses import replace
from typing import Any

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.estimators._base import PairLearner
from cvxmetric.estimators._neighbors import fair_sample, neighbor_pairs
from cvxmetric.evidence.pairs import Pairs
from cvxmetric.methods.ldml import ldml
from cvxmetric.metric import Metric, best_threshold
from cvxmetric.model.problem import Problem
from cvxmetric.results.fit import Fit


class LDML(PairLearner):
    """The most likely metric, if labels are noisy comparisons of distances with a threshold."""

    def __init__(
        self,
        n_components: int | None = None,
        *,
        noise: str = "logistic",
        trace: float = 0.0,
        ridge: float = 1e-3,
        structure: str = "full",
        solver: str = "auto",
        tol: float = 1e-6,
        time_limit: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.noise = noise
        self.trace = trace
        self.ridge = ridge
        self.structure = structure
        self.solver = solver
        self.tol = tol
        self.time_limit = time_limit
        self.random_state = random_state

    def _problem(self, pairs: Pairs) -> Problem:
        return ldml(pairs, self.noise, self.trace, self.ridge, self.structure)

    def _fit_classes(self, X: Any, y: Array) -> Fit:
        points, codes = np.asarray(X), np.unique(y, return_inverse=True)[1]
        drawn = Pairs.from_classes(X, y, self._rng())
        spread = points.std(axis=0)
        image = points / np.where(spread > 0, spread, 1)
        ij = neighbor_pairs(image, codes, fair_sample(codes, 4000, self._rng()), 5)
        pairs = Pairs.from_indices(X, ij, similar=codes[ij[:, 0]] == codes[ij[:, 1]])
        groups = np.unique(ij[:, 0], return_inverse=True)[1]
        fit = self._solve(replace(self._problem(pairs), groups=groups))
        L = fit.metric.components
        q = np.square(drawn.differences() @ L.T).sum(axis=1)
        tau = best_threshold(q, drawn.similar)
        metric = Metric.from_components(L, tau, feature_names=pairs.feature_names, noise=self.noise)
        return replace(fit, metric=metric)
