"""Fitting a room's experts, and cross-fitting them for the blend and the threshold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from homeroom.campus.settings import Settings
from homeroom.campus.table import TIME, Table
from homeroom.models.task_model import TaskModel
from homeroom.scoring import blend, context, following, forest, mixtures, neighbours, network, thresholds
from homeroom.scoring.context import Context
from homeroom.scoring.expert import INCIDENT, Views, is_normal, latest, normal_rows, taken
from homeroom.scoring.folds import folds_of
from homeroom.scoring.history import before
from homeroom.scoring.room_model import Experts, RoomModel

FEWEST_ROWS = 8  # normal ones, for a threshold
MOST_ROWS = 20_000  # more would slow the room's experts and not improve them
_TREES, _FOLD_TREES = 80, 20
_FORETOLD = (0, 0.4, 0.7, 0.85), (1, 0.9, 0.7, 0.1)  # foresights, and the weight of views without context at each
_CLEAR = 200  # units, for each deviation of the noise on a class's count, that earn a network its whole weight


class Unfit(Exception):
    """The room's rows allow no model. The message says why."""


@dataclass(frozen=True)
class Sources:
    """What a room's experts start from, besides its own rows."""

    model: TaskModel | None
    trained: Literal["in the room", "together", "under noise"]  # the network, last
    pool: Table | None = None  # the other rooms' rows, under the pooled method
    retrain: Callable[[Table], TaskModel] | None = None  # makes `model` anew, where the room taught it its incidents
    remix: Callable[[Table], TaskModel] | None = None  # makes only its mixtures anew, where the room fitted those


def fit(table: Table, sources: Sources, settings: Settings) -> RoomModel:
    task, table = table.task, latest(table, MOST_ROWS)
    normal = is_normal(table)
    if task.kind == "anomaly" and normal.sum() < FEWEST_ROWS:
        raise Unfit(f"a threshold needs {FEWEST_ROWS} normal rows, and it has {normal.sum()}")
    if task.kind != "anomaly" and np.isnan(table.labels).all() and not _taught(sources.model):
        raise Unfit("none has a label, and no shared model knows any")
    experts = _fit_experts(table, None, sources, settings)
    names = list(_views(experts, table.take(np.arange(1)), None))
    if all(name.endswith(INCIDENT) for name in names):
        raise Unfit("none of the chosen experts can learn from its rows")
    if task.kind == "regression" and len(names) > 1 and len(table) >= FEWEST_ROWS:
        return RoomModel(experts, blend.for_values(_held_out(table, names, sources, settings)[0], table.labels))
    if task.kind != "anomaly":
        noisy = sources.model.bins if sources.model and sources.trained == "under noise" else None
        trust = {"network": min(1, noisy.count / noisy.class_noise / _CLEAR)} if noisy else {}
        if experts.trees:
            trust["forest"] = 0.4  # the shared one has learnt from the room's rows too
        return RoomModel(experts, blend.for_classes(names, trust))
    held, foreseen = _held_out(table, names, sources, settings, experts.context)
    if experts.network and sources.trained != "under noise" and not sources.retrain:
        held["network"] *= network.optimism(experts.network, table)
    # A row whose hour or kind of day only its own fold has is odder than any later one will be.
    if np.sum(normal & foreseen) >= max(normal.sum() / 2, FEWEST_ROWS):
        normal = normal & foreseen
    trust, usual = _trust(table, sources, experts), None if experts.neighbours else neighbours.fit(table)
    model, scores = _calibrated(experts, table, held, normal, trust)
    if experts.context and (incident := thresholds.unlabelled_incident(scores, table.frame[TIME], normal)).any():
        model, scores = _calibrated(experts, table, held, normal := normal & ~incident, trust)
    return replace(model, normal=thresholds.keep(scores[normal], table.frame[TIME].filter(normal)), usual=usual)


def _calibrated(
    experts: Experts, table: Table, held: Views, normal: np.ndarray, trust: dict[str, float]
) -> tuple[RoomModel, np.ndarray]:
    """The model whose blend suits the `normal` rows' `held` views, and all rows' scores by it."""
    blended = blend.for_anomalies(taken(held, normal), trust)
    if experts.context is None:
        return RoomModel(experts, blended), blended.score(blended.oddness(held), held)
    line = experts.context.timeline(table)
    odd = following.oddness(blended, line, held, line.timed[line.new])
    follows = following.fit(blended.score(odd, held)[normal])
    scores, _ = follows.scores(blended, line, odd, held)
    return RoomModel(experts, blended, lasting=True, following=follows), scores


