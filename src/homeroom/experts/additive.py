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
from homeroom.scoring.judges import FOLD, Room, Views, labelled_rows, latest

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
    return x[:, 1 : max(_MOST_INPUTS, 1 + marks.shape[1] + columns)]


def _ridge(x: np.ndarray, y: np.ndarray, penalties: tuple[float, ...]) -> np.ndarray:
    """With the penalty that generalised cross-validation prefers. scikit-learn takes longer to import than to fit."""
    if len(penalties) == 1 and len(x) < x.shape[1]:  # the dual system is smaller
        return x.T @ np.linalg.solve(x @ x.T + penalties[0] * np.eye(len(x)), y)
    gram, products = (x.T @ x).astype(float), x.T @ y
    if len(penalties) > 1:
        spectrum, axes = np.linalg.eigh(gram)
        fits = [
            (axes @ (axes.T @ products / (spectrum + one)[:, None]), np.sum(spectrum / (spectrum + one)))
            for one in penalties
        ]
        return min(fits, key=lambda fit: np.sum((y - x @ fit[0]) ** 2) / max(len(x) - 1 - fit[1], 1e-3) ** 2)[0]
    return np.linalg.solve(gram + penalties[0] * np.eye(len(gram)), products)


def _examples(room: Room) -> tuple[Table, Encoding, np.ndarray] | None:
    """The labelled rows and their inputs, which owe nothing to labels."""
    if not len(table := latest(labelled_rows(room.dealt), _MOST_ROWS)):
        return None
    return table, (numbers := scale.encoding_of(table)), np.ascontiguousarray(_inputs(numbers, table))


def _fit(room: Room) -> Additive | None:
    task = room.table.task
    if task.kind == "anomaly" or not (examples := room.once(_examples)):
        return None
    table, numbers, x = examples
    rows = table.frame[FOLD].to_numpy() != room.fold[1] if room.fold else slice(None)
    x, targets = x[rows], table.labels[rows, None].clip(-1e100, 1e100)
    if not len(x):
        return None
    weights = np.ones(len(x))
    if task.classes:
        targets = one_hot(targets.astype(int), len(task.classes)).astype(float)
        weights = (targets @ targets.mean(axis=0)) ** -0.5
    shares, roots = weights / weights.sum(), np.sqrt(weights / weights.mean())[:, None]
    centre, mean, used = shares.astype(x.dtype) @ x, shares @ targets, (x != x[0]).any(axis=0)
    x, penalties = roots.astype(x.dtype) * (x - centre)[:, used], _PENALTIES[-1:] if task.classes else _PENALTIES
    coefficients = np.zeros((len(used), len(mean)))
    coefficients[used] = _ridge(x, roots * (targets - mean), penalties)
    return Additive(numbers, coefficients, mean - centre @ coefficients)


ADDITIVE = Expert(Additive, _fit)
