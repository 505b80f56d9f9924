"""The engine and the gathering, without a model."""

import math
from datetime import UTC, datetime, timedelta

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from homeroom.campus.loading import load_table
from homeroom.campus.schema import Number, Task
from homeroom.campus.settings import Settings
from homeroom.episodes.engine import Engine
from homeroom.episodes.episode import Sign
from homeroom.episodes.gathering import Gathering
from homeroom.episodes.memory import MEMORY, Memory
from homeroom.episodes.oddness import Judged
from homeroom.scoring.timeline import HOUR

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)
NUMBERS = (Number(name="co2", quantity="co2", limits=(0, 2000)), Number(name="cpu_pct"), Number(name="up_kbps"))
TASK = Task(name="air", time="time", device="device", numbers=NUMBERS)
START = datetime(2026, 3, 2, tzinfo=UTC)


def table(minutes, devices, co2):
    times = pl.Series(
        [None if at is None else START + timedelta(minutes=at) for at in minutes], dtype=pl.Datetime("us", "UTC")
    )
    frame = pl.DataFrame(
        {"time": times, "device": devices, "co2": pl.Series(co2, dtype=pl.Float64), "cpu_pct": 1, "up_kbps": 1}
    )
    return load_table(frame, TASK, Settings())[0]


def gathered(signs, secret=b""):
    gathering = Gathering("room", "air", "UTC", secret)
    for sign in signs:
        gathering.add(sign, sign.known)
    gathering.expire(math.inf, math.inf, lambda _: False)
    return sorted(
        (one for one in gathering.changed.values() if not one.replaced), key=lambda one: (one.first, one.kind)
    )


@seeded
@given(
    st.lists(
        st.tuples(st.sampled_from([500, 1600, 2100, 4000, None]), st.booleans(), st.integers(1, 60)),
        min_size=1,
        max_size=6,
    ),
    st.integers(1, 40),
)
def test_batches_and_restarts_do_not_change_the_episodes(stretches, size):
    co2 = [level and level + moves * (step % 7) * 50 for level, moves, length in stretches for step in range(length)]
    rows = table([30 * step for step in range(len(co2))], "a", co2)

    def episodes(size):
        memory, signs, hours = Memory(), [], 0
        for first in range(0, len(rows), size):
            memory = MEMORY.validate_json(MEMORY.dump_json(memory))
            checked = Engine("air", Settings(), memory, is_worn=False).take(rows.take(slice(first, first + size)), None)
            signs, hours = signs + checked.signs, hours + sum(tally.above_1500 for tally in checked.tallies)
        return [(one.kind, one.spans, one.peak, one.reason, one.readings) for one in gathered(signs)], hours

    assert episodes(size) == episodes(len(rows))


def alerts(minutes, devices, reasons):
    frame = pl.DataFrame({"score": [2.0] * len(reasons), "alert": 1, "reason": reasons})
    engine = Engine("air", Settings(), Memory(), is_worn=False)
    return gathered(engine.take(table(minutes, devices, [500] * len(reasons)), Judged(frame, 0, 1)).signs)


@seeded
@given(st.lists(st.integers(0, 40).map(lambda step: 15 * step), min_size=1, max_size=20))
def test_a_device_s_alerts_less_than_an_hour_apart_are_one_episode_in_any_order(minutes):
    expected = []
    for minute in sorted(minutes):
        if expected and minute - expected[-1][-1] < 60:
            expected[-1].append(minute)
        else:
            expected.append([minute])
    assert [
        (one.start - START, one.end - START, one.readings) for one in alerts(minutes, "a", ["odd"] * len(minutes))
    ] == [(timedelta(minutes=own[0]), timedelta(minutes=own[-1]), len(own)) for own in expected]


def test_different_problems_and_devices_stay_apart_but_a_room_s_problem_is_one():
    high = "{} is {} (expected about 10), too high for this hour".format
    reasons = [high("cpu_pct", 90), high("up_kbps", 900), high("up_kbps", 700), high("co2", 1700), high("co2", 1900)]
    assert [(one.problem, len(one.sources), one.peak) for one in alerts(range(5), list("aabab"), reasons)] == [
        ("hijack", 1, 90),
        ("upload", 1, 900),
        ("upload", 1, 700),
        ("ventilation", 2, 1900),
    ]


def test_rows_without_times_have_episodes_without_times():
    assert [(one.start, one.readings) for one in alerts([None] * 2, "a", ["odd"] * 2)] == [(None, 2)]
    signs = (
        Engine("air", Settings(), Memory(), is_worn=False).take(table([None] * 3, "a", [1600, 1700, 1650]), None).signs
    )
    assert [(one.kind, one.peak) for one in gathered(signs)] == [("limit", 1700)]


def limit(source, hours, level):
    time = 1e9 + hours * HOUR
    return Sign("limit", "ventilation", "today", source, time, time, time, "", "co2", level + 1, 1, level, shared=True)


def test_an_episode_that_gets_worse_is_told_again_and_a_marked_one_takes_no_stranger():
    gathering = Gathering("room", "air", "UTC", b"")
    first = gathering.add(limit("a", 0, 1500), 0)
    for sign in (limit("a", 0.2, 1500), limit("a", 0.4, 2000), limit("a", 0.6, 2000)):
        gathering.add(sign, 0)
    assert [event.name for event in gathering.events] == ["start", "worse"]
    gathering.marked[first.id] = first.last
    assert gathering.add(limit("b", 0.7, 1500), 0).id != first.id


def test_an_id_repeats_after_a_crash_but_cannot_be_worked_out_without_the_secret():
    first, again, guessed = (gathered([limit("a", 0, 1500)], secret)[0].id for secret in (b"room", b"room", b"guess"))
    assert first == again != guessed
