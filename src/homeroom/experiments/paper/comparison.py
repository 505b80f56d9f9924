"""Every method on one campus. Each is trained once, and serves all the figures that show it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from homeroom.campus.loading import Campus
from homeroom.campus.settings import AlertSettings
from homeroom.experiments.paper import latents
from homeroom.experiments.paper.forms import FORMS
from homeroom.experiments.paper.results import PRODUCT, Effort
from homeroom.experiments.paper.stopwatch import Stopwatch
from homeroom.experiments.paper.trial import Trial, figures, under
from homeroom.federation.progress import Progress

Findings = Iterator[tuple[str, pl.DataFrame]]  # parts of the frames of `Results`, by their names

_LOOKS = (0.05, 0.15, 0.4)  # the shares of the rounds after which F1 is measured, besides at the end


def compare(campus: Campus, test: Path, effort: Effort, *, simulated: bool) -> Findings:
    """The ablations and the views of training are made on the simulated campus alone."""
    budgets = sorted({campus.settings.alerts.budget, AlertSettings().budget})
    trained: dict[str, Progress] = {}
    for method in ("fedavg", "ditto", "tmc", *(("fedavgm", "admm") if simulated else ())):
        trial = _trial(campus, "best", method, effort)
        trained[method] = trial.trained()
        yield "cells", trial.judged(trained[method], test, budgets[:1]).with_columns(method=pl.lit(method))

    ours = _trial(campus, "best", "p-admm", effort)
    stopwatch = Stopwatch(ours)
    looks, states = {0, *(round(share * ours.recipe.rounds) for share in _LOOKS)}, {}
    for progress in ours.steps(stopwatch):
        if (done := progress.iterate.rounds if progress.iterate else 0) in looks:
            states[done] = progress
    with ours.scratch_run(progress) as run:
        for room in campus.tables:
            with stopwatch.timing(room):
                ours.fit(run, [room])
        cells = figures(run, test, budgets)
    yield "cells", cells.with_columns(method=pl.lit("p-admm"))
    yield "times", pl.DataFrame(list(stopwatch.seconds.items()), ["room", "seconds"], orient="row")

    product = Trial(campus, private=True)
    yield "cells", product.judged(product.trained(), test, budgets).with_columns(method=pl.lit(PRODUCT))
    if not simulated:
        return

    yield "curves", cells.filter(budget=budgets[0]).with_columns(round=done)
    for look in sorted(looks - {0, done}):
        yield "curves", ours.judged(states[look], test).with_columns(round=look)
    yield "weights", _weights(progress, list(campus.tables))
    yield from _latents(campus, states[0], progress)
    trained["p-admm"] = progress
    for method in FORMS["several"]:
        yield "losses", _losses(trained[method], "best", method)
        yield "losses", _losses(_trial(campus, "several", method, effort).trained(), "several", method)


def _trial(campus: Campus, form: str, method: str, effort: Effort) -> Trial:
    settings = FORMS[form][method]
    rounds = max(round(settings["rounds"] * effort.rounds), 2)
    return Trial(under(campus, **settings | {"method": method, "experts": ["network"], "rounds": rounds}))


def _weights(progress: Progress, rooms: list[str]) -> pl.DataFrame:
    return pl.DataFrame(
        {"round": milestone.round, "room": room, "task": task, "p": p, "loss": loss}
        for milestone in progress.history
        for task in milestone.rooms
        for room, p, loss in zip(rooms, milestone.rooms[task], milestone.room_losses[task], strict=True)
    )


def _losses(progress: Progress, form: str, method: str) -> pl.DataFrame:
    return pl.DataFrame(
        {"form": form, "method": method, "round": milestone.round, "loss": np.mean(list(milestone.losses.values()))}
        for milestone in progress.history
    )


def _latents(campus: Campus, before: Progress, after: Progress) -> Findings:
    for room, tables in campus.tables.items():
        trained, untrained = (latents.sample(state.public.models, tables) for state in (after, before))
        found = {"room": room, "trained": latents.separation(*trained), "untrained": latents.separation(*untrained)}
        yield "separation", pl.DataFrame([found])
        if campus.settings.training.seed == 0:
            yield "latents", latents.flattened(*trained).with_columns(room=pl.lit(room))
