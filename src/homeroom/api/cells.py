"""What one room keeps for one task, worked out from its rows. Nothing here touches the run's folder."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from homeroom import experts
from homeroom.campus.settings import Settings
from homeroom.campus.table import TIME, Note, Table
from homeroom.episodes import kept
from homeroom.federation.public import SharedModel
from homeroom.runs import archive
from homeroom.runs.run import Basis, Cell
from homeroom.scoring import fitting, freshness, replay
from homeroom.scoring.faults import faults
from homeroom.scoring.fitting import Unfit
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
    history: Table | None


class Done(NamedTuple):
    cell: bytes | None  # as an archive; None if it is as before
    memories: bytes | None
    history: Table | None  # None if it is as before


def work(job: Job) -> Done:
    """The model stands if rows have only been added, and `freshness` finds nothing to learn from them."""
    room, table, before, history = job.room, job.table, job.before, job.history
    order = table.frame[TIME].arg_sort(nulls_last=True).to_numpy() if table.frame[TIME].count() else slice(None)
    hashes, notes, found = table.frame.hash_rows().to_numpy(), list(job.notes), None

    def digest(rows: np.ndarray | slice) -> str:
        return hashlib.sha256(job.circumstances + table.task.model_dump_json().encode() + hashes[rows].data).hexdigest()

    order = np.arange(len(table))[order]
    if before and before.model and before.basis and before.basis.digest == digest(np.sort(order[: before.rows])):
        added = table.take(np.sort(order[before.rows :]))
        found = freshness.kept_up(before.model, before.basis.rows, table, added, job.settings.alerts, history)
    if before and before.basis and found:
        model, history, fitted = before.model, found.history, before.basis.rows
    else:
        try:
            model, fitted = fit_room(table, job.settings, job.shared, job.others), len(table)
        except Unfit as why:
            model, fitted = None, 0
            notes.append(Note(room, table.task.name, f"no model from these {len(table)} rows: {why}"))
        history = replay.for_new_model(model, history, table) if model and model.memory else None
    notes += _remarks(room, table, job.shared, model)
    cell = Cell(model, len(table), tuple(notes), Basis(fitted, digest(slice(None))))
    unchanged = before and found and replace(cell, model=None) == replace(before, model=None)
    return Done(
        None if unchanged else archive.to_bytes(cell),
        kept.learnt(table, job.settings),
        None if history is job.history else history,
    )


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
