"""Homeroom beside its peers on real campuses. Prints the tables of docs/accuracy.md.

    python benchmarks/accuracy.py CAMPUSES [peers] [ours] [experts] [epsilon] [strain] [fairness] [groups]

CAMPUSES holds `pupils`, `devices`, `body`, `tabular`, `servers` and `incidents`, each with `train` and `test`. The
peers need the extra `peers`. Every run uses a scratch ledger and is thrown away.
"""

import argparse
import itertools
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from matplotlib.figure import Figure
from sklearn import metrics

import homeroom
from homeroom.simulation import simulate

HEADLINES = {
    "pupils": "f1",
    "devices": "f1",
    "body": "f1",
    "tabular": "auroc",
    "servers": "auprc",
    "incidents": "auprc",
}


def frames(folder):
    rooms = {}
    for task, (_, own) in peers.read(folder).items():
        for room, frame in own.items():
            rooms.setdefault(room, {})[task] = frame
    return rooms


def trained(campus, scratch, rooms=None, **options):
    options.setdefault("settings", campus / "train/homeroom.toml")
    return homeroom.train(rooms or campus / "train", Path(scratch, "run"), ledger=Path(scratch, "ledger"), **options)


def cells(campus, runs=1, rooms=None, test=None, **options):
    """Every room's and task's figures, in each of so many runs."""
    found = []
    for seed in range(runs):
        with tempfile.TemporaryDirectory() as scratch:
            run = trained(campus, scratch, rooms, seed=seed, **options)
            found.append(homeroom.evaluate(run, test or campus / "test").cells.to_pandas().assign(run=seed))
    return pd.concat(found)


def mean(found, figure):
    return found.groupby("task")[figure].mean().mean()


def worst(found, figure):
    return found.groupby(["task", "run"])[figure].min().mean()


def show(title, table):
    print(f"\n{title}\n{pd.DataFrame(table).round(3).to_string()}", flush=True)


def part_peers(campuses, runs, plots):
    measures = {
        "f1": lambda truth, said: metrics.f1_score(truth, said, labels=np.unique(truth), average="macro"),
        "auroc": metrics.roc_auc_score,
        "auprc": metrics.average_precision_score,
    }
    for name, figure in HEADLINES.items():
        table = {}
        for where in ("alone", "pooled"):
            answers = peers.answers(campuses / name, pooled=where == "pooled")
            found = pd.DataFrame(
                {"model": model, "task": task, "run": 0, figure: measures[figure](truth, said)}
                for model, task, truth, said in answers
            )
            for model, own in found.groupby("model"):
                table[f"{model}, {where}"] = {figure: mean(own, figure), "worst room": worst(own, figure)}
        show(name, pd.DataFrame(table).T)


def part_ours(campuses, runs, plots):
    for name, figure in HEADLINES.items():
        table = {}
        for way, options in {"alone": {"method": "alone"}, "default": {}, "no privacy": {"privacy": False}}.items():
            found = cells(campuses / name, runs if way == "default" else 1, **options)
            table[way] = {figure: mean(found, figure), "worst room": worst(found, figure)}
            table[way]["spread of runs"] = np.ptp([mean(own, figure) for _, own in found.groupby("run")])
            table[way] |= {other: mean(found, other) for other in ("recall", "false_alerts") if other in found}
        show(name, pd.DataFrame(table).T)


def part_experts(campuses, runs, plots):
    every, table = ["network", "mixtures", "own", "context"], {}
    for name, figure in HEADLINES.items():
        used = ["network", "own"] if figure == "f1" else every if name == "servers" else every[:3]
        table[name] = {
            f"without {left}": mean(cells(campuses / name, experts=[one for one in used if one != left]), figure)
            for left in used
        }
    show("Each expert left out", table)
    table = {
        name: {"without trees": mean(cells(campuses / name, experts=every, privacy=False), HEADLINES[name])}
        for name in ("devices", "incidents")
    }
    show("Without privacy", table)


def part_epsilon(campuses, runs, plots):
    figure, epsilons, table = Figure(figsize=(11, 2.8), layout="constrained"), [0.5, 1, 2, 4, 8], {}
    for axes, name in zip(figure.subplots(1, 4), ("pupils", "devices", "tabular", "incidents"), strict=True):
        headline = HEADLINES[name]
        alone = cells(campuses / name, runs, method="alone").groupby("task")[headline].mean()
        found = [cells(campuses / name, runs, epsilon=e).groupby("task")[headline].mean() for e in epsilons]
        table[name] = {"alone": alone.mean()} | {f"ε = {e}": one.mean() for e, one in zip(epsilons, found, strict=True)}
        table[f"{name}, least gain"] = {f"ε = {e}": (one - alone).min() for e, one in zip(epsilons, found, strict=True)}
        axes.plot(epsilons, [one.mean() for one in found], marker="o", label="together")
        axes.axhline(alone.mean(), color="grey", linestyle="--", label="alone")
        axes.set(title=name, xscale="log", xlabel="ε", ylabel=headline.upper())
        axes.set_xticks(epsilons, map(str, epsilons))
        axes.set_ylim(alone.mean() - 0.04, alone.mean() + 0.14)
        axes.minorticks_off()
    figure.axes[1].legend(frameon=False, loc="upper left")
    figure.savefig(plots / "epsilon.png", dpi=110)
    show("By epsilon, and the task that gains least over alone", table)


