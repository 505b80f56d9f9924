"""`doctor`, `upkeep`, `backup`, `restore`, `charge` and `install`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from homeroom.cli import display
from homeroom.cli.options import RunFolder
from homeroom.errors import HomeroomError

if TYPE_CHECKING:
    from homeroom.operations.restore import Restored

app = typer.Typer()

Campus = Annotated[Path, Option(metavar="DIR", help="The campus's folder, which holds homeroom.toml and the rooms.")]
Kit = Annotated[Path | None, Option(metavar="DIR", help="The machine's kit, unless RUN lies in it.")]
_STYLES = {"ok": "green", "warning": "yellow", "broken": "bold red", "unchecked": "dim"}


@app.command()
def doctor(
    run: RunFolder,
    campus: Campus = Path(),
    mqtt: Annotated[str | None, Option(metavar="URL", help="The broker, unless `serve` has been given it.")] = None,
    kit: Annotated[list[Path] | None, Option(metavar="DIR", help="The machine's kit, unless RUN lies in it.")] = None,
    test_alert: Annotated[bool, Option("--test-alert", help="Send a test to every destination.")] = False,
) -> None:
    """Check this machine, and say how to mend what is wrong. It exits with 0 unless something is broken."""
    from homeroom.operations.doctor import examine

    states = []
    for name, finding in examine(run, campus, mqtt=mqtt, kits=tuple(kit or ()), test_alert=test_alert):
        states.append(finding.state)
        state = finding.state.upper() if finding.state == "broken" else finding.state
        display.say(f"{state:<10}{name}: {finding.text} {finding.mend}".rstrip(), _STYLES[finding.state])
    faults, warnings = states.count("broken"), states.count("warning")
    display.say(f"\nBroken: {faults or 'nothing'}. Warnings: {warnings or 'none'}.", "bold")
    raise typer.Exit(1 if faults else 0)


@app.command()
def upkeep(run: RunFolder, campus: Campus = Path()) -> None:
    """Do now what `serve` does each night: erase readings past the retention period, and refresh the rooms."""
    from homeroom.operations.upkeep import work

    with display.progress_bars() as observe:
        record = work(run, campus, observe=observe)
    done = {step for step, time in record.worked.items() if time == record.tried}
    display.say("Old readings were erased." if "retention" in done else "No retention period is set.")
    display.say("The rooms were refreshed." if "refresh" in done else f"Nothing was refreshed: {run} has no rooms yet.")


@app.command()
def backup(
    run: RunFolder,
    out: Annotated[Path, Option(metavar="FILE", help="The zip file to write.")],
    campus: Campus = Path(),
    kit: Kit = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier file of that name.")] = False,
) -> None:
    """Save the run, the campus, its ledger and the kit in one file. The service may be running."""
    from homeroom.operations.backup import backup

    index = backup(run, campus, out, kit=kit, overwrite=overwrite)
    parts = dict.fromkeys(name.partition("/")[0] for name in index.files)
    size = out.stat().st_size / 1e6
    display.say(f"{out} holds {len(index.files):,} files ({size:,.1f} MB) of: {', '.join([*parts, 'ledger'])}.", "bold")
    display.say(
        "Only its owner can read it. It holds pupils' data and keys unencrypted, so keep it as safe as this disk."
    )


@app.command()
def restore(
    file: Annotated[Path, Argument(metavar="FILE", help="What `homeroom backup` wrote.")],
    run: Annotated[Path, Option("--run", metavar="RUN", help="Where the run goes.")],
    campus: Annotated[Path, Option(metavar="DIR", help="Where the campus goes.")],
    kit: Kit = None,
    newer: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="A later backup, campus or ledger, whose spending and erasures must hold."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that differ from the backup's.")] = False,
) -> None:
    """Put a backup back. It never lowers a ledger or brings back an erased pupil, if a newer record is at hand."""
    from homeroom.operations.restore import restore

    _show_restored(restore(file, run, campus, kit=kit, newer=newer or (), overwrite=overwrite))


def _show_restored(restored: Restored) -> None:
    when = f"{restored.index.time:%Y-%m-%d %H:%M} UTC"
    display.say(f"Restored {restored.written:,} files from the backup of {when}.", "bold")
    if restored.later_entries:
        display.say(f"The ledger also has the {restored.later_entries:,} later entries that were at hand.")
    else:
        display.say(
            f"No newer ledger was at hand. If there was training after {when}, this one is TOO LOW: name a later "
            "record with --newer, or raise it with `homeroom charge`."
        )
    for path in restored.damaged:
        display.say(f"{path} was damaged. Its readable lines were kept, and the file as {path.name}.damaged.")
        display.say("If a damaged line was later than the backup, raise the ledger with `homeroom charge`.")
    if restored.later_erasures:
        display.say(f"Later erasures that were repeated: {restored.later_erasures:,}.")
    else:
        display.say(
            f"No newer record of erasures was at hand. A pupil who was erased after {when} IS BACK: name a later "
            "record with --newer, or run `homeroom forget` again."
        )
    display.notes([str(path) for path in restored.kept], "Kept, since they are newer than the backup's")


@app.command()
def charge(
    run: RunFolder,
    up_to: Annotated[float, Option(metavar="EPSILON", help="What the last 365 days are known to have come to.")],
    campus: Campus = Path(),
) -> None:
    """Raise a ledger that has lost entries, as to the ε that the district's page shows. It cannot be undone."""
    from homeroom.operations.records import raise_ledger

    display.say(str(raise_ledger(run, campus, up_to)))


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def install(
    context: typer.Context,
    kit: Annotated[Path, Argument(metavar="KIT", help="A folder that `homeroom provision` wrote.")],
    restore: Annotated[Path | None, Option(metavar="FILE", help="A backup of the machine that this replaces.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Let --restore replace files that differ.")] = False,
    root: Annotated[Path, Option(metavar="DIR", help="Only write the files, under this folder.")] = Path("/"),
) -> None:
    """Make this machine a kit's edge or coordinator, as its `install.sh` does. Other options go to `serve`."""
    from homeroom.cli import console
    from homeroom.console.address import Address
    from homeroom.live.broker import Broker
    from homeroom.operations.install import Machine, install

    machine = Machine(root.absolute())
    options = machine.options(context.args)
    serve = typer.main.get_group(console.app).commands["serve"]
    given = serve.make_context("serve", ["RUN", *options]).params
    address = Address(*(given[name] for name in ("host", "port", "url", "cert", "key", "proxy")))
    if any(given[name] and not Path(given[name]).is_absolute() for name in ("cert", "key")):
        raise HomeroomError("The service runs elsewhere, so give --cert and --key as whole paths.")
    if given["mqtt"]:
        Broker.at(given["mqtt"])
    installed = install(kit, options, machine, restore, overwrite=overwrite)
    if installed.restored:
        _show_restored(installed.restored)
    display.say(
        f"{installed.card.name} is installed. Its certificate lasts until {installed.card.expires:%Y-%m-%d}.", "bold"
    )
    display.say("The service is running." if machine.has_systemd else "The service starts when systemd next does.")
    display.notes(
        [
            f"The console is at {address.origin}",
            f"For its first account: sudo homeroom invite NAME --role admin --campus {machine.campus}",
            f"Settings are in {machine.campus / 'homeroom.toml'}, and secrets in {machine.config / 'environment'}",
            f"To check it all: sudo homeroom doctor {installed.run} --campus {machine.campus}",
        ],
        "Next",
    )
