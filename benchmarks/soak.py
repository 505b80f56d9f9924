"""A school year on a fast clock: holidays, both clock changes, a class that leaves, restarts and a full disk.

The rooms run the code of `watch`, and the nightly work has a process of its own, as in `serve`. A queue that repeats
whatever was not acknowledged stands in for the broker, and hands each room a day at a time. The campus lies on a small
tmpfs in a mount namespace of its own, so this needs Linux and root. It exits with 1 if a check fails.
"""

import argparse
import json
import logging
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from datetime import UTC, date, datetime, timedelta
from datetime import time as clock
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import psutil
from threadpoolctl import threadpool_limits

import homeroom
from homeroom.campus.settings import LiveSettings
from homeroom.episodes.store import FOLDER, JOURNAL
from homeroom.live.broker import Message
from homeroom.live.metrics import Metrics
from homeroom.live.recording import append, drop_torn_line
from homeroom.live.room import Room
from homeroom.operations import upkeep
from homeroom.rights.erasure import plan
from homeroom.simulation import air
from homeroom.simulation.fleet import draw_fleet
from homeroom.simulation.room import draw_room
from homeroom.storage import Lease

ZONE = ZoneInfo("Europe/London")  # the clocks change on 26 October and 29 March
FIRST, LAST, TRAINED = date(2025, 9, 1), date(2026, 7, 21), date(2025, 9, 14)
BREAKS = ["2025-10-27", 5], ["2025-12-22", 12], ["2026-02-16", 5], ["2026-03-30", 12], ["2026-05-25", 5]
HOLIDAYS = {date.fromisoformat(first) + timedelta(day) for first, days in BREAKS for day in range(days)}
LEAVING = date(2026, 5, 8)  # the last day of the first room's class, which a new one follows
FULL = date(2026, 1, 20), date(2026, 1, 23)
COLUMNS, NODES = ("co2_ppm", "temperature_c", "humidity_pct"), 2
PAUSES = []  # seconds for which a room made way
SETTINGS = """
timezone = "{zone}"
holidays = [{holidays}]
[upkeep]
retention_days = {retention}
[tasks.iot]
unit = "row"
[live.topics]
"{{room}}/iot/{{device}}" = {{ task = "iot" }}
"{{room}}/band/{{person}}" = {{ task = "band" }}
"""


def midnight(day):
    return datetime.combine(day, clock(), ZONE).timestamp()


def readings(room, day, *, has_bands, fan_failed):
    """The simulator's, as (task, id, seconds, fields). Sensors keep to UTC, so a day may have 23 or 25 hours."""
    sunday = day + timedelta(6 - day.weekday() + 364 * (1 + day.weekday()))  # a holiday is like one of another year
    like = np.array([sunday if day in HOLIDAYS else day], "datetime64[D]")
    nodes = air.read_nodes(room, like, room.rng("iot", np.datetime64(day)))
    if fan_failed:
        failed, sound = air.climate(room, like, fan_failed=True), air.climate(room, like)
        nodes = {name: nodes[name] + failed[name] - sound[name] for name in COLUMNS}
    for moment in range(int(midnight(day)), int(midnight(day + timedelta(1))), 1800):
        local = datetime.fromtimestamp(moment, ZONE)
        step = (60 * local.hour + local.minute) // air.STEP
        for node in range(NODES):
            yield "iot", f"air-{node}", moment, {name: round(nodes[name][node, step], 1) for name in COLUMNS}
    if has_bands and day.weekday() < 5 and day not in HOLIDAYS:
        year = "new" if room.number == 1 and day > LEAVING else "old"
        for row in draw_fleet(room, "band", like).rows({}).iter_rows(named=True):
            fields = {name: row[name] for name in ("heart_rate_bpm", "steps_per_min", "skin_temp_c")}
            yield "band", f"{year}{row['pupil']}", int(row["time"].replace(tzinfo=ZONE).timestamp()), fields


