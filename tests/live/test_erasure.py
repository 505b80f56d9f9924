"""Export, erasure and refresh beside a watcher that goes on."""

import json
import time

import polars as pl
from live.test_broker import watching

import homeroom
from homeroom.episodes.episode import digest
from homeroom.live.broker import Message
from homeroom.rights import erasure
from homeroom.rights.erasure import plan


def pulses(pupil, pulse, count=4):
    start = time.time()
    readings = ({"ts": round(1000 * start) + 2 * step, "heart_rate": pulse + step} for step in range(count))
    return [Message(f"bands/room-01/{pupil}", json.dumps(one).encode()) for one in readings]


def test_alerts_go_on_through_an_export_and_an_erasure(school, mosquitto, caplog, monkeypatch):
    school.configure(after='[[episodes.levels]]\ncolumn = "heart-rate"\nabove = 150\nseverity = "urgent"\n')
    mosquitto.start()

    def send(messages):
        before = len(school.recorded("band"))
        mosquitto.publish(messages)
        school.until(lambda: len(school.recorded("band")) == before + len(messages))

    def refit(*arguments, real=erasure.refit):
        send(pulses("S019", 160))  # while the erasure still holds the run and the campus
        real(*arguments)

    monkeypatch.setattr(erasure, "refit", refit)
    with watching(school, mosquitto.url, caplog):
        send(pulses("S017", 177.25) + pulses("S018", 70))
        planned = plan(school.run, school.campus, person="S017")
        planned.export(school.folder / "theirs")
        send(pulses("S017", 188.25) + pulses("S018", 80))  # after the plan has read the file
        assert planned.carry_out() == []
        homeroom.refresh(school.run, school.campus)
        send(pulses("S018", 90))

    assert len(pl.read_csv(school.folder / "theirs/room-01/band/*.csv")) == 4
    assert dict(school.recorded("band")["pupil"].value_counts().rows()) == {"s018": 12, "s019": 4}
    kept = b"".join(path.read_bytes() for path in school.room.rglob("*") if path.is_file())
    assert not any(trace.encode() in kept for trace in ("s017", digest("s017"), "180.25", "191.25"))
    starts = [event["reason"] for event in school.events() if (event["event"], event["task"]) == ("start", "band")]
    assert starts[0] == "" and "heart_rate is 16" in starts[-1]


def test_a_watched_room_without_a_run_can_be_erased(site):
    room = site(settings='[tasks.iot]\nperson = "pupil"')
    room.send(1.7e9, {"pupil": "S017", "n": 1}, topic="up/a")
    room.send(1.7e9, {"pupil": "S018", "n": 2}, topic="up/a")
    assert plan(room.run, room.campus, person="S017", untrained=True).carry_out() == []
    assert room.rows() == [{"pupil": "s018", "n": 2}] and not room.run.exists()
