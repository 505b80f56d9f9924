"""One task's network, and how it reads rows."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from homeroom.experts.network import architecture, clock
from homeroom.experts.network.architecture import Network, Parameters, Shape
from homeroom.experts.network.losses import Batch
from homeroom.federation.fairness import REGIMES
from homeroom.models import encoding, kmeans
from homeroom.models.encoder import Encoder
from homeroom.models.features import Features, one_hot, slot_count

CORRUPTION = 0.5  # the unit of the noise that the denoising head learns to find, in standardised units
_CORRUPTIONS = 8192
_LARGE, _FAINT = 3.0, 0.2  # in that unit


@dataclass(frozen=True)
class Whitener:
    """Turns the smooth basis into inputs that are about uncorrelated, with a norm of about 1."""

    matrix: np.ndarray  # (first, first) for the first inputs
    rest: float  # the others' factor

    def __call__(self, x: np.ndarray) -> np.ndarray:
        found, first = np.empty(x.shape, x.dtype), len(self.matrix)
        np.matmul(x[:, :first], self.matrix, out=found[:, :first])
        np.multiply(x[:, first:], np.float32(self.rest), out=found[:, first:])
        return found


@dataclass(frozen=True)
class TaskNetwork:
    name: str  # of the architecture
    parameters: Parameters
    regimes: np.ndarray  # (REGIMES, dimensions) K-means centres; the nearest is a row's pseudo-label
    offsets: np.ndarray  # (labels,) added to the label head's outputs: the decision thresholds
    clocked: bool  # whether it reads the time of day
    whitener: Whitener | None  # for a linear network under privacy

    @property
    def network(self) -> Network:
        return architecture.find(self.name)

    def shape(self, encoder: Encoder) -> Shape:
        return shape_of(encoder, clocked=self.clocked)

    def inputs(self, encoder: Encoder, features: Features, z: np.ndarray | None = None) -> np.ndarray:
        """(rows, inputs), with `z` in place of the standardised readings if it is given."""
        marks = one_hot(features.slots, slot_count(encoder.task))
        marks = np.vstack([marks.T, clock.marks(features.hours).T]).T if self.clocked else marks
        z = encoder.encoding.standardise(features.numbers) if z is None else z
        x = encoding.inputs(encoder.encoding.knots, z, marks)
        return self.whitener(encoding.smoothed(x, z.shape[1])) if self.whitener else x

    def outputs(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.network.apply(self.parameters, x))

    def batch(self, encoder: Encoder, features: Features, dice: np.ndarray, incident_weight: float = 1.0) -> Batch:
        """What each row teaches this time. (rows,) `dice` in [0, 1) choose its head and its corruption."""
        shape, points = self.shape(encoder), encoder.points(features)
        z, (outputs, values, supervised) = points[:, : shape.columns], encoder.labels(features)
        labels = values[:, None] if encoder.task.kind == "regression" else one_hot(outputs[:, None], shape.labels)
        targets = [labels, one_hot(kmeans.nearest(self.regimes, points)[:, None], REGIMES)]
        if shape.denoises:
            supervised = supervised * np.where(features.incidents, incident_weight, dice < 0.8 * encoder.knows_labels)
            noise = _corruptions(shape.columns)[(dice * _CORRUPTIONS**2).astype(int) % _CORRUPTIONS]
            targets.append(noise * encoder.encoding.located)
            z = z + CORRUPTION * targets[-1] * (supervised == 0)[:, None]
        joined = np.concatenate(targets, axis=1, dtype=np.float32)
        return Batch(self.inputs(encoder, features, z), joined, ~np.isnan(z), supervised.astype(np.float32))


def shape_of(encoder: Encoder, *, clocked: bool) -> Shape:
    task = encoder.task
    return Shape(len(task.numbers), slot_count(task) + clock.WIDTH * clocked, encoder.outputs, task.kind == "anomaly")


@cache
def _corruptions(columns: int) -> np.ndarray:
    """Noise that is large in a column or two and faint in the rest, so each reading is learnt from the others."""
    rng, shape = np.random.default_rng(0), (_CORRUPTIONS, columns)
    large = rng.random(shape, np.float32) < min(0.5, 1.7 / max(columns, 1))
    return rng.standard_normal(shape, np.float32) * np.where(large, np.float32(_LARGE), np.float32(_FAINT))
