"""`schema`, `provision`, `coordinator`, `new-term`, `edge` and `status`."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from homeroom.cli import display
from homeroom.cli.options import CampusFolder
from homeroom.errors import HomeroomError

app = typer.Typer()

KitFolder = Annotated[Path, Argument(metavar="KIT", help="A folder that `homeroom provision` wrote.")]
Out = Annotated[Path | None, Option(metavar="RUN", help="The folder to write. The default is KIT/run.")]


@app.command()
def schema(campus: CampusFolder, out: Annotated[Path, Option(metavar="FILE", help="The file to write.")]) -> None:
    """Export the settings and the columns, and no value from a row, for `provision`. One room is enough."""
    from homeroom.deploy.provision import export_schema
    from homeroom.reporting.summary import unit_in_words

    found = export_schema(campus, out)
    display.say(f"The schema is in {out}. Every party will see it, so read it first.", "bold")
    display.table(
        ("Task", "Unit of privacy", "Public columns"),
        ((name, unit_in_words(task), ", ".join(task.feature_names)) for name, task in found.tasks.items()),
    )
    display.say("A task that is not listed stays in its room. To share it, declare it in homeroom.toml.")


@app.command()
def provision(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where the kits go. Name it again to update them.")],
    rooms: Annotated[str, Option(help="The rooms to add, such as room-01,room-02.", show_default=False)] = "",
    schema: Annotated[
        list[Path] | None, Option(metavar="FILE", help="From `homeroom schema`. Repeat it if rooms differ in tasks.")
    ] = None,
    host: Annotated[
        str | None, Option(help="The coordinator's name or address. The default, localhost, serves one machine.")
    ] = None,
    port: Annotated[int | None, Option(help="The coordinator's port. The default is 8002.")] = None,
    quorum: Annotated[
        int | None, Option(help="The fewest rooms in a sum. The default is a majority, and at least three.")
    ] = None,
    revoke: Annotated[str, Option(help="The rooms to shut out for good.", show_default=False)] = "",
    status: Annotated[
        bool | None, Option(help="Whether edges report their version, disk and so on. In new kits they do.")
    ] = None,
    rank: Annotated[
        str | None, Option(metavar="TASKS", help='Tasks with unit = "row" by which to rank rooms, or "" for none.')
    ] = None,
) -> None:
    """Write a kit for each room and the coordinator. Run it again to add or revoke rooms, or to renew certificates."""
    from homeroom.deploy import provision as kits

    charter = kits.provision(
        folder,
        _names(rooms),
        kits.read_schemas(schema or ()),
        revoke=_names(revoke),
        host=host,
        port=port,
        quorum=quorum,
        status=status,
        rank=None if rank is None else _names(rank),
    )
    display.say(f"The kits of the coordinator and {len(charter.rooms)} rooms are in {folder}.", "bold")
    display.say(f"They meet at {charter.host}:{charter.port}, and a round needs {charter.fewest} rooms.")
    if not charter.reporting:
        display.say(
            "Edges report only that they are alive, and their budget. --status adds what the district's page shows."
        )
    else:
        display.say("Edges report their version, clock, disk, certificate, model's age, budget and console's address.")
        if charter.reporting.ranked:
            display.say(
                f"They also report hours of stale air and broken sensors in: {', '.join(charter.reporting.ranked)}."
            )
    display.say(f"Copy each kit to its own machine only, and keep {folder / kits.AUTHORITY} secret.")
    display.say("There, run: sudo sh KIT/install.sh")


@app.command()
def coordinator(
    kit: KitFolder,
    out: Out = None,
    epsilon: Annotated[float | None, Option(help="The privacy to spend, up to what each room allows.")] = None,
    rounds: Annotated[int | None, Option(help="Rounds of training for the network.")] = None,
    deadline: Annotated[float, Option(help="Seconds to wait for an answer, or for a quorum.")] = 120,
    stay: Annotated[bool, Option("--stay", help="After training, stay for rooms that return, and new terms.")] = False,
    wait: Annotated[bool, Option("--wait", help="Stay, and start no run until `new-term` asks for one.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Train again, in place of the earlier run.")] = False,
) -> None:
    """Train with the rooms' edges and hand them the model. An interrupted run goes on by itself."""
    _exit_on_sigterm()
    from functools import partial

    from homeroom.deploy import new_term
    from homeroom.deploy.coordinator import Coordinator
    from homeroom.deploy.flare import connect
    from homeroom.deploy.kit import hold, open_kit

    if wait and (overwrite or epsilon is not None or rounds is not None):
        raise HomeroomError("--wait starts no run. Give --epsilon and --rounds to `homeroom new-term`.")
    opened = open_kit(kit, coordinator=True)
    lead = partial(Coordinator, opened, out=out, deadline=deadline, say=display.say)
    party = None if wait else lead(epsilon=epsilon, rounds=rounds, overwrite=overwrite)
    with hold(opened), connect(opened, display.say) as link, display.progress_bars() as observe:
        if party and not stay:
            party.serve(link, observe=observe)
        else:
            new_term.stay(opened, link, party, lead, out or kit / "run", observe, display.say)


