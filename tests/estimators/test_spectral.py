import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import cvxmetric as cm
from cvxmetric.errors import DataWarning, UnboundedError
from cvxmetric.estimators import LDA, ClassicalMDS


def test_lda_explains_what_scikit_learns_does():
    X, y = load_iris(return_X_y=True)
    expected = LinearDiscriminantAnalysis().fit(X, y).explained_variance_ratio_
    assert_allclose(LDA().fit(X, y).explained_variance_ratio_, expected)


def test_a_singular_scatter_is_shrunk_unless_that_is_forbidden():
    X, y = [[0], [0], [2], [2]], list("AABB")
    with pytest.warns(DataWarning, match="singular"):
        assert LDA().fit(X, y).fit_.shrinkage > 0
    with pytest.raises(UnboundedError):
        LDA(shrinkage=0).fit(X, y)


@pytest.mark.parametrize("n", [30, 20_000])
def test_euclidean_mds_is_pca(n):
    X = np.random.default_rng(0).normal(size=(n, 4)) * [4, 3, 2, 1] + 7
    model, pca = ClassicalMDS().fit(X), PCA(2).fit(X)
    assert_allclose(np.abs(model.embedding_), np.abs(pca.transform(X)), atol=1e-7)
    assert_allclose(model.transform(X), model.embedding_)
    assert_allclose(model.eigenvalues_, pca.singular_values_**2)


def test_precomputed_distances_place_new_points_as_features_do(blobs):
    old, new = np.split(blobs[0], 2)
    model = ClassicalMDS(metric="precomputed").fit(cdist(old, old))
    assert_allclose(model.transform(cdist(new, old)), ClassicalMDS().fit(old).transform(new))
    with pytest.raises(cm.InputError, match="no Mahalanobis matrix"):
        model.get_mahalanobis_matrix()


def test_precomputed_frames_are_matched_by_name(blobs):
    points, names = blobs[0][:5], list("abcde")
    frame = pd.DataFrame(cdist(points, points), names, names)[list("cabed")]
    model = ClassicalMDS(4, metric="precomputed").fit(frame)
    assert_allclose(model.transform(frame), model.embedding_, atol=1e-8)
    assert_allclose(cdist(model.embedding_, model.embedding_), cdist(points, points), atol=1e-8)
