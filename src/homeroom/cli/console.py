"""`serve` and `invite`."""

import signal
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from homeroom.cli import display
from homeroom.cli.options import RunFolder
from homeroom.errors import HomeroomError

app = typer.Typer()

Campus = Annotated[Path, Option(metavar="DIR", help="The campus's folder, which holds homeroom.toml and the rooms.")]
Port = Annotated[int, Option(min=0, max=65_535, help="The console's port. With 0 the system chooses one.")]
PORT = 8642


@app.command()
def serve(
    run: RunFolder,
    campus: Campus = Path(),
    mqtt: Annotated[str | None, Option(metavar="URL", help="Also do what `watch` does, for every room.")] = None,
    port: Port = PORT,
    host: Annotated[str, Option(help="Where to listen. Beyond loopback it needs --cert or --proxy.")] = "127.0.0.1",
    url: Annotated[
        str | None, Option("--url", metavar="URL", help="The address at which staff reach it, if that is another.")
    ] = None,
    cert: Annotated[Path | None, Option(metavar="FILE", help="Speak TLS, with this PEM certificate.")] = None,
    key: Annotated[Path | None, Option(metavar="FILE", help="Its key, if that is in a file of its own.")] = None,
    proxy: Annotated[
        str | None, Option(metavar="IP", help="Answer only a proxy at this address, which speaks TLS to staff.")
    ] = None,
    metrics: Annotated[
        str, Option(metavar="PORT", help="With --mqtt, for Prometheus: a port on loopback, HOST:PORT, or off.")
    ] = "9464",
    kit: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Also run this kit's edge or coordinator. Repeat it for both.")
    ] = None,
) -> None:
    """Serve the console, where staff see what needs doing. RUN need not exist yet."""
    from homeroom.console import jobs, server
    from homeroom.console.address import Address
    from homeroom.console.site import Site
    from homeroom.operations.served import checked_kits

    address = Address(host, port, url, cert, key, proxy)
    exposed, kits = None if metrics == "off" else metrics, checked_kits(kit or ())
    site = Site(run.absolute(), campus.absolute(), address, mqtt, exposed, kits=kits)
    jobs.log_to_terminal()
    server.serve(site, typer.echo, until_interrupted())


@app.command()
def invite(
    name: Annotated[str, Argument(metavar="NAME", help="The account, which is made if it is new.")],
    campus: Campus = Path(),
    role: Annotated[
        list[str] | None, Option(help="caretaker, nurse, it, teacher, head, privacy or admin. Repeat it for more.")
    ] = None,
    room: Annotated[list[str] | None, Option(metavar="NAME", help="A teacher's room. Repeat it for more.")] = None,
) -> None:
    """Print a one-time link by which someone chooses a password for the console. It ends their old one."""
    from homeroom.console import framework
    from homeroom.console.site import Site
    from homeroom.live import links

    if not (origin := links.link(campus).rstrip("/")):
        raise HomeroomError(f"{campus} has no console yet. Run `homeroom serve` on it first, or correct --campus.")
    framework.configure(Site(campus / links.CONSOLE, campus))
    framework.migrate()
    from homeroom.console.invitations import invite_by_name

    typer.echo(invite_by_name(name, role or [], room or [], origin))


def serve_demo(out: Path, port: int, lang: str) -> None:
    from homeroom.console import demo, jobs, server

    jobs.log_to_terminal()
    with ExitStack() as held:
        with display.progress_bars() as observe:
            site = held.enter_context(demo.prepared(out, port, lang, observe))
        server.serve(site, typer.echo, until_interrupted())


def until_interrupted() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop
