import numpy as np
import pytest


@pytest.fixture
def blobs():
    """Three overlapping classes in two features, beside two features of noise."""
    rng = np.random.default_rng(0)
    y = np.arange(60) % 3
    centres = np.array([[0, 0, 0, 0], [3, 0, 0, 0], [0, 3, 0, 0]])
    return centres[y] + rng.normal(size=(60, 4)), y
