"""A solve's certificate as JSON fields, as text, and as an exit code."""

from typing import Any

from cvxmetric.cli._output import DONE, NOT_PROVED, Lines, table
from cvxmetric.model.certificate import OPTIMAL, SEPARABLE, Certificate
from cvxmetric.results.result import Result

_HEADLINES = {
    OPTIMAL: "Proved optimal: no other answer is better by more than the gap",
    SEPARABLE: "Separable: this metric gets every comparison right, so none is best",
}


def exit_code(certificate: Certificate) -> int:
    """0 if there is nothing left to find, and otherwise 1."""
    return DONE if certificate.proved else NOT_PROVED


def proof_fields(method: str, certificate: Certificate) -> dict[str, Any]:
    """The fields with which every ``--json`` report of a certificate starts."""
    names = ("status", "objective", "bound", "gap", "tol", "note")
    return {"method": method} | {name: getattr(certificate, name) for name in names}


def result_fields(result: Result) -> dict[str, Any]:
    """The proof, and the route that led to it."""
    route = {"solver": result.solver, "seconds": result.seconds}
    return proof_fields(result.method, result.certificate) | route


def verdict(result: Result, *more: tuple[str, str]) -> Lines:
    """The verdict, the numbers that back it, and `more` labelled lines."""
    proof = result.certificate
    rows = [
        ("objective", f"{proof.objective:.9g}"),
        ("bound", f"{proof.bound:.9g}"),
        ("gap", f"{proof.gap:.1e}"),
        ("solver", f"{result.solver}, {result.seconds:.2f} s"),
    ]
    unproven = "Unproven: the optimum lies between the objective and the bound"
    return [_HEADLINES.get(proof.status, unproven), *table([*rows, *more], "<<")]
