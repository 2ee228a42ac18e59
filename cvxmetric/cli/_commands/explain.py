"""``cvxmetric explain``: a method's problem, why it is convex, its cones and its dual."""

from argparse import Namespace

from cvxmetric.cli._output import DONE, say
from cvxmetric.teaching import explain


def run(args: Namespace) -> int:
    """Print the explanation in the form that was asked for."""
    say([getattr(explain(args.method), args.format)])
    return DONE
