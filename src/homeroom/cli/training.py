"""`train` and `refresh`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import homeroom
from homeroom.cli import display
from homeroom.cli.options import CampusFolder, Overwrite, RunFolder

if TYPE_CHECKING:
    from homeroom.api.training import Preview


def train(
    campus: CampusFolder,
    out: Annotated[Path, Option(metavar="RUN", help="The folder to write.")],
    method: Annotated[
        str | None, Option(help="p-admm (default), admm, fedavg, fedavgm, ditto, tmc, alone or pooled.")
    ] = None,
    topology: Annotated[str | None, Option(help="star (default), tree, ring or mesh.")] = None,
    epsilon: Annotated[float | None, Option(help="The privacy to spend; lower is stronger. The default is 4.")] = None,
    no_privacy: Annotated[bool, Option("--no-privacy", help="Train with no guarantee.")] = False,
    experts: Annotated[
        str | None, Option(help="Some of network,mixtures,trees,own,context. The default is all.")
    ] = None,
    rounds: Annotated[int | None, Option(help="Rounds of training for the network.")] = None,
    seed: Annotated[int | None, Option(help="Seeds the starting point, never the privacy noise.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with a run that was interrupted.")] = False,
    overwrite: Overwrite = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan and its cost. Spend and write nothing.")] = False,
) -> None:
    """Train a model for every room, privately."""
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
        _show_preview(homeroom.preview(campus, out, **options))
        return
    with display.progress_bars() as observe:
        run = homeroom.train(campus, out, resume=resume, overwrite=overwrite, observe=observe, **options)
    show_run(run, f"The run is in {out}.")


def refresh(run: RunFolder, campus: CampusFolder) -> None:
    """Refit what stays in the rooms, and take in new rooms and tasks. This spends no privacy."""
    with display.progress_bars() as observe:
        refreshed = homeroom.refresh(run, campus, observe=observe)
    show_run(refreshed, f"Refreshed {run}. This spent no privacy.")


def show_run(run: "homeroom.Run", headline: str) -> None:
    summary = homeroom.summarise(run)
    display.say(headline, "bold")
    display.table(
        ("Task", "What it does", "Rooms", "Rows", "Learnt", "Guarantee"),
        ((task.task, task.purpose, task.rooms, task.rows, task.learnt, task.guarantee) for task in summary.tasks),
    )
    display.say(summary.privacy)
    display.notes(summary.notes)


def _show_preview(job: "Preview") -> None:
    from homeroom.reporting.summary import unit, worded

    campus, plan = job.campus, job.plan
    display.say("Dry run: nothing was spent or written.", "bold")
    tables = {name: [own[name] for own in campus.tables.values() if name in own] for name in campus.schema.tasks}
    display.table(
        ("Task", "Kind", "Rooms", "Rows", "Features", "Unit of privacy"),
        (
            (name, task.kind, len(tables[name]), sum(map(len, tables[name])), len(task.feature_names), unit(task))
            for name, task in campus.schema.tasks.items()
        ),
    )
    display.notes(worded(campus.notes))
    if plan.privacy is None:
        display.say(
            "Nothing would leave any room." if job.protection == "alone" else "The run would have NO guarantee."
        )
        return
    display.table(
        ("Release", "Times", "Share of the budget", "Noise on each sum"),
        (
            (name, release.times, f"{release.times * release.cost / plan.budget:.0%}", f"{plan.noise(name):.1f}")
            for name, release in plan.releases.items()
        ),
    )
    before, after = job.epsilon_this_year
    display.say(
        f"The run would spend ε = {plan.privacy.epsilon:g} at δ = {plan.privacy.delta:g}, with "
        f"{'noise shared among the rooms' if plan.shared_noise else 'each room adding all of the noise'}. The last 365 "
        f"days would go from ε = {before:.2f} to {after:.2f}, against a cap of {plan.privacy.yearly_cap:g}."
    )
    job.ledger.require_room_for(plan.budget, plan.privacy)
