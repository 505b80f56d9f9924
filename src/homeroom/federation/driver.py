"""The one loop that trains a campus, a step at a time, over any transport."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from homeroom.campus.schema import Task
from homeroom.errors import HomeroomError
from homeroom.federation import fairness
from homeroom.federation.objective import Objective
from homeroom.federation.progress import Milestone, Progress
from homeroom.federation.public import Public
from homeroom.federation.recipe import Recipe
from homeroom.federation.releases import COMPUTATIONS
from homeroom.federation.solver import Iterate
from homeroom.federation.transport import Transport
from homeroom.models import bins, boosting, network, regimes, task_model, trees
from homeroom.models.features import dimensions
from homeroom.models.task_model import TaskModel
from homeroom.privacy.gate import BudgetSpent
from homeroom.privacy.plan import Plan

_TREES = 100
_CLEAR = 25  # units needed for each unit of noise and each root of a column; with fewer, rooms do as well alone


def begin(recipe: Recipe, models: Collection[TaskModel], rooms: int) -> Progress:
    ascends = recipe.training.method == "p-admm"
    public = Public(
        models={model.task.name: model for model in models},
        tasks=fairness.even(max(len(models), 1)),
        rooms={model.task.name: fairness.even(rooms) for model in models},
        groups={model.task.name: fairness.even(len(model.task.groups) or network.REGIMES) for model in models},
        fairness=recipe.training.fairness * ascends,
        ascends=ascends,
        sample=recipe.sample,
    )
    return Progress(public)


def seeded(recipe: Recipe, tasks: Collection[Task], trunk: np.ndarray | None = None) -> list[TaskModel]:
    """Models to start from. They depend on the seed and the schema alone."""
    rng, models = np.random.default_rng(recipe.training.seed), []
    hidden = len(trunk) if trunk is not None else 0 if recipe.training.method == "tmc" else network.HIDDEN
    for task in tasks:
        model = task_model.blank(task)
        sizes = recipe.sizes if task_model.has_mixtures(task) else recipe.sizes[:1]
        model = replace(model, regimes=tuple(regimes.start(size, dimensions(task), rng) for size in sizes))
        if "network" in recipe.training.experts:
            layers = network.start(model.shape._replace(hidden=hidden), rng)
            trunk = layers.trunk if trunk is None else trunk
            model = replace(model, layers=layers._replace(trunk=trunk))
        if recipe.grows_trees(task):
            model = replace(model, trees=trees.start(_TREES, model.shape.labels))
        if recipe.boosts(task):
            model = replace(model, boosted=boosting.start(model.shape.labels))
        models.append(model)
    return models


def drive(
    recipe: Recipe,
    tasks: Collection[Task],
    plan: Plan,
    transport: Transport,
    resumed: Progress | None = None,
    trunk: np.ndarray | None = None,
) -> Iterator[Progress]:
    """Yield the state after each remaining step. Stop early if nothing is left to learn or to spend.

    A `trunk` that is given stays as it is.
    """
    progress = resumed or begin(recipe, seeded(recipe, list(filter(recipe.shares, tasks)), trunk), plan.rooms)
    for step in recipe.schedule(tasks)[progress.done :]:
        if not progress.public.models:
            return
        try:
            if step == "gradient":
                objective = Objective(progress.public, transport, fixed_trunk=trunk is not None)
                progress = _round(progress, recipe, plan, objective)
            else:
                progress = _release(progress, step, plan, transport)
        except BudgetSpent:
            return
        public = replace(progress.public, draw=progress.public.draw + 1)
        if progress.done + 1 == bins.ZOOMS:
            public = replace(_without_drowned(public, plan.least_noise), noise=plan.least_noise * recipe.one_point)
        progress = replace(progress, public=public, done=progress.done + 1)
        yield progress


def _round(progress: Progress, recipe: Recipe, plan: Plan, objective: Objective) -> Progress:
    average = objective.vector()
    public = progress.public
    step = recipe.common_step(
        objective.spread(public.paces), objective.spread(lambda task: [recipe.decay(public.models[task])] * 4)
    )
    solver = recipe.solver(plan.rooms, [model.task for model in public.models.values()], step)
    with np.errstate(over="ignore", invalid="ignore"):
        iterate = solver.round(progress.iterate or Iterate(average), objective)
    if not np.all(np.abs(iterate.z) < 1e6):
        raise HomeroomError("Training diverged. Lower training.step_size, or remove it and training.penalty.")
    return replace(progress, public=objective.at(iterate.averaged(average)), iterate=iterate)


def _release(progress: Progress, release: str, plan: Plan, transport: Transport) -> Progress:
    computation, public = COMPUTATIONS[release], progress.public
    assert computation.update is not None
    if not computation.apart:
        return replace(
            progress, public=computation.update(public, transport.summed(release, public), plan.noise(release))
        )
    parts = transport.apart(release, [public] * plan.rooms)
    total = {name: np.array([part[name] for part in parts]) for name in parts[0]}
    public = computation.update(public, total, plan.deviation(release))
    milestone = Milestone(
        round=progress.iterate.rounds if progress.iterate else 0,
        losses=dict(zip(public.models, public.tasks.losses.tolist(), strict=True)),
        tasks=dict(zip(public.models, (public.tasks.shares * public.tasks.ratios).tolist(), strict=True)),
        rooms={task: (rooms.shares * rooms.ratios).tolist() for task, rooms in public.rooms.items()},
        room_losses={task: rooms.losses.tolist() for task, rooms in public.rooms.items()},
    )
    return replace(progress, public=public, history=(*progress.history, milestone))


def _without_drowned(public: Public, noise: float) -> Public:
    """Leave to the rooms every task that has too few units for the noise. Its count is a release, so this is free."""
    models = {task: model for task, model in public.models.items() if not _drowned(model, noise)}
    return replace(public, models=models, tasks=fairness.even(max(len(models), 1)))


def _drowned(model: TaskModel, noise: float) -> bool:
    columns = len(model.task.numbers) + len(model.task.categories)
    located = model.bins.located
    lost = (
        noise > 0
        and len(located) > 0
        and (located.mean() < 0.5 or (model.task.kind == "regression" and not located[-1]))
    )
    return bool(lost or model.bins.count < _CLEAR * noise * np.sqrt(columns + 8))
