"""What becomes of each kind of message."""

import json
import tempfile
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub
from polars.testing import assert_frame_equal

from homeroom import HomeroomError
from homeroom.campus.loading import find_settings, load_campus
from homeroom.campus.settings import TopicSettings, parse_settings
from homeroom.campus.table import DEVICE, TIME
from homeroom.live import recording
from homeroom.live.broker import Message
from homeroom.live.metrics import Metrics
from homeroom.live.room import Room
from homeroom.live.topics import Topics

EIGHT = datetime(2026, 3, 2, 8, tzinfo=UTC)
NOW = datetime(2026, 3, 2, 9, tzinfo=UTC)


def read_back(school):
    (school.room / "iot.csv").unlink()
    return load_campus(school.campus, find_settings(school.campus)).tables["room-01"]["iot"].frame


@pytest.mark.parametrize(
    ("topic", "payload", "device", "time"),
    [
        (
            "zigbee2mqtt/a",
            '{"co2":"812","occupancy":true,"last_seen":1772438400000,"update":{"state":"idle"}}',
            "a",
            EIGHT,
        ),
        ("tele/a/SENSOR", '{"Time":"2026-03-02T08:00:00","MHZ19B":{"CarbonDioxide":812},"TempUnit":"C"}', "a", EIGHT),
        ("tele/a/SENSOR", '{"Time":"1970-01-01T00:00:31","MHZ19B":{"CarbonDioxide":812}}', "a", NOW),
        ("zigbee2mqtt/a", '{"co2":812,"last_seen":"2106-02-07T06:28:15Z"}', "a", NOW),
        ("a/sensor/co2/state", "812", "a", NOW),
        ("v1/devices/me/telemetry", '{"ts":1772438400000,"values":{"co2":812}}', "board", EIGHT),
        ("v1/devices/me/telemetry", '[{"ts":1772438400000,"values":{"co2":812}}]', "board", EIGHT),
        (
            "application/1/device/0102/event/up",
            '{"time":"2026-03-02T08:00:00.000000123+00:00","deviceInfo":{"deviceName":"A101"},"object":{"co2":812}}',
            "A101",
            EIGHT,
        ),
    ],
)
def test_each_system_is_recorded_so_that_the_campus_reads_it(school, topic, payload, device, time):
    school.watched().take([Message(topic, payload.encode())], NOW.timestamp())
    assert read_back(school).select("co2", DEVICE, TIME).rows() == [(812, device, time)]


def test_malformed_messages_are_counted_and_skipped(school):
    bad = [b"", b"{", b"\xff", b"[1]", b"[]", b"[" * 60_000, b'{"co2":"high"}', b'{"co2":1%s}' % (b"0" * 400)]
    bad += [b'{"co2":1,"x":"%s"}' % (b"x" * 70_000), b'{"a":' * 9 + b"1" + b"}" * 9, b"812"]
    others = ["zigbee2mqtt/bridge", "zigbee2mqtt/a/set", "bands/room-02/s1", "elsewhere"]
    messages = [Message("zigbee2mqtt/a", payload) for payload in bad] + [Message("zigbee2mqtt/=1+1", b'{"co2":1}')]
    messages += [Message(topic, b'{"co2":700}') for topic in [*others, "zigbee2mqtt/a"]]
    school.watched().take(messages, school.today)
    assert (school.count("malformed"), school.count("ignored", "")) == (len(bad) + 1, len(others))
    assert school.recorded()["co2"].to_list() == [700]


names = st.sampled_from(["co2", "CO2", "value", "field", "label", "time", "ts", "row", "1", "nan", "a;b", "a.b", "*"])
names |= st.sampled_from(["101_co2", "PM2.5", "1e5", "5ppm", "2026-03-02", "2 Mar 26", "12:30", "_value", "a,b", "=a"])
leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
objects = st.recursive(leaves, lambda inner: st.dictionaries(names | st.text(max_size=4), inner, max_size=4))


@given(st.lists(st.tuples(st.text(max_size=3), objects), max_size=8))
def test_no_message_makes_the_campus_unreadable(sent):
    with tempfile.TemporaryDirectory() as folder:
        campus, metrics = Path(folder), Metrics()
        (campus / "r" / ".live").mkdir(parents=True)
        (campus / "homeroom.toml").write_text('[live.topics]\n"{device}" = { task = "t" }')
        room = Room(campus / "none", campus, "r", metrics)
        for device, payload in [*sent, ("a", {"co2": 600})]:
            room.take([Message(device, json.dumps(payload).encode())], NOW.timestamp())
        recorded = metrics.registry.get_sample_value("homeroom_readings_total", {"task": "t", "outcome": "recorded"})
        assert len(load_campus(campus, find_settings(campus)).tables["r"]["t"]) == recorded


def test_files_gain_columns_and_parts_and_follow_the_campus_s_spelling(school, monkeypatch):
    monkeypatch.setattr(recording, "_PART_BYTES", 200)
    school.configure(before='decimal = ","\nencoding = "gbk"\n')
    room, values = school.watched(), [20 + step / 1000 for step in range(1, 25)]
    for step, value in enumerate(values):
        payload = {"temperature": value} | ({"照度": step} if step % 2 else {})
        room.take([Message("zigbee2mqtt/窗边", json.dumps(payload).encode())], school.today + step)
    assert len(list((school.room / "iot").iterdir())) > 2
    (school.campus / "homeroom.toml").write_text('decimal = ","\nencoding = "gbk"\n')
    frame = read_back(school).sort(TIME)
    assert frame["temperature"].to_list() == values
    assert (frame["照度"].count(), set(frame[DEVICE])) == (12, {"窗边"})


