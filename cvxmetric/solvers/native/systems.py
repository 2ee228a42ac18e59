"""Newton's equations, and the two ways to solve them exactly.

In coordinates where X = I, the Hessian has three parts: the barrier's, which acts entry by entry;
a ridge's, V -> KVK; and the comparisons', sum(share * f f') with f = sum(signs * (zz', -1)) over
arms. The blocks here hold the loss's curvature as their shares, and its direction as their signs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg, sparse

from cvxmetric._arrays import Array
from cvxmetric.evidence.block import Block, concatenate
from cvxmetric.evidence.blocks import Blocks, even_cuts
from cvxmetric.solvers.native.cone import Interior

Solve = Callable[[Array, Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Hessian:
    """The three parts of the Hessian at a point.

    If `rows` are too many to hold, `source` has the blocks that they are projected from, and the
    basis of that projection.
    """

    rows: Blocks
    n_rows: int
    at: Interior
    K: Array | None
    diagonal: bool
    source: tuple[Blocks, Array] | None = None


class ByUnknowns:
    """Factor the Hessian itself, with the thresholds eliminated: for few features.

    Given an `earlier` one, it takes the comparisons' part from there, and saves a sweep.
    """

    def __init__(self, hessian: Hessian, earlier: "ByUnknowns | None" = None) -> None:
        at, self._turn = hessian.at, hessian.at.turn
        self._entries = i, j, count = _entries(len(at.s), hessian.diagonal)
        if earlier is None:
            sums = hessian.rows.map(partial(_gram, hessian.diagonal, len(at.tau))).sum()
        else:
            H, cross, own = earlier._sums
            change = self._both_sides(np.linalg.solve(earlier._turn, at.turn).T)
            sums = change @ H @ change.T, cross @ change.T, own
        self._sums: tuple[Array, Array, Array] = sums
        self._cross, self._own = sums[1] * count, sums[2] + at.sigma / at.tau
        H = sums[0] * count
        if hessian.K is not None:
            H += self._both_sides(hessian.K)
        H.flat[:: len(H) + 1] += at.stiffness[i, j]
        H *= count[:, None]
        if len(at.tau):
            scaled = self._cross / np.sqrt(self._own)[:, None]
            H -= scaled.T @ scaled
        self._inverse = _factor(H)

    def __call__(self, R: Array, r_tau: Array) -> tuple[Array, Array]:
        i, j, count = self._entries
        entries = self._inverse(count * R[i, j] + (r_tau / self._own) @ self._cross)
        dX = np.zeros_like(R)
        dX[i, j] = dX[j, i] = entries
        return dX, (r_tau + self._cross @ entries) / self._own

    def _both_sides(self, C: Array) -> Array:
        """The map from V to CVC', on free entries."""
        i, j, count = self._entries
        Ci, Cj = C[i], C[j]
        return (Ci[:, i] * Cj[:, j] + Ci[:, j] * Cj[:, i]) * (count / 2)


