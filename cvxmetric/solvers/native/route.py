"""Pick the native solver that suits the loss."""

from collections.abc import Iterator
from functools import partial

from cvxmetric.model.constraints import Affine
from cvxmetric.model.problem import Point, Problem
from cvxmetric.solvers.candidate import Candidate
from cvxmetric.solvers.monitor import Monitor
from cvxmetric.solvers.native import smooth, working_set
from cvxmetric.solvers.native.task import Task


def candidates(
    problem: Problem,
    tol: float,
    monitor: Monitor,
    start: Point | None = None,
    added: Affine | None = None,
) -> Iterator[Candidate]:
    """Ever better answers to the problem, without its constraints and with `added` in their place."""
    solver = smooth if problem.loss.kink is None else working_set
    goal = partial(problem._allowance, tol=tol)
    return solver.candidates(Task.of(problem, added), goal, lambda: monitor.out_of_time, start)
