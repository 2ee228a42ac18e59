"""The parts that make hinges and DML-eig fast on many features, against dense algebra."""

import numpy as np
import pytest

import cvxmetric as cm
from cvxmetric import terms
from cvxmetric.evidence.block import Block
from cvxmetric.evidence.blocks import Blocks
from cvxmetric.evidence.impostors import Impostors
from cvxmetric.solvers.native import equations
from cvxmetric.solvers.native.cone import Interior
from cvxmetric.solvers.native.stiff import ByStiffRows
from cvxmetric.solvers.native.systems import Hessian


@pytest.mark.parametrize("count", [5, 15])
@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize(("arms", "n_thresholds"), [(1, 0), (1, 1), (1, 3), (2, 0)])
def test_stiff_rows_solve_newtons_equations(arms, n_thresholds, diagonal, count):
    rng, n, r = np.random.default_rng(0), 80, 5
    z, wanted = rng.normal(size=(arms, r, n)), rng.normal(size=n)
    signs = rng.choice([-1.0, 1.0], (1, n)) if arms == 1 else np.outer([-1, 1], np.ones(n))
    curvature = np.where(np.arange(n) < 10, 1e4, 0.01)
    groups = np.arange(n) % max(n_thresholds, 1)
    rows = Block(0, z, signs, curvature, groups if n_thresholds > 1 else None)
    s, tau, sigma = (rng.uniform(0.5, 2, size) for size in (r, n_thresholds, n_thresholds))
    keep = np.eye(r) if diagonal else np.ones((r, r))
    R, r_tau = keep * np.cov(rng.normal(size=(r, 9))), rng.normal(size=n_thresholds)

    lifted = (np.einsum("an,ain,ajn->nij", signs, z, z) * keep).reshape(n, -1)
    F = np.hstack([lifted, -signs[:1].T * (groups[:, None] == np.arange(n_thresholds))])
    barrier = np.diag(np.r_[np.sqrt(np.outer(s, s)).ravel(), sigma / tau])
    right = np.r_[R.ravel(), r_tau] + F.T @ (curvature * wanted)
    expected = np.linalg.solve(barrier + (F.T * curvature) @ F, right)

    hessian = Hessian(Blocks.of([rows]), n, Interior(np.eye(r), s, tau, sigma), None, diagonal)
    solver = ByStiffRows(hessian, rows, count)
    dX, dtau, d_weights = solver.with_weights(R, r_tau, wanted, 1e-9, range(200))
    np.testing.assert_allclose(np.r_[dX.ravel(), dtau], expected, atol=1e-5)
    np.testing.assert_allclose(d_weights, curvature * (wanted - F @ expected), 1e-5, 1e-5)
    assert solver.with_weights(R, r_tau, wanted, 1e-9, range(1)) is None


def test_dml_eig_on_many_features_outgrows_its_first_kernel(plain, monkeypatch):
    counts = set()

    def spy(hessian, rows, count):
        counts.add(count)
        return ByStiffRows(hessian, rows, count)

    monkeypatch.setattr(equations, "ByStiffRows", spy)
    monkeypatch.setattr(equations, "_FIRST_STIFF", 30)
    data = cm.datasets.make_pairs(6000, n_features=50, mislabelled=0.1)
    pairs = cm.Pairs(data.A, data.B, similar=data.similar)
    fit = cm.solve(cm.dml_eig(pairs))
    assert len(counts) > 2
    bound = plain.dml_eig_bound(pairs, fit.certificate.weights)
    assert plain.dml_eig_objective(pairs, fit.metric.matrix) == pytest.approx(bound, rel=1e-6)


def test_impostors_agree_with_their_list(iris):
    X, y = iris
    L = np.random.default_rng(0).normal(size=(4, 4))
    for block in Impostors(X, y, 3)._blocks().collect():
        z = block.take(np.arange(len(block))).z
        q = np.square(L @ z).sum(axis=1)
        np.testing.assert_allclose(block.forward(L.T @ L), q, atol=1e-10)
        np.testing.assert_allclose(block.project(L.T).margins(np.zeros(0)), q[1] - q[0], atol=1e-10)


def test_a_hinge_on_fewer_pairs_than_unknowns_with_a_slight_ridge():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=120)
    X = rng.normal(size=(120, 40)) + rng.normal(size=(3, 40))[y]
    pairs = cm.Pairs.from_classes(X, y, n_pairs=700)
    fit = cm.solve(cm.Problem(pairs, terms.Hinge(), [terms.Ridge(1e-4)]))
    assert fit.certificate.status == "optimal"
