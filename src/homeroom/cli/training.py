"""`train` and `refresh`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import homeroom
from homeroom.cli import display, plans
from homeroom.cli.options import CampusFolder, Overwrite, RunFolder
from homeroom.errors import HomeroomError


def train(
    campus: CampusFolder,
    out: Annotated[Path | None, Option(metavar="RUN", help="The folder to write. A dry run needs none.")] = None,
    method: Annotated[
        str | None, Option(help="p-admm (default), admm, fedavg, fedavgm, ditto, tmc, alone, pooled, or an extension.")
    ] = None,
    topology: Annotated[str | None, Option(help="star (default), tree, ring or mesh.")] = None,
    epsilon: Annotated[float | None, Option(help="The privacy to spend; lower is stronger. The default is 4.")] = None,
    no_privacy: Annotated[bool, Option("--no-privacy", help="Train with no guarantee.")] = False,
    experts: Annotated[
        str | None, Option(help="Some of network,mixtures,trees,own,context (the default), and extensions.")
    ] = None,
    rounds: Annotated[int | None, Option(help="Rounds of training for the network.")] = None,
    seed: Annotated[int | None, Option(help="Seeds the starting point, never the privacy noise.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with a run that was interrupted.")] = False,
    overwrite: Overwrite = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan and its cost. Spend and write nothing.")] = False,
    as_json: Annotated[bool, Option("--json", help="With --dry-run: print the plan as JSON.")] = False,
) -> None:
    """Train a model for every room, privately."""
    if as_json and not dry_run:
        raise HomeroomError("--json prints a plan. Add --dry-run.")
    options: dict[str, Any] = {
        "method": method,
        "topology": topology,
        "epsilon": epsilon,
        "rounds": rounds,
        "seed": seed,
    }
    options |= {
        "privacy": not no_privacy,
        "experts": None if experts is None else [name.strip() for name in experts.split(",")],
    }
    if dry_run:
        job = homeroom.preview(campus, out or Path("run"), **options)
        (plans.print_json if as_json else plans.show)(job)
        if job.plan.privacy:
            job.ledger.require_room_for(job.plan.budget, job.plan.privacy)
        return
    if out is None:
        raise HomeroomError("Name the folder to write, with --out.")
    with display.progress_bars() as observe:
        run = homeroom.train(campus, out, resume=resume, overwrite=overwrite, observe=observe, **options)
    show_run(run, f"The run is in {out}.", trained=True)


def refresh(
    run: RunFolder,
    campus: CampusFolder,
    full: Annotated[bool, Option("--full", help="Refit every room, even where its model could stand.")] = False,
) -> None:
    """Bring the rooms' models up to date, and take in new rooms and tasks. This spends no privacy."""
    with display.progress_bars() as observe:
        refreshed = homeroom.refresh(run, campus, full=full, observe=observe)
    show_run(refreshed, f"Refreshed {run}. This spent no privacy.")


def show_run(run: homeroom.Run, headline: str, *, trained: bool = False) -> None:
    summary = homeroom.summarise(run)
    display.say(headline, "bold")
    display.table(
        ("Task", "What it does", "Rooms", "Rows", "Learnt", "Sent", "Guarantee"),
        (
            (task.task, task.purpose, task.rooms, task.rows, task.learnt, task.sent, task.guarantee)
            for task in summary.tasks
        ),
    )
    gains = [f"{task.task}: {task.gain}" for task in summary.tasks if task.gain]
    display.notes(gains, "What sharing gained, on each room's own held-out rows")
    display.say(summary.privacy)
    if trained and summary.ledger:
        display.say(summary.ledger)
    display.notes(summary.limits, "Absolute limits")
    display.notes(summary.notes)
