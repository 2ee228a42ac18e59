"""A convex problem in M, stated once and solved by anything."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from cvxmetric._arrays import Array, as_amount, as_indices, require_choice
from cvxmetric.errors import InputError
from cvxmetric.evidence.base import Evidence
from cvxmetric.evidence.block import Block
from cvxmetric.evidence.blocks import Blocks
from cvxmetric.evidence.pairs import Pairs
from cvxmetric.model import screening
from cvxmetric.model.frame import Frame, axes
from cvxmetric.model.penalties import CloseBudget
from cvxmetric.model.terms import CurvedPenalty, LinearPenalty, Loss, Penalty

# A relative tolerance needs a floor where the optimum is 0. These objectives have no units.
_SMALLEST_OBJECTIVE = 1e-4


@dataclass(frozen=True)
class Point:
    """A candidate answer: a factor L of shape (k, d), and the problem's thresholds."""

    factor: Array
    thresholds: Array

    def scaled(self, by: float) -> "Point":
        """The point with M and the thresholds multiplied by a number."""
        return Point(self.factor * np.sqrt(by), self.thresholds * by)


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    r"""Minimise :math:`\sum_i c_i\,\mathrm{loss}_i(M, \tau) + \sum \mathrm{penalties}(M)`.

    The variables are :math:`M \succeq 0` and, where pairs meet a margin loss, :math:`\tau \ge 0`.

    Parameters
    ----------
    evidence : Pairs, Triplets or Quadruplets
        The comparisons.
    loss : Loss
        A loss from `cvxmetric.terms`, or a `MarginLoss` of your own.
    penalties : sequence of Penalty
        Any number of linear penalties, and at most one that is not linear.
    structure : {"full", "diagonal"}
        The form of M.
    constraints : callable, optional
        ``lambda M, tau: [...]`` returns CVXPY constraints on M in the features' own units.
    loss_weight : float, optional
        By default the shares :math:`c_i` take a weighted mean, and `tol` is absolute. With this
        they are ``loss_weight`` times the comparisons' weights, and `tol` is relative.
    budget : CloseBudget, optional
        Needed by the losses that maximise far distances, and by no others.
    groups : array_like of int, shape (N,), optional
        Gives each group of pairs, numbered from 0, a threshold of its own.
    name : str
        What fits and explanations call the method.
    """

    evidence: Evidence
    loss: Loss
    penalties: Sequence[Penalty] = field(default=())
    _: KW_ONLY
    structure: str = "full"
    constraints: Callable[[Any, Any], Any] | None = None
    loss_weight: float | None = None
    budget: CloseBudget | None = None
    groups: Any = None
    name: str = "custom"

    def __post_init__(self) -> None:
        screening.require_terms_fit(self.evidence, self.loss, self.penalties, self.budget)
        object.__setattr__(self, "penalties", tuple(p for p in self.penalties if not p.is_zero))
        require_choice(self.structure, ["full", "diagonal"], "structure")
        if self.constraints is not None and not callable(self.constraints):
            raise InputError("constraints must be a function. Pass lambda M, tau: [...].")
        if self.loss_weight is not None:
            as_amount(self.loss_weight, "loss_weight", positive=True)
        if self.groups is not None:
            n = len(self.evidence)
            groups = as_indices(np.reshape(self.groups, (-1, 1)), 1, n, "groups")[:, 0]
            screening.require_mixed_groups(self.evidence, self.loss, groups)
            object.__setattr__(self, "groups", groups)
        if isinstance(self.evidence, Pairs):
            screening.screen_pairs(self.evidence, self.loss)

    def to_cvxpy(self) -> Any:
        """State the problem in CVXPY.

        Returns
        -------
        cvxpy.Problem
            A new problem with the same optimal value. ``var_dict["M"]`` is the matrix in the
            features' own units, and ``var_dict["tau"]`` the threshold if there is one. M is tied
            to a whitened twin, ``"M_white"``, which keeps solvers accurate on unscaled data.
        """
        from cvxmetric.model.program import public_program

        return public_program(self)

    @property
    def _n_thresholds(self) -> int:
        if self.groups is not None:
            return int(self.groups.max()) + 1
        return int(self.loss.thresholded and isinstance(self.evidence, Pairs))

    @property
    def _sense(self) -> float:
        """The objective that users see is this times the one that is minimised."""
        return 1.0 if self.loss.degree is None else -1.0

    @property
    def _curved(self) -> CurvedPenalty | None:
        return next((p for p in self.penalties if isinstance(p, CurvedPenalty)), None)

    @property
    def _may_separate(self) -> bool:
        """Whether a metric that gets every comparison right shows that no minimiser exists."""
        return self.loss.never_flat and not self.penalties and self.constraints is None

    def _allowance(self, objective: float, tol: float) -> float:
        """The largest gap that counts as optimal."""
        if self.budget is not None:
            return tol * abs(objective)
        if self.loss_weight is None:
            return tol
        return tol * max(abs(objective), _SMALLEST_OBJECTIVE)

    def _blocks(self) -> Blocks:
        """The evidence, with each comparison's share of the objective and its group."""
        factor = self.loss_weight or 1 / self.evidence._total_weight
        return self.evidence._blocks().map(partial(_weigh, self.loss, factor, self.groups))

    def _frame(self, basis: Array) -> Frame:
        return Frame(self.evidence, basis, self.structure == "diagonal")

    def _white_frame(self, whole: bool) -> Frame:
        """Coordinates in which the evidence is white, over its span or the whole space."""
        if self.structure == "diagonal":
            spanned, null = axes(self.evidence._scale)
        else:
            spanned, null = self.evidence._spread.basis, self.evidence._spread.null
        return self._frame(np.hstack([spanned, null]) if whole else spanned)

    def _linear_part(self, frame: Frame) -> Array:
        """The sum of the linear penalties' matrices."""
        matrices = (p.matrix(frame) for p in self.penalties if isinstance(p, LinearPenalty))
        return sum(matrices, np.zeros((frame.size, frame.size)))

    def __repr__(self) -> str:
        terms = [self.loss, *self.penalties, *([self.budget] if self.budget else [])]
        return (
            f"<Problem {self.name}: {len(self.evidence):,} {self.evidence._noun}s, "
            f"{self.evidence.n_features} features, {self.structure} M; "
            f"{', '.join(map(repr, terms))}{'; constrained' * (self.constraints is not None)}>"
        )


def _weigh(loss: Loss, factor: float, groups: Array | None, block: Block) -> Block:
    share = block.share * (block.signs[0] > 0) if loss.far_only else block.share
    if loss.worst_case:
        share = (share > 0).astype(float)
    elif share.strides == (0,):  # one number that stands for a long block stays one number
        share = np.broadcast_to(share[:1] * factor, share.shape)
    else:
        share = share * factor
    return replace(
        block,
        share=share,
        groups=None if groups is None else groups[block.start : block.start + len(block)],
    )
