"""One column's readings over time, with its limits, its usual range and its episodes."""

import io
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from homeroom.campus.quantities import with_declared_limits
from homeroom.campus.schema import Task
from homeroom.campus.settings import UNDECLARED, Settings
from homeroom.episodes.episode import Episode
from homeroom.episodes.readings import SOURCE, WHEN
from homeroom.episodes.rules import level_rules
from homeroom.reporting import plots
from homeroom.reporting.words import Words
from homeroom.scoring.timeline import DAY, HOUR

USUAL = 28 * DAY  # before a chart's start; the usual range is that of these days
COLOURS = (plots.ACCENT, "#009e73", "#7a5195", "#56b4e9")  # as the legend's in overview.css
_LONGEST_APART = 10 * DAY  # a longer chart has a point for each day
_POINTS = 700
_DRAWING = threading.Lock()  # matplotlib's settings are global


@dataclass(frozen=True)
class Chart:
    task: Task
    column: str
    start: float
    end: float
    sources: Sequence[str]  # that get a line each; without any, there is one line for the mean
    episodes: Sequence[Episode] = ()  # whose times are shaded
    peak: float | None = None  # the value to ring

    def limits(self, settings: Settings) -> list[float]:
        task = with_declared_limits(self.task, settings.tasks.get(self.task.name, UNDECLARED))
        number = next(number for number in task.numbers if number.name == self.column)
        return sorted({rule.level for rule in level_rules(number, task, settings.episodes) if rule.level})


def apart(sources: Iterable[str], start: float, end: float) -> list[str]:
    """The sources, if they are few enough and the time short enough for a line each."""
    listed = list(dict.fromkeys(sources))
    return listed if len(listed) <= len(COLOURS) and end - start <= _LONGEST_APART else []


def around(episode: Episode, task: Task) -> Chart | None:
    """The readings around an episode's last week, or around the start of a silence."""
    numbers = sorted(task.numbers, key=lambda one: (one.name != episode.column, one.quantity is None))
    if not (episode.start and numbers):
        return None
    first, last = max(episode.first, episode.last - 7 * DAY), episode.last
    if episode.kind == "silent":
        first, last = episode.first, min(last, episode.first + 3 * DAY)
    margin = min(max((last - first) / 2, 4 * HOUR), 1.5 * DAY)
    start, end = first - margin, last + margin / 2
    peak = episode.peak if numbers[0].name == episode.column and episode.kind in ("limit", "unusual") else None
    return Chart(task, numbers[0].name, start, end, apart(filter(None, episode.sources), start, end), [episode], peak)


def draw(chart: Chart, rows: pl.DataFrame, settings: Settings, say: Words, *, narrow: bool = False) -> bytes:
    """As SVG. `rows` are as `readings.series` gives them, and reach back over the `USUAL` days."""
    rows = rows.select(WHEN, SOURCE, value=pl.col(chart.column).cast(pl.Float64)).drop_nulls()
    shown = rows.filter(pl.col(WHEN).is_between(chart.start, chart.end))
    shown = shown.filter(pl.col(SOURCE).is_in(chart.sources)) if chart.sources else shown
    usual, (width, height) = _usual(chart, rows, settings), (330, 250) if narrow else (1000, 280)
    with _DRAWING, plots.style():
        figure = Figure((width / 96, height / 96))
        axes = figure.add_axes((46 / width, 26 / height, 1 - 60 / width, 1 - 34 / height))
        axes.set_xlim(chart.start, chart.end)
        axes.set_xticks(*_ticks(chart, ZoneInfo(settings.timezone), say, 4 if narrow else 12))
        if len(shown):
            axes.fill_between(usual[0], usual[1], usual[2], color="#dfe9e2", linewidth=0)
            _lines(axes, chart, shown, settings)
            _limits(axes, chart, settings, np.concatenate([shown["value"], *usual[1:]]))
        else:
            axes.set_yticks([])
            axes.text(0.5, 0.5, say.plain("chart.empty"), ha="center", size=11, transform=axes.transAxes)
        least = (chart.end - chart.start) * 4 / width  # so that a moment can be seen
        spans = [
            (start - least / 2, end - start + least)
            for episode in chart.episodes
            for start, end in episode.spans
            if end >= chart.start and start <= chart.end
        ]
        axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), color="#f6b26b", alpha=0.3, linewidth=0)
        figure.savefig(drawn := io.BytesIO(), format="svg", metadata=plots.NO_METADATA, transparent=True)
    return drawn.getvalue()