class Watched:
    """One room, with its queue in the broker, and what was sent to it and has not been found on disk yet."""

    def __init__(self, room, run, campus, held):
        self.room, self.run, self.folder = room, run, campus / room.name
        self.lease, self.metrics = held.enter_context(Lease(self.folder / FOLDER)), Metrics()
        self.queue, self.sent, self.watching, self.left = [], defaultdict(Counter), None, None

    def publish(self, day, rows):
        for task, name, moment, fields in rows:
            payload = json.dumps({"ts": 1000 * moment} | fields).encode()
            self.queue.append(Message(f"{self.room.name}/{task}/{name}", payload, qos=1, waited=True))
            self.sent[day, task][name, moment] += 1

    def deliver(self, now, *, is_killed=False):
        """As `serve` does, it starts again after an error. A kill comes between the disk and the acknowledgement."""
        try:
            if not self.watching:
                append(journal := self.folder / FOLDER / JOURNAL, b"")
                drop_torn_line(journal)
                self.watching = Room(self.run, self.folder.parent, self.room.name, self.metrics)
                self.watching.resume(self.left, now)
            self.watching.take(self.queue, now)
            if not is_killed:
                self.queue, self.left = [], now
                self.watching.tick(now)
                return True
        except homeroom.HomeroomError:
            pass
        self.watching, self.queue = None, [message._replace(again=True) for message in self.queue]
        return is_killed

    def audit(self, tally):
        """Compare whole days with what was sent, before retention can erase them."""
        for day, task in list(self.sent) if not self.queue else ():
            sent, path = self.sent.pop((day, task)), self.folder / task / f"live-{day}.csv"
            found = Counter()
            if path.exists():
                times = pl.col("time").str.to_datetime("%+").dt.epoch("s")
                found.update(pl.read_csv(path).select("device" if task == "iot" else "pupil", times).iter_rows())
            tally.update(sent=sent.total(), lost=(sent - found).total(), doubled=(found - sent).total())


def apart(rooms, work, *arguments):
    """Run it in another process, while the rooms make way as they are asked to. Returns whether it worked."""
    process = multiprocessing.get_context("spawn").Process(target=quietly, args=(work, *arguments))
    process.start()
    while process.is_alive():
        for one in rooms:
            if one.lease.is_wanted:
                began = time.perf_counter()
                with suppress(homeroom.HomeroomError):
                    one.watching.make_way(one.lease) if one.watching else one.lease.lend()
                PAUSES.append(time.perf_counter() - began)
        time.sleep(0.005)
    return process.exitcode == 0


def quietly(work, *arguments):
    try:
        work(*arguments)
    except homeroom.HomeroomError as error:
        sys.exit(f"  {error}")


def train(run, campus):
    homeroom.train(campus, run)


def forget(run, campus, pupils):
    assert plan(run, campus, person=pupils).carry_out() == []


def fill(path):
    """All but a few pages, so that the disk fills in the middle of the day's writes."""
    with suppress(OSError), path.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(2**20))
    os.truncate(path, path.stat().st_size - 3 * 4096)


def megabytes(paths):
    return sum(path.stat().st_size for path in paths if path.is_file()) / 1e6


