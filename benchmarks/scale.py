"""Memory, threads and cluster traffic of LDML and DML-eig on 10 features.

python benchmarks/scale.py [memory] [threads] [cluster]

`memory` writes a temporary file of 1.6 GB.
"""

import pickle
import sys
import tempfile
import tracemalloc
from pathlib import Path

import baselines as base
import numpy as np
from speed import ours
from threadpoolctl import threadpool_limits

import cvxmetric as cm

METHODS = {"LDML": cm.ldml, "DML-eig": cm.dml_eig}


def memory():
    """A memory-mapped file, and a tenth of it."""
    n, piece = 20_000_000, 1_000_000
    rng, (first, labels) = np.random.default_rng(0), base.paper_data(piece, scale=0.2)
    truth, mixing = cm.datasets.make_pairs(piece).truth, np.linalg.cholesky(np.cov(first.T)).T
    with tempfile.TemporaryDirectory() as folder:
        Z = np.lib.format.open_memmap(Path(folder) / "z.npy", "w+", float, (n, 10))
        similar = np.empty(n, labels.dtype)
        for start in range(0, n, piece):
            Z[start : start + piece] = rows = rng.normal(size=(piece, 10)) @ mixing
            q = np.square(truth.transform(rows)).sum(axis=1)
            similar[start : start + piece] = q + 0.2 * rng.logistic(size=piece) < truth.threshold
        Z.flush()
        for name, method in METHODS.items():
            for rows in (n // 10, n):
                time = ours(method, Z[:rows], similar[:rows], 2)
                tracemalloc.start()
                ours(method, Z[:rows], similar[:rows], 1)
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                print(
                    f"{name}, {rows:,} pairs: {time:.2f} s, {peak / 1e6:.0f} MB allocated, "
                    f"{peak / Z[:rows].nbytes:.0%} of the file"
                )


def threads():
    """The time with default threads, as a share of the time with one."""
    for n, d in ((1000, 10), (15_000, 10), (100_000, 10), (1_000_000, 10), (50_000, 50)):
        data, repeats = base.paper_data(n, n_features=d, mislabelled=0.1), 9 if n * d < 2e6 else 3
        for name, method in METHODS.items():
            with threadpool_limits(1):
                single = ours(method, *data, repeats)
            share = ours(method, *data, repeats) / single
            print(f"{name}, {n:,} x {d}: {share:.2f} of {single:.3g} s")


def cluster():
    """The rounds of a fit on two worker processes, and the bytes that come back to the client."""
    import dask.array as da
    from distributed import Client

    replies = []

    class Counting(Client):
        def gather(self, *arguments, **options):
            result = super().gather(*arguments, **options)
            replies.append(len(pickle.dumps(result)))
            return result

    def on_workers(array):
        pieces = client.scatter(np.split(array, len(array) // 500_000))
        shape = (500_000, *array.shape[1:])
        return da.concatenate([da.from_delayed(piece, shape, array.dtype) for piece in pieces])

    with Counting(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        for n in (1_000_000, 10_000_000):
            Z, similar = map(on_workers, base.paper_data(n, scale=0.2))
            for name, method in METHODS.items():
                replies.clear()
                time = ours(method, Z, similar, 1)
                print(
                    f"{name}, {n:,} pairs: {time:.1f} s, {len(replies)} rounds, "
                    f"{sum(replies) / 1e6:.2f} MB to the client, median {np.median(replies):.0f} B"
                )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, threads, cluster)}
    for name in sys.argv[1:] or parts:
        parts[name]()
