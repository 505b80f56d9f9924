"""The episodes of a room's files, kept in its store beside a feed's, so that staff can mark them.

Levels and health are worked out afresh from all rows, so a new level holds at once. A model judges each row once:
after a refresh it would have learnt the row, and find nothing odd in it.
"""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from homeroom.campus.schema import Task
from homeroom.campus.settings import Settings
from homeroom.campus.table import Table
from homeroom.episodes import files
from homeroom.episodes.episode import UNTIMED, Episode
from homeroom.episodes.files import Period
from homeroom.episodes.gathering import Gathering
from homeroom.episodes.marks import row_keys
from homeroom.episodes.oddness import discreet
from homeroom.episodes.rows import SECONDS
from homeroom.episodes.store import EPISODE, Store, write_episodes
from homeroom.runs.run import Run
from homeroom.scoring.timeline import DAY
from homeroom.scoring.verdicts import verdicts

FIRST_JUDGED = 31 * DAY  # of the rows that a model meets the first time
_CONTEXT = 14 * DAY  # of earlier rows, from which it follows the readings
_OF_A_MODEL = ("unusual", "changed")


def file(
    folder: Path,
    run: Run | None,
    task: Task,
    table: Table | None,
    period: Period | None,
    settings: Settings,
    version: str,
    *,
    is_latest: bool,
) -> None:
    """Store one task's episodes in a room's `folder`. Unless the files are its latest readings, none is open."""
    store, room = Store(folder), folder.name
    own, judged = table and files.period_of(table), store.filing(task.name)[1]
    since = judged if judged is not None else own[1] - FIRST_JUDGED if own else -math.inf
    is_new = run and table and (room, task.name) in run.places and (not own or own[1] > since)
    frame = _verdicts(run, room, table, settings, since - _CONTEXT) if is_new and run and table else None
    gathering = Gathering(room, task.name, settings.timezone, store.secret + b"files")
    gathering.marked = {one.id: one.last for one in store.some(store.marks())}
    outcome = files.outcome_of(run, room, task, table, frame, period, settings, gathering)

    def is_redone(episode: Episode) -> bool:
        is_judged = frame is not None and (episode.last > since or episode.last == UNTIMED)
        return is_judged if episode.kind in _OF_A_MODEL else not own or episode.last >= own[0]

    found = {
        one.id: replace(one, reason=discreet(one.reason), is_open=is_latest and one.id in outcome.going_on)
        for one in outcome.episodes
        if is_redone(one)
    }
    keys = row_keys(table) if table and found else pl.Series(dtype=pl.String)
    rows = {name: keys.gather(outcome.rows[name]).to_list() for name in found if outcome.rows[name]}
    with store.changing() as database:
        handled = {name for (name,) in database.execute("SELECT episode FROM marks UNION SELECT episode FROM actions")}
        query = "SELECT body FROM episodes WHERE id IN (SELECT episode FROM filed WHERE task = ?)"
        stored = [EPISODE.validate_json(body) for (body,) in database.execute(query, (task.name,))]
        left = [one for one in stored if one.id not in found]
        gone = {one.id for one in left if is_redone(one) and one.id not in handled}
        for statement in ("episodes WHERE id", "rows WHERE episode", "filed WHERE episode"):
            database.executemany(f"DELETE FROM {statement} = ?", [(name,) for name in gone])
        ended = [replace(one, is_open=False) for one in left if one.is_open and one.id not in gone]
        write_episodes(database, [*found.values(), *ended], rows)
        database.executemany("INSERT OR IGNORE INTO filed VALUES (?, ?)", [(name, task.name) for name in found])
        source = f"{task.name}/files"  # no task has such a name, so a feed's hours stay apart
        database.execute("DELETE FROM air WHERE task = ?", (source,))
        database.executemany("INSERT INTO air VALUES (?, ?, ?, ?, ?, ?)", [(source, *one) for one in outcome.tallies])
        last = own[1] if own and frame is not None else judged
        database.execute("REPLACE INTO filings VALUES (?, ?, ?)", (task.name, version, last))


def pass_over(folder: Path, task: str, until: float) -> None:
    """Keep the model from judging a task's rows up to a time."""
    with Store(folder).changing() as database:
        database.execute("REPLACE INTO filings VALUES (?, '', ?)", (task, until))


def _verdicts(run: Run, room: str, table: Table, settings: Settings, since: float) -> pl.DataFrame | None:
    """A row for each of the table's. Those from before `since` raise no alert."""
    if not (model := run.cell(room, table.task.name).model) or not model.normal:
        return None
    model = model.with_holidays(settings.holidays)
    at = np.flatnonzero(table.frame.select((since < SECONDS).fill_null(True)).to_series().to_numpy())
    history = run.history(room, table) if model.memory else None
    scored = verdicts(model, table.take(at), settings.alerts, history)[0].select("score", "alert", "reason")
    every = pl.DataFrame({"row": np.arange(len(table))})
    joined = every.join(scored.with_columns(row=pl.Series(at)), "row", "left", maintain_order="left")
    return joined.with_columns(pl.col("alert").fill_null(0), pl.col("reason").fill_null(""))
