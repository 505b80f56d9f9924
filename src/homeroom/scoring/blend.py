"""How the experts' views become one answer."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from homeroom.scoring.expert import INCIDENT, STUCK, Views

WEIGHTS = {
    "network": 1.4,
    "neighbours": 1.2,
    "mixtures-reading": 0.7,
    "mixtures-lead": 1.5,
    "context-shift": 0.7,
    "mixtures/incident": 0.5,
}  # the others have 1
_FOR_CLASSES = {"trees": 1.8, "boosted": 2.0, "network": 1.0, "forest": 0.5}
_LEVELS = np.array([0.5, 0.9, 0.99])
_TAIL = 3.0  # past the last level a view grows only with its logarithm, so that no heavy tail drowns the others
_BESIDE = 0.1  # how much a row's oddness adds to its likeness to known incidents
_MARGIN = 5.0  # how odd a row must be to outweigh being unlike the known incidents


@dataclass(frozen=True)
class Rarity:
    """Maps a view onto how rarely normal rows reach it: 0 at their median, and 1 more for each fifth as many."""

    weight: float
    views: np.ndarray  # ascending
    rarities: np.ndarray

    def __call__(self, view: np.ndarray) -> np.ndarray:
        views, rarities = self.views, self.rarities
        slope = (rarities[-1] - rarities[0]) / (views[-1] - views[0])
        below, above = np.minimum(view - views[0], 0), np.maximum(view - views[-1], 0)
        return self.weight * (
            np.interp(view, views, rarities) + slope * below + _TAIL * np.log1p(slope / _TAIL * above)
        )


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

    def oddness(self, views: Views) -> Views:
        return {name: rarity(views[name]) for name, rarity in self.odd.items() if name in views}

    def sum(self, views: Views) -> np.ndarray:
        return np.sum([line(views[name]) for name, line in self.added.items()], axis=0)

    def score(self, oddness: Views, views: Views) -> np.ndarray:
        """(rows,) A row is about as odd as the view that finds it oddest, since each sees what the others miss."""
        each = self.sharpness * np.array(list(oddness.values()))
        most = each.max(axis=0)
        odd = (most + np.log(np.exp(each - most).sum(axis=0) / len(each))) / self.sharpness + np.log(len(each))
        if not self.added:
            return odd
        return np.logaddexp(self.trust * self.sum(views) + _BESIDE * odd, odd - _MARGIN * self.trust)


def for_anomalies(normal: Views, trust: Mapping[str, float]) -> Blend:
    """Put each view on the scale of its held-out `normal` rows. `trust` lowers the weights of the views it names."""
    weights = {name: WEIGHTS.get(name, 1.0) * trust.get(name, 1.0) for name in normal}
    odd = [name for name in normal if not name.endswith(INCIDENT)]
    like = [name for name in normal if name not in odd and weights[name]]
    whole = sum(weights[name] for name in like)
    return Blend(
        {name: _rarity(name, normal[name], weights[name]) for name in odd},
        {name: Line(weights[name] / whole / (normal[name].std() + 0.05), np.median(normal[name])) for name in like},
        max((trust.get(name, 1.0) for name in like), default=0.0),
        # The denoiser is often right by itself. Among the many views of time context, one by itself often just drifts.
        0.5 if "context-recent" in normal and "network" not in normal else 1.0,
    )


def _rarity(name: str, normal: np.ndarray, weight: float) -> Rarity:
    if name == STUCK:  # it is 0 for every normal row, so it has no quantiles to go by
        return Rarity(weight, np.array([0.0, 1.0]), np.array([-5.0, 7.0]))
    levels = _LEVELS if len(normal) >= 100 else _LEVELS[:2]
    apart = 0.02 * np.arange(len(levels))  # for a view that hardly varies
    return Rarity(weight, np.quantile(normal, levels) + apart, -np.log(2 * (1 - levels)) / np.log(5))


def for_classes(names: list[str], trust: Mapping[str, float]) -> Blend:
    """Weights fitted on held-out rows did worse: they favour the room's forest, which knows its people."""
    weights = np.array([_FOR_CLASSES[name] * trust.get(name, 1.0) for name in names])
    return Blend({}, {name: Line(weight) for name, weight in zip(names, weights / weights.sum(), strict=True)})


def for_values(held: Views, labels: np.ndarray) -> Blend:
    """The mix with the least squared error on held-out rows, drawn toward equal where those are few."""
    from scipy.optimize import nnls  # slow to import, and scoring never needs it

    known = ~np.isnan(labels)
    errors = np.hstack(list(held.values()))[known] - labels[known, None].clip(-1e100, 1e100)
    # The last row asks for weights that sum to 1. Falling short of that only scales them all.
    system = np.vstack([errors / (np.linalg.norm(errors) + 1e-100), np.ones(len(held))])
    best = nnls(system, np.r_[np.zeros(len(errors)), 1])[0]
    weights = (known.sum() * best / best.sum() + 30 / len(held)) / (known.sum() + 30)
    return Blend({}, {name: Line(weight) for name, weight in zip(held, weights, strict=True)})
