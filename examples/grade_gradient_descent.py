"""Grade a plain gradient descent for LDML: its gradient, an early stop, and the finished run."""

import numpy as np
from scipy.special import expit

import cvxmetric as cm


def risk_and_gradient(Z, labels, L, tau):
    """The mean logistic loss for M = L'L, and its derivatives in L and in tau."""
    margins = labels * (np.square(Z @ L.T).sum(axis=1) - tau)
    slopes = -labels * expit(-margins) / len(Z)
    return np.logaddexp(0, -margins).mean(), 2 * L @ (Z.T * slopes) @ Z, -slopes.sum()


def descend(Z, labels, steps, rate=0.5):
    """Take fixed steps on a factor of M, starting from the Euclidean metric."""
    L, tau = np.eye(Z.shape[1]), 1.0
    for _ in range(steps):
        _, by_L, by_tau = risk_and_gradient(Z, labels, L, tau)
        L, tau = L - rate * by_L, max(tau - rate * by_tau, 0.0)
    return L.T @ L, tau


def main():
    """Print the three verdicts."""
    data = cm.datasets.make_pairs(1000, n_features=4, mislabelled=0.15)
    Z, labels = data.A - data.B, np.where(data.similar, -1.0, 1.0)
    problem = cm.ldml(data.pairs)

    def function(L, tau):
        return risk_and_gradient(Z, labels, L, tau)

    print(cm.validation.check_gradient(problem, function, form="L"))
    for steps in (30, 5000):
        print(f"\nAfter {steps:,} steps")
        print(cm.certify(problem, *descend(Z, labels, steps)))


if __name__ == "__main__":
    main()
