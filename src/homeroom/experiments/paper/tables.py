"""The tables of the page, and the numbers behind its figures. A column `x ±` is the margin of the column `x`."""

import polars as pl

from homeroom.experiments.paper.intervals import over_seeds
from homeroom.experiments.paper.results import PRODUCT, SIMULATED, Results

_CELL = ["data", "seed", "room", "task", "budget"]


def side_by_side(cells: pl.DataFrame, figure: str) -> pl.DataFrame:
    """A column for each method, at each campus's own false-alert budget, so that differences are paired by seed."""
    own = cells.filter(pl.col("budget") == pl.col("budget").min().over("data"))
    return own.pivot("method", index=_CELL, values=figure)


def simulated(results: Results, figure: str) -> pl.DataFrame:
    return side_by_side(results.cells.filter(data=SIMULATED), figure)


def detection(results: Results) -> pl.DataFrame:
    """Table 1. Alerting on every row has a precision of the share s of incidents, and so an F1 of 2s / (1 + s)."""
    cells, share = results.cells.drop_nulls("recall"), pl.col("mean_label")
    product = cells.filter(method=PRODUCT).select(*_CELL, pl.col("f1", "false_alerts").name.prefix("product_"))
    ours = cells.filter(method="p-admm").join(product, _CELL, maintain_order="left")
    ours = ours.with_columns(always_f1=2 * share / (1 + share)).sort(
        pl.col("data") != SIMULATED, "data", "budget", "task"
    )
    figures = ("recall", "precision", "f1", "false_alerts", "always_f1", "product_f1", "product_false_alerts")
    return over_seeds(ours, ["data", "budget", "task"], *figures)


def fairness(results: Results) -> pl.DataFrame:
    """Table 2."""
    gain = pl.col("p-admm") - pl.col("admm")
    cells = simulated(results, "precision").with_columns(
        gain=gain, f1_gain=simulated(results, "f1").select(gain).to_series()
    )
    return over_seeds(cells, ["task"], "admm", "p-admm", "gain", "f1_gain", PRODUCT)


def headlines(results: Results) -> pl.DataFrame:
    """Each cell's F1, or R² for a regression, in a column for each method."""
    headline = pl.coalesce(name for name in ("f1", "r2") if name in results.cells.columns)
    return side_by_side(results.cells.with_columns(headline=headline), "headline")


def methods(results: Results) -> pl.DataFrame:
    """Figure 6, as the mean of the rooms."""
    return over_seeds(
        headlines(results), ["data", "task"], "p-admm", "admm", "fedavgm", "fedavg", "ditto", "tmc", PRODUCT
    )


def gains(results: Results) -> pl.DataFrame:
    """A row for each cell and size of campus, beside the same cell trained alone."""
    keys = ["seed", "days", "room", "task"]
    alone = results.sizes.filter(rooms=1).select(*keys, alone_f1="f1", alone_auprc="auprc")
    paired = results.sizes.filter(pl.col("rooms") > 1).join(alone, keys).sort("days", "rooms", "task", "seed")
    return paired.with_columns(
        f1_gain=pl.col("f1") - pl.col("alone_f1"),
        auprc_gain=pl.col("auprc") - pl.col("alone_auprc"),
        shared=pl.col("together").cast(pl.Float64),
    )


def sizes(results: Results) -> pl.DataFrame:
    return over_seeds(gains(results), ["days", "rooms"], "shared", "alone_f1", "f1", "f1_gain", "auprc_gain")
