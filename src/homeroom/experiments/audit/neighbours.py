"""Two campuses that differ in one unit, trained in step, and a lower bound on ε from telling them apart.

The attacker is the one that the guarantee is stated against: it knows every other row, and sees every release.
"""

import dataclasses
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from scipy import stats

from homeroom.experiments.audit.tap import Passage, Tap, shapes
from homeroom.federation.in_memory import InMemory, Tables
from homeroom.federation.progress import Progress
from homeroom.privacy.clipping import Source
from homeroom.privacy.gate import Contribution, Gate
from homeroom.privacy.plan import Plan

GAMES = 10_000  # with the unit, and as many without
CONFIDENCE = 0.95
_RATES = (0.3, 0.1, 0.03, 0.01, 0.003, 0.001, 0.0)  # the false-positive rates that the attacker tries
_NO_ROWS = Source(lambda rows: {"games": np.empty((0, 2, GAMES))}, np.empty(0))


@dataclass(frozen=True)
class Record:
    passages: list[Passage]
    states: list[str]  # a digest of all that the coordinator holds, after each step
    last: Progress


@dataclass(frozen=True)
class Shift:
    """How far the unit moved one release, before noise."""

    release: str
    apart: bool
    lengths: dict[str, float]  # for each array

    @property
    def length(self) -> float:
        return float(np.linalg.norm(list(self.lengths.values())))


@dataclass(frozen=True)
class Comparison:
    shifts: list[Shift]
    side_door: str | None  # the release at which the campuses parted although all that was sent was the same


def record(trial: InMemory, tables: Tables) -> Record:
    tap, states = Tap(trial.gate(tables).plan, trial.generator), []
    for progress in trial.steps(tables, tap):
        states.append(_digest(progress))
    return Record(tap.passages, states, progress)


def compare(trial: InMemory, first: Record, neighbour: Tables) -> Comparison:
    """Train the `neighbour`, but send the coordinator what the `first` campus sent."""
    tap, side_door = Tap(trial.gate(neighbour).plan, trial.generator, first.passages), None
    for state, progress in zip_longest(first.states, trial.steps(neighbour, tap)):
        if progress is None or state != _digest(progress):
            side_door = tap.passages[-1].release if tap.passages else "counts"
            break
    shifts: list[Shift] = []
    for one, other in zip(first.passages, tap.passages, strict=False):
        if shapes(one.clean) != shapes(other.clean):
            return Comparison(shifts, one.release)
        squares = defaultdict[str, float](float)
        for sums, others in zip(one.clean, other.clean, strict=True):
            for name, value in sums.items():
                squares[name] += np.sum((value.astype(float) - others[name]) ** 2)
        if not np.isfinite(sum(squares.values())):
            return Comparison(shifts, one.release)
        shifts.append(Shift(one.release, one.apart, {name: square**0.5 for name, square in squares.items() if square}))
    return Comparison(shifts, side_door)


def _digest(progress: Progress) -> str:
    return hashlib.sha256(b"".join(_leaves(progress))).hexdigest()


def _leaves(node: object) -> Iterator[bytes]:
    if dataclasses.is_dataclass(node):
        node = [getattr(node, field.name) for field in dataclasses.fields(node)]
    if isinstance(node, dict | list | tuple):
        for child in node.items() if isinstance(node, dict) else node:
            yield from _leaves(child)
    else:
        yield node.tobytes() if isinstance(node, np.ndarray) else repr(node).encode()


def evidence(comparison: Comparison, gate: Gate) -> dict[str, np.ndarray]:
    """For each kind of release, (2, GAMES): what the attacker makes of it without the unit, and with it.

    Only the noise along the unit's own shift matters to the attacker. So each number of noise from the `gate` is
    that one direction of an array in one game, and a game costs almost nothing.
    """
    plan, found = gate.plan, dict[str, np.ndarray]()
    for shift in comparison.shifts:
        nothing = Contribution(dict.fromkeys(shift.lengths, _NO_ROWS))
        noise = (
            gate.apart(shift.release, [nothing])[0]
            if shift.apart
            else gate.summed(shift.release, honest_rooms(plan), nothing)
        )
        weight = plan.releases[shift.release].cost or 1.0  # as in the likelihood ratio
        seen = (length * (noise[f"{name}/games"] + [[0], [length]]) for name, length in shift.lengths.items())
        said = weight * sum(seen, np.zeros((2, GAMES)))
        found[shift.release] = found.get(shift.release, 0) + said
    if comparison.side_door:
        found[comparison.side_door] = np.repeat([[0.0], [1e30]], GAMES, axis=1)
    return found


def honest_rooms(plan: Plan) -> int:
    """Those whose noise the attacker cannot take out again."""
    return plan.rooms - plan.privacy.colluding if plan.privacy and plan.shared_noise else 1


def lower_bound(said: np.ndarray, delta: float, attempts: int = 1) -> float:
    """The ε that (2, GAMES) evidence proves, with Clopper-Pearson limits that hold over so many `attempts` together.

    Half of the games without the unit set the thresholds, and the other half count false positives.
    """
    setting, absent, present = *np.array_split(said[0], 2), said[1]
    thresholds = np.quantile(setting, 1 - np.array(_RATES))[:, None]
    false, true = (absent > thresholds).sum(axis=1), (present > thresholds).sum(axis=1)
    doubt = (1 - CONFIDENCE) / (2 * len(_RATES) * attempts)
    most_false = np.nan_to_num(stats.beta.isf(doubt, false + 1, len(absent) - false), nan=1)
    least_true = np.nan_to_num(stats.beta.ppf(doubt, true, len(present) - true + 1))
    return float(np.log(np.maximum((least_true - delta) / most_false, 1)).max())