def test_a_redelivery_counts_once_but_a_repeated_value_counts_twice(school):
    first, second = (Message("a/sensor/co2/state", b"812", number, 1) for number in (7, 8))
    timed = school.messages(school.air(13, 1).tail(3))
    school.watched().take([first, *timed[:2]], school.today)
    for path in (school.room / "iot").iterdir():
        path.write_bytes(path.read_bytes() + b"2024-03-1")  # a crash in the middle of a line
    again = [message._replace(again=True) for message in (first, second, *timed)]
    school.watched().take([*again, timed[0]], school.today + 60)
    assert (school.count("recorded"), school.count("replayed")) == (2, 4)
    rows = school.recorded()
    assert rows["value"].drop_nulls().to_list() == [812, 812]
    assert_frame_equal(rows.select("co2").drop_nulls().cast(pl.Float64), school.air(13, 1).tail(3).select("co2"))


def test_a_late_reading_is_kept(school):
    room, messages = school.watched(), school.messages(school.air(13, 1).gather_every(2).head(3))
    for message in reversed(messages):
        room.take([message], school.today)
    assert school.recorded()["time"].str.slice(11, 5).to_list() == ["01:00", "00:30", "00:00"]


@given(st.lists(st.from_regex(r"([ab+]/){0,2}[ab+#]", fullmatch=True), min_size=1, max_size=5))
def test_a_topic_fits_one_subscription_and_is_routed_as_the_broker_matches_it(patterns):
    topics = Topics({pattern: TopicSettings(task="t") for pattern in patterns}, "r")
    for topic in ("/".join(levels) for size in (1, 2, 3) for levels in product("abc", repeat=size)):
        wanted = any(topic_matches_sub(pattern, topic) for pattern in patterns)
        assert wanted <= sum(topic_matches_sub(one, topic) for one in topics.filters) <= 1
        assert (topics.route(topic) is not None) == wanted


def test_another_room_s_topic_wins_over_a_later_wildcard():
    topics = Topics({"z/x": TopicSettings(task="t", room="other"), "z/{device}": TopicSettings(task="t")}, "r")
    assert (topics.route("z/x"), topics.route("z/y").device) == (None, "y")


@pytest.mark.parametrize("topics", [{"a/#/b": {"task": "t"}}, {"a/{pupil}": {"task": "t"}}, {"a": {"task": "../t"}}])
def test_bad_topics_are_refused(topics):
    with pytest.raises(HomeroomError, match=r"`live\.topics"):
        parse_settings({"live": {"topics": topics}}, "homeroom.toml")


def test_a_misspelt_task_cannot_leave_silence_unwatched():
    with pytest.raises(HomeroomError, match="'iott'"):
        parse_settings({"live": {"topics": {"a": {"task": "iot"}}, "silent_minutes": {"iott": 5}}}, "homeroom.toml")


def test_a_run_keeps_no_topics(school):
    assert "zigbee" not in (school.run / "run.json").read_text()


def test_a_pupil_without_consent_is_neither_recorded_nor_missed_from_the_moment_they_are_listed(school):
    topics = ["bands/room-01/S017", "bands/room-01/S018", "zigbee2mqtt/desk-s017"]
    messages, room = [Message(topic, b'{"heart_rate":80,"co2":500}') for topic in topics], school.watched()
    room.take(messages, school.today)
    room.tick(school.today)
    (school.campus / "without-consent.csv").write_text("person\ns017\n")
    later = school.today + 5 * 86_400
    room.take(messages, later)
    room.tick(later)
    assert school.recorded("band")["pupil"].to_list() == ["s017", "s018", "s018"]
    assert (len(school.recorded()), school.count("withheld"), school.count("withheld", "band")) == (1, 1, 1)
    silent = [(event["task"], event["devices"]) for event in school.events() if event["kind"] == "silent"]
    assert silent == [("iot", 2)]  # the run's two air sensors, and neither of the pupil's devices

    (school.campus / "without-consent.csv").write_text("s017,17\n")
    with pytest.raises(HomeroomError, match=r"without-consent\.csv") as error:
        room.take(messages, later)
    assert "s017" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "text", "recorded"),
    [
        ("room-01/without-consent.csv", "person\nS017 Alice\n", ["s018"]),
        ("room-01/with-consent.csv", "person\nS017\n", ["s017"]),
        ("without-consent.csv", "person\n1.10101E+17\n", []),
    ],
)
def test_every_kind_of_list_holds_from_the_next_message_and_spares_room_sensors(school, name, text, recorded):
    messages = [Message(f"bands/room-01/{pupil}", b'{"heart_rate":80}') for pupil in ("S016", "S017", "S018")]
    room = school.watched()
    room.take(messages[:1], school.today)
    (school.campus / name).write_text(text)
    room.take([*messages[1:], Message("zigbee2mqtt/air", b'{"co2":500}')], school.today + 60)
    assert school.recorded("band")["pupil"].to_list() == ["s016", *recorded]
    assert len(school.recorded()) == 1


def test_a_pulse_without_an_id_is_not_recorded_while_there_is_a_list(school, caplog):
    (school.campus / "without-consent.csv").write_text("person\nS017\n")
    school.watched().take([Message("zigbee2mqtt/strap", b'{"co2":500,"pulse":80}')], school.today)
    assert school.count("withheld") == 1 and "NOT RECORDED" in caplog.text
