"""Membership inference: from the shared model, tell who was trained on."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.stats import rankdata

from homeroom import experts
from homeroom.campus.table import Table
from homeroom.experiments.audit.canaries import odd_rows, pooled
from homeroom.federation.in_memory import Tables
from homeroom.federation.public import SharedModel
from homeroom.scoring.judges import Room

_MOST_UNITS, _MOST_CANARIES = 1000, 200  # for each task
_MOST_ROWS = 20_000  # that are judged for each task
_FEWEST = 5  # members, and as many others
_RESAMPLES = 400


@dataclass(frozen=True)
class Suspects:
    """Rows that were trained on or not, as a coin fell for each unit."""

    task: str
    target: str  # rows, persons or canaries
    rows: Table
    units: np.ndarray  # (rows,) indices into `members`
    members: np.ndarray  # (units,)


@dataclass(frozen=True)
class Split:
    suspects: list[Suspects]
    trained: Tables  # with the members
    reference: Tables  # with no suspect: the attacker's own data


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Attack:
    auc: Estimate
    found: Estimate  # the true-positive rate at 1% false positives


def split(tables: Tables, rng: np.random.Generator) -> Split:
    """Make suspects of up to 40% of each task's units, and add canaries. A person is in all tasks, or in none."""
    every = {name: pooled(tables, name) for name in sorted({name for own in tables.values() for name in own})}
    ids = (table.frame[table.identity] for table in every.values() if table.task.unit == "person")
    people = np.array(sorted({person for column in ids for person in column.drop_nulls().unique()}))
    chosen = rng.permutation(people)[: min(int(0.4 * len(people)), _MOST_UNITS)]
    index, is_member = {person: place for place, person in enumerate(chosen.tolist())}, _coins(len(chosen), rng)
    suspects, trained, reference = (
        [],
        {room: dict[str, Table]() for room in tables},
        {room: dict[str, Table]() for room in tables},
    )
    for name, table in every.items():
        if personal := table.task.unit == "person":
            units = (
                table.frame[table.identity]
                .replace_strict(index, default=-1, return_dtype=pl.Int64)
                .fill_null(-1)
                .to_numpy()
            )
            members = is_member
        else:
            members = _coins(min(int(0.4 * len(table)), _MOST_UNITS), rng)
            units = rng.permutation(np.r_[np.arange(len(members)), np.full(len(table) - len(members), -1)])
        rows = rng.permutation(np.flatnonzero(units >= 0))[:_MOST_ROWS]
        # One row of each person, so that the rows are independent.
        single = rows[np.unique(units[rows], return_index=True)[1]]
        planted = _coins(int(np.clip(len(table) // 4, 2 * _FEWEST, _MOST_CANARIES)), rng)
        canaries = odd_rows(table, len(planted), rng)
        suspects.append(Suspects(name, "rows", table.take(single), units[single], members))
        suspects += [Suspects(name, "persons", table.take(rows), units[rows], members)] * personal
        suspects.append(Suspects(name, "canaries", canaries, np.arange(len(planted)), planted))
        rooms = [room for room, own in tables.items() if name in own]
        homes = np.repeat(np.arange(len(rooms)), [len(tables[room][name]) for room in rooms])
        for place, room in enumerate(rooms):
            own = canaries.take(np.flatnonzero(planted)[place :: len(rooms)])
            trained[room][name] = table.take(
                np.flatnonzero((homes == place) & np.r_[members, True][units])
            ).followed_by(own)
            reference[room][name] = table.take(np.flatnonzero((homes == place) & (units < 0)))
    return Split(suspects, trained, reference)


def _coins(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(np.arange(count) % 2 == 0)


def attack(
    suspects: Suspects, model: SharedModel, reference: SharedModel, known: Room, rng: np.random.Generator
) -> Attack | None:
    """Suspect those whom the model fits better than a reference model does. None where suspects are too few."""
    present, units = np.unique(suspects.units, return_inverse=True)
    members = suspects.members[present]
    if min(members.sum(), (~members).sum()) < _FEWEST:
        return None
    ours, theirs = _losses(model, suspects.rows, known), _losses(reference, suspects.rows, known)
    if not (names := sorted(ours.keys() & theirs.keys())):
        return None
    gains = sum(_unexplained(rankdata(ours[name]), rankdata(theirs[name])) for name in names)
    scores = np.bincount(units, gains) / np.bincount(units)
    return measure(scores[members], scores[~members], rng)


def _unexplained(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """How much lower each of our losses is than the reference's would suggest."""
    ours, theirs = ours - ours.mean(), theirs - theirs.mean()
    gains = theirs * (ours @ theirs) / max(theirs @ theirs, 1e-9) - ours
    return gains / max(gains.std(), 1e-9)


def _losses(model: SharedModel, table: Table, known: Room) -> dict[str, np.ndarray]:
    """By expert. One that cannot give its loss directly is adapted to the attacker's own rows, and judges these."""
    found, encoder = {}, model.encoder
    for name, state in model.states.items():
        if (expert := experts.find(name)).losses:
            found[name] = expert.losses(encoder, state, encoder.features(table))
        elif expert.adapt and (judge := expert.adapt(encoder, state, known)):
            found |= {f"{name} {view}": _errors(said, table) for view, said in judge.judge(table).items()}
    return found


def _errors(said: np.ndarray, table: Table) -> np.ndarray:
    labels = np.nan_to_num(table.labels)
    if table.task.kind == "anomaly":
        return np.where(labels == 1, -said, said)
    return -said[np.arange(len(said)), labels.astype(int)] if table.task.classes else np.abs(said[:, 0] - labels)


def measure(members: np.ndarray, others: np.ndarray, rng: np.random.Generator) -> Attack:
    """With 95% intervals from resampling both."""

    def figures(members: np.ndarray, others: np.ndarray) -> tuple[float, float]:
        ranks = rankdata(np.r_[members, others])[: len(members)]
        auc = (ranks.mean() - (len(members) + 1) / 2) / len(others)
        return auc, np.mean(members > np.quantile(others, 0.99, method="inverted_cdf"))

    again = [figures(rng.choice(members, len(members)), rng.choice(others, len(others))) for _ in range(_RESAMPLES)]
    table = np.vstack([figures(members, others), np.quantile(again, [0.025, 0.975], axis=0)])
    return Attack(*(Estimate(*column) for column in table.T.tolist()))
