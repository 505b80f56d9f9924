"""Whether a public state is safe to compute on.

Clipping bounds a row only if the state has the shapes that the schema implies, and no number in it can overflow: a
second mixture would count each row twice, and one row's NaN would show through any noise.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from homeroom.federation.fairness import Weights
from homeroom.federation.public import Public
from homeroom.models import mixtures, network
from homeroom.models.leads import Lead
from homeroom.models.mixtures import Mixture
from homeroom.models.task_model import TaskModel

_WEIGHT = 1e3  # the squares of a row's activations and errors then stay finite in 32 bits
_STANDARDISED = 1e6
_COUNT = 1e12
_READING = 1e100


def is_sound(public: Public, start: Public) -> bool:
    """`start` is the state before the first step, as the edge itself works it out."""
    return (
        bool(public.models)
        and are_sound(public.models, start.models)
        and (public.sample, public.fairness) == (start.sample, start.fairness)
        and 0 <= public.draw <= 10**6
        and 0 <= public.noise <= _COUNT
        and _weights(public.tasks, len(public.models))
        and all(
            task in given and _weights(given[task], len(first[task].ratios))
            for given, first in ((public.rooms, start.rooms), (public.groups, start.groups))
            for task in public.models
        )
    )


def are_sound(models: Mapping[str, TaskModel], start: Mapping[str, TaskModel]) -> bool:
    return all(task in start and _model(model, start[task]) for task, model in models.items())


def _model(model: TaskModel, start: TaskModel) -> bool:
    bins, columns = model.bins, start.regimes[0].shape[1]
    sizes = [len(centres) for centres in start.regimes]
    return (
        model.task == start.task
        and model.clocked <= start.clocked
        and len(bins.edges) == len(start.bins.edges)
        and all(map(_edges, bins.edges))
        and _like(
            (bins.declared, bins.located, bins.quantiles, bins.classes),
            (start.bins.declared, start.bins.located, start.bins.quantiles, start.bins.classes),
            _READING,
        )
        and (0 < bins.count <= _COUNT or bins.count == bins.zooms == 0)
        and 0 <= bins.class_noise <= _COUNT
        and _like(model.regimes, start.regimes, _STANDARDISED)
        and _like(model.layers or (), _layers(start, model.clocked), _WEIGHT)
        and len(model.mixtures) in (0, len(sizes))
        and all(
            _mixture(mixture, size, columns) or _mixture(mixture, 1, columns)
            for mixture, size in zip(model.mixtures, sizes, strict=False)
        )
        and (model.lead is None or _lead(model.lead, columns))
        and all(_mixture(mixture, 1, columns) for mixture in (model.whole, model.incidents) if mixture)
        and model.trees is None  # their sums are not clipped
        and model.boosted is None
    )


def _lead(lead: Lead, columns: int) -> bool:
    return _like((lead.sums,), (np.zeros(1 + columns),), _COUNT) and 0 < lead.noise <= _COUNT


def _layers(start: TaskModel, clocked: bool) -> tuple[np.ndarray, ...]:
    """Of the right shapes. A network of format 1 reads no clock."""
    if start.layers is None or clocked == start.clocked:
        return start.layers or ()
    return network.start(replace(start, clocked=clocked).shape, np.random.default_rng(0))


def _edges(edges: np.ndarray) -> bool:
    # A search among unsorted edges starts from where the last row ended, so one row would move others.
    return 2 <= edges.size <= 256 and _array(edges, (edges.size,), _READING) and bool(np.all(np.diff(edges) >= 0))


def _mixture(mixture: Mixture, size: int, columns: int) -> bool:
    if not (
        _array(mixture.weights, (size,), 1)
        and _array(mixture.evidence, (size,), _COUNT)
        and _array(mixture.means, (size, columns), _STANDARDISED)
        and _array(mixture.covariances, (size, columns, columns), _STANDARDISED)
    ):
        return False
    return bool(mixture.weights.min() > 0 and np.linalg.eigvalsh(mixture.covariances).min() > mixtures.FLOOR / 2)


def _weights(weights: Weights, cells: int) -> bool:
    return _array(weights.ratios, (cells,), 1e6) and bool(weights.ratios.min() >= 0 and weights.ratios.max() > 1e-6)


def _like(arrays: tuple[np.ndarray, ...], models: tuple[np.ndarray, ...], most: float) -> bool:
    return len(arrays) == len(models) and all(
        _array(array, model.shape, most, model.dtype) for array, model in zip(arrays, models, strict=True)
    )


def _array(array: object, shape: tuple[int, ...], most: float, dtype: object = np.float64) -> bool:
    return (
        isinstance(array, np.ndarray)
        and (array.shape, array.dtype) == (shape, dtype)
        and bool(np.all(np.abs(array) <= most))
    )
