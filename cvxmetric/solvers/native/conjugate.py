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

# The projected differences are held between products if they have no more numbers than this.
_HELD_NUMBERS = 2**25


class Accuracy(NamedTuple):
    """A solve may stop when its residual is small enough by either measure.

    `relative` is a share of the right side. `dual` is a size in the barrier's own norm, in which
    the dual matrix diag(s) has size sqrt(sum(s)).
    """

    relative: float = 0.0
    dual: float = 0.0


class Iterative:
    """Solves for one right side after another, each from the last solution."""

    def __init__(self, hessian: Hessian, interrupted: Callable[[], bool]) -> None:
        at, rows = hessian.at, hessian.rows
        self._interrupted, self._n_thresholds = interrupted, len(at.tau)
        A, own, mass = rows.map(partial(_scatter, len(at.tau))).sum()
        A = A * np.sqrt(2 / mass) if mass > 0 else A
        K = np.zeros_like(A) if hessian.K is None else hessian.K
        root = at.s**-0.25
        basis = root[:, None] * np.linalg.eigh((A + K) * np.outer(root, root))[1]
        # In this basis, scaled so that the preconditioner has a unit diagonal, float32 will do.
        a, k = (np.einsum("ij,ij->j", basis, part @ basis) for part in (A, K))
        b = 1 / np.sqrt(1 + a**2 + k**2)
        self._basis, self._K = basis * np.sqrt(b), None
        if hessian.K is not None:
            self._K = self._basis.T @ K @ self._basis
        self._barrier, self._own = np.outer(b, b), own + at.sigma / at.tau
        self._unit = float(mass) or 1.0
        self._rows = rows.map(partial(_single, self._basis, self._unit))
        if hessian.n_rows * len(A) <= _HELD_NUMBERS:
            self._rows = self._rows.keep()
        self._diagonal = np.outer(a * b, a * b) + np.outer(k * b, k * b) + self._barrier
        self._solution, self._image = np.zeros_like(A), np.zeros_like(A)
        self._sums = np.zeros(len(at.tau))

    def solve(
        self, R: Array, r_tau: Array, accuracy: Accuracy, most: int
    ) -> tuple[Array, Array, bool]:
        """The move, and whether it reached the accuracy within `most` products."""
        right = self._basis.T @ R @ self._basis
        if self._n_thresholds:
            right += self._unit * self._rows.map(partial(_push, r_tau / self._own)).sum()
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
        norm = np.abs(V).max()
        changes: Blocks = self._rows.map(partial(_change, (V / norm).astype(np.float32)))
        sums = np.zeros(0)
        if self._n_thresholds:
            changes = changes.keep()
            sums = self._unit * changes.map(partial(_group_sums, self._n_thresholds)).sum()
        pushes = self._rows.map(partial(_push, -sums / self._own), changes)
        image = self._unit * norm * pushes.sum()
        image = (image + image.T) / 2 + self._barrier * V
        return (image if self._K is None else image + self._K @ V @ self._K), norm * sums


def _scatter(n_thresholds: int, block: Block) -> tuple[Array, Array, float]:
    weights = block.share * np.abs(block.signs)
    scaled = block.z * np.sqrt(weights)[:, None, :]
    A = total(arm @ arm.T for arm in scaled)
    return A, block.group_sums(block.share, n_thresholds), block.share.sum() * len(scaled)


def _single(basis: Array, unit: float, block: Block) -> Block:
    return replace(block, z=block.project(basis).z.astype(np.float32), share=block.share / unit)


def _change(V: Array, block: Block) -> tuple[Array, Array, Array | None]:
    return (block.signs * block.forward(V)).sum(axis=0), block.share * block.signs[0], block.groups


def _group_sums(n_thresholds: int, change: tuple[Array, Array, Array | None]) -> Array:
    values, weights, groups = change
    if groups is None:
        return np.array([values @ weights])
    return np.bincount(groups, values * weights, n_thresholds)


def _push(shift: Array, block: Block, change: tuple[Array, ...] | None = None) -> Array:
    along = block.signs[0] * block.spread_out(shift) + (0 if change is None else change[0])
    return block.adjoint((block.signs * block.share * along).astype(np.float32)).astype(float)
