"""`reproduce`: run every experiment in scratch folders, keep the measurements, and draw the page."""

import itertools
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from homeroom.api.stages import Observer, unobserved
from homeroom.campus.importers import import_dataset
from homeroom.errors import HomeroomError
from homeroom.experiments.paper import page
from homeroom.experiments.paper.claims import Claim
from homeroom.experiments.paper.comparison import Findings, compare
from homeroom.experiments.paper.forms import FORMS
from homeroom.experiments.paper.results import FRAMES, FULL, SIMULATED, About, Effort, Results
from homeroom.experiments.paper.sizes import grow
from homeroom.experiments.paper.trial import read, under
from homeroom.simulation import simulate
from homeroom.storage import new_folder

Experiment = tuple[str, int, Findings]  # the data, the seed, and the work, which begins when it is read


def reproduce(
    out: Path, data: Mapping[str, Sequence[Path]] | None = None, effort: Effort = FULL, observe: Observer = unobserved
) -> list[Claim]:
    """Write `out`/index.html with its figures and tables.

    `data` gives, by name, the original files of real sets, or one folder that is a campus with `train` and `test`.
    """
    with tempfile.TemporaryDirectory() as scratch:
        with new_folder(out) as draft:
            comparisons, notes = _comparisons(Path(scratch), data or {}, effort)
            about = About(effort=effort, forms=FORMS, notes=notes)
            results = Results(about, **_measure("Comparing methods", comparisons, observe))
            results.save(draft)  # so that it can be drawn even if the larger campuses fail
        growths = [
            (SIMULATED, seed, grow(Path(scratch, f"grown-{seed}-{days}"), effort, days, seed))
            for seed, days in itertools.product(range(effort.size_seeds), effort.histories)
        ]
        replace(results, sizes=_measure("Larger campuses", growths, observe)["sizes"]).save(out)
    return page.draw(out)


def _comparisons(
    scratch: Path, data: Mapping[str, Sequence[Path]], effort: Effort
) -> tuple[list[Experiment], tuple[str, ...]]:
    """Read all files before any training. Also give the notes on the real sets."""
    if SIMULATED in data:
        raise HomeroomError(f"{SIMULATED!r} names the made-up campus. Give --data another name.")
    experiments: list[Experiment] = []
    notes: dict[str, None] = {}
    for seed, name in itertools.product(range(effort.seeds), (SIMULATED, *data)):
        folder = scratch / str(len(experiments))
        if name in data and all((data[name][0] / part).is_dir() for part in ("train", "test")):
            folder = data[name][0]
        elif name in data:
            notes |= {f"{name}: {note}": None for note in import_dataset(name, data[name], folder, seed=seed).notes}
        else:
            simulate(folder, days=effort.days, pupils=effort.pupils, test_days=effort.test_days, seed=seed)
        campus = under(read(folder / "train"), seed=seed)
        experiments.append((name, seed, compare(campus, folder / "test", effort, simulated=name == SIMULATED)))
    return experiments, tuple(notes)


def _measure(stage: str, experiments: list[Experiment], observe: Observer) -> dict[str, pl.DataFrame]:
    parts: dict[str, list[pl.DataFrame]] = {frame: [] for frame in FRAMES}
    for done, (name, seed, findings) in enumerate(experiments):
        observe(stage, done, len(experiments))
        for frame, part in findings:
            parts[frame].append(part.with_columns(data=pl.lit(name), seed=seed))
        observe(stage, done + 1, len(experiments))
    return {frame: pl.concat(found or [pl.DataFrame()], how="diagonal_relaxed") for frame, found in parts.items()}
