"""What a room's experts start from: the shared model as it is, trained further in the room, or the room's own."""

from functools import partial, reduce

import numpy as np

from homeroom.campus.loading import Campus
from homeroom.campus.settings import Settings, TrainingSettings
from homeroom.campus.table import TIME, Table
from homeroom.federation import local
from homeroom.federation.recipe import Recipe
from homeroom.models.features import dimensions
from homeroom.models.task_model import TaskModel
from homeroom.runs.run import Run
from homeroom.scoring import context
from homeroom.scoring.expert import is_normal, latest, normal_rows
from homeroom.scoring.fitting import MOST_ROWS, Sources

_ENOUGH_TO_RETRAIN, _ENOUGH_WITH_TIMES = 400, 150  # rows; a device's readings gain more from the denoiser
_BREADTH = 15  # shared rows count for more, since they come from many people and show what one room has yet to see
_ROWS_A_DIMENSION = 1.2  # a shared Gaussian that is worth fewer is only a start, for a small room
# Shared scales mislead unless there are so many units for each deviation of the noise on a count. A larger room, which
# can measure its columns better by itself, asks for more.
_CLEAR_BINS, _CLEAR_BINS_A_ROW = (30, 150), 0.4
_FORETOLD = 0.8
_HIDDEN_BY_NOISE = 0.15


def settings_of(settings: Settings, table: Table) -> Settings:
    """Without the denoiser where the recent past foretells the readings. There it would mostly find slow drift."""
    task, experts = table.task, settings.training.experts
    timed = task.kind == "anomaly" and not task.label and task.numbers and table.frame[TIME].count() > 100
    if not (timed and {"network", "context", "own"} <= set(experts)):
        return settings
    if context.fit(latest(table, MOST_ROWS), settings.holidays).foresight < _FORETOLD:
        return settings
    training = settings.training.model_copy(update={"experts": tuple(name for name in experts if name != "network")})
    return settings.model_copy(update={"training": training})


def sources_of(run: Run, training: TrainingSettings, campus: Campus, room: str, table: Table) -> Sources:
    name, recipe = table.task.name, Recipe(training, None)
    model, rows = run.shared.models.get(name), latest(table, MOST_ROWS)
    rows = normal_rows(rows) if model and not model.task.label else rows  # it cannot tell marked incidents apart
    others = [tables[name] for other, tables in campus.tables.items() if other != room and name in tables]
    pool = reduce(Table.followed_by, others) if others and training.method == "pooled" else None
    if not recipe.shares(table.task):
        return Sources(None, "together", pool)
    if model is None or outweighs(table, model):
        return _alone(run, training, rows) if local.learns(training, table) else Sources(None, "in the room")
    if model.layers is None or "network" not in training.experts:
        return Sources(model, "together", pool)
    if training.method in ("ditto", "tmc"):
        return Sources(local.personal(training, model, rows, recipe.pull), "together")
    if model.noisy and _can_retrain(table, model):
        return Sources(local.personal(training, model, rows, pull=0.0), "in the room")
    return Sources(model, "under noise" if model.noisy else "together", pool)


def outweighs(table: Table, shared: TaskModel) -> bool:
    """Whether the room's own rows tell it more than the noisy shared models can."""
    if shared.noisy and shared.task.has_incidents:
        return shared.knows_incidents < _HIDDEN_BY_NOISE and not is_normal(table).all()
    if not (shared.whole and shared.noisy):
        return False
    worth, bins = shared.whole.evidence[0], shared.bins
    faint = worth < _ROWS_A_DIMENSION * dimensions(shared.task)
    if bins.count < np.clip(_CLEAR_BINS_A_ROW * len(table), *_CLEAR_BINS) * bins.class_noise:
        return True
    if _can_retrain(table, shared):
        return faint or len(table) > _BREADTH * worth
    return faint and np.sum(~bins.located) > len(bins.located) / 10


def _alone(run: Run, training: TrainingSettings, rows: Table) -> Sources:
    """A task that the run has never met is put on the shared trunk."""
    trunks = [other.layers.trunk for other in run.shared.models.values() if other.layers]
    is_new = trunks and rows.task.name not in (*run.shared.models, *run.manifest.drowned, *run.manifest.kept)
    train = partial(local.alone, training, trunk=trunks[0] if is_new else None)
    model = train(rows)
    if not is_normal(rows).all():
        return Sources(model, "in the room", retrain=train)
    # On few rows, mixtures fit their own so closely that every new row would raise an alert.
    remix = partial(local.alone, training.model_copy(update={"experts": ("mixtures",)}))
    return Sources(model, "in the room", remix=remix if model.mixtures else None)


def _can_retrain(table: Table, shared: TaskModel) -> bool:
    """Whether the room has the rows to train the noise out of a shared denoiser, and no labels to learn by heart."""
    enough = _ENOUGH_WITH_TIMES if table.task.time else _ENOUGH_TO_RETRAIN
    return table.task.kind == "anomaly" and not shared.task.label and len(table) >= enough
