import math

import numpy as np
import pytest
from scipy import stats

import cvxmetric as cm
from cvxmetric.datasets import make_pairs, sample_size_rate

LAWS = {
    "logistic": stats.logistic,
    "gaussian": stats.norm,
    "laplace": stats.laplace,
    "hypsecant": stats.hypsecant,
}


def wrong(data):
    return data.similar != data.truly_similar


def test_the_default_is_the_published_set_up():
    data = make_pairs(40_000, scale=0.2)
    spectrum = np.linalg.eigvalsh(data.truth.matrix)
    np.testing.assert_allclose(spectrum, [0] * 5 + [0.13, 0.14, 0.32, 0.59, 0.89], atol=1e-12)
    variances = [0.04, 0.11, 0.19, 0.21, 0.45, 0.47, 0.59, 0.68, 0.70, 0.73]
    np.testing.assert_allclose(np.linalg.eigvalsh(np.cov(data.A.T)), variances, rtol=0.05)
    assert data.truth.threshold == 1.3
    assert (data.truth.predict(data.A, data.B) == data.truly_similar).all()


def test_a_seed_fixes_everything():
    first, again, other = (make_pairs(50, scale=1, random_state=seed) for seed in (3, 3, 4))
    assert (first.A == again.A).all()
    assert (first.similar == again.similar).all()
    assert (first.A != other.A).all()


@pytest.mark.parametrize("noise", [*LAWS, "flip"])
@pytest.mark.parametrize("share", [0, 0.1, 0.45, 0.5])
def test_the_share_mislabelled_is_met(noise, share):
    n = 20_000
    found = wrong(make_pairs(n, n_features=3, noise=noise, mislabelled=share)).mean()
    assert abs(found - share) <= 4 * math.sqrt(share * (1 - share) / n)


@pytest.mark.parametrize("noise", LAWS)
def test_labels_follow_the_noise_law(noise):
    data = make_pairs(40_000, noise=noise, scale=0.5)
    gaps = np.abs(data.truth.squared_distance(data.A, data.B) - data.truth.threshold)
    for part in (gaps < 0.5, gaps >= 0.5):
        chances = LAWS[noise].cdf(-gaps[part] / 0.5)
        assert abs(wrong(data)[part].sum() - chances.sum()) < 4 * math.sqrt(chances.sum())


@pytest.mark.parametrize(("d", "rank", "far_share"), [(1, 1, 0.5), (7, 3, 0.05), (10, 5, 0.9)])
def test_shape_rank_and_balance(d, rank, far_share):
    data = make_pairs(1000, n_features=d, rank=rank, far_share=far_share)
    assert data.A.shape == data.B.shape == (1000, d)
    assert np.linalg.matrix_rank(data.truth.matrix) == rank
    assert (~data.similar).mean() == pytest.approx(far_share, abs=1e-3)


def test_a_slice_keeps_rows_together():
    data = make_pairs(100, scale=1)
    part = data[60:]
    assert len(part) == len(part.pairs) == 40
    assert (part.pairs.differences() == (data.A - data.B)[60:]).all()
    assert (part.pairs.similar == data.similar[60:]).all()


def test_recovery_error_ignores_the_common_scale():
    data = make_pairs(10)
    M, tau = data.truth.matrix, data.truth.threshold
    assert data.recovery_error(cm.Metric(7 * M, 7 * tau)) == pytest.approx(0)
    assert data.recovery_error(cm.Metric(1.25 * M, tau), norm="fro") == pytest.approx(0.25)
    with pytest.raises(cm.InputError, match="threshold"):
        data.recovery_error(cm.Metric(M))


def test_ldml_recovers_the_truth_and_the_scale_of_the_noise():
    data = make_pairs(30_000, n_features=4, mislabelled=0.1)
    metric = cm.solve(cm.ldml(data.pairs)).metric
    assert data.recovery_error(metric) < 0.05
    assert metric.threshold == pytest.approx(data.truth.threshold / data.scale, rel=0.05)


def test_sample_size_rate():
    assert sample_size_rate(10, 0.1, 0.01) == pytest.approx(10_100 * math.log(100))
    with pytest.raises(cm.InputError, match="error is 2"):
        sample_size_rate(10, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 11}, "rank is 11"),
        ({"noise": "cauchy"}, "noise is 'cauchy'"),
        ({"scale": 1, "mislabelled": 0.1}, "either scale or mislabelled"),
        ({"noise": "flip", "scale": 1}, "only mislabelled"),
        ({"mislabelled": 10}, "from 0 to 0.5"),
        ({"far_share": 1}, "between 0 and 1"),
        ({"scale": -1}, "scale is -1"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(cm.InputError, match=message):
        make_pairs(10, **options)
