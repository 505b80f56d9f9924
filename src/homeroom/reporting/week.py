"""Hours of stale air by weekday and hour, which show the lessons in which a room needs airing."""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from homeroom.campus.settings import Settings
from homeroom.episodes import air
from homeroom.episodes.episode import Episode
from homeroom.episodes.readings import SOURCE, WHEN
from homeroom.reporting.charts import clocks
from homeroom.reporting.overview import Air

_SCHOOL = range(8, 17)


class Week(NamedTuple):
    cells: dict[tuple[int, int], Air]  # by weekday, from 0 for Monday, and hour
    weekdays: list[int]
    hours: range  # those of school, and any other with bad air


def stale_air(rows: pl.DataFrame, column: str, broken: Iterable[Episode], settings: Settings) -> Week | None:
    """Counted as in `air.tallies`, but an hour has the time of its worst sensor."""
    for episode in (episode for episode in broken if episode.column == column):
        rows = rows.remove(pl.col(SOURCE).is_in(episode.sources), pl.col(WHEN).is_between(episode.first, episode.last))
    rows = clocks(rows.drop_nulls(column), settings).sort(SOURCE, WHEN)
    steps = rows.select(pl.col(WHEN).diff().over(SOURCE).fill_null(float("inf"))).to_series().to_numpy()
    hours, hour = pl.col("hours"), pl.col("clock").dt.truncate("1h")
    sums = [hours.sum(), *(hours.filter(pl.col(column) > level).sum().alias(str(level)) for level in air.LEVELS)]
    each = rows.with_columns(hours=air.hours_of(steps)).group_by(SOURCE, hour).agg(sums).drop(SOURCE)
    worst = each.group_by("clock").max()
    found = worst.group_by(weekday=pl.col("clock").dt.weekday() - 1, hour=pl.col("clock").dt.hour()).agg(
        pl.exclude("clock").sum()
    )
    cells = {(weekday, at): Air(*rest) for weekday, at, *rest in found.iter_rows()}
    bad = [place for place, one in cells.items() if one.above_1500]
    shown = [*_SCHOOL, *(at for _, at in bad)]
    weekdays = sorted({*range(5), *(weekday for weekday, _ in bad)})
    return Week(cells, weekdays, range(min(shown), max(shown) + 1)) if cells else None
