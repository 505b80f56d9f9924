"""Views and scores brought back to the scale of training, so that one threshold keeps its rate as readings move."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from homeroom.experts.context import series, shoulders
from homeroom.experts.context.context import STUCK
from homeroom.scoring.blend import Blend
from homeroom.scoring.judges import Views
from homeroom.scoring.timeline import Timeline

_UNSURE = 0.5  # what the other experts count for at a time that the room has not met
# The rarity that a view's shoulder may have. Time context has followed the readings already, so it is allowed more.
_USUAL, _USUAL_IN_CONTEXT = 0.65, 1.4
_STEEPER = 1.5  # how much more the threshold's part of the scores rises than their shoulder
_HIGH, _HIGH_DAYS, _HIGH_SAMPLES = 0.95, 2, 20  # a quantile that is followed too, if so many days of so many reach it
_MOST = 2.0  # by which it may lower a score, since incidents can lift it


class Lingering(NamedTuple):
    """How earlier rows held up each new row's score."""

    own: np.ndarray  # its score without them
    sources: np.ndarray  # the place of the highest of them, or its own


@dataclass(frozen=True)
class Following:
    """Quantiles of the blended scores of held-out normal rows."""

    middle: float
    shoulder: float
    high: float

    def scores(self, blend: Blend, line: Timeline, odd: Views, views: Views) -> tuple[np.ndarray, Lingering]:
        # A frozen value is not followed, or it would deafen the device's other readings.
        blended = blend.score(odd, views)
        moving = blend.score(odd | blend.oddness({STUCK: 0 * blended}), views) if views[STUCK].any() else blended
        blended, moving = np.hsplit(line.kept("score", np.column_stack([blended, moving]), ["blended", "moving"]), 2)
        high = shoulders.on_days(line, moving, _HIGH, _HIGH_DAYS, _HIGH_SAMPLES) - self.high
        lift = np.maximum(_STEEPER * (shoulders.kept_up(line, moving) - self.shoulder), high.clip(0, _MOST))
        own = series.lasting(line, blended[:, 0]) - lift[:, 0] - self.middle
        above, sources = series.lingering(line, line.kept("own", own[:, None], ["score"])[:, 0])
        return self.middle + above, Lingering(self.middle + own, sources)


def fit(normal: np.ndarray) -> Following:
    return Following(*np.quantile(normal, [0.5, shoulders.SHOULDER, _HIGH]).tolist())


def oddness(blend: Blend, line: Timeline, views: Views, known: np.ndarray) -> Views:
    """A view that has lately found a device's ordinary rows odd counts for that much less."""
    found = blend.oddness(views)
    names = [name for name in found if name != STUCK]
    odd, in_context = np.column_stack([found[name] for name in names]), np.strings.startswith(names, "context-")
    odd[np.ix_(~known, ~in_context)] *= _UNSURE
    usual = np.where(in_context, _USUAL_IN_CONTEXT, _USUAL) * [blend.odd[name].weight for name in names]
    odd /= np.maximum(shoulders.kept_up(line, line.kept("view", odd, names)) / usual, 1)
    return found | dict(zip(names, odd.T, strict=True))
