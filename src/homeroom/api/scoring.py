"""`score`: new rows through each room's model."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import polars as pl

from homeroom import extensions
from homeroom.api.options import Given, overridden, settings_for
from homeroom.api.stages import Observer, each, unobserved
from homeroom.campus.export import write_table
from homeroom.campus.files import SUFFIX
from homeroom.campus.layout import is_foreign, is_scored
from homeroom.campus.loading import Source, load_campus, load_table, size_of
from homeroom.campus.settings import AlertSettings, Settings
from homeroom.campus.table import Note, Table, Tables
from homeroom.episodes import files
from homeroom.episodes.air import ranking
from homeroom.episodes.files import Outcome, Place
from homeroom.errors import HomeroomError
from homeroom.reporting import digests, listing
from homeroom.runs.run import Run
from homeroom.scoring.history import remembered
from homeroom.scoring.room_model import RoomModel
from homeroom.scoring.verdicts import Verdicts, verdicts
from homeroom.storage import changing, is_taken, write_file, writing
from homeroom.workers import Workers, hired

_PART = 2**15  # rows
_TABLES_A_JOB, _BYTES_A_JOB = 5, 1_500_000  # that take as long to score as a small room does to fit
_REFRESH = "Run `homeroom refresh` on a campus with enough of its rows."


@dataclass(frozen=True)
class Scored:
    frames: dict[str, dict[str, Any]]  # by room and task: polars frames, or pandas where pandas went in
    tables: dict[str, dict[str, Table]]  # the same rows as they were read
    notes: list[Note]
    find: Callable[[], list[Outcome]] = field(repr=False)
    settings: Settings = field(repr=False)

    @property
    def alerts(self) -> AlertSettings:
        return self.settings.alerts

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """For each room and task."""
        return self.find()

    @property
    def episodes(self) -> pl.DataFrame:
        """As in `episodes.csv`."""
        return listing.episodes(self.outcomes, self.settings)

    @property
    def air(self) -> pl.DataFrame:
        """As in `air.csv`."""
        return ranking((one.room, tally) for one in self.outcomes for tally in one.tallies)


def score(
    run: Run | str | Path,
    campus: Source,
    out: str | Path | None = None,
    *,
    settings: Given = None,
    budget: float | None = None,
    episodes_per_day: float | None = None,
    remember: bool = False,
    overwrite: bool = False,
    observe: Observer = unobserved,
) -> Scored:
    """Score every room and task of `campus`, and write the scored files and the episodes to `out` if it is given.

    The run changes only with `remember`, which keeps what each room has learnt from these rows for the next call.
    """
    run = run if isinstance(run, Run) else Run(run)
    if out is not None:
        _check_out(Path(out), campus, run, overwrite=overwrite)
    chosen = _with_budget(settings_for(run.manifest.settings, campus, settings), budget, episodes_per_day)
    count, size = size_of(campus)
    jobs = count / _TABLES_A_JOB + size / _BYTES_A_JOB
    with changing(run=run.folder) if remember else nullcontext(), hired(jobs, __name__) as workers:
        return _score(run, campus, out, chosen, remember, observe, workers)


def _score(
    run: Run,
    campus: Source,
    out: str | Path | None,
    chosen: Settings,
    remember: bool,
    observe: Observer,
    workers: Workers,
) -> Scored:
    loaded = load_campus(campus, chosen, known=run.manifest.campus, for_scoring=True)
    notes, places = list(loaded.notes), []
    for room, tables in loaded.tables.items():
        for task, table in tables.items():
            if _has_model(run, room, task):
                places.append((room, task))
            else:
                notes.append(Note(room, task, f"{len(table):,} rows have no model, so were not scored. {_REFRESH}"))
    if not places:
        raise HomeroomError(
            f"{run.folder} has no model for any room and task of {loaded.folder or 'these frames'}. "
            f"Name rooms as in training. {_REFRESH}"
        )

    results = _judge_all(run, loaded.tables, places, chosen, Workers() if extensions.are_loaded() else workers, observe)
    frames: dict[str, dict[str, pl.DataFrame]] = {}
    scored = Scored({}, {}, notes, partial(files.outcomes, run, loaded.tables, frames, chosen), chosen)
    for (room, task), (frame, _) in zip(places, results, strict=True):
        frames.setdefault(room, {})[task] = frame
        given = campus.get(room, {}).get(task) if isinstance(campus, Mapping) else None
        scored.frames.setdefault(room, {})[task] = _like(given, frame)
        scored.tables.setdefault(room, {})[task] = loaded.tables[room][task]
    if out is not None:
        _write(Path(out), frames, scored)
    for outcome in scored.outcomes if remember else ():
        if rows := loaded.tables.get(outcome.room, {}).get(outcome.task.name):
            files.remember(run, outcome, rows)
    for (room, _), (_, learnt) in zip(places, results, strict=True) if remember else ():
        _remember(run, room, learnt)
    return scored


def _write(out: Path, frames: dict[str, dict[str, pl.DataFrame]], scored: Scored) -> None:
    """What an earlier call left, and this one does not replace, goes last."""
    tables = {out / room / f"{task}.csv": frame for room, own in frames.items() for task, frame in own.items()}
    tables[out / "episodes.csv"] = scored.episodes
    if len(air := scored.air):
        tables[out / "air.csv"] = air
    with writing(out):
        out.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path, frame in tables.items():
        write_table(frame, path)
    episodes = [episode for outcome in scored.outcomes for episode in outcome.episodes]
    write_file(out / "digest.txt", digests.daily(episodes, scored.settings).encode(errors="replace"))
    with writing(out):
        for path in [path for path in (*out.glob("*/*.csv"), *out.glob("air.csv")) if path not in tables]:
            if path.is_file() and is_scored(path):
                path.unlink()
                if not is_taken(path.parent):
                    path.parent.rmdir()


def score_rows(
    run: Run,
    room: str,
    task: str,
    rows: Any,
    *,
    budget: float | None = None,
    episodes_per_day: float | None = None,
    remember: bool = False,
) -> Any:
    """Score one frame or file for one room and task. The run keeps its models in memory between calls."""
    if not _has_model(run, room, task):
        raise HomeroomError(f"{run.folder} has no model for the task {task} in {room}. {_REFRESH}")
    settings = _with_budget(run.manifest.settings, budget, episodes_per_day)
    with changing(run=run.folder) if remember else nullcontext():
        table, _ = load_table(rows, run.manifest.campus.task_of(room, task), settings)
        frame, learnt = verdicts(*_case(run, room, table, settings))
        if remember:
            _remember(run, room, learnt)
    return _like(rows, frame)


def _with_budget(settings: Settings, budget: float | None, episodes_per_day: float | None) -> Settings:
    if budget is None and episodes_per_day is None:
        return settings
    if episodes_per_day is None:  # a budget that is asked for must not lose to the settings' episodes
        settings = settings.model_copy(update={"alerts": AlertSettings()})
    return overridden(settings, alerts={"budget": budget, "episodes_per_day": episodes_per_day})


def _check_out(out: Path, campus: Source, run: Run, *, overwrite: bool) -> None:
    inputs = [run.folder, *([] if isinstance(campus, Mapping) else [Path(campus)])]
    own = out / "episodes.csv", out / "air.csv"
    holds_data = is_foreign(out) or any(
        SUFFIX.search(path.name) and not is_scored(path) for path in (*out.glob("*/**/*.*"), *own) if path.is_file()
    )
    if holds_data or out.resolve() in map(Path.resolve, inputs):
        raise HomeroomError(
            f"{out} holds a run or tables of other kinds, which scored files must not replace. Choose another --out."
        )
    if is_taken(out) and not overwrite:
        raise HomeroomError(f"{out} is not empty. Choose another --out, or add --overwrite.")


def _has_model(run: Run, room: str, task: str) -> bool:
    return task in run.manifest.campus.rooms.get(room, ()) and run.cell(room, task).model is not None


def _judge_all(
    run: Run, tables: Tables, places: list[Place], settings: Settings, workers: Workers, observe: Observer
) -> list[Verdicts]:
    """Without time context rows are judged each by itself, so a long table is dealt out in parts."""
    parts, found = list[tuple[Place, slice]](), defaultdict[Place, list[Verdicts]](list)
    for room, task in places:
        model, rows = run.cell(room, task).model, max(len(tables[room][task]), 1)
        size = rows if model and model.memory else _PART
        parts += [((room, task), slice(first, first + size)) for first in range(0, rows, size)]

    def judge(part: tuple[Place, slice]) -> Verdicts:
        (room, task), rows = part
        return workers.run(verdicts, *_case(run, room, tables[room][task].take(rows), settings))

    for (place, _), part in zip(parts, each("Scoring", judge, parts, observe, workers.threads), strict=True):
        found[place].append(part)
    return [Verdicts(pl.concat(part.frame for part in own), own[0].learnt) for own in found.values()]


def _case(
    run: Run, room: str, table: Table, settings: Settings
) -> tuple[RoomModel, Table, AlertSettings, Table | None]:
    """What `verdicts` takes."""
    model = run.cell(room, table.task.name).model
    assert model is not None
    if not model.memory:
        return model, table, settings.alerts, None
    model.memory.check(table)
    return model.with_holidays(settings.holidays), table, settings.alerts, run.history(room, table)


def _remember(run: Run, room: str, learnt: Table | None) -> None:
    if learnt:
        run.save_history(room, remembered(run.history(room, learnt), learnt))


def _like(given: Any, frame: pl.DataFrame) -> Any:
    """A pandas frame gets a pandas frame back, with its index."""
    if isinstance(given, pl.DataFrame) or not hasattr(given, "iloc"):
        return frame
    converted = frame.to_pandas()
    return converted.set_axis(given.index) if len(given) == len(converted) else converted
