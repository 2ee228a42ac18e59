"""What explain prints is evaluated, and held against what is solved and proved."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.optimize import minimize_scalar

import cvxmetric as cm
from cvxmetric import terms
from cvxmetric.model import check, constraints
from cvxmetric.model.problem import Point

RNG = np.random.default_rng(3)
Y = np.arange(18) % 3
X = (RNG.normal(size=(18, 3)) + np.eye(3)[Y]) * [1, 3, 0.5]
PAIRS = cm.Pairs.from_classes(X, Y, n_pairs=60)
WEIGHTED = cm.Pairs.from_indices(X, PAIRS.indices, similar=PAIRS.similar, weights=np.arange(60) % 4)
ROWS = np.array([RNG.choice(18, 4, replace=False) for _ in range(40)])
TRIPLETS = cm.Triplets.from_indices(X, ROWS[:, :3], weights=RNG.uniform(1, 2, 40))
QUADRUPLETS = cm.Quadruplets.from_indices(X, ROWS)
PRIOR = np.array([[2, 0.3, 0], [0.3, 0.5, 0.1], [0, 0.1, 1.5]])

PROBLEMS = {
    "ldml": cm.ldml(PAIRS),
    "penalised": cm.ldml(WEIGHTED, trace=0.03, ridge=0.2),
    "tiny weight": cm.ldml(PAIRS, ridge=2.5e-5),
    "gaussian": cm.ldml(PAIRS, "gaussian", trace=0.01),
    "laplace": cm.ldml(WEIGHTED, "laplace", trace=0.01, structure="diagonal"),
    "hypsecant": cm.ldml(PAIRS, "hypsecant", ridge=0.1, structure="diagonal"),
    "groups": cm.Problem(PAIRS, terms.Hinge(), [terms.Ridge(0.5)], groups=np.arange(60) % 2),
    "constrained": cm.ldml(PAIRS, trace=0.01, constraints=lambda M, t: [M[0, 0] >= 1, t <= 2]),
    "dml-eig": cm.dml_eig(PAIRS),
    "shrunk": cm.dml_eig(WEIGHTED, "diagonal", shrinkage=0.25),
    "mmc": cm.mmc(WEIGHTED, shrinkage=0.1),
    "constrained mmc": cm.mmc(PAIRS, constraints=lambda M, _: [M[1, 1] >= 1e-3]),
    "ranking": cm.ranking(TRIPLETS, trace=0.02),
    "lmnn": cm.lmnn(X, Y, n_neighbors=2, pull=0.3),
    "itml": cm.itml(WEIGHTED, gamma=0.4, prior=PRIOR),
    "diagonal itml": cm.itml(PAIRS, prior=PRIOR, structure="diagonal"),
    "lsml": cm.lsml(QUADRUPLETS, prior=PRIOR),
    "own": cm.Problem(TRIPLETS, terms.Logistic(), [terms.LogDet(0.3, PRIOR, -2)], loss_weight=2),
}
explained = cache(lambda name: cm.explain(PROBLEMS[name]))
solved = cache(lambda name: cm.solve(PROBLEMS[name]))


def differences(problem):
    """Each arm's z, from the points alone."""
    evidence = problem.evidence
    if problem.name == "lmnn":
        by_class = evidence.targets[np.argsort(Y[evidence.targets[:, 0]], kind="stable")]
        rows = np.array([(i, j, i, k) for i, j in by_class for k in np.flatnonzero(Y[i] != Y)])
    else:
        rows = evidence.indices
    ends = {2: [(0, 1)], 3: [(0, 1), (0, 2)], 4: [(0, 1), (2, 3)]}[rows.shape[1]]
    return [(X[rows[:, i]] - X[rows[:, j]])[:, :, None] for i, j in ends]


