"""Frames that need no conversion: their columns are a task's numbers and nothing else.

Which column is which is worked out once for each task and set of columns, by watching the full reader.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from homeroom.campus.conversion import failed_codes
from homeroom.campus.limits import check_shape
from homeroom.campus.schema import Task
from homeroom.campus.settings import Settings
from homeroom.campus.sheet import index_is_data
from homeroom.campus.table import Note, Table
from homeroom.errors import HomeroomError

Reader = Callable[[Any, Task, Settings], tuple[Table, list[Note]]]
_NUMERIC = {"float64", "float32", "int64", "int32", "int16", "int8", "uint32", "uint16", "uint8"}
_MOST_PLANS = 1024


@dataclass(frozen=True)
class _Plan:
    order: np.ndarray  # (numbers,), the place of each in the frame
    codes: np.ndarray  # (codes, 1, numbers), of failed readings; NaN where a column has fewer
    source: str
    roles: list[pl.Series]  # of one null each


# By the task's identity, since hashing it costs more than all the rest. The entry keeps the task, and so its id, alive.
_plans: dict[tuple, tuple[tuple, _Plan | None]] = {}


def plain_table(rows: Any, task: Task, settings: Settings, read: Reader) -> Table | None:
    """The table that `read` would give, or None if it would have anything to change or to note."""
    if isinstance(rows, pl.DataFrame):
        names, dtypes = rows.columns, rows.dtypes
    elif hasattr(rows, "iloc") and hasattr(rows, "columns") and not index_is_data(rows):
        names, dtypes = list(map(str, rows.columns.tolist())), rows.dtypes.tolist()
    else:
        return None
    layout = (id(task), *names, *map(type, dtypes))
    basis = (task, settings.tasks.get(task.name), settings.missing, settings.timezone)
    if (known := _plans.get(layout)) is None or known[0] != basis:
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        known = _plans[layout] = basis, _plan(names, dtypes, task, settings, read)
    if (plan := known[1]) is None:
        return None
    check_shape(plan.source, *rows.shape)
    numbers = rows.to_numpy().take(plan.order, axis=1).astype(float, order="C", copy=False)
    if np.count_nonzero(np.isinf(numbers)) or (len(plan.codes) and np.count_nonzero(numbers == plan.codes)):
        return None
    return Table.of_numbers(task, plan.source, numbers, partial(_frame, task, numbers, plan.roles))


def _plan(names: list[str], dtypes: list[Any], task: Task, settings: Settings, read: Reader) -> _Plan | None:
    if task.categories or task.without_consent or not len(names) == len(set(names)) == len(task.numbers):
        return None
    # pandas spells its own nullable types as polars does its plain ones.
    if not {str(dtype).lower() if isinstance(dtype, pl.DataType) else str(dtype) for dtype in dtypes} <= _NUMERIC:
        return None
    # Each cell holds its column's place. The fraction is no truth and no time, so a column read as either fails.
    marks = np.arange(len(names)) + 0.37
    try:
        table, notes = read(pl.DataFrame(marks[None], schema=names, orient="row"), task, settings)
    except HomeroomError:
        return None
    roles = table.frame.drop(task.feature_names)
    if notes or table.carried.width or any(roles.row(0)) or not np.array_equal(np.sort(table.numbers[0]), marks):
        return None
    failed = [failed_codes(number, settings) for number in task.numbers]
    codes = np.full((max(map(len, failed)), 1, len(names)), np.nan)
    for column, own in enumerate(failed):
        codes[: len(own), 0, column] = own
    return _Plan(table.numbers[0].astype(int), codes, table.source, roles.get_columns())


def _frame(task: Task, numbers: np.ndarray, roles: list[pl.Series]) -> pl.DataFrame:
    columns = zip(task.feature_names, numbers.T, strict=True)
    readings = [pl.Series(name, column, nan_to_null=True) for name, column in columns]
    return pl.DataFrame(readings + [role.new_from_index(0, len(numbers)) for role in roles])
