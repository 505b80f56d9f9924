"""All that is learnt together about one task."""

from copy import copy
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from homeroom.campus.schema import Task
from homeroom.models import bins, clock, encoding, leads, network, regimes
from homeroom.models.bins import Bins
from homeroom.models.boosting import Boosted
from homeroom.models.encoding import Encoding
from homeroom.models.features import Features, coded, dimensions, one_hot, slot_count
from homeroom.models.leads import Lead
from homeroom.models.mixtures import Mixture
from homeroom.models.network import Batch, Layers, Shape
from homeroom.models.trees import Labels, Trees

WIDEST_MIXTURE = 128  # columns; a covariance's cost grows with their cube
_FEW_INCIDENTS = 20  # deviations of the noise on their count
_BLURS = 8192
_LARGE, _FAINT = 3.0, 0.2  # in units of `network.BLUR`


@dataclass(frozen=True)
class TaskModel:
    task: Task
    bins: Bins  # over the task's numbers and then, for regression, its label
    regimes: tuple[np.ndarray, ...] = ()  # K-means centres at one or more sizes; the first gives the pseudo-labels
    whole: Mixture | None = None  # one Gaussian over the normal rows
    mixtures: tuple[Mixture, ...] = ()  # one grown from each of `regimes`
    incidents: Mixture | None = None  # one Gaussian over the known incidents
    layers: Layers | None = None
    trees: Trees | None = None  # over `points`; never under privacy
    clocked: bool = False  # whether the network reads the time of day
    boosted: Boosted | None = None  # over `points`, for classes; never under privacy
    lead: Lead | None = None  # what `incidents` comes from, where they are few beside the noise

    @cached_property
    def encoding(self) -> Encoding:
        return encoding.from_bins(self.bins, slice(len(self.task.numbers)))

    @cached_property
    def label_encoding(self) -> Encoding:
        """For regression."""
        return encoding.from_bins(self.bins, slice(-1, None))

    @cached_property
    def edges(self) -> np.ndarray:
        """(dimensions, any) where boosted trees may split `points`: at quantiles, or between a category's codes."""
        numbers = self.encoding.standardise(self.bins.quantiles[:, 1:-1].T).T
        return np.vstack([numbers, np.full((dimensions(self.task) - len(numbers), numbers.shape[1]), 0.5)])

    @cached_property
    def shape(self) -> Shape:
        labels = 1 if self.task.kind == "regression" else len(self.bins.classes)
        hidden = network.HIDDEN if self.layers is None else len(self.layers.trunk)
        slots = slot_count(self.task) + clock.WIDTH * self.clocked
        return Shape(len(self.task.numbers), slots, labels, self.task.kind == "anomaly", hidden)

    @property
    def noisy(self) -> bool:
        """Whether it was learnt under privacy noise."""
        return self.bins.class_noise > 0

    @property
    def knows_incidents(self) -> float:
        """From 0 to 1: how clearly known incidents stand out from the noise."""
        if not self.task.has_incidents:
            return 0.0
        count, noise = self.incident_count
        count = max(count - 2 * noise, 0)
        return count**2 / (count**2 + 9 + (2.5 * noise) ** 2)

    @property
    def glimpses_incidents(self) -> bool:
        """Whether there is any sign of known incidents. A lead needs less of one, since it is used with more care."""
        return self.knows_incidents > 0 or (self.lead is not None and self.incident_count[0] > self.incident_count[1])

    @property
    def incident_count(self) -> tuple[float, float]:
        """The number of known incidents, and its standard deviation."""
        counted = float(self.bins.classes[1]), self.bins.class_noise
        return leads.counted(self.lead, *counted) if self.lead else counted

    @property
    def few_incidents(self) -> bool:
        """Whether noise would hide the known incidents' scatter."""
        return self.noisy and self.bins.classes[1] < _FEW_INCIDENTS * self.bins.class_noise

    def with_layers(self, layers: Layers) -> "TaskModel":
        """With other weights in layers of the same shapes."""
        model = copy(self)  # with its cached properties, which spares working them out at every step
        vars(model).update(layers=layers, encoding=self.encoding, shape=self.shape)
        return model

    def is_incident(self, features: Features) -> np.ndarray:
        return (features.labels == 1) & self.task.has_incidents

    def classes(self, features: Features) -> np.ndarray:
        """(rows,) indices, -1 where there is none. Incidents are rare, so an unlabelled row counts as normal."""
        if self.task.kind == "classification":
            return np.nan_to_num(features.labels, nan=-1).astype(int)
        return self.is_incident(features).astype(int) - (len(self.bins.classes) == 0)

    def points(self, features: Features) -> np.ndarray:
        """(rows, dimensions) for the regimes and mixtures."""
        z = self.encoding.standardise(features.numbers)
        return np.hstack([z, coded(self.task, features.slots)]) if self.task.categories else z

    def marks(self, features: Features) -> np.ndarray:
        """(rows, slots) for the network: the categories, and then the time of day."""
        categories = one_hot(features.slots, self.shape.slots - clock.WIDTH * self.clocked)
        return np.vstack([categories.T, clock.marks(features.hours).T]).T if self.clocked else categories

    def inputs(self, z: np.ndarray, marks: np.ndarray) -> np.ndarray:
        return encoding.inputs(self.encoding.knots, z, marks)

    def plain_inputs(self, features: Features) -> np.ndarray:
        """For the network, without any blur."""
        return self.inputs(self.encoding.standardise(features.numbers), self.marks(features))

    def labels(self, features: Features) -> Labels:
        """A row without a label has no weight. Values are standardised."""
        if self.task.kind == "regression":
            values = (features.labels.clip(-1e100, 1e100) - self.label_encoding.centre) / self.label_encoding.scale
            return Labels(np.zeros(len(values), int), np.nan_to_num(values).clip(-1e3, 1e3), 1.0 * ~np.isnan(values))
        classes = self.classes(features)
        return Labels(classes, np.ones(len(classes)), self._class_weights[classes])

    def label_values(self, standardised: np.ndarray) -> np.ndarray:
        """For regression."""
        return self.label_encoding.centre + self.label_encoding.scale * standardised

    def batch(self, features: Features, dice: np.ndarray, incident_weight: float = 1.0) -> Batch:
        """What each row teaches this time. (rows,) `dice` in [0, 1) choose its head and its blur."""
        shape, points = self.shape, self.points(features)
        z, (outputs, values, supervised) = points[:, : shape.columns], self.labels(features)
        labels = values[:, None] if self.task.kind == "regression" else one_hot(outputs[:, None], shape.labels)
        targets = [labels, one_hot(regimes.nearest(self.regimes[0], points)[:, None], network.REGIMES)]
        if shape.denoises:
            supervised = supervised * np.where(
                self.is_incident(features), incident_weight, dice < 0.8 * self.knows_incidents
            )
            blur = _blurs(shape.columns)[(dice * _BLURS**2).astype(int) % _BLURS] * self.encoding.located
            z = z + network.BLUR * blur * (supervised == 0)[:, None]
            targets.append(blur)
        columns = np.concatenate([target.T for target in targets], dtype=np.float32)
        return Batch(
            np.asfortranarray(z, np.float32),
            self.marks(features),
            columns.T,
            supervised.astype(np.float32),
        )

    @cached_property
    def _class_weights(self) -> np.ndarray:
        """Weights with a mean of 1 over rows, which even out incidents wholly and other classes by half; then 0."""
        counts = np.maximum(self.bins.classes, 1 + self.bins.class_noise)
        weights = counts ** (-1.0 if self.task.kind == "anomaly" else -0.5)
        return np.append(np.minimum(weights * counts.sum() / max(weights @ counts, 1e-9), 100), 0)


def blank(task: Task) -> TaskModel:
    """The model before any row has been seen."""
    ranges = [number.range for number in task.numbers] + [task.label_range] * (task.kind == "regression")
    classes = {"anomaly": 2 * (task.label is not None), "classification": len(task.classes), "regression": 0}
    return TaskModel(task, bins.start(ranges, classes[task.kind]), clocked=clock.is_read(task))


def has_mixtures(task: Task) -> bool:
    return task.kind == "anomaly" and dimensions(task) <= WIDEST_MIXTURE


@cache
def _blurs(columns: int) -> np.ndarray:
    """Noise that is large in a column or two and faint in the rest, so each reading is learnt from the others."""
    rng, shape = np.random.default_rng(0), (_BLURS, columns)
    large = rng.random(shape, np.float32) < min(0.5, 1.7 / max(columns, 1))
    return rng.standard_normal(shape, np.float32) * np.where(large, np.float32(_LARGE), np.float32(_FAINT))
