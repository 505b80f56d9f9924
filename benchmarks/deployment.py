"""Deployment over real FLARE processes on loopback, with scratch kits and ledgers.

python benchmarks/deployment.py exchange          seconds for a masked round among three edges
python benchmarks/deployment.py idle [--messages 16000]    the memory of FLARE's processes over many signs of life
python benchmarks/deployment.py kills [--kills 20] [--seed 0]
python benchmarks/deployment.py compare CAMPUS    CAMPUS/train deployed and in one process, and each edge's memory
python benchmarks/deployment.py scale CAMPUS [--rooms 10 100 1000]    bytes and time for a round, in one process
"""

import argparse
import hashlib
import os
import random
import statistics
import tempfile
import time
from collections import deque
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import psutil

import homeroom
from homeroom.campus.loading import load_campus
from homeroom.deploy.cluster import on_loopback
from homeroom.deploy.coordinator import Coordinator
from homeroom.deploy.demo import gather_rooms
from homeroom.deploy.flare import connect
from homeroom.deploy.kit import COORDINATOR, Card, Charter, Kit, open_kit, site
from homeroom.deploy.liveness import Liveness
from homeroom.deploy.messages import Post, Reply, Request, Terms, deployable
from homeroom.deploy.provision import public_schema
from homeroom.deploy.rounds import Rounds
from homeroom.experts.network.objective import Objective
from homeroom.federation.driver import begin
from homeroom.federation.in_memory import InMemory
from homeroom.privacy.masks import WORD, Keyring
from homeroom.runs import archive
from homeroom.runs.manifest import FORMAT

FLOWER = 6.7  # seconds for an exchange over Flower 1.42's Message API, measured separately on two cores


def small_campus(folder, rooms):
    rng = np.random.default_rng(0)
    for room in range(rooms):
        (folder / f"room-{room}").mkdir(parents=True)
        x = rng.normal(size=(500, 4))
        frame = pl.DataFrame(x, list("abcd")).with_columns(label=(x[:, 0] > x[:, 1]).astype(int))
        frame.write_csv(folder / f"room-{room}" / "tablet.csv")
    (folder / "homeroom.toml").write_text('[tasks.tablet]\nkind = "classification"\nclasses = [0, 1]\n')
    return folder


def exchange(scratch, options):
    """A whole round: the gradient, the ledger, the noise, the masks, both journeys and the checkpoint."""
    moments = []
    with on_loopback(small_campus(scratch / "campus", 3), scratch / "kits") as cluster:
        for room in cluster.rooms:
            cluster.start(room)
        kit = open_kit(cluster.folder / COORDINATOR, coordinator=True)
        with connect(kit) as link:
            run = Coordinator(kit, rounds=200).serve(link, observe=lambda *_: moments.append(time.perf_counter()))
    seconds = np.diff(moments[-153:-3])
    words = sum(layer.size for layer in run.shared.models["tablet"].layers)
    median = statistics.median(seconds)
    print(f"A masked round of {8 * words / 1e3:.0f} KB from each of 3 edges: median {median:.3f} s, ", end="")
    print(
        f"95th percentile {np.quantile(seconds, 0.95):.3f} s. Flower's {FLOWER} s is {FLOWER / median:.0f} times that."
    )


