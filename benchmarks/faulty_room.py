"""What one faulty room costs the others, and whether it is told.

    python benchmarks/faulty_room.py CAMPUS [--seeds N] [--faults NAME ...] [--no-privacy]

CAMPUS holds `train` and `test`, with classification tasks in CSV files. Each seed spoils another room, in all of its
tasks. Runs are paired: the sound run and the faulty ones draw the same noise. The ledger is a scratch one.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import homeroom
from homeroom.campus.loading import find_settings, load_campus
from homeroom.scoring.faults import DOUBT


def flipped(frame, task):
    """Every label becomes the next class."""
    return frame.with_columns(pl.col(task.label).replace(task.classes, [*task.classes[1:], task.classes[0]]))


def columns(step, change, spared=()):
    """A fault in every `step`-th numeric column."""
    return lambda frame, task: frame.with_columns(
        change(pl.col(number.name).cast(pl.Float64)).alias(number.name)
        for number in task.numbers[::step]
        if number.name in frame and number.type == "number" and number.quantity not in spared
    )


FAULTS = {
    "absent": None,  # the room takes no part, which is what a perfect defence would cost
    "flipped": flipped,
    "thousandfold": columns(1, lambda column: column * 1000),
    "fahrenheit": columns(1, lambda column: column * 1.8 + 32, ["temperature"]),  # reading refuses that one
    "nan": columns(2, lambda column: column * np.nan),
    "constant": columns(2, lambda column: column.drop_nulls().first()),
}


class PairedNoise:
    """The n-th draw is the same in every run, whatever the sizes of the draws before it."""

    def __init__(self, seed):
        self.generators = (np.random.default_rng([seed, draw]) for draw in itertools.count())

    def standard_normal(self, size):
        return next(self.generators).standard_normal(size)


def read(folder):
    rooms = sorted(room for room in folder.iterdir() if room.is_dir())
    return {room.name: {f.stem: pl.read_csv(f, infer_schema_length=None) for f in room.glob("*.csv")} for room in rooms}


def trial(train, test, settings, faulty, seed, privacy):
    """The other rooms' mean F1, and how many tasks were doubted in the faulty room and elsewhere."""
    with tempfile.TemporaryDirectory() as scratch:
        run = homeroom.train(train, f"{scratch}/run", settings=settings, privacy=privacy, generator=PairedNoise(seed))
        others = {room: tasks for room, tasks in test.items() if room != faulty}
        doubted = [room for room, task in run.places if any(DOUBT in note.text for note in run.cell(room, task).notes)]
        return homeroom.evaluate(run, others).overall["f1"], doubted.count(faulty), len(doubted) - doubted.count(faulty)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("campus", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--faults", nargs="*", choices=FAULTS, default=list(FAULTS))
    parser.add_argument("--no-privacy", action="store_true")
    args = parser.parse_args()
    train, test = read(args.campus / "train"), read(args.campus / "test")
    settings = find_settings(args.campus / "train")
    tasks, rows = load_campus(train, settings).schema.tasks, []
    for seed in range(args.seeds):
        faulty = list(train)[(3 * seed + 2) % len(train)]
        sound = trial(train, test, settings, faulty, seed, not args.no_privacy)
        rows.append(("none", sound[0], 0.0, *sound[1:]))
        for fault in args.faults:
            spoil = FAULTS[fault]
            spoilt = {name: spoil(frame, tasks[name]) for name, frame in train[faulty].items() if spoil}
            found = trial(train | {faulty: spoilt}, test, settings, faulty, seed, not args.no_privacy)
            rows.append((fault, found[0], sound[0] - found[0], *found[1:]))
    frame = pl.DataFrame(rows, schema=["fault", "f1", "cost", "doubted there", "doubted elsewhere"], orient="row")
    with pl.Config(float_precision=3, tbl_width_chars=120, fmt_table_cell_list_len=8, fmt_str_lengths=60):
        print(frame.group_by("fault", maintain_order=True).agg(pl.all().mean(), by_seed=pl.col("cost")))


if __name__ == "__main__":
    main()
