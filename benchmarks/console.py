"""How long the console's pages take for a large school with a year of readings.

    python benchmarks/console.py [--rooms 150] [--folder DIR] [--mqtt URL]

Fifteen rooms are simulated, read and judged for a whole year, and the others are copies of them. A third of the rooms
have the simulator's incidents in every eighth week, and in the last. With `--folder` the school is kept for the next
call. With `--mqtt`, a broker on this machine, every room is also watched and sends a reading every ten seconds.
"""

import argparse
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from datetime import datetime, timedelta
from http.cookiejar import CookieJar
from pathlib import Path
from statistics import median
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import psutil

import homeroom
from homeroom.console.indexing import Pass
from homeroom.console.roles import ROLES
from homeroom.console.site import Site
from homeroom.episodes import filing
from homeroom.episodes.store import FOLDER, Store
from homeroom.live.broker import Broker
from homeroom.simulation.campus import append, settings_text
from homeroom.simulation.fleet import draw_fleet
from homeroom.simulation.incidents import add_incidents
from homeroom.simulation.room import draw_room
from homeroom.simulation.timetable import TIMEZONE

DRAWN, WEEKS, REPEATS = 15, 53, 10
TASKS = ("iot", "band")
TOPICS = '[live.topics]\n"school/{room}/{device}" = { task = "iot" }\n'


def name_of(number: int) -> str:
    return f"room-{number + 1:03}"


def build(folder: Path, rooms: int) -> None:
    now = datetime.now(ZoneInfo(TIMEZONE)).replace(tzinfo=None)
    first = np.datetime64(now.date() - timedelta(now.weekday() + 7 * (WEEKS - 1)))
    campus, history = folder / "campus", {}
    for number in range(min(DRAWN, rooms)):
        room = draw_room(number + 1, rooms, 25, 0)
        (campus / name_of(number)).mkdir(parents=True)
        for task in TASKS:
            for week in range(WEEKS):
                fleet = draw_fleet(room, task, first + 7 * week + np.arange(7))
                has_incidents = number % 3 == 0 and (week % 8 == 3 or week == WEEKS - 1)
                rows = (add_incidents(fleet)[0] if has_incidents else fleet).rows({}).filter(pl.col("time") < now)
                append(rows, campus / name_of(number) / f"{task}.csv")
                history.setdefault(number, {}).setdefault(task, rows)
            filing.pass_over(campus / name_of(number), task, 1.0)
    (campus / "homeroom.toml").write_text(settings_text(TASKS) + TOPICS)
    frames = {name_of(number): history[number % DRAWN] for number in range(rooms)}
    homeroom.train(frames, folder / "run", settings=campus / "homeroom.toml", method="alone", experts=["own"])
    began = time.process_time()
    list(Pass(Site(folder / "run", campus)).steps())
    print(f"Reading and judging a room's year: {(time.process_time() - began) / min(DRAWN, rooms):.1f} s of processor")
    for number in range(DRAWN, rooms):
        copy(campus / name_of(number % DRAWN), campus / name_of(number))


def copy(room: Path, to: Path) -> None:
    """Links keep the files' stamps, so the copied index stays valid."""
    shutil.copytree(room / FOLDER, to / FOLDER)
    for path in room.glob("*.csv"):
        os.link(path, to / path.name)
    with closing(sqlite3.connect(Store(to).path)) as database, database:
        renamed = "json_set(body, '$.room', :room, '$.id', id || :tail)"
        names = {"room": to.name, "tail": to.name[-3:]}
        database.execute(f"UPDATE episodes SET body = {renamed}, id = id || :tail", names)
        for table in ("rows", "filed"):
            database.execute(f"UPDATE {table} SET episode = episode || :tail", names)


def publish(url: str, campus: Path, stop: threading.Event) -> None:
    from paho.mqtt.client import MQTTv5

    broker, rooms = Broker.at(url), sorted(campus.glob("room-*"))
    client = broker.client(MQTTv5)
    client.connect(broker.host, broker.port)
    client.loop_start()
    usual = {room: pl.scan_csv(room / "iot.csv").drop("time").tail(1).collect().row(0, named=True) for room in rooms}
    while not stop.is_set():
        for room, row in usual.items():
            client.publish(f"school/{room.name}/{row['device']}", json.dumps(row), qos=1)
            stop.wait(10 / len(rooms))


def measure(folder: Path, mqtt: str | None) -> None:
    command, campus, stop = [sys.executable, "-m", "homeroom"], folder / "campus", threading.Event()
    options = ["--port", "0", *(["--mqtt", mqtt, "--metrics", "off"] if mqtt else [])]
    serve = [*command, "serve", folder / "run", "--campus", campus, *options]
    began, server = (
        time.perf_counter(),
        subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True),
    )
    try:
        origin = server.stdout.readline().split()[-1]
        print(f"Start: {time.perf_counter() - began:.1f} s")
        if mqtt:
            threading.Thread(target=publish, args=(mqtt, campus, stop), daemon=True).start()
        roles = [word for role in ROLES.keys() - {"teacher"} for word in ("--role", role)]
        link = subprocess.check_output(
            [*command, "invite", "everything", "--campus", campus, *roles], text=True
        ).strip()
        browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
        token = re.search(r'token" value="(\w+)', browser.open(link).read().decode())[1]
        form = {"csrfmiddlewaretoken": token} | dict.fromkeys(("new_password1", "new_password2"), token)
        browser.open(link, urlencode(form).encode())

        def get(path: str) -> str:
            return browser.open(origin + path).read().decode()

        while re.search(
            "still being read" + "|not connected yet|feed of .* is lost|feed was lost" * bool(mqtt), get("/")
        ):
            time.sleep(2)
        print(re.search(r"<h1>(.*?)</h1>", get("/"), re.S)[1].strip())
        print(re.search(r"<h2>(.*?)</h2>", get("/episodes?severity=all"))[1])
        report(get, psutil.Process(server.pid))
    finally:
        stop.set()
        server.terminate()
        server.wait()


def report(get, server: psutil.Process) -> None:
    episode = re.search(r"/episodes/\w+", get("/episodes?problem=pulse"))[0]
    plot = "/rooms/room-001/plot.svg?task={}&column={}&span={}"
    paths = ["/", "/?order=air", *(f"/rooms/room-001?span={span}" for span in ("day", "week", "term"))]
    paths += [plot.format("iot", "co2_ppm", span) for span in ("day", "week", "term")]
    paths += [plot.format("band", "heart_rate_bpm", "term"), episode, f"{episode}/plot.svg"]
    paths += ["/episodes", "/episodes?severity=all&page=1000", "/episodes?room=room-004&kind=limit"]
    paths += ["/privacy", "/privacy/consent", "/privacy/log", "/settings", "/accounts"]
    times, spent = {path: [] for path in paths}, dict.fromkeys(paths, 0.0)
    for _ in range(REPEATS):
        for path in paths:
            before, began = sum(server.cpu_times()[:2]), time.perf_counter()
            get(path)
            times[path].append(1000 * (time.perf_counter() - began))
            spent[path] += 1000 * (sum(server.cpu_times()[:2]) - before) / REPEATS
    print(f"{f'In ms, of {REPEATS} requests, at a load of {os.getloadavg()[0]:.1f}':<72} median   worst  processor")
    for path, own in times.items():
        print(f"{path:<72} {median(own):6.0f} {max(own):7.0f} {spent[path]:10.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rooms", type=int, default=150)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--mqtt")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.folder or Path(scratch)
        if not (folder / "run").exists():
            build(folder, given.rooms)
        measure(folder, given.mqtt)
