"""Made-up rows and people, planted so that an attack has something to find."""

from functools import reduce

import numpy as np
import polars as pl

from homeroom.campus.table import LABEL, Table
from homeroom.federation.in_memory import Tables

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
    columns[like.identity] = pl.Series([f"{_CANARY} {like.task.name} {row}" for row in range(count)])
    return Table(like.task, like.source, pl.DataFrame(columns), pl.DataFrame())
