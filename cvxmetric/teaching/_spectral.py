"""LDA and MDS: problems that are not convex as stated, and are solved exactly all the same."""

from cvxmetric.model.spectral.discriminant import DiscriminantProblem
from cvxmetric.model.spectral.strain import StrainProblem
from cvxmetric.teaching import _cones
from cvxmetric.teaching._document import Block, Display, Items, labelled
from cvxmetric.teaching._markup import counted, line, math


def discriminant(problem: DiscriminantProblem) -> dict[str, list[Block]]:
    """The sections that explain Fisher's problem."""
    rows, k = problem.rows, problem.n_components
    d, n = rows.n_features, rows.n_rows
    within = math(r"\sum{(x - \mu_y) (x - \mu_y)^\top} / ", n)
    definitions = [math(r"S_B = \sum{(\mu_y - \mu) (\mu_y - \mu)^\top} / ", n)]
    if problem.shrinkage:
        s = problem.scatters.shrinkage
        shrunk = math("S_W = ", 1 - s, r"\,S + ", s, r"\,\operatorname{Diag}(S)")
        definitions += [shrunk, math("S = ", within)]
    else:
        definitions.append(math("S_W = ", within))
    stated = [
        ("maximise", math(r"\operatorname{tr}(U^\top S_B U)")),
        ("subject to", math(r"U^\top S_W U = I")),
        *labelled("where", definitions),
    ]
    legend = line(
        rf"$U$ is $d \times k$, with $d = {d}$ and $k = {k}$. Sums run over the {n:,} rows $x$. "
        rf"The mean of all rows is $\mu$, and $\mu_y$ is the mean of the row's class, one of "
        rf"{len(rows.classes):,}. The metric is $M = U U^\top$. ",
        r"$\operatorname{Diag}$ keeps a matrix's diagonal. " * bool(problem.shrinkage),
        r"For matrices, $A \preceq B$ means that $B - A$ is positive semidefinite.",
    )
    steps = [
        r"Take coordinates in which $S_W = I$, leaving out directions in which no row varies. "
        r"Then $P = U U^\top$ is a projection of rank $k$, and the objective "
        r"$\operatorname{tr}(S_B P)$ is linear in $P$.",
        r"Each such $P$ is in the convex set $0 \preceq P \preceq I$, $\operatorname{tr}(P) = k$. "
        "Maximising over that set is a semidefinite program.",
        r"In a basis of eigenvectors of $S_B$, its objective is $\sum{\lambda_j P_{jj}}$, with "
        "each $P_{jj}$ between 0 and 1 and their sum $k$. That is at most the sum of the $k$ "
        r"largest eigenvalues $\lambda_j$.",
        "The projection on their eigenvectors reaches that sum and has rank $k$. So both problems "
        "have the same optimum, and those eigenvectors solve both.",
    ]
    bound = [
        ("minimise", math(k, r"\,t + \operatorname{tr}(F S_W F^\top)")),
        *labelled("subject to", [math(r"t \ge 0"), math(r"S_B \preceq t\,S_W + S_W F^\top F S_W")]),
    ]
    cones: list[Block] = _too_large(f"two semidefinite cones of order at most {d:,}")
    if d**4 <= _cones.LARGEST:
        cones = _cones.compiled(problem, "The equations fix the trace of $P$ and tie $M$ to it.")
    return {
        "The problem": [Display(stated), legend],
        "Why it is solved exactly": [
            line(
                r"As stated it is not convex. Fisher's ratio $u^\top S_B u / u^\top S_W u$ is not "
                "concave, and the constraint holds at $U$ and $-U$ but not midway between them."
            ),
            Items([line(step) for step in steps], numbered=True),
        ],
        "The conic form": cones,
        "The dual": [
            Display(bound),
            line(
                r"Multiply the matrix inequality by $U^\top$ and $U$, and take traces. As "
                r"$S_W U U^\top S_W \preceq S_W$, no feasible $U$ scores more than this objective."
            ),
        ],
        "What the weights mean": [
            line(
                "fit.certificate.weights holds $F$. At the optimum its rows are the directions, "
                "each scaled by the root of the amount by which its eigenvalue exceeds $t$. The "
                "least $t$ is a ceiling on the eigenvalues that were left out."
            )
        ],
    }


