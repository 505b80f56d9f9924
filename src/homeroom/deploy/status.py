"""What the coordinator writes about once a second, and `status` reads."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime

from homeroom.campus.settings import Section
from homeroom.deploy.kit import open_kit, read_json

STATUS = "status.json"
SILENCE = 10.0  # seconds without a sign of life after which a party is taken to be gone


class RoomStatus(Section):
    connected: bool
    epsilon: float | None = None  # spent in the last 365 days, as the room last said
    cap: float | None = None
    note: str = ""


class Status(Section):
    format: Literal[1] = 1
    time: AwareDatetime
    expires: AwareDatetime  # of the coordinator's certificate
    running: bool
    stage: str
    rooms: dict[str, RoomStatus]


def read_status(kit: Path) -> Status:
    open_kit(kit, coordinator=True)
    status = read_json(kit / STATUS, Status, "Start `homeroom coordinator` first.")
    if status.running and datetime.now(UTC) < status.time + timedelta(seconds=SILENCE):
        return status
    rooms = {name: room.model_copy(update={"connected": False}) for name, room in status.rooms.items()}
    return status.model_copy(update={"running": False, "rooms": rooms})
