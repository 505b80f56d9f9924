"""The quick ways of reading give exactly what the full reader gives."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from homeroom.campus import loading
from homeroom.campus.files import read_sheet
from homeroom.campus.plain import plain_table
from homeroom.campus.schema import Number, Task
from homeroom.campus.settings import Settings, parse_settings
from homeroom.errors import HomeroomError

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
NUMBERS = (Number(name="a"), Number(name="b", failed=(-1, 85)), Number(name="c"))
TASKS = [
    Task(name="t", numbers=NUMBERS),
    Task(name="t", numbers=NUMBERS, time="time", person="pupil", kind="regression", label="mark"),
    Task(name="t", numbers=(*NUMBERS[:2], Number(name="c", type="boolean"))),
]
SETTINGS = [
    parse_settings(given, "test")
    for given in (
        {},
        {"missing": [7], "timezone": "Asia/Shanghai"},
        {"tasks": {"t": {"columns": {"a": {"aliases": ["c"]}, "c": {"aliases": ["a", "label"]}}}}},
    )
]
CELLS = st.sampled_from([0.0, 1.0, 1.0, 0.1, 2.5, 2.0**53, None, np.nan, np.inf, -1.0, 7.0]) | st.floats(-9, 9)
DTYPES = st.sampled_from([pl.Float64, pl.Float64, pl.Float32, pl.Int64, pl.Int8, pl.UInt32, pl.String])


def described(table):
    arrays = [(array.dtype, array.shape, array.flags.c_contiguous) for array in (table.numbers, table.labels)]
    values = np.nan_to_num(np.column_stack([table.numbers, table.labels]), nan=-123).tolist()
    frames = [(list(frame.schema.items()), frame.rows()) for frame in (table.frame, table.carried)]
    return len(table), table.task, table.source, table.held, arrays, values, frames


def outcome(read):
    try:
        return read()
    except HomeroomError as error:
        return str(error)


@st.composite
def frames(draw):
    names = draw(st.permutations(["a", "b", draw(st.sampled_from(["c", "c", "c", " C", "label", "time"]))]))
    rows = draw(st.integers(0, 3))
    cells = st.lists(CELLS, min_size=rows, max_size=rows)
    frame = pl.DataFrame([pl.Series(name, draw(cells), pl.Float64).cast(draw(DTYPES), strict=False) for name in names])
    return draw(st.sampled_from([frame, frame.to_pandas(), frame.to_pandas().rename_axis("pupil")]))


@settings(seeded, max_examples=400)
@given(frames(), st.sampled_from(TASKS), st.sampled_from(SETTINGS))
def test_a_planned_frame_is_read_as_any_other(frame, task, chosen):
    def through(read):
        table, notes = read(frame, task, chosen)
        return described(table), notes

    assert outcome(lambda: through(loading.load_table)) == outcome(lambda: through(loading._converted))


@pytest.mark.parametrize("library", [pl, pd])
def test_a_plain_frame_is_converted_once_and_then_copied(library):
    task, calls = TASKS[0].model_copy(), []

    def read(*given):
        calls.append(given)
        return loading._converted(*given)

    for value in (1.5, 2.5):
        frame = library.DataFrame({"c": [3.0], "a": [value], "b": [np.nan]})
        table = plain_table(frame, task, Settings(), read)
        assert table.frame.select("a", "b", "c").rows() == [(value, None, 3)]
        assert not np.shares_memory(table.numbers, frame.to_numpy())
    assert len(calls) == 1


SPELLINGS = ["1", "0", "017", "2.5", "1.250", "-3e2", ""]
ODD = [
    *SPELLINGS,
    " ",
    " 4",
    "4 ",
    "+5",
    ".5",
    "1_0",
    "0x1",
    "1e",
    "4 ppm",
    "nan",
    "inf",
    "NA",
    "-",
    "on",
    "x",
    "Total",
]
ODD += ['"2,5"', '"1,250"', '"6"', '""', "1772438400"]


@seeded
@given(
    st.permutations(["x", "y", "mode", "label", "pupil", "ts", "hour"]),
    st.lists(st.sampled_from(SPELLINGS), min_size=3, max_size=3),
    st.lists(st.lists(st.sampled_from(ODD) | st.sampled_from(SPELLINGS), min_size=2, max_size=3), max_size=2),
    st.sampled_from(",;"),
)
def test_parsing_numbers_with_the_file_changes_nothing(load, names, usual, last, separator):
    # Beyond the rows that are looked at to choose the way.
    text = "".join(separator.join(row) + "\n" for row in [names[:3], *[usual] * 52, *last])

    def both():
        trained = load(text)
        return [
            (described(campus.tables["a"]["t"])[3:], campus.schema, [note.text for note in campus.notes])
            for campus in (trained, load(text, known=trained, for_scoring=True))
        ]

    quick = outcome(both)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loading, "is_reading", lambda *_: False)
        full = outcome(both)
    assert quick.partition("t.csv")[2] == full.partition("t.csv")[2] if isinstance(full, str) else quick == full


def test_clean_readings_are_never_held_as_text(write):
    path = write({"t.csv": "id,x\n007,1.5\n008,\n"}) / "t.csv"
    columns = read_sheet(path, Settings(), is_reading=lambda name: name == "x").columns
    assert [column.to_list() for column in columns.values()] == [["007", "008"], [1.5, None]]
