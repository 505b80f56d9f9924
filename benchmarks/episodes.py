"""Episodes on simulated rooms: false ones over quiet days, then how incidents are found and named.

An incident is a stretch of one device's rows with one kind of fault. It is found if an episode of that device overlaps
it, and rightly named if the episode that has most of its readings is about the fault's problem.
"""

import argparse
import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

import polars as pl

import homeroom
from homeroom.campus.table import DEVICE, TIME
from homeroom.simulation import simulate

PROBLEMS = {
    "jamming": "interference",
    "ventilation": "ventilation",
    "heart-rate": "pulse",
    "sensor-fault": "sensor",
    "exfiltration": "upload",
    "hijack": "hijack",
}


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


def incidents(run, campus):
    """A row for each, with the problem and severity of its episode."""
    scored, found = homeroom.score(run, campus), []
    for outcome in scored.outcomes:
        faults = pl.read_csv(campus / outcome.room / f"{outcome.task.name}.csv", infer_schema=False)["incident"]
        rows = scored.tables[outcome.room][outcome.task.name].frame.with_columns(faults).sort(DEVICE, TIME)
        stretches = rows.group_by(DEVICE, "incident", stretch=pl.col("incident").rle_id())
        for device, fault, _, times in stretches.agg(pl.col(TIME).dt.epoch("s")).drop_nulls().iter_rows():
            covered = {
                place: sum(start <= time <= end for time in times for start, end in one.spans)
                for place, one in enumerate(outcome.episodes)
                if device in outcome.devices_of(one)
            }
            own = [place for place in covered if covered[place]]
            best = max(own, key=lambda place: (covered[place], outcome.episodes[place].gravity), default=None)
            is_sent = any(outcome.episodes[place].severity != "note" for place in own)
            found.append((fault, None if best is None else outcome.episodes[best].problem, is_sent))
    return pl.DataFrame(found, {"fault": str, "problem": str, "sent": bool}, orient="row").with_columns(
        found=pl.col("problem").is_not_null(), named=pl.col("problem").eq_missing(pl.col("fault").replace(PROBLEMS))
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rooms", type=int, default=3)
    parser.add_argument("--history", type=int, nargs="+", default=[14, 56])
    parser.add_argument("--quiet", type=int, default=56)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, split = Path(scratch), max(options.history)
        days = (split + options.quiet) * 5 // 7 + 1
        simulate(folder / "all", rooms=options.rooms, days=days, test_days=10, seed=options.seed)
        quiet = cut(folder / "all" / "train", folder / "quiet", split, split + options.quiet)
        for days in options.history:
            run = homeroom.train(
                cut(folder / "all" / "train", folder / f"{days}", split - days, split), folder / f"run{days}"
            )
            false = homeroom.score(run, quiet, remember=True).episodes.filter(pl.col("severity") != "note")
            found = incidents(run, folder / "all" / "test")
            print(f"{days} days of history: {len(false) / options.rooms / options.quiet:.3f} sent a quiet room a day")
            print(false.group_by("kind").len().rows())
            shares = [pl.len(), pl.col("found", "named", "sent").mean().round(3)]
            print(found.select(shares), found.group_by("fault").agg(shares).sort("fault"), sep="\n", flush=True)
