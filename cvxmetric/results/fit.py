"""A fit whose answer is a metric."""

from dataclasses import dataclass

from cvxmetric._arrays import Array
from cvxmetric.metric import Metric
from cvxmetric.results.result import Result


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Result):
    """A learned metric and its certificate.

    Attributes
    ----------
    metric : Metric
        The answer.
    thresholds : ndarray or None
        The threshold of each group, if the problem has groups.
    """

    metric: Metric
    thresholds: Array | None = None

    def _summary(self) -> list[tuple[str, str]]:
        return [*super()._summary(), ("metric", repr(self.metric)[len("<Metric: ") : -1])]
