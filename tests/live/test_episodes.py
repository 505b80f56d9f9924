"""Live episodes beside those of files, and how they are routed and sent."""

import json
import re
import shutil
import threading
from datetime import datetime
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer

import polars as pl
import pytest
from typer.testing import CliRunner

import homeroom
from homeroom.campus.loading import find_settings
from homeroom.cli import app
from homeroom.episodes.episode import digest
from homeroom.live import review
from homeroom.live.broker import Broker, Message
from homeroom.live.destinations import destinations
from homeroom.live.metrics import Metrics
from homeroom.live.outbox import Sender
from homeroom.scoring.timeline import DAY, HOUR

ROUTES = """
[[episodes.routes]]
to = "caretaker"
tasks = ["iot"]
[[episodes.routes]]
to = "nurse"
problems = ["pulse"]
[[episodes.routes]]
to = "annex"
rooms = ["room-09"]
"""


def replay(school, room, rows):
    for (time,), part in rows.group_by("time", maintain_order=True):
        room.tick((now := datetime.fromisoformat(time).timestamp()) - 1)
        room.take(school.messages(part), now)
        room.tick(now)


def pulse(room, pupil, rate, now):
    for step in range(3):
        room.take([Message(f"bands/room-01/{pupil}", b'{"heart_rate":%d}' % (rate + step))], now + step)


def hours(first, last, device=None):
    inside = pl.int_range(pl.len()).is_between(4 * first, 4 * last, "left")
    return inside & (pl.col("device") == device) if device else inside


def stuffy(school):
    rows = school.air(14, 2, seed=1)
    return rows.with_columns(co2=pl.col("co2") + 800 * (hours(10, 13) | hours(34, 36)))


def senders(school, now):
    settings, folder = find_settings(school.campus), school.room / ".live"
    folder.mkdir(exist_ok=True)
    (folder / "episodes.jsonl").touch()
    found = destinations(Broker.at("mqtt://127.0.0.1:1"), "room-01", settings)[1:]
    return [Sender(folder, one, settings, Metrics(), now) for one in found]


def drain(sending, now):
    for sender in sending:
        while sender.step(now):
            pass


def test_files_and_the_feed_give_the_same_episodes_and_hours(school):
    rows, co2 = school.air(14, 4, seed=1), pl.col("co2")
    rows = rows.with_columns(
        co2=pl.when(hours(50, 90, "air-b")).then(co2 + 4000).otherwise(co2 + 800 * (hours(10, 13) | hours(34, 36))),
        temperature=pl.when(hours(5, 6, "air-a"))
        .then(33)
        .when(hours(20, 26, "air-b"))
        .then(-127)
        .otherwise("temperature"),
    ).filter(~hours(40, 46))
    for part in (rows[:150], rows[150:]):
        replay(school, room := school.watched(), part)
    room.episodes.save(float("inf"))
    (school.room / "iot.csv").unlink()
    scored = homeroom.score(school.run, school.campus)
    filed, live = (
        scored.outcomes[0].episodes,
        [one.episode for one in review.episodes(school.campus, notes=True, last=999)],
    )

    def told(episodes):
        return sorted(
            (one.spans, one.kind, one.severity, one.problem, one.reason, sorted(one.sources)) for one in episodes
        )

    assert told(live) == told(filed)
    assert {one.kind for one in live} >= {"unusual", "limit", "dead", "silent", "implausible"}
    assert review.air(school.campus).equals(scored.air) and scored.air["hours_above_1500"][0] == 5
    assert "room-01" in CliRunner().invoke(app, ["episodes", "--air", "--campus", str(school.campus)]).output


def test_one_pupil_s_episode_hides_no_other_s_and_goes_from_the_list_with_their_consent(school):
    room = school.watched()
    pulse(room, "s017", 213, school.today)
    pulse(room, "s018", 28, school.today + 60)
    review.mark(school.events()[0]["id"], False, campus=school.campus)
    pulse(room, "s019", 213, school.today + 120)
    assert [(one["event"], one["severity"], one["name"]) for one in school.events()] == [
        ("start", "urgent", "Pulse to check")
    ] * 3
    assert [one.devices for one in review.episodes(school.campus)] == [["s017"], ["s018"], ["s019"]]
    (school.campus / "without-consent.csv").write_text("person\ns018\n")
    assert [one.devices for one in review.episodes(school.campus)] == [["s017"], ["s019"]]


def test_an_edited_level_holds_without_a_restart_and_a_broken_file_changes_nothing(school, caplog):
    room, rows = school.watched(), school.air(14, 1, seed=1)
    school.configure(after="[[episodes.levels")
    replay(school, room, rows[:4])
    assert "earlier ones stay" in caplog.text and not school.events()
    school.configure(after='[[episodes.levels]]\ncolumn = "co2"\nabove = 300\n')
    replay(school, room, rows[4:8])
    assert school.events()[0]["reason"].endswith("above the limit of 300")


