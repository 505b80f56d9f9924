"""Dealing series (runs, cells, captures, walks) into rooms, and holding rows out so that none leaks into training."""

import numpy as np
import polars as pl

SERIES, ORDER, ROOM, TEST = "@series", "@order", "@room", "@test"
TEST_SHARE = 0.3
GAP = 20  # rows, at most, dropped between a series' training rows and its test rows, since neighbours are alike


def deal(rows: pl.DataFrame, rooms: int, rng: np.random.Generator, *, hold_out_series: bool) -> pl.DataFrame:
    """`rows`, which are in order of time within each SERIES, with their ROOM (from 0) and whether they are TEST rows.

    Whole series are held out if that is asked for and every room gets two. Otherwise the end of each series is.
    """
    series = rows.partition_by(SERIES, maintain_order=True)
    turns = rng.permutation(len(series))
    dealt = []
    for turn, one in zip(turns, series, strict=True):
        if hold_out_series and len(series) >= 2 * rooms:
            in_room = len(range(turn % rooms, len(series), rooms))
            parts = {bool(turn // rooms < round(TEST_SHARE * in_room)): one}
        else:
            cut = round((1 - TEST_SHARE) * len(one))
            parts = {False: one[: cut - min(GAP, len(one) // 50)], True: one[cut:]}
        # With fewer series than rooms, several rooms share a series, in consecutive stretches.
        homes = np.arange(turn, rooms, len(series)) if len(series) < rooms else np.array([turn % rooms])
        for test, part in parts.items():
            room = homes[np.arange(len(part)) * len(homes) // max(len(part), 1)]
            dealt.append(part.with_columns(pl.Series(ROOM, room), pl.lit(test).alias(TEST)))
    return pl.concat(dealt)
