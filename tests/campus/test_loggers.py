"""Files as real loggers and building systems write them."""

import io
import uuid
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
import xlsxwriter
from campus.test_files import workbook
from pyarrow import parquet

from homeroom.campus.loading import find_settings
from homeroom.campus.quantities import limits_in_words
from homeroom.campus.table import PERSON, TIME
from homeroom.errors import HomeroomError
from homeroom.scoring.reasons import beyond_limits

T0 = datetime(2026, 3, 2, 8, tzinfo=UTC)
NAMES = {
    ("co2", 800): [
        *(
            "sensor.a101_co2",
            "RM101 ZN02 CO2",
            "CO2, ppm (LGR S/N: 1)",
            "SCD30 CO2",
            "ZN-CO2",
            "eCO2",
            "CO₂",
            "101_co2",
        ),
        *("sensor.a101_carbon_dioxide", "教室二氧化碳浓度", "sensor.esp32_co2"),
    ],
    ("heart-rate", 80): ["bpm", "Heart Rate (count/min)", "beats per minute", "HR (bpm)", "HeartRate"],
    ("temperature", 21): ["Temperature_Celsius(℃)", "Room 1 Temp", "sensor.co2_monitor_temperature", "ZN-T", "tempC"],
    ("humidity", 45): ["humid", "RH, % (LGR S/N: 1, SEN S/N: 1)", "Relative humidity(%)"],
    (None, 800): ["CO2 Setpoint", "co2Setpoint", "RM101 CO2 SP", "co2_alarm_threshold"],
    (None, 21): ["temp_setpoint", "Temp Setting", "Outdoor Temp", "skin_temp", "attempts", "ZN-T-SP"],
    (None, 80): ["km/hr", "pulse_count", "breaths_bpm", "heart_rate_sd"],
}


@pytest.mark.parametrize(("name", "quantity", "value"), [(n, *what) for what, names in NAMES.items() for n in names])
def test_a_quantity_is_found_among_a_names_words(read, name, quantity, value):
    (number,) = read(f'"{name}"\n{value}\n').task.numbers
    assert number.quantity == quantity and bool(number.limits) == bool(quantity)


def test_a_quantity_is_known_by_its_values_under_the_files_decimal_mark(read):
    assert read("co2;x\n1.250;2,5\n").task.numbers[0].limits == (0, 2000)


def test_the_summary_says_which_columns_have_limits_and_which_only_look_so(read):
    said = [limits_in_words(number) for number in read("co2,co2 setpoint,hr,x\n800,900,1.5,1\n").task.numbers]
    assert said[0] == "'co2' (CO2, ppm) alerts outside 0 to 2000" and said[3] is None
    assert "looks like CO2 but has NO limits" in said[1] and "out of its range" in said[2]


@pytest.mark.parametrize("name", ["Temp (°F)", "temp_f", "Temp, °F (LGR S/N: 2)", "Temp degF", "temp_(°f)", "Temp ℉"])
def test_a_room_in_fahrenheit_is_converted_to_the_others(load, name):
    campus = load({"a/t.csv": "Temp (°C)\n21\n", "b/t.csv": f'"{name}"\n68\n85\n185\n-999\n', "c/t.csv": "temp\n22\n"})
    assert campus.schema.tasks["t"].feature_names == ["Temp (°C)"]
    assert campus.tables["b"]["t"].frame["Temp (°C)"].to_list() == [20, pytest.approx(29.4444, abs=1e-3), None, None]


@pytest.mark.parametrize("name", ["Temp (°F)", "temperature"])
def test_a_school_in_fahrenheit_gets_its_limits_in_fahrenheit(read, name):
    table = read(f"{name}\n68\n85\n70\n105\n")
    assert table.task.numbers[0].limits == (41, 104)
    assert beyond_limits(table).is_not_null().to_list() == [False, False, False, True]


def test_fahrenheit_that_no_header_admits_stops_training(load):
    files = {
        f"{room}/t.csv": "temperature\n" + f"{degrees}\n" * 20
        for room, degrees in zip("abc", (21, 70, 22), strict=True)
    }
    with pytest.raises(HomeroomError, match=r"b.t\.csv: column 'temperature' seems to be in Fahrenheit"):
        load(files)


def test_a_long_tables_row_may_say_fahrenheit(read):
    table = read("time,metric,value,unit\n2026-03-02 08:00,temp,68,°F\n2026-03-02 08:01,temp,21,°C\n")
    assert table.frame["temp"].to_list() == [20, 21]


