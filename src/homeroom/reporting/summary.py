"""What a run is, in words that need no background."""

from collections.abc import Iterable
from dataclasses import dataclass

from homeroom.campus.schema import Task
from homeroom.campus.table import Note
from homeroom.runs.manifest import Manifest
from homeroom.runs.run import Run

_PURPOSES = {"anomaly": "spots odd readings", "classification": "predicts a class", "regression": "predicts a value"}
_MOST_ROOMS_NAMED = 4


@dataclass(frozen=True)
class TaskSummary:
    task: str
    purpose: str
    rooms: int  # that have a model
    rows: int
    learnt: str
    guarantee: str


@dataclass(frozen=True)
class Summary:
    tasks: list[TaskSummary]
    privacy: str
    notes: list[str]


def summarise(run: Run) -> Summary:
    manifest, tasks = run.manifest, []
    notes = [note for place in run.places for note in run.cell(*place).notes]
    for name, task in manifest.campus.tasks.items():
        cells = {room: run.cell(room, name) for room, other in run.places if other == name}
        models = {room: cell.model for room, cell in cells.items() if cell.model}
        rows = sum(cells[room].rows for room in models)
        tasks.append(
            TaskSummary(
                name, _PURPOSES[task.kind], len(models), rows, _learnt(manifest, task), guarantee(manifest, task)
            )
        )
        notes += _coarse_thresholds(
            name, {room: len(model.normal.rows) for room, model in models.items() if model.normal}, manifest
        )
    return Summary(tasks, _privacy(manifest), worded(notes))


def unit(task: Task) -> str:
    return "person" if task.person else "row"


def guarantee(manifest: Manifest, task: Task) -> str:
    if manifest.protection == "alone" or task.name not in (*manifest.together, *manifest.drowned):
        return "nothing left the rooms"
    if manifest.guarantee is None:
        return "none"
    return f"ε = {manifest.guarantee.epsilon:.3g} for each {unit(task)}"


def worded(notes: Iterable[Note]) -> list[str]:
    """One line for each thing to say, with the rooms that it concerns."""
    rooms: dict[tuple[str | None, str], dict[str, None]] = {}
    for note in notes:
        rooms.setdefault((note.task, note.text), {}).update({note.room: None} if note.room else {})
    lines = []
    for (task, text), named in rooms.items():
        more = len(named) - _MOST_ROOMS_NAMED
        where = ", ".join(list(named)[:_MOST_ROOMS_NAMED]) + (f" and {more} more" if more > 0 else "")
        subject = " in ".join(filter(None, (task, where)))
        lines.append(f"{subject}: {text}" if subject else text)
    return lines


def _learnt(manifest: Manifest, task: Task) -> str:
    if task.name in manifest.together:
        return "together"
    if task.name in manifest.drowned:
        return f"by each room alone: too few {'people' if task.person else 'rows'} to stand out from the noise"
    return "by each room alone"


def _coarse_thresholds(task: str, normal_rows: dict[str, int], manifest: Manifest) -> list[Note]:
    budget = manifest.settings.alerts.budget
    few = {room: rows for room, rows in normal_rows.items() if 1 / (rows + 1) > budget}
    if not few:
        return []
    text = f"too few rows for a false-alert budget of {100 * budget:g}%; expect up to {1 / (min(few.values()) + 1):.1%}"
    return [Note(room, task, text) for room in few]


def _privacy(manifest: Manifest) -> str:
    if manifest.protection == "alone":
        return "Nothing left any room, so no privacy was spent."
    if manifest.guarantee is None:
        return "This run has NO privacy guarantee. Treat all of it as you treat the data, and publish none of it."
    return (
        f"Only noisy sums left the rooms (differential privacy, ε = {manifest.guarantee.epsilon:.3g}, "
        f"δ = {manifest.guarantee.delta:g}). They would have been nearly the same without any one person or row, as "
        "listed for each task; a lower ε is stronger. The folder `shared` may be published. "
        "The folder `rooms` is as sensitive as the data."
    )
