"""What a solver proposes. None of it is believed until it has been checked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cvxmetric._arrays import Array
from cvxmetric.evidence.block import Block
from cvxmetric.model.check import scores
from cvxmetric.model.problem import Point, Problem
from cvxmetric.model.terms import Loss


@dataclass(frozen=True)
class Candidate:
    """A point, with the solver's own idea of its minimised objective and its gap.

    Attributes
    ----------
    ready
        The solver expects the check to pass.
    weigh
        Gives a block's dual weights. By default they are the loss's slopes at the point.
    all_right
        The point seems to get every comparison right.
    multipliers
        The dual variables of the user's constraints.
    """

    point: Point
    value: float
    gap: float
    ready: bool
    weigh: Callable[[Block], Array] | None = None
    all_right: bool = False
    multipliers: tuple[Any, ...] = ()

    def within_budget(self, spent: float, loss: float, degree: float) -> "Candidate":
        """The candidate scaled to spend exactly its budget."""
        factor = spent**-degree
        point = self.point.scaled(1 / spent)
        return replace(self, point=point, value=loss * factor, gap=self.gap * factor)

    def weights(self, problem: Problem) -> Any:
        """The dual weights, one for each comparison."""
        weigh = self.weigh or partial(slope_weights, problem.loss, self.point)
        return problem.evidence._join(problem._blocks().map(weigh))


def slope_weights(loss: Loss, point: Point, block: Block) -> Array:
    """The weights whose affine functions touch the loss at the point."""
    return loss.expand(scores(block, point), block.signs)[1] * (block.share > 0)
