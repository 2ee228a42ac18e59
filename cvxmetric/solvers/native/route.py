"""Pick the native solver that suits the loss."""

from collections.abc import Iterator

from cvxmetric.model.constraints import Affine
from cvxmetric.model.problem import Point, Problem
from cvxmetric.solvers.candidate import Candidate
from cvxmetric.solvers.monitor import Monitor
from cvxmetric.solvers.native import kinked, smooth, worst_case
from cvxmetric.solvers.native.task import Task


def candidates(
    problem: Problem,
    tol: float,
    monitor: Monitor,
    start: Point | None = None,
    added: Affine | None = None,
) -> Iterator[Candidate]:
    """Ever better answers to the problem, with `added` in place of its constraints."""
    task = Task.of(problem, tol, lambda: monitor.out_of_time, added)
    if problem.loss.worst_case:
        return worst_case.candidates(task, start)
    return (smooth if problem.loss.kink is None else kinked).candidates(task, start)
