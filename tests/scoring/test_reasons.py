"""A reason says what the deciding view found."""

import re
import tomllib

import numpy as np
import polars as pl
import pytest
from classroom import air, between

import homeroom
from homeroom.simulation import simulate

CHANGED = {  # the columns that each kind of incident changes, from the simulator's faults
    "jamming": {"sinr_db", "bandwidth_mbps", "delay_ms", "jitter_ms", "retry_pct", "down_kbps", "up_kbps"},
    "heart-rate": {"heart_rate_bpm"},
    "sensor-fault": {"heart_rate_bpm", "skin_temp_c"},
    "hijack": {"cpu_pct", "connections", "up_kbps", "down_kbps"},
}


def trained(folder, rows, **options):
    return homeroom.train({"room": {"air": rows}}, folder / "run", method="alone", **options)


def reasons(run, rows, where=True):
    return rows.hstack(homeroom.score_rows(run, "room", "air", rows)[["reason"]]).filter(where)["reason"]


@pytest.fixture(scope="module")
def co2(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("co2"), air(0, 14).select("time", "co2"))


def test_a_lone_reading_is_never_its_own_expectation(co2):
    rows = air(14, 7).select(
        "time", pl.col("co2") + 500 * (pl.col("time").dt.hour() == 3 * pl.col("time").dt.weekday())
    )
    said = re.findall(r"co2 is (\S+) \(expected about (\S+)\), (.*)", "\n".join(reasons(co2, rows).drop_nulls()))
    assert len(said) >= 28
    for value, expected, how in said:
        assert abs(float(value) - float(expected)) > 25  # the noise is 15
        assert (float(value) > float(expected)) == bool(re.search("high|rose", how))


def test_only_a_reading_that_moved_is_said_to_have_moved(co2):
    lesson, rows = between(344, 353), air(14, 1).select("time", "co2")
    empty = reasons(co2, rows.with_columns(co2=air(19, 1)["co2"]), lesson).drop_nulls()
    assert len(empty) > 20 and empty.str.ends_with("too low for this hour").all()
    spike = reasons(co2, rows.with_columns(pl.col("co2") + 300 * between(340, 340.1)), between(340, 340.1))
    assert re.fullmatch(
        r"co2 is 7\d\d \(expected about 4[23].*\), (and rose too fast|too high for this hour)", spike[0]
    )


def test_an_alert_that_lingers_names_the_reading_that_raised_it(tmp_path):
    run = trained(tmp_path, air(0, 2, minutes=1), experts=["own", "context"])
    rows = air(2, 1, minutes=1).with_columns(co2=pl.when(between(50, 50.01)).then(1500).otherwise("co2"))
    first, second = reasons(run, rows, between(50, 50.02))
    assert first.startswith("co2 is 1500 (expected about 4")
    assert re.fullmatch(r"co2 was 1500 \(expected about 4[23].*\) shortly before", second)


def test_readings_that_part_are_said_not_to_fit(tmp_path):
    x = np.random.default_rng(0).normal(size=(2, 500))
    run = trained(
        tmp_path, pl.DataFrame({"a": x[0], "b": x[0] + 0.05 * x[1], "c": x[0] - 0.05 * x[1]}), experts=["own"]
    )
    [reason] = reasons(run, pl.DataFrame({"a": [-1.0], "b": 1.0, "c": 1.0}))
    expected = re.fullmatch(r"a is -1 \(expected about (\S+)\), which does not fit the other readings", reason)
    assert float(expected[1]) == pytest.approx(1, abs=0.1)


def test_on_the_simulator_a_reason_first_names_a_column_that_the_incident_changed(tmp_path):
    campus = simulate(tmp_path / "campus", rooms=1, days=8, test_days=15)
    train, test = (
        pl.read_csv(part / "room-01/band.csv", infer_schema_length=None) for part in (campus.train, campus.test)
    )
    settings = tomllib.loads((campus.train / "homeroom.toml").read_text())
    settings["tasks"] = {"band": settings["tasks"]["band"]}
    run = homeroom.train({"room": {"band": train}}, tmp_path / "run", method="alone", settings=settings)
    alerts = homeroom.score_rows(run, "room", "band", test).with_columns(test["incident"]).filter(alert=1).drop_nulls()
    right = [reason.split()[0] in CHANGED[kind] for kind, reason in alerts.select("incident", "reason").rows()]
    assert len(right) > 100 and np.mean(right) >= 0.9
    jamming = alerts.filter(incident="jamming")["reason"]
    assert jamming.str.contains("sinr_db").mean() > 0.7 and jamming.str.contains("signal_dbm").mean() < 0.1
