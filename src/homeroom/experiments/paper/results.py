"""What a reproduction measured. It is stored, so that the page can be drawn again without training."""

import io
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import polars as pl

from homeroom.campus.settings import Section
from homeroom.errors import HomeroomError
from homeroom.storage import write_file

SIMULATED = "simulated"
PRODUCT = "product"  # all experts, with the default privacy
_RAW, _ABOUT = "raw", "about.json"


class Effort(Section):
    """How much a reproduction does."""

    seeds: int = 5
    days: int = 10
    pupils: int = 25
    test_days: int = 5
    rounds: float = 1.0  # the share of each form's rounds
    sizes: tuple[int, ...] = (10, 30, 100)  # of the campuses on which sharing is compared with `alone`
    histories: tuple[int, ...] = (2, 10)  # their days
    size_seeds: int = 1


FULL = Effort()
QUICK = Effort(seeds=2, days=2, pupils=20, test_days=3, rounds=0.5, sizes=(), size_seeds=0)


class About(Section):
    format: int = 1
    effort: Effort
    forms: dict[str, dict[str, dict[str, Any]]]  # the training settings, by form and method
    notes: tuple[str, ...] = ()  # on the real data sets


@dataclass(frozen=True)
class Results:
    """Every frame has the columns `data` and `seed`, and those named beside it."""

    about: About
    cells: pl.DataFrame  # method, room, task, budget, and the figures of `trial.figures`
    curves: pl.DataFrame  # the same for p-admm, with `round`
    weights: pl.DataFrame  # round, room, task, p, loss
    losses: pl.DataFrame  # form, method, round, loss
    latents: pl.DataFrame  # room, task, x, y
    separation: pl.DataFrame  # room, trained, untrained
    times: pl.DataFrame  # room, seconds
    sizes: pl.DataFrame  # days, rooms (1 for a room alone), room, task, and the figures

    def save(self, folder: Path) -> None:
        (folder / _RAW).mkdir(exist_ok=True)
        write_file(folder / _RAW / _ABOUT, self.about.model_dump_json(indent=1).encode())
        for name in FRAMES:
            getattr(self, name).write_parquet(content := io.BytesIO())
            write_file(folder / _RAW / f"{name}.parquet", content.getvalue())


FRAMES = [field.name for field in fields(Results)][1:]


def load(folder: Path) -> Results:
    raw = folder / _RAW
    try:
        frames = {name: pl.read_parquet(io.BytesIO((raw / f"{name}.parquet").read_bytes())) for name in FRAMES}
        return Results(About.model_validate_json((raw / _ABOUT).read_bytes()), **frames)
    except (OSError, ValueError, pl.exceptions.PolarsError) as error:
        raise HomeroomError(
            f"{raw} is missing or damaged. Name a folder that `homeroom reproduce` wrote, or leave out --redraw."
        ) from error
