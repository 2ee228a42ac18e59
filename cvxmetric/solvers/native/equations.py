"""Choose how to solve Newton's equations, by what each way would cost."""

from collections.abc import Callable

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.solvers.native import systems
from cvxmetric.solvers.native.conjugate import Iterative
from cvxmetric.solvers.native.task import Task

# The largest matrix that is factored has this many rows.
_LARGEST_ORDER = 6000
# Conjugate gradients are tried only if an exact solve costs more than this many of their products.
_WORTH_TRYING = 25
_MOST_PRODUCTS = 500
# Projected blocks are held between products if they have no more numbers than this.
HELD_NUMBERS = 2**22


class Equations:
    """Solves Newton's equations iteratively for as long as that is the cheaper way."""

    def __init__(self, task: Task, interrupted: Callable[[], bool]) -> None:
        n, p, r, arms = task.n_rows, task.n_unknowns, task.frame.size, task.arms
        costs = {}
        if p <= _LARGEST_ORDER or task.frame.diagonal:
            costs[systems.by_unknowns] = n * p * (p + 40 * arms) + p**3 / 2 + 200 * p**2
        if n <= _LARGEST_ORDER and task.K is None:
            costs[systems.by_rows] = n**2 * arms**2 * (2 * r + 200) + n**3 / 2
        self._exact = min(costs, key=costs.__getitem__, default=None)
        product = 2 * n * arms * r * (r + 20) + 8 * r**3 + 5e6
        self._affordable = _MOST_PRODUCTS if self._exact is None else costs[self._exact] / product
        self._iterate = not task.frame.diagonal and self._affordable > _WORTH_TRYING
        self._interrupted = interrupted
        self.holds_blocks = n * arms * r <= HELD_NUMBERS

    def at(self, hessian: systems.Hessian) -> None:
        """Move to a new point."""
        self._hessian, self._factored = hessian, None
        self._iterative = None
        if self._iterate:
            self._iterative = Iterative(hessian, True, self._interrupted)

    def solve(self, R: Array, r_tau: Array, accuracy: float) -> tuple[Array, Array]:
        """The move in X and in the thresholds, for these right sides."""
        R = systems.restrict(R, self._hessian.diagonal)
        if self._iterative is not None:
            most = int(min(self._affordable, _MOST_PRODUCTS))
            dX, dtau, reached = self._iterative.solve(R, r_tau, accuracy, most)
            if reached or self._exact is None or self._interrupted():
                return dX, dtau
            self._iterate, self._iterative = False, None
        if self._factored is None:
            assert self._exact is not None
            self._factored = self._exact(self._hessian)
        dX, dtau = self._factored(R, r_tau)
        if not np.isfinite(dX).all():
            raise np.linalg.LinAlgError("Newton's equations overflowed")
        return dX, dtau
