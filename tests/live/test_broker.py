"""`homeroom watch` as a user runs it, against Mosquitto."""

import ipaddress
import json
import logging
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from typer.testing import CliRunner

from homeroom import HomeroomError
from homeroom.cli import app
from homeroom.live.broker import Broker, Message, Subscription
from homeroom.live.watch import watch


@contextmanager
def watching(school, url, caplog, **options):
    """In a thread, from the moment that it has subscribed."""
    caplog.set_level(logging.INFO, "homeroom.live")
    stop, before = threading.Event(), caplog.text.count("Connected")
    with ThreadPoolExecutor(1) as pool:
        options = {"campus": school.campus, "metrics": None, "stop": stop} | options
        job = pool.submit(watch, school.run, "room-01", url, **options)
        try:
            school.until(lambda: job.done() or caplog.text.count("Connected") > before)
            yield job
        finally:
            stop.set()
            job.result()


def lines(school):
    return sum(path.read_bytes().count(b"\n") - 1 for path in (school.room / "iot").glob("*.csv"))


def numbered(numbers):
    """Without times, so that only the packet tells a redelivery."""
    return [Message("zigbee2mqtt/a", b'{"co2":700,"n":%d}' % number) for number in numbers]


def test_no_reading_is_lost_or_doubled_by_a_kill_or_a_restart_of_the_broker(school, mosquitto):
    mosquitto.start()
    log, command = school.folder / "log", [sys.executable, "-m", "homeroom", "watch", school.run, "--room", "room-01"]

    @contextmanager
    def started():
        with log.open("w") as file:
            process = subprocess.Popen(
                [*command, "--mqtt", mosquitto.url, "--metrics", "off"], cwd=school.campus, stderr=file
            )
        try:
            school.until(lambda: "Connected" in log.read_text() or process.poll() is not None)
            yield process
        finally:
            process.kill()
            process.wait()

    with started() as process, ThreadPoolExecutor(1) as pool:
        sending = pool.submit(mosquitto.publish, numbered(range(1500)))
        school.until(lambda: lines(school))
        process.kill()
        sending.result()
    mosquitto.publish(numbered(range(1500, 1600)))
    mosquitto.stop()
    mosquitto.start()
    with started() as process:
        mosquitto.publish(numbered(range(1600, 2000)))
        mosquitto.stop()
        mosquitto.start()
        mosquitto.publish(numbered(range(2000, 2100)))
        school.until(lambda: lines(school) >= 2100)
        process.terminate()
        assert process.wait() == 0
    assert school.recorded()["n"].sort().to_list() == list(range(2100))


def test_readings_that_were_recorded_but_never_acknowledged_count_once(school, mosquitto, caplog, monkeypatch):
    mosquitto.start()
    with monkeypatch.context() as patch:
        patch.setattr(Subscription, "acknowledge", lambda *_: None)
        with watching(school, mosquitto.url, caplog):
            mosquitto.publish(numbered([1] * 50))  # more than Mosquitto's own window
            school.until(lambda: lines(school) == 50)
    mosquitto.stop()
    mosquitto.start()
    mosquitto.publish(numbered([1, 2]))
    with watching(school, mosquitto.url, caplog):
        school.until(lambda: 2 in school.recorded()["n"])
    assert school.recorded()["n"].to_list() == [1] * 51 + [2]


def test_a_reading_that_cannot_be_written_is_not_acknowledged(school, mosquitto, caplog):
    mosquitto.start()
    with pytest.raises(HomeroomError, match="Cannot write"), watching(school, mosquitto.url, caplog) as job:
        (school.room / "iot").touch()
        mosquitto.publish(numbered([1]))
        school.until(job.done)
    (school.room / "iot").unlink()
    with watching(school, mosquitto.url, caplog):
        school.until(lambda: lines(school) == 1)


