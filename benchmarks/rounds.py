"""A round of federated averaging through our solver, engine and gate, beside FedJAX, PyTorch and Opacus.

    python -m venv PEERS && PEERS/bin/pip install -r benchmarks/rounds-requirements.txt
    python benchmarks/rounds.py PEERS/bin/python [ROOMS ...]

Each room has 1,024 rows and takes one epoch of SGD, in batches of 64, on a 32-64-16-64-32 ReLU autoencoder. All get the
same start and the same batches, already in memory, and the run fails unless they reach the same model (with the noise
off, for private passes). Each contender has a process of its own. Cold is its imports, its setup and its first round,
with nothing cached. Warm is the median of later rounds, in whichever of its modes is fastest.

Our plain pass still works out each row's norm, as the product does to guard against wild rows. Our private pass draws
cryptographic noise, and Opacus ordinary noise. Neither writes a ledger. Run it on a machine that is doing nothing else.
"""

import json
import os
import platform
import resource
import statistics
import subprocess
import sys
import time
import timeit
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np

WIDTHS, ROWS, BATCH, STEP = (32, 64, 16, 64, 32), 1024, 64, 0.05
BOUND = 2.5  # on a row's gradient; about a sixth of the rows exceed it


def forward(layers, rows, relu):
    """What goes into each layer, and then what comes out of the last."""
    seen = [rows]
    for layer in layers[:-1]:
        seen.append(relu(seen[-1] @ layer))
    return [*seen, seen[-1] @ layers[-1]]


def flat(layers):
    return np.concatenate([np.asarray(layer).ravel() for layer in layers])


# A contender takes the start and the (rooms, rows, columns) data, and gives a function that plays a round for each of
# its modes. `noise` is None without privacy, else 1 or 0 times the bound.


