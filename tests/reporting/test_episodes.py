from datetime import UTC, datetime, timedelta

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from homeroom.campus.loading import load_table
from homeroom.campus.schema import Number, Task
from homeroom.campus.settings import Settings
from homeroom.reporting.episodes import alike, changed, episodes

TASK = Task(name="air", time="time", numbers=(Number(name="gas", limits=(0, 10)), Number(name="gas two")))
START = datetime(2026, 3, 2, tzinfo=UTC)


def merged(minutes, *, alert=None, gas=None, score=None, reason=None, zone="UTC", start=START):
    times = pl.Series(
        [None if at is None else start + timedelta(minutes=at) for at in minutes], dtype=pl.Datetime("us", "UTC")
    )
    frame = pl.DataFrame({"time": times, "gas": gas or [1.0] * len(times), "gas two": 1.0})
    table, _ = load_table(frame, TASK, Settings(timezone=zone))
    ones = [1] * len(times)
    scored = pl.DataFrame({"score": score or ones, "alert": alert or ones, "reason": reason or ["odd"] * len(times)})
    return episodes("room", table, scored, 0.5)


@given(st.lists(st.tuples(st.integers(0, 40).map(lambda step: 15 * step), st.integers(0, 1)), min_size=1, max_size=20))
def test_alerts_less_than_an_hour_apart_are_one_episode_in_any_order(rows):
    expected = []
    for minute in sorted(minute for minute, alert in rows if alert):
        if expected and minute - expected[-1][-1] < 60:
            expected[-1].append(minute)
        else:
            expected.append([minute])
    found = merged([minute for minute, _ in rows], alert=[alert for _, alert in rows])
    clock = START.replace(tzinfo=None)
    assert [(one.start - clock, one.end - clock, one.alerts) for one in found] == [
        (timedelta(minutes=own[0]), timedelta(minutes=own[-1]), len(own)) for own in expected
    ]


def test_alerts_without_a_time_make_an_episode_of_their_own():
    assert [(one.start is None, one.alerts) for one in merged([0, None, 5, None])] == [(True, 2), (False, 2)]


def test_a_change_of_the_clocks_does_not_split_an_episode():
    (one,) = merged([0, 20], zone="Europe/London", start=datetime(2026, 3, 29, 0, 50, tzinfo=UTC))
    assert (one.start, one.end) == (datetime(2026, 3, 29, 0, 50), datetime(2026, 3, 29, 2, 10))


def test_the_reason_is_about_the_column_behind_most_of_the_episode():
    (one,) = merged([0, 1, 2], score=[5, 4, 3], reason=["gas is 1", "gas two is 2", "gas two is 3"])
    assert (one.column, one.reason, one.strength) == ("gas two", "gas two is 2", 10.5)


def test_a_broken_limit_outranks_any_score():
    found = merged([0, 1, 200], gas=[1.0, 11.0, 1.0], score=[5, 0, 99], reason=["gas is 1", "gas is 11", "gas is 1"])
    assert found[0].reason == "gas is 11"
    assert found[0].gravity > found[1].gravity
    assert alike(found) == [[found[0]], [found[1]]]


def test_devices_that_tell_a_columns_change_within_a_day_make_one_episode():
    times = [START + timedelta(hours=hours) for hours in (0, 3, 4, 40)]
    task = TASK.model_copy(update={"device": "unit"})
    table, _ = load_table(pl.DataFrame({"time": times, "unit": list("abba"), "gas": 1, "gas two": 1}), task, Settings())
    first, second = (f"gas has changed from about {old} to about {old + 1}" for old in (1, 2))
    reasons = [first, f"gas is 3; gas two has become 4 times as noisy; {first}", None, second]
    assert [(one.reason, one.devices) for one in changed("room", table, pl.DataFrame({"reason": reasons}))] == [
        (first, ["a", "b"]),
        ("gas two has become 4 times as noisy", ["b"]),
        (second, ["a"]),
    ]