@app.command()
def new_term(
    kit: Annotated[Path, Argument(metavar="KIT", help="The coordinator's kit.")],
    epsilon: Annotated[float | None, Option(help="The privacy to spend, up to what each room allows.")] = None,
    rounds: Annotated[int | None, Option(help="Rounds of training for the network.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Give up an unfinished run, and start again.")] = False,
) -> None:
    """Train again on the rooms' present readings, through the running coordinator. This spends privacy."""
    from homeroom.deploy.kit import open_kit
    from homeroom.deploy.new_term import order

    lacking = order(open_kit(kit, coordinator=True), epsilon, rounds, overwrite, display.say)
    if lacking:
        display.notes([f"{room}: {why}" for room, why in lacking.items()], "Trained. These rooms lack the new model")
        display.say("Each gets it when it next connects.")
        raise typer.Exit(1)
    display.say("Trained. Every room has its new model.", "bold")


@app.command()
def edge(
    kit: KitFolder,
    data: Annotated[Path, Option(metavar="FOLDER", help="This room's files, or a campus with a folder for it.")],
    out: Out = None,
    ledger: Annotated[Path | None, Option(metavar="FILE", help="The default is the campus's own.")] = None,
    once: Annotated[bool, Option("--once", help="Exit when the room has its model.")] = False,
    wait: Annotated[bool, Option("--wait", help="Stay connected while the room has no usable readings.")] = False,
    console: Annotated[str | None, Option(metavar="URL", help="This room's console, for the district's page.")] = None,
) -> None:
    """Take part in training for one room, and keep that room's model."""
    _exit_on_sigterm()
    import threading
    from functools import partial

    from homeroom.deploy.edge import Edge
    from homeroom.deploy.flare import connect
    from homeroom.deploy.kit import hold, open_kit
    from homeroom.operations.reporter import Reporter, when_ready

    opened = open_kit(kit, coordinator=False)
    reporter = Reporter(opened, data, out or kit / "run", console)
    start = partial(Edge, opened, data, out=out, ledger=ledger, say=display.say)
    with hold(opened):
        party = None if wait else start()
        reporter.ledger = party.ledger if party else None
        with connect(opened, display.say) as link, reporter.reporting(link):
            charter = opened.card.charter
            display.say(f"{opened.card.name} is waiting for the coordinator at {charter.host}:{charter.port}.")
            party = party or when_ready(start, display.say)
            reporter.ledger = party.ledger
            party.serve(link, threading.Event(), once=once)


@app.command()
def status(
    kit: Annotated[Path, Argument(metavar="KIT", help="The coordinator's kit.")],
    json: Annotated[bool, Option("--json", help="Print it as JSON.")] = False,
) -> None:
    """Show who is connected, the round, and each room's budget."""
    from homeroom.deploy.status import read_status

    found = read_status(kit)
    if json:
        typer.echo(found.model_dump_json(indent=1))
        return
    stopped = f"The coordinator is not running. At {found.time:%Y-%m-%d %H:%M:%S} UTC: "
    display.say(f"{'' if found.running else stopped}{found.stage}.", "bold")
    if found.problem:
        display.say(found.problem)
    display.table(
        ("Room", "Connected", "Version", "ε in 365 days", "Cap", "Note"),
        (
            (
                name,
                "yes" if room.connected else "no",
                room.report and room.report.version,
                room.epsilon,
                room.cap,
                room.note,
            )
            for name, room in found.rooms.items()
        ),
    )
    display.say(f"The coordinator's certificate expires on {found.expires:%Y-%m-%d}.")


def _names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",")] if listed else []


def _exit_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
