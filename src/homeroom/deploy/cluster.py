"""A whole deployment on this machine's loopback, as the commands that a district would run."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from homeroom.campus.layout import find_files
from homeroom.deploy.kit import COORDINATOR
from homeroom.deploy.provision import provision, public_schema


@dataclass(frozen=True)
class Cluster:
    """Each party's kit, run, ledger and output lie in `folder`, under its name."""

    campus: Path
    folder: Path
    rooms: list[str]
    processes: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict)

    def ledger(self, room: str) -> Path:
        return self.folder / room / "ledger.jsonl"

    def output(self, name: str) -> Path:
        return self.folder / name / "output.txt"

    def start(self, name: str, *options: str) -> None:
        edge = ["edge", "--data", str(self.campus), "--ledger", str(self.ledger(name))]
        command = [sys.executable, "-P", "-m", "homeroom", *([name] if name == COORDINATOR else edge)]
        with self.output(name).open("ab") as output:
            self.processes[name] = subprocess.Popen(
                [*command, str(self.folder / name), *options], stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def stop(self) -> None:
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


@contextmanager
def on_loopback(campus: Path, folder: Path, quorum: int | None = None) -> Iterator[Cluster]:
    """Provision every room of `campus` into `folder`. Whatever is started is stopped at the end."""
    cluster = Cluster(campus.absolute(), folder.absolute(), list(find_files(campus)[0]))
    provision(folder, cluster.rooms, public_schema(campus), host="localhost", port=free_port(), quorum=quorum)
    try:
        yield cluster
    finally:
        cluster.stop()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
