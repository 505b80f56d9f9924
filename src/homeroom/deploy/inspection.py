"""Whether a public state is fit to compute on.

The gate bounds a unit whatever the state is. But an error that only some rows raise would tell of those rows, so a
state must have the shapes that the edge itself would give it.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from homeroom.campus.schema import Task
from homeroom.federation.driver import begin, started
from homeroom.federation.public import Public, SharedModel
from homeroom.federation.recipe import Recipe
from homeroom.models.encoder import Encoder, blank


def is_sound(public: Public, recipe: Recipe, tasks: Mapping[str, Task], rooms: int) -> bool:
    if not (public.models and are_sound(public.models, recipe, tasks)):
        return False
    first = begin(public.models, rooms).public
    states, expected = ([model.states for model in one.models.values()] for one in (public, started(recipe, first)))
    weights = [
        (given.get(task), own[task])
        for given, own in ((public.rooms, first.rooms), (public.groups, first.groups))
        for task in own
    ]
    return (
        0 <= public.draw <= 10**6
        and all(1e-3 <= bound <= 1e3 for bound in public.bounds.values())
        and all(given is not None and _like(given.ratios, own.ratios) for given, own in weights)
        and (not any(states) or _like(states, expected))
    )


def are_sound(models: Mapping[str, SharedModel], recipe: Recipe, tasks: Mapping[str, Task]) -> bool:
    """Whether they are of these tasks, and name no expert or network that the recipe does not."""
    return all(
        task in tasks
        and _encoder(model.encoder, blank(tasks[task]))
        and all(
            name in recipe.experts and _texts(state) == _texts(recipe.experts[name].start(model.encoder, recipe))
            for name, state in model.states.items()
        )
        for task, model in models.items()
    )


def _encoder(encoder: Encoder, first: Encoder) -> bool:
    bins = encoder.bins
    return (
        encoder.task == first.task
        and _like(replace(bins, edges=()), replace(first.bins, edges=()))
        and len(bins.edges) == len(first.bins.edges)
        # A search among unsorted edges starts from where the last row ended, so one row would move others.
        and all(edges.ndim == 1 and 2 <= edges.size <= 256 and np.all(np.diff(edges) >= 0) for edges in bins.edges)
        and min(bins.count, bins.class_noise, encoder.noise) >= 0
    )


def _texts(state: Any) -> list[str]:
    return [value for value in vars(state).values() if isinstance(value, str)]


def _like(given: Any, model: Any) -> bool:
    """The same structure and shapes, with finite numbers."""
    if is_dataclass(model):
        names = [field.name for field in fields(model)]
        return type(given) is type(model) and all(_like(getattr(given, name), getattr(model, name)) for name in names)
    if isinstance(model, dict):
        return given.keys() == model.keys() and all(_like(given[name], model[name]) for name in model)
    if isinstance(model, list | tuple):
        return len(given) == len(model) and all(map(_like, given, model, strict=True))
    if isinstance(model, np.ndarray):
        return (given.shape, given.dtype.kind) == (model.shape, model.dtype.kind) and bool(np.isfinite(given).all())
    return bool(np.isfinite(given)) if isinstance(model, float) or type(model) is int else given == model
