"""Whether one more pupil's cells, however they are typed, change how anyone else's rows are read."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from homeroom.campus.names import key
from homeroom.campus.schema import Task
from homeroom.campus.settings import Settings
from homeroom.campus.table import DEVICE, PERSON, TIME, Table
from homeroom.errors import HomeroomError
from homeroom.experiments.audit.transcript import CANARY, Text, Transcript, canary, read_texts, with_rows

_ROWS, _COLUMNS, _PUPILS = 120, 3, 12  # of a file that is tried, and in a made-up one
ODD_TIMES = ("2026-03-02 10:15", "2026-03-02", "13/03/2026", "03/13/2026", "20/03/26", "1772438400", "46083.5", "10:15")
ODD_CELLS = ("2,5", "1.250", "1,250", "n/a", "5'2\"", '"open', "Total", "°F")


@dataclass
class Reading:
    """What became of one task's files, in one layout, when canaries were added to them one at a time."""

    task: str
    layout: str
    tried: int = 0
    refused: int = 0  # reading stopped with a message, so nothing would be released
    faults: list[str] = field(default_factory=list)  # the cells that changed someone else's rows


def check_reading(files: Transcript) -> list[Reading]:
    """Each task's files as they are, and the first task's readings in a wide and in a long layout."""
    found = []
    for name, rooms in files.texts.items():
        room, texts = next(iter(rooms.items()))
        heads = [replace(text, cells=text.cells.head(_ROWS)) for text in texts[:2]]
        task = files.schema.task_of(room, name)
        found.append(_probed("as saved", task, heads, lambda texts: files.read(room, name, texts)))  # noqa: B023
    name = next(iter(files.texts))
    for layout, text in _layouts(files.tables[files.home_of([name])][name]).items():
        known = read_texts({"a": [text], "b": [text]}, name, Settings(), None).schema

        def read(texts: list[Text]) -> Table:
            return read_texts({"a": texts}, name, Settings(), known).tables["a"][name].fresh  # noqa: B023

        found.append(_probed(layout, known.tasks[name], [text], read))
    return found


def _probed(layout: str, task: Task, texts: list[Text], read: Callable[[list[Text]], Table]) -> Reading:
    found = Reading(task.name, layout)
    try:
        before = _others(read(texts))
    except HomeroomError:  # these first rows lack what the whole file proves
        return found
    for said, rows in odd_canaries(texts[0], task):
        found.tried += 1
        try:
            after = _others(read(with_rows(texts, task, rows)))
        except HomeroomError:
            found.refused += 1
            continue
        # A row that is its own unit has no id to be known by.
        if before - after or (after - before).total() > (task.unit == "row"):
            found.faults.append(said)
    return found


def odd_canaries(text: Text, task: Task) -> Iterator[tuple[str, pl.DataFrame]]:
    """A canary's rows with one cell blank, spelt unlike the others', or no reading at all."""
    rows = canary(text, task, 2 if task.unit == "person" else 1)
    times = {key(name) for name in (task.time, task.time_of_day) if name}
    free = [name for name in rows.columns if key(name) not in times and CANARY not in rows[name]]
    # A long table's tags come last.
    chosen = [name for name in rows.columns if key(name) in times] + list(dict.fromkeys([*free[:1], *free[-2:]]))
    for name in chosen:
        for cell in (None, *(ODD_TIMES if key(name) in times else ODD_CELLS)):
            said = f"{'a blank cell' if cell is None else repr(cell)} under {name!r}"
            # In a long table, all of a moment's rows have its time.
            changed = np.arange(len(rows) if key(name) in times else 1)
            yield said, rows.with_columns(rows[name].clone().scatter(changed, cell))


def _others(table: Table) -> Counter[tuple]:
    """The rows that may feed a release, but for the canary's."""
    ours = pl.coalesce(PERSON, DEVICE).str.contains(CANARY).fill_null(False) & (table.task.unit == "person")
    untimed = pl.col(TIME).is_null() & bool(table.task.unit == "row" and table.task.time)
    return Counter(table.frame.filter(~ours & ~untimed).with_columns(pl.col(TIME).to_physical()).rows())


def _layouts(table: Table) -> dict[str, Text]:
    """Some of a table's readings, as made-up pupils' files: wide with the date apart, and long with a unit."""
    numbers = np.nan_to_num(table.numbers[:_ROWS, :_COLUMNS]) if table.task.numbers else np.ones((_ROWS, 1))
    times = [datetime(2026, 3, 2, 8) + timedelta(minutes=7 * (row // _PUPILS) + 1) for row in range(len(numbers))]
    wide = pl.DataFrame(
        {
            "date": [f"{time:%Y-%m-%d}" for time in times],
            "time": [f"{time:%H:%M}" for time in times],
            "pupil": [f"S{row % _PUPILS:03}" for row in range(len(numbers))],
            **{f"x{place}": [f"{value:.3f}" for value in column] for place, column in enumerate(numbers.T)},
        }
    )
    long = wide.with_columns(time=pl.col("date") + " " + pl.col("time")).drop("date")
    long = long.unpivot(index=["time", "pupil"], variable_name="metric").with_columns(unit="of " + pl.col("metric"))
    return {"wide": Text("data", wide), "long": Text("data", long)}
