"""What a run is, in words that need no background."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from homeroom.campus.quantities import limits_in_words
from homeroom.campus.schema import FILE, Schema, Task
from homeroom.campus.settings import AlertSettings
from homeroom.campus.table import Note
from homeroom.privacy.accounting import guessing_odds
from homeroom.runs.manifest import Manifest
from homeroom.runs.run import Cell, Run
from homeroom.scoring.thresholds import NormalScores

_PURPOSES = {"anomaly": "spots odd readings", "classification": "predicts a class", "regression": "predicts a value"}
_SENT = {
    "nothing": "nothing",
    "histograms": "noisy counts only",
    "noisy": "noisy sums",
    "exact": "exact sums",
    "rows": "every row",
}
_FIGURES = {
    "anomaly": "share of planted faults found",
    "classification": "mean recall of the classes",
    "regression": "R²",
}
_READ = {
    False: "One process read every room's rows, and whoever ran it could see them; a deployment keeps them apart. ",
    True: "Each room's rows were read only on its own edge server. ",
    None: "",
}
_MOST_ROOMS_NAMED = 4


@dataclass(frozen=True)
class TaskSummary:
    task: str
    purpose: str
    rooms: int  # that have a model
    rows: int
    learnt: str
    guarantee: str
    sent: str  # what left the rooms
    gain: str | None  # from sharing, on the rooms' own held-out rows


@dataclass(frozen=True)
class Summary:
    tasks: list[TaskSummary]
    privacy: str
    notes: list[str]
    limits: list[str]  # each column's quantity and absolute limits
    ledger: str | None


def summarise(run: Run) -> Summary:
    manifest, tasks = run.manifest, []
    for name, task in manifest.campus.tasks.items():
        rows = [cell.rows for cell in _cells(run, name).values() if cell.model]
        said = _learnt(manifest, task), guarantee(manifest, task), _SENT[sent(manifest, task)]
        tasks.append(TaskSummary(name, _PURPOSES[task.kind], len(rows), sum(rows), *said, _gain(run, task)))
    ledger = str(manifest.ledger) if manifest.ledger else None
    return Summary(tasks, _privacy(manifest), worded(notes_of(run)), limits_of(manifest.campus), ledger)


def limits_of(schema: Schema) -> list[str]:
    """A line for each column that has absolute limits, or looks as if it should."""
    notes = [
        Note(None if number in schema.tasks[name].numbers else room, name, text)
        for room, names in schema.rooms.items()
        for name in names
        for number in schema.task_of(room, name).numbers
        if (text := limits_in_words(number))
    ]
    return worded(notes)


def notes_of(run: Run) -> list[Note]:
    notes = [note for place in run.places for note in run.outline(*place).notes]
    for task in run.manifest.campus.tasks:
        models = {room: cell.model for room, cell in _cells(run, task).items() if cell.model}
        normal = {room: model.normal for room, model in models.items() if model.normal}
        notes += _coarse_thresholds(task, normal, run.manifest.settings.alerts)
    return notes


def unit(task: Task) -> str:
    return task.unit if task.unit != "person" or task.person else "device"


def unit_in_words(task: Task) -> str:
    if task.unit != "person":
        return "kept in its rooms" if task.unit == "kept" else "row"
    return f"{unit(task)}, by {'file' if task.identity == FILE else repr(task.identity)}"


def sent(manifest: Manifest, task: Task) -> str:
    """What a room sent of this task, as a key."""
    if stayed(manifest, task):
        return "nothing"
    if manifest.guarantee is None:
        return "rows" if manifest.settings.training.method == "pooled" else "exact"
    return "noisy" if task.name in manifest.together else "histograms"


def stayed(manifest: Manifest, task: Task) -> bool:
    """Whether nothing about this task left any room."""
    return manifest.protection == "alone" or task.name not in (*manifest.together, *manifest.below_noise_floor)


def guarantee(manifest: Manifest, task: Task) -> str:
    if stayed(manifest, task):
        return "nothing was sent"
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
    return {room: run.outline(room, task) for room, other in run.places if other == task}


def _gain(run: Run, task: Task) -> str | None:
    if not (rooms := run.comparisons(task.name)):
        return None
    alone, together = fmean(one.alone for one in rooms), fmean(one.together for one in rooms)
    better = sum(one.together > one.alone for one in rooms)
    return (
        f"{_FIGURES[task.kind]} {alone:.3f} alone, {together:.3f} together; "
        f"better in {better} of {len(rooms)} room{'s' * (len(rooms) > 1)}"
    )


def _learnt(manifest: Manifest, task: Task) -> str:
    if task.name in manifest.together:
        return "together"
    if task.name in manifest.below_noise_floor:
        units = {"person": "people", "device": "devices"}.get(unit(task), "rows")
        return f"by each room alone: too few {units} to stand out from the noise"
    return "by each room alone: kept in its rooms" if task.name in manifest.kept else "by each room alone"


def _coarse_thresholds(task: str, normal: dict[str, NormalScores], alerts: AlertSettings) -> list[Note]:
    few = {room: rate for room, scores in normal.items() if (rate := scores.shortfall(alerts))}
    if not few:
        return []
    text = f"too few rows for a false-alert budget of {100 * alerts.budget:g}%; expect up to {max(few.values()):.1%}"
    return [Note(room, task, text) for room in few]


def _privacy(manifest: Manifest) -> str:
    read = _READ[manifest.deployed]
    if manifest.protection == "alone":
        return f"{read}Nothing was shared among the rooms, so no privacy was spent."
    if manifest.guarantee is None:
        return (
            f"{read}This run has NO privacy guarantee. Treat all of it as you treat the data, and publish none of it."
        )
    epsilon, delta = manifest.guarantee.epsilon, manifest.guarantee.delta
    said = (
        f"{read}The shared model comes from noisy sums alone (differential privacy, ε = {epsilon:.3g}, δ = {delta:g}). "
        f"From even odds, a guess at whether one unit took part is right at most "
        f"{guessing_odds(epsilon, delta):.0%} of the time. "
    )
    if by_row := [
        name for name, task in manifest.campus.tasks.items() if unit(task) == "row" and not stayed(manifest, task)
    ]:
        said += (
            f"In {', '.join(by_row)} the unit is the row, and a guarantee for each row protects no pupil: publish the "
            "folder `shared` only if those rows are not about people. "
        )
    else:
        said += "The folder `shared` may be published. "
    return f"{said}The folder `rooms` is as sensitive as the data."
