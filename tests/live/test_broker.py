"""`homeroom watch` as a user runs it, against Mosquitto."""

import ipaddress
import json
import logging
import os
import ssl
import subprocess
import sys
import threading
import time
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
from homeroom.live.broker import WINDOW, Broker, Message, Subscription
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
    assert "heart_rate is 230, above the limit of 220" in notice["message"] and event["id"] in notice["message"]
    assert 'homeroom_readings_total{outcome="malformed",task="band"} 1.0' in metrics
    kept = "".join(path.name + path.read_text(errors="replace") for path in (school.room / ".live").iterdir())
    for text in (json.dumps([heard, notice]), metrics, caplog.text, kept):
        assert "wang" not in text and "hook-secret" not in text

    monkeypatch.chdir(school.campus)
    assert CliRunner().invoke(app, ["mark", event["id"], "true"]).exit_code == 0
    listed = next(line for line in CliRunner().invoke(app, ["episodes"]).output.splitlines() if event["id"] in line)
    assert "wang-fang" in listed and listed.split()[-1] == "true"
    assert "no episode" in str(CliRunner().invoke(app, ["mark", "0123", "true"]).exception)


def stamped(seconds):
    return [Message("zigbee2mqtt/a", b'{"co2":700,"last_seen":%.3f}' % second) for second in seconds]


def test_the_manual_s_settings_keep_qos_0_readings_and_their_times(school, mosquitto, caplog, monkeypatch):
    mosquitto.start()
    seconds = range(now := int(time.time()) - 3000, now + 2500)  # more than one window, and than Mosquitto's default
    with monkeypatch.context() as patch:
        patch.setattr(Subscription, "acknowledge", lambda *_: None)
        with watching(school, mosquitto.url, caplog):
            mosquitto.publish(stamped(seconds[:5]), qos=0)
            school.until(lambda: lines(school) == 5)
    for path in (school.room / "iot").iterdir():
        path.unlink()  # as if it had been killed before it wrote them
    mosquitto.publish(stamped(seconds[5:]), qos=0)
    mosquitto.stop()
    mosquitto.start()
    with watching(school, mosquitto.url, caplog):
        school.until(lambda: lines(school) == len(seconds))
    assert [datetime.fromisoformat(one).timestamp() for one in school.recorded()["time"]] == list(seconds)
    assert "gap" not in caplog.text and "clock" not in caplog.text


@pytest.mark.parametrize("count", [0, WINDOW + 10])
def test_messages_from_the_queue_are_told_from_new_ones(school, mosquitto, count):
    mosquitto.start()
    assert connect(mosquitto.url)
    mosquitto.publish([Message("a", b"1")] * count, qos=0)
    subscribed, received = threading.Event(), []
    subscription = Subscription(Broker.at(mosquitto.url), "edge", ["a"], [], subscribed.set)

    def receive():
        received.extend(messages := subscription.receive())
        subscription.acknowledge(messages)
        return subscribed.is_set()

    school.until(lambda: receive() and subscription._backlog is None)
    mosquitto.publish([Message("a", b"2")], qos=0)
    school.until(lambda: receive() and len(received) > count)
    subscription.close()
    assert [one.waited for one in received] == [True] * count + [False]


@pytest.mark.parametrize(("settings", "forgets"), [(["persistence true"], False), ([], True)])
def test_readings_that_a_broker_did_not_keep_are_reported_as_a_gap(school, mosquitto, caplog, settings, forgets):
    mosquitto.settings, now = settings, int(time.time())
    mosquitto.start()
    with watching(school, mosquitto.url, caplog):
        mosquitto.publish(stamped(range(now - 100, now - 60, 10)), qos=0)
        school.until(lambda: lines(school) == 4)
    os.utime(school.room / ".live" / "listening", (now - 65, now - 65))
    mosquitto.publish(stamped(range(now - 60, now, 10)), qos=0)
    mosquitto.stop()
    mosquitto.start()
    with watching(school, mosquitto.url, caplog):
        mosquitto.publish(stamped([now]), qos=0)
        school.until(lambda: lines(school) == 5)
    start, end = (one for one in school.events() if one["kind"] == "gap")
    assert datetime.fromisoformat(start["start"]).timestamp() == now - (65 if forgets else 70)
    assert datetime.fromisoformat(end["end"]).timestamp() >= now
    assert ("forgot this session" in caplog.text) == forgets


@pytest.mark.parametrize("refusal", [b"", b"\x20\x02\x00\x01"])
def test_a_broker_of_mqtt_3_needs_no_option_and_keeps_the_session(school, mosquitto, older_broker, caplog, refusal):
    mosquitto.start()
    older_broker.refusal = refusal
    with watching(school, older_broker.url, caplog):
        assert Broker.at(older_broker.url).publish("zigbee2mqtt/a", '{"co2":700,"n":0}')
        school.until(lambda: lines(school) == 1)
    mosquitto.publish(numbered(range(1, 50)), qos=0)
    with watching(school, older_broker.url, caplog):
        school.until(lambda: lines(school) == 50)
    assert school.recorded()["n"].to_list() == list(range(50))
    assert "in MQTT 3.1.1" in caplog.text and "Trying again" not in caplog.text and "gap" not in caplog.text


