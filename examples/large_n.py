"""Fit millions of pairs from a file on disk, which is read block by block."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import cvxmetric as cm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--small", action="store_true", help="100,000 pairs instead of 2 million")
n, chunk = 100_000 if parser.parse_args().small else 2_000_000, 50_000

rng = np.random.default_rng(0)
truth = cm.Metric.from_components(rng.standard_normal((4, 10)) / 3, threshold=4.0, noise="logistic")

with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
    # Only the differences a - b are needed, and float32 will do: the sums are in float64.
    Z = np.lib.format.open_memmap(Path(folder) / "Z.npy", "w+", np.float32, (n, 10))
    similar = np.empty(n, bool)
    for start in range(0, n, chunk):
        rows = slice(start, start + chunk)
        Z[rows] = rng.standard_normal((chunk, 10))
        similar[rows] = rng.random(chunk) < truth.predict_proba(Z[rows], np.zeros(10))
    fit = cm.solve(cm.ldml(cm.Pairs.from_differences(Z, similar=similar)))

print(fit)
error = np.linalg.norm(fit.metric.matrix - truth.matrix) / np.linalg.norm(truth.matrix)
print(f"\nFrom {n:,} noisy pairs, M is within {error:.2%} of the truth.")
cm.plot.convergence(fit).figure.savefig("large_n.png")
