"""Synthetic pairs with a known metric, as Alishahi, Little and Phillips (2024) generate them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxmetric._arrays import Array, as_amount, as_count, require_choice
from cvxmetric.errors import InputError
from cvxmetric.evidence.pairs import Pairs
from cvxmetric.metric import NOISES, Metric

__all__ = ["SyntheticPairs", "make_pairs", "sample_size_rate"]

# The paper's set-up, used whenever the dimension and the rank are its own.
_PAPER_METRIC = (0.32, 0.89, 0.59, 0.13, 0.14)
_PAPER_COVARIANCE = (0.59, 0.70, 0.19, 0.04, 0.21, 0.11, 0.73, 0.68, 0.47, 0.45)
_PAPER_THRESHOLD = 1.3


@dataclass(frozen=True, eq=False, repr=False)
class SyntheticPairs:
    """Labelled pairs, and the truth behind the labels. Slice it to split it: ``data[:15000]``.

    Attributes
    ----------
    A, B : ndarray of shape (N, d)
        The points.
    similar, truly_similar : ndarray of bool, shape (N,)
        The labels with noise, and without.
    truth : Metric
        The metric and threshold that made them.
    scale : float
        The scale of the noise; 0 for none, and for flipped labels.
    """

    A: Array
    B: Array
    similar: Array
    truly_similar: Array
    truth: Metric
    scale: float

    def __len__(self) -> int:
        return len(self.A)

    def __getitem__(self, rows: Any) -> "SyntheticPairs":
        parts = (self.A[rows], self.B[rows], self.similar[rows], self.truly_similar[rows])
        return SyntheticPairs(*parts, self.truth, self.scale)

    @property
    def pairs(self) -> Pairs:
        """The pairs with their noisy labels."""
        return Pairs(self.A, self.B, similar=self.similar)

    def recovery_error(self, metric: Metric, *, norm: Any = 2) -> float:
        r"""The error :math:`\|M/\tau - M^*/\tau^*\| / \|M^*/\tau^*\|`, in a norm of NumPy's."""
        if not metric.threshold or not self.truth.threshold:
            raise InputError("The metric needs a threshold above 0. Set one with metric.calibrate.")
        true = self.truth.matrix / self.truth.threshold
        error = np.linalg.norm(metric.matrix / metric.threshold - true, norm)
        return float(error / np.linalg.norm(true, norm))


def make_pairs(
    n_pairs: int,
    *,
    n_features: int = 10,
    rank: int | None = None,
    noise: str = "logistic",
    scale: float | None = None,
    mislabelled: float | None = None,
    far_share: float | None = None,
    random_state: Any = 0,
) -> SyntheticPairs:
    r"""Draw Gaussian pairs, and label one far when :math:`q^* + noise \ge \tau^*`.

    The covariance and the true metric are randomly rotated. With 10 features and rank 5 their
    eigenvalues and the threshold are the paper's. Otherwise the eigenvalues are uniform on
    (0.05, 1) and the threshold is the median of q.

    Parameters
    ----------
    n_pairs, n_features : int
        N and d.
    rank : int, optional
        The rank of the true metric; by default half of d.
    noise : {"logistic", "gaussian", "laplace", "hypsecant", "flip"}
        The distribution of the noise, or ``"flip"`` to invert labels whatever their distance.
    scale, mislabelled : float, optional
        The scale of the noise, or the expected share of wrong labels, up to 0.5. Give at most one;
        with neither there is no noise.
    far_share : float, optional
        Sets the threshold so that this share of the pairs is truly far.
    random_state : int or numpy.random.Generator
        The seed.
    """
    n, d = as_count(n_pairs, "n_pairs"), as_count(n_features, "n_features")
    rank = max(d // 2, 1) if rank is None else as_count(rank, "rank", d)
    require_choice(noise, [*NOISES, "flip"], "noise")
    if scale is not None and (mislabelled is not None or noise == "flip"):
        raise InputError("Give either scale or mislabelled; flipped labels take only mislabelled.")
    if as_amount(mislabelled or 0, "mislabelled") > 0.5:
        raise InputError(f"mislabelled is {mislabelled}. Pass a share from 0 to 0.5.")
    if far_share is not None and not 0 < as_amount(far_share, "far_share") < 1:
        raise InputError(f"far_share is {far_share}. Pass a share between 0 and 1.")

    rng, paper = np.random.default_rng(random_state), (d, rank) == (10, 5)
    mixing = _rotated_root(_PAPER_COVARIANCE if paper else rng.uniform(0.05, 1, d), d, rng)
    L = _rotated_root(_PAPER_METRIC if paper else rng.uniform(0.05, 1, rank), d, rng)
    A, B = (rng.standard_normal((n, d)) @ mixing for _ in range(2))
    q = np.square((A - B) @ L.T).sum(axis=1)
    tau = _PAPER_THRESHOLD if paper and not far_share else np.quantile(q, 1 - (far_share or 0.5))
    truth, close = Metric(L.T @ L, float(tau)), q < tau
    if noise == "flip":
        return SyntheticPairs(A, B, close ^ (rng.random(n) < (mislabelled or 0)), close, truth, 0.0)

    from scipy import stats

    law = getattr(stats, NOISES[noise])
    if scale is None:
        scale = _scale_for(law, np.abs(q - tau), mislabelled or 0)
    else:
        scale = as_amount(scale, "scale")
    labels = q + scale * law.rvs(size=n, random_state=rng) < tau
    return SyntheticPairs(A, B, labels, close, truth, scale)


def sample_size_rate(n_features: int, error: float, failure: float = 0.05) -> float:
    r"""The rate :math:`(\log\frac{1}{\delta} + d^2 \log\frac{d}{\epsilon}) / \epsilon^2`.

    With a constant times this many pairs, LDML's empirical risk is within `error` of the true risk
    for all bounded metrics, except with probability `failure`. **The constant is unknown**: compare
    two values of this function, and do not read one as a number of pairs.
    """
    d = as_count(n_features, "n_features")
    for name, value in (("error", error), ("failure", failure)):
        if not as_amount(value, name, positive=True) < 1:
            raise InputError(f"{name} is {value}. Pass a number between 0 and 1.")
    return (math.log(1 / failure) + d**2 * math.log(d / error)) / error**2


def _rotated_root(eigenvalues: Any, d: int, rng: np.random.Generator) -> Array:
    """R such that R'R has these eigenvalues, along uniformly random directions."""
    directions = np.linalg.qr(rng.standard_normal((d, len(eigenvalues))))[0]
    return (directions * np.sqrt(eigenvalues)).T


def _scale_for(law: Any, distances: Array, share: float) -> float:
    """The scale at which noise carries this share of pairs across the threshold, on average."""
    if share in (0, 0.5):
        return math.inf if share else 0.0
    from scipy.optimize import brentq

    def excess(log_scale: float) -> float:
        with np.errstate(over="ignore"):
            return float(law.cdf(-distances / math.exp(log_scale)).mean()) - share

    return math.exp(brentq(excess, -40, 40, xtol=1e-6)) if excess(-40) < 0 else 0.0
