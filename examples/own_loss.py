"""Add a loss in one class. Both kinds of solver and the certificate then work with it."""

import cvxpy as cp
import numpy as np

import cvxmetric as cm
from cvxmetric.terms import MarginLoss, Trace


class SquaredHinge(MarginLoss):
    """Nothing for a margin m of 1 or more, and the square of any shortfall."""

    formula = "max(1 - m, 0)^2"
    reason = "it is the square of a convex function that is never negative"

    def value(self, m):
        return np.maximum(1 - m, 0) ** 2

    def derivative(self, m):
        return -2 * np.maximum(1 - m, 0)

    def curvature(self, m):
        return 2.0 * (m < 1)

    def to_cvxpy(self, m):  # only conic solvers need this
        return cp.square(cp.pos(1 - m))


pairs = cm.datasets.make_pairs(1000, n_features=5, mislabelled=0.05).pairs
problem = cm.Problem(pairs, SquaredHinge(), [Trace(1e-3)], name="squared hinge")
for solver in ("native", "clarabel"):
    print(cm.solve(problem, solver))