def test_a_port_that_only_hangs_up_is_reported_and_tried_again(older_broker, caplog):
    subscription = Subscription(Broker.at(older_broker.url), "edge", ["a"], [], lambda: None)
    for _ in range(1000):
        if subscription.receive() or caplog.text.count("does not answer in MQTT") == 2:
            break
    assert caplog.text.count("does not answer in MQTT") == 2


def certificate(folder, name="test", issuer=None, *, address="127.0.0.1", days=1):
    """Its file and its key's. One without an `issuer` is an authority that lacks `keyUsage`, as many do."""
    key, subject, now = ec.generate_private_key(ec.SECP256R1()), f"CN={name}", datetime.now(UTC)
    signer = serialization.load_pem_private_key(issuer[1].read_bytes(), None) if issuer else key
    names = map(x509.Name.from_rfc4514_string, (f"CN={issuer[0].stem}" if issuer else subject, subject))
    made = (
        x509.CertificateBuilder(*names, key.public_key(), 1, now - timedelta(days=2), now + timedelta(days=days))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))]), False)
        .add_extension(x509.BasicConstraints(issuer is None, None), True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False)
        .sign(signer, hashes.SHA256())
    )
    pem, files = serialization.Encoding.PEM, (folder / f"{name}.pem", folder / f"{name}.key")
    files[0].write_bytes(made.public_bytes(pem))
    files[1].write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return files


def check_strictly(monkeypatch, strict):
    """As Python does from 3.13, or as it did before."""

    def create(*given, usual=ssl.create_default_context, **named):
        context = usual(*given, **named)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_STRICT * strict
        return context

    monkeypatch.setattr(ssl, "create_default_context", create)


def connect(url):
    subscribed = threading.Event()
    subscription = Subscription(Broker.at(url), "edge", ["a"], [], subscribed.set)
    for _ in range(200):
        if subscription.receive() or subscribed.is_set():
            break
    subscription.close()
    return subscribed.is_set()


@pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
def test_a_missing_or_refused_client_certificate_is_named(mosquitto, monkeypatch, tmp_path, version):
    authority, url = certificate(tmp_path, "authority"), mosquitto.url.replace("mqtt", "mqtts")
    cert, key = certificate(tmp_path, "broker", authority)
    files = f"cafile {authority[0]}", f"certfile {cert}", f"keyfile {key}"
    mosquitto.start(*files, "require_certificate true", "allow_anonymous true")
    monkeypatch.setenv("HOMEROOM_MQTT_CA", str(authority[0]))
    check_strictly(monkeypatch, False)

    def limited(usual=ssl.create_default_context, **named):
        context = usual(**named)
        context.maximum_version = ssl.TLSVersion[version]
        return context

    def use(cert, key):
        monkeypatch.setenv("HOMEROOM_MQTT_CERT", str(cert))
        monkeypatch.setenv("HOMEROOM_MQTT_KEY", str(key))

    monkeypatch.setattr(ssl, "create_default_context", limited)
    with pytest.raises(HomeroomError, match=r"speaks TLS\. Write --mqtt with mqtts://"):
        connect(mosquitto.url)
    with pytest.raises(HomeroomError, match=r"requires a client certificate.*HOMEROOM_MQTT_CERT"):
        connect(url)
    use(*certificate(tmp_path, "stranger"))
    with pytest.raises(HomeroomError, match="refused the client certificate"):
        connect(url)
    use(*certificate(tmp_path, "edge", authority))
    assert connect(url)


def test_tls_at_a_plain_port_is_named(mosquitto):
    mosquitto.start()
    with pytest.raises(HomeroomError, match="does not speak TLS"):
        connect(mosquitto.url.replace("mqtt", "mqtts"))


@pytest.mark.parametrize(
    ("flaw", "is_trusted", "complaint"),
    [
        ({}, True, "strict checks.*key usage"),
        ({}, False, "not trusted.*Set HOMEROOM_MQTT_CA"),
        ({"address": "127.0.0.2"}, True, "for another name"),
        ({"days": -1}, True, "expired. Renew"),
    ],
)
def test_each_flaw_of_a_broker_s_certificate_has_its_own_mend(
    mosquitto, monkeypatch, tmp_path, flaw, is_trusted, complaint
):
    authority = certificate(tmp_path, "authority")
    cert, key = certificate(tmp_path, "broker", authority, **flaw)
    mosquitto.start(f"certfile {cert}", f"keyfile {key}", "allow_anonymous true")
    monkeypatch.setenv("HOMEROOM_MQTT_CA", str((authority if is_trusted else certificate(tmp_path, "other"))[0]))
    check_strictly(monkeypatch, True)
    with pytest.raises(HomeroomError, match=complaint) as error:
        connect(mosquitto.url.replace("mqtt", "mqtts"))
    assert ("HOMEROOM_MQTT_CA" in str(error.value)) != is_trusted


def test_tls_and_credentials_come_from_the_environment(school, mosquitto, caplog, monkeypatch, tmp_path):
    (cert, key), users, url = certificate(tmp_path), tmp_path / "users", mosquitto.url.replace("mqtt", "mqtts")
    subprocess.run(["mosquitto_passwd", "-c", "-b", users, "edge", "right-secret"], check=True)
    mosquitto.start(f"certfile {cert}", f"keyfile {key}", f"password_file {users}")
    check_strictly(monkeypatch, False)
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
