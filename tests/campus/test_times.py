from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from homeroom.campus.table import TIME
from homeroom.errors import HomeroomError

BERLIN = ZoneInfo("Europe/Berlin")
MOMENT = datetime(2026, 3, 20, 14, 5, tzinfo=ZoneInfo("Asia/Shanghai"))


@pytest.fixture(scope="module")
def times(read):
    def times(cells, header="time", **options):
        table = read(f"{header};x\n" + "".join(f"{cell};1\n" for cell in cells), **options)
        return [time and time.astimezone(UTC) for time in table.frame[TIME]]

    return times


SPELLINGS = """2026-03-20 14:05|2026-03-20T06:05:00Z|2026-03-20T14:05:00.000+08:00|2026-03-20 14:05 +0800
2026-03-20 06:05:00 UTC|2026-03-20 14:05 GMT+8|026-03-20 14:05|20.03.2026 14:05|3/20/2026 2:05 PM
20 Mar 2026 14:05|March 20th, 2026 2:05 pm|Fri, 20 Mar 2026 06:05:00 GMT|20-Mar-26 14:05|2026年3月20日 14:05
3/20/26 14:05|2026/3/20 14:05
2026年3月20日 14时05分|2026/3/20 下午2:05:00|20260320T140500|202603201405|20260320140500|2026-03-20 14:05:00,000
1773986700|1773986700000|1773986700000000000|1.7739867e9|46101.586805556| 2026-03-20 14:05 |2026.03.20 14:05"""


@pytest.mark.parametrize("cell", SPELLINGS.replace("\n", "|").split("|"))
def test_every_spelling_is_the_same_moment(times, cell):
    assert times([cell, "N/A", "2026-03-20T06:05Z"], timezone="Asia/Shanghai") == [MOMENT, None, MOMENT]


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.lists(st.datetimes(datetime(2001, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S.%f", "%d/%m/%Y %H:%M", "%d.%m.%y %I:%M:%S %p", "%A %d %B %Y", "%b %d, %Y"]),
)
def test_times_agree_with_strptime(times, moments, form):
    cells = [moment.strftime(form) for moment in moments]
    assert times(cells, date_order="day-first") == [datetime.strptime(c, form).replace(tzinfo=UTC) for c in cells]


@pytest.mark.parametrize("task", [None, {"time": "日期"}, {"time": "时间"}])
def test_a_date_and_an_hour_are_joined(times, task):
    found = times(["2026/3/1;0", "2026/3/1;9:30:00", "2026/3/1;24"], header="日期;时间", t=task)
    assert found == [datetime(2026, 3, 1, tzinfo=UTC) + timedelta(hours=hours) for hours in (0, 9.5, 24)]


def test_an_hour_beside_a_whole_time_is_a_feature(read):
    assert read("time,hour\n2026-03-02 08:30,8\n").task.feature_names == ["hour"]


def test_day_and_month_are_never_guessed(times, read):
    for cell in ("01/02/2026", "26/02/13"):
        with pytest.raises(HomeroomError, match=r"row 2.*date_order"):
            times([cell])
    assert times(["01/02/2026"], date_order="month-first")[0].month == 1
    assert times(["26/02/13"], date_order="year-first")[0].year == 2026
    assert times(["01/02/2026"], header="Time (dd/mm/yyyy)")[0].month == 2
    assert times(["01/02/2026", "13/02/2026"])[0].month == 2
    days = {"a/t/1.csv": "time,x\n01/02/2026,1\n", "a/t/2.csv": "time,x\n01/13/2026,1\n"}
    assert read(days).frame[TIME].dt.month().to_list() == [1, 1]


@pytest.mark.parametrize("cell", ["soon", "2026-02-30", "2026-03-02 08:00 CST", "17"])
def test_what_is_no_time_is_refused(times, cell):
    with pytest.raises(HomeroomError, match=r"row 3, column 'time'.*not a time"):
        times(["2026-03-02", cell], t={"time": "time"})


@pytest.mark.parametrize("day", [datetime(2026, 3, 28, 22, tzinfo=UTC), datetime(2026, 10, 24, 22, tzinfo=UTC)])
@pytest.mark.parametrize("minutes", [10, 60])
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("by_device", [False, True])
def test_local_times_equal_utc_across_clock_changes(times, day, minutes, direction, by_device):
    rows = [(day + timedelta(minutes=m), device) for m in range(0, 360, minutes)[::direction] for device in "ab"]
    rows = sorted(rows, key=lambda row: row[1]) if by_device else rows
    cells = [f"{moment.astimezone(BERLIN):%Y-%m-%d %H:%M};{device}" for moment, device in rows]
    assert times(cells, header="time;device", timezone="Europe/Berlin") == [moment for moment, _ in rows]


def test_an_unset_clock_and_a_skipped_hour_are_noted(load):
    campus = load("time,x\n1970-01-01T00:00:12,1\n2026-03-29 02:30,2\n", timezone="Europe/Berlin")
    assert campus.tables["a"]["t"].frame[TIME].to_list() == [None, datetime(2026, 3, 29, 3, 30, tzinfo=BERLIN)]
    assert sum("not set" in note.text or "skips" in note.text for note in campus.notes) == 2