def symbols(problem, M, thresholds):
    """The symbols that an explanation defines in words."""
    evidence, arms = problem.evidence, differences(problem)
    w = np.ones(len(evidence)) if evidence.weights is None else evidence.weights
    z, each = np.vstack(arms), np.tile(w, len(arms))
    known = {"M": M, "w": w, "d": 3, "M0": PRIOR, "arms": {"z": z, "q": z.mT @ M @ z}}
    known["arms"]["weights"] = each
    known["D"] = np.diag(np.sqrt(np.average(z[..., 0] ** 2, axis=0, weights=each)))
    if len(arms) == 1:
        l = np.where(evidence.similar, -1.0, 1.0)
        known |= {"z": z, "l": l[:, None, None], "far_rows": (l > 0) & (w > 0), "close_rows": l < 0}
        known["tau"] = thresholds if problem.groups is None else thresholds[problem.groups]
    else:
        for name, arm in zip(("near", "far"), arms, strict=True):
            known |= {f"z_{name}": arm, f"q_{name}": arm.mT @ M @ arm}
    if problem.name == "lmnn":
        pulled = (X[evidence.targets[:, 0]] - X[evidence.targets[:, 1]])[:, :, None]
        known["pulled"] = {"z": pulled, "q": pulled.mT @ M @ pulled}
    return known


def goal(display):
    ((sense, (formula,)),) = ((k, v) for k, v in display.items() if k.endswith("imise"))
    return sense, formula


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_printed_objective_is_the_one_solved(name, read):
    problem, rng = PROBLEMS[name], np.random.default_rng(0)
    for _ in range(3):
        L = rng.normal(size=(3, 3)) / 8
        L = np.diag(np.diag(L)) if problem.structure == "diagonal" else L
        point = Point(L, rng.uniform(0, 2, problem._n_thresholds))
        sheet = read(explained(name), **symbols(problem, L.T @ L, point.thresholds))
        sense, formula = goal(sheet.displays[0])
        minimised = sheet(formula).item() * (1 if sense == "minimise" else -1)
        assert minimised == pytest.approx(check.evaluate(problem, point)[0], rel=1e-8)
        if problem.budget is not None:
            (room,) = sheet.slacks(sheet.displays[0]["subject to"][1])
            assert 1 - room == pytest.approx(check.budget_spent(problem, point), rel=1e-8)


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_printed_dual_gives_the_certificates_bound(name, read):
    problem, fit = PROBLEMS[name], solved(name)
    certificate, a = fit.certificate, np.asarray(fit.certificate.weights)
    assert certificate.status == "optimal"
    known = symbols(problem, fit.metric.matrix, np.zeros(problem._n_thresholds))
    if problem.constraints is not None:
        point = Point(fit.metric.components, np.ones(problem._n_thresholds))
        added = constraints.lagrangian(problem, point, certificate.multipliers)
        known |= {"k": added.constant, "Q": added.matrix, "r": added.thresholds}
    sheet = read(explained(name), a=a, **known)
    primal, dual = sheet.displays
    if sheet.defined.get("H", "").startswith("inf_m"):
        assert sheet.defined["H"].replace(" ", "") == "inf_m(f(m)+am)"
        sheet.defined["H"], sheet.known["least"] = "least", [infimum(problem.loss, x) for x in a]
    if problem.budget is not None:
        B = sheet("Diag(B)" if problem.structure == "diagonal" else "B")[0]
        sheet.known["t"] = eigh(-sheet("G")[0], B, eigvals_only=True)[-1]
    assert goal(dual)[0] != goal(primal)[0]
    assert sheet(goal(dual)[1]).item() == pytest.approx(certificate.bound, rel=1e-7)
    assert min(s for limit in dual["subject to"] for s in sheet.slacks(limit)) > -1e-8


@pytest.mark.parametrize("name", ["ldml", "laplace", "groups", "mmc", "ranking", "itml", "lsml"])
def test_the_printed_tangent_lies_under_the_loss_and_touches_it(name, read):
    problem, rng = PROBLEMS[name], np.random.default_rng(2)
    tangent = re.search(r"names one: (.*?)\. ", " ".join(explained(name).text.split()))[1]
    loss, line = tangent.split(" >= ")
    factors = rng.normal(size=(2, 3, 3)) / 4  # small, since exp(-m) as printed can overflow
    here, there = (Point(L, np.ones(problem._n_thresholds)) for L in factors)
    (block,) = problem._blocks().collect()
    a = problem.loss.expand(check.scores(block, here), block.signs)[1]
    for point in (here, there):
        known = symbols(problem, point.factor.T @ point.factor, point.thresholds)
        sheet = read(explained(name), a=a, **known)
        room = sheet(loss) - sheet(line)
        assert room.min() > -1e-7
        assert (room.max() < 1e-7) == (point is here)


