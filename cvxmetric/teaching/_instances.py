"""A small instance of each method, for explaining a method by its name."""

from collections.abc import Callable

import numpy as np

from cvxmetric.evidence.orderings import Quadruplets, Triplets
from cvxmetric.evidence.pairs import Pairs
from cvxmetric.methods.dml_eig import dml_eig
from cvxmetric.methods.itml import itml
from cvxmetric.methods.lda import lda
from cvxmetric.methods.ldml import ldml
from cvxmetric.methods.lmnn import lmnn
from cvxmetric.methods.lsml import lsml
from cvxmetric.methods.mds import mds
from cvxmetric.methods.mmc import mmc
from cvxmetric.methods.ranking import ranking
from cvxmetric.model.problem import Problem
from cvxmetric.model.spectral.problem import SpectralProblem

# Three overlapping classes of ten points. Row i is in class i mod 3.
_ROWS = np.arange(30)
_Y = _ROWS % 3
_X = np.random.default_rng(0).normal(size=(30, 3)) + 2 * np.eye(3)[_Y]


def _pairs() -> Pairs:
    return Pairs.from_classes(_X, _Y, n_pairs=100)


def _shifted(*steps: int) -> np.ndarray:
    return (_ROWS[:, None] + steps) % len(_ROWS)


INSTANCES: dict[str, Callable[[], Problem | SpectralProblem]] = {
    "ldml": lambda: ldml(_pairs()),
    "dml-eig": lambda: dml_eig(_pairs()),
    "lda": lambda: lda(_X, _Y),
    "mds": lambda: mds(np.linalg.norm(_X[:, None] - _X, axis=2)),
    "ranking": lambda: ranking(Triplets.from_indices(_X, _shifted(0, 3, 1))),
    "lmnn": lambda: lmnn(_X, _Y),
    "itml": lambda: itml(_pairs()),
    "mmc": lambda: mmc(_pairs()),
    "lsml": lambda: lsml(Quadruplets.from_indices(_X, _shifted(0, 3, 1, 2))),
}
