"""False alerts and incidents on real time series, by half of their rooms. Prints the tables of docs/accuracy.md.

    python benchmarks/series.py CAMPUSES [campuses] [reasons]

CAMPUSES holds `servers`, `services` and `traffic`, each with `train` and `test`. Rooms with odd numbers are the
development half, on which settings are chosen. The others are only reported.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

import homeroom
from homeroom.campus.table import TIME
from homeroom.simulation import simulate

CHANGED = {  # the columns that each kind of the simulator's incidents can change
    "jamming": {"sinr_db", "bandwidth_mbps", "delay_ms", "jitter_ms", "retry_pct", "down_kbps", "up_kbps"},
    "ventilation": {"co2_ppm", "temperature_c", "humidity_pct"},
    "heart-rate": {"heart_rate_bpm"},
    "sensor-fault": {"co2_ppm", "temperature_c", "humidity_pct", "heart_rate_bpm", "skin_temp_c"},
    "exfiltration": {"up_kbps", "down_kbps", "cpu_pct", "connections"},
    "hijack": {"cpu_pct", "connections", "up_kbps", "down_kbps"},
}


def figures(table, scored):
    """An episode is false if no labelled row lies within an hour of it. A long one counts once for each six hours."""
    truth, alert = table.labels == 1, scored["alert"].to_numpy() == 1
    hours = table.frame[TIME].dt.epoch("s").to_numpy() / 3600
    incidents = np.cumsum(np.diff(truth, prepend=False) & truth)
    false = 0
    for episode in np.split(hours[alert], np.flatnonzero(np.diff(hours[alert]) >= 1) + 1) if alert.any() else ():
        if not np.any((hours[truth] >= episode[0] - 1) & (hours[truth] <= episode[-1] + 1)):
            false += 1 + np.ptp(episode) // 6
    return {
        "AUPRC": average_precision_score(truth, scored["score"]),
        "false alerts, %": 100 * alert[~truth].mean(),
        "incidents found": len(np.unique(incidents[truth & alert])) / incidents[-1],
        "false episodes a day": 24 * false / np.ptp(hours),
    }


def part_campuses(campuses, scratch):
    for name in ("servers", "services", "traffic"):
        run = homeroom.train(campuses / name / "train", scratch / name, ledger=scratch / f"{name}.ledger")
        scored = homeroom.score(run, campuses / name / "test")
        rooms = pl.DataFrame(
            {"rooms": "development" if int(room[-1]) % 2 else "reported"}
            | figures(scored.tables[room][task], scored.frames[room][task])
            for room, task in run.places
        )
        both = pl.concat([rooms, rooms.with_columns(rooms=pl.lit("all"))])
        print(name, both.group_by("rooms", maintain_order=True).agg(pl.all().mean().round(3)), flush=True)


def part_reasons(campuses, scratch):
    campus = simulate(scratch / "simulated")
    run, named = homeroom.train(campus.train, scratch / "run"), []
    scored = homeroom.score(run, campus.test)
    for room, task in run.places:
        kinds = pl.read_csv(campus.test / room / f"{task}.csv", infer_schema=False)["incident"]
        alerts = scored.frames[room][task].with_columns(kinds).filter(alert=1).drop_nulls("incident")
        for kind, reason in alerts.select("incident", "reason").rows():
            named.append([part.split()[0] in CHANGED[kind] for part in reason.split("; ")])
    first, some = np.mean([(one[0], any(one)) for one in named], axis=0)
    print(f"Of {len(named)} true alerts, {some:.1%} name a column that the incident changed, and {first:.1%} first.")


if __name__ == "__main__":
    parts = {"campuses": part_campuses, "reasons": part_reasons}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("campuses", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for part in options.parts:
            parts[part](options.campuses, Path(folder))
