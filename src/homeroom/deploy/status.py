"""The files through which other commands hear from a running coordinator, and give it an order."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime

from homeroom.campus.settings import Section
from homeroom.deploy.kit import open_kit, read_json
from homeroom.deploy.messages import Token
from homeroom.deploy.report import Report, Spent
from homeroom.errors import HomeroomError

STATUS, ORDER = "status.json", "new-term.json"
SILENCE = 10.0  # seconds without a sign of life after which a party is taken to be gone


class RoomStatus(Section):
    connected: bool
    epsilon: float | None = None  # spent in the last 365 days, as the room last said
    cap: float | None = None
    note: str = ""
    heard: AwareDatetime | None = None  # last
    report: Report | None = None  # the latest
    skew: float = 0.0  # seconds by which its clock was ahead of the coordinator's
    most_spent: Spent | None = None  # the fullest that its ledger has ever been


class Status(Section):
    format: Literal[1] = 1
    time: AwareDatetime
    expires: AwareDatetime  # of the coordinator's certificate
    running: bool
    stage: str
    rooms: dict[str, RoomStatus]
    started: AwareDatetime | None = None  # the coordinator's process
    run: str | None = None  # the id of the one at hand
    is_unfinished: bool = False
    is_settled: bool = False  # every room has answered for the model, or has been waited for long enough
    problem: str = ""  # why the run does not go on


class Order(Section):
    """To train again. It names its run, so that a restart cannot carry it out twice."""

    run: Token
    epsilon: float | None = None
    rounds: int | None = None


def read_order(kit: Path) -> Order | None:
    try:
        return read_json(kit / ORDER, Order, "")
    except HomeroomError:
        return None


def read_status(kit: Path) -> Status:
    open_kit(kit, coordinator=True)
    status = read_json(kit / STATUS, Status, "Start `homeroom coordinator` first.")
    if status.running and datetime.now(UTC) < status.time + timedelta(seconds=SILENCE):
        return status
    rooms = {name: room.model_copy(update={"connected": False}) for name, room in status.rooms.items()}
    return status.model_copy(update={"running": False, "rooms": rooms})
