"""Mixtures in a room: its own, and the shared ones adapted to it."""

from dataclasses import dataclass, replace

import numpy as np

from homeroom.campus.schema import Task
from homeroom.campus.table import TIME, Table
from homeroom.experts.contract import Expert
from homeroom.experts.mixtures import mean_shift
from homeroom.experts.mixtures.mean_shift import MeanShift
from homeroom.experts.mixtures.sharing import SHARING, SharedMixtures, applies, incident_count
from homeroom.models import kmeans, mixtures
from homeroom.models.encoder import Encoder, points, standing_out
from homeroom.models.encoding import Encoding, expand
from homeroom.models.features import Features, slots_of
from homeroom.models.mixtures import Mixture
from homeroom.models.shrinkage import reliability
from homeroom.models.vectors import Sums, summed
from homeroom.scoring import scale
from homeroom.scoring.judges import INCIDENT, TOWARD, Room, Views, is_normal, normal_rows, thinned

_COMPONENTS = 20
_BEND = 5.0  # without noise to drown them, long tails need less squashing than in the shared models
_ORDERS = 20.0  # the ratio of a column's ninth decile to its first, above which it spans orders of magnitude
_MOST_ROWS = 2048
_FAR = 3.0  # a row whose vector is longer counts for less, since it may be an incident that nobody labelled
_WIDENING = 0.7  # of each value's variance given the others; it keeps narrow components from raising alerts
_PRESENCE = 1.6  # rows shape a mixture through every pass of EM, so they count for more than their share of one


@dataclass(frozen=True)
class Mixtures:
    task: Task
    encoding: Encoding
    normal: tuple[Mixture, ...]
    incidents: Mixture | None
    shifted: bool  # whether `incidents` is only a mean shift
    weights: dict[str, float]

    def judge(self, table: Table) -> Views:
        z, columns = _points(self.task, self.encoding, table), len(self.task.numbers)
        rows, readings = zip(*(mixtures.surprise(mixture, z) for mixture in self.normal), strict=True)
        views = {"mixtures": (surprise := _mean(rows).astype(float))}
        if columns:
            # One wrong reading among many hardly moves the density of the whole row.
            views["mixtures-reading"] = _mean(readings)[:, :columns].max(axis=1).astype(float)
        if self.incidents:
            likeness = surprise - mixtures.surprise(self.incidents, z)[0]
            views[f"mixtures{INCIDENT}"] = np.arcsinh(likeness / 10)
            if self.shifted:
                # As one more way of being odd, it helps where it is true, and costs little where noise made it up.
                views[f"mixtures{TOWARD}"] = likeness
        return views


def _mean(arrays: tuple[np.ndarray, ...]) -> np.ndarray:
    return sum(arrays[1:], arrays[0]) / len(arrays) if len(arrays) > 1 else arrays[0]


def _points(task: Task, encoding: Encoding, table: Table) -> np.ndarray:
    table = table.narrowed(task)
    return points(task, encoding, table.numbers, slots_of(table)).astype(np.float32)


def _sums(mixture: Mixture, z: np.ndarray) -> Sums:
    return mixtures.sums(mixture, z, _FAR)


def _grown(gaussian: Mixture, z: np.ndarray) -> Mixture:
    """K-means from the room's Gaussian, then EM."""
    centres = gaussian.means + kmeans.start(_COMPONENTS, z.shape[1], np.random.default_rng(0))
    for _ in range(4):
        centres = kmeans.update(centres, summed(kmeans.vectors(centres, z)), 0.0)
    return _stepped(mixtures.grown(gaussian, centres), z, z.shape[1])


def _stepped(mixture: Mixture, z: np.ndarray, prior: np.ndarray | float = 1.0, mean_prior: float = 1.0) -> Mixture:
    """Two steps of EM, in which the start counts for so many rows. More would fit a small room too closely."""
    for _ in range(2):
        mixture = mixtures.update(mixture, _sums(mixture, z), 0.0, prior, mean_prior)
    return mixture


