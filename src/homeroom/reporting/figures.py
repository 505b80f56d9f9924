"""The report's plots."""

from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from homeroom.federation.progress import Milestone
from homeroom.reporting import plots
from homeroom.reporting.words import Words

_LONGEST_NAME = 24


@plots.style()
def strips(
    values: Mapping[str, Sequence[float]], label: str, say: Words, *, zero: bool = False, percent: bool = False
) -> Markup:
    """A row for each task, a dot for each room, and a bar at their mean."""
    figure = plots.figure(height=0.7 + 0.34 * len(values))
    axes = figure.subplots()
    for row, own in enumerate(values.values()):
        apart = (np.arange(1, len(own) + 1) * 0.618 % 1 - 0.5) * 0.5  # so that equal values do not hide each other
        axes.plot(own, row + apart, "o", color=plots.ACCENT, alpha=0.55, markeredgewidth=0, markersize=5.5)
        axes.plot(np.mean(own), row, "|", color=plots.INK, markersize=17, markeredgewidth=1.8)
    _name_rows(axes, [say.task(task) for task in values])
    axes.set_xlabel(label)
    if zero:
        axes.axvline(0, color=plots.MUTED, linestyle=":", linewidth=1)
    if percent:
        axes.set_xlim(0, 1.1 * max(map(max, values.values())))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    return plots.svg(figure)


@plots.style()
def convergence(history: Sequence[Milestone], say: Words) -> Markup:
    figure = plots.figure(height=2.8)
    axes, tasks, lines = figure.subplots(), list(history[-1].losses), []
    for task in tasks:
        lines += axes.plot([step.round for step in history], [step.losses[task] for step in history], marker="o")
    axes.axhline(1, color=plots.MUTED, linestyle=":", linewidth=1)
    axes.set(xlabel=say.plain("training.round"), ylabel=say.plain("training.loss"), xlim=(0, None), ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(axes, lines, [say.task(task) for task in tasks])
    return plots.svg(figure)


def _name_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), list(map(_short, names)))
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(visible=False, axis="y")
    for row in range(0, len(names), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f4f6f9", linewidth=0, zorder=0)


def _legend(axes: Axes, lines: list[Line2D], names: list[str]) -> None:
    axes.figure.legend(lines, list(map(_short, names)), loc="outside upper right", ncols=5, handlelength=1.2)


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:11]}…{name[-12:]}"
