"""SUTD campus 5G: a phone's radio readings on four indoor walks, labelled by their authors."""

from pathlib import Path

import polars as pl

from homeroom.campus.files import read_sheet
from homeroom.campus.importers.dealing import ORDER, SERIES
from homeroom.campus.importers.source import CSV, Dataset, column, moments, number
from homeroom.campus.settings import Settings

# Left out: `Label` and the other `lab_*` columns, and the corridor, cell and session, which all give the label away.
NUMBERS = ("RSRP", "RSRQ", "SINR", "PDSCH_MCS", "PUSCH_MCS", "PDSCH PRBs", "PUSCH PRBs", "throughput_DL")


def read(path: Path) -> tuple[str, pl.DataFrame]:
    sheet = read_sheet(path, Settings())
    label, time = number(sheet, "lab_anom"), moments(sheet, "Time")
    if (wrong := ~label.is_in([0.0, 1.0])).any():
        sheet.refuse(column(sheet, "lab_anom"), wrong, "is neither 0 nor 1. Mend or remove the row.")
    walk = pl.repeat(path.name.partition(".csv")[0].removesuffix("_Anomaly_label"), len(sheet), eager=True)
    readings = {name: number(sheet, name) for name in NUMBERS}
    return "link", pl.DataFrame(
        {SERIES: walk, ORDER: time, "time": time, "walk": walk} | readings | {"label": label.cast(pl.Int8)}
    )


SUTD = Dataset(
    credit="SUTD campus 5G (FCC Lab 2023)",
    labels="`label` is the authors' `lab_anom`",
    pattern=CSV,
    expected="its Lvl*_Anomaly_label.csv files",
    read=read,
    settings={"link": 'unit = "row"\nlabel = "label"\ntime = "time"\ndevice = "walk"'},
)
