"""The direction in which a few known incidents lie, as seen through noise.

Noise hides the scatter of a few dozen rows. So each gives all of its norm to being counted and to its direction from
the normal rows, and every pass asks the same, so that their noise averages out.
"""

from dataclasses import dataclass

import numpy as np

from homeroom.models import mixtures
from homeroom.models.mixtures import Mixture
from homeroom.models.shrinkage import reliability
from homeroom.models.vectors import Sums, Vectors

_COUNT = 0.4  # how much of a row's unit norm goes to counting it
_DIRECTION = (1 - _COUNT**2) ** 0.5
_AGREEMENT = 0.5  # the expected squared length of the incidents' mean direction
_DISTANCE = 2.0  # how much further out incidents are taken to lie than an ordinary row


@dataclass(frozen=True)
class MeanShift:
    sums: np.ndarray  # (1 + columns,) the mean over the passes so far: the count, then the direction
    noise: float  # the standard deviation of each


def start(columns: int) -> MeanShift:
    return MeanShift(np.zeros(1 + columns), 1e6)


def vectors(normal: Mixture, z: np.ndarray, scales: np.ndarray) -> Vectors:
    offsets = mixtures.whitened(normal, z)[0]
    lengths = np.linalg.norm(offsets, axis=1, keepdims=True).clip(z.shape[1] ** 0.5)
    return {"shift": np.column_stack([np.full(len(z), _COUNT), _DIRECTION * offsets / lengths]) * scales[:, None]}


def update(shift: MeanShift, total: Sums, noise: float) -> MeanShift:
    weight = reliability(shift.noise**2, noise**2)
    return MeanShift(shift.sums + weight * (total["shift"] - shift.sums), float(noise * weight**0.5))


def counted(shift: MeanShift) -> tuple[float, float]:
    """The number of incidents, and its standard deviation."""
    return float(shift.sums[0] / _COUNT), shift.noise / _COUNT


def gaussian(shift: MeanShift, normal: Mixture, count: float) -> Mixture:
    """The normal rows' Gaussian, moved toward the incidents as far as the noise allows."""
    columns, count = len(shift.sums) - 1, max(count, 1)
    doubt = columns * (shift.noise / _DIRECTION / count) ** 2
    direction = reliability(_AGREEMENT, doubt + _AGREEMENT / count) * shift.sums[1:] / _DIRECTION / count
    means = normal.means + normal.roots[0] @ direction * _DISTANCE * columns**0.5
    return Mixture(normal.weights, means, normal.covariances, np.array([1 / (doubt + 1 / count)]))
