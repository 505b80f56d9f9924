"""Ridding a run of rows that have left its campus."""

import shutil
from contextlib import suppress
from pathlib import Path

from homeroom.api import rooms
from homeroom.api.options import settings_for
from homeroom.api.stages import Observer
from homeroom.campus.layout import NoRooms, find_files
from homeroom.campus.loading import Campus, load_campus, parts_by_task
from homeroom.campus.people import People
from homeroom.campus.schema import Schema, Task
from homeroom.campus.settings import TrainingSettings
from homeroom.cores import one_blas_thread
from homeroom.episodes.marks import marked_tables
from homeroom.experts import recipe_for
from homeroom.federation.in_memory import InMemory
from homeroom.runs import manifest as manifests
from homeroom.runs.run import Run, Shared
from homeroom.storage import writing
from homeroom.workers import Workers


def refit(
    run: Run, campus: Path, doubtful: list[tuple[str, str]], people: People, observe: Observer, workers: Workers
) -> None:
    """A model stands only if every row that it has had is still there.

    A `doubtful` one that no rows are left to replace is dropped.
    """
    _without_names(run, people, doubtful)
    settings = settings_for(run.manifest.settings, campus, None)
    loaded = load_campus(campus, settings, known=run.manifest.campus) if places_of(campus, run) else None
    note = "its model was dropped when rows were erased; `homeroom refresh` fits a new one once it has rows"
    for room, task in set(doubtful).intersection(run.places):
        if loaded is None or task not in loaded.tables.get(room, {}):
            run.drop(room, task, note)
    if run.manifest.protection == "none":
        run.save_shared(_learnt_again(run.manifest.settings.training, loaded, observe) if loaded else Shared({}, ()))
        run.manifest = run.manifest.model_copy(update={"together": tuple(run.shared.models)})
    if loaded:
        rooms.refit(run, loaded, observe, workers)
    else:
        run.manifest.write(run.folder)


def _without_names(run: Run, people: People, doubtful: list[tuple[str, str]]) -> None:
    """Take out of the run what was drafted from their files and never published: a task, or a room's own columns."""
    manifest, schema = run.manifest, run.manifest.campus
    published = (*manifest.together, *manifest.below_noise_floor) if manifest.protection == "private" else ()

    def names_them(task: Task) -> bool:
        return any(map(people.mentioned, (task.name, *task.feature_names)))

    tasks = {name: task for name, task in schema.tasks.items() if name in published or not names_them(task)}
    gone = {
        (room, name)
        for room, name in run.places
        if name not in tasks or (people and (room, name) in doubtful and name in schema.own.get(room, {}))
    }
    if gone:
        left = {room: tuple(name for name in names if (room, name) not in gone) for room, names in schema.rooms.items()}
        own = {
            room: {n: task for n, task in wider.items() if (room, n) not in gone} for room, wider in schema.own.items()
        }
        dialects = {name: facts for name, facts in schema.dialects.items() if name in tasks}
        kept = tuple(name for name in manifest.kept if name in tasks)
        campus = Schema(tasks=tasks, rooms=left, own=own, dialects=dialects)
        for place in gone:
            run.remove(*place)
        run.manifest = manifest.model_copy(update={"campus": campus, "kept": kept})
        run.manifest.write(run.folder)


def places_of(campus: Path, run: Run) -> dict[tuple[str, str], list[Path]]:
    """The files that training reads, by room and task."""
    with suppress(NoRooms):
        parts = parts_by_task(find_files(campus)[0], list(run.manifest.campus.tasks))
        return {(room, task): files for task, own in parts.items() for room, files in own.items()}
    return {}


def _learnt_again(training: TrainingSettings, campus: Campus, observe: Observer) -> Shared:
    """Without a guarantee the shared models may hold rows by heart. Training them anew costs no privacy."""
    recipe, shared = recipe_for(training, None), Shared({}, ())
    steps = len(recipe.schedule(campus.schema.tasks.values()))
    with one_blas_thread():
        for progress in InMemory(recipe).steps(marked_tables(campus.public_tables, campus.tables, campus.folder)):
            shared = Shared(progress.models, progress.history)
            observe("Learning together", progress.done, steps)
    return shared


def exposed_parts(unfinished: Path) -> list[Path]:
    """What an unfinished run holds of rows. A private checkpoint holds only releases, which were paid for."""
    if not unfinished.is_dir():
        return []
    private = manifests.read_manifest(unfinished).protection == "private"
    kept = (manifests.FILE_NAME, "checkpoint.safetensors", "shared") if private else (manifests.FILE_NAME,)
    return [part for part in sorted(unfinished.iterdir()) if part.name not in kept]


def remove(path: Path) -> None:
    with writing(path):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.resolve().unlink(missing_ok=True)
            path.unlink(missing_ok=True)  # if it was a link
