"""`init`, `simulate` and `import`: the commands that prepare a campus."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import homeroom
from homeroom.cli import display
from homeroom.cli.options import CampusFolder, Overwrite


def init(campus: CampusFolder, overwrite: Overwrite = False) -> None:
    """Draft homeroom.toml from a campus's files, and list each room's problems."""
    from homeroom.reporting.summary import worded

    draft = homeroom.init(campus, overwrite=overwrite)
    display.say(f"Wrote {campus / 'homeroom.toml'}.", "bold")
    display.say("Whatever it declares becomes public. Values read from rows stay commented out until you confirm them.")
    display.notes(worded(draft.notes))


def simulate(
    folder: Annotated[Path, Argument(metavar="DIR", help="Gets DIR/train, and DIR/test with labels.")],
    rooms: int = 3,
    days: Annotated[int, Option(help="School days of history.")] = 10,
    test_days: int = 5,
    pupils: Annotated[int, Option(help="In a room of usual size.")] = 25,
    seed: int = 0,
) -> None:
    """Make up a 5G campus with known incidents."""
    from homeroom import simulation

    with display.progress_bars() as observe:
        made = simulation.simulate(
            folder,
            rooms=rooms,
            days=days,
            test_days=test_days,
            pupils=pupils,
            seed=seed,
            progress=lambda done, steps: observe("Simulating", done, steps),
        )
    display.say(
        f"Wrote {made.train_rows:,} rows to {made.train}, and {made.test_rows:,} to {made.test}, "
        f"of which {made.incident_rows:,} are incidents."
    )


def import_files(
    layout: Annotated[
        str, Argument(help="lumos5g, mobile, cic-bell-dns, sutd-5g, or table for one table of all rooms.")
    ],
    files: Annotated[list[Path], Argument(help="Files, or folders of them.")],
    out: Annotated[Path, Option(metavar="CAMPUS", help="The folder to write.")],
    rooms: Annotated[int, Option(help="For a public set: how many rooms to deal it into.")] = 3,
    seed: int = 0,
    room_column: Annotated[
        str | None, Option(help="For a table: the column that names the room, unless each room has columns.")
    ] = None,
    reading: Annotated[
        str | None, Option(help="For a table whose columns are just rooms: what they measure, such as co2.")
    ] = None,
    task: Annotated[str | None, Option(help="For a table: the task's name. The default is the first file's.")] = None,
) -> None:
    """Turn a public data set, or one big table, into a campus."""
    from homeroom.campus import importers

    if layout != "table":
        made = importers.import_dataset(layout, files, out, rooms=rooms, seed=seed)
    else:
        task = task or files[0].name.partition(".")[0]
        made = importers.import_table(files, out, room_column=room_column, task=task, reading=reading)
    display.say(
        f"Wrote {made.train_rows:,} rows to {made.train}"
        + (f", and {made.test_rows:,} to {made.test}." if made.test else ".")
    )
    display.notes(made.notes, "About the data")
