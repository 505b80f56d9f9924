"""Made-up rows and people, planted so that an attack has something to find."""

from dataclasses import replace
from functools import reduce

import numpy as np
import polars as pl

from homeroom.campus.table import LABEL, PERSON, Table
from homeroom.experiments.audit.trial import Tables
from homeroom.privacy.units import ROWS_PER_PERSON

_CANARY = "\0canary"  # no id that is read from a file has this character


def pooled(tables: Tables, task: str) -> Table:
    return reduce(Table.followed_by, (own[task].fresh for own in tables.values() if task in own))


def odd_rows(like: Table, count: int, rng: np.random.Generator) -> Table:
    """Rows of as many new people, whose readings and labels are each plausible but owe nothing to each other."""
    columns = {name: like.frame[name].gather(rng.integers(len(like), size=count)) for name in like.frame.columns}
    for number in like.task.numbers:
        if len(values := like.frame[number.name].drop_nulls()) and number.type == "number":
            low, high = np.quantile(values.to_numpy(), [0.02, 0.98])
            columns[number.name] = pl.Series(rng.uniform(low, high, count))
    if like.task.classes:
        columns[LABEL] = pl.Series(rng.integers(len(like.task.classes), size=count), dtype=pl.Float64)
    columns[PERSON] = pl.Series([f"{_CANARY} {like.task.name} {row}" for row in range(count)])
    return Table(like.task, like.source, pl.DataFrame(columns), pl.DataFrame())


def with_worst_unit(tables: Tables, tasks: list[str], rng: np.random.Generator) -> Tables:
    """The campus and one more unit that pulls as hard as it can: a row, or a person in all these tasks and two rooms.

    Its readings lie far beyond all others, and a person's rows are all alike.
    """
    planted = {room: dict(own) for room, own in tables.items()}
    for name in tasks:
        every = pooled(tables, name)
        wild = [
            pl.lit(float(np.nanmax(column) + 100 * (np.nanmax(column) - np.nanmin(column)) + 1)).alias(number.name)
            for number, column in zip(every.task.numbers, every.numbers.T, strict=True)
            if not np.isnan(column).all()
        ]
        row = odd_rows(every, 1, rng)
        row = replace(row, frame=row.frame.with_columns(*wild, pl.lit(_CANARY).alias(PERSON)))
        rooms = [room for room, own in tables.items() if name in own][: 2 if every.task.person else 1]
        for room in rooms:
            # It goes first, so that whatever depends on a row's position changes for all the others.
            copies = row.take(np.zeros(2 * ROWS_PER_PERSON if every.task.person else 1, int))
            planted[room][name] = copies.followed_by(tables[room][name].fresh)
    return planted
