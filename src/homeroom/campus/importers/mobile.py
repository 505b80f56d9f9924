"""Hourly traffic of mobile cells, from two Chinese contests. Neither has true labels, so incidents are injected."""

from pathlib import Path

import numpy as np
import polars as pl

from homeroom.campus.files import read_sheet
from homeroom.campus.importers.dealing import ORDER, ROOM, SERIES, TEST
from homeroom.campus.importers.source import CSV, Dataset, column, moments, number
from homeroom.campus.settings import Settings

SHARE = 0.045  # of each room's test rows
KINDS = ("surge", "exfiltration", "outage")
SETTINGS = 'unit = "row"\ntime = "time"\ndevice = "cell"\nignore = ["incident"]'


def read(path: Path) -> tuple[str, pl.DataFrame]:
    sheet = read_sheet(path, Settings())
    if sheet.get("community_id") is None:
        task, cell, time = "traffic", column(sheet, "小区编号"), moments(sheet, "日期")
        names = {"upload": ("上行业务量GB", "upload"), "download": ("下行业务量GB", "download")}
        readings = {ours: number(sheet, *theirs) for ours, theirs in names.items()}
    else:  # its `*_label` columns came from a detector, and are left behind
        task, cell, time = "usage", column(sheet, "community_id"), moments(sheet, "time")
        readings = {"upload": number(sheet, "upward_throughput"), "download": number(sheet, "downward_throughput")}
        readings |= {"users": number(sheet, "avg_user"), "active_users": number(sheet, "avg_activate_users")}
    rows = pl.DataFrame({SERIES: cell, ORDER: time, "time": time, "cell": cell} | readings)
    return task, rows.drop_nulls(["upload", "download"])


def inject(rows: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """One room's dealt rows, with episodes of 2 to 5 hours in its test rows, sized by each cell's training rows."""
    history = pl.col("upload", "download").filter(~pl.col(TEST))
    busy = rows.select(history.quantile(0.95).over(SERIES, ROOM)).to_numpy()
    usual = rows.select(history.median().over(SERIES, ROOM)).to_numpy()
    traffic, cell = rows.select("upload", "download").to_numpy().copy(), rows[SERIES].rle_id().to_numpy()
    free = rows[TEST].to_numpy() & (usual > 0).all(axis=1)
    incident = np.full(len(rows), "", "U12")
    left, episodes = int(np.ceil(SHARE * rows[TEST].to_numpy().sum())), int(rng.integers(len(KINDS)))
    for start in rng.permutation(np.flatnonzero(free)):
        if not left:
            break
        kind, span = KINDS[episodes % len(KINDS)], slice(start, start + min(int(rng.integers(2, 6)), left))
        if not free[span].all() or np.ptp(cell[span]):
            continue
        if kind == "outage":
            if (traffic[span, 1] < usual[span, 1]).any():  # nobody would miss a cell in its idle hours
                continue
            traffic[span] *= 0.02
        else:
            traffic[span] += busy[span] * rng.uniform(1.5, 3) * (1, kind == "surge")
        incident[span], free[span] = kind, False
        left, episodes = left - len(incident[span]), episodes + 1
    return rows.with_columns(
        upload=traffic[:, 0],
        download=traffic[:, 1],
        label=(incident != "").astype(int),
        incident=pl.Series(incident).replace("", None),
    )


MOBILE = Dataset(
    credit="Hourly traffic of mobile cells (the 2020 MathorCup contest, or the layout of a 2021 Chinese contest)",
    labels=f"the set has no labels, so surges, exfiltration and outages are injected into {SHARE:.1%} of the test rows",
    pattern=CSV,
    expected="its CSV tables",
    read=read,
    settings={"traffic": SETTINGS, "usage": SETTINGS},
    make_labels=inject,
)