def idle(scratch, options):
    """An edge sends 104,000 small messages a day, all year."""
    with on_loopback(small_campus(scratch / "campus", 2), scratch / "kits") as cluster:
        kits = [open_kit(cluster.folder / name) for name in (COORDINATOR, cluster.rooms[0])]
        with connect(kits[0]) as centre, connect(kits[1]) as edge:
            while not centre.receive(0.5):
                edge.send(site(COORDINATOR), b"knock")
            for number in range(options.messages + 1):
                edge.send(site(COORDINATOR), bytes(400))
                assert centre.receive(60)
                if number % (options.messages // 8) == 0:
                    sizes = (psutil.Process(link.process.pid).memory_info().rss / 1e6 for link in (centre, edge))
                    print("{:,} messages: coordinator {:.1f} MB, edge {:.1f} MB".format(number, *sizes), flush=True)


def kills(scratch, options):
    """Each kill comes at a random moment after every room has been seen to take part again."""
    rng, rounds = random.Random(options.seed), 60 * options.kills + 100
    with on_loopback(small_campus(scratch / "campus", 4), scratch / "kits") as cluster:
        ledgers = dict.fromkeys(cluster.rooms, b"")

        def start(name):
            cluster.start(name, *(["--rounds", str(rounds)] if name == COORDINATOR else []))

        def charges():
            for room, before in ledgers.items():
                now = cluster.ledger(room).read_bytes() if cluster.ledger(room).exists() else b""
                assert now.startswith(before), f"{room}'s ledger went down"
                ledgers[room] = now[: now.rfind(b"\n") + 1]
            return np.array([ledger.count(b"\n") for ledger in ledgers.values()])

        for name in (*cluster.rooms, COORDINATOR):
            start(name)
        made, since, began = 0, charges(), time.monotonic()
        while cluster.processes[COORDINATOR].poll() is None:
            time.sleep(0.02)
            if np.all(charges() > since + 1) and made < options.kills:
                print(f"all rooms take part after {time.monotonic() - began:.1f} s", flush=True)
                time.sleep(rng.uniform(0, 0.3))
                victim = COORDINATOR if rng.random() < 0.4 else rng.choice(cluster.rooms)
                cluster.processes[victim].kill()
                cluster.processes[victim].wait()
                made, since, began = made + 1, charges(), time.monotonic()
                print(f"kill {made}: {victim}, at {since.max()} charges;", end=" ")
                start(victim)
        assert cluster.processes[COORDINATOR].returncode == 0, cluster.output(COORDINATOR).read_text()
        run = gather_rooms(cluster, scratch / "run")
        accuracy = homeroom.evaluate(run, cluster.campus).overall["f1"]
        print(
            f"{made} of {options.kills} kills were made and survived. Every room has a model, and no ledger went down."
        )
        print(f"Charges for each room: {charges().tolist()}. F1 on the training rows: {accuracy:.3f}.")


def compare(scratch, options):
    train, test, peaks = options.campus / "train", options.campus / "test", {}
    with on_loopback(train, scratch / "kits") as cluster:
        for name in cluster.rooms:
            cluster.start(name)
        cluster.start(COORDINATOR, "--deadline", "600")
        while cluster.processes[COORDINATOR].poll() is None:
            for room in cluster.rooms:
                edge = psutil.Process(cluster.processes[room].pid)
                peaks[room] = max(peaks.get(room, 0), sum(_peak(process.pid) for process in (edge, *edge.children())))
            time.sleep(1)
        print(cluster.output(COORDINATOR).read_text())
        runs = {"deployed": gather_rooms(cluster, scratch / "deployed")}
    print(f"Peak memory of the largest of {len(peaks)} edges, with its FLARE process: {max(peaks.values()):.0f} MB")
    runs["one process"] = homeroom.train(train, scratch / "together", ledger=scratch / "ledger.jsonl")
    for name, run in runs.items():
        figures = homeroom.evaluate(run, test).overall
        print(name, {figure: round(value, 3) for figure, value in figures.items() if value is not None})


def _peak(pid):
    try:
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    except OSError, IndexError:  # it has just ended
        return 0


class Crowd:
    """A link on which every room answers at once with the same masked words, and which times itself.

    The coordinator's work does not depend on the words, and masking them in every room would take rooms² streams.
    """

    session = "0" * 32

    def __init__(self, kits, words):
        self.inbox, self.words, self.seconds, self.bytes = deque(), words, 0.0, (0, 0)
        self.last = None, None
        self.posts = {
            site(room): Post(
                kit, SimpleNamespace(send=lambda _, sent, room=room: self.inbox.append((site(room), sent)))
            )
            for room, kit in kits.items()
        }
        for post in self.posts.values():
            post.send(COORDINATOR, archive.to_bytes(Reply(self.session, 0, 10)))

    def send(self, to, content):
        began, body = time.perf_counter(), content[32:]
        if body != self.last[0]:
            request = archive.from_bytes(body, Request)
            reply = Reply(self.session, 0, 10, request.nonce, None, self.words if request.public else None, FORMAT)
            self.last = body, archive.to_bytes(reply)
        self.posts[to].send(COORDINATOR, self.last[1])
        self.bytes = len(content), len(self.inbox[-1][1])
        self.seconds += time.perf_counter() - began

    def receive(self, timeout):
        return self.inbox.popleft() if self.inbox else None


def scale(scratch, options):
    schema = public_schema(options.campus / "train")
    recipe = deployable(schema.settings.training, schema.settings.privacy)
    models = InMemory(recipe).run(load_campus(options.campus / "train", schema.settings).public_tables).models
    personal = any(model.encoder.task.unit == "person" for model in models.values())  # their norms are sent too
    print("rooms | KB to a room | KB from it | MB at the coordinator | coordinator s | one edge's masks s")
    for count in options.rooms:
        rings = {name: Keyring(os.urandom(32)) for name in (COORDINATOR, *(f"room-{i:04}" for i in range(count)))}
        keys = {name: ring.public for name, ring in rings.items()}
        charter = Charter(**dict(schema), host="localhost", port=1, quorum=None, parties=keys)
        kits = {
            name: Kit(scratch, Card(name=name, expires=datetime.now(UTC), charter=charter), rings[name])
            for name in keys
        }
        public = begin(models, count).public
        words, masking = np.zeros(Objective(public, None).vector().size + 2 * personal, WORD), []
        for turn in range(4):  # the first agrees on the secrets, which is done once
            began = time.perf_counter()
            masked = rings["room-0000"].masked(words, charter.rooms.values(), hashlib.sha256(bytes(turn)).digest())
            masking.append(time.perf_counter() - began)
        centre = kits.pop(COORDINATOR)
        crowd, terms = Crowd(kits, masked), Terms("0" * 32, tuple(kits), recipe.training, recipe.privacy)
        rounds, seconds = Rounds(charter, terms, Liveness(centre, crowd, lambda _: None), 60, lambda _: None), []
        for _ in range(4):
            began, crowd.seconds = time.perf_counter(), 0.0
            rounds.summed("gradient", public)
            seconds.append(time.perf_counter() - began - crowd.seconds)
        down, up = crowd.bytes
        print(
            f"{count} | {down / 1e3:.0f} | {up / 1e3:.0f} | {count * (down + up) / 1e6:.1f} | "
            f"{statistics.median(seconds[1:]):.3f} | {statistics.median(masking[1:]):.3f}"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (exchange, idle, kills, compare, scale)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("campus", type=Path, nargs="?", help="a folder that holds train/ and test/")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--messages", type=int, default=16_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rooms", type=int, nargs="+", default=[10, 100, 1000])
    options = parser.parse_args()
    if options.part in ("compare", "scale") and not options.campus:
        parser.error(f"{options.part} needs a CAMPUS")
    with tempfile.TemporaryDirectory() as scratch:
        parts[options.part](Path(scratch), options)