def part_strain(campuses, runs, plots):
    """Unlabelled anomalies among the training rows, one room's known incidents, and a newcomer."""
    campus = campuses / "tabular"
    train, test, dirty = frames(campus / "train"), frames(campus / "test"), {}
    for task in sorted({task for own in test.values() for task in own}):
        having = [room for room in test if task in test[room]]
        # Rooms are tested on the same anomalies, so a third of them is kept from every test to pollute with.
        odd = pd.concat(test[room][task].query("label == 1") for room in having).drop_duplicates()
        spare = odd.sample(frac=1 / 3, random_state=0)
        for seed, room in enumerate(having):
            added = spare.sample(round(0.02 * len(train[room][task])), replace=True, random_state=seed)
            dirty.setdefault(room, {})[task] = pd.concat([train[room][task], added.drop(columns="label")])
            test[room][task] = test[room][task].merge(spare, how="left_anti").dropna(axis=1, how="all")
    table = {
        way: mean(cells(campus, runs, rooms=rows, test=test), "auroc")
        for way, rows in (("clean", train), ("2%", dirty))
    }
    show("tabular, AUROC with unlabelled anomalies", {"auroc": table})

    campus, table = campuses / "incidents", {}
    train, test = frames(campus / "train"), frames(campus / "test")
    normal = {room: {task: frame.query("label == 0") for task, frame in own.items()} for room, own in train.items()}
    ten = {
        task: pd.concat([frame, pd.concat(own.get(task) for own in train.values()).query("label == 1")[:10]])
        for task, frame in normal["room-01"].items()
    }
    del test["room-01"]
    for way, options in {"default": {}, "no privacy": {"privacy": False}}.items():
        known = {"none known": normal, "ten in one room": normal | {"room-01": ten}}
        table[way] = {
            name: mean(cells(campus, runs, rooms=rows, test=test, **options), "recall") for name, rows in known.items()
        }
    show("incidents, the other rooms' recall", table)

    campus, table = campuses / "devices", {}
    train, test = frames(campus / "train"), frames(campus / "test")
    own, test = train.pop("room-01"), {"room-01": {task: test["room-01"][task] for task in ("phone", "iot", "tablet")}}
    few, many = (
        {"room-01": {task: own[task].sample(frac=1, random_state=0)[:rows] for task in test["room-01"]}}
        for rows in (30, 500)
    )
    for (way, options), seed in itertools.product({"joined": {}, "alone": {"method": "alone"}}.items(), range(runs)):
        with tempfile.TemporaryDirectory() as scratch:
            run = trained(campus, scratch, train if way == "joined" else few | {"other": own}, seed=seed, **options)
            table[way, seed] = {
                name: homeroom.evaluate(homeroom.refresh(run, rows), test).overall["f1"]
                for name, rows in (("30 rows", few), ("500 rows", many))
            }
    show("devices, a new room's F1", pd.DataFrame(table).T.groupby(level=0).mean())


def part_fairness(campuses, runs, plots):
    with tempfile.TemporaryDirectory() as scratch:
        simulate(Path(scratch, "simulated"))
        for campus in (campuses / "devices", Path(scratch, "simulated")):
            table = {}
            for method in ("p-admm", "admm", "fedavgm", "ditto"):
                found = cells(campus, 5, method=method, experts=["network"], privacy=False)
                table[method] = {"f1": mean(found, "f1"), "worst room": worst(found, "f1")}
            show(f"{campus.name}, the network alone without privacy, five seeds", pd.DataFrame(table).T)


def part_groups(campuses, runs, plots):
    """Each group's F1 on `tablet`, over all rooms' rows, as λ rises."""
    campus, table = campuses / "devices", {}
    settings = peers.read(campus / "train")["tablet"][0]
    train, test = (
        {room: {"tablet": own["tablet"]} for room, own in frames(campus / part).items()} for part in ("train", "test")
    )
    for weight, seed in itertools.product((0, 0.2, 0.4, 0.6, 0.8, 1), range(5)):
        chosen = {"tasks": {"tablet": settings}, "training": {"fairness": weight}}
        with tempfile.TemporaryDirectory() as scratch:
            run = trained(campus, scratch, train, settings=chosen, experts=["network"], privacy=False, seed=seed)
            for part, rooms in (("Training rows", train), ("Test rows", test)):
                said = homeroom.score(run, rooms).frames
                rows = pd.concat(
                    own["tablet"].assign(said=said[room]["tablet"].prediction) for room, own in rooms.items()
                )
                for group, own in rows.groupby(settings["group"]):
                    table.setdefault((part, group), {})[weight, seed] = metrics.f1_score(
                        own.label, own.said, average="macro"
                    )
    table = pd.DataFrame(table).groupby(level=0).mean()
    figure = Figure(figsize=(7, 2.8), layout="constrained")
    for axes, part in zip(figure.subplots(1, 2, sharey=True), ("Training rows", "Test rows"), strict=True):
        axes.plot(table[part], marker="o", label=list(table[part]))
        axes.set(title=part, xlabel="λ")
    figure.axes[0].set(ylabel="Macro F1")
    figure.axes[1].legend(frameon=False, title=settings["group"])
    figure.savefig(plots / "groups.png", dpi=110)
    show("tablet, each group's F1 by λ, five seeds", table)


def main():
    parts = {name.removeprefix("part_"): part for name, part in globals().items() if name.startswith("part_")}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("campuses", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--plots", type=Path, default=Path())
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # the peers' notices about convergence
    for name in arguments.parts:
        parts[name](arguments.campuses, arguments.runs, arguments.plots)


if __name__ == "__main__":
    main()