def _taught(model: TaskModel | None) -> bool:
    if model is None or not (model.layers or model.trees):
        return False
    if model.task.kind == "anomaly":
        return model.knows_incidents > 0
    return bool(model.bins.classes.sum() > 3 * model.bins.class_noise if model.task.classes else model.bins.located[-1])


def _fit_experts(table: Table, held: Table | None, sources: Sources, settings: Settings) -> Experts:
    task, model, wanted = table.task, sources.model, set(settings.training.experts)
    own, anomaly = table.followed_by(sources.pool), task.kind == "anomaly"
    labelled = task.label and np.any(~is_normal(own) if anomaly else ~np.isnan(own.labels))
    timed = anomaly and task.numbers and table.frame[TIME].count() > 0
    trees, seen = _TREES if held is None else _FOLD_TREES, None if sources.retrain or sources.remix else held
    mixed = sources.remix(table) if sources.remix and held is not None else model
    if anomaly and sources.trained == "under noise" and "own" in wanted and model and not model.knows_incidents:
        wanted.discard("network")  # with no incidents to find, a noisy one adds nothing to the other experts
    tuning = table if model and model.task.label else normal_rows(table)  # only marks may label its rows
    return Experts(
        network=network.fit(model, tuning) if model and model.layers and "network" in wanted else None,
        mixtures=mixtures.fit(mixed, table, seen) if mixed and mixed.mixtures and "mixtures" in wanted else None,
        neighbours=neighbours.fit(own) if anomaly and "own" in wanted else None,
        forest=forest.fit(own, trees, settings.training.seed) if labelled and "own" in wanted else None,
        context=context.fit(table, settings.holidays) if timed and "context" in wanted else None,
        trees=forest.shared(model, out_of_bag=held is not None) if model and model.trees and _taught(model) else None,
    )


def _views(experts: Experts, table: Table, earlier: Table | None) -> Views:
    if experts.context is None:
        return experts.judge(table)
    line = experts.context.timeline(table, *before(earlier, table))
    return experts.judge_in_context(line, experts.context.examine(line), line.first)


def _held_out(
    table: Table, names: list[str], sources: Sources, settings: Settings, whole: Context | None = None
) -> tuple[Views, np.ndarray]:
    """Each row's views from experts fitted without it, and whether those had met its hour and kind of day.

    Where a fold's experts lack a view, it is the others' median. `whole` is the time context of all rows.
    """
    folds, views, foreseen = folds_of(table), dict[str, np.ndarray](), np.ones(len(table), bool)
    for fold in np.unique(folds):
        rest, held = table.take(np.flatnonzero(folds != fold)), table.take(np.flatnonzero(folds == fold))
        # A model that has seen a row's label is far too sure of it, which would put the threshold too low.
        own = replace(sources, model=sources.retrain(rest)) if sources.retrain else sources
        experts = _fit_experts(rest, held, own, settings)
        if experts.context and whole:
            foreseen[folds == fold] = experts.context.has_met(held)
            experts = replace(experts, context=experts.context.as_sure_as(whole))
        for name, view in _views(experts, held, rest).items():
            views.setdefault(name, np.full((len(table), *view.shape[1:]), np.nan))[folds == fold] = view
    filled = {name: np.where(np.isnan(view), np.nanmedian(view, axis=0), view) for name, view in views.items()}
    return {name: view for name, view in filled.items() if name in names}, foreseen


def _trust(table: Table, sources: Sources, experts: Experts) -> dict[str, float]:
    incidents = int(np.sum(~is_normal(table.followed_by(sources.pool))))
    trust = {f"forest{INCIDENT}": incidents / (incidents + 1)}
    if model := sources.model:
        # Noise blunts the denoiser, and on few rows it learns them by heart, which makes new rows look odd.
        enough = len(table) / 750 if sources.trained == "in the room" else model.bins.count / 2500
        trust["network"] = 0.05 if sources.trained == "under noise" else float(np.clip(enough, 0.2, 1))
        trust[f"network{INCIDENT}"] = trust[f"trees{INCIDENT}"] = model.knows_incidents
        trust[f"mixtures{INCIDENT}"] = max(model.knows_incidents, incidents / (incidents + 3))
    if not experts.context and (sources.trained != "together" or (model and model.noisy)):
        trust["mixtures-reading"] = 0.7  # it rests on narrow directions, which noise and few rows blur first
    if experts.context:
        # Where the recent past foretells a reading, judging it without that past mostly finds routine swings.
        weight = np.interp(experts.context.foresight, *_FORETOLD)
        for name in ("network", "mixtures", "mixtures-reading", "neighbours"):
            trust[name] = trust.get(name, 1.0) * float(weight)
    return trust
