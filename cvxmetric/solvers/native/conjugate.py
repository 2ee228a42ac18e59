"""Newton's equations by conjugate gradients, for many features.

Each product with the Hessian costs one gradient. Were the differences Gaussian, the comparisons'
part would be V -> AVA for their scatter A. One basis makes that and the barrier's part both
diagonal, and their sum is the preconditioner.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.evidence.block import Block
from cvxmetric.evidence.blocks import Blocks, total
from cvxmetric.solvers.native.systems import Hessian
from cvxmetric.solvers.native.task import Task

# Products run in float32. On columns that are only scaled, that loses this factor at most;
# otherwise the differences are projected first, at twice the cost.
_TOLERABLE_CONDITION = 1e4


class Accuracy(NamedTuple):
    """A solve may stop when its residual is small enough by either measure.

    `relative` is a share of the right side. `dual` is a size in the barrier's own norm, in which
    the dual matrix diag(s) has size sqrt(sum(s)).
    """

    relative: float = 0.0
    dual: float = 0.0


class Iterative:
    """Solves for one right side after another, each from the last solution."""

    def __init__(self, task: Task, hessian: Hessian) -> None:
        at, self._interrupted = hessian.at, task.interrupted
        rows, into = _cheapest_rows(task, hessian)
        scatter, own, mass = rows.map(partial(_scatter, len(at.tau))).sum()
        scatter, self._unit = into.T @ scatter @ into, float(mass) or 1.0
        A = scatter * np.sqrt(2 / self._unit)
        K = np.zeros_like(A) if hessian.K is None else hessian.K
        root = at.s**-0.25
        basis = root[:, None] * np.linalg.eigh((A + K) * np.outer(root, root))[1]
        # Scale the basis so that the preconditioner has a unit diagonal.
        a, k = (np.einsum("ij,ij->j", basis, part @ basis) for part in (A, K))
        b = 1 / np.sqrt(1 + a**2 + k**2)
        self._basis = basis = basis * np.sqrt(b)
        self._K = None if hessian.K is None else basis.T @ K @ basis
        self._barrier, self._own = np.outer(b, b), own + at.sigma / at.tau
        self._diagonal = np.outer(a * b, a * b) + np.outer(k * b, k * b) + self._barrier
        self._cross = basis.T @ scatter @ basis
        if rows is hessian.rows:
            self._rows, self._into = rows.map(partial(_projected, basis, self._unit)), None
            self._rows = self._rows if hessian.source else self._rows.keep()
        else:
            scale = np.where(task.frame.evidence._scale > 0, task.frame.evidence._scale, 1)[:, None]
            self._rows = rows.map(partial(_scaled, 1 / scale, self._unit))
            self._into = scale * into @ basis
        self._solution, self._image = np.zeros_like(A), np.zeros_like(A)
        self._sums = np.zeros(len(at.tau))

    def solve(
        self, R: Array, r_tau: Array, accuracy: Accuracy, most: int
    ) -> tuple[Array, Array, bool]:
        """The move, and whether it reached the accuracy within `most` products."""
        right = self._basis.T @ R @ self._basis
        right += self._push(None, r_tau / self._own)
        residual = right - self._image
        direction = residual / self._diagonal
        size = np.vdot(residual, direction)
        goal = accuracy.relative**2 * np.vdot(right, right / self._diagonal)

        def reached() -> bool:
            return size <= goal or np.vdot(residual, residual / self._barrier) <= accuracy.dual**2

        for _ in range(most):
            if reached() or self._interrupted():
                break
            image, sums = self._product(direction)
            if (curvature := np.vdot(direction, image)) <= 0:
                break
            step = size / curvature
            self._solution += step * direction
            self._image += step * image
            self._sums += step * sums
            residual = right - self._image
            preconditioned = residual / self._diagonal
            size, previous = np.vdot(residual, preconditioned), size
            direction = preconditioned + size / previous * direction
        dX = self._basis @ self._solution @ self._basis.T
        return (dX + dX.T) / 2, (r_tau + self._sums) / self._own, bool(reached())

    def _product(self, V: Array) -> tuple[Array, Array]:
        """The Hessian times V with the thresholds eliminated, and V's pull on the thresholds."""
        there = V if self._into is None else self._into @ V @ self._into.T
        norm, n_thresholds = np.abs(there).max(), len(self._own)
        there = (there / norm).astype(np.float32)
        sums = np.full(n_thresholds, np.vdot(self._cross, V))
        if n_thresholds > 1:
            sums = norm * self._unit * self._rows.map(partial(_pull, there, n_thresholds)).sum()
        image = norm * self._push(there, -sums / self._own / norm) + self._barrier * V
        return (image if self._K is None else image + self._K @ V @ self._K), sums

    def _push(self, V: Array | None, shift: Array) -> Array:
        """The change in the gradient when each arm's score changes by z'Vz + shift."""
        if len(shift) > 1:
            return self._swept(partial(_push, V, shift))
        shared = shift.sum() * self._cross  # one threshold needs no sweep
        return shared if V is None else shared + self._swept(partial(_push, V, shift[:0]))

    def _swept(self, push: Callable[[Block], Array]) -> Array:
        G = self._unit * self._rows.map(push).sum()
        G = G if self._into is None else self._into.T @ G @ self._into
        return (G + G.T) / 2


def _cheapest_rows(task: Task, hessian: Hessian) -> tuple[Blocks, Array]:
    """The curved rows, unprojected if that is safe and saves work, and what projects them."""
    if hessian.source is not None:
        blocks, basis = hessian.source
        scaled = task.frame.evidence._scale[:, None] * task.frame.basis
        if np.square(scaled).sum() < _TOLERABLE_CONDITION:
            return blocks.map(_attach, hessian.rows.map(_curvature).keep()), basis
    return hessian.rows, np.eye(task.frame.size)


def _curvature(block: Block) -> tuple[Array, Array]:
    return block.share, block.signs


def _attach(block: Block, curvature: tuple[Array, Array]) -> Block:
    return block.reweighted(*curvature)


def _scatter(n_thresholds: int, block: Block) -> tuple[Array, Array, float]:
    scaled = block.z * np.sqrt(block.share * np.abs(block.signs))[:, None, :]
    A = total(arm @ arm.T for arm in scaled)
    return A, block.group_sums(block.share, n_thresholds), block.share.sum() * len(scaled)


def _projected(basis: Array, unit: float, block: Block) -> Block:
    return replace(block, z=block.project(basis).z.astype(np.float32), share=block.share / unit)


def _scaled(factors: Array, unit: float, block: Block) -> Block:
    z = np.multiply(block.z, factors, out=np.empty_like(block.z, np.float32), casting="same_kind")
    return replace(block, z=z, share=block.share / unit)


def _pull(V: Array, n_thresholds: int, block: Block) -> Array:
    return block.group_sums(block.share * block.forward(V), n_thresholds)


def _push(V: Array | None, shift: Array, block: Block) -> Array:
    x = (0 if V is None else block.forward(V)) + (block.spread_out(shift) if len(shift) else 0)
    weights = block.signs * (block.share * (block.signs * x).sum(axis=0))
    size = np.abs(weights).max(initial=0) or 1.0
    weights = np.where(np.abs(weights) < 1e-15 * size, 0, weights / size)  # denormals are slow
    return size * block.adjoint(weights.astype(np.float32)).astype(float)
