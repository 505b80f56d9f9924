"""The commands themselves, killed in the middle of a run."""

import json
import shutil

import pytest
from deploy.district import ROOMS, deployed, wait_for
from typer.testing import CliRunner

import homeroom
from homeroom.cli import app
from homeroom.deploy.cluster import Cluster
from homeroom.deploy.demo import gather_rooms
from homeroom.deploy.kit import COORDINATOR
from homeroom.deploy.provision import provision
from homeroom.privacy.ledger import Ledger

psutil = pytest.importorskip("psutil", reason="comes with NVIDIA FLARE: pip install 'homeroom[deploy]'")
pytestmark = deployed


def ended(processes):
    return all(not process.is_running() or process.status() == psutil.STATUS_ZOMBIE for process in processes)


def test_a_run_survives_kills_and_each_edge_then_works_offline(kits, campus, tmp_path):
    provision(kits, quorum=3)  # so that the run cannot finish before a killed room is back
    cluster, ledgers = Cluster(campus, kits, list(ROOMS)), dict.fromkeys(ROOMS, b"")

    def start(name):
        cluster.start(name, *(["--rounds", "100", "--deadline", "150"] if name == COORDINATOR else []))

    def charges():
        for room, before in ledgers.items():
            now = cluster.ledger(room).read_bytes() if cluster.ledger(room).exists() else b""
            assert now.startswith(before)
            ledgers[room] = now[: now.rfind(b"\n") + 1]
        return min(ledger.count(b"\n") for ledger in ledgers.values())

    def children(name):
        return psutil.Process(cluster.processes[name].pid).children(recursive=True)

    try:
        for name in (*ROOMS, COORDINATOR):
            start(name)
        for victim, moment in (("north", 20), (COORDINATOR, 40)):
            wait_for(lambda moment=moment: charges() >= moment)
            orphans = children(victim)
            cluster.processes[victim].kill()
            assert cluster.processes[victim].wait() == -9 and len(orphans) == 1
            wait_for(lambda orphans=orphans: ended(orphans))
            start(victim)
        wait_for(lambda: charges() and cluster.processes[COORDINATOR].poll() is not None, 300)
        assert cluster.processes[COORDINATOR].returncode == 0, cluster.output(COORDINATOR).read_text()
        left = [child for room in ROOMS for child in children(room)]
    finally:
        cluster.stop()
    assert [cluster.processes[room].returncode for room in ROOMS] == [0, 0, 0] and ended(left)
    assert "Resuming after step" in cluster.output(COORDINATOR).read_text()

    status = json.loads(CliRunner().invoke(app, ["status", str(kits / COORDINATOR), "--json"]).output)
    assert status["stage"] == "Finished"
    for room in ROOMS:
        assert 3.9 < status["rooms"][room]["epsilon"] <= 4.0001
        assert len({entry.nonce for entry in Ledger(cluster.ledger(room)).entries}) == ledgers[room].count(b"\n") > 100
    assert homeroom.evaluate(gather_rooms(cluster, tmp_path / "gathered"), campus).overall["f1"] > 0.9

    own, run = tmp_path / "own", kits / "north" / "run"
    shutil.copytree(campus / "north", own / "north")
    for command in (
        ["score", run, own, "--out", tmp_path / "scored"],
        ["refresh", run, own],
        ["report", run, "--out", tmp_path / "report.html"],
    ):
        assert CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False).exit_code == 0
    assert len((tmp_path / "scored" / "north" / "air.csv").read_text().splitlines()) == 251
    assert "north" in (tmp_path / "report.html").read_text()
