"""The map that MDS makes, and how true it is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.errors import InputError
from cvxmetric.plot import _style as style
from cvxmetric.plot._points import scatter
from cvxmetric.plot._style import Axes, OptionalAxes
from cvxmetric.results.embedding import EmbeddingFit

_MOST_PAIRS = 20_000
_MOST_LABELS = 60
# In points: the labels' size, and their distance from their dots.
_FONT, _GAP = 8, 4
_SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1))


def embedding(fit: EmbeddingFit, *, ax: OptionalAxes = None) -> Axes:
    """Draw the first two coordinates of an MDS fit, naming as many points as have room.

    The signs of the axes are arbitrary. To mirror the map, pass axes that are already inverted.
    """
    _require_embedding(fit)
    n = len(fit.embedding)
    ax, places = scatter(fit.embedding, np.zeros(n, int), [], "coordinate", ax)
    ax.margins(0.12)
    if fit.ids and (named := _label(ax, places, fit.ids)) < n:
        style.footnote(ax, f"{named} of {n:,} points are named")
    return ax


def shepard(fit: EmbeddingFit, *, ax: OptionalAxes = None) -> Axes:
    """Draw each distance in an MDS fit against the one that was given, for up to 20,000 pairs."""
    _require_embedding(fit)
    if fit.problem is None:
        raise InputError("A loaded fit has no distances. Pass the fit that cm.solve returned.")
    n = len(fit.embedding)
    total = n * (n - 1) // 2
    if total <= _MOST_PAIRS:
        i, j = np.triu_indices(n, 1)
    else:
        rng = np.random.default_rng(0)
        i = rng.integers(n, size=_MOST_PAIRS)
        j = (i + rng.integers(1, n, size=_MOST_PAIRS)) % n
    given = fit.problem.distances[i, j]
    found = np.linalg.norm(fit.embedding[i] - fit.embedding[j], axis=1)
    ax = style.prepared(ax, "given distance", "distance in the embedding")
    ax.scatter(given, found, color=style.BLUE, **style.dots(2 * len(i)))
    ax.axline((0, 0), slope=1, color="black", linestyle="--", linewidth=1, label="exact")
    top = 1.04 * max(given.max(), found.max())
    ax.set(xlim=(0, top), ylim=(0, top))
    ax.legend(loc="upper left", fontsize="small")
    if len(i) < total:
        style.footnote(ax, f"{len(i):,} of {total:,} pairs")
    return ax


def _require_embedding(fit: Any) -> None:
    if not isinstance(fit, EmbeddingFit):
        raise InputError(f"A {type(fit).__name__} has no embedding. Pass cm.solve(cm.mds(D)).")


def _label(ax: Axes, places: Array, names: Sequence[str]) -> int:
    """Put each name on the first side of its dot that is free, outermost dots first."""
    ax.autoscale_view()
    ax.apply_aspect()
    in_points = 72 / ax.figure.dpi
    dots, frame = ax.transData.transform(places) * in_points, ax.bbox.get_points() * in_points
    # Boxes are centres and half-sizes. A crowd of dots may be written over, but a few may not.
    obstacles = dots if len(dots) <= _MOST_LABELS else dots[:0]
    taken, count = np.c_[obstacles, np.full_like(obstacles, 2.5)], 0
    for k in np.argsort(-np.linalg.norm(dots - dots.mean(axis=0), axis=1), kind="stable"):
        name = style.short(names[k])
        half = np.array([0.3 * _FONT * len(name) + 1, 0.55 * _FONT])
        for side in _SIDES:
            centre = dots[k] + (half + _GAP) * side
            inside = (frame[0] <= centre - half).all() and (centre + half <= frame[1]).all()
            if inside and (np.abs(taken[:, :2] - centre) >= taken[:, 2:] + half).any(axis=1).all():
                _write(ax, name, places[k], side)
                taken, count = np.vstack([taken, [*centre, *half]]), count + 1
                break
        if count == _MOST_LABELS:
            break
    return count


def _write(ax: Axes, name: str, place: Array, side: tuple[int, int]) -> None:
    ax.annotate(
        name,
        (place[0], place[1]),
        xytext=(_GAP * side[0], _GAP * side[1]),
        textcoords="offset points",
        ha=("center", "left", "right")[side[0]],
        va=("center", "bottom", "top")[side[1]],
        size=_FONT,
        **style.VERBATIM,
    )
