"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

CampusFolder = Annotated[Path, Argument(metavar="CAMPUS", help="A folder for each room, with a file for each task.")]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="The folder that `homeroom train` wrote.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what an earlier call wrote there.")]
Budget = Annotated[float | None, Option(help="The share of normal rows that may raise an alert, such as 0.01.")]
Episodes = Annotated[float | None, Option(help="False episodes a day for each room and task, in place of --budget.")]
