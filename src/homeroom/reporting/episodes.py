"""Alerts merged into episodes."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from homeroom.campus.table import DEVICE, PERSON, TIME, Table
from homeroom.scoring import changes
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
    column: str  # that most of its strength is put down to; empty where reasons name none
    reason: str  # of the worst alert about that column
    devices: list[str]  # those behind that column first
    people: list[str]

    @property
    def gravity(self) -> tuple[bool, float]:
        return self.over_limit, self.strength


def alike(episodes: Iterable[Episode]) -> list[list[Episode]]:
    """Episodes put together by the kind of problem that they show, in the order given."""
    kinds: dict[tuple[str, bool, str], list[Episode]] = {}
    for episode in episodes:
        kinds.setdefault((episode.task, episode.over_limit, episode.column), []).append(episode)
    return list(kinds.values())


def episodes(room: str, table: Table, scored: pl.DataFrame, threshold: float) -> list[Episode]:
    """In order of time. `scored` has a row for each row of `table`."""
    broken, names = beyond_limits(table), sorted(table.task.feature_names, key=len, reverse=True)
    leading = [pl.when(pl.col("reason").str.starts_with(f"{name} ")).then(pl.lit(name)) for name in names]
    alerts = (
        table.frame.select(TIME, DEVICE, PERSON)
        .hstack(scored.select("score", "alert", "reason"))
        .with_columns(over_limit=False if broken is None else broken.is_not_null())
        .filter(pl.col("alert") == 1)
        .with_columns(column=pl.coalesce(*leading, pl.lit("")), excess=(pl.col("score") - threshold).clip(0))
        .sort(TIME)
    )
    merged = (
        alerts.with_columns(episode=(pl.col(TIME).diff() >= GAP).fill_null(pl.col(TIME).is_not_null()).cum_sum())
        .sort(
            "over_limit",
            pl.col("excess").sum().over("episode", "column"),
            "score",
            descending=True,
            maintain_order=True,
        )
        .group_by("episode")
        .agg(
            start=pl.col(TIME).min().dt.replace_time_zone(None),
            end=pl.col(TIME).max().dt.replace_time_zone(None),
            alerts=pl.len(),
            over_limit=pl.col("over_limit").any(),
            strength=pl.col("excess").sum(),
            column=pl.col("column").first(),
            reason=pl.col("reason").first(),
            devices=pl.col(DEVICE).drop_nulls().unique(maintain_order=True),
            people=pl.col(PERSON).drop_nulls().unique(maintain_order=True),
        )
        .sort("episode")
        .drop("episode")
    )
    return [Episode(room, table.task.name, **fields) for fields in merged.iter_rows(named=True)]


def changed(room: str, table: Table, scored: pl.DataFrame) -> list[Episode]:
    """An episode for each lasting change, in order of time. The devices that tell it within a day share one."""
    told = changes.among(scored["reason"], table.task)
    merged = (
        table.frame.select(TIME, DEVICE, PERSON)[[change.row for change in told]]
        .hstack(pl.DataFrame(told, {"row": int, "column": str, "reason": str}, orient="row"))
        .sort("column", TIME)
        .group_by("column", episode=(pl.col(TIME).diff().dt.total_seconds() >= changes.GAP).fill_null(True).cum_sum())
        .agg(
            start=pl.col(TIME).min().dt.replace_time_zone(None),
            end=pl.col(TIME).max().dt.replace_time_zone(None),
            reason=pl.col("reason").first(),
            devices=pl.col(DEVICE).drop_nulls().unique(maintain_order=True),
            people=pl.col(PERSON).drop_nulls().unique(maintain_order=True),
        )
        .sort("start", "column")
        .drop("episode")
    )
    return [
        Episode(room, table.task.name, alerts=0, over_limit=False, strength=0.0, **fields)
        for fields in merged.iter_rows(named=True)
    ]
