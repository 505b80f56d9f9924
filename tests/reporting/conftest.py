"""One small private run, with a room, a task and a column named like markup, and new rows with planted faults."""

import shutil
from datetime import datetime, timedelta
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import homeroom

ROOM, TASK, COLUMN = "<img src=x onerror=alert(1)> $x^{$ &amp;", "_<b>$y_$", "<script>alert(2)</script>{0}"
SETTINGS = f"""
timezone = "Asia/Shanghai"
[training]
rounds = 6
experts = ["network", "own", "context"]  # beside mixtures, a private run would train no network
[tasks.air]
unit = "row"
time = "time"
device = "device"
[tasks."{TASK}"]
time = "time"
person = "pupil"
device = "device"
group = "sex"
groups = ["F", "M"]
columns.badge.type = "category"
"""


def readings(rng, rows, day):
    """Every 20 minutes, from one device."""
    times = [datetime(2026, 3, day) + timedelta(minutes=20 * row) for row in range(rows)]
    columns = {"co2_ppm": rng.normal(700, 40, rows), COLUMN: rng.normal(5, 1, rows)}
    return pl.DataFrame({"time": times, "device": "serial-7781", **columns})


def worn(rng, rows, day, room):
    seats = np.arange(rows) % 6
    return readings(rng, rows, day).with_columns(
        pupil=pl.Series([f"pupil-{room}{seat}" for seat in seats]),
        device=pl.Series([f"strap-of-pupil-{room}{seat}" for seat in seats]),
        sex=pl.Series(np.where(seats < 2, "F", "M")),
        badge=pl.lit("Usual Name"),
    )


def planted(frame, rows, column, value):
    there = pl.int_range(pl.len()).is_in(list(rows))
    label = there | (pl.col("label") == 1)
    return frame.with_columns(
        pl.when(there).then(pl.lit(value)).otherwise(pl.col(column)).alias(column), label=label * 1
    )


@pytest.fixture(scope="session")
def school(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("school"), np.random.default_rng(0)
    for number, room in enumerate((ROOM, "art", "lab")):
        old = {"air": readings(rng, 300, 2), TASK: worn(rng, 120, 2, number)}
        new = {"air": readings(rng, 100, 9), TASK: worn(rng, 100, 9, number)}
        new = {task: frame.with_columns(label=0) for task, frame in new.items()}
        if room == ROOM:
            new["air"] = planted(new["air"], range(30, 45), COLUMN, 40.0)
            new[TASK] = planted(planted(new[TASK], range(60, 80), "badge", "Secret Name"), range(60, 80), COLUMN, 9.5)
        if room == "lab":
            new["air"] = planted(new["air"], [9], "co2_ppm", 2600.0)
            del new[TASK]
        for name, frames in (("train", old), ("test", new)):
            (folder / name / room).mkdir(parents=True)
            for task, frame in frames.items():
                frame.write_csv(folder / name / room / f"{task}.csv")
    (folder / "train" / "homeroom.toml").write_text(SETTINGS)
    (folder / "test" / "art" / "pupil-10.pdf").write_text("not readings")
    with pytest.MonkeyPatch.context() as patch:  # a run given a generator would have no guarantee to report
        patch.setattr("homeroom.privacy.gate.SecretGenerator", lambda: rng)
        run = homeroom.train(folder / "train", folder / "run")
    assert (run.manifest.together, run.manifest.below_noise_floor) == (("air",), (TASK,))
    return SimpleNamespace(run=run, train=folder / "train", test=folder / "test", room=ROOM, task=TASK, column=COLUMN)


@pytest.fixture
def edge(school, tmp_path):
    """The run and the data of one room, laid out as on its edge server."""
    run, data = shutil.copytree(school.run.folder, tmp_path / "run"), tmp_path / "data"
    for room in (ROOM, "art"):
        shutil.rmtree(run / "rooms" / room)
    manifest = school.run.manifest
    campus = manifest.campus.model_copy(update={"rooms": {"lab": manifest.campus.rooms["lab"]}})
    manifest.model_copy(update={"campus": campus, "deployed": True}).write(run)
    shutil.copytree(school.train / "lab", data / "lab")
    shutil.copy(school.train / "homeroom-ledger.jsonl", data / "lab")
    return SimpleNamespace(run=run, data=data)


class Page(HTMLParser):
    """A page's tags, and its visible text: whole, by section, and as the rows of its tables."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.sections, self.rows, self._open, self._section = [], {}, [], [], None
        self.feed(html)
        self.sections = {name: " ".join(text.split()) for name, text in self.sections.items()}
        self.rows = [[" ".join(cell.split()) for cell in row] for row in self.rows]
        self.text = " ".join(self.sections.values())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self._open.append(tag)
        if tag == "section":
            self._section = dict(attrs)["id"]
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        while tag in self._open and self._open.pop() != tag:
            pass

    def handle_data(self, data):
        if "style" not in self._open:
            self.sections[self._section] = f"{self.sections.get(self._section, '')} {data}"
        if {"td", "th"} & set(self._open):
            self.rows[-1][-1] += f" {data}"


@pytest.fixture(scope="session")
def read():
    return lambda path: Page(path.read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def full(school, tmp_path_factory):
    return homeroom.report(
        school.run, tmp_path_factory.mktemp("full") / "report.html", test=school.test, campus=school.train
    )
