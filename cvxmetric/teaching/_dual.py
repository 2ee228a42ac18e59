"""The dual of a problem: the bound that `cvxmetric.model.check` computes, in symbols."""

import numpy as np

from cvxmetric.model.margin import MarginLoss
from cvxmetric.model.problem import Problem
from cvxmetric.model.terms import LinearPenalty, Loss
from cvxmetric.teaching._document import Block, Display, labelled
from cvxmetric.teaching._markup import Line, Math, Words, line, math, total
from cvxmetric.teaching._primal import FAR, NEAR, arguments, summed
from cvxmetric.teaching._texts import call, formula, said


def dual(problem: Problem) -> list[Block]:
    """How weights give a bound, and the problem of finding the best one."""
    rows = [
        ("maximise" if problem._sense > 0 else "minimise", _objective(problem)),
        *labelled("subject to", _limits(problem)),
        *labelled("where", _definitions(problem)),
    ]
    side = "below" if problem._sense > 0 else "above"
    closing = line(
        "A weight at which $H$ is not finite proves nothing. " * bool(_intercept(problem)),
        *(Words(f"{said(penalty, 'meaning')} ") for penalty in problem.penalties),
        r"$\operatorname{Diag}$ keeps a matrix's diagonal, which is all that a diagonal $M$ feels. "
        * (problem.structure == "diagonal"),
        "The least $t$ is the largest generalized eigenvalue of $-G$ against $B$, or 0. "
        * (problem.budget is not None),
        f"Any weights that meet these conditions bound the optimum from {side}, "
        "and checking them takes no solver.",
    )
    return [_derivation(problem), Display(rows), closing]


def weights(problem: Problem) -> list[Block]:
    """How to read the dual variables."""
    loss, noun = problem.loss, problem.evidence._noun
    slope = "At the optimum it is $-f'(m)$: how hard that comparison pulls on the metric. "
    return [
        line(
            f"fit.certificate.weights holds $a$, one for each {noun}. ",
            "Those of the close pairs play no part. " * loss.far_only,
            slope * (isinstance(loss, MarginLoss) and loss.kink is None),
            Words(f"{said(loss, 'meaning')} "),
            "fit.certificate.multipliers holds the price of each added constraint. "
            * (problem.constraints is not None),
            "The dual objective at these weights is fit.certificate.bound.",
        )
    ]


def _derivation(problem: Problem) -> Line:
    if problem.loss.worst_case:
        start = (
            "The worst of some numbers is no better than a weighted mean of them. "
            "So take weights $a$ that sum to 1. "
        )
    else:
        loss = f"{'f' if problem._sense > 0 else '-g'}({arguments(problem)})"
        start = (
            "A convex function lies above its tangents. Give each comparison a weight $a$ that "
            rf"names one: ${loss} \ge {_tangent(problem)}$. "
        )
    threshold = r", plus a multiple of $\tau$" * bool(problem._n_thresholds)
    added = (
        r"Multipliers turn the added constraints into a function $k + \langle Q, M \rangle"
        + r" + r\,\tau" * bool(problem._n_thresholds)
        + "$ that is at most 0 wherever they hold, and that is added too. "
    )
    return line(
        start,
        added * (problem.constraints is not None),
        f"Adding up, {'the' if problem._sense > 0 else 'minus the'} objective is at least a "
        rf"constant, plus $\langle G, M \rangle${threshold}",
        ", plus the penalty that is not linear" * (problem._curved is not None),
        ". The least value of that is known in closed form, which gives the dual:",
    )


def _tangent(problem: Problem) -> str:
    slopes, start = _own_slopes(problem), "H(a)" if _intercept(problem) else "0"
    if slopes is None:
        return rf"{start} - a\,{'m' if isinstance(problem.loss, MarginLoss) else _margin(problem)}"
    scores = [f"q{NEAR}", f"q{FAR}"] if len(slopes) == 2 else [f"({arguments(problem)})"]
    sloped = " + ".join(rf"({s})\,{q}" for s, q in zip(slopes, scores, strict=True))
    return f"{start} + {sloped}".removeprefix("0 + ")


