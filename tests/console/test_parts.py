"""What the pages rest on, without a server."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from classroom import air
from hypothesis import given
from hypothesis import strategies as st

import homeroom
from homeroom import HomeroomError
from homeroom.campus.consent import read_lists
from homeroom.campus.loading import find_settings
from homeroom.campus.schema import Number, Task
from homeroom.campus.settings import Level, Settings
from homeroom.console import editing
from homeroom.console.indexing import Pass
from homeroom.console.roles import ROLES, Viewer
from homeroom.console.school import School, may_answer
from homeroom.console.site import Site
from homeroom.episodes import areas
from homeroom.episodes.episode import Episode
from homeroom.episodes.readings import Readings
from homeroom.episodes.store import Action, Store
from homeroom.reporting.overview import Case, Room, overview, previous_school_day
from homeroom.reporting.words import Words

BAND = Task(
    name="band", person="pupil", numbers=tuple(Number(name=name) for name in ("heart_rate", "motion", "up_kbps"))
)
CARETAKER = Viewer("c", ("caretaker",))


def indexed(site):
    list(Pass(site).steps())
    (school := School(site)).refresh()
    return school


def day(number, stale=(), level=1800):
    """Of one sensor, every ten minutes. Monday is day 0."""
    times = [datetime(2024, 3, 4) + timedelta(days=number, minutes=10 * step) for step in range(144)]
    return pl.DataFrame(
        {"time": times, "co2": [level + at if time.hour in stale else 500 + at for at, time in enumerate(times)]}
    )


@pytest.fixture
def site(tmp_path):
    (tmp_path / "campus" / "lab" / "air").mkdir(parents=True)
    return Site(tmp_path / "run", tmp_path / "campus")


def test_a_standing_problem_needs_doing_again_on_a_later_day_and_a_mark_covers_no_later_rows(site):
    folder, store = site.campus / "lab" / "air", Store(site.campus / "lab")

    def after(number, stale):
        day(number, stale).write_csv(folder / f"{number}.csv")
        return [(one.episode.count, one.state) for one in indexed(site).seen_by(CARETAKER)["lab"].cases]

    assert after(0, [9]) == [(1, "new")]
    (first,) = store.episodes()
    store.act([Action(first.id, 0, "c", "acknowledged", "", first.last, first.severity)])
    assert after(0, [9, 14]) == [(2, "acknowledged")]
    assert after(1, [9]) == [(3, "new")]
    store.mark(store.find(first.id), False)
    labelled = store.labels("air")
    assert sorted(after(2, [9])) == [(1, "new")]
    assert store.find(first.id).count == 3 and store.labels("air") == labelled and len(labelled) == 18


def test_what_a_model_found_outlasts_the_refresh_that_learns_it(site):
    folder, store = site.campus / "lab" / "air", Store(site.campus / "lab")
    air(0, 14).write_csv(folder / "0.csv")
    homeroom.train(site.campus, site.run, method="alone", experts=["own"])
    hot = pl.col("temperature") + 9 * pl.int_range(pl.len()).is_between(20, 23)
    air(14, 1).with_columns(hot).write_csv(folder / "1.csv")
    indexed(site)
    (found,) = [one for one in store.episodes() if one.problem == "heat" and one.severity != "note"]
    homeroom.refresh(site.run, site.campus)
    air(15, 1).write_csv(folder / "2.csv")
    indexed(site)
    assert store.find(found.id) == found


def test_a_file_that_cannot_be_read_never_looks_healthy_and_a_mended_one_does(site):
    day(0).write_csv(site.campus / "lab" / "air" / "1.csv")
    for content, status in (
        (b'time,co2\n2024-03-03 10:00,"5\n', "unheard"),
        (b"time,co2\n2024-03-03 23:50,512\n", "fine"),
    ):
        (site.campus / "lab" / "air" / "0.csv").write_bytes(content)
        school = indexed(site)
        assert [one.status for one in overview(school.seen_by(CARETAKER).values(), 0).rooms] == [status]


def test_the_index_gives_back_the_readings_of_any_stretch(site):
    (rows := pl.concat(map(day, range(3)))).write_csv(site.campus / "lab" / "air" / "0.csv")
    indexed(site)
    times, readings = rows["time"].dt.epoch("s").to_numpy(), Readings(site.campus / "lab")
    for start, end in np.sort(np.random.default_rng(0).uniform(times[0] - 9e4, times[-1] + 9e4, (20, 2))):
        wanted = rows["co2"].filter((times >= start) & (times <= end))
        assert readings.between("air", ["co2"], start, end)["co2"].to_list() == wanted.to_list()


@given(
    st.lists(
        st.tuples(st.sampled_from(["new", "acknowledged", "confirmed", "dismissed"]), st.booleans(), st.booleans())
    ),
    st.dictionaries(st.sampled_from("ab"), st.none() | st.sampled_from([5.0, 50.0])),
)
def test_a_room_is_fine_only_if_all_is_heard_and_nothing_is_left(cases, heard):
    def case(state, is_open, is_silent):
        kind = "silent" if is_silent else "limit"
        return Case(Episode("e", "r", "a", kind, kind, "today", "", "UTC", [(1, 2)], is_open=is_open), BAND, state)

    (standing,) = overview([Room("r", heard, [case(*one) for one in cases])], due=10).rooms
    is_left = any(state == "new" or (is_open and (silent or state != "dismissed")) for state, is_open, silent in cases)
    assert (standing.status == "fine") == (set(heard.values()) == {50.0} and not is_left)


def test_the_previous_school_day_skips_weekends_and_holidays():
    tuesday, settings = datetime(2024, 4, 2, 9, tzinfo=UTC), Settings(holidays=(date(2024, 4, 1), date(2024, 3, 29)))
    assert previous_school_day(tuesday.timestamp(), settings) == datetime(2024, 3, 28, tzinfo=UTC).timestamp()


def test_reasons_and_answers_stay_within_the_viewers_areas():
    reason = "up_kbps is 900 (expected about 2); heart_rate is 140 (expected about 70); motion is 3, a rare value here"
    assert areas.within(reason, BAND, frozenset({"devices"})) == ["up_kbps is 900 (expected about 2)"]
    assert len(areas.within(reason, BAND, frozenset({"health"}))) == 2
    assert areas.within("gone is 140 (expected about 70)", BAND, frozenset({"devices"})) == []
    upload = Case(
        Episode("e", "art", "band", "unusual", "upload", "today", "", "UTC", [(1, 2)], column="up_kbps"), BAND
    )
    assert [role for role in ROLES if may_answer(Viewer("v", (role,), ("art",)), upload)] == ["it"]
    both = Viewer("t", ("teacher", "nurse"), ("art",))
    assert (both.areas("art", "devices"), both.areas("lab")) == ({"health"}, {"health"})


def test_one_hour_is_singular():
    for said in ("co2 has stayed at 4 for 1 hours", "co2 has stayed at 4 for 1 hour"):
        assert Words("en").retold(said).endswith("for 1 hour") and "连续 1 小时" in Words("zh").retold(said)


@pytest.mark.parametrize(
    "text",
    [
        None,
        '\ufeff# kept\r\ntimezone = "UTC"\r\n[live]\r\nepisodes_per_day = 1',
        'episodes = { levels = [{ column = "noise", above = 80 }] }  # kept',
        '# kept\nepisodes.language = "en"\nepisodes.digest_hour = 8\n[tasks.air]',
        '[episodes]\nlanguage = "en" # kept\n[tasks.air]\n[[episodes.routes]]\nto = "a"\n[episodes.problems.x]',
    ],
)
def test_a_setting_is_changed_in_a_file_of_any_layout_and_nothing_else_is(site, text):
    if text:
        (site.campus / "homeroom.toml").write_bytes(text.encode())
    before, level = find_settings(site.campus), Level(column='co2"\n', above=1200)
    editing.change_setting(site, "levels", lambda levels: [*levels, level])
    editing.change_setting(site, "holidays", lambda _: [date(2024, 4, 1)])
    after = find_settings(site.campus)
    assert (after.episodes.levels, after.holidays) == ((*before.episodes.levels, level), (date(2024, 4, 1),))
    editing.change_setting(site, "levels", lambda levels: list(levels[:-1]))
    editing.change_setting(site, "holidays", lambda _: [])
    assert (
        find_settings(site.campus).model_dump() == before.model_dump()
        and find_settings(site.campus).live == before.live
    )
    assert text is None or "# kept" in (site.campus / "homeroom.toml").read_text()


@pytest.mark.parametrize(
    "content",
    ["person\nS001", "姓名;学号\r\n王小明;S001\r\n".encode("gbk"), "Class 7\n\nname\tstudent_id\nA, B\tS001\n"],
)
def test_a_list_of_consent_gains_and_loses_one_pupil_however_it_was_saved(site, content):
    (path := site.campus / "without-consent.csv").write_bytes(content.encode() if isinstance(content, str) else content)

    def lines():
        return read_lists(site.campus, Settings()).lines[path.name]

    before = lines()
    for _ in range(2):
        editing.add_to_list(path, "S002", Settings())
    with pytest.raises(HomeroomError, match="not one pupil's id"):
        editing.add_to_list(path, "S003, S004", Settings())
    assert [line.ids for line in lines()] == [["s001"], ["s002"]]
    editing.remove_from_list(path, before[0].number, "s002", Settings())  # the list has changed meanwhile
    editing.remove_from_list(path, lines()[1].number, "s002", Settings())
    assert lines() == before


def test_what_a_jammer_does_to_traffic_is_one_job_but_a_pulse_or_a_longer_fault_is_its_own():
    def case(problem, column, start, end):
        made = Episode(problem, "r", "band", "unusual", problem, "today", "", "UTC", [(start, end)], column=column)
        return Case(made, BAND)

    jam, upload = case("interference", "sinr", 1e4, 2e4), case("upload", "up_kbps", 1.2e4, 1.5e4)
    others = [case("pulse", "heart_rate", 1.2e4, 1.5e4), case("hijack", "up_kbps", 1.2e4, 3e4)]
    jobs = {job.problem: job.rooms["r"] for job in overview([Room("r", {}, [upload, jam, *others])], 0).jobs}
    assert {name: [one.episode.id for one in own] for name, own in jobs.items()} == {
        "interference": ["interference", "upload"],
        "pulse": ["pulse"],
        "hijack": ["hijack"],
    }


def test_a_damaged_room_shows_as_such_and_the_others_go_on(site):
    for room in ("art", "lab"):
        (site.campus / room / "air").mkdir(parents=True, exist_ok=True)
        day(0, [9]).write_csv(site.campus / room / "air" / "0.csv")
    (damaged := Store(site.campus / "art").path).parent.mkdir()
    damaged.write_text("no database" * 100)
    with pytest.raises(HomeroomError, match="Cannot use"):
        indexed(site)
    view = overview(School(site).seen_by(CARETAKER).values(), 0)
    assert [(one.room.name, one.status) for one in view.rooms] == [("lab", "today"), ("art", "unheard")]
