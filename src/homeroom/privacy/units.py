"""Which rows may feed releases, and what share of its unit's bound each one gets."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from homeroom.campus.table import LABEL, PERSON, Note, Table

ROWS_PER_PERSON = 16  # in each task; more would add work but no signal, since they divide one bound


@dataclass(frozen=True)
class Shares:
    of: dict[tuple[str, str], np.ndarray]  # for each room and task, (rows,); 0 for a row that stays out
    notes: list[Note]


def share_out(tables: Mapping[str, Mapping[str, Table]], roster: Mapping[str, str] | None) -> Shares:
    """Give a row that is its own unit a share of 1, and each of a person's m rows, over all tasks, 1/m.

    A person counts in their home room only: the roster's, else the one with most of their rows. Every choice here
    depends on that person's rows alone, so adding or removing someone changes nobody else's shares.
    """
    cells = {(room, name): table for room, tasks in tables.items() for name, table in tasks.items()}
    shares = {cell: np.ones(len(table)) for cell, table in cells.items()}
    personal = [cell for cell, table in cells.items() if table.task.person]
    if not personal:
        return Shares(shares, [])

    rows = pl.concat(
        cells[room, task].frame.select(
            person=PERSON,
            room=pl.lit(room),
            task=pl.lit(task),
            incident=(pl.col(LABEL) == 1).fill_null(False) & (cells[room, task].task.kind == "anomaly"),
        )
        for room, task in personal
    )
    busiest = pl.col("room").mode().min().over("person")
    listed = pl.col("person").replace_strict(dict(roster), default=None) if roster else pl.lit(None)
    rows = rows.with_columns(home=pl.col("person").is_not_null() & (pl.coalesce(listed, busiest) == pl.col("room")))
    # Known incidents come first, then rows spread evenly over the person's history by the golden ratio.
    own = ("person", "room", "task")
    rows = rows.with_columns(turn=(pl.int_range(pl.len()).over(own) * 0.618034) % 1 - pl.col("incident"))
    rows = rows.with_columns(kept=pl.col("home") & (pl.col("turn").rank("ordinal").over(own) <= ROWS_PER_PERSON))
    rows = rows.with_columns(share=pl.col("kept") / pl.col("kept").sum().over("person").clip(1))

    notes = []
    for cell, part in rows.partition_by("room", "task", as_dict=True).items():
        room, task = cell
        shares[room, task] = part["share"].to_numpy()
        nameless = part["person"].null_count()
        visiting = part.height - nameless - int(part["home"].sum())
        for count, why in ((nameless, "name no person"), (visiting, "belong to people whose home is another room")):
            if count:
                notes.append(Note(room, task, f"{count} rows {why}, so they train only this room's own experts"))
    return Shares(shares, notes)
