from dataclasses import replace
from datetime import timedelta

import pytest
from campuses import contents
from consoles import chromium, serving, text, until

import homeroom
from homeroom import HomeroomError
from homeroom.simulation.story import PROBLEMS, Story

pytestmark = pytest.mark.xdist_group("reporting")
TINY = {"rooms": 1, "days": 1, "test_days": 1, "pupils": 3}


def quickly(campus, out, observe):
    """A private run without the network, which takes most of the time."""
    return homeroom.train(campus, out, experts=["mixtures"], observe=observe)


def test_a_second_demo_replaces_the_first_and_nothing_else(tmp_path, read):
    homeroom.demo(tmp_path, trainer=quickly, **TINY)
    first = homeroom.Run(tmp_path / "run").manifest.id
    (tmp_path / "notes.txt").write_text("mine")
    written = homeroom.demo(tmp_path, trainer=quickly, **TINY)
    assert "Simulated campus" in read(written.path).text
    assert homeroom.Run(tmp_path / "run").manifest.guarantee.epsilon <= 4.001
    assert first not in (tmp_path / "campus" / "train" / "homeroom-ledger.jsonl").read_text()
    assert {path.name for path in tmp_path.iterdir()} == {".homeroom-demo", "campus", "run", "report.html", "notes.txt"}

    for name in ("campus/train/room-01/real.csv", "campus/train/homeroom.toml"):
        (tmp_path / name).write_text("mine")
        before = contents(tmp_path)
        with pytest.raises(HomeroomError, match=f"{name} is not as a demo left it"):
            homeroom.demo(tmp_path, trainer=quickly, **TINY)
        assert contents(tmp_path) == before
        (tmp_path / name).unlink()


@pytest.mark.parametrize("name", ["report.html", "run/run.json", "campus/homeroom-ledger.jsonl"])
def test_what_no_demo_wrote_is_never_replaced(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(HomeroomError, match="not from an earlier demo"):
        homeroom.demo(tmp_path, **TINY)
    assert contents(tmp_path) == {name: b"mine"}


def test_a_demo_that_fails_leaves_nothing_behind(tmp_path):
    def failing(campus, out, observe):
        raise HomeroomError("no edges")

    with pytest.raises(HomeroomError, match="no edges"):
        homeroom.demo(tmp_path, trainer=failing, **TINY)
    assert not list(tmp_path.iterdir())


def test_the_demo_opens_the_console_and_readings_arrive(tmp_path):
    homeroom.demo(tmp_path / "demo", trainer=quickly, rooms=2, days=2, test_days=1, pupils=3)
    before = contents(tmp_path / "demo")
    words = "demo", "--serve", "--out", tmp_path / "demo"
    with chromium() as browser, serving(tmp_path / "log", *words, links=8) as server:
        page = browser.new_page()
        assert "Poor ventilation" in text(page, server.links[1]) and "Fine (1) room-02" in text(page)
        until(lambda: "The feed is connected. Last reading: Wed 4 Mar 2026 11:" in text(page, server.url))
        assert "no longer works" in text(page, server.links[1])
    assert contents(tmp_path / "demo") == before


def test_the_week_has_a_handful_of_problems_and_the_history_none():
    story = Story()
    troubled = [number for number in range(1, story.rooms + 1) if story.problems(number)]
    assert len(troubled) == len(PROBLEMS) < story.rooms / 4
    for number in troubled:
        room, (problem,) = story.room(number), story.problems(number)
        task, monday, later = problem.tasks[0], story.midnight(story.days), story.end + timedelta(hours=1)
        calm = replace(story, test_days=50)  # its problems are weeks away
        for start, end, is_same in ((story.midnight(5), monday, True), (monday, later, False)):
            assert story.rows(room, task, start, end).equals(calm.rows(room, task, start, end)) == is_same
