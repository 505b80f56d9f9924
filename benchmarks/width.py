"""Time and peak memory of the other commands, as whole processes, on a small campus and one ten times as large.

    python benchmarks/width.py [COMMAND...]

A plain peer runs beside each command that has one: polars, reading or writing the same files. It takes about four
minutes. Run it on a machine that is doing nothing else.
"""

import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl
from speed import HOMEROOM, timed

SIZES = {"small": (3, 3), "large": (6, 15)}  # rooms, and days of history
COMMANDS = ("simulate", "import", "init", "evaluate", "report", "audit")
TASK = "band"  # the one that is imported, and audited
READ = "import sys, pathlib, polars as pl\nfor path in pathlib.Path(sys.argv[1]).glob('*/*.csv'): pl.read_csv(path)"
SPLIT = """
import sys, polars as pl
for (room,), rows in pl.read_csv(sys.argv[1]).partition_by("room", as_dict=True, include_key=False).items():
    rows.write_csv(f"{sys.argv[2]}/{room}.csv")
"""


def rows_in(folder, pattern="*/*.csv"):
    return sum(path.read_bytes().count(b"\n") - 1 for path in folder.glob(pattern))


def measure(work, rooms, days, wanted):
    """For each command: its name, its rows, its seconds and gigabytes, and its peer's or None."""
    train, test, run = work / "campus/train", work / "campus/test", work / "run"
    made = timed(HOMEROOM, "simulate", work / "campus", "--rooms", rooms, "--days", days, "--test-days", days // 3)
    rows, test_rows = rows_in(train), rows_in(test)
    if "simulate" in wanted:
        yield "simulate", rows + test_rows, made, None
    if "import" in wanted:
        files = sorted(train.glob(f"*/{TASK}.csv"))
        table = pl.concat(
            pl.read_csv(path, infer_schema=False).with_columns(room=pl.lit(path.parent.name)) for path in files
        )
        table.write_csv(path := work / "table.csv")
        ours = timed(HOMEROOM, "import", "table", path, "--room-column", "room", "--out", work / "imported")
        yield "import", len(table), ours, timed(sys.executable, "-c", SPLIT, path, work)
    if "init" in wanted:
        copy = shutil.copytree(train, work / "copy", ignore=shutil.ignore_patterns("homeroom.toml"))
        yield "init", rows, timed(HOMEROOM, "init", copy), timed(sys.executable, "-c", READ, copy)
    if "audit" in wanted:
        for path in train.glob(f"*/{TASK}.csv"):
            (room := work / "audited" / path.parent.name).mkdir(parents=True)
            shutil.copy(path, room)
        yield (
            "audit",
            rows_in(work / "audited"),
            timed(HOMEROOM, "audit", work / "audited", "--out", work / "audit"),
            None,
        )
    on_a_run = {
        "evaluate": (test_rows, test),
        "report": (test_rows, "--test", test, "--out", work / "report.html"),
    }
    if on_a_run.keys() & wanted:
        yield "train", rows, timed(HOMEROOM, "train", train, "--out", run), None
    for name, (count, *arguments) in on_a_run.items():
        if name in wanted:
            yield name, count, timed(HOMEROOM, name, run, *arguments), None


def main():
    wanted, small = set(sys.argv[1:] or COMMANDS), {}
    if unknown := wanted - set(COMMANDS):
        sys.exit(f"There is no benchmark for {min(unknown)}. Choose among {', '.join(COMMANDS)}.")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as work:
        os.environ["XDG_CACHE_HOME"] = work
        for size, (rooms, days) in SIZES.items():
            print(f"{size}: {rooms} rooms, {days} days")
            for name, rows, (seconds, memory), peer in measure(Path(work, size), rooms, days, wanted):
                line = f"  {name:9}{rows:>10,} rows {seconds:6.2f} s {memory:.2f} GB"
                if peer:
                    line += f"; polars {peer[0]:.2f} s {peer[1]:.2f} GB, so {seconds / peer[0]:.1f} times as long"
                if name in small:
                    more, longer = rows / small[name][0], seconds / small[name][1]
                    line += f"; {longer:.1f} times the time for {more:.1f} times the rows"
                small.setdefault(name, (rows, seconds))
                print(line, flush=True)


if __name__ == "__main__":
    main()
