"""Training that never leaves a room, and so needs no noise."""

from collections import deque
from dataclasses import replace

import numpy as np

from homeroom.campus.settings import TrainingSettings
from homeroom.campus.table import Table
from homeroom.federation.baselines import MeanFedAvg, Pulled
from homeroom.federation.driver import begin, drive
from homeroom.federation.objective import Objective
from homeroom.federation.recipe import Recipe
from homeroom.federation.rows import gather
from homeroom.federation.solver import Iterate
from homeroom.federation.transport import SideBySide
from homeroom.models.task_model import TaskModel
from homeroom.privacy.gate import Gate
from homeroom.privacy.plan import Plan


def learns(training: TrainingSettings, table: Table) -> bool:
    """Whether `alone` has anything to learn."""
    return _in_room(training, table).shares(table.task)


def alone(training: TrainingSettings, table: Table, trunk: np.ndarray | None = None) -> TaskModel:
    """The whole method on one table. Given a `trunk`, the task gets only an adapter and heads on it."""
    recipe, tasks = _in_room(training, table), [table.task]
    plan = recipe.plan(tasks, rooms=1)
    steps = drive(recipe, tasks, plan, _transport(plan, table), trunk=trunk)
    return deque(steps, maxlen=1)[0].public.models[table.task.name]


def personal(training: TrainingSettings, model: TaskModel, table: Table, pull: float) -> TaskModel:
    """Go on training the whole network on one table, held to where it began by `pull`."""
    recipe, table = _in_room(training, table), table.narrowed(model.task)
    counted = replace(model, bins=replace(model.bins, count=len(table)))
    objective = Objective(begin(recipe, [counted], rooms=1).public, _transport(recipe.plan([table.task], 1), table))
    state = Iterate(objective.vector())
    average, pulled, solver = state.z, Pulled(objective, state.z, pull), MeanFedAvg(recipe.common_step())
    for _ in range(recipe.rounds):
        state = solver.round(state, pulled)
        average = state.averaged(average)
    return replace(objective.at(average).models[table.task.name], bins=model.bins)


def _in_room(training: TrainingSettings, table: Table) -> Recipe:
    """More rows bear more rounds before the network learns them by heart."""
    chosen = (
        training.model_dump(include={"rounds", "step_size"}, exclude_none=True) if training.method == "alone" else {}
    )
    options = {"rounds": int(np.clip(len(table) / 6, 40, 400))} | chosen
    return Recipe(
        TrainingSettings(method="alone", experts=training.experts, seed=training.seed).model_copy(update=options), None
    )


def _transport(plan: Plan, table: Table) -> SideBySide:
    return SideBySide({table.task.name: gather({0: table})}, Gate(plan))
