"""A school of four rooms in files, with one problem for each role, and a console with an account for each."""

from datetime import datetime, timedelta
from types import SimpleNamespace
from urllib.parse import quote

import numpy as np
import polars as pl
import pytest
from consoles import chromium, press, serving, text, until, welcomed

import homeroom

MARKUP = "<img src=x onerror=alert(1)> & 教室"
SETTINGS = """# The office keeps this file.
timezone = "Europe/London"
[tasks.air]
unit = "row"
device = "device"
[tasks.band]
person = "pupil"
device = "device"
[[episodes.levels]]
column = "cpu"
above = 90
"""
START = datetime(2024, 3, 4)  # a Monday


def air(rng, days, room):
    times = [START + timedelta(minutes=20 * step) for step in range(72 * days[0], 72 * days[1])]
    rows = pl.DataFrame(
        {"time": times, "device": f"=air {room[:3]}", "co2_ppm": rng.normal(700, 30, len(times)).round()}
    )
    stale = pl.col("time").is_between(datetime(2024, 3, 13, 10), datetime(2024, 3, 13, 11, 40)) & (room == "lab")
    return rows.with_columns(co2_ppm=pl.when(stale).then(pl.col("co2_ppm") + 1100).otherwise("co2_ppm"))


def band(rng, days, room):
    weekdays = [day for day in range(*days) if day % 7 < 5]
    times = [START + timedelta(days=day, hours=hour) for day in weekdays for hour in range(8, 16)]
    pupils = pl.DataFrame({"pupil": [f"Pupil-{room}{seat}" for seat in range(4)]})
    rows = pl.DataFrame({"time": times}).join(pupils, how="cross").with_columns(device="strap-" + pl.col("pupil"))
    rows = rows.with_columns(
        heart_rate_bpm=rng.normal(80, 5, len(rows)).round(), cpu_pct=rng.normal(9, 1, len(rows)).round(1)
    )
    late = pl.col("time") == datetime(2024, 3, 13, 14)
    return rows.with_columns(
        heart_rate_bpm=pl.when(late & (pl.col("pupil") == "Pupil-art1")).then(231).otherwise("heart_rate_bpm"),
        cpu_pct=pl.when(late & (pl.col("pupil") == "Pupil-lab2")).then(97.5).otherwise("cpu_pct"),
    )


@pytest.fixture(scope="module")
def school(tmp_path_factory):
    """Trained on a week. Three more days follow, in which the gym's sensor is missing."""
    folder, rng = tmp_path_factory.mktemp("console"), np.random.default_rng(0)
    campus = folder / "campus"
    for part, days in (("first", (0, 7)), ("second", (7, 10))):
        for room in ("art", "lab", MARKUP, "gym"):
            for task in (air, band) if room in ("art", "lab") else (air,) * (room != "gym" or part == "first"):
                (campus / room / task.__name__).mkdir(parents=True, exist_ok=True)
                task(rng, days, room).write_csv(campus / room / task.__name__ / f"{part}.csv")
        if part == "first":
            (campus / "homeroom.toml").write_text(SETTINGS)
            (campus / "roster.csv").write_text("person,name,room\nPupil-art1,<b>First Name</b>,art\n")
            homeroom.train(campus, folder / "run", experts=["mixtures", "own"])
    return SimpleNamespace(run=folder / "run", campus=campus, folder=folder, markup=MARKUP)


@pytest.fixture(scope="module")
def console(school, closed_port):
    """`pages` has a signed-in page for each role. The administrator made the accounts."""
    words = "serve", school.run, "--campus", school.campus
    with (
        chromium() as browser,
        serving(school.folder / "log", *words, HOMEROOM_NOTIFY_OFFICE=f"json://{closed_port}") as server,
    ):
        admin = welcomed(browser, server.links[0])
        until(lambda: "still being read" not in text(admin, server.url) and "Poor ventilation" in text(admin))
        pages = {"admin": admin}
        for role in ("caretaker", "nurse", "it", "teacher", "head", "privacy"):
            admin.goto(f"{server.url}/accounts")
            admin.get_by_label("Account", exact=True).fill(role.title())
            admin.check(f"[name=roles][value={role}]")
            admin.check("[name=rooms][value=art]")
            press(admin, "Add, and show its link")
            pages[role] = welcomed(browser, admin.input_value("#link"))

        def episode(role, problem):
            pages[role].goto(f"{server.url}/episodes?problem={problem}")
            return server.url + pages[role].locator("tbody a").first.get_attribute("href")

        yield SimpleNamespace(
            **vars(server),
            browser=browser,
            pages=pages,
            markup=f"{server.url}/rooms/{quote(MARKUP)}",
            stale=episode("caretaker", "ventilation"),
            pulse=episode("nurse", "pulse"),
            hijack=episode("it", "hijack"),
        )
