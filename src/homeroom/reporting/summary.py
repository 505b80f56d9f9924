"""What a run is, in words that need no background."""

from collections.abc import Iterable
from dataclasses import dataclass

from homeroom.campus.schema import Task
from homeroom.campus.settings import AlertSettings
from homeroom.campus.table import Note
from homeroom.runs.manifest import Manifest
from homeroom.runs.run import Cell, Run
from homeroom.scoring.thresholds import NormalScores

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
    for name, task in manifest.campus.tasks.items():
        rows = [cell.rows for cell in _cells(run, name).values() if cell.model]
        tasks.append(
            TaskSummary(
                name, _PURPOSES[task.kind], len(rows), sum(rows), _learnt(manifest, task), guarantee(manifest, task)
            )
        )
    return Summary(tasks, _privacy(manifest), worded(notes_of(run)))


def notes_of(run: Run) -> list[Note]:
    notes = [note for place in run.places for note in run.cell(*place).notes]
    for task in run.manifest.campus.tasks:
        models = {room: cell.model for room, cell in _cells(run, task).items() if cell.model}
        normal = {room: model.normal for room, model in models.items() if model.normal}
        notes += _coarse_thresholds(task, normal, run.manifest.settings.alerts)
    return notes


def unit(task: Task) -> str:
    return "person" if task.person else "row"


def stayed(manifest: Manifest, task: Task) -> bool:
    """Whether nothing about this task left any room."""
    return manifest.protection == "alone" or task.name not in (*manifest.together, *manifest.drowned)


def guarantee(manifest: Manifest, task: Task) -> str:
    if stayed(manifest, task):
        return "nothing left the rooms"
    if manifest.guarantee is None:
        return "none"
    return f"ε = {manifest.guarantee.epsilon:.3g} for each {unit(task)}"


def grouped(notes: Iterable[Note]) -> dict[tuple[str | None, str], list[str]]:
    """The rooms that each task's each note concerns."""
    rooms: dict[tuple[str | None, str], dict[str, None]] = {}
    for note in notes:
        rooms.setdefault((note.task, note.text), {}).update({note.room: None} if note.room else {})
    return {said: list(named) for said, named in rooms.items()}


def worded(notes: Iterable[Note]) -> list[str]:
    """One line for each thing to say, with the rooms that it concerns."""
    lines = []
    for (task, text), named in grouped(notes).items():
        more = len(named) - _MOST_ROOMS_NAMED
        where = ", ".join(named[:_MOST_ROOMS_NAMED]) + (f" and {more} more" if more > 0 else "")
        subject = " in ".join(filter(None, (task, where)))
        lines.append(f"{subject}: {text}" if subject else text)
    return lines


def _cells(run: Run, task: str) -> dict[str, Cell]:
    return {room: run.cell(room, task) for room, other in run.places if other == task}


def _learnt(manifest: Manifest, task: Task) -> str:
    if task.name in manifest.together:
        return "together"
    if task.name in manifest.drowned:
        return f"by each room alone: too few {'people' if task.person else 'rows'} to stand out from the noise"
    return "by each room alone"


def _coarse_thresholds(task: str, normal: dict[str, NormalScores], alerts: AlertSettings) -> list[Note]:
    few = {room: rate for room, scores in normal.items() if (rate := scores.shortfall(alerts))}
    if not few:
        return []
    text = f"too few rows for a false-alert budget of {100 * alerts.budget:g}%; expect up to {max(few.values()):.1%}"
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
