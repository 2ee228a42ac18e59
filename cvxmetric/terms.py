"""Losses and penalties, for a `Problem` of your own. To add a loss, subclass `MarginLoss`."""

from cvxmetric.model.losses import BoundSlack, FarDistance, Hinge, SmallestFar, SquaredResidual
from cvxmetric.model.margin import MarginLoss
from cvxmetric.model.noises import Gaussian, HyperbolicSecant, Laplace, Logistic
from cvxmetric.model.penalties import CloseBudget, LogDet, Pull, Ridge, Trace

__all__ = [
    "BoundSlack",
    "CloseBudget",
    "FarDistance",
    "Gaussian",
    "Hinge",
    "HyperbolicSecant",
    "Laplace",
    "LogDet",
    "Logistic",
    "MarginLoss",
    "Pull",
    "Ridge",
    "SmallestFar",
    "SquaredResidual",
    "Trace",
]
