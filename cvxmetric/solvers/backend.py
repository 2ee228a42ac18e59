"""Run a conic solver through CVXPY, with the options and habits of each."""

import math
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cvxpy as cp
import numpy as np

from cvxmetric.errors import InputError


def installed(solver: str) -> str:
    """CVXPY's name for a solver."""
    if solver.upper() not in (cp.SCS, cp.CLARABEL) and solver.upper() not in cp.installed_solvers():
        others = ", ".join(repr(name.lower()) for name in cp.installed_solvers())
        raise InputError(f"solver is {solver!r}. Choose from 'auto', 'native', {others}.")
    return solver.upper()


def run(
    program: cp.Problem, solver: str, accuracy: float, seconds: float, cautious: bool = False
) -> str:
    """Solve, and return CVXPY's status, which is a hint and no proof. Ctrl-C gets through."""
    solver = installed(solver)
    options = _options(solver, accuracy, seconds)
    if cautious and solver == cp.CLARABEL:  # long steps are what stalls it on exponential cones
        options["max_step_fraction"] = 0.8
    try:
        data, chain, inverse = program.get_problem_data(solver, solver_opts=options)
    except cp.SolverError as error:
        raise InputError(
            f"{solver} cannot take this problem's cones. Use 'native', 'clarabel' or 'scs'."
        ) from error
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            if solver == cp.CLARABEL:
                raw = _clarabel(data, options)
            else:
                raw = chain.solve_via_data(program, data, True, False, options)
                if solver == cp.SCS and raw["info"]["status_val"] == -5:  # SCS caught the Ctrl-C
                    raise KeyboardInterrupt
            program.unpack_results(raw, chain, inverse)
    except cp.SolverError:
        return cp.SOLVER_ERROR
    return program.status


def _options(solver: str, accuracy: float, seconds: float) -> dict[str, Any]:
    seconds = max(seconds, 1e-3)  # to SCS, 0 means no limit
    if solver == cp.SCS:
        limit = 0 if math.isinf(seconds) else seconds
        return {
            "eps_abs": accuracy,
            "eps_rel": accuracy,
            "max_iters": 20_000,
            "time_limit_secs": limit,
        }
    if solver == cp.CLARABEL:
        tolerances = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), accuracy / 100)
        # An answer that it doubts is still worth checking.
        return tolerances | {"time_limit": seconds, "accept_unknown": True}
    return {}


def _clarabel(data: dict[str, Any], options: dict[str, Any]) -> Any:
    """Call Clarabel directly, since CVXPY has no way to pass it a termination callback."""
    import clarabel
    from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
    from scipy import sparse

    settings = clarabel.DefaultSettings()
    settings.verbose = False
    for name, value in options.items():
        if name != "accept_unknown":  # which is CVXPY's own
            setattr(settings, name, value)
    quadratic = sparse.triu(data["P"]) if "P" in data else sparse.csc_array((len(data["c"]),) * 2)
    cones = dims_to_solver_cones(data["dims"])
    solver = clarabel.DefaultSolver(
        quadratic.tocsc(), data["c"], data["A"], data["b"], cones, settings
    )
    with _noting_interrupts() as interrupted:
        solver.set_termination_callback(lambda _: interrupted.is_set())
        return solver.solve()


@contextmanager
def _noting_interrupts() -> Iterator[threading.Event]:
    """Turn Ctrl-C into a flag and raise it on the way out: a callback's exception is lost."""
    interrupted = threading.Event()
    usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not usual or threading.current_thread() is not threading.main_thread():
        yield interrupted
        return
    signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupted.is_set():
        raise KeyboardInterrupt
