"""Write an answer with its data and dual weights, for a check that needs only NumPy."""

from typing import Any

import numpy as np

from cvxmetric._atomic import PathLike, atomic_write
from cvxmetric.errors import InputError
from cvxmetric.evidence.block import Block, concatenate
from cvxmetric.model import losses, noises, penalties
from cvxmetric.model.certificate import INFEASIBLE
from cvxmetric.model.memory import require_memory
from cvxmetric.model.problem import Problem
from cvxmetric.model.spectral.centring import corrected_squares
from cvxmetric.model.spectral.discriminant import DiscriminantProblem
from cvxmetric.results.embedding import EmbeddingFit
from cvxmetric.results.fit import Fit
from cvxmetric.validation.convex import point_of
from cvxmetric.validation.report import Report

_FORMAT = "cvxmetric proof 1"
# By exact type: a subclass may compute something else.
_LOSSES: dict[type, str] = {
    noises.Logistic: "logistic",
    noises.Gaussian: "gaussian",
    noises.Laplace: "laplace",
    noises.HyperbolicSecant: "hypsecant",
    losses.Hinge: "hinge",
    losses.SmallestFar: "smallest far",
    losses.FarDistance: "far distance",
    losses.BoundSlack: "bound slack",
    losses.SquaredResidual: "squared residual",
}


def export_proof(result: Fit | EmbeddingFit | Report, path: PathLike) -> None:
    """Write the data, the answer and the dual weights as one NPZ file, with no pickle.

    The manual's page "Rechecking a proof" verifies the file without this package.
    **The file holds the training data.**

    Parameters
    ----------
    result : Fit or Report
        From `solve`, or from `certify` for someone else's answer.
    path : path
    """
    fit: Any = result.solution if isinstance(result, Report) else result
    problem = getattr(fit, "problem", None)
    if problem is None:
        raise InputError(
            "A proof needs the problem's data, which a model file does not keep. "
            "Pass the result of cm.solve, or of cm.certify(problem, model)."
        )
    if isinstance(result, Report):
        certificate, answer, tau = result, result._scored, result.threshold
    elif isinstance(result, EmbeddingFit):
        certificate, answer, tau = fit.certificate, result.embedding, None
    else:
        certificate, answer, tau = (
            fit.certificate,
            result.metric.components,
            point_of(fit).thresholds,
        )
    if certificate.status == INFEASIBLE or not np.isfinite(certificate.gap):
        raise InputError(f"{certificate!r} proves nothing. Export a feasible answer with a bound.")
    arrays = {"format": _FORMAT, "objective": certificate.objective, "bound": certificate.bound}
    if isinstance(problem, Problem):
        arrays |= _terms(problem) | _comparisons(problem)
        arrays |= {"kind": "metric", "L": answer, "weights": certificate.weights}
        arrays["tau"] = np.atleast_1d(tau) if problem._n_thresholds else np.zeros(0)
    elif isinstance(problem, DiscriminantProblem):
        rows, scatters = problem.rows, problem.scatters
        arrays |= {"kind": "lda", "L": answer, "X": rows.table, "classes": rows.codes}
        arrays |= {"k": problem.n_components, "shrinkage": scatters.shrinkage}
    else:
        squares = corrected_squares(problem.distances, problem.correction, problem.constant)
        np.fill_diagonal(squares, 0)
        arrays |= {"kind": "mds", "Y": answer, "squares": squares, "k": problem.n_components}
    plain: Any = {name: np.asarray(value) for name, value in arrays.items()}
    with atomic_write(path) as stream:
        np.savez_compressed(stream, **plain)


def _terms(problem: Problem) -> dict[str, Any]:
    if problem.constraints is not None:
        raise _is_code("The constraints are a function")
    if type(problem.loss) not in _LOSSES:
        raise _is_code(f"{type(problem.loss).__name__} is a loss of your own")
    d = problem.evidence.n_features
    terms: dict[str, Any] = {"loss": _LOSSES[type(problem.loss)], "structure": problem.structure}
    terms |= {"trace": 0.0, "pull": np.zeros((0, d))}
    if isinstance(problem.loss, losses.BoundSlack):
        terms["bounds"] = [problem.loss.upper, problem.loss.lower]
    if problem.budget is not None:
        terms["shrinkage"] = problem.budget.shrinkage
    for penalty in problem.penalties:
        if type(penalty) is penalties.Trace:
            terms["trace"] += penalty.weight
        elif type(penalty) is penalties.Pull:
            terms["pull"] = np.vstack([terms["pull"], penalty.weight**0.5 * penalty.differences])
        elif type(penalty) is penalties.Ridge:
            terms["ridge"] = penalty.weight
        elif type(penalty) is penalties.LogDet:
            terms |= {"logdet": penalty.weight, "offset": penalty.offset}
            terms["prior"] = penalty.prior_components(d)
        else:
            raise _is_code(f"{type(penalty).__name__} is a penalty of your own")
    return terms


def _comparisons(problem: Problem) -> dict[str, Any]:
    evidence = problem.evidence
    size = 24 * len(evidence) * evidence._arms * (evidence.n_features + 3)
    require_memory(size, f"A proof with {len(evidence):,} comparisons", "Export a smaller problem.")
    whole = concatenate(evidence._blocks().map(_listed).collect())
    return {
        "z": whole.z.transpose(0, 2, 1),
        "signs": whole.signs,
        "counts": whole.share,
        "loss_weight": problem.loss_weight or 1 / evidence._total_weight,
        "groups": np.zeros(len(whole), int) if problem.groups is None else problem.groups,
    }


def _listed(block: Block) -> Block:
    return block.take(np.arange(len(block)))


def _is_code(what: str) -> InputError:
    return InputError(
        f"{what}, and a proof file holds no code. "
        "Send the problem's source, so that the reader can run cm.certify."
    )