def soak(disk, options):
    run, campus, began = disk / "run", disk / "campus", time.monotonic()
    campus.mkdir()
    holidays = ", ".join(map(str, sorted(HOLIDAYS)))
    (campus / "homeroom.toml").write_text(SETTINGS.format(zone=ZONE, holidays=holidays, retention=options.retention))
    tally, faults, sizes, events = Counter(), set(), [], []
    with ExitStack() as held:
        drawn = [draw_room(number, options.rooms, 25, options.seed) for number in range(1, options.rooms + 1)]
        rooms = [Watched(room, run, campus, held) for room in drawn]
        print("day | watcher MB | readings MB | episode databases MB | journals MB | run MB | minutes", flush=True)
        for number in range((options.last - FIRST).days + 1):
            day = FIRST + timedelta(number)
            now = midnight(day + timedelta(1))
            if day == FULL[0]:
                fill(disk / "ballast")
            if day == FULL[1]:
                (disk / "ballast").unlink()
            # Every other Wednesday of term, one room's fan fails.
            faulty = (
                rooms[number // 14 % len(rooms)] if number % 14 == 2 and day > TRAINED and day not in HOLIDAYS else None
            )
            faults |= {(faulty.room.name, str(day))} if faulty else set()
            is_killed = number % 45 == 44
            tally["restarts"] += is_killed
            for one in rooms:
                has_bands = one.room.number <= options.bands
                one.publish(day, readings(one.room, day, has_bands=has_bands, fan_failed=one is faulty))
                tally["failed deliveries"] += not one.deliver(now, is_killed=is_killed)
                one.audit(tally)
            if day == TRAINED:
                assert apart(rooms, train, run, campus)
            if day == LEAVING:
                assert apart(rooms, forget, run, campus, [f"old{pupil}" for pupil in drawn[0].pupils])
                files = (path for path in disk.rglob("*") if path.is_file())
                tally["files that name a leaver"] += sum(
                    f"old{drawn[0].pupils[0][:-2]}".encode() in path.read_bytes() for path in files
                )
            if day > TRAINED and (number % options.every == options.every - 1 or day == FULL[0]):
                has_worked = apart(rooms, upkeep.work, run, campus, datetime.fromtimestamp(now, UTC))
                tally["nights" if has_worked else "failed nights" if day != FULL[0] else "nights on a full disk"] += 1
            if number % 28 == 27 or day == options.last:
                stored = (megabytes(campus.glob(one)) for one in ("*/*/*.csv", "*/.live/*.sqlite", "*/.live/*.jsonl"))
                sizes.append((psutil.Process().memory_info().rss / 1e6, *stored, megabytes(run.rglob("*"))))
                print(
                    day, *(f"{one:.2f}" for one in (*sizes[-1], (time.monotonic() - began) / 60)), sep=" | ", flush=True
                )
        for one in rooms:
            one.deliver(now)
            one.audit(tally)
            tally["never checked"] += len(one.sent)
            one.watching.episodes.save(math.inf)
            events += map(json.loads, (one.folder / FOLDER / JOURNAL).read_text().splitlines())
    return report(tally, faults, sizes, events, options)


def report(tally, faults, sizes, events, options):
    starts = {(one["id"], one["count"]): one for one in events if one["event"] == "start"}.values()
    true = [one for one in starts if (one["room"], one["start"][:10]) in faults and one["task"] == "iot"]
    found = {(one["room"], one["start"][:10]) for one in true}
    false = [one for one in starts if one not in true]
    rate, budget = len(false) / options.rooms / ((options.last - FIRST).days + 1), LiveSettings().episodes_per_day
    worst = max(Counter(one["room"] for one in false).values(), default=0) / ((options.last - FIRST).days + 1)
    print(dict(tally))
    print(f"Failed fans found: {len(found)} of {len(faults)}")
    print(f"False episodes: {rate:.3f} a room and day, of {budget} allowed; {worst:.3f} in the worst room")
    print("  by kind:", dict(Counter((one["task"], one["kind"]) for one in false)))
    print("  the worst days:", Counter(one["start"][:10] for one in false).most_common(5))
    print(
        f"A room made way for a median of {np.median(PAUSES or [0]):.2f} s, and at most {max(PAUSES, default=0):.2f} s"
    )
    # By the third month, retention has begun. A quarter more allows for a fuller timetable.
    early, late = (np.max(part, axis=0) for part in (sizes[2:5], sizes[-3:])) if len(sizes) > 7 else (np.ones(5),) * 2
    checks = {
        "no reading was lost or doubled": not (tally["lost"] or tally["doubled"] or tally["never checked"]),
        "the leavers are gone": not tally["files that name a leaver"],
        "the nightly work worked": not tally["failed nights"],
        "the full disk was felt": options.last < FULL[1] or tally["failed deliveries"],
        "memory is bounded": late[0] < 1.25 * early[0],
        "the store is bounded": late[1:].sum() < 1.25 * early[1:].sum(),
        "false episodes are within the budget": rate <= budget,
        "every failed fan was found": found == faults,
    }
    for name, holds in checks.items():
        print("ok    " if holds else "FAILED", name)
    return all(checks.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rooms", type=int, default=40)
    parser.add_argument("--bands", type=int, default=2, help="rooms whose pupils wear wristbands")
    parser.add_argument("--every", type=int, default=28, help="days between two runs of the nightly work")
    parser.add_argument("--retention", type=int, default=28, help="days")
    parser.add_argument("--last", type=date.fromisoformat, default=LAST, help="to stop early")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.inside:
        sys.exit(subprocess.run(["unshare", "--mount", sys.executable, *sys.argv, "--inside"]).returncode)
    logging.getLogger("homeroom").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "soak", scratch], check=True)
        try:
            has_passed = soak(Path(scratch), options)
        finally:
            subprocess.run(["umount", "--lazy", scratch], check=True)
    sys.exit(not has_passed)
