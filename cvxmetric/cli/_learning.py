"""Fit a method to data, with the defaults of the command line."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxmetric import estimators
from cvxmetric.cli._evidence import Data
from cvxmetric.cli._methods import METHODS
from cvxmetric.evidence.pairs import Pairs
from cvxmetric.results.fit import Fit
from cvxmetric.solvers.solve import solve


@dataclass(frozen=True)
class Plan:
    """A method, and what the user said of its problem and of how to solve it."""

    method: str
    settings: Mapping[str, Any]
    solving: Mapping[str, Any]
    seed: int

    @property
    def stated(self) -> dict[str, Any]:
        """The settings of a fit to comparisons, with the default penalty."""
        return {**METHODS[self.method].fit_defaults, **self.settings}

    def learn(self, data: Data) -> Fit:
        """Solve the problem on comparisons, or let the method's estimator learn from classes."""
        if data.comparisons is not None:
            return solve(data.problem(self.method, self.stated), **self.solving)
        make = getattr(estimators, str(METHODS[self.method].estimator))
        learner = make(**self.settings, **self.solving, random_state=self.seed)
        return learner.fit(data.frame, data.items.labels).fit_


def with_threshold(fit: Fit, data: Data, seed: int) -> Fit:
    """A fit that can tell close from far. Rankings alone say nothing of where to draw the line."""
    if fit.metric.threshold is not None:
        return fit
    if data.comparisons is None:
        pairs = Pairs.from_classes(data.items.X, np.asarray(data.items.labels), seed)
        ij, similar, weights = pairs.indices, pairs.similar, None
    else:
        found = data.comparisons
        ij, similar, weights = found.indices, found.similar, found.weights
    if similar is None:
        return fit
    A, B = data.items.X[np.transpose(np.asarray(ij))]
    return replace(fit, metric=fit.metric.calibrate(A, B, similar=similar, weights=weights))
