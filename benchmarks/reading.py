"""Time `read_items` against `pandas.read_csv` on clean CSV files. Exits with 1 past twice the time.

python benchmarks/reading.py [ROWS]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from cvxmetric.io import read_items

COLUMNS = 20
LIMIT = 2.0
REPEATS = 3


def tables(rows):
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(rows, COLUMNS)).round(6)).add_prefix("x")
    yield "numbers", numbers, {}
    kinds = rng.choice(["red", "green", "blue"], rows)
    mixed = numbers.iloc[:, 2:].assign(id=rng.permutation(rows), kind=kinds)
    roles = {"id": "id", "label": "kind"}
    yield "with text ids and labels", mixed.assign(id="p" + mixed["id"].astype(str)), roles
    yield "with whole numbers as ids, and labels", mixed, roles


def seconds(read, path, **options):
    start = time.perf_counter()
    read(path, **options)
    return time.perf_counter() - start


def main(rows=1_000_000):
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, table, options in tables(rows):
            table.to_csv(path, index=False)
            runs = [
                (seconds(pd.read_csv, path), seconds(read_items, path, **options))
                for _ in range(REPEATS)
            ]
            baseline, ours = np.min(runs, axis=0)
            worst = max(worst, ours / baseline)
            print(
                f"{rows:,} x {COLUMNS}, {name}: pandas {baseline:.2f} s, read_items {ours:.2f} s, "
                f"ratio {ours / baseline:.2f}"
            )
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
