"""`watch`, `episodes` and `mark`."""

import logging
import signal
import threading
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from homeroom.cli import display
from homeroom.cli.options import RunFolder

app = typer.Typer()

Campus = Annotated[Path, Option(metavar="DIR", help="The campus's folder, which holds homeroom.toml and the room.")]


@app.command()
def watch(
    run: RunFolder,
    room: Annotated[str, Option(metavar="NAME", help="The room's folder in the campus.")],
    mqtt: Annotated[str, Option(metavar="URL", help="The broker: mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS.")],
    campus: Campus = Path(),
    metrics: Annotated[
        str, Option(metavar="PORT", help="For Prometheus: a port on loopback, HOST:PORT, or off.")
    ] = "9464",
    scores: Annotated[Path | None, Option(metavar="FILE", help="Append every scored row, as JSON Lines.")] = None,
) -> None:
    """Record a room's readings from MQTT, score them, and send alerts. RUN need not exist yet."""
    from homeroom.live import watch

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("homeroom.live").setLevel(logging.INFO)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    watch.watch(run, room, mqtt, campus=campus, metrics=None if metrics == "off" else metrics, scores=scores, stop=stop)


@app.command()
def episodes(
    campus: Campus = Path(),
    room: Annotated[str | None, Option(metavar="NAME", help="Only this room's.")] = None,
    last: Annotated[int, Option(min=1, help="How many to show.")] = 20,
    notes: Annotated[bool, Option("--notes", help="Also those that are too slight to send.")] = False,
    air: Annotated[bool, Option("--air", help="Rank the rooms by their hours of stale air instead.")] = False,
) -> None:
    """List the latest episodes, with the devices that alerts leave unnamed."""
    from homeroom.campus.loading import find_settings
    from homeroom.live import review
    from homeroom.reporting.listing import Wording

    if air:
        rows = [(name, *(f"{one:.1f}" for one in hours)) for name, *hours in review.air(campus).rows()]
        display.table(("Room", "Hours measured", "Above 1,000 ppm", "Above 1,500 ppm"), rows)
        return
    words = Wording(find_settings(campus))
    display.table(
        ("Episode", "Room", "Task", "Start", "End", "Devices", "Severity", "Reason", "Marked"),
        [
            (
                one.id,
                one.room,
                one.task,
                f"{one.start:%Y-%m-%d %H:%M}",
                f"{one.end:%Y-%m-%d %H:%M}" if one.end else "open",
                ", ".join(devices),
                one.severity,
                f"{words.name(one.problem)}: {words.reason(one)}",
                None if true is None else str(true).lower(),
            )
            for one, devices, true in review.episodes(campus, room=room, last=last, notes=notes)
        ],
    )


@app.command()
def mark(
    episode: Annotated[str, Argument(metavar="EPISODE", help="Its id, as the alert gave it.")],
    verdict: Annotated[Literal["true", "false"], Argument(metavar="true|false", help="Whether it was real.")],
    campus: Campus = Path(),
) -> None:
    """Mark an episode as a real incident or a false alarm, for the next `refresh` to learn."""
    from homeroom.live import review

    found = review.mark(episode, verdict == "true", campus=campus)
    learnt = f"The next `homeroom refresh` takes its readings as {'an incident' if verdict == 'true' else 'normal'}."
    display.say(
        f"Marked {found.id} ({found.room}, {found.task}) as {verdict}. "
        + (learnt if found.readings else "It has no readings to learn from.")
    )
