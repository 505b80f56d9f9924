"""The report in Chromium."""

from dataclasses import replace

import pytest
from consoles import chromium, serious, spill

import homeroom
from homeroom.reporting import report
from homeroom.reporting.findings import Checked
from homeroom.reporting.words import Words

pytestmark = pytest.mark.xdist_group("reporting")
A4 = {"width": 688, "height": 1002}  # CSS pixels inside the margins


@pytest.fixture
def page():
    with chromium() as browser:
        yield browser.new_page(viewport=A4)


def test_names_stay_text_nothing_is_fetched_and_no_script_could_run(school, full, page, tmp_path):
    injected, asked = tmp_path / "injected.html", []
    injected.write_text(full.path.read_text().replace("</main>", "<script>document.title = 'ran'</script></main>"))
    page.on("request", lambda request: asked.append(request.url))
    page.goto(injected.as_uri())
    assert page.title() != "ran" and [url for url in asked if not url.startswith("data:")] == [injected.as_uri()]

    page.goto(full.path.as_uri())
    assert page.locator("script, iframe, object, [onerror], img:not(.plot)").count() == 0
    assert all(name in page.inner_text("main") for name in (school.room, school.task, school.column))
    drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
    assert len(drawn) >= 2 and all(drawn)
    assert (serious(page), spill(page)) == ([], 0)
    page.set_viewport_size({"width": 360, "height": 800})
    assert spill(page) == 0
    assert min(one.bounding_box()["width"] for one in page.locator(".cases li > div").all()) > 250


def test_a_hundred_rooms_are_all_printed_and_fit_a_sheet(school, full, page):
    scored, rooms = homeroom.score(school.run, school.test), [f"教室 {number:03}" for number in range(100)]
    many = [
        replace(
            one,
            room=room,
            outcome=replace(one.outcome, episodes=[replace(episode, room=room) for episode in one.episodes]),
        )
        for room in rooms
        for one in full.findings
        if one.room == school.room
    ]
    checked = Checked(scored.tables, scored.frames, scored.settings, scored.outcomes)
    page.set_content(report.page(school.run, many, checked, many, [], Words("zh")))
    assert page.locator("#rooms").bounding_box()["y"] < 1.5 * A4["height"]
    page.emulate_media(media="print")
    assert spill(page) == 0 and page.locator("#rooms tbody th").all_inner_texts() == rooms
    assert page.locator(".job").first.bounding_box()["height"] > 100 * 30
