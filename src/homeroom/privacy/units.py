"""Which rows may feed releases, and whose they are."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from homeroom.campus.names import key
from homeroom.campus.schema import Task
from homeroom.campus.table import DEVICE, LABEL, PERSON, TIME, Note, Table
from homeroom.errors import HomeroomError

ROWS_PER_PERSON = 32  # in each task; more would add work, and hardly shorten a person's mean
_OWN_ONLY = "so they train only this room's own experts"
_WHY = {
    "nameless": f"name no person, {_OWN_ONLY}",
    "visiting": f"belong to people whose home is another room, {_OWN_ONLY}",
    "unlisted": f"belong to people who are not in roster.csv, {_OWN_ONLY}",
    "unplaced": f"have ids that other rooms have too, {_OWN_ONLY}; give each a home room in roster.csv, or set "
    "local_ids = true if ids restart in each room",
}


@dataclass(frozen=True)
class Units:
    of: dict[
        tuple[str, str], np.ndarray
    ]  # for each room and task, (rows,) the person's number, else 0; -1 for a row that stays out
    notes: list[Note]


def units_of(
    tables: Mapping[str, Mapping[str, Table]], roster: Mapping[str, str] | None, *, whole_campus: bool = True
) -> Units:
    """Number the people, in the order of the rooms and alike in all tasks.

    A person counts in their home room only: the roster's, else the only room that has their id. An id that several
    rooms have may be one pupil's or several pupils', and to choose among its rooms would let one displace another.
    So it counts in none, as does any unlisted id where the tables are not the `whole_campus`.
    """
    cells = {(room, name): table for room, tasks in tables.items() for name, table in tasks.items()}
    counted, notes = {cell: np.full(len(table), table.task.unit == "row") for cell, table in cells.items()}, []
    for cell, table in cells.items():
        if table.task.unit == "row":  # a row that only the room's own columns fill may be one pupil's entity
            counted[cell] &= (
                table.fresh.frame.select(pl.any_horizontal(pl.col(table.task.feature_names).is_not_null()))
                .to_series()
                .to_numpy()
            )
        # Whether such a row is a reading or a summary depends on its place among the others.
        if table.task.unit == "row" and table.task.time and (untimed := table.frame[TIME].is_null()).any():
            counted[cell] &= ~untimed.to_numpy()
            notes.append(Note(*cell, f"{untimed.sum()} rows have no time, {_OWN_ONLY}"))
    units = {cell: rows.astype(int) - 1 for cell, rows in counted.items()}
    if not (personal := [cell for cell, table in cells.items() if table.task.unit == "person" and len(table)]):
        return Units(units, notes)

    _require_one_meaning([cells[cell].task for cell in personal])
    rows = pl.concat(_identified(cells[room, task], room) for room, task in personal)
    listed = pl.col("id").replace_strict(dict(roster), default=None) if roster else pl.lit(None, pl.String)
    room = pl.col("room")
    rows = rows.with_columns(
        why=pl.when(pl.col("id").is_null())
        .then(pl.lit("nameless"))
        .when(pl.col("local") | (listed == room))
        .then(None)
        .when(listed.is_not_null())
        .then(pl.lit("visiting"))
        .when(pl.lit(not whole_campus))
        .then(pl.lit("unlisted"))
        .when(room.n_unique().over("person") > 1)
        .then(pl.lit("unplaced"))
    )
    # Known incidents come first, then rows spread evenly over the person's history by the golden ratio.
    own = ("person", "room", "task")
    first = pl.col("incident") & (pl.col("incident").cum_sum().over(own) <= ROWS_PER_PERSON // 2)
    rows = rows.with_columns(turn=(pl.int_range(pl.len()).over(own) * 0.618034) % 1 - first)
    rows = rows.with_columns(
        kept=pl.col("why").is_null() & (pl.col("turn").rank("ordinal").over(own) <= ROWS_PER_PERSON)
    )
    place = room.replace_strict(list(tables), range(len(tables)), return_dtype=pl.Int64)
    number = pl.struct(place, "person").rank("dense").cast(pl.Int64)
    rows = rows.with_columns(unit=pl.when("kept").then(number).otherwise(-1))
    for (where, task), part in rows.partition_by("room", "task", as_dict=True).items():
        units[where, task] = part["unit"].to_numpy()
        counts = part["why"].drop_nulls().value_counts().sort("why")
        notes += [Note(where, task, f"{count} rows {_WHY[why]}") for why, count in counts.iter_rows()]
    return Units(units, notes)


def _require_one_meaning(tasks: list[Task]) -> None:
    """Otherwise one pupil would be two units."""
    local = {key(task.identity or ""): task.name for task in tasks if task.local_ids}
    for task in tasks:
        if not task.local_ids and (other := local.get(key(task.identity or ""))):
            raise HomeroomError(
                f"The ids in {task.identity!r} restart in each room for {other}, but not for {task.name}. "
                "Give both tasks the same local_ids."
            )


def _identified(table: Table, room: str) -> pl.DataFrame:
    """Each row's `id` as the roster has it, and its `person`, which is the same for all of one unit's rows."""
    task = table.task
    spelt = pl.col(PERSON) if task.person else pl.col(DEVICE).str.to_lowercase()
    # Band S017 is pupil S017's, but device 17 is not pupil 17.
    person = spelt if task.person else spelt.str.replace(r"^(\d{1,4})$", "device ${1}")
    return table.frame.select(
        id=spelt,
        person=pl.lit(f"{room}/") + person if task.local_ids else person,
        local=pl.lit(task.local_ids),
        room=pl.lit(room),
        task=pl.lit(task.name),
        incident=(pl.col(LABEL) == 1).fill_null(False) & (task.kind == "anomaly"),
    )
