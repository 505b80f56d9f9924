"""A frame that needs no reading gives what reading it would."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from homeroom.campus.conversion import as_it_stands
from homeroom.campus.loading import find_settings, load_table
from homeroom.campus.schema import Number, Task
from homeroom.campus.settings import UNDECLARED, Settings

TASK = Task(name="t", numbers=(Number(name="a"), Number(name="b"), Number(name="c")))
cells = st.sampled_from([0.0, 1.5, -999.0, 1e300, np.inf, np.nan, None])


@given(st.lists(st.tuples(cells, cells, cells), max_size=3), st.permutations("abc"))
def test_a_polars_frame_gives_the_table_of_the_same_pandas_frame(rows, names):
    frame = pl.DataFrame(rows, dict.fromkeys(names, pl.Float64), orient="row")
    quick, read = (load_table(one, TASK, Settings())[0] for one in (frame, frame.to_pandas()))
    assert quick.frame.select(read.frame.columns).equals(read.frame) and quick.frame.width == read.frame.width
    assert dict(quick.frame.schema) == dict(read.frame.schema)
    for name in ("numbers", "labels", "blank"):
        np.testing.assert_array_equal(getattr(quick, name), getattr(read, name))


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        (TASK, {"missing": ["-999"]}),
        (TASK.model_copy(update={"numbers": (Number(name="a", failed=(-999,)), *TASK.numbers[1:])}), {}),
    ],
)
def test_codes_for_a_failed_reading_are_still_read_as_missing(task, settings):
    frame = pl.DataFrame({"a": [-999.0], "b": [1.0], "c": [2.0]})
    assert as_it_stands(frame, TASK, UNDECLARED, Settings(), "") is not None
    np.testing.assert_array_equal(load_table(frame, task, find_settings({}, settings))[0].numbers, [[np.nan, 1, 2]])
