"""``cvxmetric export-cases``: the conformance suite as files, for a solver in any language."""

import os
import shlex
from argparse import Namespace

from cvxmetric.cli._output import DONE, printable, say
from cvxmetric.validation import export_cases


def run(args: Namespace) -> int:
    """Write the cases, and say how to answer them."""
    names = export_cases(args.folder, args.method, random_state=args.seed)
    lines = [
        f"Wrote {len(names)} cases of {args.method}: {', '.join(names)}.",
        f"{os.path.join(args.folder, 'README.txt')} says how to save your answers.",
        f"Then run: cvxmetric grade {shlex.quote(args.folder)} ANSWERS",
    ]
    say(list(map(printable, lines)))
    return DONE
