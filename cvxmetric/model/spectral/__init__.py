"""Problems whose answer is the leading eigenvectors of a matrix: LDA and classical MDS."""

from cvxmetric.model.spectral.problem import SpectralProblem

__all__ = ["SpectralProblem"]
