"""`reproduce`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from homeroom.cli import display
from homeroom.errors import HomeroomError

app = typer.Typer()


@app.command()
def reproduce(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    data: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=PATH",
            help="Files of lumos5g, mobile, cic-bell-dns or sutd-5g, or a campus with train and test. Repeatable.",
        ),
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Fewer seeds, less data and fewer rounds.")] = False,
    redraw: Annotated[bool, Option("--redraw", help="Draw DIR again from its stored results.")] = False,
) -> None:
    """Redo the paper's experiments, and mark each of its claims."""
    if redraw and (data or quick):
        raise HomeroomError("--redraw trains nothing, so --data and --quick would do nothing. Leave them out.")
    files: dict[str, list[Path]] = {}
    for given in data or ():
        name, _, path = given.partition("=")
        if not path:
            raise HomeroomError(f"--data {given} has no path. Write it as NAME=PATH, such as sutd-5g=downloads/sutd.")
        files.setdefault(name, []).append(Path(path).expanduser())

    from homeroom.experiments.paper import page, reproduction, results
    from homeroom.experiments.paper.claims import tally

    effort = results.QUICK if quick else results.FULL
    with display.progress_bars() as observe:
        claims = page.draw(out) if redraw else reproduction.reproduce(out, files, effort, observe)
    display.table(("The paper says", "Verdict"), [(claim.paper, claim.verdict) for claim in claims])
    display.say(", ".join(f"{count} {verdict}" for verdict, count in tally(claims).items()) + ".")
    display.say(f"Wrote {out / page.FILE_NAME}.", "bold")
    if quick:
        display.say("This was a quick run, so its figures and verdicts are rough.")
