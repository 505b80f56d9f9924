"""Real FLARE processes on loopback. One cluster serves every test here."""

import shutil
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from deploy.district import MARKED_NUMBER, MARKER, ROOMS, Noise, deployed, kit_of, serving, wait_for
from scipy import stats

import homeroom
from homeroom.deploy import flare
from homeroom.deploy.certificates import issue
from homeroom.deploy.coordinator import Coordinator
from homeroom.deploy.edge import Edge
from homeroom.deploy.flare import connect
from homeroom.deploy.frames import MOST_BYTES, write_frame
from homeroom.deploy.kit import COORDINATOR, site
from homeroom.deploy.messages import Post, Reply
from homeroom.deploy.provision import Authority
from homeroom.privacy.gate import Gate
from homeroom.runs import archive
from homeroom.runs.run import Run

psutil = pytest.importorskip("psutil", reason="comes with NVIDIA FLARE: pip install 'homeroom[deploy]'")
pytestmark = deployed
ROUNDS = 6

# An administrator, whom provisioning never creates, lists an edge's files and submits a job that writes one.
SUBMIT = """
import sys
from homeroom.deploy.confinement import refuse_datagrams
sys.addaudithook(refuse_datagrams)
from nvflare.fuel.flare_api.flare_api import new_secure_session
session = new_secure_session("admin@example.org", sys.argv[1], timeout=90)
print("shell", session.api.do_command(f"ls {sys.argv[3]}"), flush=True)
try:
    print("accepted", session.submit_job(sys.argv[2]), flush=True)
except Exception as error:
    print("refused", repr(error), flush=True)
import os; os._exit(0)
"""