def infimum(loss, a):
    found = minimize_scalar(lambda m: loss.value(np.array(m)) + a * m, bounds=(-60, 60))
    return found.fun


@pytest.mark.parametrize("name", ["ldml", "laplace", "ranking", "lmnn", "penalised", "dml-eig"])
def test_the_printed_conditions_refuse_what_the_check_refuses(name, read):
    problem, rng = PROBLEMS[name], np.random.default_rng(1)
    best = np.asarray(solved(name).certificate.weights)
    known = symbols(problem, np.eye(3), np.zeros(problem._n_thresholds))
    verdicts = set()
    for size in [0, *np.geomspace(1e-2, 1, 12)]:
        a = (best + size * rng.normal(size=len(best))).clip(-1 if size > 0.9 else 0, 1)
        if problem.loss.worst_case:
            a /= a[known["far_rows"]].sum()
        sheet = read(explained(name), a=a, t=1e9, **known)
        limits = sheet.displays[1]["subject to"]
        allowed = min(s for limit in limits for s in sheet.slacks(limit)) > -1e-10
        assert allowed == np.isfinite(check.prove(problem, a).bound)
        verdicts.add(allowed)
    assert verdicts == {True, False}


def test_every_term_is_covered():
    used = {type(t) for p in PROBLEMS.values() for t in (p.loss, *p.penalties, p.budget)}
    assert {getattr(terms, name) for name in terms.__all__} - used == {terms.MarginLoss}


@pytest.mark.parametrize("shrinkage", [None, 0.3, "auto"])
def test_lda(shrinkage, read):
    problem = cm.lda(X, Y, 1, shrinkage)
    fit = cm.solve(problem)
    means = np.array([X[y == Y].mean(axis=0) for y in Y])
    sheet = read(
        cm.explain(problem),
        x=X[..., None],
        mu_y=means[..., None],
        mu=X.mean(axis=0)[:, None],
        U=fit.metric.components.T,
        F=fit.certificate.weights,
        I=1,
        t=fit.eigenvalues[-1],
    )
    primal, dual = sheet.displays
    assert sheet(primal["maximise"][0]).item() == pytest.approx(fit.certificate.objective)
    assert sheet(dual["minimise"][0]).item() == pytest.approx(fit.certificate.bound)
    for limit in primal["subject to"] + dual["subject to"]:
        assert min(sheet.slacks(limit)) > -1e-8


@pytest.mark.filterwarnings("ignore:The distances are not Euclidean")
@pytest.mark.parametrize("correction", [None, "lingoes", "cailliez"])
def test_mds(correction, read):
    D = np.abs(X[:8, None] - X[:8]).sum(axis=2)
    problem = cm.mds(D, 2, correction)
    fit = cm.solve(problem)
    sheet = read(cm.explain(problem), Y=fit.embedding, I=np.eye(8), ones=np.ones((8, 8)))
    cell = sheet.defined["E"].partition(",")[0]
    E = sheet(cell, D=D.ravel(), c=problem.constant).reshape(8, 8) * (1 - np.eye(8))
    sheet.known["E"] = E
    sheet.defined["J"] = sheet.defined["J"].replace("mathbf(1)", "1").replace("1 1'", "ones")
    primal, dual, sharper = sheet.displays
    assert sheet(primal["minimise"][0]).item() == pytest.approx(fit.certificate.objective)
    sheet.known |= {"lambda": fit.eigenvalues, "Z": -2 * sheet("neg(B)")}
    assert sheet(sharper["bound"][0]).item() == pytest.approx(fit.certificate.bound, rel=1e-5)
    convex = problem.to_cvxpy().solve("CLARABEL")
    assert sheet(dual["maximise"][0]).item() == pytest.approx(convex, rel=1e-5, abs=1e-4)


def test_the_name_changes_only_the_title():
    renamed = cm.explain(replace(PROBLEMS["itml"], name="ldml"))
    assert renamed.text.splitlines()[2:] == explained("itml").text.splitlines()[2:]
