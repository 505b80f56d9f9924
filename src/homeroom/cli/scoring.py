"""`score` and `evaluate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

import homeroom
from homeroom.cli import display
from homeroom.cli.options import Budget, CampusFolder, Episodes, Overwrite, RunFolder


def score(
    run: RunFolder,
    campus: CampusFolder,
    out: Annotated[Path, Option(metavar="DIR", help="Gets a CSV for each room and task, and the episodes.")],
    budget: Budget = None,
    episodes_per_day: Episodes = None,
    remember: Annotated[
        bool, Option("--remember", help="Keep the last rows in RUN, as context for the next file.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Score new rows: an alert and its reason, or a prediction, for each."""
    from homeroom.reporting.summary import worded

    with display.progress_bars() as observe:
        scored = homeroom.score(
            run,
            campus,
            out,
            budget=budget,
            episodes_per_day=episodes_per_day,
            remember=remember,
            overwrite=overwrite,
            observe=observe,
        )
    display.say(f"The scored rows are in {out}.", "bold")
    rows = []
    for task in sorted({task for frames in scored.frames.values() for task in frames}):
        frames = [own[task] for own in scored.frames.values() if task in own]
        alerts = sum(int(frame["alert"].sum()) for frame in frames) if "reason" in frames[0] else None
        rows.append((task, len(frames), sum(map(len, frames)), alerts))
    display.table(("Task", "Rooms", "Rows", "Alerts"), rows)
    severities = [episode.severity for outcome in scored.outcomes for episode in outcome.episodes]
    display.say(
        f"Episodes: {severities.count('urgent'):,} urgent, {severities.count('today'):,} for today, and "
        f"{severities.count('note'):,} notes. See {out / 'digest.txt'} and {out / 'episodes.csv'}."
    )
    display.notes(worded(scored.notes))


def evaluate(
    run: RunFolder,
    campus: CampusFolder,
    budget: Budget = None,
    episodes_per_day: Episodes = None,
    as_json: Annotated[bool, Option("--json", help="Print every room's figures as JSON.")] = False,
) -> None:
    """Compare the run's answers with the labels of a test campus."""
    from homeroom.reporting.summary import worded

    with display.progress_bars() as observe:
        result = homeroom.evaluate(run, campus, budget=budget, episodes_per_day=episodes_per_day, observe=observe)
    tasks, notes = result.tasks, worded(result.notes)
    if as_json:
        print(
            json.dumps(
                {"overall": result.overall, "tasks": tasks.to_dicts(), "cells": result.cells.to_dicts(), "notes": notes}
            )
        )
        return
    display.table(
        [name.replace("_", " ") for name in tasks.columns], [*tasks.rows(), ("mean", *result.overall.values())]
    )
    display.say("Each figure is a mean over rooms. `worst` is the worst room's AUROC, else its F1, else its R².")
    if cells := [cell for cell in result.cells.to_dicts() if cell.get("expected") is not None]:
        display.say("\nFalse alerts, and how sure each threshold is:", "bold")
        display.table(
            ("Task", "Room", "Expected", "9 times in 10", "Seen"),
            sorted(
                (
                    cell["task"],
                    cell["room"],
                    f"{cell['expected']:.1%}",
                    f"{cell['expected_low']:.1%} to {cell['expected_high']:.1%}",
                    "" if cell.get("false_alerts") is None else f"{cell['false_alerts']:.1%}",
                )
                for cell in cells
            ),
        )
    display.notes(notes)
