"""The paper's claims, judged by what was measured.

A bound is reproduced when the mean over seeds meets it. A comparison is reproduced when the 95% interval of the
difference, paired by seed, lies wholly on the paper's side of zero, and not reproduced when it lies wholly on the
other. An interval that spans zero leaves it undecided.
"""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, get_args

import polars as pl

from homeroom.experiments.paper import tables
from homeroom.experiments.paper.figures import METHODS
from homeroom.experiments.paper.intervals import Estimate, estimate, over_seeds
from homeroom.experiments.paper.results import PRODUCT, SIMULATED, Results

Verdict = Literal["reproduced", "not reproduced", "undecided", "substituted", "omitted"]

_BOUNDS = {"recall": 0.95, "precision": 0.76, "f1": 0.84}
_TABLET_GAIN = 0.024
_ALIKE = 1.1  # the slowest room's time over the fastest's; the paper's is 19 / 18
_DISTINCT = 0.9
_RIVALS = ("tmc", "ditto", "fedavg")
_REAL = ("mobile", "lumos5g", "cic-bell-dns")


class Claim(NamedTuple):
    paper: str
    verdict: Verdict
    ours: str


def judge(results: Results) -> list[Claim]:
    parts = (_detection, _fairness, _weights, _latents, _times, _convergence, _rivals, _materials)
    return [claim for part in parts for claim in part(results)]


def tally(claims: list[Claim]) -> dict[Verdict, int]:
    return {verdict: sum(claim.verdict == verdict for claim in claims) for verdict in get_args(Verdict)}


def _measured(paper: str, holds: bool | None, ours: str) -> Claim:
    return Claim(paper, "undecided" if holds is None else "reproduced" if holds else "not reproduced", ours)


def _listed(estimates: dict[str, Estimate], spec: str = "+.3f") -> str:
    return ", ".join(f"{METHODS.get(name, name)} {value:{spec}}" for name, value in estimates.items())


def _by(frame: pl.DataFrame, column: str, value: pl.Expr) -> dict[str, Estimate]:
    return {name: estimate(part, value) for (name,), part in frame.partition_by(column, as_dict=True).items()}


def _all(findings: Iterable[bool | None]) -> bool | None:
    """None is undecided. One part that fails decides the whole."""
    found = list(findings)
    return False if False in found else None if None in found else True


def _all_positive(estimates: dict[str, Estimate]) -> bool | None:
    return _all(value.positive for value in estimates.values())


def _detection(results: Results) -> Iterator[Claim]:
    for (budget,), table in (
        tables.detection(results).filter(data=SIMULATED).partition_by("budget", as_dict=True).items()
    ):
        lowest = {name: table.sort(name).row(0, named=True) for name in _BOUNDS}
        yield _measured(
            f"Recall > 0.95, precision > 0.76 and F1 > 0.84 on every device (at a false-alert budget of {budget:.1%})",
            all(lowest[name][name] > bound for name, bound in _BOUNDS.items()),
            "The lowest: "
            + ", ".join(f"{name.replace('f1', 'F1')} {row[name]:.3f} ({row['task']})" for name, row in lowest.items()),
        )


def _fairness(results: Results) -> Iterator[Claim]:
    gain = pl.col("p-admm") - pl.col("admm")
    gains = _by(tables.simulated(results, "precision"), "task", 100 * gain)
    tablet = gains.pop("tablet")
    yield _measured(
        "The fairness model raises precision on tablets by 2.4 points",
        False if tablet.mean + tablet.margin < 100 * _TABLET_GAIN else tablet.positive,
        f"{tablet:+.1f} points",
    )
    yield _measured("It raises precision on every other device", _all_positive(gains), _listed(gains, "+.1f"))
    rooms = tables.simulated(results, "f1").group_by("seed", "room").agg(pl.col("p-admm", "admm").mean())
    worst = estimate(rooms.group_by("seed").min(), gain)
    yield _measured(
        "The weights p make training fair to each room", worst.positive, f"The worst room's gain in F1: {worst:+.3f}"
    )


def _weights(results: Results) -> Iterator[Claim]:
    f1, p = (pl.col(name).sort_by("round") for name in ("f1", "p"))
    cells = ["seed", "room", "task"]
    rises = _by(results.curves.group_by(cells).agg(f1.last() - f1.first()).sort("room"), "room", pl.col("f1"))
    yield _measured("F1 rises over the rounds in every room", _all_positive(rises), _listed(rises, "+.2f"))
    moved = results.weights.group_by(cells).agg(p.last() / p.first() - 1, pl.col("loss").sort_by("round").last())
    behind = estimate(moved.filter(pl.col("loss") == pl.col("loss").max().over("seed", "task")), 100 * pl.col("p"))
    yield Claim(
        "p falls for the room that training favours",
        "substituted",
        f"Our p is a weight, so favour raises it: by {behind:+.1f}% for each task's room with the highest loss",
    )


def _latents(results: Results) -> Iterator[Claim]:
    trained, untrained = (estimate(results.separation, pl.col(name)) for name in ("trained", "untrained"))
    yield _measured(
        "Each room's latent space tells the tasks apart",
        min(over_seeds(results.separation, ["room"], "trained")["trained"]) > _DISTINCT,
        f"Five neighbours name a row's task with accuracy {trained:.3f}, and before any training {untrained:.3f}",
    )