def write_all(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


def greet(client, server, port):
    """What the server says to a plain request over TLS with this client's certificate."""
    context = ssl.create_default_context(cafile=server / "startup" / "rootCA.pem")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.load_cert_chain(client / "startup" / "client.crt", client / "startup" / "client.key")
    try:
        with context.wrap_socket(socket.create_connection(("127.0.0.1", port), 60), server_hostname="localhost") as tls:
            tls.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return tls.recv(4)
    except ssl.SSLError, ConnectionError:
        return b""


class FailsOnce(Noise):
    failed = False

    def standard_normal(self, size):
        if not self.failed:
            self.failed = True
            raise ValueError(f"cannot use the row {MARKER}, {MARKED_NUMBER}")
        return super().standard_normal(size)


@pytest.fixture(scope="module")
def cluster(provisioned, campus, tmp_path_factory):
    """Edges are threads here, so that they can be given their noise. Intruders knock before and during a run."""
    folder = tmp_path_factory.mktemp("cluster")
    kits = shutil.copytree(provisioned, folder / "kits")
    centre, received, said, local = kit_of(kits, COORDINATOR), [], [], []
    port, root = centre.card.charter.port, Authority.model_validate_json((kits / "authority.json").read_bytes()).root

    # The right name, from another authority.
    write_all(
        folder / "foreign", issue("localhost", port, [{"name": site("east"), "type": "client"}], None)[1][site("east")]
    )
    # A coordinator that lets an administrator do anything, as one that had been taken over would.
    policy = centre.folder / "flare" / "local" / "authorization.json"
    policy.write_text(policy.read_text().replace("none", "any"))
    admin = {"name": "admin@example.org", "type": "admin", "role": "project_admin"}
    write_all(folder / "admin", issue("localhost", port, [admin], root)[1][admin["name"]] | {"local/empty": b""})
    job = {
        "meta.json": b'{"name": "job", "deploy_map": {"app": ["@ALL"]}}',
        "app/config/config_fed_server.json": b'{"format_version": 2, "workflows": [{"id": "w", "path": "code_.W"}]}',
        "app/config/config_fed_client.json": b'{"format_version": 2, "executors": []}',
        "app/custom/code_.py": f"open({str(folder / 'ran')!r}, 'w')".encode(),
    }
    write_all(folder / "job", job)

    with ExitStack() as stack:
        links = {name: stack.enter_context(connect(kit_of(kits, name))) for name in (COORDINATOR, *ROOMS)}
        link, receive = links[COORDINATOR], links[COORDINATOR].receive

        def recorded(timeout):
            if frame := receive(timeout):
                received.append(frame)
            return frame

        def train(generators, out, **options):
            edges = {
                room: Edge(
                    kit_of(kits, room),
                    campus,
                    out=kits / room / out,
                    ledger=kits / room / "ledger",
                    generator=generators.get(room, Noise()),
                    say=local.append,
                )
                for room in ROOMS
            }
            coordinator = Coordinator(centre, out=centre.folder / out, say=said.append, deadline=150, **options)
            with serving(edges, links):
                return coordinator.serve(link, observe=disturb)

        def disturb(stage, done, steps):
            if (stage, done) != ("Learning together", 1):
                return
            for sender, name, other in (("north", COORDINATOR, "server"), (COORDINATOR, "north", site("north"))):
                for body in (b"", b"\x80\x04pickle", archive.to_bytes({"session": 1}), archive.to_bytes([[[]]])):
                    Post(kit_of(kits, sender), links[sender]).send(name, body)
                links[sender].send(other, b"unsigned")
            with links["north"]._writing:  # past the sender's own check
                write_frame(links["north"]._pipe, "server", bytes(MOST_BYTES + 1))

        link.receive = recorded
        wait_for(lambda: (links["east"].send("server", b"knock"), recorded(0.5))[1])
        submit = [sys.executable, "-c", SUBMIT, folder / "admin", folder / "job", site("east")]
        with (
            subprocess.Popen(submit, stdout=subprocess.PIPE, text=True) as admin,
            connect(kit_of(kits, "gone")) as gone,
        ):
            log = centre.folder / "flare" / "output.log"
            wait_for(lambda: (gone.send("server", b"knock"), recorded(0.2), site("gone") in log.read_text())[2])
            administered = admin.communicate(timeout=150)[0]
        greetings = [greet(own, centre.folder / "flare", port) for own in (kits / "east" / "flare", folder / "foreign")]
        run = train({}, "run", rounds=ROUNDS)
        clean = len(received)
        troubled = train({"east": FailsOnce()}, "troubled", epsilon=0.1, rounds=1)
        sockets = [found for own in links.values() for found in psutil.Process(own.process.pid).net_connections()]
    return SimpleNamespace(**locals())


def replies(frames, room):
    for sender, content in frames:
        try:
            reply = archive.from_bytes(content[32:], Reply)
        except ValueError:
            continue
        if sender == site(room):
            yield reply


def test_the_same_noise_gives_the_model_of_one_process(cluster, campus, tmp_path, monkeypatch):
    # One process draws the three rooms' noise as one, but for each room's own losses.
    noise, apart = Noise(lambda size: np.sqrt(3)), Gate.apart

    def with_one_rooms_noise(gate, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(gate, "_generator", Noise())
            return apart(gate, *arguments)

    monkeypatch.setattr(Gate, "apart", with_one_rooms_noise)
    together = homeroom.train(campus, tmp_path / "run", rounds=ROUNDS, generator=noise, ledger=tmp_path / "ledger")
    assert list(together.shared.models) == list(cluster.run.shared.models) == ["air", "tablet"]
    for task, ours in cluster.run.shared.models.items():
        theirs = together.shared.models[task]
        np.testing.assert_allclose(ours.encoder.bins.quantiles, theirs.encoder.bins.quantiles, atol=1e-4)
    ours, theirs = (run.shared.models["tablet"].states["network"] for run in (cluster.run, together))
    assert np.abs(theirs.parameters["skip"]).max() > 0.01
    np.testing.assert_allclose(ours.parameters["skip"], theirs.parameters["skip"], atol=1e-3)
    np.testing.assert_allclose(ours.offsets, theirs.offsets, atol=1e-3)
    ours, theirs = (run.shared.models["air"].states["mixtures"] for run in (cluster.run, together))
    for first, second in zip((ours.gaussian, *ours.mixtures), (theirs.gaussian, *theirs.mixtures), strict=True):
        np.testing.assert_allclose(first.covariances, second.covariances, atol=1e-3)
    for room in ROOMS:
        own = Run(cluster.kits / room / "run")
        assert own.places == [place for place in together.places if place[0] == room]
        assert [path.name for path in (own.folder / "rooms").iterdir()] == [room]


def test_what_one_room_sends_is_uniform(cluster):
    """But for its own losses, four numbers, which carry all of the noise in place of a mask."""
    sent = [reply.words for reply in replies(cluster.received[: cluster.clean], "east") if reply.words is not None]
    assert sum(len(words) == 4 for words in sent) == 4 + 1  # the counts are as many, and masked
    masked = np.concatenate([words for words in sent if len(words) != 4])
    assert len(masked) > 2000 and len(np.unique(masked)) == len(masked)
    assert stats.kstest(masked / 2.0**64, "uniform").pvalue > 1e-7
    assert stats.chisquare(np.bincount(masked.view(np.uint8))).pvalue > 1e-7


def test_a_marker_never_reaches_the_coordinator_even_from_an_error(cluster):
    assert any(MARKER in line for line in cluster.local)
    assert "failed" in [reply.refusal for reply in replies(cluster.received, "east")]
    assert "Redoing a step without east." in cluster.said
    files = [path.read_bytes() for path in cluster.centre.folder.rglob("*") if path.is_file()]
    everything = b"".join([*files, *(content for _, content in cluster.received), *map(str.encode, cluster.said)])
    for marker in (MARKER.encode(), str(MARKED_NUMBER).encode(), np.float64(MARKED_NUMBER).tobytes()):
        assert marker not in everything


def test_foreign_and_revoked_certificates_are_refused(cluster):
    assert {sender for sender, _ in cluster.received} == set(map(site, ROOMS))
    assert f"Reject disabled client registration: {site('gone')}" in cluster.log.read_text()
    assert cluster.greetings == [b"HTTP", b""]


def test_a_job_with_code_and_a_shell_command_are_refused_even_from_an_administrator(cluster):
    assert "invalid_request" in cluster.administered and "startup" not in cluster.administered
    assert "refused" in cluster.administered and "accepted" not in cluster.administered
    assert not (cluster.folder / "ran").exists()


def test_oversized_and_malformed_messages_cost_the_run_nothing(cluster):
    contents = [content for _, content in cluster.received]
    assert b"unsigned" in contents and max(map(len, contents)) < MOST_BYTES
    assert cluster.said.count("Redoing a step without east.") == sum("Redoing" in line for line in cluster.said) == 1


def test_every_socket_is_on_loopback_and_no_process_is_left(cluster):
    assert cluster.port in [found.laddr.port for found in cluster.sockets if found.status == "LISTEN"]
    assert {end.ip for found in cluster.sockets for end in (found.laddr, found.raddr) if end} <= {"127.0.0.1", "::1"}
    assert all(link.process.poll() is not None for link in cluster.links.values())


def test_the_flare_process_can_send_no_datagram_and_start_no_program():
    """Through the real entry point, with a stand-in for the relay that aims at a socket of its own."""
    script = """
import os, runpy, socket, subprocess, sys, types
import homeroom.deploy
def main():
    own = socket.socket(type=socket.SOCK_DGRAM)
    own.bind(("127.0.0.1", 0))
    for attempt in (lambda: own.connect(own.getsockname()), lambda: subprocess.run("true"), lambda: os.system("true")):
        try:
            attempt()
        except PermissionError:
            print("refused")
homeroom.deploy.relay = types.SimpleNamespace(main=main)
runpy.run_module("homeroom.deploy.confinement", run_name="__main__")
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["refused"] * 3


def test_a_flare_process_that_has_grown_is_replaced_but_only_when_idle(kits, monkeypatch):
    monkeypatch.setattr(flare, "_MOST_MEMORY", 0)
    with connect(kit_of(kits, COORDINATOR), lambda _: None) as link:
        session, process = link.session, link.process
        link.send(site("east"), b"a sign of life")
        monkeypatch.setattr(flare, "_IDLE", 0)
        link.send(site("east"), bytes(5000))
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.1)
        link.send(site("east"), b"a sign of life")
        wait_for(lambda: link.session != session)
        assert process.returncode == -9 and link.process.poll() is None
