"""How the experts' views become one answer."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from homeroom.models.quantiles import quantiles
from homeroom.models.shrinkage import reliability
from homeroom.scoring.judges import INCIDENT, Views, is_of_incidents
from homeroom.scoring.panel import SHARED

_LEVELS = np.array([0.5, 0.9, 0.99])
_TAIL = 3.0  # past the last level a view grows only with its logarithm, so that no heavy tail drowns the others
_FAR = 1e5  # how far below its median's a rarity may fall; in the blend that is as good as minus infinity
_MARGIN = 5.0  # how odd a row must be to outweigh being unlike the known incidents


@dataclass(frozen=True)
class Rarity:
    """Maps a view onto how rarely normal rows reach it: 0 at their median, and 1 more for each fifth as many."""

    weight: float
    views: np.ndarray  # ascending
    rarities: np.ndarray

    def __call__(self, view: np.ndarray) -> np.ndarray:
        views, rarities, slope = self._knots
        found = np.interp(view, views, rarities)
        if np.count_nonzero(view > views[-1]):
            found += self.weight * _TAIL * np.log1p(slope / _TAIL * np.maximum(view - views[-1], 0))
        return found

    @cached_property
    def _knots(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Weighted, and with one more far below, so that it falls on at the mean slope."""
        views, rarities = self.views, self.rarities
        slope = (rarities[-1] - rarities[0]) / (views[-1] - views[0])
        return np.r_[views[0] - _FAR / slope, views], self.weight * np.r_[rarities[0] - _FAR, rarities], slope


@dataclass(frozen=True)
class Line:
    slope: float
    zero: float = 0.0

    def __call__(self, view: np.ndarray) -> np.ndarray:
        return self.slope * (view - self.zero)


@dataclass(frozen=True)
class Blend:
    odd: dict[str, Rarity]  # views of how odd a row is
    added: dict[str, Line]  # predictions, or views of its likeness to known incidents
    trust: float = 0.0  # from 0 to 1, in the known incidents
    sharpness: float = 1.0  # below 1, views that agree count for more beside the one that finds a row oddest
    beside: float = 0.4  # how much a row's oddness adds to its likeness to known incidents

    def oddness(self, views: Views) -> Views:
        return {name: rarity(views[name]) for name, rarity in self.odd.items() if name in views}

    def sum(self, views: Views) -> np.ndarray:
        return np.sum([line(views[name]) for name, line in self.added.items()], axis=0)

    def score(self, oddness: Views, views: Views) -> np.ndarray:
        """(rows,) A row is about as odd as the view that finds it oddest, since each sees what the others miss."""
        each, spread = self.sharpness * np.array(list(oddness.values())), math.log(len(oddness))
        odd = np.logaddexp.reduce(each) / self.sharpness + spread * (1 - 1 / self.sharpness)
        if not self.added:
            return odd
        return np.logaddexp(self.trust * self.sum(views) + self.beside * odd, odd - _MARGIN * self.trust)


def trusted(names: list[str], weights: Mapping[str, float], trust: float) -> dict[str, float]:
    """The weights of anomalies' mixed views, from the unmixed. A shared view of oddness needs the room's trust."""
    found: dict[str, float] = {}
    for name in names:
        weight = weights.get(name, 1.0) * (
            min(1, 2 * trust) if name.startswith(SHARED) and not is_of_incidents(name) else 1
        )
        found[name.removeprefix(SHARED)] = max(weight, found.get(name.removeprefix(SHARED), 0))
    return found


def for_anomalies(normal: Views, weights: Mapping[str, float]) -> Blend:
    """Put each view that has a weight on the scale of its held-out `normal` rows."""
    weights = {name: weights[name] for name in normal if weights.get(name)}
    like = {name: weight for name, weight in weights.items() if name.endswith(INCIDENT)}
    whole = sum(like.values())
    return Blend(
        {name: _rarity(normal[name], weight) for name, weight in weights.items() if name not in like},
        {name: Line(like[name] / whole / (normal[name].std() + 0.05), np.median(normal[name])) for name in like},
        min(1.0, whole),
    )


def _rarity(normal: np.ndarray, weight: float) -> Rarity:
    levels = _LEVELS if len(normal) >= 100 else _LEVELS[:2]
    apart = 0.02 * np.arange(len(levels))  # for a view that hardly varies
    return Rarity(weight, quantiles(normal, levels) + apart, -np.log(2 * (1 - levels)) / np.log(5))


def for_labels(weights: Mapping[str, float], trust: float) -> Blend:
    """From the unmixed views' weights. The shared judges' sum to `trust`, and the room's own to the rest."""
    found = defaultdict[str, float](float)
    for shared, share in ((False, 1 - trust), (True, trust)):
        side = {name: weight for name, weight in weights.items() if name.startswith(SHARED) == shared}
        for name, weight in side.items():
            found[name.removeprefix(SHARED)] += share * weight / sum(side.values())
    return Blend({}, {name: Line(weight) for name, weight in found.items()})


def least_squares(held: Views, labels: np.ndarray) -> dict[str, float]:
    """For regression: each side's mix with the least squared error on held-out rows, nearer equal where they are few.

    The shared models have learnt from those rows, by heart if there are few, so that side needs more of them.
    """
    sides = ({name: view for name, view in held.items() if name.startswith(SHARED) == shared} for shared in (0, 1))
    mixes = (_mix(side, labels, worth) for side, worth in zip(sides, (30, 250), strict=True) if side)
    return {name: weight for mix in mixes for name, weight in mix.items()}


def _mix(held: Views, labels: np.ndarray, worth: int) -> dict[str, float]:
    """Equal weights are `worth` so many rows."""
    from scipy.optimize import nnls  # slow to import, and scoring never needs it

    known = ~np.isnan(labels)
    errors = np.hstack(list(held.values()))[known] - labels[known, None].clip(-1e100, 1e100)
    # The last row asks for weights that sum to 1. Falling short of that only scales them all.
    system = np.vstack([errors / (np.linalg.norm(errors) + 1e-100), np.ones(len(held))])
    best = nnls(system, np.r_[np.zeros(len(errors)), 1])[0]
    weights = 1 / len(held) + (best / best.sum() - 1 / len(held)) * reliability(known.sum(), worth)
    return dict(zip(held, weights.tolist(), strict=True))
