"""Explanations of a problem, and counterexamples that a class can run."""

from cvxmetric.teaching._chords import ChordTest, chord_test
from cvxmetric.teaching._document import Explanation
from cvxmetric.teaching._explain import explain
from cvxmetric.teaching._norms import NormCheck, check_norm

__all__ = ["ChordTest", "Explanation", "NormCheck", "check_norm", "chord_test", "explain"]
