"""Time and memory of what users call, as ratios beside a peer in the same run. Prints the figures of docs/speed.md.

    python benchmarks/speed.py CAMPUSES [train] [score] [help] [scale]

CAMPUSES holds the real campuses. `score` needs the extra `peers`. Run it on a machine that is doing nothing else.
"""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import polars as pl

HOMEROOM = Path(sys.executable).with_name("homeroom")
KNN = """
import sys, polars as pl
from pyod.models.knn import KNN
model = KNN().fit(pl.read_csv(sys.argv[1]).to_numpy())
pl.DataFrame({"score": model.decision_function(pl.read_csv(sys.argv[2]).to_numpy())}).write_csv(sys.argv[3])
"""
# A process begins with its parent's peak of memory, so a small one starts it.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6)
"""


def timed(*command):
    """Seconds and peak gigabytes of a whole process."""
    return tuple(map(float, subprocess.check_output([sys.executable, "-c", LAUNCHER, *map(str, command)]).split()))


def readings(rows, seed, columns=20):
    """Correlated readings from four regimes, the same for every seed."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    centres, mixing = world.normal(0, 2, (4, columns)), world.normal(0, 0.4, (columns, columns))
    return pl.DataFrame((centres[rng.integers(4, size=rows)] + rng.normal(size=(rows, columns)) @ mixing).round(3))


def write(path, frame):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.write_parquet(path) if path.suffix == ".parquet" else frame.write_csv(path)
    return path


def part_train(campuses, work):
    folders = sorted(path.parent for path in campuses.glob("*/train"))
    peer, _ = timed(sys.executable, Path(__file__).with_name("peers.py"), *folders)
    print(f"scikit-learn's forests, room by room: {peer:.1f} s")
    for turn in ("cold", "again"):
        found = {}
        for folder in folders:
            campus = shutil.copytree(folder / "train", work / turn / folder.name, copy_function=shutil.copyfile)
            campus.chmod(0o700)
            found[folder.name] = timed(HOMEROOM, "train", campus, "--out", work / f"{turn}-{folder.name}")
        whole = sum(seconds for seconds, _ in found.values())
        each = ", ".join(f"{name} {seconds:.1f} s {memory:.2f} GB" for name, (seconds, memory) in found.items())
        print(f"train, {turn}: {whole:.1f} s, {whole / peer:.2f} times the peer's time ({each})")


def part_score(campuses, work):
    from pyod.models.knn import KNN as Peer

    import homeroom

    train, new = write(work / "small/a/task.csv", readings(5000, 1)), write(work / "big/a/task.csv", readings(10**6, 2))
    timed(HOMEROOM, "train", work / "small", "--out", work / "run")
    peer = timed(sys.executable, "-c", KNN, train, new, work / "peer.csv")
    ours = timed(HOMEROOM, "score", work / "run", work / "big", "--out", work / "scored")
    print("a million rows: PyOD {:.1f} s {:.2f} GB, ours {:.1f} s {:.2f} GB".format(*peer, *ours), end=", ")
    print(f"{peer[0] / ours[0]:.2f} times as fast")

    run, model, row = homeroom.Run(work / "run"), Peer().fit(pl.read_csv(train).to_numpy()), readings(1, 3)
    calls = (lambda: model.decision_function(row.to_numpy()), lambda: homeroom.score_rows(run, "a", "task", row))
    peer, ours = (min(timeit.repeat(call, number=100, repeat=5)) * 10 for call in calls)
    print(f"one row: PyOD {peer:.2f} ms, ours {ours:.2f} ms, {peer / ours:.2f} times as fast")


def part_help(campuses, work):
    imports = (sys.executable, "-c", "import typer, typer.rich_utils, rich")
    peer, ours = (min(timed(*command)[0] for _ in range(10)) for command in (imports, (HOMEROOM, "--help")))
    print(f"--help: {ours:.3f} s, {ours / peer:.2f} times importing typer and rich")


def part_scale(campuses, work):
    sizes = {"base": (10, 1, 2000, 10), "rooms": (100, 1, 2000, 10), "tasks": (10, 10, 2000, 10)}
    sizes |= {"rows": (10, 1, 20_000, 10), "columns": (10, 1, 2000, 100)}
    sizes |= {"district": (100, 5, 20_000, 10)}
    for name, (rooms, tasks, rows, columns) in sizes.items():
        for room in range(rooms):
            for task in range(tasks):
                write(
                    work / name / f"room-{room}/task-{task}.parquet", readings(rows, 1 + room * tasks + task, columns)
                )
        seconds, memory = timed(HOMEROOM, "train", work / name, "--out", work / f"run-{name}")
        print(f"{rooms} rooms, {tasks} tasks, {rows} rows each, {columns} columns: {seconds:.1f} s {memory:.2f} GB")


def main():
    parts = {name.removeprefix("part_"): part for name, part in globals().items() if name.startswith("part_")}
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in sys.argv[2:] or parts:
        with tempfile.TemporaryDirectory() as work:
            os.environ["XDG_CACHE_HOME"] = work  # so that the first run compiles
            parts[name](Path(sys.argv[1]), Path(work))


if __name__ == "__main__":
    main()
