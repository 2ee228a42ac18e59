"""A search for vectors at which a function breaks an axiom of a norm."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from cvxmetric._arrays import Array, as_count
from cvxmetric.teaching._chords import value_at

AXIOMS = ("non-negativity", "definiteness", "homogeneity", "triangle inequality")
# A length below this share of its parts' lengths is rounding: the root of a cancelled square.
_ROUNDING = 1e-6
_FACTORS = (-1.0, 2.0, 0.5, -10.0)

Length = Callable[[Array], float]
# The vectors or numbers that break an axiom, and a sentence that shows it.
Failure = tuple[tuple[Any, ...], str]


@dataclass(frozen=True, eq=False, repr=False)
class NormCheck:
    """What `check_norm` found.

    Attributes
    ----------
    failures : dict
        A counterexample for each axiom that failed: ``(x,)`` under "non-negativity" or
        "definiteness", ``(c, x)`` under "homogeneity", ``(x, y)`` under "triangle inequality".
    """

    failures: dict[str, tuple[Any, ...]]
    _shown: dict[str, str]

    def __repr__(self) -> str:
        lines = [f"{axiom}: {self._shown.get(axiom, 'no failure found')}" for axiom in AXIOMS]
        verdict = "Not a norm." if self.failures else "Finding no failure proves nothing."
        return "\n".join([*lines, verdict])


def check_norm(
    function: Callable[[Array], Any], n_features: int, *, random_state: Any = 0
) -> NormCheck:
    r"""Look for a counterexample to each of the four axioms of a norm.

    They are :math:`f(x) \ge 0`; :math:`f(x) = 0` exactly when :math:`x = 0`;
    :math:`f(cx) = |c| f(x)`; and :math:`f(x + y) \le f(x) + f(y)`. Finding none proves nothing.
    A length counts as 0 below a millionth of the lengths of its components along the axes.

    Parameters
    ----------
    function : callable
        Takes a vector and returns its length. For a learned metric, pass
        ``lambda x: np.linalg.norm(metric.components @ x)``.
    n_features : int
        The number of entries in a vector.
    random_state : int or numpy.random.Generator
        The seed.
    """
    f, axes = partial(value_at, function), np.eye(as_count(n_features, "n_features"))
    lengths = np.array([f(axis) for axis in axes])
    unit = np.where((lengths > 0) & np.isfinite(lengths), lengths, 1.0)
    drawn = np.random.default_rng(random_state).normal(size=(500, len(axes))) / unit
    # The axes come first, so that a counterexample is as plain as can be.
    vectors = [*axes, *-axes, *drawn]
    pairs = [*combinations(axes[:10], 2), *zip(vectors, vectors[::-1], strict=True)]
    found = (_sign(f, vectors), _zero(f, lengths, unit), _scaling(f, vectors), _triangle(f, pairs))
    failed = {axiom: failure for axiom, failure in zip(AXIOMS, found, strict=True) if failure}
    return NormCheck(
        {axiom: failure[0] for axiom, failure in failed.items()},
        {axiom: f"FAILS, as {failure[1]}" for axiom, failure in failed.items()},
    )


def _sign(f: Length, vectors: list[Array]) -> Failure | None:
    for x in vectors:
        if not 0 <= f(x) < np.inf:
            return (x,), f"f({_show(x)}) = {f(x):.4g}"
    return None


def _zero(f: Length, lengths: Array, unit: Array) -> Failure | None:
    origin = np.zeros(len(unit))
    if f(origin) != 0:
        return (origin,), f"f({_show(origin)}) = {f(origin):.4g}"
    if (lengths == 0).any():
        axis = np.eye(len(unit))[np.argmax(lengths == 0)]
        return (axis,), f"f({_show(axis)}) = 0"
    x = _shortest(lambda v: f(v / unit), len(unit)) / unit
    # Squares and other powers are small sooner than lengths are, so compare with a short axis.
    reach = f(np.eye(len(unit))[0] * _ROUNDING / unit[0])
    if abs(f(x)) <= min(reach, _ROUNDING):
        x = x / x[np.abs(x).argmax()]
        return (x,), f"f({_show(x)}) = 0, to within rounding"
    return None


def _shortest(f: Length, d: int) -> Array:
    """The unit vector that f makes shortest, as far as a local search can tell."""
    from scipy.optimize import minimize

    # Chance never hits a null vector. If f(x)^2 = x'Mx this recovers M, and else it is a guess.
    axes = np.eye(d)
    squares = np.nan_to_num([[np.square([f(a + b), f(a - b)]) for a in axes] for b in axes])
    guess = np.linalg.eigh(squares[..., 0] - squares[..., 1])[1][:, 0]

    def length(v: Array) -> float:
        return float(np.nan_to_num(abs(f(v / np.linalg.norm(v))), nan=np.finfo(float).max))

    options = {"xatol": 1e-10, "fatol": 1e-10, "maxfev": 2000}
    # The nudge avoids the root of a square that rounds to just below 0.
    nudged = (guess + step * axis for step in (0, _ROUNDING / 10) for axis in axes)
    found = minimize(length, min(nudged, key=length), method="Nelder-Mead", options=options).x
    return found / np.linalg.norm(found)


def _scaling(f: Length, vectors: list[Array]) -> Failure | None:
    for x in vectors:
        for c in _FACTORS:
            scaled, expected = f(c * x), abs(c) * f(x)
            if abs(scaled - expected) > _ROUNDING * (abs(scaled) + abs(expected)):
                shown = f"f({c:g} x) = {scaled:.7g} but {abs(c):g} f(x) = {expected:.7g}"
                return (c, x), f"{shown} for x = {_show(x)}"
    return None


def _triangle(f: Length, pairs: list[tuple[Array, Array]]) -> Failure | None:
    for x, y in [*pairs, *((x, x) for x, _ in pairs)]:
        direct, detour = f(x + y), f(x) + f(y)
        if direct - detour > _ROUNDING * abs(detour):
            shown = f"f(x + y) = {direct:.7g} > {detour:.7g} = f(x) + f(y)"
            return (x, y), f"{shown} for x = {_show(x)}, y = {_show(y)}"
    return None


def _show(x: Array) -> str:
    return f"[{', '.join(f'{value + 0.0:.4g}' for value in x)}]"
