"""Check another implementation against proved optima."""

from cvxmetric.validation.report import Report
from cvxmetric.validation.verdict import certify

__all__ = ["Report", "certify"]
