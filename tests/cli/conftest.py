import csv
import io
import json
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cvxmetric.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples" / "data"


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} in JSON"))

    @property
    def rows(self):
        return list(csv.reader(io.StringIO(self.out)))

    @property
    def frame(self):
        return pd.read_csv(io.StringIO(self.out), index_col=0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name in ("penguins.csv", "eurodist.csv"):
        shutil.copy(EXAMPLES / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(command, code=0):
        outcome = Outcome(main(shlex.split(command)), *capsys.readouterr())
        assert code in (None, outcome.code), outcome.err
        return outcome

    return run


@pytest.fixture
def refused(run):
    """The message with which a command is refused."""

    def refused(command):
        outcome = run(command, code=2)
        assert outcome.out == ""
        return outcome.err.splitlines()[-1]

    return refused


@dataclass
class Study:
    """The content of items.csv and pairs.csv. Only width and height decide a label."""

    items: pd.DataFrame
    ij: np.ndarray
    similar: np.ndarray
    ijk: np.ndarray

    @property
    def X(self):
        return self.items.to_numpy()

    def write(self, path, indices, **more):
        ids = self.items.index.to_numpy()[indices]
        table = pd.DataFrame(ids, columns=list("ijkl")[: indices.shape[1]])
        table.assign(**more).to_csv(path, index=False)

    def write_pairs(self, similar, path="pairs.csv", **more):
        self.write(path, self.ij, label=np.where(similar, "same", "different"), **more)


@pytest.fixture
def study(folder):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    names = pd.Index([f"item{i}" for i in range(60)], name="name")
    items = pd.DataFrame(X * [1, 1, 50], names, ["width", "height", "noise"])
    items.to_csv("items.csv")

    def q(i, j):
        return np.square(X[i] - X[j]) @ [4, 1, 0]

    ij = rng.permutation(np.column_stack(np.triu_indices(60, 1)))[:300]
    ijk = np.array([rng.choice(60, 3, replace=False) for _ in range(200)])
    swap = q(*ijk.T[:2]) + rng.logistic(size=200) > q(*ijk.T[::2])
    ijk[swap] = ijk[swap][:, [0, 2, 1]]
    study = Study(items, ij, q(*ij.T) + rng.logistic(size=300) < 6, ijk)
    study.write_pairs(study.similar)
    study.write("triplets.csv", ijk)
    study.write("quadruplets.csv", ijk[:, [0, 1, 0, 2]])
    return study


@pytest.fixture
def model(run, study):
    """The matrix and threshold of model.json, fitted to the study's pairs."""
    fit = run("fit items.csv --id name --pairs pairs.csv --holdout 0 --out model.json --json").json
    return np.array(fit["matrix"]), fit["threshold"]
