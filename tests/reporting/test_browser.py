"""The pages in headless Chromium, framed by a page whose script measures them."""

import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

import homeroom
from homeroom.reporting import report
from homeroom.reporting.findings import Checked
from homeroom.reporting.words import Words

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = [
    pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH"),
    pytest.mark.xdist_group("reporting"),
]
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --allow-file-access-from-files"""
A4 = (688, 1002)  # CSS pixels inside the margins
MEASURE = """<script>
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  return {
    foreign: all("script, img, iframe, object, [onerror], [src]").length,
    fetched: frame.contentWindow.performance.getEntriesByType("resource").map(entry => entry.name),
    ran: page.title == "ran",
    text: page.body.innerText,
    plotted: all("svg text").map(text => text.textContent),
    spill: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    tallest: Math.max(0, ...all("figure").map(figure => figure.offsetHeight)),
    rooms: all(".grid tbody tr").length,
    opening: page.querySelector("#grid")?.offsetTop,
  };
}));
</script>"""


@pytest.fixture(scope="module")
def seen(school, full, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    scored = homeroom.score(school.run, school.test)
    many = [
        replace(
            one,
            room=room,
            outcome=replace(one.outcome, episodes=[replace(episode, room=room) for episode in one.episodes]),
        )
        for room in (f"教室 {number:03}" for number in range(100))
        for one in full.findings
        if one.room == school.room
    ]
    checked = Checked(scored.tables, scored.frames, scored.settings, scored.outcomes)
    pages = {
        "report": full.path.read_text(),
        "hundred": report.page(school.run, many, checked, many, [], Words("zh")),
        "injected": full.path.read_text().replace("</main>", "<script>document.title = 'ran'</script></main>"),
    }
    for name, page in pages.items():
        (folder / f"{name}.html").write_text(page)
    framed = "".join(f'<iframe src="{name}.html" width="{A4[0]}" height="{A4[1]}"></iframe>' for name in pages)
    (folder / "index.html").write_text(framed + MEASURE)
    flags = FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    words = [CHROMIUM, *flags, f"--user-data-dir={folder / 'profile'}", "--dump-dom", (folder / "index.html").as_uri()]
    dom = subprocess.run(words, capture_output=True, text=True, check=True, timeout=180).stdout
    return dict(zip(pages, json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.S)[1])), strict=True))


def test_names_like_markup_stay_text(school, seen):
    page = seen["report"]
    assert page["foreign"] == 0
    assert all(name in page["text"] for name in (school.room, school.task, school.column))
    assert school.task in page["plotted"]
    assert any(text.startswith("<img src=x") and text.endswith("$x^{$ &amp;") for text in page["plotted"])


def test_nothing_is_fetched_and_no_script_could_run(seen):
    assert seen["report"]["fetched"] == seen["hundred"]["fetched"] == []
    assert (seen["injected"]["foreign"], seen["injected"]["ran"]) == (1, False)


def test_a_hundred_rooms_fit_the_width_and_each_plot_the_height_of_a_sheet(seen):
    page = seen["hundred"]
    assert page["rooms"] == len([text for text in page["plotted"] if text.startswith("教室 ")]) == 100
    assert page["spill"] == seen["report"]["spill"] == 0
    assert 0 < page["tallest"] < A4[1]
    assert page["opening"] < 1.5 * A4[1]
