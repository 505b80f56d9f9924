"""Fitting what stays in the rooms: the end of `train`, and all of `refresh`."""

from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path

from homeroom import experts
from homeroom.api.options import Given, settings_for
from homeroom.api.stages import Observer, each, unobserved
from homeroom.campus.loading import Campus, Source, load_campus
from homeroom.campus.settings import Settings
from homeroom.campus.table import Note, Table
from homeroom.episodes import kept
from homeroom.episodes.marks import marked
from homeroom.federation.public import SharedModel
from homeroom.runs.run import Cell, Run
from homeroom.scoring import fitting, replay
from homeroom.scoring.faults import faults
from homeroom.scoring.fitting import Unfit
from homeroom.scoring.judges import Room, latest
from homeroom.scoring.panel import Panel
from homeroom.scoring.room_model import RoomModel
from homeroom.storage import changing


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
    with changing(run=run.folder):
        run.reopen()
        chosen = settings_for(run.manifest.settings, campus, settings)
        refit(run, load_campus(campus, chosen, known=run.manifest.campus), observe)
    return run


def refit(run: Run, loaded: Campus, observe: Observer) -> None:
    """The caller holds the run's lock, and did so when it read the campus."""
    before = run.manifest
    rooms = {
        room: tuple(sorted({*before.campus.rooms.get(room, ()), *loaded.schema.rooms.get(room, ())}))
        for room in sorted({*before.campus.rooms, *loaded.schema.rooms})
    }
    schema = loaded.schema.model_copy(
        update={"rooms": rooms, "dialects": before.campus.dialects | loaded.schema.dialects}
    )
    run.manifest = before.model_copy(update={"settings": loaded.settings, "campus": schema})
    fit_rooms(run, loaded, loaded.notes, observe)
    run.manifest.write(run.folder)


def fit_rooms(run: Run, campus: Campus, notes: Sequence[Note], observe: Observer) -> None:
    shared = run.shared.models  # read before the threads start
    pools = experts.recipe_for(run.manifest.settings.training, None).method.pools
    emptied = {
        (room, task): note.text
        for note in campus.withheld
        for room, task in run.places
        if (room, task) == (note.room, note.task)
    }
    run.save_consent({*campus.tables, *(room for room, _ in emptied)}, campus.consent)
    for place, why in emptied.items():
        run.drop(*place, why)

    homeless = [note for note in campus.withheld if (note.room, note.task) not in emptied]
    places = [(room, task) for room, tasks in campus.schema.rooms.items() for task in tasks]

    def fit(place: tuple[str, str]) -> None:
        room, task = place
        table = campus.tables[room][task]
        table = marked(table, campus.folder / room) if campus.folder else table
        own = [note for note in notes if note.room in (room, None) and note.task in (task, None)]
        own += homeless * (place == places[0])  # they have no cell of their own, and the summary must have them
        others = [tables[task] for other, tables in campus.tables.items() if pools and other != room and task in tables]
        try:
            model = fit_room(table, run.manifest.settings, shared.get(task), others)
        except Unfit as why:
            model = None
            own.append(Note(room, task, f"no model from these {len(table)} rows: {why}"))
        own += _remarks(room, table, shared.get(task), model)
        run.save_cell(room, task, Cell(model, len(table), tuple(own)))
        kept.learn(run, room, table, run.manifest.settings)
        if model and model.memory:
            run.save_history(room, replay.for_new_model(model, run.history(room, table), table))

    each("Fitting each room", fit, places, observe)


def fit_room(table: Table, settings: Settings, shared: SharedModel | None, others: Sequence[Table] = ()) -> RoomModel:
    room = Room(latest(table, fitting.MOST_ROWS), settings, reduce(Table.followed_by, others) if others else None)
    return fitting.fit(room, experts.candidates(room, shared))


def _remarks(room: str, table: Table, shared: SharedModel | None, model: RoomModel | None) -> Iterator[Note]:
    task, most = table.task.name, fitting.MOST_ROWS
    if len(table) > most:
        yield Note(room, task, f"the room's own experts learn from the latest {most:,} of its {len(table):,} rows")
    if shared is None:
        return
    encoder = shared.encoder
    if lost := [n.name for n, found in zip(encoder.task.numbers, encoder.encoding.located, strict=True) if not found]:
        yield Note(
            None,
            task,
            "the noise hid where these columns lie, so only the rooms' own experts use them; "
            f"declare their ranges to share them: {', '.join(lost)}",
        )
    judge = Panel({}, model.panel.shared).judge if model and model.panel.shared else None
    yield from (Note(room, task, text) for text in faults(encoder, table, judge))
