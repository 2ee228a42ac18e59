"""A problem as it is solved, and the proof that it is convex."""

import re
from typing import Any

import numpy as np

from cvxmetric.evidence.impostors import Impostors
from cvxmetric.evidence.pairs import Pairs
from cvxmetric.model import constraints
from cvxmetric.model.margin import MarginLoss
from cvxmetric.model.penalties import Trace
from cvxmetric.model.problem import Problem
from cvxmetric.model.terms import Term
from cvxmetric.teaching._chords import chord_test
from cvxmetric.teaching._document import Block, Display, Items, labelled
from cvxmetric.teaching._markup import Line, Math, Words, counted, line, math, total
from cvxmetric.teaching._texts import call, formula, parameters, said

NEAR, FAR = r"_{\mathrm{near}}", r"_{\mathrm{far}}"
_CONSTRAINTS_SHOWN = 10


def statement(problem: Problem) -> list[Block]:
    """The objective, the constraints and every symbol in them."""
    limits = [math(r"M \succeq 0" + r", \text{ diagonal}" * (problem.structure == "diagonal"))]
    if problem._n_thresholds:
        limits.append(math(r"\tau \ge 0"))
    if problem.budget is not None:
        limits.append(math(r"\langle B, M \rangle \le 1"))
    if added := _added_constraints(problem):
        limits.append(math(r"\text{the constraints listed below}"))
    rows = [
        ("minimise" if problem._sense > 0 else "maximise", _objective(problem)),
        *labelled("subject to", limits),
        *labelled("where", _definitions(problem)),
    ]
    blocks: list[Block] = [Display(rows), _legend(problem)]
    if added:
        shown = [line(Words(str(constraint))) for constraint in added[:_CONSTRAINTS_SHOWN]]
        more = [line(f"and {len(added) - len(shown):,} more")] * (len(added) > len(shown))
        blocks += [line("The added constraints, as CVXPY prints them:"), Items(shown + more)]
    return blocks


def convexity(problem: Problem) -> list[Block]:
    """A numbered proof, or as much of one as the terms allow."""
    loss, failure = problem.loss, _failed_chord(problem)
    linear = r"A squared distance $q = z^\top M z = \langle z z^\top, M \rangle$ is linear in $M$."
    if isinstance(loss, MarginLoss):
        variables = r"(M, \tau)" if problem._n_thresholds else "M"
        linear += f" So the margin $m$ is linear in ${variables}$."
    subject = "The loss $f$" if problem._sense > 0 else "The loss $-g$"
    steps = [
        line(linear),
        failure or _why(loss, subject),
        line("A convex function of a linear map is convex. That covers each comparison's loss."),
        *(_why(penalty, "The penalty ", _penalty(penalty)) for penalty in problem.penalties),
        line(
            "The largest of convex functions is convex."
            if loss.worst_case
            else "A sum of convex functions with weights of at least 0 is convex.",
            " That covers the objective."
            if problem._sense > 0
            else " That covers minus the objective.",
        ),
        line(
            r"The cone $M \succeq 0$ is convex: it is the intersection of the half-spaces "
            r"$v^\top M v \ge 0$, one for each vector $v$."
        ),
        *_other_sets(problem),
    ]
    unexplained = [t for t in (loss, *problem.penalties) if not said(t, "reason")]
    if failure:
        verdict = "Step 2 fails, so this proof does not hold, and no certificate can be trusted."
    else:
        verdict = (
            "If the terms that give no reason are convex, then" if unexplained else "So"
        ) + " the problem is convex, and every local optimum is a global one."
    caveat = line(
        r"Two things would spoil that: solving for a factor $L$ with $M = L^\top L$, and limiting "
        "the rank of $M$. Neither is convex in general. This problem does neither, and whatever "
        "a solver does with factors, its answer is judged as a matrix $M$."
    )
    return [Items(steps, numbered=True), line(verdict), caveat]


def arguments(problem: Problem) -> str:
    """What the loss is a function of."""
    if isinstance(problem.loss, MarginLoss):
        return "m"
    if problem.evidence._arms == 2:
        return f"q{NEAR}, q{FAR}"
    return r"q - \tau" if problem._n_thresholds else "q"


def summed(problem: Problem, term: str) -> str:
    """The sum of a term over the comparisons that count, each with its share."""
    share = "" if problem.loss.worst_case else r"c\,"
    return rf"\sum{FAR * problem.loss.far_only}{{{share}{term}}}"


def _objective(problem: Problem) -> Math:
    each = f"{'f' if problem._sense > 0 else 'g'}({arguments(problem)})"
    if problem.loss.worst_case:
        extreme = r"\max" if problem._sense > 0 else r"\min"
        losses = f"{extreme}{FAR * problem.loss.far_only}{{{each}}}"
    else:
        losses = summed(problem, each)
    return total([math(losses), *map(_penalty, problem.penalties)])


def _penalty(penalty: Term) -> Math:
    return formula(penalty) or call(penalty, "M")


