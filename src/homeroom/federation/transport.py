"""How the driver reaches the rooms, and what a room brings to the gate."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from homeroom.cores import side_by_side
from homeroom.federation import fairness
from homeroom.federation.public import Public
from homeroom.federation.recipe import Recipe
from homeroom.federation.release import Known, Release
from homeroom.federation.rows import Batches, Rows, no_rows
from homeroom.models.vectors import Sums, under
from homeroom.privacy.clipping import Source
from homeroom.privacy.gate import Contribution, Gate, Unbounded


class Transport(Protocol):
    def summed(self, release: str, public: Public) -> Sums:
        """The noisy sum over all rooms."""

    def apart(self, release: str, publics: Sequence[Public]) -> list[Sums]:
        """Each room's own noisy sum, at its own public state."""


def known(recipe: Recipe, name: str, public: Public) -> dict[str, Known]:
    """For each task that takes part in this release."""
    (expert, release), found = recipe.turns[name], {}
    for task, model in public.models.items():
        encoder = model.encoder
        if (not expert or expert in model.states) and release.share_of(encoder.task):
            whole = release.rows == "all" or recipe.is_personal(encoder.task)
            rate = 1.0 if whole else min(1.0, recipe.sample / encoder.bins.count)  # never from the true count
            weights, most = row_weights(recipe, public, task)
            state = model.states[expert] if expert else encoder
            found[task] = Known(encoder, state, public.draw, rate, np.minimum(weights / most, 1))
    return found


def row_weights(recipe: Recipe, public: Public, task: str) -> tuple[np.ndarray, float]:
    """The fairness weights, and the weight that gets a unit's whole bound.

    Under noise that is 1, the mean. Leaving room for a greater one would cost every other unit part of its signal.
    """
    weights = fairness.row_weights(public.rooms[task], public.groups[task], recipe.fairness)
    return weights, 1.0 if recipe.privacy else float(weights.max())


def scales(recipe: Recipe, name: str, public: Public, tasks: Mapping[str, Known]) -> dict[str, float]:
    """What each task's vectors are divided by before the gate clips them to 1, and its sums are multiplied by."""
    personal = [task for task, one in tasks.items() if recipe.is_personal(one.encoder.task)]
    bound = public.bounds.get(name, recipe.turns[name].release.bound)
    return {task: bound * len(personal) ** 0.5 if task in personal else 1.0 for task in tasks}


def contribution(recipe: Recipe, name: str, public: Public, rows: Mapping[str, Rows]) -> Contribution | Unbounded:
    release, tasks = recipe.turns[name].release, known(recipe, name, public)
    chosen = {
        task: sampled(rows[task], one.rate, one.draw) if task in rows else no_rows(one.encoder.task)
        for task, one in tasks.items()
    }
    if release.unbounded:
        parts = side_by_side(
            lambda task: under(task, _vectors(release, tasks[task], chosen[task], slice(None))), list(tasks)
        )
        return Unbounded({name: sums for part in parts for name, sums in part.items()})
    divisors = scales(recipe, name, public, tasks)
    sources = {
        task: Source(
            partial(_vectors, release, tasks[task], own),
            own.shares / divisors[task],
            own.people if recipe.is_personal(tasks[task].encoder.task) else None,
        )
        for task, own in chosen.items()
    }
    return Contribution(sources, release.chunk)


def sampled(rows: Rows, rate: float, draw: int) -> Rows:
    """This draw's rows, in their order, with every known incident."""
    return rows if rate >= 1 else rows.take(np.flatnonzero((rows.dice(draw) < rate) | rows.features.incidents))


def _vectors(release: Release, task: Known, rows: Rows, chunk: slice) -> Any:
    return release.vectors(task, rows.take(chunk))


class SideBySide:
    """All rooms in this process."""

    def __init__(self, recipe: Recipe, batches: Batches, gate: Gate) -> None:
        self._recipe, self._batches, self._gate = recipe, batches, gate

    def summed(self, release: str, public: Public) -> Sums:
        parts = (contribution(self._recipe, release, public, rows) for rows in self._batches.values())
        return self._gate.summed(release, self._gate.plan.rooms, parts)

    def apart(self, release: str, publics: Sequence[Public]) -> list[Sums]:
        rooms = zip(publics, self._by_room(), strict=True)
        return self._gate.apart(release, (contribution(self._recipe, release, public, rows) for public, rows in rooms))

    def _by_room(self) -> Iterator[dict[str, Rows]]:
        """Views of each room's rows, which lie in the order of the rooms."""
        for rooms, rows in self._batches.items():
            for room in rooms:
                yield {
                    task: own.take(slice(*np.searchsorted(own.rooms, [room, room + 1]))) for task, own in rows.items()
                }
