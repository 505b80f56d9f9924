"""Training that never leaves a room, and so needs no noise."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from homeroom.campus.settings import TrainingSettings
from homeroom.campus.table import Table
from homeroom.federation.baselines import MeanFedAvg, Pulled
from homeroom.federation.driver import begin, drive, seeded
from homeroom.federation.objective import Objective
from homeroom.federation.recipe import Recipe
from homeroom.federation.rows import gather
from homeroom.federation.solver import Iterate
from homeroom.federation.transport import SideBySide
from homeroom.models.task_model import TaskModel
from homeroom.privacy.gate import Gate


def alone(training: TrainingSettings, tables: Mapping[str, Table], trunk: np.ndarray | None = None) -> dict[str, TaskModel]:
    """The whole method on one room's tables. Given a `trunk`, the tasks get only adapters and heads on it."""
    recipe = _in_room(training, keep_tuning=training.method == "alone")
    tasks = [table.task for table in tables.values()]
    start = begin(recipe, seeded(recipe, tasks, trunk), rooms=1)
    steps = drive(start, recipe.schedule(tasks), recipe, recipe.plan(tasks, 1), _transport(recipe, tables), fixed_trunk=trunk is not None)
    return deque(steps, maxlen=1)[0].public.models


def personal(training: TrainingSettings, models: Mapping[str, TaskModel], tables: Mapping[str, Table]) -> dict[str, TaskModel]:
    """The room's own network under ditto and tmc: the best on its rows, pulled toward the common one."""
    recipe = _in_room(training, keep_tuning=False)
    counted = [replace(models[task], bins=replace(models[task].bins, count=len(table))) for task, table in tables.items()]
    objective = Objective(begin(recipe, counted, rooms=1).public, _transport(recipe, tables))
    state = Iterate(objective.vector())
    pulled, solver = Pulled(objective, state.z, Recipe(training, None).pull), MeanFedAvg(recipe.common_step(decay=0.0))
    average = state.z
    for _ in range(recipe.rounds):
        state = solver.round(state, pulled)
        average = state.averaged(average)
    fitted = objective.at(average).models
    return {task: models[task].with_layers(model.layers) for task, model in fitted.items() if model.layers}


def _in_room(training: TrainingSettings, *, keep_tuning: bool) -> Recipe:
    kept = {"experts", "seed"} | ({"rounds", "step_size"} if keep_tuning else set())
    return Recipe(TrainingSettings(method="alone", **training.model_dump(include=kept)), privacy=None)


def _transport(recipe: Recipe, tables: Mapping[str, Table]) -> SideBySide:
    plan = recipe.plan([table.task for table in tables.values()], rooms=1)
    return SideBySide({task: gather({0: table}) for task, table in tables.items()}, Gate(plan))
