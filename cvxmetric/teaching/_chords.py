"""A search for two points between which a function is not convex."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxmetric._arrays import Array, as_count, as_numbers
from cvxmetric.errors import InputError

# An excess below this share of the function's values may be only rounding.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class ChordTest:
    """What `chord_test` found.

    Attributes
    ----------
    ends : (ndarray, ndarray) or None
        Points x and y midway between which the function is above its chord, if any were found.
    excess : float
        How far above: ``f((x + y) / 2) - (f(x) + f(y)) / 2``. It is 0 if none were found.
    n_chords : int
        How many chords could be judged.
    """

    ends: tuple[Array, Array] | None
    excess: float
    n_chords: int

    def __repr__(self) -> str:
        if self.ends is None:
            return (
                f"The function stayed under all {self.n_chords:,} chords tried. "
                "That proves nothing: it may fail to be convex elsewhere."
            )
        x, y = (np.array2string(end, precision=4, prefix="x = ") for end in self.ends)
        height = "is infinite" if np.isinf(self.excess) else f"is {self.excess:.4g} above its chord"
        return f"Not convex: midway between x and y the function {height}.\nx = {x}\ny = {y}"


def chord_test(
    function: Callable[[Array], Any],
    points: int | tuple[int, ...] | Callable[[np.random.Generator], Any],
    *,
    n_chords: int = 1000,
    random_state: Any = 0,
) -> ChordTest:
    r"""Look for x and y with :math:`f((x + y) / 2) > (f(x) + f(y)) / 2`.

    One such pair proves that f is not convex. Finding none proves nothing.

    Parameters
    ----------
    function : callable
        Takes an array and returns a number. To test a set, return 0 inside it and inf outside.
        A chord is skipped if an end is not finite, or if its middle is NaN.
    points : shape or callable
        The shape of the argument, ``()`` for a number: ends are then normal, at scales from 0.1
        to 10. Or a function that draws one point, given a ``numpy.random.Generator``.
    n_chords : int
        How many chords to draw.
    random_state : int or numpy.random.Generator
        The seed.

    Returns
    -------
    ChordTest
        The chord that fails by most, if any fails by more than rounding.
    """
    rng = np.random.default_rng(random_state)
    chords = [_draw(points, rng) for _ in range(as_count(n_chords, "n_chords"))]
    values = np.array([[value_at(function, p) for p in (x, y, (x + y) / 2)] for x, y in chords])
    usable = np.flatnonzero(np.isfinite(values[:, :2]).all(axis=1) & ~np.isnan(values[:, 2]))
    if not len(usable):
        raise InputError(
            "The function was not finite at both ends of any chord. "
            "Pass as points a function that draws from its domain."
        )
    ends, middle = values[usable, :2], values[usable, 2]
    excess, size = middle - (ends / 2).sum(axis=1), np.abs(ends).max(axis=1)
    # A value near 0 may be what is left of larger terms, so the usual size counts too.
    excess[excess <= _ROUNDING * (size + np.quantile(size, 0.75))] = 0
    worst = int(excess.argmax())
    return ChordTest(
        chords[usable[worst]] if excess[worst] else None, float(excess[worst]), len(usable)
    )


def value_at(function: Callable[[Array], Any], point: Array) -> float:
    """The one real number that a user's function returns, given a copy of the point."""
    if not callable(function):
        raise InputError(f"function is a {type(function).__name__}. Pass a function of an array.")
    with np.errstate(all="ignore"):
        value = np.asarray(function(point.copy()))
    if value.size != 1 or value.dtype.kind not in "fiub":
        raise InputError(
            f"The function returned {value.dtype} of shape {value.shape}. "
            "Make it return one real number."
        )
    return float(value.item())


def _draw(points: Any, rng: np.random.Generator) -> tuple[Array, Array]:
    if callable(points):
        x, y = (np.array(as_numbers(points(rng), "A drawn point"), float) for _ in range(2))
        if x.shape != y.shape:
            raise InputError(f"points drew the shapes {x.shape} and {y.shape}. Keep to one shape.")
        return x, y
    sizes = points if isinstance(points, tuple) else (points,)
    shape = [as_count(size, "A size in the shape given as points") for size in sizes]
    x, y = 10 ** rng.uniform(-1, 1) * rng.normal(size=(2, *shape))
    return np.asarray(x), np.asarray(y)
