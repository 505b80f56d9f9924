"""Which rows may feed releases, and whose they are."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from homeroom.campus.names import key
from homeroom.campus.schema import Task
from homeroom.campus.table import DEVICE, LABEL, PERSON, TIME, Note, Table, Tables, in_batches
from homeroom.errors import HomeroomError
from homeroom.shelf import Fetched, Shelf

Cell = tuple[str, str]  # a room and a task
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
    of: Mapping[Cell, np.ndarray]  # (rows,) the person's number, else 0; -1 for a row that stays out
    notes: list[Note]


def units_of(tables: Tables, roster: Mapping[str, str] | None, *, whole_campus: bool = True) -> Units:
    """Number the people, in the order of the rooms and alike in all tasks.

    A person counts in their home room only: the roster's, else the only room that has their id. An id that several
    rooms have may be one pupil's or several pupils', and to choose among its rooms would let one displace another.
    So it counts in none, as does any unlisted id where the tables are not the `whole_campus`.
    """
    shelf, units, notes, first = Shelf(), dict[Cell, Callable[[], np.ndarray]](), list[Note](), 0
    homes = Counter(person for batch in in_batches(tables) for person in _people(batch))
    shared, tasks = [person for person, rooms in homes.items() if rooms > 1], dict[str, Task]()
    for batch in in_batches(tables):
        found = _of_rows(batch, notes)
        if personal := _personal(batch):
            tasks |= {table.task.name: table.task for table in personal.values()}
            found |= _of_people(personal, list(batch), roster, shared if whole_campus else None, first, notes)
            first += sum(map(len, personal.values()))
        units |= {cell: shelf.put(own, own.nbytes) for cell, own in found.items()}
    _require_one_meaning(list(tasks.values()))
    return Units(Fetched(units), notes)


def _personal(tables: Tables) -> dict[Cell, Table]:
    cells = (((room, name), table) for room, own in tables.items() for name, table in own.items())
    return {cell: table for cell, table in cells if table.task.unit == "person" and len(table)}


def _people(tables: Tables) -> list[str]:
    """Each once for every room that has them."""
    if not (personal := _personal(tables)):
        return []
    return _identified(personal).unique(["person", "room"])["person"].drop_nulls().to_list()


def _of_rows(tables: Tables, notes: list[Note]) -> dict[Cell, np.ndarray]:
    units = {}
    for room, name, table in ((room, *one) for room, own in tables.items() for one in own.items()):
        # A row that only the room's own columns fill may be one pupil's entity.
        counted = ~table.fresh.blank if table.task.unit == "row" else np.zeros(len(table), bool)
        # Whether such a row is a reading or a summary depends on its place among the others.
        if table.task.unit == "row" and table.task.time and (untimed := table.frame[TIME].is_null()).any():
            counted &= ~untimed.to_numpy()
            notes.append(Note(room, name, f"{untimed.sum()} rows have no time, {_OWN_ONLY}"))
        units[room, name] = counted.astype(np.int8) - 1
    return units


def _of_people(
    tables: Mapping[Cell, Table],
    rooms: list[str],
    roster: Mapping[str, str] | None,
    shared: list[str] | None,
    first: int,
    notes: list[Note],
) -> dict[Cell, np.ndarray]:
    """People are numbered after `first`. `shared` are those whom several rooms have, where that is known."""
    rows, units = _identified(tables), {}
    listed = pl.col("id").replace_strict(dict(roster), default=None) if roster else pl.lit(None, pl.String)
    room = pl.col("room")
    rows = rows.with_columns(
        why=pl.when(pl.col("id").is_null())
        .then(pl.lit("nameless"))
        .when(pl.col("local") | (listed == room))
        .then(None)
        .when(listed.is_not_null())
        .then(pl.lit("visiting"))
        .when(pl.lit(shared is None))
        .then(pl.lit("unlisted"))
        .when(pl.col("person").is_in(pl.Series(shared or [], dtype=pl.String).implode()))
        .then(pl.lit("unplaced"))
    )
    # Known incidents come first, then rows spread evenly over the person's history by the golden ratio.
    own = ("person", "room", "task")
    ahead = pl.col("incident") & (pl.col("incident").cum_sum().over(own) <= ROWS_PER_PERSON // 2)
    rows = rows.with_columns(turn=(pl.int_range(pl.len()).over(own) * 0.618034) % 1 - ahead)
    rows = rows.with_columns(
        kept=pl.col("why").is_null() & (pl.col("turn").rank("ordinal").over(own) <= ROWS_PER_PERSON)
    )
    place = room.replace_strict(rooms, range(len(rooms)), return_dtype=pl.Int64)
    number = pl.struct(place, "person").rank("dense").cast(pl.Int64) + first
    rows = rows.with_columns(unit=pl.when("kept").then(number).otherwise(-1))
    for (where, task), part in rows.partition_by("room", "task", as_dict=True).items():
        units[where, task] = part["unit"].to_numpy()
        counts = part["why"].drop_nulls().value_counts().sort("why")
        notes += [Note(where, task, f"{count} rows {_WHY[why]}") for why, count in counts.iter_rows()]
    return units


def _require_one_meaning(tasks: list[Task]) -> None:
    """Otherwise one pupil would be two units."""
    local = {key(task.identity or ""): task.name for task in tasks if task.local_ids}
    for task in tasks:
        if not task.local_ids and (other := local.get(key(task.identity or ""))):
            raise HomeroomError(
                f"The ids in {task.identity!r} restart in each room for {other}, but not for {task.name}. "
                "Give both tasks the same local_ids."
            )


def _identified(tables: Mapping[Cell, Table]) -> pl.DataFrame:
    """Each row's `id` as the roster has it, and its `person`, which is the same for all of one unit's rows."""
    facts = [
        (room, name, bool(table.task.person), table.task.local_ids, table.task.kind == "anomaly")
        for (room, name), table in tables.items()
    ]
    own = np.repeat(np.arange(len(tables)), list(map(len, tables.values())))
    rows = pl.DataFrame(facts, ["room", "task", "named", "local", "anomaly"], orient="row")[own]
    rows = rows.hstack(pl.concat(table.frame[[PERSON, DEVICE, LABEL]] for table in tables.values()).rechunk())
    spelt = pl.when("named").then(PERSON).otherwise(pl.col(DEVICE).str.to_lowercase())
    # Band S017 is pupil S017's, but device 17 is not pupil 17.
    person = pl.when("named").then(PERSON).otherwise(spelt.str.replace(r"^(\d{1,4})$", "device ${1}"))
    return rows.select(
        "room",
        "task",
        "local",
        id=spelt,
        person=pl.when("local").then(pl.col("room") + "/" + person).otherwise(person),
        incident=(pl.col(LABEL) == 1).fill_null(False) & pl.col("anomaly"),
    )
