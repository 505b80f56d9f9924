import numpy as np
import pytest

from homeroom.models import bins, encoding
from homeroom.models.vectors import summed


def fit(values, noise, ranges=None, seed=0):
    rng, found = np.random.default_rng(seed), bins.start(ranges or [None] * values.shape[1], 0)
    for _ in range(bins.ZOOMS):
        counts = summed(bins.vectors(found, values, np.full(len(values), -1)))["counts"]
        found = bins.update(found, {"counts": counts + rng.normal(0, noise, counts.shape)}, noise)
    return found


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("mean", "deviation"), [(1013, 3), (0, 1), (-4e-4, 1e-4), (2e9, 5e8)])
def test_a_narrow_column_is_found_wherever_it_lies(mean, deviation, seed):
    values = np.random.default_rng(seed).normal(mean, deviation, (2000, 4))
    found = fit(values, noise=4.5, seed=seed)
    measured = encoding.from_quantiles(found.quantiles, found.located)
    assert found.located.all()
    assert found.count == pytest.approx(2000, rel=0.05)
    np.testing.assert_allclose(measured.centre, mean, atol=0.4 * deviation)
    assert np.median(measured.scale) == pytest.approx(deviation, rel=0.4)


def test_a_far_bucket_that_noise_lifts_does_not_stretch_the_column():
    values, blank = np.random.default_rng(0).normal(200, 40, (2000, 1)), bins.start([None], 0)
    counts = summed(bins.vectors(blank, values, np.full(2000, -1)))["counts"]
    counts[np.searchsorted(blank.edges[0], 1e10)] += 4.5 * 5
    assert bins.update(blank, {"counts": counts}, noise=5).quantiles.max() <= 512


def test_without_noise_the_quantiles_are_numpys():
    values = np.random.default_rng(0).lognormal(3, 1, (5000, 1))
    values[:500] = np.nan
    inner = slice(2, -2)
    np.testing.assert_allclose(
        fit(values, 0).quantiles[0, inner], np.nanquantile(values, bins.LEVELS[inner]), rtol=0.02
    )


def test_a_column_lost_in_noise_is_reported_unless_its_range_is_declared():
    values = np.random.default_rng(0).normal(50, 10, (20, 2))
    found = fit(values, noise=30, ranges=[None, (0, 100)])
    assert found.located.tolist() == [False, True]
    assert 0 <= found.quantiles[1, 0] < found.quantiles[1, -1] <= 100
    assert not encoding.from_quantiles(found.quantiles, found.located).standardise(values)[:, 0].any()
