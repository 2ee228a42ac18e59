"""One sweep of the data: the objective and its derivatives at a point."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.evidence.block import Block, concatenate
from cvxmetric.model.check import weighted_sum
from cvxmetric.model.margin import margins
from cvxmetric.model.terms import Loss
from cvxmetric.solvers.native.cone import Interior
from cvxmetric.solvers.native.systems import Hessian
from cvxmetric.solvers.native.task import HELD_NUMBERS, Task, in_blocks

# A projected block, its scores, and what `Loss.expand` gives for them.
_Expanded = tuple[Block, Array, Array, Array, Array, Array]


@dataclass(frozen=True)
class State:
    """The objective and its derivatives, in coordinates where X = I."""

    at: Interior
    loss: float
    value: float
    G: Array
    h: Array
    hessian: Hessian
    curvature: float
    n_curved: int
    all_right: bool
    barrier: float

    @cached_property
    def gap(self) -> tuple[float, bool]:
        """The gap that the loss's slopes would prove, and whether they are feasible."""
        return self.at.gap_with(self.G, self.h, self.barrier)


def state_at(task: Task, at: Interior) -> State:
    """Sweep the data once. The Hessian is left for whoever asks for it."""
    basis, numbers = task.frame.basis @ at.turn, task.arms * task.frame.size
    expanded = task.blocks.map(partial(_expand, task.loss, basis, at.tau))
    if held := task.n_rows * numbers <= HELD_NUMBERS:
        expanded = expanded.keep()
    quota = 0
    if task.loss.flat_from is not None:  # few rows are curved, so gather those on the way
        quota = 2 * HELD_NUMBERS // (numbers * len(task.blocks)) + 1
    sums = expanded.map(partial(_add_up, task.loss, len(at.tau), quota)).sum()
    loss, G, h, wrong, curvature, n_curved, gathered = sums
    penalty, slope, K = task.penalty(at.turn, at.tau)
    if gathered:
        rows = _at_most(task.hessian_rows, concatenate(gathered))
        hessian = Hessian(in_blocks(rows), len(rows), at, K, task.frame.diagonal)
    else:
        source = None if held else (task.blocks, basis)
        hessian = Hessian(expanded.map(_curved), task.n_rows, at, K, task.frame.diagonal, source)
    G, h = task.frame.restrict(G + slope), h + task.h
    value = loss + penalty
    return State(at, loss, value, G, h, hessian, curvature, n_curved, not wrong, task.barrier)


def _expand(loss: Loss, basis: Array, tau: Array, block: Block) -> _Expanded:
    block = block.project(basis)
    if loss.flat_from is not None:
        block = block.screened(loss.flat_from)
    x = block.lengths() - block.spread_out(tau)
    return block, x, *loss.expand(x, block.signs)


def _add_up(loss: Loss, n_thresholds: int, quota: int, expanded: _Expanded) -> tuple[Any, ...]:
    block, x, values, a, curvature, _ = expanded
    slopes = block.share * loss.slopes(a, block.signs)
    wrong = np.count_nonzero((margins(x, block.signs) <= 0) & (block.share > 0))
    G, h = block.adjoint(slopes), -block.group_sums(slopes, n_thresholds)
    bend = block.share * curvature
    gathered = [_at_most(quota, _curved(expanded))] if quota else []
    n_curved = np.count_nonzero(bend) if quota else len(block)
    return weighted_sum(block.share, values), G, h, wrong, bend.sum(), n_curved, gathered


def _curved(expanded: _Expanded) -> Block:
    block, *_, curvature, direction = expanded
    return block.reweighted(block.share * curvature, direction)


def _at_most(quota: float, block: Block) -> Block:
    """The rows that have a share, or a sample that stands for them."""
    rows = np.flatnonzero(block.share > 0)
    if len(rows) <= quota:
        return block.take(rows)
    # Half the draw is even. The other half favours long rows, which must not be missed.
    rng = np.random.default_rng(0)
    pool = block.take(rng.choice(rows, min(len(rows), 4 * int(quota)), replace=False))
    size = pool.share * pool.lengths().sum(axis=0) ** 2
    chance = np.minimum(quota * (size / (size.sum() or 1.0) + 1 / len(pool)) / 2, 1)
    drawn = np.flatnonzero(rng.random(len(pool)) < chance)
    return pool.take(drawn).reweighted((pool.share / chance)[drawn] * len(rows) / len(pool))
