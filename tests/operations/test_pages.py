"""The pages on installing, upgrading and recovering, followed command by command on a machine under a folder.

`district-09ee782.zip` holds what that commit left after a run over FLARE and a night's watch: kits with throwaway keys,
runs, ledgers, and a journal whose event has not been sent. Its certificates may have expired, so links are in memory.
"""

import re
import shlex
import shutil
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from deploy.district import MemoryLink, deployed, kit_of, serving

import homeroom
from homeroom.campus.loading import find_settings
from homeroom.deploy.coordinator import Coordinator
from homeroom.deploy.edge import Edge
from homeroom.deploy.kit import COORDINATOR, open_kit
from homeroom.episodes.episode import digest
from homeroom.live import review
from homeroom.live.destinations import destinations
from homeroom.live.metrics import Metrics
from homeroom.live.outbox import Sender
from homeroom.operations.doctor import links as doctors_links
from homeroom.operations.install import Machine
from homeroom.operations.records import whole_ledger

pytestmark = deployed
DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def follow(tmp_path, command, monkeypatch):
    """Run the `sh` blocks under a heading. `install.sh` ends in `homeroom install`, which stands for it here."""

    monkeypatch.setattr(doctors_links, "_unreachable", lambda *_: "no test connects to a kit's port")

    def follow(page, heading, kits, room):
        section = (DOCS / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
        machine, said = Machine(tmp_path / "machine"), ""
        places = {"KITS": kits, "KIT": kits / room, "BACKUPS": tmp_path, "/var/lib/homeroom": machine.home}
        for line in "".join(re.findall(r"```sh\n(.*?)```", section, re.S)).splitlines():
            line = line.replace("sh KIT/install.sh", f"homeroom install KIT --root {machine.root}")
            words = shlex.split(re.sub("|".join(places), lambda found: str(places[found[0]]), line))
            status, printed = command(*words[words.index("homeroom") + 1 :])
            # This machine's clock may be behind the one that made the zip file.
            assert status == 0 or re.findall(r"(?m)^BROKEN +([\w ]+):", printed) == ["clock"], printed
            said += printed
        return machine, said

    return follow


def service(machine):
    return shlex.split(re.search("ExecStart=(.*)", (machine.units / "homeroom.service").read_text())[1])[1:]


def test_installing_gives_one_service_that_records_from_its_first_day(follow, kits, command):
    machine, _ = follow("installing.md", "Install", kits, "east")
    edge, data = machine.home / "edge", machine.campus
    assert service(machine) == [
        "serve",
        f"{edge}/run",
        "--campus",
        str(data),
        f"--kit={edge}",
        "--mqtt=mqtt://localhost",
    ]
    assert {told.task for told in find_settings(data).live.topics.values()} == {"air", "tablet"}
    assert (find_settings(data).tasks["air"].device, find_settings(data).tasks["tablet"].person) == ("serial", "pupil")
    assert stat.S_IMODE(machine.home.stat().st_mode) == 0o700
    queue = re.search(r"```ini\n(.*?)```", (DOCS / "live.md").read_text(), re.S)[1]
    assert (machine.root / "etc/mosquitto/conf.d/homeroom.conf").read_text().endswith(queue)

    def install(name, *options):
        return command("install", kits / name, "--root", machine.root, *options)

    assert (
        install("east", "--mqtt", "mqtt://broker", "--cert", "/etc/100% $HOME.pem")[0] == install(COORDINATOR)[0] == 0
    )
    assert service(machine)[4:] == [
        "--mqtt",
        "mqtt://broker",
        "--cert",
        "/etc/100%% $$HOME.pem",
        f"--kit={edge}",
        f"--kit={machine.home / COORDINATOR}",
    ]
    before = service(machine)
    assert "serves east" in install("north")[1] and "in the clear" in install("east", "--host", "0.0.0.0")[1]
    assert install("east", "--prot", "1")[0] == 2 and service(machine) == before


def test_a_kit_holds_a_wheel_of_this_release_that_pip_installs(kits, tmp_path):
    (wheel,) = (kits / "east/software").glob("*.whl")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--target", tmp_path / "site", wheel], check=True)
    source = Path(homeroom.__file__).parent
    for name in ("deploy/install.sh", "console/templates/district.html", "cli/__init__.py"):
        assert (tmp_path / "site/homeroom" / name).read_bytes() == (source / name).read_bytes()
    assert (tmp_path / "site/bin/homeroom").exists()
    pins = (kits / "east/software/constraints.txt").read_text()
    assert "\nnvflare==" in pins and "\ngrpcio==" in pins and "pytest" not in pins
    subprocess.run(["sh", "-n", kits / "east/install.sh"], check=True)


def test_an_edge_of_09ee782_is_upgraded_and_then_rebuilt(follow, tmp_path, webhook, monkeypatch):
    with zipfile.ZipFile(Path(__file__).with_name("district-09ee782.zip")) as stored:
        stored.extractall(old := tmp_path / "old")
    kits, machine = old / "kits", Machine(tmp_path / "machine")
    edge, data, west = machine.home / "edge", machine.campus, shutil.copytree(old / "kits/west", tmp_path / "west")
    shutil.copytree(kits / "east", edge), shutil.copytree(old / "east", data)
    machine.units.mkdir(parents=True), shutil.copy(edge / "homeroom-edge.service", machine.units)
    (kits / "east/mask.key").unlink()
    monkeypatch.setenv("HOMEROOM_NOTIFY", address := f"json://127.0.0.1:{webhook.server_port}")
    (data / "east/.live" / f"{digest(address)}.sent").write_text("0")
    settings, spent = (data / "homeroom.toml").read_bytes(), whole_ledger(edge / "run", data).entries
    assert open_kit(edge).card.charter.reporting is None  # an upgrade alone sends nothing new

    _, said = follow("installing.md", "Upgrade", kits, "east")
    assert "ε = 4.00 of at most 10" in said and [path.name for path in machine.units.iterdir()] == ["homeroom.service"]
    assert (data / "homeroom.toml").read_bytes() == settings
    assert homeroom.score(edge / "run", data).episodes["kind"].to_list().count("limit") == 1
    assert [one.episode.id for one in review.episodes(data)] == ["3c5962d7c1"]
    (destination,) = destinations(None, "east", found := find_settings(data))
    assert (
        Sender(data / "east/.live", destination, found, Metrics(), 0).step(0)
        and "1890" in webhook.accepted[0]["message"]
    )

    # The other room keeps its kit as it was.
    links = {}
    links = {name: MemoryLink(name, links) for name in (COORDINATOR, "east", "west")}
    edges = {"east": Edge(open_kit(edge), data, say=print), "west": Edge(open_kit(west), old / "west", say=print)}
    with serving(edges, links):
        trained = Coordinator(kit_of(kits, COORDINATOR), overwrite=True).serve(links[COORDINATOR]).manifest.id
    entries = whole_ledger(edge / "run", data).entries
    assert [one.time for one in entries[: len(spent)]] == [one.time for one in spent] and entries[-1].run == trained
    assert homeroom.Run(edge / "run").manifest.id == homeroom.Run(west / "run").manifest.id == trained

    follow("recovering.md", "Back up", kits, "east")
    key, episodes = (edge / "mask.key").read_bytes(), review.episodes(data)
    shutil.rmtree(machine.root)
    _, said = follow("recovering.md", "Rebuild an edge", kits, "east")
    assert "No newer ledger was at hand" in said and (edge / "mask.key").read_bytes() == key
    assert whole_ledger(edge / "run", data).entries == entries and review.episodes(data) == episodes
    assert homeroom.Run(edge / "run").manifest.id == trained and Edge(open_kit(edge), data).ledger.entries == entries