def test_episodes_reach_every_destination_after_failures_and_name_no_pupil(
    school, mosquitto, webhook, caplog, monkeypatch, free_port
):
    mosquitto.start()
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("HOMEROOM_NOTIFY", f"json://127.0.0.1:{webhook.server_port}/hook-secret")
    listener, heard, subscribed = mosquitto.client(), [], threading.Event()
    listener.on_message = lambda _client, _data, message: heard.append(json.loads(message.payload))
    listener.on_subscribe = lambda *_: subscribed.set()
    listener.subscribe("homeroom/room-01/episodes", qos=1)
    assert subscribed.wait(60)

    webhook.status = 503
    with watching(school, mosquitto.url, caplog, metrics=str(free_port)):
        payloads = [b'{"heart_rate":%d}' % rate for rate in (80, 81, 82, 230)] + [b"{wang-fang"]
        mosquitto.publish([Message("bands/room-01/wang-fang", payload) for payload in payloads])
        school.until(lambda: len(webhook.refused) > 1 and heard)
        metrics = urllib.request.urlopen(f"http://127.0.0.1:{free_port}/metrics").read().decode()
        if Path("/proc/net/tcp").exists():
            assert f"0100007F:{free_port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()
        with pytest.raises(HomeroomError, match="Another `homeroom watch`"):
            watch(school.run, "room-01", mosquitto.url, campus=school.campus, metrics=None)
    webhook.status = 200
    with watching(school, mosquitto.url, caplog):
        school.until(lambda: webhook.accepted)
    mosquitto.publish([], listener)

    (event,), (notice,) = school.events(), webhook.accepted
    assert heard == [event]
    assert "heart_rate is 230.0, above the limit of 220" in notice["message"] and event["id"] in notice["message"]
    assert 'homeroom_readings_total{outcome="malformed",task="band"} 1.0' in metrics
    kept = "".join(path.name + path.read_text() for path in (school.room / ".live").iterdir())
    for text in (json.dumps([heard, notice]), metrics, caplog.text, kept):
        assert "wang" not in text and "hook-secret" not in text

    monkeypatch.chdir(school.campus)
    assert CliRunner().invoke(app, ["mark", event["id"], "true"]).exit_code == 0
    listed = next(line for line in CliRunner().invoke(app, ["episodes"]).output.splitlines() if event["id"] in line)
    assert "wang-fang" in listed and listed.split()[-1] == "true"
    assert "no episode" in str(CliRunner().invoke(app, ["mark", "0123", "true"]).exception)


def certificate(folder):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    made = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(made.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "cert.pem", folder / "key.pem"


def test_tls_and_credentials_come_from_the_environment(school, mosquitto, caplog, monkeypatch, tmp_path):
    (cert, key), users, url = certificate(tmp_path), tmp_path / "users", mosquitto.url.replace("mqtt", "mqtts")
    subprocess.run(["mosquitto_passwd", "-c", "-b", users, "edge", "right-secret"], check=True)
    mosquitto.start(f"certfile {cert}", f"keyfile {key}", f"password_file {users}")
    monkeypatch.setenv("HOMEROOM_MQTT_USERNAME", "edge")
    monkeypatch.setenv("HOMEROOM_MQTT_PASSWORD", "wrong-secret")
    for complaint in ("certificate is not trusted", "refused the connection"):
        with pytest.raises(HomeroomError, match=complaint), watching(school, url, caplog):
            pass
        monkeypatch.setenv("HOMEROOM_MQTT_CA", str(cert))
    monkeypatch.setenv("HOMEROOM_MQTT_PASSWORD", "right-secret")
    with watching(school, url, caplog):
        assert Broker.at(url).publish("zigbee2mqtt/a", '{"co2":812}')
        school.until(lambda: lines(school) == 1)
    assert "secret" not in caplog.text


@pytest.mark.parametrize(
    ("room", "url", "notify", "complaint"),
    [
        ("room-01", "mqtt://edge:secret@127.0.0.1:{}", "", "HOMEROOM_MQTT_PASSWORD"),
        ("room-01", "http://127.0.0.1:{}", "", "not a broker's address"),
        ("../room-01", "mqtt://127.0.0.1:{}", "", "--room"),
        ("room-01", "mqtt://127.0.0.1:{}", "secret", "Address 1 in HOMEROOM_NOTIFY"),
    ],
)
def test_bad_options_are_refused_without_repeating_a_secret(
    school, monkeypatch, free_port, room, url, notify, complaint
):
    monkeypatch.setenv("HOMEROOM_NOTIFY", notify)
    (stop := threading.Event()).set()
    with pytest.raises(HomeroomError, match=complaint) as error:
        watch(school.run, room, url.format(free_port), campus=school.campus, metrics=None, stop=stop)
    assert "secret" not in str(error.value)