def test_the_nurse_is_told_at_once_and_the_caretaker_in_a_digest(school, webhook, monkeypatch):
    school.configure(after=ROUTES)
    for name in ("CARETAKER", "NURSE"):
        with pytest.raises(homeroom.HomeroomError, match=f"HOMEROOM_NOTIFY_{name}"):
            senders(school, school.today)
        monkeypatch.setenv(f"HOMEROOM_NOTIFY_{name}", f"json://127.0.0.1:{webhook.server_port}/?:to={name}")
    room, sending = school.watched(), senders(school, school.today + 8 * HOUR)
    replay(school, room, stuffy(school)[:96])
    pulse(room, "wang-fang", 28, school.today + DAY)
    drain(sending, school.today + DAY + HOUR)
    assert [(one["to"], one["title"]) for one in webhook.accepted] == [
        ("NURSE", "room-01, band: Pulse to check (urgent)")
    ]
    drain(sending, school.today + DAY + 7 * HOUR)
    drain(senders(school, school.today + DAY + 8 * HOUR), school.today + DAY + 8 * HOUR)
    digests = {one["to"]: one["message"] for one in webhook.accepted[1:]}
    assert len(webhook.accepted) == 3 and "wang" not in json.dumps(webhook.accepted)
    assert digests["CARETAKER"].startswith("Poor ventilation. Open windows") and "Pulse" not in digests["CARETAKER"]


def test_a_standing_problem_is_not_sent_afresh_each_day(school, webhook, monkeypatch):
    monkeypatch.setenv("HOMEROOM_NOTIFY", f"json://127.0.0.1:{webhook.server_port}")
    room, sending = school.watched(), senders(school, school.today)
    replay(school, room, stuffy(school))
    limits = [one for one in school.events() if one["kind"] == "limit"]
    assert [(one["event"], one["count"]) for one in limits] == [("start", 1), ("end", 1), ("start", 2), ("end", 2)]
    drain(sending, school.today)
    assert sum(limits[0]["id"] in one["message"] for one in webhook.accepted) == 2


def test_a_refused_recipient_holds_up_nobody_and_repeats_nothing(school, monkeypatch):
    got, gone = [], {"left"}

    class Smtp(StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 here\r\n")
            for line in self.rfile:
                reply = b"250 ok"
                if named := re.match(rb"(?i)rcpt to:<(\w+)@", line):
                    to = named[1].decode()
                    reply = b"550 no such user" if to in gone else reply
                elif line.lower().startswith(b"data"):
                    self.wfile.write(b"354 go on\r\n")
                    list(iter(self.rfile.readline, b".\r\n"))
                    got.append(to)
                self.wfile.write(reply + b"\r\n")

    with ThreadingTCPServer(("127.0.0.1", 0), Smtp) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        options = "smtp=127.0.0.1&mode=insecure&from=edge@school.example&to=left@school.example,head@school.example"
        monkeypatch.setenv("HOMEROOM_NOTIFY", f"mailto://127.0.0.1:{server.server_address[1]}?{options}")
        room, sending = school.watched(), senders(school, school.today)
        pulse(room, "s017", 213, school.today)
        pulse(room, "s018", 28, school.today)
        for later in (10, 100):
            drain(sending, school.today + later)
        assert got == ["head"] * 2
        gone.clear()
        drain(senders(school, school.today + 200), school.today + 200)
        server.shutdown()
    assert got == ["head"] * 2 + ["left"] * 2


def test_events_that_waited_through_the_upgrade_are_sent_and_what_was_open_ends(school, webhook, monkeypatch):
    monkeypatch.setenv("HOMEROOM_NOTIFY", url := f"json://127.0.0.1:{webhook.server_port}")
    folder = shutil.copytree(Path(__file__).parents[1] / "episodes/live-0.3/room-01/.live", school.room / ".live")
    (folder / f"{digest(url)}.sent").write_text(str(len((folder / "episodes.jsonl").read_bytes().splitlines(True)[0])))
    room = school.watched()
    for later in (0, 2 * HOUR):
        room.tick(now := 1772426000 + later)
    drain(senders(school, now), now)
    assert [one["title"] for one in webhook.accepted] == [
        "room-01, iot: Unusual readings, now over",
        "room-01, band: Reading beyond its limit (today)",
        "room-01, band: Reading beyond its limit, now over",
    ]


def test_a_band_that_is_handed_on_or_relapses_after_a_mark_is_announced_afresh(school):
    school.configure(after='"worn/{device}/{person}" = { task = "band" }\n')
    room = school.watched()
    for step, (pupil, rate) in enumerate([("s017", 213), ("s018", 218), ("s018", 80), ("s018", 218)]):
        for second in range(3):
            message = Message(f"worn/band-4/{pupil}", b'{"heart_rate":%d}' % (rate + second % 2))
            room.take([message], school.today + 600 * step + second)
        review.mark(school.events()[-1]["id"], False, campus=school.campus)
    assert len({one["id"] for one in school.events() if one["event"] == "start"}) == 3


def test_a_device_that_the_run_knows_is_missed_even_if_it_never_speaks(school):
    replay(school, school.watched(), school.air(14, 1, seed=1).filter(device="air-a").head(8))
    assert [(one["kind"], one["devices"]) for one in school.events()] == [("silent", 1)]


def test_alerts_go_out_while_the_store_cannot_be_used(school, caplog):
    room = school.watched()
    (database := school.room / ".live" / "episodes.sqlite").write_text("no database" * 100)
    pulse(room, "s017", 28, school.today)
    assert [one["severity"] for one in school.events()] == ["urgent"] and "still sent" in caplog.text
    database.unlink()
    room.tick(school.today + 60)
    assert len(review.episodes(school.campus)) == 1
