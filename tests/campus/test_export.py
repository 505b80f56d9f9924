import csv

import pandas as pd
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from homeroom.campus.export import write_table


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.lists(st.text('=+-@\t\r\n ,"1a教', min_size=1), min_size=1))
def test_text_is_kept_and_never_a_formula(write, texts):
    path = write({}) / "a" / "t.csv"
    write_table(pl.DataFrame({"=name": texts, "score": -1.5}), path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        cells = [row[0] for row in csv.reader(file)]
    assert [cell.removeprefix("'") for cell in cells] == ["=name", *texts]
    assert all(cell[1:].replace(",", "").isdigit() for cell in cells if cell.lstrip()[:1] in tuple("=+-@"))


def test_pandas_reads_every_row_and_signed_classes_are_unchanged(tmp_path):
    write_table(pl.DataFrame({"预测": ["-1", "+2", None, "教室"]}), path := tmp_path / "t.csv")
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    assert pd.read_csv(path)["预测"].fillna("").tolist() == ["-1", "+2", "", "教室"]
