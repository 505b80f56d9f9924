"""A private round of the default method, with the pupil as the unit, beside Opacus and FedJAX doing the same.

    pip install torch==2.13.0 opacus==1.6.0 fedjax==0.0.17
    python benchmarks/rounds.py [ROOMS ...]

A room has 25 pupils with 32 labelled rows each. A round takes each pupil's mean gradient of the linear network, clips
it, sums, adds noise and steps. Ours is a step of the driver that `train` runs. The peers get its whitened inputs as
arrays, and only the label's outputs; the run fails unless their clipped sum is ours. Each peer's time is that of its
fastest mode. Ours draws cryptographic noise, and theirs ordinary noise. Nobody writes a ledger.
"""

import os
import statistics
import sys
import timeit
from functools import partial

import numpy as np
import polars as pl
from speed import readings

import homeroom
from homeroom.cores import one_blas_thread
from homeroom.experts.network.weights import batch_and_groups
from homeroom.federation.driver import Training, drive
from homeroom.federation.rows import gather_batches
from homeroom.federation.transport import SideBySide, contribution, known
from homeroom.privacy.gate import Gate

PUPILS, ROWS, COLUMNS = 25, 32, 13
GAIN = 2.5  # of the linear network


def ours(rooms):
    """A round, its clipped sum, and what the peers need for the same."""
    campus = {}
    for room in range(rooms):
        rows = readings(PUPILS * ROWS, 1 + room, COLUMNS)
        label = rows.to_numpy()[:, 0] + np.random.default_rng(room).normal(size=len(rows)) > 0
        pupils = pl.Series([f"S{room}-{row % PUPILS}" for row in range(len(rows))])
        campus[f"room-{room}"] = {"t": rows.with_columns(label=1 * label, pupil=pupils)}
    task = {"kind": "classification", "label": "label", "classes": [0, 1], "person": "pupil"}
    job = homeroom.preview(campus, "unused", settings={"tasks": {"t": task}})
    recipe, batches = job.recipe, gather_batches(job.tables, job.owners)
    steps = drive(recipe, job.campus.schema.tasks.values(), job.plan, SideBySide(recipe, batches, Gate(job.plan)))
    progress = next(step for step in steps if step.iterate and step.iterate.rounds == 2)

    def play():
        training = Training(recipe, job.plan, SideBySide(recipe, batches, Gate(job.plan)))
        with one_blas_thread():
            return recipe.turns["gradient"].release.step(progress, training)

    public, rows = progress.public, [own["t"] for own in batches.values()]
    total = Gate(job.plan).clipped(contribution(recipe, "gradient", public, own) for own in batches.values())
    state, bound = known(recipe, "gradient", public)["t"], public.bounds["gradient"]
    x, y, _, weights = map(np.concatenate, zip(*(batch_and_groups(state, own)[0] for own in rows), strict=True))
    arrays = [one.reshape(-1, ROWS, *one.shape[1:]) for one in (x, y[:, :2] * weights[:, None])]
    return play, total["t/skip"][:, :2] * bound, (state.state.parameters["skip"][:, :2].copy(), *arrays, bound)


# A peer gives a function for each of its modes, which plays a round and returns the noisy sum.


def opacus(start, x, y, bound, noise):
    import opacus
    import torch

    x, y = torch.from_numpy(x), torch.from_numpy(y)

    class Loss:
        reduction = "sum"  # ghost clipping sets it to "none" while it needs each pupil's loss

        def __call__(self, outputs, labels):
            losses = -(torch.log_softmax(GAIN * outputs, dim=2) * labels).sum(dim=(1, 2)) / ROWS
            return losses if self.reduction == "none" else losses.sum()

    def private(mode):
        model, loss = torch.nn.Linear(*start.shape, bias=False), Loss()
        model.weight.data = torch.from_numpy(start.T.copy())
        model, optimiser, *rest = opacus.PrivacyEngine().make_private(
            module=model,
            optimizer=torch.optim.SGD(model.parameters(), 1e-9),
            criterion=loss,
            data_loader=torch.utils.data.DataLoader(x, len(x)),
            noise_multiplier=noise,
            max_grad_norm=bound,
            poisson_sampling=False,
            loss_reduction="sum",
            grad_sample_mode=mode,
        )

        def play(threads):
            torch.set_num_threads(threads)
            optimiser.zero_grad()
            (rest[0] if mode == "ghost" else loss)(model(x), y).backward()
            optimiser.step()
            return next(model.parameters()).grad.numpy().T

        return play

    plays = {mode: private(mode) for mode in ("hooks", "ghost", "functorch")}
    return {f"{mode}, {n} threads": partial(play, n) for mode, play in plays.items() for n in (1, os.cpu_count())}


def fedjax(start, x, y, bound, noise):
    """With its jit backend. A client is a pupil, or a room that clips its pupils side by side."""
    import jax

    jax.tree_map = jax.tree.map  # FedJAX still calls it by this name
    import fedjax

    def clipped(weights, x, y):
        slope = jax.grad(lambda w: -(jax.nn.log_softmax(GAIN * x @ w) * y).sum() / ROWS)(weights)
        return fedjax.tree_util.tree_clip_by_global_norm(slope, bound)

    def step(state, batch):
        return state[0], state[1] + jax.vmap(clipped, (None, 0, 0))(state[0], *batch).sum(axis=0)

    each = fedjax.for_each_client(lambda weights, _: (weights, 0 * weights), step, lambda _, state: state[1])
    weights, key = jax.device_put(start), jax.random.PRNGKey(0)

    def play(clients):
        total = fedjax.tree_util.tree_sum(own for _, own in each(weights, clients))
        total += noise * bound * jax.random.normal(key, total.shape)
        (weights - 1e-9 * total).block_until_ready()
        return np.asarray(total)

    def clients(size):
        return [(i, [jax.device_put((x[i : i + size], y[i : i + size]))], None) for i in range(0, len(x), size)]

    return {"pupils as clients": partial(play, clients(1)), "rooms as clients": partial(play, clients(PUPILS))}


def seconds(play):
    play()
    return statistics.median(timeit.repeat(play, number=1, repeat=15))


if __name__ == "__main__":
    for rooms in map(int, sys.argv[1:] or (40, 120)):
        play, total, given = ours(rooms)
        for peer in (opacus, fedjax):
            for mode, quiet in peer(*given, noise=0).items():
                assert np.linalg.norm(quiet() - total) < 0.02 * np.linalg.norm(total), f"{peer.__name__}, {mode}"
            times = {mode: seconds(one) for mode, one in peer(*given, noise=1).items()}
            own, each = seconds(play), "; ".join(f"{mode} {1e3 * one:.0f}" for mode, one in times.items())
            print(f"{rooms} rooms: ours {1e3 * own:.1f} ms, {min(times.values()) / own:.2f} times as fast as", end=" ")
            print(f"{peer.__name__} at its fastest ({each})")
