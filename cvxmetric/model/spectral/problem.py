"""What LDA and MDS have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from cvxmetric.model.certificate import Certificate


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SpectralProblem(ABC):
    """A problem that the `n_components` largest eigenpairs of a symmetric matrix solve.

    Attributes
    ----------
    name : str
        What fits and explanations call the method.
    formula : str
        The problem, in one line of plain text.
    reason : str
        Why its global optimum can be found and proved.
    """

    name: ClassVar[str]
    formula: ClassVar[str]
    reason: ClassVar[str]

    n_components: int

    @abstractmethod
    def to_cvxpy(self) -> Any:
        """State the convex twin as a new ``cvxpy.Problem``."""

    @abstractmethod
    def check(self, answer: ArrayLike, weights: ArrayLike, *, tol: float = 1e-6) -> Certificate:
        """Judge an answer from anywhere by the bound that `weights` prove, with no solver."""
