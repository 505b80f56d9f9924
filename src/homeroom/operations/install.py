"""`install`, the end of a kit's `install.sh`: the user, the folders, the command and the one service."""

import json
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from homeroom.campus.loading import find_settings
from homeroom.campus.settings import FILE_NAME
from homeroom.campus.text import read_text
from homeroom.deploy.kit import CARD, COORDINATOR, FLARE, KEY, Card, open_kit, read_card
from homeroom.deploy.software import SOFTWARE
from homeroom.errors import HomeroomError
from homeroom.operations.restore import Restored, restore
from homeroom.storage import write_file

USER = "homeroom"
ROLES = ("edge", COORDINATOR)
_EARLIER_UNITS = ("homeroom-edge.service", "homeroom-coordinator.service")
_UNIT = """\
[Unit]
Description=Homeroom
Wants=network-online.target
After=network-online.target time-sync.target mosquitto.service

[Service]
User={user}
ExecStart={command}
Restart=always
RestartSec=10
KillMode=mixed
UMask=0077
NoNewPrivileges=yes
PrivateTmp=yes
ProtectSystem=strict
ReadWritePaths={home}

[Install]
WantedBy=multi-user.target
"""
_COMMAND = """\
#!/bin/sh
# Homeroom as the service runs it: under its user, so that no file becomes root's, and with its secrets.
[ "$(id -u)" != 0 ] || exec /sbin/runuser -u {user} -- "$0" "$@"
if [ -r {environment} ]; then set -a; . {environment}; set +a; fi
umask 077
exec {python} -P -m homeroom "$@"
"""
_ENVIRONMENT = """\
# Homeroom's secrets. Keep each value in single quotes. After a change: sudo systemctl restart homeroom
#HOMEROOM_NOTIFY='mailtos://user:password@school.example?to=caretaker@school.example'
#HOMEROOM_MQTT_USERNAME='homeroom'
#HOMEROOM_MQTT_PASSWORD=''
"""
_MOSQUITTO = """\
# So that readings are kept while Homeroom is away.
persistence true
autosave_interval 60
queue_qos0_messages true
upgrade_outgoing_qos true
max_queued_messages 1000000
"""


