"""Time and memory of what users call, as ratios beside a peer in the same run. Prints the figures of docs/speed.md.

    python benchmarks/speed.py CAMPUSES [train] [demo] [score] [row] [help] [scale] [district]

CAMPUSES holds the real campuses. It needs the extra `peers`. Run it on a machine that is doing nothing else.
"""

import compileall
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import psutil

HOMEROOM = Path(sys.executable).with_name("homeroom")
KNN = """
import sys, polars as pl
from pyod.models.knn import KNN
model = KNN().fit(pl.read_csv(sys.argv[1]).to_numpy())
pl.DataFrame({"score": model.decision_function(pl.read_csv(sys.argv[2]).to_numpy())}).write_csv(sys.argv[3])
"""
PEER = sys.executable, Path(__file__).with_name("peers.py")
TURNS = 3


def timed(*command):
    """Seconds and peak gigabytes of a whole process with its children, whose memory is read five times a second."""
    start, peak, ended = time.perf_counter(), [0], threading.Event()
    child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    process = psutil.Process(child.pid)

    def look():
        while not ended.wait(0.2):
            with suppress(psutil.Error):
                peak.append(sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))

    threading.Thread(target=look).start()
    status = child.wait()
    ended.set()
    assert not status, command
    return time.perf_counter() - start, max(peak) / 1e9


def race(name, peer, ours):
    """The two take turns, since a shared machine's speed drifts. `ours` gives each turn's command."""
    turns = np.array([[timed(*peer), timed(*ours())] for _ in range(TURNS)])
    (theirs, own), ratios = np.median(turns, axis=0), turns[:, 0, 0] / turns[:, 1, 0]
    print(f"{name}: peer {theirs[0]:.1f} s {theirs[1]:.2f} GB, ours {own[0]:.1f} s {own[1]:.2f} GB;", end=" ")
    print(f"{np.median(ratios):.2f} times as fast (turns, the first with no cache: {ratios.round(2)})", flush=True)


