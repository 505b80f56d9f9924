"""K-means from sums. The nearest centre is a row's regime, and its pseudo-label."""

import numpy as np

from homeroom.models.sums import Sums, Weigh

_COUNT = 0.4  # how much of a row's unit norm goes to counting it


def start(regimes: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    """(regimes, columns) centres on a small sphere, so that each starts with a wedge of the standardised rows."""
    directions = rng.standard_normal((regimes, columns))
    return 0.3 * directions / np.linalg.norm(directions, axis=1, keepdims=True)


def nearest(centres: np.ndarray, z: np.ndarray) -> np.ndarray:
    """(rows,) the regime of each standardised row, judged on the values that it has."""
    missing = np.isnan(z)
    nearness = np.where(missing, 0, z) @ centres.T - (centres**2).sum(axis=1) / 2
    # A whole row gains exactly 0 here, so another row's gaps cannot tip its ties.
    return np.argmax(nearness + missing @ (centres**2).T / 2 if missing.any() else nearness, axis=1)


def contribute(centres: np.ndarray, z: np.ndarray, weigh: Weigh) -> Sums:
    regime = nearest(centres, z)
    offsets = np.nan_to_num(z - centres[regime]) / np.sqrt(max(z.shape[1], 1))
    terms = np.column_stack([np.full(len(z), _COUNT), offsets])
    weights = weigh(np.linalg.norm(terms, axis=1))
    return {"offsets": ((regime == np.arange(len(centres))[:, None]) * weights) @ terms}


def update(centres: np.ndarray, total: Sums, noise: float) -> np.ndarray:
    """Move each centre to the mean of its rows, and less far where it has too few to outweigh the noise."""
    counts = np.maximum(total["offsets"][:, :1] / _COUNT, 1e-9)
    columns = centres.shape[1]
    return centres + total["offsets"][:, 1:] * np.sqrt(columns) * counts / (counts**2 + 4 * columns * noise**2 + 1e-9)
