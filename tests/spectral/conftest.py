from pathlib import Path

import pandas as pd
import pytest

from cvxmetric.solvers.monitor import Monitor
from cvxmetric.solvers.spectral import solve_spectral

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def solve():
    def solve(problem, solver="auto", tol=1e-6, time_limit=None):
        return solve_spectral(problem, solver, tol, Monitor(problem.name, time_limit, False))

    return solve


@pytest.fixture
def iris():
    table = pd.read_csv(
        ROOT / "tests/fixtures/iris-semicolon.csv", sep=";", decimal=",", index_col=0
    )
    return table.drop(columns="Species"), table["Species"]


@pytest.fixture
def eurodist():
    return pd.read_csv(ROOT / "examples/data/eurodist.csv", index_col=0)
