from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

import homeroom
from homeroom.episodes.store import Store
from homeroom.operations import upkeep


def test_the_work_erases_old_readings_and_episodes_and_refreshes(school):
    room, air = school.watched(), school.air(14, 10, seed=1)
    room.take(school.messages(air.head(96).with_columns(co2=air["co2"].head(96) + 1500)), school.today + 86_400)
    room.take(school.messages(air[96:]), now := school.today + 10 * 86_400)
    room.tick(now)
    assert any(one.last < now - 7 * 86_400 for one in Store(school.room).episodes())
    school.configure(after="[upkeep]\nretention_days = 7\n")
    record = upkeep.work(school.run, school.campus, moment := datetime.fromtimestamp(now, UTC))
    assert record.worked == {"retention": moment, "refresh": moment} and record == upkeep.read_record(school.campus)
    assert not (school.room / "iot.csv").exists()
    assert len(school.recorded()) == homeroom.Run(school.run).cell("room-01", "iot").rows == 7 * 96
    assert all(one.last >= now - 7 * 86_400 for one in Store(school.room).episodes())


def test_without_a_retention_period_nothing_is_erased(school, command):
    before = (school.room / "iot.csv").read_bytes()
    status, said = command("upkeep", school.run, "--campus", school.campus)
    assert status == 0 and "No retention period" in said and "were refreshed" in said
    assert (school.room / "iot.csv").read_bytes() == before


def test_a_failure_keeps_the_last_success_and_quotes_no_row(school):
    first = upkeep.work(school.run, school.campus).worked["refresh"]
    (school.room / "band.parquet").write_text("S017 is no table")
    with pytest.raises(homeroom.HomeroomError, match=r"band\.parquet"):
        upkeep.work(school.run, school.campus)
    standing = upkeep.standing(school.campus, datetime.now(UTC), school.run)
    assert (standing.record.failed, standing.worked("refresh")) == (["refresh"], first)
    assert standing.is_due and not standing.is_well and "band" not in (school.campus / upkeep.FILE_NAME).read_text()


@given(
    zone=st.sampled_from(["Europe/London", "America/Santiago", "Australia/Lord_Howe", "Asia/Shanghai"]),
    hour=st.integers(0, 3),
    first=st.sampled_from(
        [date(2025, 9, 5), date(2025, 10, 3), date(2025, 10, 24), date(2026, 3, 27), date(2026, 4, 3)]
    ),
)
def test_it_is_due_once_for_each_date_also_when_the_clocks_change(tmp_path_factory, zone, hour, first):
    campus, dates = tmp_path_factory.mktemp("campus"), []
    (campus / "homeroom.toml").write_text(f'timezone = "{zone}"\n[upkeep]\nhour = {hour}\n')
    start = datetime(first.year, first.month, first.day, 12, tzinfo=ZoneInfo(zone)).astimezone(UTC)
    upkeep.schedule(campus, start)
    for now in (start + timedelta(hours=step) for step in range(72)):
        standing = upkeep.standing(campus, now, campus / "run")
        assert not standing.is_overdue
        if standing.is_due:
            upkeep.work(campus / "run", campus, now)
            dates.append(now.astimezone(ZoneInfo(zone)).date())
    assert dates == [first + timedelta(days) for days in (1, 2, 3)]


@pytest.mark.parametrize("days", [-2, 400])
def test_a_missed_night_or_a_record_from_the_future_is_overdue(tmp_path, days):
    upkeep.schedule(tmp_path, datetime.now(UTC) + timedelta(days))
    standing = upkeep.standing(tmp_path, datetime.now(UTC), tmp_path / "run")
    assert standing.is_due and standing.is_overdue and not standing.is_well


def test_a_clock_that_leaps_ahead_starts_no_erasure(tmp_path):
    upkeep.schedule(tmp_path, datetime.now(UTC))
    standing = upkeep.standing(tmp_path, datetime.now(UTC) + timedelta(3650), tmp_path / "run")
    assert standing.is_overdue and not standing.is_due
