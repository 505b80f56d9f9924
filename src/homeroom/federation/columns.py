"""The releases that every expert builds on: how many units a task has, and where its columns lie."""

from dataclasses import replace

import numpy as np

from homeroom.campus.schema import Task
from homeroom.federation.release import Known, Release
from homeroom.federation.rows import Rows
from homeroom.models import bins
from homeroom.models.encoder import Encoder
from homeroom.models.vectors import Sums, Vectors

_CLEAR = 25  # units needed for each unit of noise and each root of a column; with fewer, rooms do as well alone


def units_needed(task: Task, noise: float) -> float:
    """`noise` is on a count of the task's units that has the whole budget."""
    return _CLEAR * noise * (len(task.feature_names) + 8) ** 0.5


def clearance(encoder: Encoder) -> float:
    """How many times that many the task has, by its noisy count."""
    return encoder.bins.count / units_needed(encoder.task, encoder.noise) if encoder.noise else np.inf


def is_below_noise_floor(encoder: Encoder) -> bool:
    found, task = encoder.bins, encoder.task
    if found.zooms and encoder.noise and len(found.located):
        return bool(found.located.mean() < 0.5 or (task.kind == "regression" and not found.located[-1]))
    return not found.zooms and clearance(encoder) < 1


def _ones(known: Known[Encoder], rows: Rows) -> Vectors:
    return {"units": 1.0 * ~rows.features.incidents[:, None]}


def _counted(known: Known[Encoder], total: Sums, noise: float) -> Encoder:
    return replace(known.state, bins=replace(known.state.bins, count=max(float(total["units"][0]), 1e-9)))


def _buckets(known: Known[Encoder], rows: Rows) -> Vectors:
    encoder, features = known.state, rows.features
    values = np.column_stack([features.numbers, features.labels])[:, : len(encoder.bins.edges)]
    return bins.vectors(encoder.bins, values, encoder.classes(features))


def _zoomed(known: Known[Encoder], total: Sums, noise: float) -> Encoder:
    return replace(known.state, bins=bins.update(known.state.bins, total, noise))


COUNTS = Release("counts", _ones, _counted, 0.015, bound=1.0, slack=None, rows="all", chunk=2**20)
BINS = Release("bins", _buckets, _zoomed, 0.16, bound=1.0, rows="all", chunk=16_384)
