"""Put each of many thresholds at its own optimum, for a fixed matrix.

A group whose pairs are all far from its threshold has almost no curvature there. Newton's step for
that one threshold then overshoots, and a shared line search would hold back all the rest.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.evidence.block import Block
from cvxmetric.model.terms import Loss
from cvxmetric.solvers.native.cone import Interior
from cvxmetric.solvers.native.task import Task

_MOST_STEPS = 60


def settled(task: Task, at: Interior, mu: float) -> Interior:
    """Solve slope(tau) = mu / tau for each threshold, by Newton's method within a bracket."""
    rows = task.blocks.map(partial(_distances, task.frame.basis @ at.turn)).keep()
    tau, mu = at.tau, mu * at.tau_weight
    low, high = np.zeros_like(tau), np.full_like(tau, np.inf)
    for _ in range(_MOST_STEPS):
        slope, curvature = rows.map(partial(_derivatives, task.loss, tau)).sum()
        excess = slope + task.h - mu / tau
        if (near := np.abs(excess) * tau <= mu / 4).all():
            break
        low, high = np.where(excess < 0, tau, low), np.where(excess > 0, tau, high)
        step = np.minimum(tau - excess / (curvature + mu / tau**2), 4 * tau)
        tau = np.where(near, tau, np.where((low < step) & (step < high), step, (low + high) / 2))
        tau = np.where(np.isfinite(tau), tau, low)
    return replace(at, tau=tau, sigma=mu / tau)


def _distances(basis: Array, block: Block) -> Block:
    """The block with its squared distances in place of its differences."""
    return replace(block, z=block.project(basis).lengths())


def _derivatives(loss: Loss, tau: Array, block: Block) -> tuple[Array, Array]:
    _, a, curvature, _ = loss.expand(block.z - block.spread_out(tau), block.signs)
    slopes = block.share * loss.slopes(a, block.signs)
    return -block.group_sums(slopes, len(tau)), block.group_sums(block.share * curvature, len(tau))
