"""The room's own additive model of its labels: ridge regression on a smooth function of each column."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from homeroom.campus.table import Table
from homeroom.experts.contract import Expert
from homeroom.models import encoding
from homeroom.models.encoding import Encoding
from homeroom.models.features import features_of, one_hot, slot_count
from homeroom.scoring import scale
from homeroom.scoring.judges import Room, Views, labelled_rows, latest

_MOST_ROWS, _MOST_INPUTS = 4096, 512
_PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0)  # classes take the last


@dataclass(frozen=True)
class Additive:
    numbers: Encoding
    coefficients: np.ndarray  # (inputs, outputs)
    means: np.ndarray  # (outputs,)
    weights: ClassVar = {"additive": 0.5}

    def judge(self, table: Table) -> Views:
        said = _inputs(self.numbers, table) @ self.coefficients + self.means
        if not table.task.classes:
            return {"additive": said}
        said = said.clip(1e-3, 1) ** 2
        return {"additive": said / said.sum(axis=1, keepdims=True)}


def _inputs(numbers: Encoding, table: Table) -> np.ndarray:
    features = features_of(table)
    marks, columns = one_hot(features.slots, slot_count(table.task)), len(table.task.numbers)
    x = encoding.smoothed(encoding.inputs(numbers.knots, numbers.standardise(features.numbers), marks), columns)
    return x[:, 1 : max(_MOST_INPUTS, 1 + marks.shape[1] + columns)].astype(float)


def _ridge(x: np.ndarray, y: np.ndarray, penalties: tuple[float, ...]) -> np.ndarray:
    """With the penalty that generalised cross-validation prefers. scikit-learn takes longer to import than to fit."""
    gram, products = x.T @ x, x.T @ y
    if len(penalties) > 1:
        spectrum, axes = np.linalg.eigh(gram)
        fits = [
            (axes @ (axes.T @ products / (spectrum + one)[:, None]), np.sum(spectrum / (spectrum + one)))
            for one in penalties
        ]
        return min(fits, key=lambda fit: np.sum((y - x @ fit[0]) ** 2) / max(len(x) - 1 - fit[1], 1e-3) ** 2)[0]
    return np.linalg.solve(gram + penalties[0] * np.eye(len(gram)), products)


def _fit(room: Room) -> Additive | None:
    task = room.table.task
    if task.kind == "anomaly" or not len(table := latest(labelled_rows(room.pooled), _MOST_ROWS)):
        return None
    x = _inputs(numbers := scale.encoding_of(table), table)
    targets, weights = table.labels[:, None].clip(-1e100, 1e100), np.ones(len(table))
    if task.classes:
        targets = one_hot(targets.astype(int), len(task.classes)).astype(float)
        weights = (targets @ targets.mean(axis=0)) ** -0.5
    centre, mean = np.average(x, axis=0, weights=weights), np.average(targets, axis=0, weights=weights)
    roots = np.sqrt(weights / weights.mean())[:, None]
    coefficients = _ridge(
        roots * (x - centre), roots * (targets - mean), _PENALTIES[-1:] if task.classes else _PENALTIES
    )
    return Additive(numbers, coefficients, mean - centre @ coefficients)


ADDITIVE = Expert(Additive, _fit)
