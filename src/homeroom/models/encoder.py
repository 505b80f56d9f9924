"""A task's rows as arrays that every room reads alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from homeroom.campus.schema import Task
from homeroom.campus.table import Table
from homeroom.models import bins, encoding
from homeroom.models.bins import Bins
from homeroom.models.encoding import Encoding
from homeroom.models.features import Features, coded, features_of
from homeroom.models.shrinkage import reliability


class Labels(NamedTuple):
    """Each row adds a value to one output: 1 to its class's, or its label to the only one."""

    outputs: np.ndarray
    values: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Encoder:
    task: Task
    bins: Bins  # over the task's numbers and then, for regression, its label
    noise: float = 0.0  # on a count of the task's units that has the whole budget; 0 without privacy

    @cached_property
    def encoding(self) -> Encoding:
        columns = slice(len(self.task.numbers))
        return encoding.from_quantiles(self.bins.quantiles[columns], self.bins.located[columns])

    @cached_property
    def label_encoding(self) -> Encoding:
        """For regression."""
        return encoding.from_quantiles(self.bins.quantiles[-1:], self.bins.located[-1:])

    @property
    def outputs(self) -> int:
        """Classes; 1 for regression; 0 without a label."""
        return 1 if self.task.kind == "regression" else len(self.bins.classes)

    @property
    def knows_labels(self) -> float:
        """From 0 to 1: how clearly labelled rows, or for anomalies the known incidents, stand out from the noise."""
        if self.task.kind == "regression":
            return float(self.bins.located[-1])
        return standing_out(float(self.bins.classes[self.task.kind == "anomaly" :].sum()), self.bins.class_noise)

    def features(self, table: Table) -> Features:
        """Without the columns that only this room has."""
        return features_of(table.narrowed(self.task))

    def points(self, features: Features) -> np.ndarray:
        """(rows, dimensions) the standardised numbers, then the categories as coordinates. NaN where missing."""
        return points(self.task, self.encoding, features.numbers, features.slots)

    def classes(self, features: Features) -> np.ndarray:
        """(rows,) indices, -1 where there is none. Incidents are rare, so an unlabelled row counts as normal."""
        if self.task.kind == "classification":
            return np.nan_to_num(features.labels, nan=-1).astype(int)
        return features.incidents.astype(int) if len(self.bins.classes) else np.full(len(features), -1)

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

    @cached_property
    def _class_weights(self) -> np.ndarray:
        """Weights with a mean of 1 over rows, which even out incidents wholly and other classes by half; then 0."""
        counts = np.maximum(self.bins.classes, 1 + self.bins.class_noise)
        weights = counts ** (-1.0 if self.task.kind == "anomaly" else -0.5)
        return np.append(np.minimum(weights * counts.sum() / max(weights @ counts, 1e-9), 100), 0)


def blank(task: Task, noise: float = 0.0) -> Encoder:
    """Before any row has been seen."""
    ranges = [number.range for number in task.numbers] + [task.label_range] * (task.kind == "regression")
    classes = {"anomaly": 2 * (task.label is not None), "classification": len(task.classes), "regression": 0}
    return Encoder(task, bins.start(ranges, classes[task.kind]), noise)


def points(task: Task, measure: Encoding, numbers: np.ndarray, slots: np.ndarray) -> np.ndarray:
    z = measure.standardise(numbers)
    return np.hstack([z, coded(task, slots)]) if task.categories else z


def standing_out(count: float, noise: float) -> float:
    """From 0 to 1: how much can be learnt from examples whose `count` has this noise."""
    return float(reliability(max(count - 2 * noise, 0) ** 2, 9 + (2.5 * noise) ** 2))