def _judge(table: Table, task: Task, encoding: Encoding, gaussian: Mixture, normal: list[Mixture]) -> Mixtures:
    """A device fails in a reading or two. In a table without times it is more often the whole row that is odd."""
    widening = _WIDENING * np.diag(1 / np.sum(gaussian.whiteners[0] ** 2, axis=1))
    widened = tuple(replace(one, covariances=one.covariances + widening) for one in normal)
    weights = {"mixtures-reading": 1.8 if table.frame[TIME].count() else 0.7, f"mixtures{TOWARD}": 1.5}
    return Mixtures(task, encoding, widened, None, False, weights)


def _with_incidents(judge: Mixtures, start: Mixture, worth: float, table: Table, confidence: float) -> Mixtures:
    """`start`, whose mean is `worth` so many rows, is moved toward the room's own incidents."""
    if len(known := np.flatnonzero(~is_normal(table))):
        z = _points(judge.task, judge.encoding, thinned(table.take(known), _MOST_ROWS))
        start = mixtures.update(start, _sums(start, z), 0.0, 2 * z.shape[1], mean_prior=0.2 + worth)
    weight = 0.5 * max(confidence, float(reliability(len(known), 3)))
    return replace(judge, incidents=start, weights=judge.weights | {f"mixtures{INCIDENT}": weight})


def _own_encoding(normal: Table) -> Encoding:
    """A column that spans orders of magnitude is taken by its logarithm, or its quiet regimes would vanish."""
    encoding = scale.encoding_of(normal)
    low, high = (expand(encoding.knots[:, place], encoding.centre, encoding.scale) for place in (1, -2))
    wide = (low > 1e-6 * encoding.scale) & (high > _ORDERS * low)
    low, high = np.where(wide, low, 1), np.where(wide, high, _ORDERS)
    bend = np.where(wide, 4 / np.log(high / low), _BEND)
    centre, spread = np.where(wide, 0, encoding.centre), np.where(wide, low / bend, encoding.scale)
    return replace(encoding, centre=centre, scale=spread, bend=bend)


def _fit(room: Room) -> Mixtures | None:
    if not applies(task := room.table.task):
        return None
    normal = thinned(normal_rows(room.pooled), _MOST_ROWS)
    z = _points(task, encoding := _own_encoding(normal), normal)
    gaussian = _stepped(mixtures.standard(z.shape[1]), z)
    judge = _judge(room.table, task, encoding, gaussian, [_grown(gaussian, z)])
    return judge if is_normal(room.pooled).all() else _with_incidents(judge, gaussian, 0.0, room.pooled, 0.0)


def _adapt(encoder: Encoder, state: SharedMixtures, room: Room) -> Mixtures:
    task, encoding, shared = encoder.task, encoder.encoding, state.mixtures
    z = _points(task, encoding, thinned(normal_rows(room.table), _MOST_ROWS))
    if room.held is not None and not encoder.noise:  # without noise they know those rows too well
        held = _points(task, encoding, thinned(normal_rows(room.held), _MOST_ROWS))
        shared = tuple(mixtures.without(one, _sums(one, held), encoder.bins.count / _PRESENCE) for one in shared)
    worth = state.gaussian.evidence.clip(z.shape[1] / 2) * 0.1
    gaussian = mixtures.update(state.gaussian, _sums(state.gaussian, z), 0.0, worth, mean_prior=2.0)
    refined = [_stepped(one, z, one.evidence.clip(z.shape[1] / 2, 5 * z.shape[1] + 10), 8.0) for one in shared]
    judge = _judge(room.table, task, encoding, gaussian, refined or [_grown(gaussian, z)])

    (count, noise), incidents = incident_count(encoder, state), state.incidents
    # Most tasks without a label have no marks either, and noise must seldom make some up.
    if count < max(noise * (1 if task.label else 3), 0.5):
        return judge
    if shifted := isinstance(incidents, MeanShift):
        incidents = mean_shift.gaussian(incidents, state.gaussian, count)
    confidence, table = standing_out(count, noise), room.table if shifted else normal_rows(room.table)
    return _with_incidents(
        replace(judge, shifted=shifted), incidents, confidence * incidents.evidence[0], table, confidence
    )


def _losses(encoder: Encoder, state: SharedMixtures, features: Features) -> np.ndarray:
    return np.sum(
        [mixtures.surprise(one, encoder.points(features))[0] for one in state.mixtures or [state.gaussian]], 0
    )


MIXTURES = Expert(Mixtures, _fit, SHARING, _adapt, losses=_losses)
