"""Lumos5G: a phone's throughput and radio readings, each second of many runs around a loop in Minneapolis."""

import tarfile
import zlib
from pathlib import Path

import numpy as np
import polars as pl

from homeroom.campus.files import read_sheet
from homeroom.campus.importers.dealing import ORDER, SERIES
from homeroom.campus.importers.source import CSV, Dataset, column, number
from homeroom.campus.limits import check_size
from homeroom.campus.settings import Settings
from homeroom.errors import HomeroomError

UNAVAILABLE = 2**31 - 1  # Android's value for a reading that it does not have
NUMBERS = ("abstractSignalStr", "latitude", "longitude", "movingSpeed", "compassDirection", "lte_rssi", "lte_rsrp")
RADIO = ("lte_rsrq", "lte_rssnr", "nr_ssRsrp", "nr_ssRsrq", "nr_ssSinr")
CATEGORIES = {"nr_status": "nrStatus", "mobility": "mobility_mode", "direction": "trajectory_direction"}
PAST = 5  # seconds of a trace that foretell the next
REGRESSION = 'unit = "row"\nkind = "regression"\nlabel = "label"\ndevice = "run"\ncolumns.label.range = [0, 2000]'


def read(path: Path) -> tuple[str, pl.DataFrame]:
    if path.name.lower().endswith(".tar.gz"):
        return "throughput", read_traces(path)
    sheet = read_sheet(path, Settings())
    run = column(sheet, "run_num")
    rows = pl.DataFrame(
        {SERIES: run, ORDER: number(sheet, "seq_num"), "run": run}
        | {name: number(sheet, name).replace(UNAVAILABLE, None) for name in NUMBERS + RADIO}
        | {ours: column(sheet, theirs) for ours, theirs in CATEGORIES.items()}
        | {"tower": column(sheet, "tower_id"), "label": number(sheet, "Throughput").replace(UNAVAILABLE, None)}
    )
    return "link", rows.drop_nulls("label")


def read_traces(path: Path) -> pl.DataFrame:
    """An archive of logs of seconds and MB/s, cut into windows that do not overlap, so a reading is in one row only."""
    traces = []
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                check_size(path, "bytes when unpacked", member.offset_data + member.size)
                name = Path(member.name).name
                if (
                    member.isfile()
                    and name.endswith(".log")
                    and name[0] != "."
                    and (log := archive.extractfile(member))
                ):
                    mbps = 8 * np.array(log.read().split(), float).reshape(-1, 2)[:, 1]
                    windows = mbps[: len(mbps) - len(mbps) % (PAST + 1)].reshape(-1, PAST + 1)
                    rows = pl.DataFrame(
                        windows, [*(f"mbps_{s}s_ago" for s in range(PAST, 0, -1)), "label"], orient="row"
                    )
                    run = pl.lit(name.removesuffix(".log"))
                    traces.append(rows.select(run.alias(SERIES), run.alias("run"), pl.all()).with_row_index(ORDER))
        return pl.concat(traces)
    except tarfile.TarError, OSError, EOFError, zlib.error, ValueError:
        raise HomeroomError(
            f"{path} is not an archive of .log files with a second and a throughput on each line. Download it again."
        ) from None


LUMOS = Dataset(
    credit="Lumos5G (Narayanan et al., IMC 2020; CC BY 4.0)",
    labels="the set has no labels, so `label` is the throughput in Mbit/s, as a regression",
    pattern=CSV + r"|\.tar\.gz$",
    expected="its CSV table or a .tar.gz of its throughput traces",
    read=read,
    settings={"link": f'{REGRESSION}\ncolumns.tower.type = "category"', "throughput": REGRESSION},
    hold_out_series=True,
)