def test_loggers_with_other_serials_share_their_columns(load):
    campus = load({f"{room}/t.csv": f'"CO2, ppm (LGR S/N: {n})"\n800\n' for n, room in enumerate("ab")})
    assert campus.schema.tasks["t"].feature_names == ["CO2, ppm"] and not campus.schema.own


def test_markers_and_warm_up_zeros_are_failed_readings_and_a_real_frost_is_not(read):
    table = read("co2,temperature,humidity\n" + "800,21,40\n" * 4 + "0,0,40\n800,-327.68,655.35\n800,0,40\n")
    assert table.frame["temperature"].to_list()[4:] == [None, None, 0]
    assert beyond_limits(table).is_not_null().arg_true().to_list() == [6]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ('"Date Time, GMT-05:00"', "2026-03-02 03:00"),
        ("Time (UTC)", "2026-03-02 08:00"),
        ("TimeUTC", "2026-03-02 08:00"),
        ("Time (Z)", "2026-03-02 08:00"),
        ("Timestamp (+02:00)", "2026-03-02 10:00"),
        ("Time (CST)", "2026-03-02 16:00"),
        ("Datum,Uhrzeit", "2026-03-02,16.00.00"),
        ("time_utc", "2026-03-02 08:00"),
        ("Timestamp (UTC+5:30)", "2026-03-02 13:30"),
        ("Time (Europe/Berlin)", "2026-03-02 09:00"),
        ("Time (UTC)", "2026-03-02 09:00+01:00"),
        ("Date,Time (UTC)", "2026-03-02,08:00"),
        ("date,heure", "2026-03-02,16:00"),
        ("Datum,Uhrzeit,Dauer", "2026-03-02,16:00:00,00:05:00"),
        ("date,start,stop", "2026-03-02,4:00 PM,4:15 PM"),
    ],
)
def test_a_zone_in_the_header_and_a_time_of_day_under_any_name(load, header, cells):
    campus = load(f"{header},x\n{cells},1\n", timezone="Asia/Shanghai")
    assert campus.tables["a"]["t"].frame[TIME].to_list() == [T0]


def test_settings_may_name_the_time_of_day(read):
    for task in ({"time": "stop"}, {"time": "date", "time_of_day": "stop"}):
        assert read("date,start,stop,x\n2026-03-02,07:00,08:00,1\n", t=task).frame[TIME].to_list() == [T0]


def test_a_header_whose_offset_changes_with_the_season_is_still_the_time(load, read):
    trained = load('"Date Time, GMT-05:00",x\n2026-03-02 03:00,1\n')
    assert read('"Date Time, GMT-04:00",x\n2026-03-02 04:00,1\n', known=trained, for_scoring=True).frame[TIME][0] == T0


@pytest.mark.parametrize("from_1904", [False, True])
def test_a_workbook_with_the_date_and_the_time_apart(read, from_1904):
    with xlsxwriter.Workbook(out := io.BytesIO(), {"date_1904": from_1904}) as book:
        page = book.add_worksheet()
        page.write_row(0, 0, ["Date", "Time", "x"])
        page.write_datetime(1, 0, T0.date(), book.add_format({"num_format": "yyyy-mm-dd"}))
        page.write_datetime(1, 1, T0.time(), book.add_format({"num_format": "hh:mm"}))
        page.write(1, 2, 1)
    assert read({"a/t.xlsx": out.getvalue()}).frame[TIME].to_list() == [T0]


def test_parquet_with_an_offset_and_columns_that_polars_lacks(load, capfd):
    columns = {
        "time": pa.array([T0], pa.timestamp("us", "+05:30")),
        "pupil_id": pa.array([uuid.UUID(int=1).bytes], pa.uuid()),
        "raw": pa.array(["{" + " " * 20_000 + "}"], pa.json_()),
        "tags": [["a"]],
        "more": [{"a": 1}],
        "__index_level_0__": [7],
        "x": [1.0],
    }
    parquet.write_table(pa.table(columns), out := io.BytesIO())
    campus = load({"a/t.parquet": out.getvalue()}, t={"ignore": ["raw", "tags"]})
    table = campus.tables["a"]["t"]
    assert table.task.feature_names == ["x"] and table.frame.select(TIME, PERSON).row(0) == (T0, str(uuid.UUID(int=1)))
    assert "columns of lists or records, left out: 'more'" in [note.text for note in campus.notes]
    assert not capfd.readouterr().err


