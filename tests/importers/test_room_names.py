import pytest
from typer.testing import CliRunner

from homeroom.campus.importers.room_names import split_names
from homeroom.campus.loading import load_campus
from homeroom.campus.settings import Settings
from homeroom.cli import app


@pytest.mark.parametrize(
    "expected",
    [
        {"Room 1 CO2": ("Room 1", "CO2"), "Room 10 Temp Setpoint": ("Room 10", "Temp Setpoint")},
        {"RM101 ZN02 CO2": ("RM101", "CO2"), "AHU1/RM102/ZN-T": ("RM102", "ZN-T")},
        {"RM101 ZN01 CO2": ("RM101", "ZN01 CO2"), "RM101 ZN02 CO2": ("RM101", "ZN02 CO2")},
        {"Library CO2": ("Library", "CO2"), "Library Supply Temp": ("Library", "Supply Temp")},
        {"CO2_A101": ("A101", "CO2"), "Temp A-102 (°C)": ("A-102", "Temp (°C)"), "B2: PM2.5": ("B2", "PM2.5")},
        {"sensor.a101_co2": ("a101", "co2"), "101教室温度": ("101教室", "温度"), "102教室CO2": ("102教室", "CO2")},
        {"A101": ("A101", "co2"), "Gym": ("Gym", "co2")},
    ],
)
def test_the_room_is_told_from_the_reading(expected):
    assert split_names([*expected, "Outdoor Temp"], "co2") == expected


def imported(folder, *options):
    return CliRunner().invoke(app, ["import", "table", str(folder / "iot.csv"), "--out", str(folder / "out"), *options])


def test_a_table_with_columns_for_each_room_becomes_a_campus(write):
    rows = "2026-03-02 08:00;1.250;21,5;;;3\n2026-03-02 08:15;900;21,5;700;22,5;3\n"
    folder = write({"iot.csv": "Trend export\n;Room 1 CO2;Room 1 Temp;Room 2 CO2;Room 2 Temp;Outdoor Temp\n" + rows})
    assert "name no room, left out: 'Outdoor Temp'" in imported(folder).output
    tables = load_campus(folder / "out", Settings()).tables
    assert {room: own["iot"].frame.select("CO2", "Temp").rows() for room, own in tables.items()} == {
        "Room 1": [(1250, 21.5), (900, 21.5)],
        "Room 2": [(700, 22.5)],
    }


def test_columns_that_are_only_rooms_need_the_name_of_their_reading(write):
    folder = write({"iot.csv": "time,A101,A102\n2026-03-02 08:00,800,900\n"})
    assert "--reading co2" in str(imported(folder).exception)
    assert imported(folder, "--reading", "co2").exit_code == 0
    assert load_campus(folder / "out", Settings()).tables["A102"]["iot"].frame["co2"].to_list() == [900]
