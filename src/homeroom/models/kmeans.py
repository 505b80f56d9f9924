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
    missing = np.isnan(z)
    nearness = np.where(missing, 0, z) @ centres.T - (centres**2).sum(axis=1) / 2
    # A whole row gains exactly 0 here, so another row's gaps cannot tip its ties.
    return np.argmax(nearness + missing @ (centres**2).T / 2 if missing.any() else nearness, axis=1)


def vectors(centres: np.ndarray, z: np.ndarray) -> Vectors:
    regime = nearest(centres, z)
    offsets = np.nan_to_num(z - centres[regime]) / np.sqrt(max(z.shape[1], 1))
    marks = (regime[:, None] == np.arange(len(centres))).astype(z.dtype)
    return {"offsets": Outer(marks, np.column_stack([np.full(len(z), _COUNT, z.dtype), offsets]))}


def update(centres: np.ndarray, total: Sums, noise: float) -> np.ndarray:
    """Move each centre to the mean of its rows, and less far where it has too few to outweigh the noise."""
    counts = np.maximum(total["offsets"][:, :1] / _COUNT, 1e-9)
    columns = centres.shape[1]
    moves = total["offsets"][:, 1:] * np.sqrt(columns) / counts
    return centres + moves * reliability(counts**2, 4 * columns * noise**2)
