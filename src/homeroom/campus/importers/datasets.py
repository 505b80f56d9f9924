"""From the files of a public data set to a training campus and a test campus."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from homeroom.campus.export import defused
from homeroom.campus.importers.cic_dns import CIC_DNS
from homeroom.campus.importers.dealing import ORDER, ROOM, SERIES, TEST, deal
from homeroom.campus.importers.lumos import LUMOS
from homeroom.campus.importers.mobile import MOBILE
from homeroom.campus.importers.source import Dataset, Imported, gather
from homeroom.campus.importers.sutd import SUTD
from homeroom.campus.names import listing
from homeroom.campus.settings import FILE_NAME
from homeroom.errors import HomeroomError
from homeroom.storage import new_folder

DATASETS = {"lumos5g": LUMOS, "mobile": MOBILE, "cic-bell-dns": CIC_DNS, "sutd-5g": SUTD}


def import_dataset(name: str, files: Sequence[Path], out: Path, *, rooms: int = 3, seed: int = 0) -> Imported:
    """Write `out`/train and `out`/test from the files, or folders of files, of one of DATASETS."""
    if name not in DATASETS:
        raise HomeroomError(f"There is no data set called {name!r}. Choose one of {listing(DATASETS)}.")
    if not 1 <= rooms <= 10_000 or seed < 0:
        raise HomeroomError(
            f"Cannot deal into {rooms} rooms with seed {seed}. Choose 1 to 10,000 rooms, and 0 or more."
        )
    dataset, rng, out = DATASETS[name], np.random.default_rng(seed), Path(out)
    paths, notes = gather(files, dataset.pattern, dataset.expected)
    names = tuple(f"room-{number:0{max(2, len(str(rooms)))}}" for number in range(1, rooms + 1))
    counts = {"train": 0, "test": 0}
    with new_folder(out) as draft:
        tasks = read_tasks(dataset, paths, notes)
        for task, rows in tasks.items():
            if dataset.labelled_series and rows["label"].n_unique() < 2:
                raise HomeroomError(f"{listing(map(str, files))} hold only one class. Give the files of both.")
            classes = rows.partition_by("label", maintain_order=True) if dataset.labelled_series else [rows]
            dealt = pl.concat(deal(part, rooms, rng, hold_out_series=dataset.hold_out_series) for part in classes)
            if dealt.n_unique([ROOM, TEST]) < 2 * rooms:
                raise HomeroomError(
                    f"{listing(map(str, files))} have too few rows to train and test {rooms} rooms on {task!r}. "
                    "Give more of the set, or ask for fewer rooms."
                )
            for (room,), own in dealt.partition_by(ROOM, as_dict=True).items():
                for part, table in finish_room(dataset, own, rng).items():
                    (draft / part / names[room]).mkdir(parents=True, exist_ok=True)
                    target = draft / part / names[room] / f"{task}.csv"
                    defused(table).write_csv(target, datetime_format="%Y-%m-%d %H:%M:%S%.f")
                    counts[part] += len(table)
        sections = "".join(f"\n[tasks.{task}]\n{dataset.settings[task]}\n" for task in tasks)
        settings = f"# Data: {dataset.credit}.\n# Labels: {dataset.labels}.\n{sections}"
        (draft / "train" / FILE_NAME).write_text(settings, encoding="utf-8")
    notes = [f"data: {dataset.credit}", dataset.labels, *notes]
    return Imported(out / "train", out / "test", names, tuple(tasks), counts["train"], counts["test"], tuple(notes))


def read_tasks(dataset: Dataset, paths: list[Path], notes: list[str]) -> dict[str, pl.DataFrame]:
    """Each task's rows, in order of series and time. A repeated row is kept once, or it could land on both sides."""
    parts: dict[str, list[pl.DataFrame]] = {}
    for path in sorted(paths):
        task, rows = dataset.read(path)
        rows = (rows if ORDER in rows.columns else rows.with_row_index(ORDER)).drop_nulls([SERIES, ORDER])
        if len(rows):
            parts.setdefault(task, []).append(rows)
        else:
            notes.append(f"skipped {path}, which has no readings")
    if not parts:
        raise HomeroomError(f"{listing(map(str, paths))} have no readings. Give the files that do.")
    tasks = {}
    for task, frames in sorted(parts.items()):
        tasks[task] = pl.concat(frames).unique([SERIES, ORDER], keep="first").sort(SERIES, ORDER)
        if repeats := sum(map(len, frames)) - len(tasks[task]):
            notes.append(f"dropped {repeats:,} repeated rows of {task!r}")
    return tasks


def finish_room(dataset: Dataset, rows: pl.DataFrame, rng: np.random.Generator) -> dict[str, pl.DataFrame]:
    """One room's training and test tables."""
    labelled = dataset.make_labels(rows, rng) if dataset.make_labels else rows
    tables = {"train": rows.filter(~pl.col(TEST)), "test": labelled.filter(TEST)}
    if dataset.labelled_series:  # or a row's place in the file would give its class away
        tables = {part: table[rng.permutation(len(table))] for part, table in tables.items()}
    return {part: table.drop(SERIES, ORDER, ROOM, TEST) for part, table in tables.items()}
