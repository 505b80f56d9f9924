"""A small district for the tests: its files, and links that need no FLARE."""

import queue
import secrets
import threading
import time
from contextlib import contextmanager
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytest

from homeroom.deploy.kit import COORDINATOR, open_kit, site

ROOMS = ("east", "north", "教室3")
MARKER = "zq7marker"
MARKED_NUMBER = 51.987654321
SETTINGS = """
[tasks.air]
unit = "row"
device = "serial"
[tasks.tablet]
kind = "classification"
classes = [0, 1]
person = "pupil"
"""

deployed = [
    pytest.mark.xdist_group("deploy"),
    pytest.mark.skipif(find_spec("nvflare") is None, reason="needs NVIDIA FLARE: pip install 'homeroom[deploy]'"),
]


def write_campus(folder):
    """The last room lacks the tablets. The first has a marker in its readings, ids and categories."""
    rng, roster = np.random.default_rng(0), []
    for room in ROOMS:
        (folder / room).mkdir(parents=True)
        name = MARKER if room == ROOMS[0] else "plain"
        air = {"a": rng.normal(5, 1, 250), "b": np.r_[MARKED_NUMBER, rng.normal(50, 4, 249)]}
        air |= {"mode": rng.choice([f"{name}-on", "off"], 250), "serial": [f"{name}-1"] * 250}
        pl.DataFrame(air).write_csv(folder / room / "air.csv")
        if room != ROOMS[-1]:
            pupils, x = [f"{name}-{room}-{i}" for i in range(300)], rng.normal(10, 1, 300)
            pl.DataFrame({"pupil": pupils, "x": x, "label": 1 * (x > 10)}).write_csv(folder / room / "tablet.csv")
            roster += [(pupil, room) for pupil in pupils]
    pl.DataFrame(roster, ["person", "room"], orient="row").write_csv(folder / "roster.csv")
    (folder / "homeroom.toml").write_text(SETTINGS)
    return folder


def kit_of(kits, name):
    return open_kit(kits / name, coordinator=name == COORDINATOR)


class Noise:
    """The same numbers for every draw of one size, times `scale`."""

    def __init__(self, scale=lambda size: 1.0):
        self.scale = scale

    def standard_normal(self, size):
        return self.scale(size) * np.random.default_rng(size).standard_normal(size)


class MemoryLink:
    def __init__(self, name, links):
        self.site, self.links, self.inbox, self.session = site(name), links, queue.Queue(), secrets.token_hex(16)
        links[self.site] = self

    def send(self, to, content):
        self.links[to].inbox.put((self.site, content))

    def receive(self, timeout):
        try:
            return self.inbox.get(timeout=timeout)
        except queue.Empty:
            return None


@contextmanager
def serving(edges, links):
    threads = []
    for room, edge in edges.items():
        stop = threading.Event()
        threads.append((stop, threading.Thread(target=edge.serve, args=(links[room], stop))))
        threads[-1][1].start()
    try:
        yield
    finally:
        for stop, _ in threads:
            stop.set()
        for _, thread in threads:
            thread.join()


def wait_for(condition, seconds=150):
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
    return found
