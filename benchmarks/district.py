"""A coordinator and five edges, each a service on a host of its own, through a year's troubles.

It provisions by host name, trains under delay and loss, cuts a room off during a run, renews a certificate, and
rebuilds an edge from its backup. Each host is installed under a folder, and runs its unit's command and a Mosquitto.
It needs Linux, root, iproute2 and Mosquitto, and stops at the first thing that does not hold.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import polars as pl
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from hosts import network
from paho.mqtt import publish

from homeroom.campus.loading import find_settings
from homeroom.deploy.kit import COORDINATOR, open_kit
from homeroom.operations.district import survey
from homeroom.operations.install import Machine
from homeroom.privacy.ledger import FILE_NAME as LEDGER
from homeroom.runs.manifest import read_manifest
from homeroom.simulation import simulate

ROOMS = [f"room-0{number}" for number in range(1, 6)]
HOMEROOM = [sys.executable, "-P", "-m", "homeroom"]
MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
SILENCE = 30  # seconds after which an edge raises an alert, in place of ten minutes


class Server:
    def __init__(self, name, host, scratch):
        self.name, self.host, self.machine, self.processes = name, host, Machine(scratch / name), []
        self.kit = self.machine.home / (COORDINATOR if name == COORDINATOR else "edge")
        self.run, self.campus, self.log = self.kit / "run", self.machine.campus, scratch / f"{name}.log"
        self.environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        self.environment["HOMEROOM_NOTIFY"] = "json://127.0.0.1:8099"

    def homeroom(self, *arguments, status=0):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "env": self.environment}
        process = self.host.start(*HOMEROOM, *arguments, **options)
        said = process.communicate()[0]
        assert process.returncode == status, said
        return said

    def install(self, kit, *options):
        self.stop()
        self.machine.root.mkdir(exist_ok=True)
        return self.homeroom("install", kit, "--root", self.machine.root, *options)

    def start(self):
        """As systemd would, but without the service's user."""
        unit = (self.machine.units / "homeroom.service").read_text()
        commands = [[*HOMEROOM, *shlex.split(re.search("ExecStart=(.*)", unit)[1])[1:]]]
        if (ours := self.machine.root / "etc/mosquitto/conf.d/homeroom.conf").exists():
            config = ours.parent.with_name("mosquitto.conf")
            config.write_text(f"user root\npersistence_location {config.parent}/\ninclude_dir {ours.parent}\n")
            commands.append([MOSQUITTO, "-c", config])
        with self.log.open("ab") as log:
            self.processes = [self.host.start(*one, stdout=log, stderr=log, env=self.environment) for one in commands]

    def stop(self, sign=signal.SIGTERM):
        for process in self.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, sign) if sign == signal.SIGKILL else process.terminate()
            process.wait()
        self.processes = []

    def stale_air(self, minutes):
        """Above 1,500 ppm, up to now."""
        now = time.time()
        readings = ({"ts": round(now - 60 * ago), "co2_ppm": 1900 + 7 * ago % 40} for ago in range(minutes, -1, -1))
        messages = [(f"school/{self.name}/iot/air", json.dumps(one), 1) for one in readings]
        self.host.inside(lambda: publish.multiple(messages, "127.0.0.1"))


def receiver(host):
    """The alerts that a host sends."""

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            alerts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["title"])
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    alerts, server = [], host.inside(HTTPServer, ("127.0.0.1", 8099), Hook)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return alerts


def until(condition, seconds=600):
    """How long it took."""
    began = time.monotonic()
    while not condition():
        assert time.monotonic() < began + seconds, "it never happened"
        time.sleep(0.2)
    return time.monotonic() - began


@contextmanager
def part(name):
    began, facts = time.monotonic(), []
    yield facts
    print(f"{name} ({time.monotonic() - began:.0f} s, load {os.getloadavg()[0]:.1f}): {'; '.join(facts)}", flush=True)


