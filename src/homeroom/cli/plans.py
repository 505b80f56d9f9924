"""What `train --dry-run` prints."""

import json
from typing import TYPE_CHECKING

from homeroom.cli import display

if TYPE_CHECKING:
    from homeroom.api.training import Preview


def show(job: Preview) -> None:
    from homeroom.reporting.summary import limits_of, unit_in_words, worded

    campus, plan, sizes = job.campus, job.plan, _sizes(job)
    display.say("Dry run: nothing was spent or written.", "bold")
    display.table(
        ("Task", "Kind", "Rooms", "Rows", "Public features", "Unit of privacy"),
        (
            (name, task.kind, *sizes[name], len(task.feature_names), "kept in its rooms")
            if job.units[name] == "kept"
            else (name, task.kind, *sizes[name], len(task.feature_names), unit_in_words(task))
            for name, task in campus.schema.tasks.items()
        ),
    )
    dialects = [
        f"{name}: " + ", ".join(f"{fact} {' or '.join(map(repr, values))}" for fact, values in facts.items())
        for name, facts in campus.schema.dialects.items()
        if facts
    ]
    display.notes(dialects, "How the files are written, which each task's settings can declare")
    display.notes(limits_of(campus.schema), "Absolute limits")
    display.notes(worded(job.notes))
    if plan.privacy is None:
        display.say("Nothing would be shared." if job.protection == "alone" else "The run would have NO guarantee.")
        return
    display.notes([_outlook(job, name, more) for name, more in job.lacking.items()], "What can be shared")
    display.table(
        ("Release", "Times", "Share of the budget", "Noise on each sum"),
        (
            (name, release.times, f"{release.times * release.cost / plan.budget:.0%}", f"{plan.noise(name):.1f}")
            for name, release in plan.releases.items()
        ),
    )
    before, after = job.epsilon_this_year
    display.say(str(job.ledger.standing(plan.privacy)))
    display.say(
        f"The run would spend up to ε = {plan.privacy.epsilon:g} at δ = {plan.privacy.delta:g}, with "
        f"{'noise shared among the rooms' if plan.shared_noise else 'each room adding all of the noise'}. The last 365 "
        f"days would go from ε = {before:.2f} to {after:.2f}."
    )
    if "row" in job.units.values():
        display.say("Where the unit is the row, the guarantee protects no pupil.")


def _outlook(job: Preview, name: str, more: int) -> str:
    if not more:
        return f"{name}: yes, unless noise hides where most of its columns lie, which declaring their ranges prevents"
    units = "pupils" if job.units[name] == "person" else "rows"
    return f"{name}: not yet. It needs about {more:,} more {units}, and would send only a noisy count of them"


def print_json(job: Preview) -> None:
    from homeroom.reporting.summary import worded

    schema, plan, sizes, lacking = job.campus.schema, job.plan, _sizes(job), job.lacking
    tasks = {
        name: {
            "unit": job.units[name],
            "can_be_shared": job.units[name] != "kept" and not lacking.get(name),
            "more_units_needed": lacking.get(name),
            "id_column": None if task.impersonal else task.identity,
            "kind": task.kind,
            "rooms": sizes[name][0],
            "rows": sizes[name][1],
            "columns": {one.name: one.model_dump(mode="json", exclude={"name"}) for one in task.numbers}
            | {one.name: {"type": "category"} for one in task.categories},
            "own_columns": {
                room: [column for column in own[name].feature_names if column not in task.feature_names]
                for room, own in schema.own.items()
                if name in own
            },
            "dialect": schema.dialects.get(name, {}),
        }
        for name, task in schema.tasks.items()
    }
    releases = {
        name: {"times": one.times, "cost": one.cost, "noise": plan.noise(name)} for name, one in plan.releases.items()
    }
    found = {
        "protection": job.protection,
        "epsilon": plan.privacy and plan.privacy.epsilon,
        "delta": plan.privacy and plan.privacy.delta,
        "tasks": tasks,
        "releases": releases if plan.privacy else {},
        "ledger": job.ledger.standing(job.campus.settings.privacy).model_dump(mode="json"),
        "notes": worded(job.notes),
    }
    print(json.dumps(found, indent=1))


def _sizes(job: Preview) -> dict[str, tuple[int, int]]:
    """Each task's rooms and rows."""
    rooms = job.campus.tables.values()
    rows = {name: [len(own[name]) for own in rooms if name in own] for name in job.campus.schema.tasks}
    return {name: (len(own), sum(own)) for name, own in rows.items()}
