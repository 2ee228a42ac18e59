"""Name the mistake behind wrong directions or coordinates."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.errors import InputError
from cvxmetric.model.certificate import SUBOPTIMAL
from cvxmetric.model.spectral.discriminant import DiscriminantProblem
from cvxmetric.model.spectral.strain import StrainProblem
from cvxmetric.validation import slips
from cvxmetric.validation.answers import Answer
from cvxmetric.validation.report import Report, Slip
from cvxmetric.validation.spectral import WHITE, grade_coordinates, grade_directions

NOT_WHITE = "right span only"
AXES = "axes scaled wrongly"

# An answer within this relative distance of ours is taken to be on its way there.
_NEAR = 0.3


def diagnose_directions(
    problem: DiscriminantProblem, answer: Answer, report: Report, _solve: slips.Solver
) -> Slip | None:
    """The first slip that fits LDA's directions, if any does."""
    loose = max(report.tol, slips.NEARLY)
    for slip, other in _other_directions(problem, answer):
        if slips.mends(report, grade_directions(problem, other, report.solution, loose)):
            return slip
    if rounded := slips.coarsely_saved(answer, report):
        return rounded
    if WHITE in report.violations:
        return Slip(NOT_WHITE, "It spans the best subspace, but does not whiten S_W within it.")
    return _unfinished(report)


def _other_directions(problem: DiscriminantProblem, answer: Answer) -> slips.Mended:
    yield from slips.misreadings(answer)
    if answer.form == "L":
        basis = problem.scatters.basis
        slip = Slip(slips.INVERSE, "These are eigenvectors of S_B S_W^-1, not of S_W^-1 S_B.")
        yield slip, answer.read_as("L", answer.values @ basis @ basis.T)


def diagnose_coordinates(
    problem: StrainProblem, answer: Answer, report: Report, solve: slips.Solver
) -> Slip | None:
    """The first slip that fits MDS's coordinates, if any does."""
    problem, loose = report.solution.problem, max(report.tol, slips.NEARLY)
    for slip, Y in _other_coordinates(problem, answer.values, report.solution.embedding):
        mended = grade_coordinates(problem, replace(answer, values=Y), report.solution, loose)
        if slips.mends(report, mended):
            return slip
    for power, done in ((2.0, "squared twice"), (0.5, "never squared")):
        try:
            other = replace(problem, distances=problem.distances**power)
            if grade_coordinates(other, answer, solve(other), loose).proved:
                return Slip(slips.SQUARED, f"It is optimal for distances that were {done}.")
        except (InputError, np.linalg.LinAlgError):  # fourth powers may overflow
            continue
    return _unfinished(report)


def _other_coordinates(
    problem: StrainProblem, Y: Array, ours: Array
) -> Iterator[tuple[Slip, Array]]:
    Y = Y - Y.mean(axis=0)
    lengths = np.linalg.norm(Y, axis=0)
    if lengths.any():
        factor = np.linalg.norm(ours) / np.linalg.norm(Y)
        yield Slip(slips.SCALE, f"It fits once multiplied by {factor:.6g}."), Y * factor
        unit = Y[:, lengths > 0] / lengths[lengths > 0]
        values = (unit * (problem.gram @ unit)).sum(axis=0)
        slip = Slip(AXES, "Each axis needs the square root of its eigenvalue as its length.")
        yield slip, unit * np.sqrt(values.clip(0))


def _unfinished(report: Report) -> Slip | None:
    if report.status == SUBOPTIMAL and report.distance < _NEAR:
        return Slip(slips.EARLY, "It is near the optimum, but has not reached it.")
    return None
