"""Means over seeds, with 95% intervals by Student's t."""

import math
from typing import NamedTuple

import polars as pl
from scipy.stats import t


class Estimate(NamedTuple):
    mean: float
    margin: float  # NaN from a single seed

    @property
    def positive(self) -> bool | None:
        """True if the whole interval lies above zero, False if none of it does, and otherwise None."""
        return True if self.mean > self.margin else False if self.mean + self.margin <= 0 else None

    def __format__(self, spec: str) -> str:
        return f"{self.mean:{spec}}" + ("" if math.isnan(self.margin) else f" ± {self.margin:{spec.lstrip('+')}}")


def margin(name: str) -> str:
    return f"{name} ±"


def over_seeds(frame: pl.DataFrame, by: list[str], *values: str) -> pl.DataFrame:
    """Each value's mean and margin for each group. Rows of one seed are averaged first, as they are not independent."""
    seeds = frame.group_by(*by, "seed", maintain_order=True).agg(pl.col(values).mean())
    found = seeds.group_by(by, maintain_order=True).agg(pl.col(values).drop_nulls())
    for name in values:
        count = found[name].list.len().to_numpy().astype(float)
        spread = found[name].list.std() * pl.Series(t.ppf(0.975, count - 1) / count.clip(1) ** 0.5)
        found = found.with_columns(found[name].list.mean(), spread.fill_null(math.nan).alias(margin(name)))
    return found.select(*by, *(column for name in values for column in (name, margin(name))))


def estimate(frame: pl.DataFrame, value: pl.Expr) -> Estimate:
    found = over_seeds(frame.with_columns(all=0, value=value), ["all"], "value")
    return Estimate(found["value"].item(), found[margin("value")].item())
