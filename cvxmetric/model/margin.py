"""Losses that depend on a comparison only through its margin."""

from abc import abstractmethod
from typing import Any

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.model.terms import Loss, no_conic_form

# Margins from 1e6 down to -1e6, closest together near 0.
_GRID = -np.sinh(np.linspace(-14.5, 14.5, 16385))
_DERIVED = (
    "dual", "to_cvxpy", "_taylor", "cap", "kink", "noise",
    "formula", "latex", "reason", "dual_formula", "dual_latex",
)  # fmt: skip


def margins(x: Array, signs: Array) -> Array:
    """How far each comparison is on the right side: l (q - tau), or q_far - q_near."""
    return signs[0] * x[0] if len(x) == 1 else x[1] - x[0]


class MarginLoss(Loss):
    r"""A convex function :math:`f(m)` of the margin that falls to 0 as the margin grows.

    The margin of a pair is :math:`l\,(q - \tau)`, and of a triplet or quadruplet
    :math:`q_{far} - q_{near}`. A new loss gives `value`, `derivative` and `curvature`. With
    `to_cvxpy` it can also go to a conic solver.
    """

    thresholded = True

    def __init_subclass__(cls) -> None:
        # A new function must not inherit the dual of the old one: that would prove false bounds.
        if {"value", "derivative"} & vars(cls).keys():
            for name in _DERIVED:
                if name not in vars(cls):
                    setattr(cls, name, getattr(MarginLoss, name))

    def _flaw(self) -> str:
        """What, on a grid of margins, stops this from being a convex loss that falls to 0."""
        m = np.sinh(np.linspace(-4, 4, 801))
        with np.errstate(all="ignore"):
            f, slope, bend = (
                np.asarray(g(m), float) for g in (self.value, self.derivative, self.curvature)
            )
        if not all(v.shape == m.shape and np.isfinite(v).all() for v in (f, slope, bend)):
            return "it must give a finite number for each margin in an array"
        chord, slack = np.diff(f) / np.diff(m), 1e-9 * (1 + np.abs(slope[1:]))
        failures = {
            "it is not convex": (np.diff(chord, prepend=-np.inf) < -slack) | (bend[1:] < 0),
            "it is negative or rising": (f[1:] < 0) | (slope[1:] > 0),
            "its derivative does not match its value": (chord < slope[:-1] - slack)
            | (chord > slope[1:] + slack),
        }
        if type(self).dual is not MarginLoss.dual:
            excess = self.dual(-slope) - (f - slope * m)
            failures["its dual is too high"] = excess > 1e-9 * (1 + f)
        return next(
            (f"{what} near m = {m[at.argmax()]:.3g}" for what, at in failures.items() if at.any()),
            "",
        )

    @abstractmethod
    def value(self, m: Array) -> Array:
        """f(m)."""

    @abstractmethod
    def derivative(self, m: Array) -> Array:
        """f'(m), which is at most 0. The dual weight of a comparison is -f'(m)."""

    @abstractmethod
    def curvature(self, m: Array) -> Array:
        """f''(m), which is at least 0."""

    def dual(self, a: Array) -> Array:
        r""":math:`H(a) = \inf_m f(m) + a m = -f^*(-a)`, or a number just below it.

        H is concave, and each margin gives one exact point on it. So the chord between the two
        points on either side of a lies below H, and this default returns that chord.
        """
        weights, heights = self._tangents(_GRID)
        usable = np.flatnonzero(np.isfinite(weights) & np.isfinite(heights))
        # Where a weight repeats, the margin nearest 0 has the least rounding error.
        usable = usable[np.argsort(np.abs(_GRID[usable]), kind="stable")]
        weights, first = np.unique(weights[usable], return_index=True)
        rows = usable[first]
        coarse = np.interp(a, weights, heights[rows], left=-np.inf, right=-np.inf)
        m = np.interp(a, weights, _GRID[rows])
        with np.errstate(all="ignore"):
            m = m + np.nan_to_num((-self.derivative(m) - a) / self.curvature(m)).clip(-1, 1)
            width = 1e-7 * (1 + np.abs(m))
            (low, at_low), (high, at_high) = self._tangents(m + width), self._tangents(m - width)
            fine = at_low + (a - low) / (high - low) * (at_high - at_low)
        return np.where(
            a == 0, 0.0, np.where((low <= a) & (a < high), np.fmax(fine, coarse), coarse)
        )

    def to_cvxpy(self, m: Any) -> Any:
        """f(m) as a CVXPY expression, or a tuple of one and the constraints that it needs."""
        raise no_conic_form(self)

    def _tangents(self, m: Array) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            a = -self.derivative(m)
            return a, self.value(m) + a * m

    def _taylor(self, m: Array) -> tuple[Array, Array, Array]:
        return self.value(m), -self.derivative(m), self.curvature(m)

    def values(self, x: Array, signs: Array) -> Array:
        return self.value(margins(x, signs))

    def expand(self, x: Array, signs: Array) -> tuple[Array, Array, Array, Array]:
        return *self._taylor(margins(x, signs)), signs

    def intercepts(self, a: Array, signs: Array) -> Array:
        return self.dual(a)

    def expression(self, x: list[Any], signs: Array) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        form = self.to_cvxpy(cp.multiply(signs[0], x[0]) if len(x) == 1 else x[1] - x[0])
        return form if isinstance(form, tuple) else (form, [])

    @property
    def never_flat(self) -> bool:
        return bool(self.derivative(np.array([20.0]))[0] < 0)
