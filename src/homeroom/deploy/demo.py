"""Training a campus over real edges on this machine, for `demo --deployed`."""

import shutil
import tempfile
from pathlib import Path

from homeroom.api.stages import Observer, unobserved
from homeroom.campus.schema import Schema
from homeroom.deploy.cluster import Cluster, on_loopback
from homeroom.deploy.coordinator import Coordinator
from homeroom.deploy.flare import connect
from homeroom.deploy.kit import COORDINATOR, open_kit
from homeroom.deploy.status import Status
from homeroom.errors import HomeroomError
from homeroom.runs.run import Run
from homeroom.storage import new_folder


def train_deployed(campus: Path, out: Path, observe: Observer = unobserved) -> Run:
    """Run a coordinator and an edge for each room, with scratch kits and ledgers, and gather the rooms at `out`."""
    with tempfile.TemporaryDirectory() as scratch, on_loopback(campus, Path(scratch) / "kits") as cluster:

        def watch(status: Status) -> None:
            for room, process in cluster.processes.items():
                if process.poll():
                    raise HomeroomError(f"The edge of {room} stopped. It said: {cluster.output(room).read_text()}")

        for room in cluster.rooms:
            cluster.start(room)
        kit = open_kit(cluster.folder / COORDINATOR, coordinator=True)
        with connect(kit, _quiet) as link:
            Coordinator(kit, say=_quiet).serve(link, observe=observe, watch=watch)
        return gather_rooms(cluster, out)


def gather_rooms(cluster: Cluster, out: Path) -> Run:
    """One ordinary run from the coordinator's and each edge's."""
    centre = Run(cluster.folder / COORDINATOR / "run")
    edges = {room: Run(cluster.folder / room / "run") for room in cluster.rooms}
    rooms = {room: run.manifest.campus.rooms[room] for room, run in sorted(edges.items())}
    with new_folder(out) as draft:
        shutil.copytree(centre.folder, draft, dirs_exist_ok=True)
        for run in edges.values():
            shutil.copytree(run.folder / "rooms", draft / "rooms", dirs_exist_ok=True)
        tasks = {name: task for run in (*edges.values(), centre) for name, task in run.manifest.campus.tasks.items()}
        own = {room: wider for run in edges.values() for room, wider in run.manifest.campus.own.items()}
        campus = Schema(tasks=tasks, rooms=rooms, own=own)
        centre.manifest.model_copy(update={"campus": campus}).write(draft)
    return Run(out)


def _quiet(text: str) -> None:
    pass
