"""The weights α, p and F: one dual ascent over tasks, rooms and groups."""

from dataclasses import dataclass, field

import numpy as np

from homeroom.models.shrinkage import reliability

REGIMES = 8  # K-means clusters, which are the groups of a task that declares none
MEMORY = 0.5  # τ
SHARPNESS = {"tasks": 1.0, "rooms": 1.0, "groups": 4.0}  # γ; F stands for a maximum, so its ascent is steeper
MOST_EXCESS = 0.5
_USUAL_EXCESS = 0.2  # the spread of true excesses, against which noise is weighed
DISTRUST = 0.05  # the weight of a faulty room's rows, where an ordinary room's is 1


@dataclass(frozen=True)
class Weights:
    """A distribution `shares · ratios` over cells: tasks, or one task's rooms or groups."""

    shares: np.ndarray  # q
    ratios: np.ndarray  # weight over share
    losses: np.ndarray = field(default_factory=lambda: np.zeros(0))  # the last released, relative to a constant's


def even(cells: int) -> Weights:
    return Weights(np.full(cells, 1 / cells), np.ones(cells))


def ascend(weights: Weights, shares: np.ndarray, losses: np.ndarray, noise: np.ndarray, sharpness: float) -> Weights:
    """Formula (19). `noise` is each loss's standard deviation, by which its excess is shrunk."""
    shares = shares / shares.sum()
    mean = max(shares @ losses, 0.05)
    trust = reliability(_USUAL_EXCESS**2, (noise / mean) ** 2)
    excess = np.clip(trust * (losses - shares @ losses) / mean, -MOST_EXCESS, MOST_EXCESS)
    ratios = weights.ratios ** (1 - MEMORY) * np.exp(MEMORY * sharpness * excess)
    return Weights(shares, ratios / (shares @ ratios), losses)


def distrust(rooms: Weights, noise: np.ndarray) -> Weights:
    """Turn down a room on whose rows the model does worse than a constant, and far worse than on the median room's.

    The ascent takes a high loss for a room that needs help, but one so high comes from rows that contradict the rest.
    The room wins its weight back if its loss falls.
    """
    usual = np.quantile(rooms.losses, 0.5, weights=rooms.shares, method="inverted_cdf")
    faulty = rooms.losses > np.maximum(1, usual + 2 * np.hypot(noise, _USUAL_EXCESS * usual / 2))
    if len(faulty) < 3 or not faulty.any():
        return rooms
    ratios = np.where(faulty, DISTRUST, rooms.ratios)
    return Weights(rooms.shares, ratios / (rooms.shares @ ratios), rooms.losses)


def row_weights(rooms: Weights, groups: Weights, fairness: float) -> np.ndarray:
    """(rooms, groups + 1), with a mean of about 1 over rows. The last is for rows of no known group."""
    return np.outer(rooms.ratios, 1 - fairness + fairness * np.r_[groups.ratios, 1])
