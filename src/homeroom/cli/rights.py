"""`audit` and `forget`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from homeroom.cli import display
from homeroom.cli.options import CampusFolder, RunFolder

if TYPE_CHECKING:
    from homeroom.rights.erasure import Erasure

app = typer.Typer()


@app.command()
def audit(
    campus: CampusFolder,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, for audit.html and audit.json.")],
    epsilon: Annotated[float | None, Option(help="The privacy to test. The default is that of training.")] = None,
    seed: Annotated[int, Option(min=0, help="Chooses suspects and canaries, never the privacy noise.")] = 0,
) -> None:
    """Attack what training would release, and report what it gives away. This publishes and spends nothing."""
    from homeroom.experiments.audit import findings, page
    from homeroom.storage import new_folder

    with new_folder(out) as draft, display.progress_bars() as observe:
        found = findings.audit(campus, epsilon=epsilon, seed=seed, observe=observe)
        page.write(found, draft, campus.resolve().name)
    display.table(
        ("Task", "Layout", "Odd cells tried", "Stopped the reading", "Changed others' rows"),
        ((one.task, one.layout, one.tried, one.refused, len(one.faults)) for one in found.reading),
    )
    display.table(
        ("Release", "Times", "Most that a canary moved it", "ε proved"),
        [(one.release, one.times, one.shift, one.epsilon) for one in found.bound.releases]
        + [("all together", None, None, found.bound.epsilon)],
    )
    display.table(
        ("Task", "Suspects", "AUC without privacy", "AUC with privacy"),
        (
            (one.task, one.target, *(attack.auc.value if attack else "-" for attack in (one.plain, one.private)))
            for one in found.membership
        ),
    )
    verdict = "FAILED" if found.failures else f"passed: no attack contradicts ε = {found.epsilon:g}"
    display.say(f"The audit {verdict}. See {out / 'audit.html'}.", "bold")
    display.notes(found.failures, "Why")
    if found.failures:
        raise typer.Exit(1)


@app.command()
def forget(
    run: RunFolder,
    campus: CampusFolder,
    person: Annotated[
        list[str] | None, Option(metavar="ID", help="A pupil, as the files name them. Repeat it for more.")
    ] = None,
    people: Annotated[
        Path | None, Option(metavar="FILE", help="A list of pupils, such as a class that leaves.")
    ] = None,
    room: Annotated[str | None, Option(metavar="NAME", help="Only in this room, where ids restart in each.")] = None,
    column: Annotated[
        str | None, Option(metavar="NAME", help="The column of these ids, if not the pupils' own.")
    ] = None,
    older_than: Annotated[float | None, Option(metavar="DAYS", help="Erase rows past this age instead.")] = None,
    export: Annotated[Path | None, Option(metavar="DIR", help="First write the rows to this new folder.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show, and export if asked. Erase nothing.")] = False,
    untrained: Annotated[bool, Option("--untrained", help="RUN does not exist yet.")] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask for confirmation.")] = False,
) -> None:
    """Erase pupils, or old rows, from a campus and its run, and refit the rooms."""
    from homeroom.rights.erasure import plan

    erasure = plan(
        run,
        campus,
        person=person or None,
        people=people,
        older_than=older_than,
        room=room,
        column=column,
        untrained=untrained,
    )
    _show(erasure)
    if not (dry_run or yes):
        typer.confirm("Erase for good?", abort=True)
    if export:
        erasure.export(export)
        display.say(f"The campus's rows were exported to {export}.")
    if dry_run:
        display.say("Dry run: nothing was erased.", "bold")
        return
    with display.progress_bars() as observe:
        left = erasure.carry_out(observe)
    display.say("Done. Backups, reports and scored files in other folders were not touched.", "bold")
    display.notes([str(path) for path in left], "These still spell an id, outside any row that is known to be theirs")
    if left:
        raise typer.Exit(1)


def _show(erasure: Erasure) -> None:
    from homeroom.campus.names import listing

    if erasure.changes:
        display.table(
            ("File", "Rows to erase", "Rows that stay", ""),
            (
                (
                    str(change.path),
                    change.rows,
                    change.kept,
                    "the file goes"
                    if change.content is None
                    else "loses the id from others' rows" * bool(change.renamed),
                )
                for change in erasure.changes
            ),
        )
    else:
        display.say("No such row was found. Check the request, unless this finishes an erasure that was interrupted.")
    also = [f"remove {path}, which may hold their rows" for path in erasure.leftovers]
    also += [f"clear the live episodes of {listing(room.name for room in erasure.watched)}"] * bool(erasure.watched)
    display.notes([*also, "fit every room's own experts again, which spends no privacy"], "It would also")
    display.notes(erasure.notes, "Worth a look")
    display.say(f"\n{erasure.beyond_recall}\n")