def _definitions(problem: Problem) -> list[Math]:
    evidence, loss, inputs = problem.evidence, problem.loss, arguments(problem)
    value = formula(loss) or call(loss, inputs)
    found = [
        math(f"f({inputs}) = ", value)
        if problem._sense > 0
        else math(f"g({inputs}) = ", _minus(value))
    ]
    if isinstance(loss, MarginLoss):
        found.append(math(r"m = l\,(q - \tau)" if evidence._arms == 1 else f"m = q{FAR} - q{NEAR}"))
    found.append(math(r"q = z^\top M z"))
    w = "" if evidence.weights is None else "w"
    if problem.loss_weight is not None and not loss.worst_case:
        found.append(math("c = ", problem.loss_weight, w and r"\,w"))
    elif not loss.worst_case:
        found.append(math(f"c = {w or 1} / ", evidence._total_weight))
    if problem.budget is not None and isinstance(evidence, Pairs):
        scatter = math(r"\sum_{\mathrm{close}}{", w and r"w\,", r"z z^\top}")
        if s := problem.budget.shrinkage:
            scatter = math(1 - s, r"\,", scatter, " + ", s * evidence._census.weight[0], r"\,D^2")
        found.append(math("B = ", scatter))
    return found


def _minus(value: Math) -> Math:
    if re.fullmatch(r"-\w+(\([^()]*\))?", value.text) and value.latex.startswith("-"):
        return Math(value.text[1:], value.latex[1:])
    return math("-(", value, ")")


def _legend(problem: Problem) -> Line:
    evidence, d = problem.evidence, problem.evidence.n_features
    parts: list[str | Words] = [
        rf"There are {counted(len(evidence), evidence._noun)}, and $M$ is ${d} \times {d}$. "
        "A vector $z$ is the difference of two points, and $q$ is their squared distance. ",
        "The label $l$ is $+1$ for a far pair and $-1$ for a close one. "
        if evidence._arms == 1
        else f"In each {evidence._noun}, $q{NEAR}$ should be less than $q{FAR}$. ",
    ]
    if problem.groups is not None:
        groups = counted(problem._n_thresholds, "group")
        parts.append(rf"The pairs fall into {groups}, each with a threshold $\tau$ of its own. ")
    elif problem._n_thresholds:
        parts.append(r"The threshold $\tau$ is learned along with $M$. ")
    if evidence.weights is not None:
        parts.append(
            f"Each {evidence._noun} has its given weight $w$, and is left out if that is 0. "
        )
    if problem.budget is not None and problem.budget.shrinkage:
        parts.append("$D$ is diagonal, and holds each feature's root-mean-square difference. ")
    for term in (problem.loss, *problem.penalties):
        if isinstance(term, Trace) and isinstance(evidence, Impostors):
            parts.append("The mean of $q$ is over all ordered pairs of points. ")
        else:
            parts.append(Words(f"{said(term, 'legend')} {_settings(term)} "))
    parts.append(
        r"For matrices, $M \succeq 0$ means positive semidefinite, and $\langle A, M \rangle$ is "
        r"$\operatorname{tr}(A M)$."
    )
    return line(*parts)


def _settings(term: Term) -> str:
    """The numbers that the term's LaTeX has no place for."""
    latex = said(term, "latex")
    left = [
        f"{n} = {v:.10g}" for n, v in parameters(term).items() if rf"\mathrm{{{n}}}" not in latex
    ]
    return f"{type(term).__name__} has {', '.join(left)}." if left else ""


def _why(term: Term, *subject: str | Math) -> Line:
    if reason := said(term, "reason"):
        return line(*subject, " is convex: ", Words(reason), ".")
    return line(
        *subject,
        " is assumed to be convex. That is not proved here, since ",
        Words(type(term).__name__),
        " gives no reason.",
    )


def _failed_chord(problem: Problem) -> Line | None:
    loss = problem.loss
    if not isinstance(loss, MarginLoss):
        return None
    test = chord_test(lambda m: loss.value(np.atleast_1d(m))[0], (), n_chords=200)
    if test.ends is None:
        return None
    low, high = sorted(map(float, test.ends))
    return line(
        f"The loss $f$ is NOT convex: midway between the margins {low:.4g} and {high:.4g} it is "
        f"{test.excess:.3g} above its chord."
    )


def _other_sets(problem: Problem) -> list[Line]:
    linear = [
        *["being diagonal"] * (problem.structure == "diagonal"),
        *[r"$\tau \ge 0$"] * bool(problem._n_thresholds),
        *[r"$\langle B, M \rangle \le 1$"] * (problem.budget is not None),
    ]
    reasons = [f"Linear conditions define convex sets: here {' and '.join(linear)}."] * bool(linear)
    if problem.constraints is not None:
        reasons.append("Each added constraint is convex by CVXPY's rules, which were checked.")
    return [line(*(r + " " for r in reasons), "An intersection of convex sets is convex.")] * bool(
        reasons
    )


def _added_constraints(problem: Problem) -> list[Any]:
    if problem.constraints is None:
        return []
    import cvxpy as cp

    M = cp.Variable((problem.evidence.n_features,) * 2, symmetric=True, name="M")
    return constraints.build(problem, M, constraints.threshold_variable(problem))
