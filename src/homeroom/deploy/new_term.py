"""A new term: `new-term` leaves an order in the coordinator's kit, and a coordinator that stays carries it out."""

import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from homeroom.api.options import overridden
from homeroom.api.stages import Observer
from homeroom.deploy.coordinator import FITTED, Coordinator
from homeroom.deploy.kit import Kit, write_json
from homeroom.deploy.liveness import Liveness
from homeroom.deploy.messages import Link
from homeroom.deploy.status import ORDER, STATUS, Order, RoomStatus, read_order, read_status
from homeroom.errors import HomeroomError
from homeroom.runs.run import unfinished
from homeroom.storage import is_taken

_RETRY = 60.0  # seconds between attempts at a run that cannot go on
_ABSENCE = 60.0  # seconds for which `new-term` waits on a coordinator that has stopped

Say = Callable[[str], None]


def stay(
    kit: Kit,
    link: Link,
    party: Coordinator | None,
    lead: Callable[..., Coordinator],
    out: Path,
    observe: Observer,
    say: Say,
) -> NoReturn:
    """Begin with `party`, if any. `lead` makes the coordinator of an ordered run, or of the one at `out`.

    Whatever goes wrong with a run, the rooms go on being heard, so that the district's page stays alive.
    """
    liveness, said = Liveness(kit, link, lambda status: None), ""
    try:
        while True:
            ordered = read_order(kit.folder)
            try:
                if ordered:
                    party = lead(epsilon=ordered.epsilon, rounds=ordered.rounds, name=ordered.run)
                elif not party and (is_taken(out) or is_taken(unfinished(out))):
                    party = lead()
                if party:
                    party.lead(liveness, stay=True, observe=observe)
                    continue
                liveness.stage = "No run yet"
            except HomeroomError as error:
                liveness.problem = str(error)
                if liveness.problem != said:
                    say(f"Error: {(said := liveness.problem)}")
                if ordered and ordered == read_order(kit.folder):  # it cannot be carried out
                    liveness.run = ordered.run
                    (kit.folder / ORDER).unlink()
            finally:
                party = None
            end = time.monotonic() + _RETRY
            while time.monotonic() < end and not read_order(kit.folder):
                liveness.listen()
    finally:
        liveness.publish(running=False)


def order(kit: Kit, epsilon: float | None, rounds: int | None, overwrite: bool, say: Say) -> dict[str, str]:
    """Have the running coordinator train again, and follow it. Returns the rooms without the new model, and why."""
    overridden(kit.card.charter.settings, training={"rounds": rounds}, privacy={"epsilon": epsilon})
    if not ((kit.folder / STATUS).exists() and (status := read_status(kit.folder)).running):
        raise HomeroomError(
            "The coordinator is not running. Start its service, or `homeroom coordinator KIT --wait`, and try again."
        )
    run, waiting = status.run, read_order(kit.folder)
    if (status.is_unfinished or waiting) and not overwrite:
        if epsilon is not None or rounds is not None:
            raise HomeroomError("A run is unfinished. Give no options to follow it, or --overwrite to start again.")
        say("A run is unfinished, so no other is started.")
        run = waiting.run if waiting else run
    else:
        write_json(kit.folder / ORDER, Order(run=(run := secrets.token_hex(16)), epsilon=epsilon, rounds=rounds))
    stage, seen = "", time.monotonic()
    while time.monotonic() < seen + _ABSENCE:
        status = read_status(kit.folder)
        is_ours = status.run == run or ((waiting := read_order(kit.folder)) and waiting.run == run)
        seen = time.monotonic() if status.running and is_ours else seen
        if status.run == run:
            if status.problem:
                raise HomeroomError(
                    status.problem + " A coordinator that stays tries again each minute." * status.is_unfinished
                )
            if status.is_settled:
                return {room: _why(one) for room, one in status.rooms.items() if one.note != FITTED}
            if status.stage != stage:
                say(f"{(stage := status.stage)}.")
        time.sleep(0.5)
    raise HomeroomError("The coordinator has stopped, or was given another run. `homeroom status` says which.")


def _why(room: RoomStatus) -> str:
    return room.note or ("it has no usable readings" if room.connected else "it is not connected")
