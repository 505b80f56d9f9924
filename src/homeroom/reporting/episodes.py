"""Alerts merged into episodes."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from homeroom.campus.table import DEVICE, PERSON, TIME, Table
from homeroom.scoring.reasons import beyond_limits

GAP = timedelta(hours=1)  # the false-alert budget in episodes a day counts on this


@dataclass(frozen=True)
class Episode:
    """One room's alerts for one task, each less than `GAP` after the last. Those without a time make one episode."""

    room: str
    task: str
    start: datetime | None  # by the campus's clocks
    end: datetime | None
    alerts: int
    over_limit: bool  # whether a reading broke an absolute limit
    strength: float  # the sum of its scores' excess over the threshold
    reason: str  # of its worst alert
    devices: list[str]  # worst first
    people: list[str]

    @property
    def gravity(self) -> tuple[bool, float]:
        return self.over_limit, self.strength


def episodes(room: str, table: Table, scored: pl.DataFrame, threshold: float) -> list[Episode]:
    """In order of time. `scored` has a row for each row of `table`."""
    broken = beyond_limits(table)
    alerts = (
        table.frame.select(TIME, DEVICE, PERSON)
        .hstack(scored.select("score", "alert", "reason"))
        .with_columns(over_limit=False if broken is None else broken.is_not_null())
        .filter(pl.col("alert") == 1)
        .sort(TIME)
    )
    merged = (
        alerts.with_columns(episode=(pl.col(TIME).diff() >= GAP).fill_null(pl.col(TIME).is_not_null()).cum_sum())
        .sort("over_limit", "score", descending=True, maintain_order=True)
        .group_by("episode")
        .agg(
            start=pl.col(TIME).min().dt.replace_time_zone(None),
            end=pl.col(TIME).max().dt.replace_time_zone(None),
            alerts=pl.len(),
            over_limit=pl.col("over_limit").any(),
            strength=(pl.col("score") - threshold).clip(0).sum(),
            reason=pl.col("reason").first(),
            devices=pl.col(DEVICE).drop_nulls().unique(maintain_order=True),
            people=pl.col(PERSON).drop_nulls().unique(maintain_order=True),
        )
        .sort("episode")
        .drop("episode")
    )
    return [Episode(room, table.task.name, **fields) for fields in merged.iter_rows(named=True)]
