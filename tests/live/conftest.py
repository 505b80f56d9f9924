"""A small school with a trained run, a Mosquitto on loopback, and a webhook receiver."""

import json
import os
import re
import select
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer

import consoles
import numpy as np
import polars as pl
import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

import homeroom
from homeroom.campus.loading import find_settings, load_campus
from homeroom.campus.table import TIME
from homeroom.episodes.store import FOLDER
from homeroom.live.broker import Message
from homeroom.live.metrics import Metrics
from homeroom.live.room import Room

START = datetime(2024, 3, 4, tzinfo=UTC)
MANUAL = Path(__file__).parents[2] / "docs" / "live.md"
SETTINGS = """
timezone = "Europe/London"
[tasks.iot]
device = "device"
[tasks.iot.columns]
co2 = { aliases = ["CarbonDioxide"] }
[live.topics]
"zigbee2mqtt/{device}" = { task = "iot" }
"tele/{device}/SENSOR" = { task = "iot" }
"{device}/sensor/{column}/state" = { task = "iot" }
"v1/devices/me/telemetry" = { task = "iot", device = "board" }
"application/+/device/+/event/up" = { task = "iot" }
"bands/{room}/{person}" = { task = "band" }
"""


class School:
    """Two air sensors in one room, which report every half hour."""

    def __init__(self, folder):
        self.folder, self.campus, self.run = folder, folder / "campus", folder / "run"
        self.room, self.scores = self.campus / "room-01", folder / "scores.jsonl"
        self.today = (START + timedelta(days=14)).timestamp()

    @staticmethod
    def air(first_day, days, seed=0):
        rng, steps = np.random.default_rng(seed), np.repeat(np.arange(48 * first_day, 48 * (first_day + days)), 2)
        busy = np.sin(steps * np.pi / 48) ** 2
        return pl.DataFrame(
            {
                "time": [(START + timedelta(minutes=30 * int(step))).isoformat() for step in steps],
                "device": ["air-a", "air-b"] * (len(steps) // 2),
                "co2": (500 + 500 * busy + rng.normal(0, 20, len(steps))).round(),
                "temperature": (19 + 3 * busy + rng.normal(0, 0.2, len(steps))).round(3),
            }
        )

    @staticmethod
    def messages(rows):
        return [Message(f"zigbee2mqtt/{row.pop('device')}", json.dumps(row).encode()) for row in rows.to_dicts()]

    def configure(self, before="", after=""):
        (self.campus / "homeroom.toml").write_text(before + SETTINGS + after)

    def watched(self):
        """The room as a new process would find it."""
        (self.room / FOLDER).mkdir(exist_ok=True)
        self.metrics = Metrics()
        return Room(self.run, self.campus, "room-01", self.metrics, self.scores)

    def count(self, outcome, task="iot"):
        return self.metrics.registry.get_sample_value("homeroom_readings_total", {"task": task, "outcome": outcome})

    def recorded(self, task="iot"):
        files = sorted((self.room / task).glob("*.csv"))
        return pl.concat([pl.read_csv(path) for path in files], how="diagonal_relaxed") if files else pl.DataFrame()

    def events(self):
        path = self.room / FOLDER / "episodes.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    @staticmethod
    def until(condition):
        deadline = time.monotonic() + 90
        while not (found := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.05)
        return found


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    made = School(tmp_path_factory.mktemp("trained"))
    made.room.mkdir(parents=True)
    made.configure()
    made.air(0, 14).write_csv(made.room / "iot.csv")
    homeroom.train(made.campus, made.run, experts=["own", "context"])
    return made.folder


@pytest.fixture
def school(trained, tmp_path):
    return School(shutil.copytree(trained, tmp_path / "school"))


class Site(School):
    """A room that has no run yet, where a topic is a device's name."""

    def __init__(self, folder, zone="UTC", settings=""):
        super().__init__(folder)
        self.room.mkdir(parents=True)
        topics = '"{device}" = { task = "iot" }\n"up/#" = { task = "iot" }\n"{device}/{column}" = { task = "iot" }'
        (self.campus / "homeroom.toml").write_text(f'timezone = "{zone}"\n{settings}\n[live.topics]\n{topics}\n')
        self.restart()

    def restart(self):
        self.watching = self.watched()

    def send(self, now, *payloads, topic="air", **flags):
        self.watching.take([Message(topic, json.dumps(one).encode(), **flags) for one in payloads], now)
        self.watching.tick(now)

    def rows(self):
        """As they were recorded, without their times, receipts, devices and empty cells."""
        rows = self.recorded().drop("time", "row", "device", strict=False).to_dicts()
        return [{name: cell for name, cell in row.items() if cell is not None} for row in rows]

    def times(self):
        return [datetime.fromisoformat(time).timestamp() for time in self.recorded()["time"]]

    def read_back(self):
        return load_campus(self.campus, find_settings(self.campus)).tables["room-01"]["iot"].frame.sort(TIME)


@pytest.fixture
def site(tmp_path):
    return lambda *given, **named: Site(tmp_path, *given, **named)


@pytest.fixture
def free_port():
    return consoles.free_port()


class Mosquitto:
    def __init__(self, program, folder):
        self.program, self.folder, self.port, self.process = program, folder, consoles.free_port(), None
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.settings = re.findall(r"```ini\n(.*?)```", MANUAL.read_text(), re.DOTALL)[0].splitlines()

    def start(self, *lines):
        config = self.folder / "mosquitto.conf"
        common = ["user root"] * (os.getuid() == 0) + [f"persistence_location {self.folder}/"]
        listener = [f"listener {self.port} 127.0.0.1", *(lines or ["allow_anonymous true"])]
        config.write_text("\n".join([*common, *self.settings, *listener, ""]))
        self.process = subprocess.Popen([self.program, "-c", config], stderr=subprocess.DEVNULL)

        def listens():
            assert self.process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        School.until(listens)

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    def client(self):
        client = Client(CallbackAPIVersion.VERSION2)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        return client

    def publish(self, messages, client=None, qos=1):
        client = client or self.client()
        sending = [client.publish(one.topic, one.payload, qos=qos, retain=one.retained) for one in messages]
        for sent in [*sending, client.publish("all/has/been/read/by/now", qos=1)]:
            sent.wait_for_publish(60)
        client.disconnect()
        client.loop_stop()


@pytest.fixture
def mosquitto(tmp_path):
    if not (program := shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")):
        pytest.skip("Mosquitto is not installed: apt-get install mosquitto")
    broker = Mosquitto(program, tmp_path)
    yield broker
    broker.stop()


@pytest.fixture
def older_broker(mosquitto):
    """Mosquitto behind a port that meets MQTT 5 with `refusal`, which may be nothing, and hangs up."""

    class Relay(BaseRequestHandler):
        def handle(self):
            first = self.request.recv(4096)
            if b"MQTT\x04" not in first:
                self.request.sendall(server.refusal)
                return
            with suppress(OSError), socket.create_connection(("127.0.0.1", mosquitto.port)) as broker:
                broker.sendall(first)
                ends = {self.request: broker, broker: self.request}
                while content := (ready := select.select(list(ends), [], [])[0][0]).recv(65_536):
                    ends[ready].sendall(content)

    server = ThreadingTCPServer(("127.0.0.1", 0), Relay)
    server.daemon_threads, server.refusal, server.url = True, b"", f"mqtt://127.0.0.1:{server.server_address[1]}"
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def webhook():
    """It answers with `status`, and keeps what it accepted."""

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), server.status
            (server.accepted if status == 200 else server.refused).append(body)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    server.status, server.accepted, server.refused = 200, [], []
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(autouse=True)
def no_outside_receivers(monkeypatch):
    for name in list(os.environ):
        if name.startswith("HOMEROOM_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
