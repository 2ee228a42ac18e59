"""Learn Mahalanobis distances by convex optimization, with a proof of optimality."""

__version__ = "0.1.0"