@dataclass(frozen=True)
class Machine:
    """Where things go. Under another `root`, files are written, and no user or service is touched."""

    root: Path = Path("/")

    @property
    def home(self) -> Path:
        return self.root / "var/lib/homeroom"

    @property
    def campus(self) -> Path:
        return self.home / "data"

    @property
    def config(self) -> Path:
        return self.root / "etc/homeroom"

    @property
    def command(self) -> Path:
        return self.root / "usr/local/bin/homeroom"

    @property
    def units(self) -> Path:
        return self.root / "etc/systemd/system"

    @property
    def has_systemd(self) -> bool:
        return (self.root / "run/systemd/system").is_dir()

    def options(self, given: Sequence[str]) -> list[str]:
        """Of `serve`: those given, else those of the last installation."""
        path = self.config / "options"
        return list(given) if given or not path.exists() else shlex.split(path.read_text(encoding="utf-8"))

    def run(self, *command: str | Path) -> None:
        if self.root == Path("/") and (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise HomeroomError(f"`{shlex.join(map(str, command))}` failed: {done.stderr.strip()}")


@dataclass(frozen=True)
class Installed:
    card: Card
    run: Path  # the service's
    restored: Restored | None


def install(
    kit: Path, options: Sequence[str], machine: Machine, backup: Path | None = None, *, overwrite: bool = False
) -> Installed:
    """Also to upgrade or renew: keys for masks, runs, readings, ledgers, settings and secrets stay."""
    card = read_card(kit)
    own = machine.home / (COORDINATOR if card.name == COORDINATOR else "edge")
    if (own / CARD).exists() and (name := read_card(own).name) != card.name:
        raise HomeroomError(f"This machine serves {name}, and the kit is {card.name}'s. Copy the right kit.")
    if not (backup or (kit / KEY).exists() or (own / KEY).exists()):
        raise HomeroomError(f"The kit has no {KEY}, and neither has this machine. Name its backup with --restore.")
    find_settings(machine.campus)  # before the service is stopped
    options, units = machine.options(options), ["homeroom.service", *_EARLIER_UNITS]
    if machine.root == Path("/") and subprocess.run(["id", USER], capture_output=True).returncode:
        machine.run("useradd", "--system", "--user-group", "--home-dir", machine.home, "--shell", "/bin/false", USER)
    for unit in (unit for unit in units if (machine.units / unit).exists()):
        if machine.has_systemd:
            machine.run("systemctl", "stop", unit)
        if unit in _EARLIER_UNITS:
            machine.run("systemctl", "disable", unit)
            (machine.units / unit).unlink()

    machine.home.parent.mkdir(parents=True, exist_ok=True)
    for folder in (machine.home, own, machine.campus):
        folder.mkdir(mode=0o700, exist_ok=True)
    _copy_kit(kit, own)
    restored = restore(backup, own / "run", machine.campus, kit=own, overwrite=overwrite) if backup else None
    open_kit(own)
    if card.name != COORDINATOR:
        (machine.campus / card.name).mkdir(mode=0o700, exist_ok=True)
    _draft_settings(card, machine.campus / FILE_NAME)
    machine.run("chown", "-R", f"{USER}:{USER}", machine.home)

    kits = [machine.home / role for role in ROLES if (machine.home / role / CARD).exists()]
    has_own_broker = kits[0].name == "edge" and not any(one.partition("=")[0] == "--mqtt" for one in options)
    serve = ["serve", str(kits[0] / "run"), "--campus", str(machine.campus), *options]
    serve += [*(f"--kit={one}" for one in kits), *["--mqtt=mqtt://localhost"] * has_own_broker]
    _write_service(machine, serve, options)
    if has_own_broker:
        _write(machine.root / "etc/mosquitto/conf.d/homeroom.conf", _MOSQUITTO, 0o644)
    machine.run("systemctl", "enable", units[0])
    if machine.has_systemd:
        machine.run("systemctl", "daemon-reload")
        machine.run("systemctl", "restart", *["mosquitto.service"] * has_own_broker, units[0])
    return Installed(card, kits[0] / "run", restored)


def _copy_kit(kit: Path, own: Path) -> None:
    if kit.resolve() != own.resolve():
        shutil.rmtree(own / SOFTWARE, ignore_errors=True)
        for name in (FLARE, SOFTWARE, "install.sh", KEY, CARD):
            if (kit / name).is_dir():
                shutil.copytree(kit / name, own / name, dirs_exist_ok=True)
            elif (kit / name).exists():
                write_file(own / name, (kit / name).read_bytes())


def _draft_settings(card: Card, path: Path) -> None:
    """A topic for each task, so that a new room records from its first day. A room's own settings stay as they are."""
    found = tomlkit.parse(read_text(path)[0].decode()) if path.exists() else tomlkit.document()
    settings, before = card.charter.settings, tomlkit.dumps(found)
    if not path.exists():
        found["timezone"] = settings.timezone
    if card.name != COORDINATOR and "live" not in found:
        unfed = {
            "kind",
            "label",
            "classes",
            "group",
            "groups",
        }  # a feed has no such column, and the kit still says them
        declared = {
            name: told.model_dump(exclude=unfed, exclude_defaults=True) for name, told in settings.tasks.items()
        }
        found.update({"tasks": declared} if declared and "tasks" not in found else {})
        topics = {
            f"school/{{room}}/{name}/{{{'person' if task.person and not task.device else 'device'}}}": {"task": name}
            for name, task in card.charter.tasks.items()
        }
        found["live"] = {"topics": topics}
    if tomlkit.dumps(found) != before:
        write_file(path, tomlkit.dumps(found).encode())


def _write_service(machine: Machine, serve: list[str], options: list[str]) -> None:
    environment = machine.config / "environment"
    if not environment.exists():
        _write(environment, _ENVIRONMENT, 0o640)
    machine.run("chown", f"root:{USER}", environment)
    _write(machine.config / "options", shlex.join(options) + "\n", 0o644)
    paths = {"environment": shlex.quote(str(environment)), "python": shlex.quote(sys.executable)}
    _write(machine.command, _COMMAND.format(user=USER, **paths), 0o755)
    # systemd reads double quotes as JSON does, and would expand % and $.
    words = (json.dumps(word, ensure_ascii=False) for word in (str(machine.command), *serve))
    command = " ".join(words).replace("%", "%%").replace("$", "$$")
    _write(machine.units / "homeroom.service", _UNIT.format(user=USER, command=command, home=machine.home), 0o644)


def _write(path: Path, text: str, mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, text.encode())
    path.chmod(mode)