def _times(results: Results) -> Iterator[Claim]:
    seconds = pl.col("seconds")
    own = results.times.filter(data=SIMULATED)
    ratio = estimate(own.group_by("seed").agg(seconds.max() / seconds.min()), seconds)
    yield _measured(
        "Rooms take about as long as each other (we allow 10%)",
        ratio.mean <= _ALIKE,
        f"The slowest takes {ratio:.2f} times as long as the fastest",
    )
    yield Claim(
        "Training takes about 18 minutes a room",
        "substituted",
        f"{estimate(own, seconds):.1f} processor seconds, with our own network, data and machine",
    )
    paper, sets = "Training time differs between data sets", _by(results.times, "data", seconds)
    if len(sets) == 1:
        yield Claim(paper, "omitted", "No real data set was given")
    else:
        fastest, slowest = min(sets.values()), max(sets.values())
        apart = slowest.mean - slowest.margin > fastest.mean + fastest.margin or None  # overlap shows no likeness
        yield _measured(
            paper, apart, f"The slowest set takes {slowest.mean / fastest.mean:.1f} times as long as the fastest"
        )


def _convergence(results: Results) -> Iterator[Claim]:
    """On the form with several local steps. With one, ADMM is only momentum."""
    loss = pl.col("loss").sort_by("round")
    curves = results.losses.filter(form="several").group_by("seed", "method", maintain_order=True)
    found = curves.agg(rises=loss.diff().clip(0).sum(), last=loss.last(), mean=loss.mean())
    rises, last, mean = (found.pivot("method", index="seed", values=name) for name in ("rises", "last", "mean"))
    yield _measured(
        "Without ADMM the loss oscillates most",
        _all(estimate(rises, pl.col("fedavg") - pl.col(other)).positive for other in ("admm", "p-admm")),
        "The sum of the loss's rises: " + _listed(_by(found, "method", pl.col("rises")), ".3f"),
    )
    yield _measured(
        "ADMM converges better than no-ADMM",
        estimate(last, pl.col("fedavg") - pl.col("admm")).positive,
        "The last loss: " + _listed(_by(found, "method", pl.col("last")), ".3f"),
    )
    lead = estimate(mean, pl.col("admm") - pl.col("p-admm"))
    yield _measured("p-ADMM converges faster than ADMM", lead.positive, f"ADMM's mean loss less p-ADMM's: {lead:+.4f}")


def _rivals(results: Results) -> Iterator[Claim]:
    f1 = tables.simulated(results, "f1")
    *usual, skewed = f1["room"].unique().sort()

    def leads(cells: pl.DataFrame, method: str, others: tuple[str, ...]) -> dict[str, Estimate]:
        return {other: estimate(cells, pl.col(method) - pl.col(other)) for other in others}

    first = f1.filter(pl.col("room").is_in(usual))
    yield _measured(
        "The method has a higher F1 than TMC, Ditto and FedAvg in rooms 1 and 2",
        _all(_all_positive(leads(first.filter(room=room), "p-admm", _RIVALS)) for room in usual),
        "Its lead over " + _listed(leads(first, "p-admm", (*_RIVALS, "fedavgm"))),
    )
    devices = f1.filter(room=skewed).partition_by("task")
    found = [_all_positive(leads(device, "p-admm", _RIVALS)) for device in devices]
    won, lost = found.count(True), found.count(False)
    yield _measured(
        "It leads on most devices of room 3",
        True if 2 * won > len(found) else False if 2 * lost >= len(found) else None,
        f"It leads all three on {won} of {len(found)}, and trails one on {lost}",
    )
    bands = leads(f1.filter(room=skewed, task="band"), "ditto", ("p-admm",))
    yield _measured(
        "Ditto beats it on room 3's skewed bands", _all_positive(bands), "Ditto's lead over " + _listed(bands)
    )
    ditto = leads(f1, "ditto", ("tmc", "fedavg"))
    yield _measured("Ditto beats TMC and FedAvg", _all_positive(ditto), "Ditto's lead over " + _listed(ditto))


def _materials(results: Results) -> Iterator[Claim]:
    given = [name for name in _REAL if name in results.cells["data"]]
    yield Claim(
        "Experiments on the Mobile, Lumos5G and CIC-Bell-DNS sets",
        "substituted" if given else "omitted",
        f"The paper names no labels or splits, so ours are the importer's. Given here: {', '.join(given) or 'none'}",
    )
    yield from (
        Claim("A simulated campus fitted to open 5G data", "substituted", "Our simulator, built on 3GPP's figures"),
        Claim("ADMM on a graph of tasks", "substituted", "Our graph joins rooms, and one trunk joins the tasks"),
        Claim("A fairness loss F", "substituted", "The paper leaves F open. Ours is the worst group's excess loss"),
        Claim(
            "Better anomaly detection is better privacy protection",
            "substituted",
            "Detection bounds no leak. The default product gives differential privacy instead",
        ),
        _task_claim(results, "Posture estimation", "posture", "From sensors' features, since Homeroom reads no images"),
        Claim("Expression recognition", "omitted", "The EU AI Act bans inferring emotions in education"),
        _task_claim(results, "Sleep quality from wristbands", "sleep", "Asleep or awake, in place of quality"),
    )


def _task_claim(results: Results, paper: str, task: str, how: str) -> Claim:
    """The paper names these uses, and gives no data or result for them."""
    cells = results.cells.filter(pl.col("task") == task).drop_nulls("f1")
    if cells.is_empty():
        return Claim(paper, "omitted", f"No campus with a task called {task} was given")
    f1 = _by(cells.filter(pl.col("method").is_in(["p-admm", "fedavg", PRODUCT])), "method", pl.col("f1"))
    return Claim(paper, "substituted", f"{how}. F1: {_listed(f1, '.3f')}")
