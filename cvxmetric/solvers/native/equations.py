"""Choose how to solve Newton's equations, by what each way would cost."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import takewhile

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.evidence.block import Block
from cvxmetric.solvers.native.conjugate import Accuracy, Iterative
from cvxmetric.solvers.native.stiff import ByStiffRows
from cvxmetric.solvers.native.systems import ByRows, ByUnknowns, Hessian, Solve, restrict
from cvxmetric.solvers.native.task import Task

# The largest matrix that is factored has this many rows.
_LARGEST_ORDER = 6000
# Conjugate gradients are tried only if an exact solve costs more than this many of their products.
_WORTH_TRYING = 25
_MOST_PRODUCTS = 500
_TRIFLE = 3e9
# The first kernel of the stiffest rows is this large, and each later one this many times larger.
_FIRST_STIFF, _MORE_STIFF = 400, 1.4


class Equations:
    """Newton's equations at one point: solved iteratively, for as long as that is the cheaper way.

    They only get harder along the path. So once iteration has proved too slow, which `previous`
    remembers, it is not tried again. `stiff` says that a few comparisons have such curvature that
    only their kernel can be factored accurately, and `reuse` that the curvature has hardly changed.
    """

    def __init__(
        self,
        task: Task,
        hessian: Hessian,
        previous: "Equations | None",
        *,
        stiff: bool = False,
        reuse: bool = False,
    ) -> None:
        n, p, r, arms = hessian.n_rows, task.n_unknowns, task.frame.size, task.arms
        # In floating-point operations at the speed of a matrix product.
        costs: dict[Callable[[Hessian], Solve], float] = {}
        if p <= _LARGEST_ORDER or hessian.diagonal:
            costs[ByUnknowns] = n * p * (p + 40 * arms) + p**3 / 2 + 200 * p**2
        if 0 < n <= _LARGEST_ORDER and task.K is None:
            costs[ByRows] = _kernel_cost(task, n)
        if stiff and ByRows in costs and costs[ByRows] < _TRIFLE:
            costs = {ByRows: 0.0}
        product = 2 * n * arms * r * (r + 20) + 8 * r**3 + 5e6
        self._factorize = min(costs, key=costs.__getitem__, default=None)
        self._affordable = min(min(costs.values(), default=np.inf) / product, _MOST_PRODUCTS)
        self._hessian, self._task, self._product = hessian, task, product
        self._split: ByStiffRows | None = None
        self._n_stiff: int = previous._next_n_stiff() if previous else _FIRST_STIFF
        earlier = vars(previous).get("factored") if previous and reuse else None
        if isinstance(earlier, ByUnknowns) and n > 6 * p:
            self._factorize, self._affordable = partial(ByUnknowns, earlier=earlier), 0
        self._too_slow: bool = previous is not None and previous._too_slow
        promising = self._affordable > _WORTH_TRYING and not (self._too_slow or hessian.diagonal)
        self.iterative = promising or self._factorize is None

    @cached_property
    def _gradients(self) -> Iterative:
        return Iterative(self._task, self._hessian)

    @cached_property
    def factored(self) -> Solve:
        """The exact solver."""
        assert self._factorize is not None
        return self._factorize(self._hessian)

    def with_weights(
        self, rows: Block, R: Array, r_tau: Array, wanted: Array, allowed: float
    ) -> tuple[Array, Array, Array] | None:
        """Solve as `ByRows.with_weights` does, if a kernel of all or some `rows` is the way."""
        R = restrict(R, self._hessian.diagonal)
        while self.iterative and self._task.K is None and not self._task.interrupted():
            count = min(self._n_stiff, len(rows), _LARGEST_ORDER)
            price = _kernel_cost(self._task, count) / self._product
            if self._factorize is not None and price + _WORTH_TRYING > self._affordable:
                self._too_slow, self.iterative = True, False
                break
            self._split = self._split or ByStiffRows(self._hessian, rows, count)
            most = _MOST_PRODUCTS if count < self._n_stiff else int(_WORTH_TRYING + 2 * price)
            tries = takewhile(lambda _: not self._task.interrupted(), range(most))
            if found := self._split.with_weights(R, r_tau, wanted, allowed, tries):
                return found
            if count < self._n_stiff:
                raise np.linalg.LinAlgError("Newton's equations are too stiff")
            self._split, self._n_stiff = None, int(_MORE_STIFF * count)
        if not self.iterative and isinstance(self.factored, ByRows):
            return self.factored.with_weights(R, r_tau, wanted)
        return None

    def _next_n_stiff(self) -> int:
        """More rows, if the products cost far more than the kernel did."""
        price = _kernel_cost(self._task, self._n_stiff) / self._product
        grow = self._split is not None and self._split.products > 12 + 2 * price
        return int(_MORE_STIFF * self._n_stiff) if grow else self._n_stiff

    def solve(self, R: Array, r_tau: Array, accuracy: Accuracy) -> tuple[Array, Array]:
        """The move in X and in the thresholds, for these right sides."""
        R = restrict(R, self._hessian.diagonal)
        if self.iterative:
            dX, dtau, reached = self._gradients.solve(R, r_tau, accuracy, int(self._affordable))
            if not (reached or self._factorize is None or self._task.interrupted()):
                self._too_slow, self.iterative = True, False
        if not self.iterative:
            dX, dtau = self.factored(R, r_tau)
        if not np.isfinite(dX).all():
            raise np.linalg.LinAlgError("Newton's equations overflowed")
        return dX, dtau


def _kernel_cost(task: Task, n: int) -> float:
    return n**2 * task.arms**2 * (2 * task.frame.size + 100) + n**3 / 2 + 2e6
