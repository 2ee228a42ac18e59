"""The methods, under the names that commands and files give them."""

from collections.abc import Callable
from typing import Any

from cvxmetric.methods.dml_eig import dml_eig
from cvxmetric.methods.itml import itml
from cvxmetric.methods.lda import lda
from cvxmetric.methods.ldml import ldml
from cvxmetric.methods.lmnn import lmnn
from cvxmetric.methods.lsml import lsml
from cvxmetric.methods.mds import mds
from cvxmetric.methods.mmc import mmc
from cvxmetric.methods.ranking import ranking

STATE: dict[str, Callable[..., Any]] = {
    method.__name__.replace("_", "-"): method
    for method in (ldml, dml_eig, lda, mds, ranking, lmnn, itml, mmc, lsml)
}
