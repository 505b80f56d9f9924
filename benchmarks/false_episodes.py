"""How many false episodes a day quiet rooms raise under `watch`'s default budget, by the length of their history.

    python benchmarks/false_episodes.py [--rooms 3] [--history 14 56] [--quiet 56]

Simulated rooms with five tasks and no incidents are trained with the defaults on their last days of history, and
scored on the quiet days that follow, without a refresh, then on two weeks with incidents. Days are calendar days.
"""

import argparse
import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

import homeroom
from homeroom.campus.settings import LiveSettings
from homeroom.campus.table import DEVICE, LABEL, TIME
from homeroom.live.budget import opening_score
from homeroom.live.episodes import GAP
from homeroom.simulation import simulate


def cut(whole, out, first, last):
    """The campus's days from `first` up to `last`."""
    for path in whole.glob("*/*.csv"):
        rows = pl.read_csv(path, infer_schema=False)
        day = rows["time"].str.head(10).str.to_date()
        (out / path.parent.name).mkdir(parents=True, exist_ok=True)
        rows.filter((day - day.min()).is_between(timedelta(first), timedelta(last), "left")).write_csv(
            out / path.parent.name / path.name
        )
    shutil.copy(whole / "homeroom.toml", out)
    return out


def openers(run, campus, opening):
    """Each room and task's rows in order of time, with `opens` true where one would start an episode."""
    share = LiveSettings().episodes_per_day / len(run.manifest.campus.tasks)
    scored = homeroom.score(run, campus, episodes_per_day=share)
    for room, task in run.places:
        frame = scored.frames[room][task]
        least = opening_score(run.cell(room, task).model.normal, scored.alerts) if opening else -np.inf
        opens = (frame["alert"] == 1) & ((frame["score"] > least) | frame["reason"].str.contains("the limit of"))
        yield scored.tables[room][task].frame.with_columns(opens=opens, alert=frame["alert"] == 1).sort(TIME)


def episodes(run, campus, opening):
    starts = (pl.col(TIME).dt.epoch("s").diff().fill_null(GAP) >= GAP).cum_sum()
    return sum(
        rows.filter("alert").group_by(starts).agg(pl.col("opens").any())["opens"].sum()
        for rows in openers(run, campus, opening)
    )


def incidents_found(run, campus, opening):
    """An incident is a stretch of one device's labelled rows."""
    found = [
        rows.with_columns(stretch=pl.col(LABEL).rle_id().over(DEVICE))
        .filter(pl.col(LABEL) == 1)
        .group_by(DEVICE, "stretch")
        .agg(pl.col("opens").any())["opens"]
        for rows in openers(run, campus, opening)
    ]
    return pl.concat(found).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rooms", type=int, default=3)
    parser.add_argument("--history", type=int, nargs="+", default=[14, 56])
    parser.add_argument("--quiet", type=int, default=56)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, split = Path(scratch), max(options.history)
        simulate(folder / "all", rooms=options.rooms, days=(split + options.quiet) * 5 // 7 + 1, test_days=10)
        quiet = cut(folder / "all" / "train", folder / "quiet", split, split + options.quiet)
        for days in options.history:
            run = homeroom.train(
                cut(folder / "all" / "train", folder / f"{days}", split - days, split), folder / f"run{days}"
            )
            plain, raised = (episodes(run, quiet, opening) / options.rooms / options.quiet for opening in (False, True))
            before, after = (incidents_found(run, folder / "all" / "test", opening) for opening in (False, True))
            print(
                f"{days} days of history: {raised:.3f} false episodes a room a day; {after:.0%} of incidents found. "
                f"At the threshold alone: {plain:.3f} and {before:.0%}.",
                flush=True,
            )
