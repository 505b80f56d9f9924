"""Figures 2 to 6, and the gain by size of campus. Each comes with the numbers that it shows."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from homeroom.experiments.paper import tables
from homeroom.experiments.paper.intervals import margin, over_seeds
from homeroom.experiments.paper.results import PRODUCT, SIMULATED, Results
from homeroom.reporting import plots

Drawn = tuple[Figure, pl.DataFrame]

METHODS = {
    "p-admm": "p-ADMM",
    "admm": "ADMM",
    "fedavg": "FedAvg (no-ADMM)",
    "fedavgm": "FedAvg + momentum",
    "ditto": "Ditto",
    "tmc": "TMC",
    PRODUCT: "Default product",
}
_COLOURS = dict(zip(METHODS, (*plots.COLOURS[:6], plots.MUTED), strict=True))


def weights(results: Results) -> Drawn:
    """Figure 2. Rooms' sizes differ between seeds, which would hide the movement of p itself."""
    start = pl.col("p").sort_by("round").first().over("seed", "room", "task")
    moves = results.weights.with_columns(p_over_start=pl.col("p") / start)
    p = over_seeds(moves, ["room", "round"], "p", "p_over_start")
    f1 = over_seeds(results.curves.sort("room", "round"), ["room", "round"], "f1")
    figure, rooms = plots.figure(9, 4), p["room"].unique().sort()
    grid = figure.subplots(2, len(rooms), sharex=True, sharey="row")
    for (top, bottom), room in zip(grid.T, rooms, strict=True):
        _band(top, p.filter(room=room), "round", "p_over_start", label="Mean of the tasks", color=plots.ACCENT)
        bands = over_seeds(moves.filter(room=room, task="band"), ["round"], "p_over_start")
        _band(top, bands, "round", "p_over_start", label="Bands alone", color=plots.WARNING)
        _band(bottom, f1.filter(room=room), "round", "f1", marker="o", color=plots.ACCENT)
        top.set(title=room)
        bottom.set(xlabel="Round")
    grid[0, 0].set(ylabel="p, over its first value")
    grid[1, 0].set(ylabel="F1")
    _within(grid[1, 0], 0, 1)
    _legend(figure)
    return figure, p.join(f1, ["room", "round"], how="full", coalesce=True).sort("room", "round")


def latents(results: Results) -> Drawn:
    """Figure 3."""
    figure, rooms = plots.figure(9, 3.2), results.latents.partition_by("room", as_dict=True)
    for axes, ((room,), points) in zip(figure.subplots(1, len(rooms)), rooms.items(), strict=True):
        for (task,), own in points.partition_by("task", as_dict=True).items():
            axes.scatter(own["x"], own["y"], s=8, linewidths=0, label=task)
        axes.set(title=room, xticks=[], yticks=[])
    _legend(figure)
    return figure, results.latents.select("room", "task", "x", "y")


def times(results: Results) -> Drawn:
    """Figure 4."""
    found, figure = over_seeds(results.times, ["data", "room"], "seconds"), plots.figure(9, 2.8)
    axes, rooms = figure.subplots(), found.partition_by("room", as_dict=True)
    for place, ((room,), own) in enumerate(rooms.items()):
        x = np.arange(len(own)) + 0.22 * (place - (len(rooms) - 1) / 2)
        axes.bar(x, own["seconds"], 0.2, yerr=own[margin("seconds")], ecolor=plots.INK, label=room)
    axes.set(xticks=range(len(own)), xticklabels=own["data"], ylabel="Processor seconds", xlim=(-0.7, len(own) - 0.3))
    _within(axes, 0, np.inf)
    _legend(figure)
    return figure, found


def losses(results: Results) -> Drawn:
    """Figure 5."""
    found, figure = over_seeds(results.losses, ["form", "method", "round"], "loss"), plots.figure(9, 3.4)
    titles = {"several": "Several local steps a round, as in the paper", "best": "Each method's best form"}
    for axes, (form, title) in zip(figure.subplots(1, 2, sharey=True), titles.items(), strict=True):
        for (method,), own in found.filter(form=form).partition_by("method", as_dict=True).items():
            dashes = "-" if method in ("p-admm", "fedavg") else "--"  # curves that coincide must both show
            _band(axes, own, "round", "loss", label=METHODS[method], color=_COLOURS[method], linestyle=dashes)
        axes.set(title=title, xlabel="Round")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.axes[0].set(ylabel="Training loss, relative to a constant's")
    _legend(figure)
    return figure, found


