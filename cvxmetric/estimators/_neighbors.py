"""Pair points with their nearest neighbours, within their class and outside it."""

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.evidence.blocks import even_cuts

_DISTANCES_PER_BLOCK = 2**20


def fair_sample(codes: Array, size: int, rng: np.random.Generator) -> Array:
    """Sorted row numbers, shared as equally between the classes as their sizes allow."""
    shuffled = rng.permutation(len(codes))
    order = np.argsort(codes[shuffled], kind="stable")
    rank = np.empty(len(codes), int)
    rank[order] = np.arange(len(codes)) - np.searchsorted(*[codes[shuffled][order]] * 2)
    return np.sort(shuffled[np.argsort(rank, kind="stable")[:size]])


def neighbor_pairs(points: Array, codes: Array, anchors: Array, k: int) -> Array:
    """Row numbers of each anchor with its k nearest of its class and k nearest of the others."""
    points = points - points.mean(axis=0)
    norms = np.square(points).sum(axis=1)
    found = []
    for a, b in even_cuts(len(anchors), _DISTANCES_PER_BLOCK // len(points)):
        rows = anchors[a:b]
        q = norms[rows, None] + norms - 2 * points[rows] @ points.T
        q[q <= 1e-12 * (norms[rows, None] + norms)] = np.inf
        same = codes[rows, None] == codes
        m = min(k, len(points) - 1)
        ends, valid = [], []
        for kind in (same, ~same):
            masked = np.where(kind, q, np.inf)
            ends.append(np.argpartition(masked, m - 1, axis=1)[:, :m])
            valid.append(np.isfinite(np.take_along_axis(masked, ends[-1], axis=1)))
        keep = np.hstack(valid) & (valid[0].any(axis=1) & valid[1].any(axis=1))[:, None]
        found.append(np.c_[rows[keep.nonzero()[0]], np.hstack(ends)[keep]])
    return np.vstack(found)