def homeroom(start, data, batch, noise):
    import jax
    from homeroom.federation.engine import Engine, Lesson, stored
    from homeroom.models.gradient import SCALE

    from homeroom.campus.settings import PrivacySettings
    from homeroom.federation.baselines import FedAvg
    from homeroom.federation.solver import Iterate, LocalSteps
    from homeroom.privacy.gate import Clip, Gate
    from homeroom.privacy.plan import Plan, Release

    def backward(layers, _, rows):
        *seen, outputs = forward(layers, rows, jax.nn.relu)
        errors = [(outputs - rows) * (2 / WIDTHS[-1])]
        for layer, inputs in zip(layers[:0:-1], seen[:0:-1], strict=True):
            errors.insert(0, errors[0] @ layer.T * (inputs > 0))
        return seen, errors

    def lessons(steps, clip):
        return [replace(lesson, clip=clip(lesson.clip.shares), spans=spans[:, steps])]

    rooms, rows, ones = len(data), data.reshape(-1, WIDTHS[0]), np.ones(len(start), np.float32)
    spans = np.arange(0, len(rows), batch).reshape(rooms, -1, 1) + np.array([0, batch])
    [lesson] = stored([Lesson(backward, tuple(range(len(start))), ones, (), rows, Clip(np.ones(len(rows)), 1), spans)])
    plan = Plan(None if noise is None else PrivacySettings(), {"gradient": Release(10**9, 1.0)}, rooms, False)
    gate = Gate(plan, generator=SimpleNamespace(standard_normal=np.zeros) if noise == 0 else None)
    engine = Engine(tuple(layer.shape for layer in start), ones * SCALE / batch, lessons, gate)
    solver, state = FedAvg(LocalSteps(rooms, ROWS // batch, STEP)), Iterate(flat(start))
    return {"": lambda: solver.round(state, engine).z}


def fedjax(start, data, batch, noise, asynchronous=True):
    """With its jit backend, since its pmap backend calls functions that JAX has removed."""
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", asynchronous)
    jax.tree_map = jax.tree.map  # FedJAX still calls it by this name
    import fedjax

    def losses(layers, rows, _):
        return ((forward(layers, rows["x"], jax.nn.relu)[-1] - rows["x"]) ** 2).mean(axis=1)

    batches = fedjax.ShuffleRepeatBatchHParams(batch, skip_shuffle=True)
    optimisers = fedjax.optimizers.sgd(STEP), fedjax.optimizers.sgd(1.0)
    algorithm = fedjax.algorithms.fed_avg.federated_averaging(fedjax.grad(losses), *optimisers, batches)
    state, key = algorithm.init(jax.device_put(start)), jax.random.PRNGKey(0)
    clients = [(str(room).encode(), fedjax.ClientDataset({"x": rows}), key) for room, rows in enumerate(data)]
    return {"": lambda: flat(algorithm.apply(state, clients)[0].params)}


fedjax_inline = partial(fedjax, asynchronous=False)  # a mode that is fixed for the whole process


def averaged(layers, start, data, batch, step, threads):
    """A round in PyTorch, whose `step` moves the `layers` by one batch."""
    import torch

    torch.set_num_threads(threads)
    total = [torch.zeros_like(layer) for layer in layers]
    for rows in torch.from_numpy(data):
        with torch.no_grad():
            torch._foreach_copy_(layers, start)
        for some in rows.split(batch):
            step(some)
        with torch.no_grad():
            torch._foreach_add_(total, layers)
    return [layer / len(data) for layer in total]


def pytorch(start, data, batch, noise):
    import torch

    start = list(map(torch.from_numpy, start))
    layers = [layer.clone().requires_grad_() for layer in start]

    def step(rows):
        slopes = torch.autograd.grad(torch.nn.functional.mse_loss(forward(layers, rows, torch.relu)[-1], rows), layers)
        with torch.no_grad():
            torch._foreach_add_(layers, slopes, alpha=-STEP)

    def play(threads):
        return flat(averaged(layers, start, data, batch, step, threads))

    return {f"{threads} threads": partial(play, threads) for threads in (1, os.cpu_count())}


def opacus(start, data, batch, noise):
    import opacus
    import torch

    start = [torch.from_numpy(layer.T.copy()) for layer in start]

    class Loss:
        reduction = "mean"  # ghost clipping sets it to "none" while it needs each row's loss

        def __call__(self, outputs, rows):
            losses = (outputs - rows).square().mean(dim=1)
            return losses if self.reduction == "none" else losses.mean()

    def private(mode):
        parts = [part for a, b in pairwise(WIDTHS) for part in (torch.nn.Linear(a, b, bias=False), torch.nn.ReLU())]
        model, loss = torch.nn.Sequential(*parts[:-1]), Loss()
        model, optimiser, *rest = opacus.PrivacyEngine().make_private(
            module=model,
            optimizer=torch.optim.SGD(model.parameters(), STEP),
            criterion=loss,
            data_loader=torch.utils.data.DataLoader(data[0], batch),
            noise_multiplier=noise,
            max_grad_norm=BOUND,
            poisson_sampling=False,
            grad_sample_mode=mode,
        )
        loss = rest[0] if mode == "ghost" else loss

        def step(rows):
            optimiser.zero_grad()
            loss(model(rows), rows).backward()
            optimiser.step()

        layers = list(model.parameters())
        return lambda threads: flat(layer.T for layer in averaged(layers, start, data, batch, step, threads))

    plays = {mode: private(mode) for mode in ("ghost", "hooks", "ew", "functorch")}
    return {f"{mode}, {n} threads": partial(play, n) for mode, play in plays.items() for n in (1, os.cpu_count())}


def contend(name, rooms, batch, private):
    """In the contender's own process."""
    rng = np.random.default_rng(0)
    start = [(rng.standard_normal((a, b)) * a**-0.5).astype(np.float32) for a, b in pairwise(WIDTHS)]
    data = rng.standard_normal((rooms, ROWS, WIDTHS[0]), np.float32)
    contender, noise, began = partial(globals()[name], start, batch=batch), 1 if private else None, time.perf_counter()
    modes = contender(data, noise=noise)
    mode = next(iter(modes))
    model, cold = modes[mode](), time.perf_counter() - began
    if len(modes) > 1:
        trials = contender(data[:1], noise=noise)
        mode = min(trials, key=lambda mode: min(timeit.repeat(trials[mode], number=1, repeat=4)))
    times = []
    while len(times) < 3 or sum(times) < 0.5:
        times.append(timeit.timeit(modes[mode], number=1))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    if private:
        model = contender(data, noise=0)[mode]()
    update = (model - flat(start)).tolist()
    return {"mode": mode, "cold": cold, "warm": statistics.median(times), "memory": memory, "update": update}


def measured(python, name, rooms, batch=BATCH, private=False):
    command = [python, "-W", "ignore", __file__, "--contend", json.dumps([name, rooms, batch, private])]
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    found = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=environment)
    return SimpleNamespace(name=name, **json.loads(found.stdout))


def compare(work, ours, *peers):
    for one in (ours, *peers):
        apart = np.linalg.norm(np.subtract(one.update, ours.update)) / np.linalg.norm(ours.update)
        ratios = f"{one.cold / ours.cold:.1f} | {one.warm / ours.warm:.1f} | {apart:.0e}" if one is not ours else "| |"
        name = f"{one.name} ({one.mode})" if one.mode else one.name
        print(f"| {work} | {name} | {one.cold:.2f} s | {one.warm * 1e3:.1f} ms | {one.memory:.2f} GB | {ratios} |")
        if not apart < 1e-3:
            sys.exit(f"{one.name} reached another model than ours")


def main(peers, *sizes):
    sizes, info = list(map(int, sizes)) or [3, 30, 100, 1000], Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    processor = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    print(f"{os.cpu_count()} cores of {processor}, Python {platform.python_version()}\n")
    print("| Work | By | Cold | Warm | Memory | Cold, over ours | Warm, over ours | Updates differ by |")
    print("|---" * 8 + "|")
    ours, peer = partial(measured, sys.executable, "homeroom"), partial(measured, peers)
    tuned = min(("fedjax", "fedjax_inline"), key=lambda name: peer(name, 10).warm)
    for rooms in sizes:
        compare(f"{rooms} rooms", ours(rooms), peer(tuned, rooms), peer("pytorch", rooms))
    for rooms in sizes[:2]:
        compare(f"{rooms} rooms, private", ours(rooms, private=True), peer("opacus", rooms, private=True))
    print()
    for rooms in sizes[:2]:
        plain, private = (ours(rooms, ROWS, private).warm * 1e3 for private in (False, True))
        print(
            f"Full batches, {rooms} rooms: plain {plain:.1f} ms, private {private:.1f} ms, {private / plain:.2f} times"
        )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if sys.argv[1] == "--contend":
        print(json.dumps(contend(*json.loads(sys.argv[2]))))
    else:
        main(*sys.argv[1:])
