"""Newton's equations near a kink, for many features and many comparisons.

There the comparisons that end on the kink have a curvature that grows without bound, and the rest
have ever less. The stiffest are solved for exactly, by their kernel. That preconditions conjugate
gradients, which have only the rest to put right.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.evidence.block import Block
from cvxmetric.evidence.blocks import Blocks
from cvxmetric.model.margin import margins
from cvxmetric.solvers.native.systems import ByRows, Hessian, restrict
from cvxmetric.solvers.native.task import in_halves

# Products run in float32, unless a row left out of the kernel outweighs the barrier by this much.
_SOFT_ENOUGH = 1e3


class ByStiffRows:
    """Solves like `ByRows`, but factors the kernel of only `count` of the comparisons."""

    def __init__(self, hessian: Hessian, rows: Block, count: int) -> None:
        self._hessian, self._rows = hessian, rows
        self._root = hessian.at.s**-0.25
        scaled = replace(rows, z=rows.z * self._root[:, None])
        leverage = rows.share * scaled.lengths().sum(axis=0) ** 2
        self._stiff = np.argpartition(-leverage, count - 1)[:count]
        stiff = Blocks.of([rows.take(self._stiff)])
        self._exact = ByRows(replace(hessian, rows=stiff, n_rows=count))
        self._soft = rows.share.copy()
        self._soft[self._stiff] = 0
        leverage[self._stiff] = 0
        dtype = np.float32 if leverage.max() < _SOFT_ENOUGH else np.float64
        z = (scaled.z * self._soft**0.25).astype(dtype)
        self._folded = in_halves(replace(rows, z=z, share=np.sqrt(self._soft)))
        self.products = 0

    def with_weights(
        self, R: Array, r_tau: Array, wanted: Array, allowed: float, tries: Iterable[int]
    ) -> tuple[Array, Array, Array] | None:
        """As in `ByRows`, or None if a product for each of `tries` leaves more than `allowed`."""
        rows, at = self._rows, self._hessian.at
        pushed = rows.signs * (self._soft * wanted)
        R = R + restrict(rows.adjoint(pushed), self._hessian.diagonal)
        r_tau = r_tau - rows.group_sums(pushed, len(r_tau))
        solution = self._precondition(np.r_[R.ravel(), r_tau], wanted[self._stiff])
        n = R.size + len(r_tau)
        give = np.r_[1 / at.stiffness.ravel(), at.tau / at.sigma]
        residual = -self._product(solution)
        # A product with the stiff rows would cost digits, so `image` carries their part along.
        direction, image, size = 0 * solution, 0 * residual, 1.0
        for _ in tries:
            if residual @ (give * residual) <= allowed**2:
                dX, dtau = self._unpack(solution)
                d_weights = self._soft * (wanted - rows.margin_change(dX, dtau))
                d_weights[self._stiff] = solution[n:]
                return dX, dtau, d_weights
            preconditioned = self._precondition(residual, 0.0)
            size, previous = float(residual @ preconditioned[:n]), size
            direction = preconditioned + size / previous * direction
            image = residual + size / previous * image
            whole = image + self._product(direction)
            if not (size > 0 and (curvature := direction[:n] @ whole) > 0):
                break
            solution += size / curvature * direction
            residual = residual - size / curvature * whole
        return None

    def _unpack(self, vector: Array) -> tuple[Array, Array]:
        r, m = len(self._root), len(self._hessian.at.tau)
        return vector[: r * r].reshape(r, r), vector[r * r : r * r + m]

    def _precondition(self, right: Array, wanted: Array | float) -> Array:
        """The move in X, the thresholds and the stiff rows' weights, without the soft rows."""
        dX, dtau, d_weights = self._exact.with_weights(*self._unpack(right), wanted)
        return np.r_[dX.ravel(), dtau, d_weights]

    def _product(self, move: Array) -> Array:
        """The soft rows' Hessian times a move."""
        self.products += 1
        (dX, dtau), outer = self._unpack(move), np.outer(self._root, self._root)
        G, h = self._folded.map(partial(_push, dX / outer, dtau)).sum()
        return np.r_[restrict(G / outer, self._hessian.diagonal).ravel(), h]


def _push(V: Array, dtau: Array, block: Block) -> tuple[Array, Array]:
    """The block's differences hold the fourth root of its curvature, and its shares the root."""
    x = block.forward(V.astype(block.z.dtype)) - block.share * block.spread_out(dtau)
    weights = block.signs * margins(x, block.signs)
    G = block.adjoint(weights.astype(block.z.dtype)).astype(float)
    return G, -block.group_sums(weights * block.share, len(dtau))
