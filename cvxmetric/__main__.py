"""Run the command line as ``python -m cvxmetric``."""

import sys

from cvxmetric.cli import main

if __name__ == "__main__":
    sys.exit(main())
