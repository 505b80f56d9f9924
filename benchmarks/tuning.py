"""Tune every method with the same effort, and check the defaults on graphs. Only validation campuses are used.

python benchmarks/tuning.py methods             six trials a method; the winners are in experiments/paper/forms.py
python benchmarks/tuning.py graphs [CAMPUS]     each graph's defaults beside a larger and a smaller step and penalty
"""

import argparse
import itertools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from homeroom.campus.loading import Campus
from homeroom.errors import HomeroomError
from homeroom.experiments.paper.trial import Trial, read, under
from homeroom.experts.network.judge import NETWORK
from homeroom.experts.network.sharing import local_steps
from homeroom.federation.methods import admm_penalty
from homeroom.federation.rows import gather_campus
from homeroom.simulation import simulate

FIRST_SEED = 100  # `reproduce` reports on seeds 0 to 4
ONE, SEVERAL = {"rounds": 200}, {"rounds": 40, "local_steps": 5}  # 200 gradients in each room, either way


def grid(base: dict[str, Any], **values: tuple[float, ...]) -> list[dict[str, Any]]:
    return [base | dict(zip(values, chosen, strict=True)) for chosen in itertools.product(*values.values())]


ONE_STEP = grid(ONE, step_size=(0.02, 0.04, 0.08))
ADMM = ONE_STEP + [SEVERAL | {"step_size": step, "penalty": 0.02 / step} for step in (2, 4, 8)]
TRIALS = {
    "p-admm": ADMM,
    "admm": ADMM,
    "fedavg": ONE_STEP + grid(SEVERAL, step_size=(2, 4, 8)),
    "fedavgm": ONE_STEP + grid(SEVERAL, step_size=(2, 4, 8)),
    "ditto": grid(ONE, step_size=(0.02, 0.04), penalty=(0.0003, 0.003, 0.03)),
    "ditto filtered": grid(SEVERAL | {"filter_updates": True}, step_size=(2, 5), penalty=(0.00003, 0.0003, 0.003)),
    "tmc": grid(SEVERAL, step_size=(1, 3), penalty=(0.00003, 0.0003, 0.003)),
}


def methods(folder: Path, names: list[str], seed: int, days: int) -> None:
    """Rank by F1, the figure that `reproduce` reports, and break ties in its third place by AUPRC."""
    made = simulate(folder / "campus", days=days, pupils=20, seed=seed)
    campus = under(read(made.train), experts=["network"], seed=seed)
    for name in names:
        scores = {}
        for form in TRIALS[name]:
            trial = Trial(under(campus, method=name.split()[0], **form))
            auprc, f1 = trial.judged(trial.trained(), made.test)["auprc", "f1"].mean().row(0)
            scores[str(form)] = round(f1, 3), auprc
            print(f"{name:15} AUPRC {auprc:.3f}  F1 {f1:.3f}  {form}", flush=True)
        print(f"{name:15} best: {max(scores, key=scores.__getitem__)}\n")


def training_loss(trial: Trial) -> float:
    """Of the finished model, measured without noise, and relative to a constant predictor's."""
    try:
        models = trial.trained().models
    except HomeroomError:  # it diverged
        return float("inf")
    rows = gather_campus(trial.campus.public_tables, None)
    losses = [NETWORK.losses(one.encoder, one.states["network"], rows[task].features) for task, one in models.items()]
    return float(np.mean([own.mean() for own in losses])) if losses else float("nan")


def graphs(campus: Campus, topologies: list[str]) -> None:
    for private, topology in itertools.product((False, True), topologies):
        based = under(campus, experts=["network"], topology=topology)
        recipe = Trial(based, private).recipe
        steps = local_steps(recipe, len(campus.tables), list(campus.schema.tasks.values()))
        step, penalty = steps.size, admm_penalty(steps, recipe)
        changes = {
            "defaults": {},
            "step x2": {"step_size": step * 2},
            "step /2": {"step_size": step / 2},
            "penalty x3": {"penalty": penalty * 3},
            "penalty /3": {"penalty": penalty / 3},
        }
        losses = (f"{name} {training_loss(Trial(under(based, **one), private)):.3f}" for name, one in changes.items())
        print(f"{topology:5} {'private' if private else 'open':8}", "  ".join(losses), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["methods", "graphs"])
    parser.add_argument("campus", nargs="?", type=Path, help="for graphs: a training campus, else a simulated one")
    parser.add_argument("--only", nargs="+", help="these methods, or these topologies")
    parser.add_argument("--seed", type=int, default=FIRST_SEED)
    parser.add_argument("--days", type=int, default=10, help="of history; `reproduce` has ten")
    asked = parser.parse_args()
    if asked.seed < FIRST_SEED:
        parser.error(f"validation campuses have seeds from {FIRST_SEED}")
    with tempfile.TemporaryDirectory() as scratch:
        if asked.part == "methods":
            methods(Path(scratch), asked.only or list(TRIALS), asked.seed, asked.days)
        else:
            folder = asked.campus or simulate(Path(scratch, "campus"), rooms=8, days=asked.days, seed=asked.seed).train
            graphs(read(folder), asked.only or ["tree", "ring", "mesh"])
