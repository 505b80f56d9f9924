"""Time context around the other experts: it steadies what they see, and brings their scores back to scale."""

import datetime
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from homeroom.campus.table import LABEL, TIME, Table
from homeroom.experts.context import context, following
from homeroom.experts.context.context import STUCK, Context, Findings
from homeroom.experts.context.following import Following
from homeroom.experts.context.trail import Trail, steadied
from homeroom.experts.contract import Expert
from homeroom.scoring import blend, offsets, thresholds
from homeroom.scoring.blend import Blend, Rarity
from homeroom.scoring.history import before
from homeroom.scoring.judges import Judging, Room, Views, is_of_incidents, taken
from homeroom.scoring.memory import Calibration, Scores, Viewing
from homeroom.scoring.timeline import Timeline

# Where the recent past foretells a reading, judging it without that past mostly finds routine swings, and one view by
# itself often just drifts.
_FORESIGHTS = (0, 0.4, 0.7, 0.85)
_OTHERS = (1, 0.9, 0.7, 0.1)  # the weight of the other experts' views at each
_SHARPNESS = (2, 1, 0.5, 0.5)  # of the blend
_STUCK = Rarity(1.0, np.array([0.0, 1.0]), np.array([-5.0, 7.0]))  # it is 0 for every normal row, so has no quantiles


@dataclass(frozen=True)
class TimeContext:
    context: Context
    following: Following

    def with_holidays(self, holidays: tuple[datetime.date, ...]) -> TimeContext:
        return replace(self, context=replace(self.context, holidays=holidays))

    def check(self, table: Table) -> None:
        offsets.check(table, self.context.bearings.spellings)

    def held_out(self, table: Table, folds: np.ndarray) -> tuple[Viewing, np.ndarray]:
        line = self.context.timeline(table)
        return partial(_views, line, self.context.examine(line, folds)), self.context.foreseen(line, folds)

    def calibrated(self, table: Table, held: Views, normal: np.ndarray, weights: dict[str, float]) -> Calibration:
        others = float(np.interp(self.context.foresight, _FORESIGHTS, _OTHERS))
        weights = {name: weights.get(name, 1.0) * (1 if is_of_incidents(name) else others) for name in held}
        weights |= {name: 0.7 if name == "context-shift" else 1.0 for name in held if name.startswith("context-")}
        found = self._calibrated(table, held, normal, weights)
        incident = thresholds.unlabelled_incident(found.scores, table.frame[TIME], normal)
        if table.task.label == LABEL:  # only staff's marks label these rows, and what they dismissed is no incident
            incident &= table.labels != 0
        return self._calibrated(table, held, normal & ~incident, weights) if incident.any() else found

    def _calibrated(self, table: Table, held: Views, normal: np.ndarray, weights: dict[str, float]) -> Calibration:
        blended = blend.for_anomalies(taken(held, normal), weights)
        sharpness = float(np.interp(self.context.foresight, _FORESIGHTS, _SHARPNESS))
        blended = replace(blended, odd=blended.odd | {STUCK: _STUCK}, sharpness=sharpness)
        line = self.context.timeline(table)
        odd = following.oddness(blended, line, held, line.timed[line.new])
        follows = following.fit(blended.score(odd, held)[normal])
        return Calibration(
            blended, follows.scores(blended, line, odd, held)[0], normal, replace(self, following=follows)
        )

    def scores(self, judge: Judging, blended: Blend, table: Table, history: Table | None) -> Scores:
        line = self.context.timeline(table, *before(history, table))
        views = _views(line, found := self.context.examine(line), judge)
        odd = following.oddness(blended, line, views, found.known)
        values, lingering = self.following.scores(blended, line, odd, views)
        return Scores(line.table, values, views, odd, line.first, Trail(self.context, line, found, lingering))


def _views(line: Timeline, found: Findings, judge: Judging, rows: np.ndarray | slice = slice(None)) -> Views:
    """Of these new rows. The other experts see them without their lasting changes."""
    views = judge(steady := steadied(line, found, rows))
    if any(is_of_incidents(name) for name in views) and not steady.frame.equals((raw := line.table.take(rows)).frame):
        # A known incident stays one however long it lasts.
        views |= {name: view for name, view in judge(raw).items() if is_of_incidents(name)}
    return views | taken(found.views, rows)


def _fit(room: Room) -> TimeContext | None:
    if not (room.table.task.kind == "anomaly" and room.table.task.numbers and room.table.frame[TIME].count()):
        return None
    return TimeContext(context.fit(room.table, room.settings.holidays), Following(0.0, 0.0, 0.0))


CONTEXT = Expert(TimeContext, _fit)
