"""Training a network within one room, which needs no noise."""

from dataclasses import replace

import numpy as np

from homeroom.campus.settings import TrainingSettings
from homeroom.campus.table import Table
from homeroom.experts.network.objective import EXPERT, Objective
from homeroom.experts.network.sharing import SHARING, server_step
from homeroom.experts.network.state import TaskNetwork
from homeroom.federation.baselines import MeanFedAvg, Pulled
from homeroom.federation.driver import Training, begin
from homeroom.federation.in_memory import InMemory
from homeroom.federation.public import SharedModel
from homeroom.federation.recipe import Recipe
from homeroom.federation.rows import gather
from homeroom.federation.solver import Iterate
from homeroom.federation.transport import SideBySide
from homeroom.models.encoder import Encoder
from homeroom.privacy.gate import Gate


def alone(training: TrainingSettings, table: Table) -> SharedModel:
    """The whole method on one table."""
    return InMemory(_recipe(training, table)).run({"": {table.task.name: table}}).models[table.task.name]


def personal(
    training: TrainingSettings, encoder: Encoder, state: TaskNetwork, table: Table, pull: float
) -> TaskNetwork:
    """Go on training on one table, held to where it began by `pull`."""
    recipe, task = _recipe(training, table), encoder.task.name
    plan, rows = recipe.plan([encoder.task], rooms=1), {task: gather({0: table.narrowed(encoder.task)})}
    own = Training(recipe, plan, SideBySide(recipe, {range(1): rows}, Gate(plan)))
    counted = replace(encoder, bins=replace(encoder.bins, count=len(table)), noise=0.0)
    objective = Objective(begin({task: SharedModel(counted, {EXPERT: state})}, rooms=1).public, own)
    iterate = Iterate(objective.vector())
    average, pulled, solver = iterate.z, Pulled(objective, iterate.z, pull), MeanFedAvg(server_step(recipe))
    for _ in range(recipe.rounds):
        iterate = solver.round(iterate, pulled)
        average = iterate.averaged(average)
    return objective.at(average).models[task].states[EXPERT]


def _recipe(training: TrainingSettings, table: Table) -> Recipe:
    """More rows bear more rounds before the network learns them by heart."""
    kept = {"network", "seed", *(("rounds", "step_size") if training.method == "alone" else ())}
    options = {"rounds": int(np.clip(len(table) / 6, 40, 400))} | training.model_dump(include=kept, exclude_none=True)
    return Recipe(TrainingSettings(method="alone").model_copy(update=options), None, {EXPERT: SHARING})
