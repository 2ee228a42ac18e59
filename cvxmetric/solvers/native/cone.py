"""A primal-dual point inside the cones, and the steps that keep it there.

The matrix is held as a factor, X = T T', chosen so that in the coordinates z @ T the primal matrix
is the identity and its dual is diagonal. Rounding then stays relative as X nears singular.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.model.frame import Frame


class Move(NamedTuple):
    """A change in the matrix and the thresholds, and in their duals."""

    X: Array
    tau: Array
    S: Array
    sigma: Array


@dataclass(frozen=True)
class Interior:
    """X = turn @ turn.T with dual diag(s), and thresholds tau with duals sigma."""

    turn: Array
    s: Array
    tau: Array
    sigma: Array

    @property
    def tau_weight(self) -> float:
        """The barrier's weight on one threshold: many together count no more than the matrix."""
        return min(1.0, len(self.s) / max(len(self.tau), 1))

    @property
    def degree(self) -> float:
        """On the central path, the duality gap is this times mu."""
        return len(self.s) + self.tau_weight * len(self.tau)

    @property
    def stiffness(self) -> Array:
        """The barrier's Hessian in Nesterov-Todd scaling, which acts entry by entry."""
        root = np.sqrt(self.s)
        return np.outer(root, root)

    def aim(self, mu: float, least: float, trial: Move | None = None) -> tuple[Array, Array]:
        """The duals that centre the point at mu, less the second-order error of a trial move."""
        matrix, vector = np.eye(len(self.s)) * max(mu, least), mu * self.tau_weight / self.tau
        if trial is None:
            return matrix, vector
        root = np.sqrt(self.s)
        product = root[:, None] * (trial.X @ trial.S)
        error = (product + product.T) / np.add.outer(root, root)
        return matrix - error, vector - trial.tau * trial.sigma / self.tau

    def move(self, aim: tuple[Array, Array], dX: Array, dtau: Array) -> Move:
        """Complete a primal move with the dual move that goes with it."""
        dS = aim[0] - np.diag(self.s) - self.stiffness * dX
        return Move(dX, dtau, dS, aim[1] - self.sigma * (1 + dtau / self.tau))

    def room(self, move: Move) -> tuple[float, float]:
        """The primal and dual step lengths at which the move reaches the boundary."""
        lowest = np.linalg.eigvalsh(np.stack([move.X, move.S / self.stiffness]))[:, 0]
        return (
            reach(min(lowest[0], (move.tau / self.tau).min(initial=0))),
            reach(min(lowest[1], (move.sigma / self.sigma).min(initial=0))),
        )

    def gap(
        self, least: float, move: Move | None = None, primal: float = 0, dual: float = 0
    ) -> float:
        """The complementarity, beyond what a log-det penalty asks for, here or after a step."""
        if move is None:
            return float(max(self.s.sum() - least * len(self.s), 0) + self.tau @ self.sigma)
        S = np.diag(self.s) + dual * move.S
        matrix = np.trace(S) + primal * np.vdot(move.X, S) - least * len(S)
        vector = (self.tau + primal * move.tau) @ (self.sigma + dual * move.sigma)
        return float(max(matrix, 0) + vector)

    def gap_with(self, G: Array, h: Array, barrier: float) -> tuple[float, bool]:
        """The gap if the gradients themselves are the duals, and whether they are feasible."""
        g = np.linalg.eigvalsh(G)
        matrix = g - barrier - barrier * np.log(g / barrier) if barrier and g[0] > 0 else np.abs(g)
        return float(matrix.sum() + np.abs(h) @ self.tau), bool(g[0] > 0 and (h >= 0).all())

    def raised(self, mu: float) -> "Interior":
        """The same primal point, with the duals moved mu up the central path."""
        return replace(self, s=self.s + mu, sigma=self.sigma + mu * self.tau_weight / self.tau)

    def stepped(self, frame: Frame, move: Move, primal: float, dual: float) -> "Interior":
        """The point after a step, in its own coordinates."""
        root = np.linalg.cholesky(np.eye(len(self.s)) + primal * move.X)
        s, axes = frame.eigh(root.T @ (np.diag(self.s) + dual * move.S) @ root)
        s = np.maximum(s, np.finfo(float).eps * s.max())
        tau, sigma = self.tau + primal * move.tau, self.sigma + dual * move.sigma
        return Interior(self.turn @ (root @ axes), s, tau, sigma)


def reach(fastest_fall: float) -> float:
    """The step at which a quantity that changes at this relative rate reaches 0."""
    return -1 / fastest_fall if fastest_fall < -1e-12 else 1e12