def _margin(problem: Problem) -> str:
    if problem.evidence._arms == 2:
        return f"(q{FAR} - q{NEAR})"
    score = r"(q - \tau)" if problem._n_thresholds else "q"
    return score if problem.loss.far_only else rf"l\,{score}"


def _own_slopes(problem: Problem) -> list[str] | None:
    """The slope on each arm, unless it is the usual one."""
    loss = problem.loss
    if type(loss).slopes is Loss.slopes:
        return None
    unknown = [rf"\mathrm{{slope}}_{arm + 1}(a)" for arm in range(problem.evidence._arms)]
    return list(said(loss, "slope_formulas")) or unknown


def _pull(problem: Problem) -> str:
    """What the comparisons add to G."""
    outer = [
        rf"z{arm} z{arm}^\top" for arm in ([NEAR, FAR] if problem.evidence._arms == 2 else [""])
    ]
    if slopes := _own_slopes(problem):
        each = " + ".join(rf"({s})\,{zz}" for s, zz in zip(slopes, outer, strict=True))
        return summed(problem, f"({each})")
    if len(outer) == 2:
        return summed(problem, rf"a\,({outer[0]} - {outer[1]})")
    return "-" + summed(problem, (r"a\," if problem.loss.far_only else r"a\,l\,") + outer[0])


def _intercept(problem: Problem) -> Math | None:
    """H, unless it is 0."""
    loss = problem.loss
    if given := formula(loss, dual=True):
        return None if given.text == "0" else given
    if isinstance(loss, MarginLoss):
        return math(r"\inf_m(f(m) + a\,m)")
    return call(loss, "a", "intercepts")


def _objective(problem: Problem) -> Math:
    sign = "" if problem._sense > 0 else "-"
    terms = [math("t")] * (problem.budget is not None)
    if _intercept(problem):
        terms.append(math(sign + summed(problem, "H(a)")))
    if curved := problem._curved:
        lowest = formula(curved, dual=True, diagonal=problem.structure == "diagonal")
        terms.append(lowest or call(curved, "G", "lowest"))
    if problem.constraints is not None:
        terms.append(math(sign + "k"))
    return total(terms or [math(0)])


def _limits(problem: Problem) -> list[Math]:
    cap = problem.loss.cap
    limits = [math(r"0 \le a \le ", cap) if np.isfinite(cap) else math(r"a \ge 0")]
    if problem.loss.worst_case:
        limits.append(math(summed(problem, "a"), " = 1"))
    if problem._n_thresholds:
        slopes = _own_slopes(problem)
        balance = summed(problem, rf"(-({slopes[0]}))" if slopes else r"a\,l")
        price = " + r" * (problem.constraints is not None)
        each = r", \text{ in each group}" * (problem.groups is not None)
        limits.append(math(rf"{balance}{price} \ge 0{each}"))
    if problem.budget is not None:
        limits += [math(r"t \ge 0"), math(_felt(problem, math(r"G + t\,B")), r" \succeq 0")]
    elif problem._curved is None:
        limits.append(math(r"G \succeq 0"))
    return limits


def _definitions(problem: Problem) -> list[Math]:
    linear = [p for p in problem.penalties if isinstance(p, LinearPenalty)]
    terms = [formula(p, dual=True) or call(p, "", "matrix") for p in linear]
    terms += [math(_pull(problem)), *[math("Q")] * (problem.constraints is not None)]
    found = [math("G = ", _felt(problem, total(terms)))]
    if intercept := _intercept(problem):
        found.append(math("H(a) = ", intercept))
    return found


def _felt(problem: Problem, matrix: Math) -> Math:
    return math(r"\operatorname{Diag}(", matrix, ")") if problem.structure == "diagonal" else matrix
