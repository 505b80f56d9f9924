"""What sharing gains when the pupil is the unit. Prints the figures of "Sharing" in docs/accuracy.md.

python benchmarks/sharing.py pupils CAMPUSES [PLOT]     the gain against the number of pupils
python benchmarks/sharing.py marks                      what ten confirmed episodes teach the other rooms
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import homeroom
from homeroom.campus.loading import load_campus
from homeroom.experiments.paper.trial import Trial, only, read, under
from homeroom.simulation import simulate

TESTED = 4  # rooms that are fitted and tested; they are the same at every size
MARKS = 10
KINDS = {"iot": "ventilation", "watch": "exfiltration", "phone": "exfiltration", "band": "heart-rate"}


def gains(train, test, sizes, figure):
    """By the number of pupils: the tested rooms' mean figure, less theirs alone."""
    campus = read(train)
    rooms = list(campus.tables)
    alone, found = Trial(under(campus, method="alone")).judged(None, test)[figure].mean(), {}
    for size in sizes:
        trial = Trial(only(campus, rooms[:size]), private=True)
        ids = [
            table.frame[table.identity]
            for own in trial.campus.tables.values()
            for table in own.values()
            if table.task.person
        ]
        found[pl.concat(ids).n_unique()] = trial.judged(trial.trained(), test)[figure].mean() - alone
    print(
        f"alone {alone:.3f};", ", ".join(f"{pupils} pupils {gain:+.3f}" for pupils, gain in found.items()), flush=True
    )
    return found


def some(test, scratch, tasks):
    for room in sorted(path for path in test.iterdir() if path.is_dir())[:TESTED]:
        (scratch / room.name).mkdir(parents=True)
        for task in tasks:
            shutil.copyfile(room / f"{task}.csv", scratch / room.name / f"{task}.csv")
    return scratch


def pupils(scratch, campuses, plot="pupils.png"):
    real, made = Path(campuses, "pupils"), simulate(scratch / "made", rooms=200, days=1, test_days=2)
    curves = {
        "pupils (real), F1": gains(
            real / "train", some(real / "test", scratch / "a", ["band", "tablet", "watch"]), (4, 10, 20, 40), "f1"
        ),
        "Simulated, one day, AUPRC": gains(
            made.train,
            some(made.test, scratch / "b", ["band", "phone", "tablet", "watch"]),
            (4, 10, 20, 40, 100, 200),
            "auprc",
        ),
    }
    axes = (figure := Figure(figsize=(6.5, 3), layout="constrained")).subplots()
    axes.axhline(0, color="grey", linestyle="--")
    for name, curve in curves.items():
        axes.plot(list(curve), list(curve.values()), marker="o", label=name)
    axes.set(xscale="log", xlabel="Pupils", ylabel="Gain over alone, at ε = 4")
    axes.set_xticks(ticks := [100, 250, 500, 1000, 2500, 5000], map(str, ticks))
    axes.minorticks_off()
    axes.legend(frameon=False, loc="center right")
    figure.savefig(plot, dpi=110)


def marks(scratch):
    """The first rooms gain the rows of ten incidents, labelled as marks label them. The last ten are tested."""
    made = simulate(scratch / "made", rooms=40, days=1, test_days=3)
    campus = read(made.train)
    rooms = list(campus.tables)
    new = load_campus(made.test, campus.settings, known=campus.schema, for_scoring=True).tables
    for task, kind in KINDS.items():
        is_kind = {
            room: pl.read_csv(made.test / room / f"{task}.csv").with_row_index().filter(incident=kind, label=1)
            for room in rooms
        }
        episodes = [
            (room, rows["index"].to_numpy())
            for room in rooms[:-10]
            for _, rows in is_kind[room].group_by("device", pl.col("time").str.slice(0, 10), maintain_order=True)
        ][:MARKS]
        tables, said = {room: dict(own) for room, own in campus.tables.items()}, []
        for room, rows in episodes:
            tables[room][task] = tables[room][task].followed_by(new[room][task].take(rows))
        for one in (campus, replace(campus, tables=tables)):
            trial = Trial(one, private=True)
            with trial.scratch_run(trial.trained()) as run:
                schema = one.schema.model_copy(update={"rooms": dict.fromkeys(rooms, (task,))})
                Trial(replace(one, schema=schema)).fit(run, rooms[-10:])
                alerts = {
                    room: homeroom.score_rows(run, room, task, made.test / room / f"{task}.csv")["alert"].to_numpy()
                    for room in rooms[-10:]
                }
            found = np.concatenate([own[is_kind[room]["index"]] for room, own in alerts.items()])
            false = np.concatenate([own[new[room][task].labels == 0] for room, own in alerts.items()])
            said.append(f"recall {found.mean():.2f} of {len(found)} rows at {false.mean():.1%} false")
        print(f"{task}, {kind}, in {len(dict(episodes))} rooms: without marks {said[0]}, with {said[1]}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"pupils": pupils, "marks": marks}[sys.argv[1]](Path(folder), *sys.argv[2:])
