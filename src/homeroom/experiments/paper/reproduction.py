"""`reproduce`: run every experiment in scratch folders, keep the measurements, and draw the page."""

import itertools
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from homeroom.api.stages import Observer, unobserved
from homeroom.campus.importers import import_dataset
from homeroom.experiments.paper import page
from homeroom.experiments.paper.claims import Claim
from homeroom.experiments.paper.comparison import Findings, compare
from homeroom.experiments.paper.forms import FORMS
from homeroom.experiments.paper.results import FRAMES, FULL, SIMULATED, About, Effort, Results
from homeroom.experiments.paper.sizes import grow
from homeroom.experiments.paper.trial import read, under
from homeroom.simulation import simulate
from homeroom.storage import new_folder


def reproduce(
    out: Path, data: Mapping[str, Sequence[Path]] | None = None, effort: Effort = FULL, observe: Observer = unobserved
) -> list[Claim]:
    """Write `out`/index.html with its figures and tables. `data` gives the original files of real sets, by name."""
    with new_folder(out) as draft, tempfile.TemporaryDirectory() as scratch:
        _measure(Path(scratch), data or {}, effort, observe).save(draft)
    return page.draw(out)


def _measure(scratch: Path, data: Mapping[str, Sequence[Path]], effort: Effort, observe: Observer) -> Results:
    experiments: list[tuple[str, int, Findings]] = []  # none begins until all files have been read
    notes: dict[str, None] = {}
    for seed, name in itertools.product(range(effort.seeds), (SIMULATED, *data)):
        folder = scratch / str(len(experiments))
        if name == SIMULATED and name not in data:
            simulate(folder, days=effort.days, pupils=effort.pupils, test_days=effort.test_days, seed=seed)
        else:
            notes |= {f"{name}: {note}": None for note in import_dataset(name, data[name], folder, seed=seed).notes}
        campus = under(read(folder / "train"), seed=seed)
        experiments.append((name, seed, compare(campus, folder / "test", effort, simulated=name == SIMULATED)))
    for seed, days in itertools.product(range(effort.size_seeds), effort.histories):
        experiments.append((SIMULATED, seed, grow(scratch / str(len(experiments)), effort, days, seed)))

    parts: dict[str, list[pl.DataFrame]] = {frame: [] for frame in FRAMES}
    for done, (name, seed, findings) in enumerate(experiments):
        observe("Experiments", done, len(experiments))
        for frame, part in findings:
            parts[frame].append(part.with_columns(data=pl.lit(name), seed=seed))
    frames = {frame: pl.concat(found or [pl.DataFrame()], how="diagonal_relaxed") for frame, found in parts.items()}
    return Results(About(effort=effort, forms=FORMS, notes=tuple(notes)), **frames)
