"""Run metric-learn, which needs an older scikit-learn, in an environment of its own.

The other benchmarks call `Peer.fit`, which runs this same file with that environment's Python.
"""

import json
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

import numpy as np

REQUIREMENTS = ["metric-learn==0.7.0", "scikit-learn==1.7.2"]
DEFAULT_FOLDER = Path.home() / ".cache" / "cvxmetric" / "metric-learn"


class Peer:
    """metric-learn in `folder`, where it is installed on first use."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.python = self.folder / ("Scripts" if sys.platform == "win32" else "bin") / "python"
        self.ready = False

    def install(self):
        if not (self.folder / "pyvenv.cfg").exists():
            venv.create(self.folder, with_pip=True)
        command = [self.python, "-m", "pip", "install", "-q", *REQUIREMENTS]
        subprocess.run(command, check=True, stdout=sys.stderr)
        self.ready = True

    def fit(self, learner, options, *arrays, **named):
        """The matrix of ``learner(**options).fit(*arrays, **named)``, and the seconds it took."""
        if not self.ready:
            self.install()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "arrays.npz"
            np.savez(path, *arrays, **named)
            # -P keeps this folder, with its own metric_learn.py, off the import path.
            command = [self.python, "-P", __file__, learner, json.dumps(options), path]
            subprocess.run(command, check=True)
            with np.load(path) as answer:
                return answer["matrix"], float(answer["seconds"])


def serve(learner, options, path):
    import metric_learn

    with np.load(path) as file:
        named = dict(file)
    arrays = [named.pop(name) for name in sorted(named) if name.startswith("arr_")]
    times = []
    while len(times) < 3 and sum(times) < 2:
        model = getattr(metric_learn, learner)(**json.loads(options))
        start = time.perf_counter()
        model.fit(*arrays, **named)
        times.append(time.perf_counter() - start)
    np.savez(path, matrix=model.get_mahalanobis_matrix(), seconds=min(times))


if __name__ == "__main__":
    import warnings

    warnings.simplefilter("ignore", FutureWarning)
    serve(*sys.argv[1:])
