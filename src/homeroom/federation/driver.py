"""The one loop that trains a campus, a step at a time, over any transport."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from homeroom.campus.schema import Task
from homeroom.federation import fairness
from homeroom.federation.columns import COUNTS, is_below_noise_floor
from homeroom.federation.progress import Progress
from homeroom.federation.public import Public, SharedModel
from homeroom.federation.recipe import Recipe
from homeroom.federation.release import Known
from homeroom.federation.transport import Transport, known, scales
from homeroom.models import bins
from homeroom.models.encoder import blank
from homeroom.models.shrinkage import reliability
from homeroom.models.vectors import Sums, within
from homeroom.privacy.clipping import NORMS, median_norm
from homeroom.privacy.gate import BudgetSpent
from homeroom.privacy.plan import Plan

_BOUND_MOVES = 0.1  # the variance of the log of the factor by which people's norms truly change in a pass


class Total(NamedTuple):
    """One task's part of a release."""

    known: Known
    sums: Sums
    noise: float  # the standard deviation of each number


@dataclass(frozen=True)
class Training:
    """What a step has to work with."""

    recipe: Recipe
    plan: Plan
    transport: Transport

    def summed(self, release: str, public: Public) -> tuple[dict[str, Total], Public]:
        """Each task's total over all rooms, and the public state with the next bound on a person's vector."""
        total, noise = self.transport.summed(release, public), self.plan.noise(release)
        found, made = self._totals(release, public, total, noise), self.recipe.turns[release].release
        if NORMS not in total or made.slack is None:
            return found, public
        median, variance = median_norm(total, noise)
        move = reliability(_BOUND_MOVES, variance) * (median + np.log(made.slack))
        bound = float(np.clip(public.bounds.get(release, made.bound) * np.exp(move), 1e-3, 1e3))
        return found, replace(public, bounds=public.bounds | {release: bound})

    def apart(self, release: str, publics: Sequence[Public]) -> list[dict[str, Total]]:
        parts = zip(publics, self.transport.apart(release, publics), strict=True)
        return [self._totals(release, public, part, self.plan.deviation(release)) for public, part in parts]

    def _totals(self, release: str, public: Public, total: Sums, noise: float) -> dict[str, Total]:
        tasks = known(self.recipe, release, public)
        return {
            task: Total(tasks[task], {name: scale * part for name, part in within(task, total).items()}, scale * noise)
            for task, scale in scales(self.recipe, release, public, tasks).items()
        }


Step = Callable[[Progress, Training], Progress]


def begin(models: Mapping[str, SharedModel], rooms: int) -> Progress:
    groups = {task: len(model.encoder.task.groups) or fairness.REGIMES for task, model in models.items()}
    return Progress(
        Public(
            models=dict(models),
            rooms={task: fairness.even(rooms) for task in models},
            groups={task: fairness.even(count) for task, count in groups.items()},
        )
    )


def drive(
    recipe: Recipe, tasks: Collection[Task], plan: Plan, transport: Transport, resumed: Progress | None = None
) -> Iterator[Progress]:
    """Yield the state after each remaining step. Stop early if nothing is left to learn or to spend."""
    sent, training = list(filter(recipe.shares, tasks)), Training(recipe, plan, transport)
    first = {task.name: SharedModel(blank(task, recipe.noise(task, sent, plan))) for task in sent}
    progress = resumed or begin(first, plan.rooms)
    for name in recipe.schedule(tasks)[progress.done :]:
        expert, release = recipe.turns[name]
        public = progress.public
        if expert and not any(model.states for model in public.models.values()):
            progress = replace(progress, public=(public := started(recipe, public)))
        if not public.models:
            return
        try:
            if known(recipe, name, public):
                progress = release.step(progress, training) if release.step else _update(progress, name, training)
        except BudgetSpent:
            return
        public = progress.public
        if release is COUNTS or (
            not expert and min(m.encoder.bins.zooms for m in public.models.values()) == bins.ZOOMS
        ):
            public = _above_noise_floor(public)
        learnt = progress.learnt + (expert,) * (not release.preliminary and expert not in ("", *progress.learnt))
        progress = replace(
            progress, public=replace(public, draw=public.draw + 1), done=progress.done + 1, learnt=learnt
        )
        yield progress


def started(recipe: Recipe, public: Public) -> Public:
    """With each expert's first state."""
    models = {
        task: SharedModel(encoder, {name: recipe.experts[name].start(encoder, recipe) for name in serving})
        for task, model in public.models.items()
        for encoder, serving in [(model.encoder, recipe.serving(model.encoder.task))]
    }
    return replace(public, models=models)


def _update(progress: Progress, name: str, training: Training) -> Progress:
    (expert, release), (totals, public) = training.recipe.turns[name], training.summed(name, progress.public)
    assert release.update is not None
    updated = {task: public.models[task].with_state(expert, release.update(*one)) for task, one in totals.items()}
    return replace(progress, public=replace(public, models=public.models | updated))


def _above_noise_floor(public: Public) -> Public:
    """Leave to the rooms every task that has too few units for the noise. Its count is a release, so this is free."""
    models = {task: model for task, model in public.models.items() if not is_below_noise_floor(model.encoder)}
    return replace(public, models=models)
