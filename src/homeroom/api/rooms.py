"""Fitting what stays in the rooms: the end of `train`, and all of `refresh`."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from pathlib import Path

import numpy as np

from homeroom.api.marks import marked
from homeroom.api.options import Given, settings_for
from homeroom.api.stages import Observer, each, unobserved
from homeroom.campus.loading import Campus, Source, load_campus
from homeroom.campus.schema import Schema
from homeroom.campus.table import Note, Table
from homeroom.federation import local
from homeroom.federation.recipe import Recipe
from homeroom.models.task_model import TaskModel
from homeroom.runs.run import Cell, Run
from homeroom.scoring import room_model
from homeroom.scoring.expert import is_normal, latest, normal_rows
from homeroom.scoring.faults import faults
from homeroom.scoring.history import remembered
from homeroom.scoring.room_model import Sources, Unfit

_ENOUGH_TO_RETRAIN = 400  # rows
_BREADTH = 15  # shared rows count for more, since they come from many people and show what one room has yet to see


def refresh(
    run: Run | str | Path,
    campus: Source,
    *,
    settings: Given = None,
    observe: Observer = unobserved,
) -> Run:
    """Refit each room's own part from its present rows, and take in new rooms and tasks. This spends no privacy.

    Rooms and tasks that `campus` lacks keep their models.
    """
    run = run if isinstance(run, Run) else Run(run)
    before = run.manifest
    loaded = load_campus(campus, settings_for(before.settings, campus, settings), known=before.campus)
    rooms = {
        room: tuple(sorted({*before.campus.rooms.get(room, ()), *loaded.schema.rooms.get(room, ())}))
        for room in sorted({*before.campus.rooms, *loaded.schema.rooms})
    }
    after = before.model_copy(
        update={"settings": loaded.settings, "campus": Schema(tasks=loaded.schema.tasks, rooms=rooms)}
    )
    run.manifest = after
    fit_rooms(run, loaded, loaded.notes, observe)
    after.write(run.folder)
    return run


def fit_rooms(run: Run, campus: Campus, notes: Sequence[Note], observe: Observer) -> None:
    shared = run.shared.models  # read before the threads start
    emptied = {
        (room, task): note.text
        for note in campus.withheld
        for room, task in run.places
        if (room, task) == (note.room, note.task)
    }
    run.save_consent({*campus.tables, *(room for room, _ in emptied)}, campus.without_consent)
    for place, why in emptied.items():
        run.drop(*place, why)

    def fit(place: tuple[str, str]) -> None:
        room, task = place
        table = campus.tables[room][task]
        table = marked(table, campus.folder / room) if campus.folder else table
        own = [note for note in notes if note.room in (room, None) and note.task in (task, None)]
        own += _remarks(room, table, shared.get(task))
        try:
            model = room_model.fit(table, _sources(run, campus, room, table), run.manifest.settings)
        except Unfit as why:
            model = None
            own.append(Note(room, task, f"no model from these {len(table)} rows: {why}"))
        run.save_cell(room, task, Cell(model, len(table), tuple(own)))
        if model and model.experts.context:
            run.save_history(room, remembered(run.history(room, table), table))

    each(
        "Fitting each room",
        fit,
        [(room, task) for room, tasks in campus.schema.rooms.items() for task in tasks],
        observe,
    )


def _remarks(room: str, table: Table, shared: TaskModel | None) -> Iterator[Note]:
    task, most = table.task.name, room_model.MOST_ROWS
    if len(table) > most:
        yield Note(room, task, f"the room's own experts learn from the latest {most:,} of its {len(table):,} rows")
    if shared is None:
        return
    if _outweighs(table, shared):
        yield Note(room, task, "its own rows outweigh the noisy shared model, so the room learnt this task alone")
    if lost := [n.name for n, found in zip(shared.task.numbers, shared.encoding.located, strict=True) if not found]:
        yield Note(
            None,
            task,
            "the noise hid where these columns lie, so only the rooms' own experts use them; "
            f"declare their ranges to share them: {', '.join(lost)}",
        )
    yield from (Note(room, task, text) for text in faults(shared, table))


def _sources(run: Run, campus: Campus, room: str, table: Table) -> Sources:
    manifest, name = run.manifest, table.task.name
    training, model, rows = manifest.settings.training, run.shared.models.get(name), latest(table, room_model.MOST_ROWS)
    rows = normal_rows(rows) if model and not model.task.label else rows  # it cannot tell marked incidents apart
    if not Recipe(training, None).shares(table.task):
        model = None
    elif model is None or _outweighs(table, model):
        trunks = [other.layers.trunk for other in run.shared.models.values() if other.layers]
        is_new = trunks and model is None and name not in manifest.drowned
        train = partial(local.alone, training, trunk=trunks[0] if is_new else None)
        return Sources(train(rows), "in the room", retrain=None if is_normal(rows).all() else train)
    elif model.layers and training.method in ("ditto", "tmc"):
        model = local.personal(training, model, rows, Recipe(training, None).pull)
    elif model.layers and model.noisy:
        if not _can_retrain(table, model):
            return Sources(model, "under noise")
        return Sources(local.personal(training, model, rows, pull=0.0), "in the room")
    others = [tables[name] for other, tables in campus.tables.items() if other != room and name in tables]
    return Sources(
        model, "together", reduce(Table.followed_by, others) if others and training.method == "pooled" else None
    )


def _can_retrain(table: Table, shared: TaskModel) -> bool:
    """Whether the room has the rows to train the noise out of a shared denoiser, and no labels to learn by heart."""
    return table.task.kind == "anomaly" and not shared.task.label and len(table) >= _ENOUGH_TO_RETRAIN


def _outweighs(table: Table, shared: TaskModel) -> bool:
    """Whether the room's own rows tell it more than the noisy shared models can."""
    worth = shared.whole.evidence[0] if shared.whole and shared.noisy else np.inf
    return _can_retrain(table, shared) and len(table) > _BREADTH * worth