def readings(rows, seed, columns=20):
    """Correlated readings from four regimes, the same for every seed."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    centres, mixing = world.normal(0, 2, (4, columns)), world.normal(0, 0.4, (columns, columns))
    return pl.DataFrame((centres[rng.integers(4, size=rows)] + rng.normal(size=(rows, columns)) @ mixing).round(3))


def write(path, frame):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.write_parquet(path) if path.suffix == ".parquet" else frame.write_csv(path)
    return path


def series(rows, seed, columns, devices):
    """With times, five minutes apart for each device."""
    turn = pl.int_range(pl.len())
    when = (datetime(2026, 1, 5) + turn // devices * timedelta(minutes=5)).dt.strftime("%Y-%m-%d %H:%M:%S")
    return readings(rows, seed, columns).with_columns(
        time=when, device=pl.format(f"sensor-{seed}-{{}}", turn % devices)
    )


def training(campus, work):
    """The command for a fresh copy, whose ledger is empty."""
    copy = shutil.copytree(campus, Path(tempfile.mkdtemp(dir=work), "campus"), copy_function=shutil.copyfile)
    copy.chmod(0o700)
    return HOMEROOM, "train", copy, "--out", copy.with_name("run")


def hundred_rooms(work):
    for room in range(100):
        write(work / f"hundred/train/room-{room}/task.csv", readings(2000, 1 + room, 10))
    (work / "hundred/train/homeroom.toml").write_text("[tasks.task]\n")
    return work / "hundred"


def part_train(campuses, work):
    for folder in (hundred_rooms(work), *sorted(path.parent for path in campuses.glob("*/train"))):
        race(f"train, {folder.name}", (*PEER, folder), partial(training, folder / "train", work))


def part_demo(campuses, work):
    """And on its campus, `refresh` with a further day and `forget`, beside `train`."""
    race("demo", (*PEER, hundred_rooms(work)), lambda: (HOMEROOM, "demo", "--out", work / "demo"))
    train, test = work / "demo/campus/train", work / "demo/campus/test"
    *_, campus, _, run = command = training(train, work)
    for path in campus.glob("homeroom-ledger*"):
        path.unlink()
    whole, _ = timed(*command)
    for path in campus.glob("*/*.csv"):
        old, new = (pl.read_csv(one, infer_schema=False) for one in (path, test / path.relative_to(campus)))
        write(
            path, pl.concat([old, new.filter(pl.col("time").str.head(10) == new["time"][0][:10]).select(old.columns)])
        )
    pupil = pl.read_csv(next(campus.glob("*/band.csv")))["pupil"][0]
    for name, *options in (("refresh",), ("forget", "--person", pupil, "--yes")):
        seconds, _ = timed(HOMEROOM, name, run, campus, *options)
        print(f"{name}: {seconds:.1f} s, {seconds / whole:.2f} of train's {whole:.1f} s")


def part_score(campuses, work):
    train, new = write(work / "small/a/task.csv", readings(5000, 1)), write(work / "big/a/task.csv", readings(10**6, 2))
    timed(HOMEROOM, "train", work / "small", "--out", work / "run")
    ours = HOMEROOM, "score", work / "run", work / "big", "--out", work / "scored", "--overwrite"
    race("a million rows", (sys.executable, "-c", KNN, train, new, work / "peer.csv"), lambda: ours)


def part_row(campuses, work):
    from pyod.models.knn import KNN as Peer
    from river.anomaly import HalfSpaceTrees

    import homeroom

    def compare(name, peer, rows):
        run, row = homeroom.train({"a": {"task": rows[:-1]}}, work / name), rows[-1:]
        calls = (peer, lambda: homeroom.score_rows(run, "a", "task", row))
        theirs, own = np.min([[timeit.timeit(call, number=50) * 20 for call in calls] for _ in range(10)], axis=0)
        print(f"one row: {name} {theirs:.3f} ms, ours {own:.2f} ms, {own / theirs:.1f} times as long")

    rows = readings(5001, 1)
    model, last = Peer().fit(rows[:-1].to_numpy()), rows[-1:]
    compare("PyOD", lambda: model.decision_function(last.to_numpy()), rows)
    trees, (*earlier, latest) = HalfSpaceTrees(seed=0), rows.select(pl.all().rank() / len(rows)).to_dicts()
    for row in earlier:
        trees.learn_one(row)
    compare("River", lambda: trees.score_one(latest), series(5001, 1, 20, 3))


def part_help(campuses, work):
    imports = (sys.executable, "-c", "import typer, typer.rich_utils, rich")
    peer, ours = (min(timed(*command)[0] for _ in range(10)) for command in (imports, (HOMEROOM, "--help")))
    print(f"--help: {ours:.3f} s, {ours / peer:.2f} times importing typer and rich")


def grown(work, rooms=10, rows=2000, columns=10, devices=0):
    """Train, with times and ids if there are `devices`."""
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        for room in range(1, rooms + 1):
            frame = series(rows, room, columns, devices) if devices else readings(rows, room, columns)
            write(Path(scratch, f"campus/room-{room}/task.csv"), frame)
        seconds, memory = timed(HOMEROOM, "train", Path(scratch, "campus"), "--out", Path(scratch, "run"))
    print(
        f"{rooms} rooms, {rows} rows, {columns} columns, {devices} devices: {seconds:.1f} s {memory:.2f} GB", flush=True
    )


def part_scale(campuses, work):
    for larger in ({}, {"rooms": 100}, {"rows": 20_000}, {"columns": 100}):
        grown(work, **larger)
        grown(work, **larger, devices=2)
    grown(work, devices=20)


def part_district(campuses, work):
    """A reading every five minutes for 65 days."""
    for rooms in (250, 1000):
        grown(work, rooms, 65 * 288, 6, 1)


def main():
    parts = {name.removeprefix("part_"): part for name, part in globals().items() if name.startswith("part_")}
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    # pip has done this for the peers, and does it for any install but an editable one.
    compileall.compile_dir(Path(importlib.util.find_spec("homeroom").origin).parent, quiet=1)
    for name in sys.argv[2:] or parts:
        with tempfile.TemporaryDirectory() as work:
            os.environ["XDG_CACHE_HOME"] = work  # so that the first run compiles
            parts[name](Path(sys.argv[1]), Path(work))


if __name__ == "__main__":
    main()
