"""Distances as a square, a triangle, a PHYLIP file, or three columns."""

from typing import Unpack

import numpy as np

from cvxmetric._atomic import PathLike
from cvxmetric.errors import InputError
from cvxmetric.io._cells import quote
from cvxmetric.io._distance_grid import read_grid
from cvxmetric.io._distance_list import is_list, read_list
from cvxmetric.io._limits import check_points
from cvxmetric.io._matrix import Matrix
from cvxmetric.io._phylip import is_phylip, read_phylip
from cvxmetric.io._source import FormatOptions, Source
from cvxmetric.io._triangles import Grid, mirror_and_check


def read_distances(
    path: PathLike, *, complete: bool = False, **options: Unpack[FormatOptions]
) -> Matrix:
    """Read distances into a symmetric matrix with a zero diagonal.

    The file may hold a square, a lower or an upper triangle with or without its diagonal, a
    PHYLIP matrix, or rows of two names and a distance. The result's `rows` and `columns` are both
    the points' names, or None if the file has none.

    Parameters
    ----------
    path : path, or "-" for standard input
    complete : bool
        Leave a missing distance as NaN, for ``cvxmetric.mds(..., missing="complete")`` to
        estimate. Otherwise it is an error.
    **options
        See `FormatOptions`.
    """
    source = Source(path, ragged=True, **options)
    if source.array is not None:
        return _from_array(source, source.array, complete)
    if is_phylip(source):
        return _finish(source, read_phylip(source), complete)
    if is_list(source):
        return read_list(source, complete)
    return _finish(source, read_grid(source), complete)


def _finish(source: Source, grid: Grid, gaps: bool) -> Matrix:
    D, names, lines = grid
    seen: dict[str, int] = {}
    for i, name in enumerate(names or ()):
        if (first := seen.setdefault(name, i)) != i:
            raise InputError(
                f"{source.place(lines[i])}: points {first + 1} and {i + 1} are both called "
                f"{quote(name)}. Give each its own name."
            )
    D = mirror_and_check(D, names, lambda i, _: source.place(lines[i]), source.name, gaps=gaps)
    points = None if names is None else tuple(names)
    return Matrix(D, points, points)


def _from_array(source: Source, array: np.ndarray, gaps: bool) -> Matrix:
    n, width = array.shape
    if width == 1 and n > 1:
        points = round((1 + (1 + 8 * n) ** 0.5) / 2)
        if points * (points - 1) == 2 * n:
            from scipy.spatial.distance import squareform

            check_points(points, source.name)
            array = squareform(np.array(array[:, 0], dtype=float), checks=False)
            n = width = points
    if n != width:
        raise InputError(
            f"{source.name} has shape {array.shape}. Save a square matrix of distances, or the "
            "vector that scipy.spatial.distance.pdist gives."
        )
    check_points(n, source.name)
    return _finish(source, Grid(np.array(array, dtype=float), None, range(1, n + 1)), gaps)
