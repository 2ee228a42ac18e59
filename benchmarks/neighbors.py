"""Peak memory of `cvxmetric neighbors` against an n x n matrix of distances.

python benchmarks/neighbors.py [ROWS]

Exits with 1 if the command, less what it needs for 10 rows, takes over 1% of that matrix. Memory
that grows as n does only falls below that share from about 30,000 rows. Needs Linux or macOS.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import cvxmetric as cm

LIMIT = 0.01
MEGABYTE = 1e6
# The search uses a tree for the first, and blocks of distances for the second.
WIDTHS = (5, 20)
# A child's peak starts from its parent's size, so a small process stands between it and this one.
MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def peak_bytes(model, table):
    command = [sys.executable, "-m", "cvxmetric", "neighbors", model, table, "--out", os.devnull]
    peak = int(subprocess.check_output([sys.executable, "-c", MEASURE, *command]))
    return peak if sys.platform == "darwin" else 1024 * peak


def main(rows=100_000):
    matrix, worst, rng = 8 * rows**2, 0.0, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        model, small, large = (Path(folder) / name for name in ("m.json", "10.csv", "n.csv"))
        for width in WIDTHS:
            classes = np.arange(rows) % (width + 1)
            points = rng.normal(size=(rows, width)) + np.eye(width + 1, width)[classes]
            table = pd.DataFrame(points.round(4)).add_prefix("x")
            cm.solve(cm.lda(table, classes)).save(model)
            table.to_csv(large, index=False)
            table[:10].to_csv(small, index=False)
            idle, peak = peak_bytes(model, small), peak_bytes(model, large)
            worst = max(worst, (peak - idle) / matrix)
            print(
                f"{rows:,} x {width}: peak {peak / MEGABYTE:,.0f} MB ({idle / MEGABYTE:,.0f} MB "
                f"for 10 rows), the matrix {matrix / MEGABYTE:,.0f} MB, ratio {peak / matrix:.4f}"
            )
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
