"""Fitting a room's judges, and cross-fitting them for the trust, the blend and the threshold."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from homeroom.campus.table import GROUP, TIME
from homeroom.scoring import blend, similar, thresholds, trust
from homeroom.scoring.folds import folds_of
from homeroom.scoring.judges import INCIDENT, Room, Views, is_normal, is_of_incidents, taken
from homeroom.scoring.memory import Calibration, Memory
from homeroom.scoring.panel import SHARED, Panel, mixed
from homeroom.scoring.room_model import RoomModel
from homeroom.scoring.trust import Gain

FEWEST_ROWS = 8  # normal ones, for a threshold
MOST_ROWS = 20_000  # more would slow the room's experts and not improve them

Fit = Callable[[Room], Any]


class Unfit(Exception):
    """The room's rows allow no model. The message says why."""


class Candidates(NamedTuple):
    """By expert. Each gives a judge, or None."""

    own: Mapping[str, Fit]
    shared: Mapping[str, Fit]
    last_resorts: Mapping[str, Fit]
    clearance: float = np.inf  # how many times the units that sharing needs the task has


class _HeldOut(NamedTuple):
    views: Views  # of each row, unmixed, by judges that were fitted without it
    foreseen: np.ndarray  # (rows,) whether those had met its hour and kind of day
    planted: Views  # of rows with planted faults, where there is a trust to choose


def fit(room: Room, candidates: Candidates) -> RoomModel:
    table, anomaly = room.table, room.table.task.kind == "anomaly"
    if anomaly and (count := is_normal(table).sum()) < FEWEST_ROWS:
        raise Unfit(f"a threshold needs {FEWEST_ROWS} normal rows, and it has {count}")
    folds, groups = folds_of(table)
    room = replace(room, folds=folds)
    own, shared = _fitted(candidates.own, room), _fitted(candidates.shared, room)
    memories = {name: own.pop(name) for name in list(own) if isinstance(own[name], Memory)}
    if not _say_enough(names := list(Panel(own, shared).unmixed(table.take(slice(1))))):
        own |= _fitted(candidates.last_resorts, room)
        names = list(Panel(own, shared).unmixed(table.take(slice(1))))
    if not (memories or _say_enough(names)):
        unlabelled = not anomaly and np.isnan(table.labels).all()
        raise Unfit(
            "none has a label, and no shared model knows any"
            if unlabelled
            else "none of the chosen experts can learn from its rows"
        )
    fits = {**candidates.own, **candidates.last_resorts}
    again = Candidates({name: fits[name] for name in own}, {name: candidates.shared[name] for name in shared}, {})
    panel = Panel(own, shared, trust.prior(candidates.clearance) if own and shared else float(bool(shared)))
    if anomaly:
        return _for_anomalies(room, again, panel, names, memories)
    return _for_labels(room, again, panel, names, groups)


def _fitted(fits: Mapping[str, Fit], room: Room) -> dict[str, Any]:
    return {name: judge for name, fit in fits.items() if (judge := fit(room)) is not None}


def _say_enough(views: list[str]) -> bool:
    return not all(name.endswith(INCIDENT) for name in views)


def _for_labels(room: Room, candidates: Candidates, panel: Panel, names: list[str], groups: int) -> RoomModel:
    table, weights = room.table, {name: panel.weights.get(name, 1.0) for name in names}
    values = table.task.kind == "regression" and len(names) > 1
    if np.sum(~np.isnan(table.labels)) < FEWEST_ROWS or not (values or (panel.own and panel.shared)):
        return RoomModel(panel, blend.for_labels(weights, panel.trust))
    held = _held_out(room, candidates, names, None)
    weights = blend.least_squares(held.views, table.labels) if values else weights

    def said(weight: float) -> np.ndarray:
        return blend.for_labels(weights, weight).sum(mixed(held.views, weight))

    if not (panel.own and panel.shared):
        return RoomModel(panel, blend.for_labels(weights, panel.trust))
    weight = trust.chosen(lambda weight: trust.squared_error(said(weight), table), panel.trust, groups)
    if not np.isin(range(len(table.task.classes)), table.labels).all():
        weight = max(weight, panel.trust)  # its rows cannot show what it gains on a class that they lack
    gain = Gain(trust.figure(said(0), table), trust.figure(said(weight), table))
    return RoomModel(replace(panel, trust=weight), blend.for_labels(weights, weight), gain)


