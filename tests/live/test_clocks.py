"""Wrong clocks, backlogs and gaps, with the clock in the test's hands."""

from datetime import UTC, datetime, timedelta

import pytest

NOW = datetime(2026, 6, 2, 9, tzinfo=UTC).timestamp()
HOUR = 3600


def local(time, east=1.0):
    """As Tasmota sends it, by default at UTC+1."""
    return {"Time": f"{datetime.fromtimestamp(time, UTC) + timedelta(hours=east):%FT%T}", "co2": 700}


def epoch(time):
    return {"ts": time, "co2": 700}


def every(period, count, start=NOW):
    return [start + period * step for step in range(count)]


def kinds(room):
    return [(one["event"], one["kind"]) for one in room.events()]


@pytest.mark.parametrize(
    ("zone", "east", "waited", "said"),
    [
        ("Asia/Shanghai", 1, None, "7 h behind"),
        ("Europe/Berlin", 1, None, "1 h behind"),
        ("Asia/Kolkata", 0, None, "5 h 30 min behind"),
        ("America/New_York", 1, None, "5 h ahead"),
        ("Europe/London", -7, False, "8 h behind"),
    ],
)
def test_a_board_in_another_zone_is_corrected_from_its_first_reading(site, caplog, zone, east, waited, said):
    room = site(zone, "[live]\nsilent_minutes = { iot = 1 }")
    for time in (times := every(30, 6)):
        room.send(time + 0.4, local(time, east), waited=waited)
    assert (room.times(), room.events()) == (times, [])
    assert caplog.text.count(f"clock is {said}") == 1 and "air" not in caplog.text
    assert room.metrics.registry.get_sample_value("homeroom_wrong_clocks", {"task": "iot"}) == 1


@pytest.mark.parametrize("offset", [1234, -1234, 400 * 86_400])
def test_any_steady_lag_is_corrected_once_it_has_held_and_until_the_clock_is_set(site, offset):
    room, times = site(settings="[live]\nsilent_minutes = { iot = 1 }"), every(50, 8)
    for step, time in enumerate(times):
        room.send(time, epoch(time - offset * (step < 5)))
    assert (room.times(), room.events()) == ([min(NOW - offset, NOW), *times[1:]], [])
    assert (room.room / ".live" / "iot.clocks").read_text() == "{}"


@pytest.mark.parametrize("change", ["2026-03-29T01:00Z", "2026-10-25T01:00Z"])
@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London", "Europe/Athens"])
def test_a_board_without_summer_time_is_right_on_both_sides_of_the_change(site, zone, change):
    room = site(zone)
    for time in (times := every(1200, 12, datetime.fromisoformat(change).timestamp() - 2 * HOUR)):
        room.send(time, local(time), waited=False)
    assert room.times() == times


def test_a_correction_survives_a_restart_and_applies_to_the_queue_and_to_replays(site):
    room, times = site("Asia/Shanghai"), every(300, 8, NOW + 6.9 * HOUR)  # over local midnight
    for time in times[:4]:
        room.send(time, local(time))
    room.restart()
    room.send(times[-1] + 60, local(times[3]), retained=True)
    room.send(times[-1] + 60, *map(local, times[2:]), waited=True)
    assert (room.times(), room.count("replayed"), room.events()) == (times, 3, [])


def test_the_clock_of_a_device_whose_readings_were_erased_is_forgotten(site):
    room = site("Asia/Shanghai")
    room.send(NOW, local(NOW))
    for path in (room.room / "iot").iterdir():
        path.unlink()
    room.restart()
    room.watching.tick(NOW)
    assert (room.room / ".live" / "iot.clocks").read_text() == "{}"


@pytest.mark.parametrize(("size", "flags"), [(12, {}), (1, {}), (1, {"waited": True}), (1, {"retained": True})])
def test_a_dead_device_s_backlog_is_neither_a_wrong_clock_nor_life(site, caplog, size, flags):
    room, times = site("Europe/Berlin"), every(300, 13)
    room.send(NOW, local(NOW, 2))
    for first in range(1, 13, size):
        room.send(NOW + 3 * HOUR + 5 * first, *(local(time, 2) for time in times[first : first + size]), **flags)
    assert (room.times(), kinds(room)) == (times, [("start", "silent")])
    assert "clock" not in caplog.text


def test_a_queue_that_drains_as_fast_as_it_fills_is_no_wrong_clock(site):
    room = site("Europe/Berlin")
    for time in (times := every(20, 4)):
        room.send(time + HOUR, local(time, 2), waited=True)
    assert room.times() == times


def test_a_device_that_uploads_in_batches_keeps_its_times(site):
    room, times = site(), every(600, 18)
    for first in range(0, 18, 6):
        room.send(times[first] + HOUR, [epoch(time) for time in times[first : first + 6]], waited=False)
    assert room.times() == times


def test_a_stopped_clock_gives_way_to_the_time_of_arrival(site, caplog):
    room = site()
    for step, time in enumerate(times := every(600, 9)):
        room.send(time, epoch(NOW) | {"co2": 700 + step})
    assert (room.times()[3:], room.events()) == (times[3:], [])
    assert "clock has stopped" in caplog.text


@pytest.mark.parametrize("payload", [epoch, lambda _: {"co2": 700}], ids=["timed", "untimed"])
@pytest.mark.parametrize(("kept", "is_gap"), [(10, False), (5, True), (0, True)])
def test_a_steady_device_shows_what_was_lost_over_a_restart(site, payload, kept, is_gap):
    room, times = site(), every(60, 17)
    for time in times[:5]:
        room.send(time, payload(time))
    room.restart()
    room.send(times[14] + 20, *map(payload, times[5 : 5 + kept]), waited=True)
    for time in times[15:]:
        room.send(time, payload(time))
    assert kinds(room) == [("start", "gap"), ("end", "gap")] * is_gap
    if is_gap:
        start, end = (datetime.fromisoformat(room.events()[1][edge]).timestamp() for edge in ("start", "end"))
        assert (start, end) == (times[4 + kept * (payload is epoch)], times[15])


@pytest.mark.parametrize(
    ("before", "left", "back", "after"),
    [
        ([0, 60, 120, 180], 190, 230, 240),  # nothing was due
        ([0, 20, 120, 180], 190, 900, 910),  # it reports on change
        ([0, 60, 120, 180], 800, 900, 910),  # it had stopped before
        ([0, 60, 120, 180], 190, 300, 2000),  # it stayed off long after
    ],
)
def test_a_hole_that_the_absence_does_not_explain_is_no_gap(site, before, left, back, after):
    room = site()
    for time in before:
        room.send(NOW + time, epoch(NOW + time))
    room.watching.resume(NOW + left, NOW + back)
    room.send(NOW + after, epoch(NOW + after))
    assert room.events() == []


def test_a_device_whose_readings_were_lost_is_not_silent_until_it_has_had_time_to_speak(site):
    room, back = site(), NOW + 5 * HOUR
    room.send(NOW, epoch(NOW))
    room.watching.resume(NOW, back, forgotten=True)
    room.watching.tick(back + HOUR - 1)
    assert kinds(room) == [("start", "gap"), ("end", "gap")]
    room.watching.tick(back + HOUR)
    assert kinds(room)[2:] == [("start", "silent")]
