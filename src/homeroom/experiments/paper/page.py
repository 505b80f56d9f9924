"""From stored results to the page, each figure as SVG and PNG, and each table as CSV."""

import io
from pathlib import Path

import polars as pl
from markupsafe import Markup
from matplotlib.figure import Figure

from homeroom.campus.export import write_table
from homeroom.experiments.paper import figures, tables
from homeroom.experiments.paper.architecture import architecture
from homeroom.experiments.paper.claims import Claim, judge, tally
from homeroom.experiments.paper.intervals import Estimate, margin
from homeroom.experiments.paper.results import FULL, load
from homeroom.reporting import pages, plots
from homeroom.storage import write_file

FILE_NAME = "index.html"

_HEADINGS = figures.METHODS | {
    "data": "Data",
    "budget": "Budget",
    "task": "Device",
    "recall": "Recall",
    "precision": "Precision",
    "f1": "F1",
    "false_alerts": "False alerts",
    "always_f1": "F1 of always alerting",
    "product_f1": "Default product: F1",
    "product_false_alerts": "Its false alerts",
    "gain": "Gain",
    "f1_gain": "Gain in F1",
    "auprc_gain": "Gain in AUPRC",
    "days": "Days",
    "rooms": "Rooms",
    "shared": "Tasks shared",
    "alone_f1": "F1 alone",
}
_FORMATS = {"budget": ".1%", "shared": ".0%", "false_alerts": ".2%", "product_false_alerts": ".2%"}


@plots.style()
def draw(folder: Path) -> list[Claim]:
    results = load(folder)
    drawings = {
        "figure-2": figures.weights,
        "figure-3": figures.latents,
        "figure-4": figures.times,
        "figure-5": figures.losses,
        "figure-6": figures.methods,
    }
    listings = {"table-1": tables.detection, "table-2": tables.fairness, "methods": tables.methods}
    if not results.sizes.is_empty():
        drawings["figure-sizes"], listings["sizes"] = figures.sizes, tables.sizes
    svgs, grids, claims = {"figure-1": _save(architecture(), folder / "figure-1")}, {}, judge(results)
    for name, drawing in drawings.items():
        figure, numbers = drawing(results)
        svgs[name] = _save(figure, folder / name)
        write_table(numbers, folder / f"{name}.csv")
    for name, listing in listings.items():
        write_table(frame := listing(results), folder / f"{name}.csv")
        grids[name] = worded(frame)
    write_table(pl.DataFrame(claims, Claim._fields, orient="row"), folder / "claims.csv")
    about = results.about
    page = pages.render(
        "paper.html",
        about=about,
        quick=about.effort != FULL,
        claims=claims,
        tally=tally(claims),
        figures=svgs,
        tables=grids,
    )
    write_file(folder / FILE_NAME, page.encode())
    return claims


def worded(frame: pl.DataFrame) -> list[list[str]]:
    """The headings, then each row, with every mean and its margin in one cell."""
    names = [name for name in frame.columns if name in _HEADINGS]
    return [[_HEADINGS[name] for name in names], *([_cell(row, name) for name in names] for row in frame.to_dicts())]


def _cell(row: dict, name: str) -> str:
    if not isinstance(row[name], float):
        return "" if row[name] is None else str(row[name])
    value = Estimate(row[name], row[margin(name)]) if margin(name) in row and name != "shared" else row[name]
    return format(value, _FORMATS.get(name, "+.3f" if name.endswith("gain") else ".3f"))


def _save(figure: Figure, stem: Path) -> Markup:
    figure.savefig(picture := io.BytesIO(), format="png", dpi=150)
    write_file(stem.with_suffix(".png"), picture.getvalue())
    write_file(stem.with_suffix(".svg"), (element := plots.svg(figure)).encode())
    return element
