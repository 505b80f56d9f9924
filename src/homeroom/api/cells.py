"""What one room keeps for one task, worked out from its rows. Nothing here touches the run's folder."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from homeroom import experts
from homeroom.campus.settings import Settings
from homeroom.campus.table import TIME, Note, Table
from homeroom.episodes import kept
from homeroom.federation.public import SharedModel
from homeroom.runs import archive, histories
from homeroom.runs.histories import Packed
from homeroom.runs.run import Basis, Cell
from homeroom.scoring import fitting, replay
from homeroom.scoring.faults import faults
from homeroom.scoring.fitting import Unfit
from homeroom.scoring.freshness import Standing, kept_up
from homeroom.scoring.judges import Room, latest
from homeroom.scoring.panel import Panel
from homeroom.scoring.room_model import RoomModel


@dataclass(frozen=True)
class Job:
    room: str
    table: Table
    settings: Settings
    shared: SharedModel | None
    others: Sequence[Table]  # under the pooled method
    notes: tuple[Note, ...]
    circumstances: bytes  # a digest of all besides the rows that a model depends on
    before: Cell | None  # where its model may stand
    history: Packed | None


class Done(NamedTuple):
    cell: bytes | None  # as an archive; None if it is as before
    memories: bytes | None
    history: bytes | None  # None if it is as before


def work(job: Job) -> Done:
    room, table, before, notes = job.room, job.table, job.before, list(job.notes)
    hashes = table.frame.hash_rows().to_numpy()
    known = job.history.opened(table) if job.history else None  # even if it is not needed, so that damage is told
    if before and before.basis and (standing := _standing(job, before, hashes, known)):
        model, history, fitted = before.model, standing.history, before.basis.rows
    else:
        before, fitted = None, len(table)
        try:
            model = fit_room(table, job.settings, job.shared, job.others)
        except Unfit as why:
            model = None
            notes.append(Note(room, table.task.name, f"no model from these {len(table)} rows: {why}"))
        history = replay.for_new_model(model, known, table) if model and model.memory else None
    notes += _remarks(room, table, job.shared, model)
    cell = Cell(model, len(table), tuple(notes), Basis(fitted, _digest(job, hashes)))
    unchanged = before and (cell.notes, cell.basis) == (before.notes, before.basis)
    return Done(
        None if unchanged else archive.to_bytes(cell),
        kept.learnt(table, job.settings),
        None if history is None or history is known else histories.to_bytes(history),
    )


def _standing(job: Job, before: Cell, hashes: np.ndarray, history: Table | None) -> Standing | None:
    """A model stands if rows have only been added, and there is little to learn from them."""
    table, times = job.table, job.table.frame[TIME]
    order = times.arg_sort(nulls_last=True).to_numpy() if times.count() else np.arange(len(table))
    earlier, added = np.sort(order[: before.rows]), np.sort(order[before.rows :])
    if not (before.model and before.basis and before.basis.digest == _digest(job, hashes[earlier])):
        return None
    return kept_up(before.model, before.basis.rows, table, table.take(added), job.settings.alerts, history)


def _digest(job: Job, hashes: np.ndarray) -> str:
    """Another release of polars may hash rows otherwise, which costs only a new fit."""
    return hashlib.sha256(job.circumstances + job.table.task.model_dump_json().encode() + hashes.tobytes()).hexdigest()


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