def strain(problem: StrainProblem) -> dict[str, list[Block]]:
    """The sections that explain classical scaling."""
    n, k = len(problem.distances), problem.n_components
    squares = {None: "D^2", "lingoes": r"D^2 + 2\,c", "cailliez": "(D + c)^2"}[problem.correction]
    definitions = [
        math("B = -J E J / 2"),
        math(f"E = {squares}", r", \text{ cell by cell, and 0 on the diagonal}"),
        math(r"J = I - \mathbf{1} \mathbf{1}^\top / ", n),
    ]
    stated = [
        ("minimise", math(r"\lVert B - Y Y^\top \rVert_F^2")),
        *labelled("where", definitions),
    ]
    legend = line(
        rf"$Y$ is $n \times k$, with $n = {n}$ and $k = {k}$, and $D$ holds the distances. ",
        "The constant $c$ is the least that makes them Euclidean. " * bool(problem.correction),
        f"First another semidefinite program fills in {counted(problem.n_missing, 'distance')}. "
        "All that follows is about the filled table. " * bool(problem.n_missing),
        r"For a matrix, $G \succeq 0$ means positive semidefinite.",
    )
    steps = [
        r"The matrices $G = Y Y^\top$ are those with $G \succeq 0$ and rank at most $k$.",
        r"Without the limit on the rank the problem is convex: $\lVert B - G \rVert_F^2$ is the "
        r"squared norm of an affine function, and $G \succeq 0$ is a convex cone.",
        r"Let $B$ and $G$ have the eigenvalues $\lambda_j$ and $g_j$, both descending. By the "
        r"Hoffman-Wielandt inequality, $\lVert B - G \rVert_F^2 \ge \sum{(\lambda_j - g_j)^2}$, "
        "with equality if $G$ has the eigenvectors of $B$ in the same order.",
        r"Only the first $k$ of the $g_j$ can differ from 0, and none is negative. So the sum is "
        r"least at $g_j = \max(\lambda_j, 0)$ for $j \le k$: solve the convex problem, and keep "
        "the $k$ largest eigenvalues of its answer.",
    ]
    bound = [
        ("maximise", math(r"-\operatorname{tr}(Z B) - \lVert Z \rVert_F^2 / 4")),
        ("subject to", math(r"Z \succeq 0")),
    ]
    least = math(r"\lVert B \rVert_F^2 - \sum_{\mathrm{kept}}{\max(\lambda, 0)^2}")
    cones: list[Block] = _too_large(f"one semidefinite cone of order {n:,}")
    if 100 * n**2 <= _cones.LARGEST:
        cones = _cones.compiled(problem, "That is the convex problem, with no limit on the rank.")
    return {
        "The problem": [Display(stated), legend],
        "Why it is solved exactly": [
            line(
                "As stated it is not convex. $Y$ and $-Y$ are equally good but their midpoint "
                "is 0, and the mean of two matrices of rank $k$ can have a higher rank."
            ),
            Items([line(step) for step in steps], numbered=True),
        ],
        "The conic form": cones,
        "The dual": [
            line("The dual of the convex problem is:"),
            Display(bound),
            line(
                "It knows nothing of the rank, so the certificate uses the sharper bound of step 4:"
            ),
            Display([("bound", least)]),
            line("The eigenvalues that are kept are the $k$ largest."),
        ],
        "What the weights mean": [
            line(
                "fit.certificate.weights holds $k$ vectors, the leading eigenvectors of $B$. "
                "The check takes them out of $B$ and puts a ceiling on the eigenvalues that "
                "are left, which proves that none larger was missed."
            )
        ],
    }


def _too_large(cones: str) -> list[Block]:
    return [line(f"This program is too large to compile just for a count. It has {cones}.")]
