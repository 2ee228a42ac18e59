"""Race metric-learn on its four classic learners, and print a Markdown table.

python benchmarks/metric_learn.py [--methods NAME ...] [--data NAME ...]

Both sides get the same constraints and bounds, and both matrices are scored under our problem.
Our time includes stating the problem and proving the answer. Each time is the best of up to three.
Exits with 1 if a row misses a goal: a proved objective at least as good as metric-learn's; no more
time; and a tenth of the time wherever metric-learn needs over 2 seconds.
"""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from metric_learn_peer import DEFAULT_FOLDER, Peer
from sklearn import datasets
from sklearn.preprocessing import StandardScaler

import cvxmetric as cm
from cvxmetric.model.check import budget_spent, evaluate
from cvxmetric.model.problem import Point

DATA = ["iris", "wine", "breast_cancer", "digits"]
SLOW_SECONDS, SPEED_UP = 2.0, 10.0


def constraints(X, y):
    """As many close and far pairs as metric-learn draws by default: 20 c^2 each, for c classes."""
    pairs = cm.Pairs.from_classes(X, y, n_pairs=40 * len(set(y)) ** 2)
    distinct = pairs.differences().any(axis=1)  # metric-learn divides by a pair's length
    return pairs.indices[distinct], pairs.similar[distinct]


# Each of these returns a function that states our problem, and one that runs the peer.
def lmnn(X, y, peer):
    options = {"n_neighbors": 3, "regularization": 0.5, "random_state": 0}
    return partial(cm.lmnn, X, y), partial(peer.fit, "LMNN", options, X, y)


def itml(X, y, peer):
    ij, similar = constraints(X, y)
    bounds = np.percentile(np.square(X[ij[:, 0]] - X[ij[:, 1]]).sum(axis=1), [5, 95])
    return (
        lambda: cm.itml(cm.Pairs.from_indices(X, ij, similar=similar), bounds=tuple(bounds)),
        partial(peer.fit, "ITML", {}, X[ij], np.where(similar, 1, -1), bounds=bounds),
    )


def mmc(X, y, peer):
    ij, similar = constraints(X, y)
    return (
        lambda: cm.mmc(cm.Pairs.from_indices(X, ij, similar=similar)),
        partial(peer.fit, "MMC", {}, X[ij], np.where(similar, 1, -1)),
    )


def lsml(X, y, peer):
    ij, similar = constraints(X, y)
    rng, n = np.random.default_rng(0), min(similar.sum(), (~similar).sum())
    ijkl = np.hstack([rng.permutation(ij[kind])[:n] for kind in (similar, ~similar)])
    return (
        lambda: cm.lsml(cm.Quadruplets.from_indices(X, ijkl)),
        partial(peer.fit, "LSML", {}, X[ijkl]),
    )


METHODS = {method.__name__: method for method in (lmnn, itml, mmc, lsml)}


def timed_fit(state):
    times = []
    while len(times) < 3 and sum(times) < 2:
        start = time.perf_counter()
        fit = cm.solve(state(), progress=False)
        times.append(time.perf_counter() - start)
    return fit, min(times)


def objective(problem, matrix):
    """Their matrix's objective. MMC's budget only sets the scale, so theirs is scaled to ours."""
    values, vectors = np.linalg.eigh(matrix)
    point = Point((vectors * np.sqrt(values.clip(0))).T, np.zeros(0))
    if problem.budget is None:
        return evaluate(problem, point)[0]
    return -evaluate(problem, point.scaled(1 / budget_spent(problem, point)))[0]


def race(state, run_peer):
    """The cells of one row, of which the last names the goals that were missed."""
    matrix, their_seconds = run_peer()
    fit, seconds = timed_fit(state)
    proof, theirs = fit.certificate, objective(fit.problem, matrix)
    worse_by = (theirs - proof.objective) / abs(proof.objective)
    worse_by *= 1 if fit.problem.budget is None else -1
    goals = {
        "proof": proof.proved,
        "objective": worse_by >= -proof.tol,
        "speed": their_seconds / seconds >= (SPEED_UP if their_seconds > SLOW_SECONDS else 1),
    }
    return [
        f"{proof.objective:.7g}",
        proof.status,
        f"{theirs:.7g}",
        f"{worse_by:.2%}",
        f"{seconds:.3g}",
        f"{their_seconds:.3g}",
        f"{their_seconds / seconds:.1f}",
        ", ".join(goal for goal, met in goals.items() if not met),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    parser.add_argument("--data", nargs="+", choices=DATA, default=DATA)
    parser.add_argument("--raw", action="store_true", help="do not standardise the features")
    parser.add_argument(
        "--environment", type=Path, default=DEFAULT_FOLDER, help="where metric-learn is installed"
    )
    options = parser.parse_args()
    peer, missed = Peer(options.environment), False
    print(
        "| method | data | our objective | status | their objective | theirs is worse by "
        "| our seconds | their seconds | speed-up | goals missed |\n"
        "|---|---|--:|---|--:|--:|--:|--:|--:|---|"
    )
    for method in options.methods:
        for name in options.data:
            X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
            X = X if options.raw else StandardScaler().fit_transform(X)
            cells = race(*METHODS[method](X, y, peer))
            missed |= bool(cells[-1])
            print(f"| {' | '.join([method.upper(), name, *cells])} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
