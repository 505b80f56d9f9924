"""Which fields of real devices' messages become readings, and under which names."""

import json
from datetime import UTC, datetime

import pytest

from homeroom.campus.table import DEVICE
from homeroom.live.broker import Message

NOW = datetime(2026, 6, 2, 9, tzinfo=UTC).timestamp()
UPLINK = {
    "end_device_ids": {"device_id": "a101", "dev_eui": "0011223344556677", "dev_addr": "26011234"},
    "received_at": "2026-06-02T08:59:30.000000123Z",
    "uplink_message": {
        "f_port": 85,
        "f_cnt": 4411,
        "decoded_payload": {"co2": 900, "temperature": 21.2},
        "rx_metadata": [{"rssi": -80, "snr": 7.5}],
        "settings": {"data_rate": {"lora": {"bandwidth": 125000}}, "frequency": "868100000", "timestamp": 12345678},
    },
}


def shelly(**parts):
    return {"src": "a101", "dst": "a101/events", "method": "NotifyStatus", "params": {"ts": NOW - 30} | parts}


@pytest.mark.parametrize(
    ("payload", "row"),
    [
        ({"SDS0X1": {"PM2.5": 180.5, "PM10": 201}}, {"pm2.5": 180.5, "pm10": 201}),
        ({"pm2.5": 12, "101_co2": 700, "0x0015_lux": 3}, {"pm2.5": 12, "101_co2": 700, "0x0015_lux": 3}),
        ({"noise [dB]": 41, "a;b,c": 2, "=sum": 3}, {"noise_(db)": 41, "a_b_c": 2, "sum": 3}),
        ({"co2": {"value": 812, "unit": "ppm"}, "zone": {"1": 5}}, {"co2": 812, "zone.1": 5}),
        ({"co2": 812, "7": 1, "2026-03-02": 2, "1e5": 3}, {"co2": 812}),
        ({"ESP32": {"Temperature": 52.8}, "SCD40": {"Temperature": 21.5}}, {"temperature": 21.5}),
        ({"device_temperature": 41, "cpu_temp": 60, "power": 5}, {"power": 5}),
        (shelly(**{"switch:0": {"id": 0, "apower": 9, "temperature": {"tC": 45, "tF": 113}}}), {"apower": 9}),
        (shelly(**{"temperature:101": {"id": 101, "tC": 19, "tF": 66.2}}), {"temperature_101": 19}),
        ({"id": 0, "tC": 21.5, "tF": 70.7}, {"temperature": 21.5}),
        (
            {"co2": 812, "update": {"progress": 5}, "co2_calibration": 0, "fwVersion": 3, "temperature_offset": 1},
            {"co2": 812},
        ),
        ({"co2": 812, "device": {"ieeeAddr": "0x1", "networkAddress": 9, "hardware": 1}}, {"co2": 812}),
        ({"rr_interval": 800, "rssi": -70, "battery": 90}, {"rr_interval": 800, "rssi": -70, "battery": 90}),
        ({"temperature": -327.68, "humidity": 655.35, "pressure": "-3276.8", "co2": 655.35}, {"co2": 655.35}),
        ({"local_temperature": -327.7, "battery": 127.5, "pm25": 65535, "steps": 65535}, {"steps": 65535}),
    ],
)
def test_readings_are_recorded_under_names_that_read_back(site, payload, row):
    room = site()
    room.send(NOW, payload)
    assert room.rows() == [row]
    assert room.read_back().select(list(row)).row(0) == pytest.approx(tuple(row.values()))


@pytest.mark.parametrize(
    ("payload", "row"),
    [
        (UPLINK, {"co2": 900, "temperature": 21.2}),
        (
            shelly(**{"temperature:0": {"id": 0, "tC": 21.5, "tF": 70.7}, "sys": {"ram_free": 9}, "wifi": {"rssi": 1}}),
            {"temperature": 21.5},
        ),
        ({"device": "a101", "data": {"timestamp": NOW - 30, "co2": 812}}, {"co2": 812}),
    ],
)
def test_an_envelope_gives_the_device_and_the_time_but_no_readings(site, payload, row):
    room = site()
    room.send(NOW, payload, topic="up/1")
    assert (room.rows(), room.times(), room.read_back()[DEVICE].to_list()) == ([row], [NOW - 30], ["a101"])


def test_a_join_is_ignored_and_an_uplink_that_was_not_decoded_is_explained(site, caplog):
    room = site()
    room.send(NOW, {"end_device_ids": {"device_id": "a"}, "join_accept": {}}, UPLINK | {"uplink_message": {"f_cnt": 1}})
    assert (room.count("ignored"), room.count("malformed"), room.rows()) == (1, 1, [])
    assert "payload formatter" in caplog.text


def test_a_bare_value_s_column_may_start_with_a_digit_and_its_marker_is_missing(site):
    room = site()
    for step, (column, value) in enumerate([("101_co2", 900), ("101_humidity", 40), ("101_humidity", 655.35)]):
        room.send(NOW + step, value, topic=f"board/{column}")
    assert room.read_back().select("101_co2", "101_humidity").rows() == [(900, None), (900, 40), (900, None)]


def test_no_other_sensor_takes_over_a_column_when_its_own_drops_out(site):
    room, outside = site(), {"DS18B20": {"Temperature": 2}, "ESP32": {"Temperature": 52.8}}
    room.send(NOW, {"SCD40": {"Temperature": 21}} | outside)
    room.send(NOW + 1, outside)
    room.restart()
    room.send(NOW + 2, outside)
    room.send(NOW + 3, {"ESP32": {"Temperature": 52.8}})
    room.send(NOW + 4, {"DS18B20": {"Temperature": 20}}, topic="another")
    second = {"ds18b20.temperature": 2}
    assert room.rows() == [{"temperature": 21} | second, second, second, {"temperature": 20}]
    assert room.events() == []


def test_what_the_settings_declare_is_recorded_whatever_it_is_called(site):
    room = site(settings='[tasks.iot.columns]\nuptime = {}\nchip = { aliases = ["ESP32.Temperature"] }')
    room.send(NOW, {"ESP32": {"Temperature": 52}, "Uptime": 5})
    assert room.rows() == [{"chip": 52, "uptime": 5}]


@pytest.mark.parametrize(
    "payload",
    [
        {"SCD40": {"Temperature": 70.7}, "TempUnit": "F"},
        {"StatusSNS": {"SCD40": {"Temperature": 70.7}, "TempUnit": "F"}},
        {"temperature": {"value": 70.7, "unit": "°F"}},
    ],
)
def test_fahrenheit_is_named_and_counts_as_the_run_s_column(school, payload):
    school.watched().take([Message("tele/a/SENSOR", json.dumps(payload).encode())], school.today)
    assert school.recorded().drop("time", "row", "device").to_dicts() == [{"temperature_(°f)": 70.7}]


def test_each_cause_of_dropping_is_logged_once_and_names_nothing(school, caplog):
    room, said = school.watched(), {"co2": 500, "wang": "fang", "wang_id": 1, "wangs": [1], "5": 1, "rh": 655.35}
    payloads = [json.dumps(said).encode(), b'{"wang_pulse":80}', b"{wang"]
    for step in range(2):
        room.take([Message("zigbee2mqtt/wang", payload) for payload in payloads], school.today + step)
    causes = ["holds text", "ids, times", "holds a list", "cannot head", "marker", "none of the run's", "malformed"]
    assert [caplog.text.count(cause) for cause in causes] == [1] * len(causes)
    assert "wang" not in caplog.text
