"""The audit's findings as a page and as JSON."""

import json
from dataclasses import asdict
from datetime import date
from importlib.metadata import version
from pathlib import Path

import numpy as np
from markupsafe import Markup

from homeroom.experiments.audit import neighbours
from homeroom.experiments.audit.findings import Findings
from homeroom.experiments.audit.reconstruction import CLOSE, TARGETS
from homeroom.reporting import pages, plots
from homeroom.storage import write_file

VIEWS = {"plain": "Plain", "noised": "With the room's noise", "masked": "Noised and masked"}


def write(findings: Findings, folder: Path, campus: str) -> None:
    """Write `audit.json` and `audit.html`. The rows that they show are planted ones."""
    recovered = {one.task: one.recovered for one in findings.reconstructions}
    about = {"campus": campus, "date": date.today().isoformat(), "version": version("homeroom")}
    figures = {"format": 1, **about, "passed": not findings.failures, "failures": findings.failures} | asdict(findings)
    write_file(folder / "audit.json", json.dumps(figures | {"reconstructions": recovered}, indent=1).encode())
    views = {view: title for view, title in VIEWS.items() if any(view in shares for shares in recovered.values())}
    page = pages.render(
        "audit.html",
        **about,
        findings=findings,
        recovered=recovered,
        views=views,
        plot=_recovery(findings, views) if views else None,
        games=neighbours.GAMES,
        targets=TARGETS,
        close=CLOSE,
    )
    write_file(folder / "audit.html", page.encode())


@plots.style()
def _recovery(findings: Findings, views: dict[str, str]) -> Markup:
    figure = plots.figure(height=3.1)
    truth = np.concatenate([one.truth.ravel() for one in findings.reconstructions])
    shown, reach = slice(None, None, len(truth) // 600 + 1), np.quantile(np.abs(truth), 0.98) + 0.5
    panels = figure.subplots(1, len(views), sharey=True, squeeze=False)[0]
    for axes, (view, title) in zip(panels, views.items(), strict=True):
        seen = np.concatenate([one.seen[view].ravel() for one in findings.reconstructions])
        axes.axline((0, 0), slope=1, color=plots.RULE, zorder=1)
        axes.plot(truth[shown], seen[shown], ".", color=plots.ALERT if view == "plain" else plots.ACCENT, alpha=0.6)
        axes.set(title=title, xlabel="Planted reading, standardised", xlim=(-reach, reach), ylim=(-reach, reach))
    panels[0].set_ylabel("Recovered reading")
    return plots.svg(figure)
