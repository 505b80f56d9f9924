"""K-means from sums. The nearest centre is a row's regime, and its pseudo-label."""

import numpy as np

from homeroom.models.shrinkage import reliability
from homeroom.models.vectors import Outer, Sums, Vectors

_COUNT = 0.4  # how much of a row's unit norm goes to counting it


def start(regimes: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    """(regimes, columns) centres on a small sphere, so that each starts with a wedge of the standardised rows."""
    directions = rng.standard_normal((regimes, columns))
    return 0.3 * directions / np.linalg.norm(directions, axis=1, keepdims=True)


def nearest(centres: np.ndarray, z: np.ndarray) -> np.ndarray:
    """(rows,) the regime of each standardised row, judged on the values that it has."""
    missing, centres = np.isnan(z), centres.astype(z.dtype)
    nearness = (np.where(missing, 0, z) if (gaps := missing.any()) else z) @ centres.T
    nearness -= (centres**2).sum(axis=1) / 2
    # A whole row gains exactly 0 here, so another row's gaps cannot tip its ties.
    return np.argmax(nearness + missing @ (centres**2).T / 2 if gaps else nearness, axis=1)


def vectors(centres: np.ndarray, z: np.ndarray) -> Vectors:
    regime, (count, columns) = nearest(centres, z), centres.shape
    offsets = np.full((len(z), 1 + columns), _COUNT, z.dtype)
    offsets[:, 1:] = (z - centres.astype(z.dtype).take(regime, axis=0)) / max(columns, 1) ** 0.5
    offsets[np.isnan(offsets)] = 0
    return {"offsets": Outer(np.eye(count, dtype=z.dtype).take(regime, axis=0), offsets)}


def update(centres: np.ndarray, total: Sums, noise: float) -> np.ndarray:
    """Move each centre to the mean of its rows, and less far where it has too few to outweigh the noise."""
    counts = np.maximum(total["offsets"][:, :1] / _COUNT, 1e-9)
    columns = centres.shape[1]
    moves = total["offsets"][:, 1:] * np.sqrt(columns) / counts
    return centres + moves * reliability(counts**2, 4 * columns * noise**2)