class ByRows:
    """Factor the comparisons' kernel, by Woodbury's identity: for few of them, and no ridge."""

    def __init__(self, hessian: Hessian) -> None:
        at, rows = hessian.at, concatenate(hessian.rows.collect())
        self._hessian, self._rows, self._give = hessian, rows, at.tau / at.sigma
        weights, z = rows.signs * np.sqrt(rows.share), rows.z * at.s[:, None] ** -0.25
        # Weights go inside the square, as roots, and their signs are put back afterwards.
        z, signs = z * np.sqrt(np.abs(weights))[:, None, :], np.sign(weights)
        kernel = np.eye(len(rows))
        for a, b in combinations_with_replacement(range(len(z)), 2):
            term = (z[a] ** 2).T @ z[b] ** 2 if hessian.diagonal else z[a].T @ z[b]
            if not hessian.diagonal:
                term *= term
            if (signs[a] != signs[b, 0]).any() or (signs[b] != signs[b, 0]).any():
                term *= signs[a][:, None]
                term *= signs[b]
            kernel += term
            if a != b:
                kernel += term.T
        if len(self._give):
            together = 1.0 if rows.groups is None else rows.groups[:, None] == rows.groups
            kernel += np.outer(weights[0] * rows.spread_out(self._give), weights[0]) * together
        self._inverse = _factor(kernel)

    def __call__(self, R: Array, r_tau: Array) -> tuple[Array, Array]:
        return self.with_weights(R, r_tau, 0.0)[:2]

    def with_weights(
        self, R: Array, r_tau: Array, wanted: Array | float
    ) -> tuple[Array, Array, Array]:
        """Also the change in the weights, which is share * (wanted - the change in the margins).

        Solving for it directly keeps the digits that forming it from the move would lose.
        """
        rows, stiffness, root = self._rows, self._hessian.at.stiffness, np.sqrt(self._rows.share)
        free = rows.margin_change(R / stiffness, r_tau * self._give)
        change = root * self._inverse(root * (wanted - free))
        pushed = rows.signs * change
        dX = (R + restrict(rows.adjoint(pushed), self._hessian.diagonal)) / stiffness
        return dX, (r_tau - rows.group_sums(pushed, len(self._give))) * self._give, change


def restrict(G: Array, diagonal: bool) -> Array:
    """The symmetric or the diagonal part."""
    return np.diag(np.diag(G)) if diagonal else (G + G.T) / 2


@cache
def _entries(r: int, diagonal: bool) -> tuple[Array, Array, Array]:
    """The free entries of X, and how many times each appears in it."""
    i, j = np.diag_indices(r) if diagonal else np.triu_indices(r)
    return i, j, np.where(i == j, 1.0, 2.0)


def _gram(diagonal: bool, n_thresholds: int, block: Block) -> tuple[Array, Array, Array]:
    p = len(_entries(block.z.shape[1], diagonal)[0])
    H, cross = np.zeros((p, p)), np.zeros((n_thresholds, p))
    weights = block.signs * np.sqrt(block.share)
    for start, stop in even_cuts(len(block), max(2**17 // p, 1024)):
        f = _lift(block.z[:, :, start:stop], weights[:, start:stop], diagonal)
        H += f @ f.T
        if block.groups is not None:
            places = (block.groups[start:stop], np.arange(stop - start))
            members = sparse.csr_array(
                (weights[0, start:stop], places), (n_thresholds, stop - start)
            )
            cross += members @ f.T
        elif n_thresholds:
            cross += f @ weights[0, start:stop]
    return H, cross, block.group_sums(block.share, n_thresholds)


def _lift(z: Array, weights: Array, diagonal: bool) -> Array:
    """The free entries of sum(weights * zz') over arms, a column for each comparison."""
    weighted = z * weights[:, None, :]
    if diagonal:
        return (weighted * z).sum(axis=0)
    arms, r, n = z.shape
    f, row = np.empty((r * (r + 1) // 2, n)), 0
    for i in range(r):
        part = np.multiply(weighted[0, i], z[0, i:], out=f[row : row + r - i])
        if arms == 2:
            part += weighted[1, i] * z[1, i:]
        row += r - i
    return f


def _factor(H: Array) -> Callable[[Array], Array]:
    """Solve by Cholesky, nudging the diagonal if rounding has made H indefinite."""
    if not np.isfinite(diagonal := np.abs(np.diag(H))).all():
        raise np.linalg.LinAlgError("Newton's equations overflowed")
    for nudge in (0, 1e-14, 1e-12, 1e-10, 1e-7, 1e-3):
        np.fill_diagonal(H, diagonal * (1 + nudge))
        factor, failed = linalg.lapack.dpotrf(H.T, lower=True, clean=False)
        if not failed:
            return lambda b: linalg.lapack.dpotrs(factor, b, lower=True)[0]
    raise np.linalg.LinAlgError("Newton's equations are singular")
