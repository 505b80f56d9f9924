import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

from homeroom.models import kmeans, mixtures
from homeroom.models.vectors import summed

CENTRES = np.array([[-1.0, 0, 0], [1, 1, 0]])


@pytest.fixture
def z():
    rng = np.random.default_rng(0)
    return np.vstack([rng.normal(size=(300, 3)) @ rng.normal(0, 0.4, (3, 3)) + 2 * centre for centre in CENTRES])


def test_k_means_from_the_rooms_sums_is_scikit_learns(z):
    centres = CENTRES
    for _ in range(10):
        total = sum(summed(kmeans.vectors(centres, room))["offsets"] for room in np.array_split(z, 4))
        centres = kmeans.update(centres, {"offsets": total}, 0.0)
    np.testing.assert_allclose(centres, KMeans(2, init=CENTRES).fit(z).cluster_centers_, atol=1e-6)


def test_em_from_sums_is_scikit_learns(z):
    mixture = mixtures.grown(mixtures.standard(3), CENTRES)
    for _ in range(30):
        mixture = mixtures.update(mixture, summed(mixtures.vectors(mixture, z)), 0.0)
    reference = GaussianMixture(2, means_init=CENTRES, tol=1e-8, random_state=0).fit(z)
    np.testing.assert_allclose(mixture.means, reference.means_, atol=1e-3)
    np.testing.assert_allclose(mixture.covariances, reference.covariances_, atol=2e-3)


def test_surprise_is_the_density_and_each_values_conditional_score(z):
    covariance, rows = np.cov(z.T), z[:20]
    mixture = mixtures.Mixture(np.ones(1), np.zeros((1, 3)), covariance[None], np.zeros(1))
    whole, readings = mixtures.surprise(mixture, rows)
    assert np.ptp(whole + multivariate_normal(cov=covariance).logpdf(rows)) < 1e-9
    slopes = np.linalg.solve(covariance[1:, 1:], covariance[0, 1:])
    variance = covariance[0, 0] - slopes @ covariance[0, 1:]
    np.testing.assert_allclose(
        readings[:, 0], (rows[:, 0] - rows[:, 1:] @ slopes) ** 2 / variance / 2, rtol=1e-5, atol=1e-5
    )


def test_missing_values_give_the_distance_of_the_values_present(z):
    covariance, rows = np.cov(z.T), z[:3].copy()
    mixture = mixtures.Mixture(np.ones(1), np.zeros((1, 3)), covariance[None], np.zeros(1))
    rows[0, 0] = rows[1, 1:] = np.nan
    for row, offset in zip(rows, mixtures.whitened(mixture, rows)[0], strict=True):
        have = ~np.isnan(row)
        assert offset @ offset == pytest.approx(row[have] @ np.linalg.solve(covariance[have][:, have], row[have]))


def test_a_components_size_is_found_under_noise_that_hides_its_shape():
    rng, start = np.random.default_rng(0), mixtures.standard(30)
    sums = summed(mixtures.vectors(start, rng.normal(0, 0.6, (600, 30))))
    noisy = {name: part + rng.normal(0, 4, part.shape) for name, part in sums.items()}
    assert np.trace(mixtures.update(start, noisy, 4.0).covariances[0]) / 30 == pytest.approx(0.36, abs=0.12)


@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from([0, 0.2]))
def test_a_rooms_sums_are_those_of_the_vectors_that_the_gate_would_get(seed, columns, gaps):
    rng = np.random.default_rng(seed)
    z = np.where(rng.random((50, columns)) < gaps, np.nan, rng.standard_t(2, (50, columns)))
    mixture = mixtures.grown(mixtures.standard(columns), rng.normal(size=(3, columns)))
    found = mixtures.sums(mixture, z, 3.0)
    for name, expected in summed(mixtures.vectors(mixture, z), 3.0).items():
        np.testing.assert_allclose(found[name], expected, atol=1e-9)
