import json
import shutil
from collections import Counter

import pytest

import homeroom
from homeroom.privacy.ledger import FILE_NAME, Ledger

pytestmark = pytest.mark.xdist_group("reporting")


@pytest.fixture
def campus(school, tmp_path):
    return shutil.copytree(school.train, tmp_path / "campus")


@pytest.fixture
def assess(read, tmp_path):
    return lambda run, campus: read(homeroom.report(run, tmp_path / "a.html", campus=campus, assessment=True).path)


def test_it_lists_the_data_and_what_the_ledger_holds(school, assess):
    page = assess(school.run, school.train)
    entries = [json.loads(line) for line in (school.train / FILE_NAME).read_text().splitlines()]
    times, cost = Counter(entry["release"] for entry in entries), sum(entry["cost"] for entry in entries)
    gradients = sum(entry["cost"] for entry in entries if entry["release"] == "gradient")
    assert ["All together", str(len(entries)), f"{cost:.4f}", "4.00"] in page.rows
    assert [str(times["gradient"]), f"{gradients:.4f}"] in [row[1:3] for row in page.rows if "gradients" in row[0]]
    assert "Rooms: 3. Readings: 360. Pupils: 18." in page.text
    assert ["Identifiers, never learnt from", "pupil, device"] in page.rows
    assert school.column in page.text
    assert "script" not in page.tags
    assert "pupil-0" not in page.text
    assert "not in this ledger" not in page.text
    assert "would be refused" not in page.text


def test_it_follows_the_present_settings_and_not_the_runs(school, campus, assess):
    with (campus / "homeroom.toml").open("a") as file:
        file.write("[privacy]\nepsilon = 3\nyearly_cap = 4.5\n")
    (campus / "without-consent.csv").write_text("person\npupil-10\n")
    Ledger(campus / FILE_NAME).charge("careless", "unprotected run", 0.0)
    page = assess(school.run, campus)
    assert "spent ε = 4.00, against a cap of 4.5" in page.text
    assert [row[-1] for row in page.rows if row[0] == "All together"] == ["4.00", "3.00"]
    assert "would be refused" in page.text
    assert "WITHOUT a guarantee" in page.text
    assert "Readings: 340. Pupils: 17." in page.text


def test_a_ledger_that_lacks_the_run_is_pointed_out(school, campus, assess):
    (campus / FILE_NAME).unlink()
    assert "This run is not in this ledger" in assess(school.run, campus).text
    assert not (campus / FILE_NAME).exists()


def test_an_edge_server_has_its_ledger_in_its_room_and_its_tasks_from_the_run(edge, assess):
    page = assess(edge.run, edge.data)
    assert "spent ε = 4.00" in page.text
    assert "Rooms: 1. Readings: 120. Pupils: 6." in page.text


def test_it_says_where_rows_were_read_what_is_sensitive_and_who_is_notified(school, assess, monkeypatch):
    monkeypatch.setenv("HOMEROOM_NOTIFY", "dingtalk://secret-token mailtos://nurse:secret@school.example")
    page = assess(school.run, school.train)
    for said in (
        "read every room's readings",
        "at most 68% of the time",
        "health data",
        "Children's data",
        "dingtalk, mailtos",
    ):
        assert said in page.text
    assert [
        "air",
        "Together",
        "In one process, with every room's",
        "Noisy sums",
        "Each reading by itself. That protects no pupil.",
    ] in page.rows
    assert not any(said in page.text for said in ("secret", "left its room", "nearly the same"))