def shorten(kit, authority, days):
    """Give a kit the certificate that it would have so many days before its end."""
    path, root = kit / "flare/startup/client.crt", json.loads(authority.read_text())["root"]
    old, end = x509.load_pem_x509_certificate(path.read_bytes()), datetime.now(UTC) + timedelta(days=days)
    facts = old.issuer, old.subject, old.public_key(), old.serial_number, old.not_valid_before_utc, end
    signer = serialization.load_pem_private_key(root["key"].encode(), None)
    new = x509.CertificateBuilder(*facts, list(old.extensions)).sign(signer, hashes.SHA256())
    path.write_bytes(new.public_bytes(serialization.Encoding.PEM))
    (kit / "kit.json").write_text(json.dumps(json.loads((kit / "kit.json").read_text()) | {"expires": end.isoformat()}))


class District:
    def __init__(self, scratch, hosts, router, options):
        self.scratch, self.router, self.options, self.kits = scratch, router, options, scratch / "kits"
        self.servers = {name: Server(name, host, scratch) for name, host in hosts.items()}
        self.alerts = {name: receiver(host) for name, host in hosts.items()}
        self.centre = self.servers[COORDINATOR]

    def page(self):
        """What the district's page shows."""
        return survey(open_kit(self.centre.kit), find_settings(self.centre.campus), datetime.now(UTC))

    def edge(self, room):
        return next(one for one in self.page().edges if one.name == room)

    def is_ready(self, room, since):
        """It is connected, and has read its files."""
        status = self.edge(room).status
        return status.connected and status.report and status.report.spent and status.report.clock > since

    def is_told(self, name, *words):
        return any(all(word in alert for word in words) for alert in self.alerts[name])

    def has_model(self, room):
        run = self.servers[room].run
        return (run / "run.json").exists() and read_manifest(run).id == read_manifest(self.centre.run).id

    def new_term(self, status=0):
        """What the coordinator logged meanwhile."""
        before = len(self.centre.log.read_text())
        self.centre.homeroom("new-term", self.centre.kit, status=status)
        return self.centre.log.read_text()[before:]

    def provision(self, facts):
        campus, schema, began = (
            simulate(self.scratch / "all", rooms=5).train,
            self.scratch / "schema.json",
            datetime.now(UTC),
        )
        for path in campus.glob("*/*.csv"):
            if path.stem not in ("iot", "band"):
                path.unlink()
        settings = re.split(r"\n\[tasks\.watch\]", (campus / "homeroom.toml").read_text())[0]
        (campus / "homeroom.toml").write_text(settings)
        self.centre.homeroom("schema", campus, "--out", schema)
        named = "--rooms", ",".join(ROOMS), "--host", self.centre.host.name, "--rank", "iot"
        self.centre.homeroom("provision", self.kits, "--schema", schema, *named)
        shorten(self.kits / ROOMS[2], self.kits / "authority.json", 20)
        for name, server in self.servers.items():
            server.install(self.kits / name, "--proxy", "127.0.0.1", "--url", f"https://{server.host.name}")
            (self.kits / name / "mask.key").unlink()
            if name == COORDINATOR:
                with (server.campus / "homeroom.toml").open("a") as file:
                    file.write(f"[upkeep]\nsilent_edge_minutes = {SILENCE / 60}\n")
            else:
                shutil.copytree(campus / name, server.campus / name, dirs_exist_ok=True)
                shutil.copy(campus / "roster.csv", server.campus)
        for server in self.servers.values():
            server.start()
        seconds = until(lambda: all(self.is_ready(room, began) for room in ROOMS))
        assert {self.edge(room).status.report.console for room in ROOMS} == {
            f"https://{self.servers[room].host.name}" for room in ROOMS
        }
        facts.append(f"five edges found {self.centre.host.name}, {seconds:.0f} s after all were started")

    def train(self, facts):
        self.router.delay, self.router.loss = self.options.delay / 1000, self.options.loss
        (packets := self.router.packets).clear()
        said = self.new_term()
        assert all(map(self.has_model, ROOMS))
        spent = [self.edge(room).status.epsilon for room in ROOMS]
        assert max(spent) <= 4.0001
        facts.append(f"{self.options.delay:g} ms each way, and {packets['lost']:,} of {packets.total():,} packets lost")
        facts.append(f"{said.count('Redoing')} steps redone, and ε from {min(spent):.2f} to {max(spent):.2f}")

    def back_up(self, name):
        server = self.servers[ROOMS[4]]
        (folder := self.scratch / "backups").mkdir(exist_ok=True)
        server.homeroom("backup", server.run, "--campus", server.campus, "--out", folder / name)

    def partition(self, facts):
        room = self.servers[ROOMS[1]]
        before, training = (
            (room.campus / LEDGER).read_text().count("\n"),
            threading.Thread(target=self.new_term, args=(1,)),
        )
        training.start()
        until(lambda: (room.campus / LEDGER).read_text().count("\n") > before + 15)
        self.router.cut.add(room.host.address)
        seconds = until(lambda: self.is_told(COORDINATOR, room.name, "Server not reporting"))
        facts.append(f"the coordinator alerted after {seconds:.0f} s")
        room.stale_air(40)
        seconds = until(lambda: self.is_told(room.name, "Poor ventilation"))
        facts.append(f"the room's own alert took {seconds:.1f} s meanwhile")
        training.join()
        assert [self.has_model(name) for name in ROOMS] == [name != room.name for name in ROOMS]
        self.router.cut.clear()
        seconds = until(lambda: self.has_model(room.name))
        facts.append(f"the others finished, and the room had their model {seconds:.0f} s after the link healed")
        until(lambda: self.is_told(COORDINATOR, room.name, "Server not reporting, now over"))
        until(lambda: [rank.room for rank in self.page().ranking if rank.is_current] == [room.name])
        facts.append(f"it then reported {self.edge(room.name).status.report.sensors.above_1500:.1f} h of stale air")

    def renew(self, facts):
        room, began = self.servers[ROOMS[2]], datetime.now(UTC)
        assert self.is_told(COORDINATOR, room.name, "Certificate expiring")
        self.centre.homeroom("provision", self.kits)
        for server in (self.centre, room):
            server.install(self.kits / server.name)
            server.start()
        began = datetime.now(UTC)
        until(lambda: all(self.is_ready(name, began) for name in ROOMS))
        until(lambda: self.is_told(COORDINATOR, room.name, "Certificate expiring, now over"))
        days = (self.edge(room.name).status.report.expires - datetime.now(UTC)).days
        facts.append(f"a certificate with 20 days left raised an alert, and now has {days}; old and new work together")

    def rebuild(self, facts):
        """From the older of two backups, with a run and an erasure between them."""
        room = self.servers[ROOMS[4]]
        pupil = pl.read_csv(room.campus / room.name / "band.csv")["pupil"][0]
        room.homeroom("forget", room.run, room.campus, "--person", pupil, "--yes")
        self.back_up("later.zip")
        ledger = (room.campus / LEDGER).read_text()
        room.stop(signal.SIGKILL)
        shutil.rmtree(room.machine.root)
        began = time.monotonic()
        room.install(self.kits / room.name, "--restore", self.scratch / "backups/earlier.zip")
        assert (room.campus / LEDGER).read_text() == ledger
        assert not any(pupil.encode() in path.read_bytes() for path in room.campus.rglob("*") if path.is_file())
        room.start()
        until(lambda: self.has_model(room.name))
        facts.append(f"it had its ledger, no erased pupil, and the latest model after {time.monotonic() - began:.0f} s")
        self.new_term()
        assert all(map(self.has_model, ROOMS)) and not any(one.is_troubled for one in self.page().edges)
        facts.append(f"it trained again, to ε = {self.edge(room.name).status.epsilon:.2f} in the year")
        for server in self.servers.values():
            server.homeroom("doctor", server.run, "--campus", server.campus)
        facts.append("doctor found nothing broken on any host")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--delay", type=float, default=40, help="milliseconds each way")
    parser.add_argument("--loss", type=float, default=0.02, help="the share of packets")
    parser.add_argument("--keep", type=Path, help="a new folder in which the hosts' files and logs stay")
    options = parser.parse_args()
    with ExitStack() as stack:
        scratch = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        scratch.mkdir(exist_ok=True)
        district = District(scratch.absolute(), *stack.enter_context(network([COORDINATOR, *ROOMS], scratch)), options)
        for server in district.servers.values():
            stack.callback(server.stop)
        for step in (district.provision, district.train, district.partition, district.renew, district.rebuild):
            with part(step.__name__) as facts:
                step(facts)
            if step == district.train:
                district.back_up("earlier.zip")
