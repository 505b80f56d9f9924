import re
import shutil
import socket
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from live.test_broker import watching

import homeroom
from homeroom.episodes.store import Store
from homeroom.operations import upkeep
from homeroom.operations.served import Served
from homeroom.privacy.ledger import FILE_NAME as LEDGER


@pytest.fixture
def doctor(school, command):
    """Its status, the checks that are broken, and all that it said."""

    def doctor(*options):
        status, said = command("doctor", school.run, "--campus", school.campus, *options)
        return status, re.findall(r"(?m)^BROKEN +([\w ]+):", said), said

    return doctor


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


def serve_certificate(school, days):
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name([]), datetime.now(UTC)
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(99), now + timedelta(days))
    write(
        path := school.folder / "console.pem",
        made.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode(),
    )
    (school.campus / ".console").mkdir()
    Served(cert=path).write(school.campus)


FAULTS = {
    "settings": (lambda school: school.configure(before="timezoen = 1\n"), "Did you mean"),
    "files": (lambda school: write(school.room / "band.parquet", "text"), "band.parquet"),
    "run": (lambda school: write(school.run / "rooms/room-01/iot.safetensors", ""), "homeroom refresh"),
    "ledger": (lambda school: write(school.campus / LEDGER, "{}\n"), "line 1"),
    "episodes": (lambda school: write(Store(school.room).path, "no database" * 20), "homeroom restore"),
    "clock": (lambda school: upkeep.work(school.run, school.campus, datetime.now(UTC) + timedelta(9)), "timedatectl"),
    "certificates": (lambda school: serve_certificate(school, -1), "expired on"),
}


def test_a_sound_campus_passes_and_is_left_as_it_was(school, doctor):
    before = {path: path.read_bytes() for path in school.folder.rglob("*") if path.is_file()}
    status, broken, said = doctor()
    assert (status, broken) == (0, []) and "1,344 rows of 1 room" in said
    assert before == {path: path.read_bytes() for path in school.folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("check", FAULTS)
def test_each_fault_is_named_with_its_mend_and_alone(school, doctor, check):
    damage, mend = FAULTS[check]
    damage(school)
    status, broken, said = doctor()
    assert (status, broken) == (1, [check]) and mend in said


def test_a_warning_is_no_failure(school, doctor):
    serve_certificate(school, 10)
    status, _, said = doctor()
    assert status == 0 and "warning   certificates" in said


def test_a_missing_run_and_a_full_disk_are_broken(school, doctor, monkeypatch):
    shutil.rmtree(school.run)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(used=10**11, free=10**6))
    assert doctor()[:2] == (1, ["run", "disk"])


def test_a_ledger_that_has_lost_the_runs_entries_is_broken_until_it_is_charged(school, doctor, command):
    shutil.copytree(school.room, school.campus / "room-02")
    school.configure(after="[tasks.iot.columns.temperature]\nrange = [0, 40]\n")
    homeroom.train(school.campus, school.run, experts=["mixtures"], overwrite=True)
    assert doctor()[0] == 0
    (school.campus / LEDGER).unlink()
    assert doctor()[:2] == (1, ["ledger"])
    command("charge", school.run, "--campus", school.campus, "--up-to", 4)
    assert doctor()[0] == 0


def test_the_broker_is_tried_without_taking_a_message_from_the_room(school, doctor, mosquitto, caplog):
    assert doctor("--mqtt", mosquitto.url)[:2] == (1, ["broker"])
    mosquitto.start("allow_anonymous false")
    status, broken, said = doctor("--mqtt", mosquitto.url)
    assert (status, broken) == (1, ["broker"]) and "HOMEROOM_MQTT_PASSWORD" in said
    mosquitto.stop()
    mosquitto.start()
    with watching(school, mosquitto.url, caplog):
        school.until((school.room / ".live/listening").exists)
    mosquitto.publish(school.messages(school.air(14, 1).head(4)))
    assert doctor("--mqtt", mosquitto.url)[:2] == (0, [])
    with watching(school, mosquitto.url, caplog):
        school.until(lambda: len(school.recorded()) == 4)


def test_a_test_alert_reaches_each_destination_or_says_which_refused(doctor, webhook, monkeypatch):
    assert doctor("--test-alert")[:2] == (1, ["destinations"])
    monkeypatch.setenv("HOMEROOM_NOTIFY", f"json://user:hunter2@127.0.0.1:{webhook.server_port}")
    assert doctor()[0] == 0 and not webhook.accepted
    assert doctor("--test-alert")[0] == 0 and socket.gethostname() in webhook.accepted[0]["message"]
    webhook.status = 500
    status, broken, said = doctor("--test-alert")
    assert (status, broken) == (1, ["destinations"]) and "notify-1" in said and "hunter2" not in said


def test_version(command):
    assert command("--version") == (0, f"homeroom {version('homeroom')}\n")
