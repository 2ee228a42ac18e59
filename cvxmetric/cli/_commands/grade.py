"""``cvxmetric grade``: certify a folder of answers to the conformance suite."""

from argparse import Namespace

from cvxmetric.cli._output import DONE, NOT_PROVED, printable, say, say_json
from cvxmetric.cli._reading import given
from cvxmetric.validation import grade_answers


def run(args: Namespace) -> int:
    """Report a verdict for each case."""
    verdicts = grade_answers(args.cases, args.answers, **given(args, "form", "tol"))
    if args.json:
        say_json(verdicts.to_dict())
    else:
        say([printable(line) for line in str(verdicts).splitlines()])
    return DONE if verdicts.passed else NOT_PROVED
