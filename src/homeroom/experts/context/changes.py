"""Lasting changes in words. Each is told once, as the reason of a row that need not be an alert."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from homeroom.campus.schema import Task
from homeroom.campus.table import Table
from homeroom.experts.context.context import Changes, Context
from homeroom.scoring.timeline import DAY
from homeroom.scoring.wording import rounded

GAP = DAY  # devices that tell a column's change closer together than this tell the same one
TOLD = r"has (?:changed from about \S+ to about [^\s;]+|become \d+ times as noisy|stayed at \S+ for good)"


class Change(NamedTuple):
    row: int
    column: str
    reason: str


def among(reasons: pl.Series, task: Task) -> list[Change]:
    """The changes that scored rows' reasons tell, in the order of the rows."""
    if reasons.null_count() == len(reasons):
        return []
    pattern = re.compile(rf"(?:^|(?<=; ))({'|'.join(re.escape(number.name) for number in task.numbers)}) {TOLD}")
    rows = reasons.str.contains(TOLD).arg_true().to_list()
    return [Change(row, found[1], found[0]) for row in rows for found in pattern.finditer(reasons[row])]


def told(context: Context, changes: Changes, table: Table) -> dict[int, str]:
    """By row of the table."""
    names, said = [number.name for number in table.task.numbers], dict[int, list[str]]()
    for row, column in np.argwhere(~np.isnan(changes.old) | (changes.noisier > 0) | changes.frozen).tolist():
        if changes.frozen[row, column]:
            words = f"stayed at {table.numbers[row, column]:.6g} for good"
        elif np.isnan(changes.old[row, column]):
            words = f"become {np.exp(changes.noisier[row, column]):.0f} times as noisy"
        else:
            old, new = (context.mean(level[row])[column] for level in (changes.old, changes.new))
            words = f"changed from about {rounded(old, new)} to about {rounded(new, old)}"
        said.setdefault(row, []).append(f"{names[column]} has {words}")
    return {row: "; ".join(parts) for row, parts in said.items()}
