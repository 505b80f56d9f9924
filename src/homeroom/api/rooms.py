"""Fitting what stays in the rooms: the end of `train`, and all of `refresh`."""

import hashlib
from collections import defaultdict
from collections.abc import Container, Sequence
from contextlib import AbstractContextManager, suppress
from importlib.metadata import version
from pathlib import Path

from homeroom import experts, extensions
from homeroom.api import cells
from homeroom.api.options import Given, settings_for
from homeroom.api.stages import Observer, each, unobserved
from homeroom.campus.loading import Campus, Source, load_campus, size_of
from homeroom.campus.table import Note
from homeroom.episodes.marks import marked
from homeroom.errors import HomeroomError
from homeroom.runs.histories import Packed
from homeroom.runs.run import Cell, Run
from homeroom.storage import changing
from homeroom.workers import Workers, hired

_BYTES_A_JOB = 400_000  # of readings that take as long to fit as one more small room does


def refresh(
    run: Run | str | Path,
    campus: Source,
    *,
    settings: Given = None,
    full: bool = False,
    observe: Observer = unobserved,
) -> Run:
    """Bring each room's own part up to its present rows, and take in new rooms and tasks. This spends no privacy.

    Unless `full`, a model stands where only a few rows were added, and they are as it expects. Rooms and tasks that
    `campus` lacks keep their models.
    """
    run = run if isinstance(run, Run) else Run(run)
    with changing(run=run.folder), workers_for(campus) as workers:
        run.reopen()
        chosen = settings_for(run.manifest.settings, campus, settings)
        loaded = load_campus(campus, chosen, known=run.manifest.campus)
        refit(run, loaded, observe, workers, full=full)
    return run


def workers_for(campus: Source) -> AbstractContextManager[Workers]:
    """They start while the campus is read."""
    count, size = size_of(campus)
    return hired(count + size / _BYTES_A_JOB, cells.__name__)


def refit(run: Run, loaded: Campus, observe: Observer, workers: Workers, *, full: bool = False) -> None:
    """The caller holds the run's lock, and did so when it read the campus."""
    before, standing = run.manifest, set(() if full else run.places)
    rooms = {
        room: tuple(sorted({*before.campus.rooms.get(room, ()), *loaded.schema.rooms.get(room, ())}))
        for room in sorted({*before.campus.rooms, *loaded.schema.rooms})
    }
    schema = loaded.schema.model_copy(
        update={"rooms": rooms, "dialects": before.campus.dialects | loaded.schema.dialects}
    )
    run.manifest = before.model_copy(update={"settings": loaded.settings, "campus": schema})
    fit_rooms(run, loaded, loaded.notes, observe, workers, standing)
    run.manifest.write(run.folder)


def fit_rooms(
    run: Run,
    campus: Campus,
    notes: Sequence[Note],
    observe: Observer,
    workers: Workers | None = None,
    standing: Container[tuple[str, str]] = (),
) -> None:
    """The models of the `standing` rooms and tasks are fitted again only if their rows call for it."""
    settings, shared = run.manifest.settings, run.shared.models  # read before the threads start
    pools = experts.recipe_for(settings.training, None).method.pools
    known = set(run.places)
    emptied = {(note.room, note.task): note.text for note in campus.withheld if (note.room, note.task) in known}
    run.save_consent({*campus.tables, *(room for room, _ in emptied if room)}, campus.consent)
    for place in known.intersection(emptied):
        run.drop(*place, emptied[place])

    homeless = tuple(note for note in campus.withheld if (note.room, note.task) not in emptied)
    places = [(room, task) for room, tasks in campus.schema.rooms.items() for task in tasks]
    told = defaultdict[str | None, list[Note]](list)
    for note in notes:
        told[note.room].append(note)
    circumstances = hashlib.sha256(
        (version("homeroom") + settings.model_dump_json(exclude={"privacy"})).encode() + run.shared_digest()
    ).digest()
    crew = workers if workers and not (pools or extensions.are_loaded()) else Workers()

    def fit(place: tuple[str, str]) -> None:
        room, task = place
        table = campus.tables[room][task]
        table = marked(table, campus.folder / room) if campus.folder else table
        own = tuple(note for note in (*told.get(None, ()), *told.get(room, ())) if note.task in (task, None))
        own += homeless * (place == places[0])  # they have no cell of their own, and the summary must have them
        others = (
            [tables[task] for other, tables in campus.tables.items() if other != room and task in tables]
            if pools
            else []
        )
        before = _readable(run, room, task) if place in standing and not pools else None
        history = Packed.at(run.history_path(room, task))
        done = crew.run(
            cells.work, cells.Job(room, table, settings, shared.get(task), others, own, circumstances, before, history)
        )
        # The cell says which rows the others have taken in, so it comes last.
        run.save_memories(room, task, done.memories)
        if done.history is not None:
            run.save_packed_history(room, task, done.history)
        if done.cell:
            run.save_cell(room, task, done.cell)

    each("Fitting each room", fit, places, observe, crew.threads)


def _readable(run: Run, room: str, task: str) -> Cell | None:
    with suppress(HomeroomError):
        return run.read_cell(room, task)
    return None