def methods(results: Results) -> Drawn:
    """Figure 6."""
    shown = ("p-admm", "fedavgm", "fedavg", "ditto", "tmc", PRODUCT)
    found = over_seeds(tables.headlines(results), ["data", "room", "task"], *shown)
    rooms = found.filter(data=SIMULATED).partition_by("room", as_dict=True)
    real = found.filter(pl.col("data") != SIMULATED).partition_by("data", "task", as_dict=True)
    figure = plots.figure(9, 3.2 + 2.6 * bool(real))
    grid = figure.add_gridspec(1 + bool(real), 1)
    above = grid[0].subgridspec(1, len(rooms)).subplots(sharey=True, squeeze=False)[0]
    for axes, ((room,), own) in zip(above, rooms.items(), strict=True):
        _dots(axes, own, "task", shown)
        axes.set(title=room)
    above[0].set(ylabel="F1")
    _within(above[0], 0, 1.01)
    below = grid[1].subgridspec(1, len(real)).subplots(squeeze=False)[0] if real else ()
    for axes, ((data, task), own) in zip(below, real.items(), strict=True):
        _dots(axes, own, "room", shown)
        regression = results.cells.filter(data=data, task=task)["f1"].count() == 0
        axes.set(title=f"{data}: {task}", ylabel="R²" if regression else "F1")
        _within(axes, -np.inf if regression else 0, 1.01)
    _legend(figure)
    return figure, found


def sizes(results: Results) -> Drawn:
    found, figure = over_seeds(tables.gains(results), ["days", "task", "rooms"], "f1_gain"), plots.figure(9, 3)
    histories = found.partition_by("days", as_dict=True)
    grid = figure.subplots(1, len(histories), sharey=True, squeeze=False)[0]
    for axes, ((days,), part) in zip(grid, histories.items(), strict=True):
        axes.axhline(0, color=plots.MUTED, linewidth=0.8)
        for (task,), own in part.partition_by("task", as_dict=True).items():
            axes.plot(own["rooms"].cast(pl.String).to_list(), own["f1_gain"], marker="o", label=task)
        axes.set(title=f"{days} days of history", xlabel="Rooms")
    grid[0].set(ylabel="F1, less the room's own alone")
    _legend(figure)
    return figure, found


def _band(axes: Axes, frame: pl.DataFrame, x: str, y: str, **look: Any) -> None:
    (line,) = axes.plot(frame[x], frame[y], **look)
    low, high = frame[y] - frame[margin(y)], frame[y] + frame[margin(y)]
    axes.fill_between(frame[x], low, high, color=line.get_color(), alpha=0.15, linewidth=0)


def _dots(axes: Axes, frame: pl.DataFrame, x: str, shown: tuple[str, ...]) -> None:
    for place, method in enumerate(shown):
        places = np.arange(len(frame)) + 0.13 * (place - (len(shown) - 1) / 2)
        mean, spread = (frame[name].to_numpy() for name in (method, margin(method)))
        look: dict[str, Any] = {
            "fmt": "s" if method == PRODUCT else "o",
            "color": _COLOURS[method],
            "label": METHODS[method],
        }
        axes.errorbar(places, mean, spread, elinewidth=0.7, markersize=3.5, **look)
    axes.set(xticks=range(len(frame)), xticklabels=frame[x], xlim=(-0.5, len(frame) - 0.5))
    axes.xaxis.grid(visible=False)
    for place in range(1, len(frame), 2):
        axes.axvspan(place - 0.5, place + 0.5, color=plots.RULE, alpha=0.3, linewidth=0, zorder=0)


def _within(axes: Axes, low: float, high: float) -> None:
    """Intervals from few seeds reach beyond what a figure can be."""
    axes.set_ylim(*np.clip(axes.get_ylim(), low, high))


def _legend(figure: Figure) -> None:
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=len(entries))