READINGS = "".join(f"2026-03-02 08:{minute:02},{600 + minute % 7},{minute % 3}\n" for minute in range(30))
AROUND = {
    "means under the header": "time,co2,x\n,603.2,1.0\n" + READINGS,
    "means at the end": "time,co2,x\n" + READINGS + ",603.2,1.0\n",
    "two rows of statistics": "time,co2,x\n,603.2,1.0\n,2.1,0.8\n" + READINGS,
    "a block of statistics": "Statistic,CO2 value,X value\nMin,600,0\nMax,606,2\ntime,co2,x\n" + READINGS,
    "statistics": "time,co2,x\n" + READINGS + "Min,600,0\nMax,606,2\nAverage,603,1\nStd dev,2,1\nCount,30,30\n",
    "a summary block": "Name,Sport,Date,Calories\nAl,RUNNING,2026-03-02,48\ntime,co2,x\n" + READINGS,
    "a wide footer": "time,co2,x\n" + READINGS + "Source File,trend.csv,Format,Summary,Period,Full Day\n0123abcdef\n",
    "a footer below a gap": "time,co2,x\n" + READINGS + "\nRecords,30\nExported by: admin\n",
    "a counter": "".join(f"{i or '#'},{line}\n" for i, line in enumerate(["time,co2,x", *READINGS.split("\n")[:-1]])),
    "a counter of any name": "".join(
        f"{i or 'Lfd'},{line}\n" for i, line in enumerate(["time,co2,x", *READINGS.split("\n")[:-1]])
    ),
}


@pytest.mark.parametrize("content", AROUND.values(), ids=AROUND)
def test_what_is_no_reading_is_left_out(read, content):
    assert read(content).frame.equals(read("time,co2,x\n" + READINGS).frame)


def test_what_only_looks_like_an_aside_or_a_time_of_day_is_read(read):
    assert len(read("name,steps\nMax,10\nMin,20\nAl,30\nReport generated by the office\n")) == 3
    assert "screen_time" in read("date,screen_time,x\n2026-03-02,1:11,1\n").task.feature_names


def test_a_zones_abbreviation_must_be_the_campuss_own(load):
    with pytest.raises(HomeroomError, match="is in EST, but the campus's zone is UTC"):
        load("Date-Time (EST),x\n2026-03-02 03:00,1\n")


def test_a_faulty_last_reading_is_no_footer(load):
    with pytest.raises(HomeroomError, match="row 32, column 'time'"):
        load("time,co2,x\n" + READINGS + "soon,600,1\n")


def test_a_workbook_with_a_far_stray_cell_is_refused_before_it_is_read(load):
    with pytest.raises(HomeroomError, match="CA1048576"):
        load({"a/t.xlsx": workbook([["x"], [1]], corner=(1_048_575, 78))})


def test_sheets_with_the_same_columns_are_not_chosen_among(load, read):
    with xlsxwriter.Workbook(out := io.BytesIO()) as book:
        for number, name in enumerate(("March", "April")):
            book.add_worksheet(name).write_column(0, 0, ["x", number])
    with pytest.raises(HomeroomError, match="several sheets with the same columns"):
        load({"a/t.xlsx": out.getvalue()})
    assert read({"a/t.xlsx": out.getvalue()}, t={"sheet": "april"}).frame["x"].to_list() == [1]


def test_hundreds_of_entities_give_a_row_a_minute_and_no_limit_is_lost(load, read):
    def history(count, spike=None):
        rows = [(f"sensor.e{i % 300}_co2", 600 + i // 300, T0 + timedelta(seconds=2 * i + 1)) for i in range(count)]
        rows += [("sensor.e1_co2", 2500, T0 + timedelta(seconds=2))] * bool(spike)
        return "entity_id,state,last_changed\n" + "".join(f"{name},{value},{time}\n" for name, value, time in rows)

    trained = load(history(3600))
    assert (trained.schema.tasks["t"].step_minutes, len(trained.tables["a"]["t"])) == (1, 120)
    assert trained.tables["a"]["t"].frame["sensor.e0_co2"].to_list()[:11] == [600] * 10 + [601]
    scored = read(history(30, spike=True), known=trained, for_scoring=True)
    assert scored.frame["sensor.e1_co2"].to_list() == [2500, 600]
    assert len(read(history(3600), t={"step_minutes": 0})) == 3600


@pytest.mark.parametrize(
    "text", ["a = " + "[" * 5000 + "]" * 5000, "a." * 5000 + "b = 1", "a = " + "{b=" * 3000 + "}" * 3000], ids=len
)
def test_deeply_nested_settings_get_a_message(write, text):
    with pytest.raises(HomeroomError, match="nested"):
        find_settings(write({"homeroom.toml": text}))
