"""`report` and `demo`."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

import homeroom
from homeroom.cli import display
from homeroom.cli.console import PORT, Port, serve_demo
from homeroom.cli.options import RunFolder

if TYPE_CHECKING:
    from homeroom.api.report import Report

app = Typer()

_DEMO = Path("homeroom-demo")
Language = Annotated[str, Option(help="en for English, or zh for Chinese.")]


@app.command()
def report(
    run: RunFolder,
    out: Annotated[Path, Option(metavar="FILE.html", help="The page to write.")],
    test: Annotated[
        Path | None, Option(metavar="CAMPUS", help="New readings to check, with or without labels.")
    ] = None,
    campus: Annotated[
        Path | None,
        Option("--campus", metavar="CAMPUS", help="What RUN was trained on, to compare with training alone."),
    ] = None,
    lang: Language = "en",
    show_ids: Annotated[bool, Option("--show-ids", help="Name the pupils and devices behind each episode.")] = False,
    assessment: Annotated[
        bool, Option("--assessment", help="Write a draft impact assessment of --campus instead.")
    ] = False,
    ledger: Annotated[
        Path | None, Option(metavar="FILE", help="For --assessment, if it is not with the campus.")
    ] = None,
) -> None:
    """Write one page on which rooms need attention, how well the run works, and what it protects."""
    with display.progress_bars() as observe:
        written = homeroom.report(
            run,
            out,
            test=test,
            campus=campus,
            lang=lang,
            show_ids=show_ids,
            assessment=assessment,
            ledger=ledger,
            observe=observe,
        )
    _show(written)
    display.say("The page is sensitive. Share it only with those who may see the data.")


@app.command()
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Gets campus, run and report.html.")] = _DEMO,
    rooms: Annotated[int | None, Option(help="The default is 40, or 3 with --deployed.")] = None,
    lang: Language = "en",
    deployed: Annotated[
        bool, Option("--deployed", help="Train with a process for each room, as on edge servers.")
    ] = False,
    serve: Annotated[
        bool, Option("--serve", help="Open the console, with readings arriving. It uses the demo in --out, if any.")
    ] = False,
    port: Port = PORT,
) -> None:
    """Simulate a school, train it privately, and write its report."""
    from homeroom.api.demo import made
    from homeroom.simulation.story import ROOMS

    trainer, earlier = None, made(out)
    if deployed:
        from homeroom.deploy.demo import train_deployed

        trainer = train_deployed

    if not (serve and earlier and rooms in (None, earlier[0].rooms)) or deployed:
        with display.progress_bars() as observe:
            rooms = rooms if rooms is not None else 3 if deployed else ROOMS
            written = homeroom.demo(out, rooms=rooms, lang=lang, trainer=trainer, observe=observe)
        _show(written)
    if serve:
        serve_demo(out, port, lang)
    else:
        program = sys.argv[0] if Path(sys.argv[0]).stem == "homeroom" and not shutil.which("homeroom") else "homeroom"
        words = [program, "demo", "--serve", *["--out", str(out)] * (out != _DEMO)]
        display.say(f"To open the console, with readings arriving, run: {shlex.join(words)}", "bold")


def _show(written: Report) -> None:
    if any(finding.rows for finding in written.findings):
        checked = {finding.room for finding in written.findings}
        marked = {finding.room for finding in written.findings if finding.needs_attention}
        episodes = sum(len(finding.pressing) for finding in written.findings)
        display.say(f"Rooms that need attention: {len(marked)} of {len(checked)}. Episodes: {episodes:,}.")
    display.say(f"Open {written.path} in a browser.", "bold")
