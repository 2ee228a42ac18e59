"""Run docs/recheck.md, on honest proofs and on altered ones."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

import cvxmetric as cm
from cvxmetric.validation import export_proof, make_cases

PAGE = Path(__file__).parents[2] / "docs" / "recheck.md"
EXPORT, SHORT, *GENERAL = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder with the page's own proof."""
    return tmp_path_factory.mktemp("proof")


@pytest.fixture(scope="module")
def recheck(folder):
    names = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        exec("\n".join([EXPORT, *GENERAL]), names)
    return names["recheck"]


def altered(source, target, **changes):
    arrays = dict(np.load(source))
    np.savez(target, **arrays | {name: change(arrays[name]) for name, change in changes.items()})
    return target


def assert_travels(recheck, tmp_path, result):
    export_proof(result, path := tmp_path / "proof.npz")
    claim = getattr(result, "certificate", result)
    assert recheck(path) == pytest.approx((claim.objective, claim.bound), rel=1e-7, abs=1e-10)
    stronger = claim.bound + 0.01 * abs(claim.bound) * np.sign(claim.objective - claim.bound)
    answer = "Y" if "Y" in np.load(path) else "L"
    for change in ({answer: lambda A: 0.9 * A}, {"bound": lambda _: stronger}):
        with pytest.raises(AssertionError):
            recheck(altered(path, tmp_path / "altered.npz", **change))


@pytest.mark.usefixtures("recheck")
def test_the_page_runs_where_cvxmetric_cannot_be_imported(folder):
    code = "\n".join(
        ["import sys; sys.modules.update(cvxmetric=None, scipy=None)", SHORT, *GENERAL]
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert "no metric beats" in done.stdout


@pytest.mark.parametrize(
    "change",
    [
        {"weights": lambda a: np.full_like(a, 0.5)},
        {"weights": lambda a: np.roll(a, 1)},
        {"weights": lambda a: 0.9 * a},
        {"weights": lambda a: a * np.nan},
        {"signs": lambda signs: -signs},
        {"z": lambda z: np.roll(z, 1, axis=1)},
        {"L": lambda L: 1.1 * L},
        {"tau": lambda tau: tau + 0.1},
    ],
)
def test_an_altered_proof_fails_both_checks(recheck, folder, tmp_path, monkeypatch, change):
    path = altered(folder / "proof.npz", tmp_path / "proof.npz", **change)
    with pytest.raises(AssertionError):
        recheck(path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AssertionError):
        exec(SHORT, {})


def test_every_kind_of_problem_travels(recheck, tmp_path, fit):
    assert_travels(recheck, tmp_path, fit)
    shuffled = {"weights": lambda a: np.roll(a, 1)}
    with pytest.raises((AssertionError, np.linalg.LinAlgError)):
        recheck(altered(tmp_path / "proof.npz", tmp_path / "altered.npz", **shuffled))


@pytest.mark.parametrize("case", make_cases(), ids=lambda case: case.name)
def test_hard_data_travels(recheck, tmp_path, case):
    assert_travels(recheck, tmp_path, cm.solve(case.problem))


def test_reports_travel(recheck, tmp_path, data, iris):
    X, y = iris
    D = squareform(pdist(X[::5], "cityblock"))
    for problem, candidate in [
        (cm.ldml(data.pairs), np.eye(3)),
        (cm.mmc(data.pairs), np.eye(3)),
        (cm.lda(X, y, shrinkage=0.3), np.eye(4)[:2]),
        (cm.mds(D, correction="cailliez"), X[::5, :2]),
    ]:
        assert_travels(recheck, tmp_path, cm.certify(problem, candidate))


def test_what_cannot_travel_is_refused(tmp_path, data):
    class Own(cm.terms.Logistic):
        pass

    problem = cm.ldml(data.pairs)
    cm.solve(problem).save(tmp_path / "fit.json")
    for result, message in [
        (cm.solve(cm.Problem(data.pairs, Own())), "loss of your own"),
        (cm.solve(cm.mmc(data.pairs, constraints=lambda M, _: [M[0, 1] == 0])), "constraints"),
        (cm.certify(problem, -np.eye(3)), "proves nothing"),
        (cm.load(tmp_path / "fit.json"), "does not keep"),
    ]:
        with pytest.raises(cm.InputError, match=message):
            export_proof(result, tmp_path / "proof.npz")
    assert not (tmp_path / "proof.npz").exists()