def _for_anomalies(
    room: Room, candidates: Candidates, panel: Panel, names: list[str], memories: dict[str, Memory]
) -> RoomModel:
    table, normal, memory, gain = room.table, is_normal(room.table), next(iter(memories.values()), None), None
    held = _held_out(room, candidates, names, memory)
    # A row whose hour or kind of day only its own fold has is odder than any later one will be.
    if np.sum(normal & held.foreseen) >= max(0.8 * normal.sum(), FEWEST_ROWS):
        normal = normal & held.foreseen

    def recall(weight: float) -> float:
        usual, faulty = mixed({name: held.views[name][normal] for name in held.planted}, weight), held.planted
        blended = blend.for_anomalies(usual, blend.trusted(list(faulty), panel.weights, weight))
        return trust.recall(*(blended.score(blended.oddness(one), one) for one in (usual, mixed(faulty, weight))))

    if held.planted:
        faults = len(next(iter(held.planted.values())))  # each is drawn independently
        panel = replace(panel, trust=trust.chosen(lambda weight: -recall(weight), panel.trust, faults))
        gain = Gain(recall(0), recall(panel.trust))
    views, weights = mixed(held.views, panel.trust), blend.trusted(names, panel.weights, panel.trust)
    if memory:
        found = memory.calibrated(table, views, normal, weights)
    else:
        blended = blend.for_anomalies(taken(views, normal), weights)
        found = Calibration(blended, blended.score(blended.oddness(views), views), normal)
    groups = table.frame[GROUP].fill_null(-1).to_numpy()[found.normal]
    offsets = thresholds.group_offsets(found.scores[found.normal], groups, len(table.task.groups), room.settings.alerts)
    model = RoomModel(
        panel, found.blend, gain, None, similar.fit(table), dict.fromkeys(memories, found.memory), offsets
    )
    scores = (found.scores - model.offsets(table))[found.normal]
    return replace(model, normal=thresholds.keep(scores, table.frame[TIME].filter(found.normal)))


def _held_out(room: Room, candidates: Candidates, names: list[str], memory: Memory | None) -> _HeldOut:
    """Where a fold's judges lack a view, it is the others' median."""
    table, folds = room.table, room.folds
    assert folds is not None
    viewing, foreseen = memory.held_out(table, folds) if memory else (None, np.ones(len(table), bool))
    views, planted = dict[str, np.ndarray](), list[Views]()
    for fold in np.unique(folds):
        rest, held = table.take(np.flatnonzero(folds != fold)), table.take(rows := np.flatnonzero(folds == fold))
        part = Room(rest, room.settings, room.others, held, (room, fold))
        panel = Panel(_fitted(candidates.own, part), _fitted(candidates.shared, part))
        for name, view in (viewing(panel.unmixed, rows) if viewing else panel.unmixed(held)).items():
            views.setdefault(name, np.full((len(table), *view.shape[1:]), np.nan))[rows] = view
        if table.task.kind == "anomaly" and panel.own and panel.shared and len(faulty := trust.planted(held, rest)):
            planted.append(panel.unmixed(faulty))
    for name in [name for name, view in views.items() if np.isnan(view).any()]:
        views[name] = np.where(np.isnan(views[name]), np.nanmedian(views[name], axis=0), views[name])
    odd = [name for name in names if planted and not is_of_incidents(name) and all(name in one for one in planted)]
    odd = odd if any(not name.startswith(SHARED) for name in odd) else []
    return _HeldOut(views, foreseen, {name: np.concatenate([one[name] for one in planted]) for name in odd})