def clocks(rows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """With the campus's wall `clock`."""
    instant = (pl.col(WHEN) * 1e3).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
    return rows.with_columns(clock=instant.dt.convert_time_zone(settings.timezone).dt.replace_time_zone(None))


def _usual(chart: Chart, rows: pl.DataFrame, settings: Settings) -> list[np.ndarray]:
    """Times, lows and highs: the middle 80% of readings outside episodes, by hour, and for days off apart."""
    starts, ends = np.array([span for one in chart.episodes for span in one.spans] or [(0, 0)]).T
    times = rows[WHEN].to_numpy()
    rows = rows.filter(np.searchsorted(np.sort(starts), times, "right") == np.searchsorted(np.sort(ends), times))
    earlier = rows.filter(pl.col(WHEN).is_between(chart.start - USUAL, chart.start))
    is_enough = len(earlier) and earlier[WHEN][-1] - earlier[WHEN][0] >= 7 * DAY
    clock, is_long = pl.col("clock"), chart.end - chart.start > _LONGEST_APART
    is_off = (clock.dt.weekday() > 5) | clock.dt.date().is_in(settings.holidays)
    slot = pl.lit(0) if is_long else is_off.cast(pl.Int32) * 24 + clock.dt.hour()
    known = clocks(earlier if is_enough else rows.filter(pl.col(WHEN) <= chart.end), settings).with_columns(slot=slot)
    ranges = known.group_by("slot").agg(low=pl.col("value").quantile(0.1), high=pl.col("value").quantile(0.9))
    step = DAY if is_long else HOUR
    hours = pl.DataFrame({WHEN: np.arange(chart.start // step * step - step / 2, chart.end + step, step)})
    found = clocks(hours, settings).with_columns(slot=slot).join(ranges, "slot", "left", maintain_order="left")
    return [found[name].to_numpy() for name in (WHEN, "low", "high")]


def _lines(axes: Axes, chart: Chart, rows: pl.DataFrame, settings: Settings) -> None:
    value, length = pl.col("value"), chart.end - chart.start
    step = length / (_POINTS if chart.sources else 60 if length < 2 * DAY else 170)
    slot = pl.col("clock").dt.date() if length > _LONGEST_APART else pl.col(WHEN) // step
    groups = [rows.filter(pl.col(SOURCE) == source) for source in chart.sources] or [rows]
    for own, colour in ((own, colour) for own, colour in zip(groups, COLOURS, strict=False) if len(own)):
        binned = clocks(own, settings).group_by(slot=slot)
        points = binned.agg(pl.col(WHEN).mean(), mean=value.mean(), low=value.min(), high=value.max()).sort(WHEN)
        # A line must not cross a silence.
        steps = np.diff(points[WHEN].to_numpy())
        breaks = np.flatnonzero(steps > max(3 * np.median(steps), HOUR / 2)) + 1 if len(steps) else np.array([], int)
        when, mean, low, high = (
            np.insert(one.to_numpy(), breaks, np.nan) for one in points[WHEN, "mean", "low", "high"]
        )
        if (high > low).any():
            axes.fill_between(when, low, high, color=colour, alpha=0.2, linewidth=0)
        alone = np.isnan(np.pad(mean, 1, constant_values=np.nan))
        dots = np.ones(len(mean), bool) if len(points) < 40 else alone[:-2] & alone[2:]
        axes.plot(when, mean, color=colour, linewidth=1.3, marker="o", markersize=3, markevery=dots.tolist())
    if chart.peak is not None and chart.episodes:
        during = rows.filter(pl.col(WHEN).is_between(chart.episodes[0].first - 60, chart.episodes[0].last + 60))
        for at, _, nearest in during.sort((value - chart.peak).abs()).head(1).iter_rows():
            if abs(nearest - chart.peak) <= 0.02 * abs(chart.peak):
                axes.plot(at, nearest, "o", markersize=10, markerfacecolor="none", color=plots.ALERT, mew=1.6)


def _limits(axes: Axes, chart: Chart, settings: Settings, values: np.ndarray) -> None:
    """Those near enough not to flatten the readings."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    reach = 1.5 * (high - low)
    near = [level for level in chart.limits(settings) if low - reach / 3 <= level <= high + reach]
    near = [level for level in near if level <= high] + [level for level in near if level > high][:1]
    for level in near:
        axes.axhline(level, color=plots.ALERT, linestyle=(0, (4, 3)), linewidth=1)
        axes.text(0.004, level, f"{level:,g}", color=plots.ALERT, va="bottom", transform=axes.get_yaxis_transform())
    low, high = min([low, *near]), max([high, *near])
    pad = 0.07 * (high - low) or 1
    axes.set_ylim(low - pad, high + pad)
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.yaxis.set_major_formatter(lambda tick, _: f"{tick:,g}" if abs(tick) < 1e4 else f"{tick / 1e3:g}k")


def _ticks(chart: Chart, zone: ZoneInfo, say: Words, most: int) -> tuple[list[float], list[str]]:
    """At round hours or days of the campus's clock. Midnight shows the date."""
    length = (chart.end - chart.start) / HOUR
    step = next((hours for hours in (1, 2, 3, 6, 12, 24, 48, 168, 336) if length / hours <= most), 672)
    first = datetime.combine(datetime.fromtimestamp(chart.start, zone).date(), time(), zone)
    first -= timedelta(first.weekday() if step >= 168 else 0)
    times = (first + timedelta(hours=step * count) for count in range(int((length + 192) / step) + 2))
    inside = [one for one in times if chart.start <= one.timestamp() < chart.end]

    def label(one: datetime) -> str:
        if one.hour:
            return f"{one:%H:%M}"
        day = say.plain("calendar.tick", day=one.day, month=say.month(one))
        return f"{say.weekday(one.weekday())} {day}" if most > 5 and step < 168 else day

    return [one.timestamp() for one in inside], [label(one) for one in inside]
