"""Where a few known incidents lie, as seen through noise.

Noise hides the scatter of a few dozen rows. So each gives all of its norm to being counted and to its direction from
the normal rows, and every pass asks the same, so that their noise averages out.
"""

from dataclasses import dataclass

import numpy as np

from homeroom.models import mixtures
from homeroom.models.mixtures import Mixture
from homeroom.models.sums import Sums, Weigh

_COUNT = 0.4  # how much of a row's unit norm goes to counting it
_DIRECTION = (1 - _COUNT**2) ** 0.5
_AGREEMENT = 0.5  # the expected squared length of the incidents' mean direction
_DISTANCE = 2.0  # how much further out incidents are taken to lie than an ordinary row


@dataclass(frozen=True)
class Lead:
    sums: np.ndarray  # (1 + columns,) the mean over the passes so far: the count, then the direction
    noise: float  # the standard deviation of each


def contribute(whole: Mixture, z: np.ndarray, weigh: Weigh) -> Sums:
    offsets = mixtures.whitened(whole, z)[0]
    lengths = np.linalg.norm(offsets, axis=1, keepdims=True).clip(z.shape[1] ** 0.5)
    terms = np.column_stack([np.full(len(z), _COUNT), _DIRECTION * offsets / lengths])
    return {"lead": weigh(np.linalg.norm(terms, axis=1)) @ terms}


def update(lead: Lead | None, total: Sums, noise: float) -> Lead:
    sums, deviation = _pooled(total["lead"], noise, lead.sums, lead.noise) if lead else (total["lead"], noise)
    return Lead(np.asarray(sums), deviation)


def counted(lead: Lead, count: float, noise: float) -> tuple[float, float]:
    """The number of incidents and its standard deviation, from the lead and another `count` with its `noise`."""
    pooled, deviation = _pooled(lead.sums[0] / _COUNT, lead.noise / _COUNT, count, noise)
    return float(pooled), deviation


def gaussian(lead: Lead, whole: Mixture, count: float) -> Mixture:
    """The normal rows' Gaussian, moved toward the incidents as far as the noise allows."""
    columns, count = len(lead.sums) - 1, max(count, 1)
    doubt = columns * (lead.noise / _DIRECTION / count) ** 2
    trust = _AGREEMENT / (_AGREEMENT + doubt + _AGREEMENT / count)
    shift = _DISTANCE * columns**0.5 * trust * lead.sums[1:] / _DIRECTION / count
    evidence = np.array([1 / (doubt + 1 / count)])
    return Mixture(whole.weights, whole.means + whole.roots[0] @ shift, whole.covariances, evidence)


def _pooled(
    one: np.ndarray | float, noise: float, other: np.ndarray | float, other_noise: float
) -> tuple[np.ndarray | float, float]:
    share = other_noise**2 / (noise**2 + other_noise**2)
    return share * one + (1 - share) * other, float(noise * share**0.5)
