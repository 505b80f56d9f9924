"""Gaussian mixtures over standardised rows, fitted by EM from sums.

Each component sums its rows in its own whitened coordinates. There every direction has unit variance, so a fixed
amount of noise costs a narrow direction no more than a wide one, and each pass refines the last.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from homeroom.models.sums import Sums, Weigh

FLOOR = 1e-3  # the least variance in any direction, in standardised units
_COUNT, _MEAN = 0.25, 0.4  # how much of a row's unit norm goes to its count and its offset; the rest is its scatter
_REACH = 1.5  # an ordinary row's squared distance from its component, for each column


@dataclass(frozen=True)
class Mixture:
    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, columns)
    covariances: np.ndarray  # (components, columns, columns)
    evidence: np.ndarray  # (components,) how many noiseless rows each covariance is worth

    @cached_property
    def roots(self) -> np.ndarray:
        return np.linalg.cholesky(self.covariances)

    @cached_property
    def whiteners(self) -> np.ndarray:
        """(components, columns, columns): an offset from the mean, times this, has unit covariance."""
        return np.linalg.inv(self.roots).mT


def standard(columns: int) -> Mixture:
    return Mixture(np.ones(1), np.zeros((1, columns)), np.eye(columns)[None], np.zeros(1))


def grown(whole: Mixture, centres: np.ndarray) -> Mixture:
    """A component at each centre, with the covariance of the one-component `whole`."""
    count = len(centres)
    return Mixture(np.full(count, 1 / count), centres, np.repeat(whole.covariances, count, 0), np.zeros(count))


def whitened(mixture: Mixture, z: np.ndarray) -> np.ndarray:
    """(components, rows, columns) offsets. A missing value is taken to be what the row's other values suggest."""
    missing = np.isnan(z)
    offsets = np.where(missing, 0, z - mixture.means[:, None]) @ mixture.whiteners
    if (gaps := missing.any(axis=1)).any():
        offsets[:, gaps] = _shortest(offsets[:, gaps], missing[gaps], mixture.whiteners)
    return offsets


def _shortest(offsets: np.ndarray, free: np.ndarray, whiteners: np.ndarray) -> np.ndarray:
    """Shorten each offset along its `free` columns by conjugate gradients: exact for up to 12 of them."""
    direction, last = np.zeros_like(offsets), np.ones((*offsets.shape[:2], 1))
    for step in range(min(12, free.sum(axis=1).max())):
        slope = -(offsets @ whiteners.mT) * (free & (free.sum(axis=1, keepdims=True) > step))
        steepness = np.sum(slope**2, axis=2, keepdims=True)
        direction, last = slope + steepness / last * direction, steepness + 1e-30
        move = direction @ whiteners
        offsets = offsets + steepness / (np.sum(move**2, axis=2, keepdims=True) + 1e-30) * move
    return offsets


def membership(mixture: Mixture, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (components, rows) squared distances: each component's share of each row, and each row's surprise."""
    volumes = np.log(np.diagonal(mixture.roots, axis1=1, axis2=2)).sum(axis=1)
    logs = (np.log(mixture.weights) - volumes)[:, None] - squares / 2
    best = logs.max(axis=0)
    likelihoods = np.exp(logs - best)
    return likelihoods / likelihoods.sum(axis=0), -best - np.log(likelihoods.sum(axis=0))


def surprise(mixture: Mixture, z: np.ndarray) -> np.ndarray:
    """(rows,) minus the log of the density, up to a constant."""
    offsets = whitened(mixture, z)
    return membership(mixture, np.einsum("krc,krc->kr", offsets, offsets))[1]


def contribute(mixture: Mixture, z: np.ndarray, weigh: Weigh) -> Sums:
    offsets = whitened(mixture, z)
    squares = np.einsum("krc,krc->kr", offsets, offsets)
    shares, _ = membership(mixture, squares)
    reach = _REACH * z.shape[1]
    norms = np.sqrt(np.sum(shares**2 * (_COUNT**2 + _MEAN**2 * squares / reach + (squares / reach) ** 2), axis=0))
    weights = shares * weigh(norms)
    weighted = weights[:, :, None] * offsets
    return {
        "counts": _COUNT * weights.sum(axis=1),
        "offsets": _MEAN / np.sqrt(reach) * weighted.sum(axis=1),
        "scatters": weighted.mT @ offsets / reach,
    }


def update(
    mixture: Mixture, total: Sums, noise: float, prior: float | np.ndarray = 1.0, mean_prior: float = 1.0
) -> Mixture:
    """The M step. A change is trusted only as far as noise cannot explain it.

    The old covariances count as `prior` rows, and the old means as `mean_prior`.
    """
    columns = mixture.means.shape[1]
    reach = _REACH * columns
    counts = np.maximum(total["counts"] / _COUNT, noise / _COUNT + 1e-6)
    mean_noise = noise * np.sqrt(reach) / _MEAN / counts
    scatter_noise = noise * reach / np.sqrt(2) / counts

    shifts = total["offsets"] * np.sqrt(reach) / _MEAN / counts[:, None]
    scatters = (total["scatters"] + total["scatters"].mT) * reach / 2 / counts[:, None, None]
    moved = shifts * (_trust(shifts, mean_noise) * counts / (counts + mean_prior))[:, None]
    scatters = scatters - shifts[:, :, None] * moved[:, None] - moved[:, :, None] * (shifts - moved)[:, None]
    change = scatters - np.eye(columns)
    trust = _trust(change.reshape(len(counts), -1), scatter_noise * np.sqrt(1 + 1 / columns))
    trust *= counts / (counts + prior)
    spectrum, axes = np.linalg.eigh(np.eye(columns) + trust[:, None, None] * change)
    # Noise spreads the eigenvalues, and one that is too small by chance would make every row look strange.
    least = np.clip(1.5 * trust * scatter_noise * np.sqrt(columns), 0, 0.7)[:, None]
    halves = mixture.roots @ (axes * np.sqrt(np.maximum(spectrum, least))[:, None])
    spectrum, axes = np.linalg.eigh(halves @ halves.mT)
    return Mixture(
        weights=(counts + 1) / (counts + 1).sum(),
        means=mixture.means + np.einsum("kij,kj->ki", mixture.roots, moved),
        covariances=(axes * np.clip(spectrum, FLOOR, 1e4)[:, None]) @ axes.mT,
        evidence=1 / (1 / counts + scatter_noise**2),
    )


def _trust(changes: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """(components,) the James-Stein factor: the share of each change's energy that noise does not explain."""
    return np.clip(1 - changes.shape[1] * noise**2 / (np.sum(changes**2, axis=1) + 1e-12), 0, 1)
