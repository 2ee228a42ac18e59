"""Grade a metric against a convex problem."""

from dataclasses import replace
from typing import Any

import numpy as np

from cvxmetric._arrays import Array, as_numbers
from cvxmetric.errors import InputError
from cvxmetric.model import check, constraints
from cvxmetric.model.certificate import INFEASIBLE, SUBOPTIMAL
from cvxmetric.model.problem import Point, Problem
from cvxmetric.results.fit import Fit
from cvxmetric.validation.answers import Answer, on_features
from cvxmetric.validation.report import Report, relative_distance
from cvxmetric.validation.rounding import factorise
from cvxmetric.validation.thresholds import best_thresholds

_LARGEST = 1e100


def prepare(problem: Problem, answer: Answer) -> Answer:
    """Line an answer up with the problem, and refuse thresholds of the wrong shape."""
    evidence, n = problem.evidence, problem._n_thresholds
    diagonal = problem.structure == "diagonal"
    answer = on_features(answer, evidence.n_features, evidence.feature_names, diagonal=diagonal)
    units = evidence._scale * (evidence._scale[:, None] if answer.form == "M" else 1)
    if np.abs(answer.values * units).max() > (_LARGEST if answer.form == "M" else _LARGEST**0.5):
        raise InputError(f"The candidate gives squared distances above {_LARGEST}. Rescale it.")
    if answer.thresholds is None or not n:
        return replace(answer, thresholds=None)
    given = as_numbers(answer.thresholds, "threshold").astype(float).ravel()
    if len(given) not in (1, n) or not np.isfinite(given).all():
        wanted = "one finite number" + f", or one for each of the {n} groups" * (n > 1)
        raise InputError(f"threshold is {answer.thresholds!r}. Pass {wanted}.")
    return replace(answer, thresholds=np.broadcast_to(given, n).copy())


def grade(problem: Problem, answer: Answer, solution: Fit, tol: float) -> Report:
    """Judge an answer by our solution's bound. Only `check.judge` can call it optimal."""
    point, defects, adjustments = as_point(problem, answer)
    ours = solution.certificate
    proof = check.Proof(problem._sense * ours.bound, ours.weights, ours.multipliers)
    verdict = check.judge(problem, point, proof, tol)
    missed = check.violations(problem, point)
    defects |= {name: float(size) for name, size in missed.items() if size > check.FEASIBLE}
    if defects:
        verdict = replace(verdict, status=INFEASIBLE, note="")
    elif not verdict.proved and _is_beaten(problem, verdict.objective, solution, tol):
        verdict = replace(verdict, status=SUBOPTIMAL, note="")
    thresholds: Any = point.thresholds
    if problem.groups is None:
        thresholds = float(thresholds[0]) if len(thresholds) else None
    return Report._extending(
        verdict,
        method=problem.name,
        solution=solution,
        _scored=point.factor,
        violations=defects,
        distance=relative_distance(
            whitened(problem, point.factor), whitened(problem, solution.metric.components)
        ),
        threshold=thresholds,
        threshold_optimised=thresholds is not None and answer.thresholds is None,
        adjustments=(*answer.adjustments, *adjustments),
    )


def as_point(problem: Problem, answer: Answer) -> tuple[Point, dict[str, float], list[str]]:
    """The point that is scored, the answer's defects as a matrix, and what was changed."""
    evidence, L, adjustments = problem.evidence, answer.values, []
    defects: dict[str, float] = {}
    if answer.form == "M":
        L, defects = factorise(answer.values, evidence._scale, evidence._spread.root)
        units = np.outer(evidence._scale, evidence._scale)
        if defects or relative_distance(L.T @ L * units, answer.values * units) > check.FEASIBLE:
            why = "" if defects else "; the rest is rounding"
            adjustments.append(f"scored by its symmetric, positive semidefinite part{why}")
    elif len(L) > L.shape[1]:
        L = np.linalg.qr(L).R
    if problem.structure == "diagonal":
        coupling = check.violations(problem, Point(L, np.ones(problem._n_thresholds)))[
            "M is diagonal"
        ]
        if coupling > check.FEASIBLE:
            defects["M is diagonal"] = float(coupling)
            adjustments.append("scored by its diagonal")
        L = np.diag(np.linalg.norm(L, axis=0))
    given = answer.thresholds
    point = Point(L, best_thresholds(problem, L) if given is None else given)
    spent = 0.0 if problem.budget is None else check.budget_spent(problem, point)
    if spent > 0 and _scale_is_free(problem, point.scaled(1 / spent)):
        point = point.scaled(1 / spent)
        if abs(spent - 1) > check.FEASIBLE:
            adjustments.append(f"M multiplied by {1 / spent:.9g}, to spend exactly the budget")
    return point, defects, adjustments


def point_of(fit: Fit) -> Point:
    """A fit's factor and thresholds."""
    shared = [] if fit.metric.threshold is None else [fit.metric.threshold]
    return Point(
        fit.metric.components, np.array(shared if fit.thresholds is None else fit.thresholds)
    )


def whitened(problem: Problem, L: Array) -> Array:
    """M where the data are white. Its trace is the mean squared distance."""
    image = problem.evidence._spread.root @ L.T
    return image @ image.T


def _scale_is_free(problem: Problem, point: Point) -> bool:
    """A budget only fixes the units of M, unless a constraint of the user's has units too."""
    return all(
        size <= check.FEASIBLE
        for factor in (1e-9, 1.0, 1e9)
        for size in constraints.violations(problem, point.scaled(factor)).values()
    )


def _is_beaten(problem: Problem, objective: float, solution: Fit, tol: float) -> bool:
    """Whether our solution is feasible, and better by more than the tolerance."""
    ours = solution.certificate.objective
    feasible = all(
        v <= check.FEASIBLE for v in check.violations(problem, point_of(solution)).values()
    )
    allowance = max(problem._allowance(v, tol) for v in (0.0, ours, objective) if np.isfinite(v))
    return feasible and problem._sense * (objective - ours) > allowance
