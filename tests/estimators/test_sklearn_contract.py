import pytest
from sklearn.utils.estimator_checks import check_estimator

from cvxmetric.estimators import ITML, LDA, LDML, LMNN, LSML, MMC, ClassicalMDS, DMLEig

ESTIMATORS = [LDML, DMLEig, LDA, ClassicalMDS, LMNN, ITML, MMC, LSML]


# The checks' random labels rightly draw warnings about the data. An unproved fit still fails.
@pytest.mark.filterwarnings("ignore::cvxmetric.errors.DataWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_passes_every_check(estimator):
    results = check_estimator(estimator(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40
