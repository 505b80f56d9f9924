"""Rows that several of a room's files hold."""

from dataclasses import replace

import numpy as np
import polars as pl

from homeroom.campus.sheet import Sheet
from homeroom.campus.table import LABEL, TIME, Table

_OVERLAP = 20  # rows in the same order


def overlaps(frames: list[pl.DataFrame], sheets: list[Sheet]) -> list[str]:
    """Without times, equal rows may be separate readings, so none is dropped. A long, varied run of them is noted."""
    hashes = [frame.drop(LABEL).hash_rows().to_numpy() for frame in frames]
    starts = {i: own[:_OVERLAP] for i, own in enumerate(hashes) if len(set(own[:_OVERLAP])) > _OVERLAP / 2}
    by_first: dict[int, list[int]] = {}
    for i, start in starts.items():
        by_first.setdefault(start[0], []).append(i)
    firsts = np.array(list(by_first), np.uint64)
    for other, own in enumerate(hashes):
        for at in np.flatnonzero(np.isin(own, firsts)):
            for i in by_first[own[at]]:
                if i != other and np.array_equal(starts[i], own[at : at + _OVERLAP]):
                    return [
                        f"{sheets[i].source} starts with rows that {sheets[other].source} also has. Without a time "
                        "column they count twice, so remove them from one file"
                    ]
    return []


def without_repeats(table: Table, heights: list[int]) -> Table:
    """Count once what several files hold. Equal rows within one file are separate readings, and a later label wins."""
    frame = table.frame
    # Comparing whole rows is slow, so hashes pick the few that are worth it.
    at = (frame.drop(LABEL).hash_rows().is_duplicated() & frame[TIME].is_not_null()).arg_true().to_numpy()
    if not len(at):
        return table
    file = pl.Series(np.searchsorted(np.cumsum(heights), at, side="right"))
    rows = frame[at].select(row=pl.struct([name for name in frame.columns if name != LABEL]), label=LABEL, file=file)
    rows = rows.with_columns(turn=pl.int_range(pl.len()).over("row", "file")).select(
        again=pl.int_range(pl.len()).over("row", "turn") > 0,
        label=pl.col("label").drop_nulls().last().over("row", "turn"),
    )
    relabelled = replace(table, frame=frame.with_columns(frame[LABEL].clone().scatter(at, rows["label"])))
    return relabelled.take(np.delete(np.arange(len(table)), at[rows["again"].to_numpy()]))
