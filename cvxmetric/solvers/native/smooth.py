"""Solve a task whose loss is smooth: find a good start, then run Newton's method."""

from collections.abc import Iterator

from cvxmetric.model.problem import Point
from cvxmetric.solvers.candidate import Candidate
from cvxmetric.solvers.native import newton
from cvxmetric.solvers.native.start import starting_point
from cvxmetric.solvers.native.task import Task


def candidates(task: Task, start: Point | None) -> Iterator[Candidate]:
    """Yield each iterate; its weights are the loss's slopes."""
    for state in newton.descend(task, starting_point(task, start)):
        gap, feasible = state.gap
        # Where the dual has no interior, feasibility holds only to rounding: let the check decide.
        ready = gap <= task.goal(state.value) * (0.8 if feasible else 0.1)
        if task.K is not None and (state.h >= 0).all():  # a ridge prices infeasibility cheaply
            ready |= state.at.gap(0) <= task.goal(state.value) / 2
        point = task.point(state.at.turn, state.at.tau)
        candidate = Candidate(point, state.value, gap, ready, all_right=state.all_right)
        if task.loss.degree is not None:
            spent = state.value - state.loss
            candidate = candidate.within_budget(spent, state.loss, task.loss.degree)
        yield candidate
