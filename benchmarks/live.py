"""How many readings a second `watch` scores on one core, how soon, and in how much memory.

    python benchmarks/live.py [--readings 1000000] [--rate 5000] [--task iot ...] [--rooms 1] [--narrow]

Simulated rooms' readings go through a Mosquitto on loopback, at QoS 1, to a default model with every expert. The
watcher, with a thread for each room as in `serve`, has the first core to itself; the broker and the sender share the
others. A reading's delay runs from the moment that it was due to be sent until it has been scored and is on disk. The
peer is a bare client on the same core, which only parses and acknowledges the same messages. It needs Linux.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

CORES = json.loads(os.environ.setdefault("BENCHMARK_CORES", str(sorted(os.sched_getaffinity(0)))))  # children inherit
LONGEST = 300_000  # delays are counted by millisecond, up to this
STEPS = 10  # at which memory is read
NARROW = ("co2_ppm", "temperature_c", "humidity_pct", "heart_rate_bpm", "steps_per_min", "motion_mg")


def prepare(folder, tasks, narrow, rooms):
    """A campus, a run, and a message for each row of later days."""
    import polars as pl

    import homeroom
    from homeroom.simulation import simulate

    def rows(part, task):
        found = pl.read_csv(folder / "simulated" / part / "room-01" / f"{task}.csv")
        found = found.filter(pl.col("label") == 0) if part == "test" else found
        found = found.drop("label", "incident", "gender", strict=False)
        return found.select(n for n in found.columns if not narrow or n in ("time", "device", "pupil", *NARROW))

    simulate(folder / "simulated", rooms=1, days=20)
    (folder / "campus" / "room-0").mkdir(parents=True)
    settings, later = 'timezone = "Asia/Shanghai"\n[live.topics]\n', []
    for task in tasks:
        rows("train", task).write_csv(folder / "campus" / "room-0" / f"{task}.csv")
        settings += f'"school/{{room}}/{task}/{{device}}" = {{ task = "{task}" }}\n'
        new = rows("test", task).drop("time")
        later.append([(f"{task}/{row.pop('device')}", json.dumps(row)[1:]) for row in new.to_dicts()])
        print(f"{task}: {new['device'].n_unique()} devices, {new.width - 1} fields in a reading")
    (folder / "campus" / "homeroom.toml").write_text(settings)
    manifest = homeroom.train(folder / "campus", folder / "run", privacy=False, ledger=folder / "ledger.jsonl").manifest
    for room in range(1, rooms):
        (folder / "campus" / f"room-{room}").mkdir()
        shutil.copytree(folder / "run/rooms/room-0", folder / f"run/rooms/room-{room}")
    every = {f"room-{room}": manifest.campus.rooms["room-0"] for room in range(rooms)}
    manifest.model_copy(update={"campus": manifest.campus.model_copy(update={"rooms": every})}).write(folder / "run")
    turns = (one for each in zip(*later, strict=False) for one in each)
    messages = ((f"school/{room}/{topic}", rest) for topic, rest in turns for room in every)
    (folder / "messages.json").write_text(json.dumps(list(itertools.islice(messages, 200_000))))


def send(folder, port, count, rate):
    from paho.mqtt.client import CallbackAPIVersion, Client

    messages, client = json.loads((folder / "messages.json").read_text()), Client(CallbackAPIVersion.VERSION2)
    client.max_inflight_messages_set(0)
    client.connect("127.0.0.1", port)
    start, burst = time.time(), max(int(rate / 500), 1)
    for number in range(count):
        due, (topic, rest) = start + number / rate, messages[number % len(messages)]
        if number % burst == 0:
            time.sleep(max(due + (burst - 1) / rate - time.time(), 0))
            client.loop_read()
        sent = client.publish(topic, f'{{"ts":{due:.6f},{rest}', qos=1)
    while not sent.is_published():
        client.loop(0.1)


def receive(folder, port, count, bare, ready, results):
    os.sched_setaffinity(0, CORES[:1])  # before polars counts its threads
    import numpy as np

    from homeroom.cores import one_blas_thread
    from homeroom.live.broker import Broker, Subscription
    from homeroom.live.metrics import Metrics
    from homeroom.live.watch import watch_among_others

    delays, memory, spans, stop = np.zeros(LONGEST + 1, int), [], [], threading.Event()
    acknowledge, subscribed = Subscription.acknowledge, Subscription._subscribed

    def measured(subscription, messages):
        now, dues = time.time(), np.array([float(message.payload[6:23]) for message in messages])
        np.add.at(delays, np.ceil((now - dues) * 1000).clip(0, LONGEST).astype(int), 1)
        acknowledge(subscription, messages)
        spans[1:] = [(now, time.process_time())] if spans else []
        spans[:1] = spans[:1] or [(dues[0], time.process_time())]
        while delays.sum() * STEPS >= count * (len(memory) + 1):
            memory.append(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20)
        if delays.sum() >= count:
            stop.set()

    Subscription.acknowledge = measured
    rooms = sorted((folder / "campus").glob("room-*"))
    waiting = itertools.count(0 if bare else 1 - len(rooms))
    Subscription._subscribed = lambda *given: (subscribed(*given), next(waiting) or ready.set())
    url, scored = f"mqtt://127.0.0.1:{port}", None
    if bare:
        subscription = Subscription(Broker.at(url), "", ["school/#"], [], ready.set)
        while not stop.is_set():
            if messages := subscription.receive():
                [json.loads(message.payload) for message in messages]
                subscription.acknowledge(messages)
    else:
        metrics = Metrics()
        given = [(folder / "run", room, Broker.at(url), metrics, stop) for room in rooms]
        with one_blas_thread():
            for one in given:
                threading.Thread(target=watch_among_others, args=one, daemon=True).start()
            stop.wait()
        scored = sum(one.value for one in metrics.scored.collect()[0].samples if one.name.endswith("_total"))
    seconds, busy = np.subtract(spans[-1], spans[0])
    middle, tail = np.searchsorted(np.cumsum(delays), np.array([0.5, 0.99]) * delays.sum())
    results.put((count / seconds, middle, tail, busy / seconds, memory, scored))


def measure(folder, count, rate, bare):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    config = folder / "mosquitto.conf"
    config.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\nset_tcp_nodelay true\n")
    program = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
    broker = subprocess.Popen([program, "-c", config], stderr=subprocess.DEVNULL)
    spawn = multiprocessing.get_context("spawn")
    ready, results = spawn.Event(), spawn.Queue()
    receiver = spawn.Process(target=receive, args=(folder, port, count, bare, ready, results), daemon=True)
    try:
        receiver.start()
        if not ready.wait(300):
            raise SystemExit("The receiver did not subscribe.")
        send(folder, port, count, rate)
        speed, middle, tail, busy, memory, scored = results.get(timeout=300 + count / 500)
    finally:
        broker.terminate()
        broker.wait()
    name = "bare client" if bare else f"watch, {scored:,.0f} of {count:,} scored"
    print(f"{name}: {speed:,.0f} a second; median {middle} ms, 99% within {tail} ms; {busy:.0%} of a core")
    if not bare:
        print("Resident MiB after each tenth:", *memory)
    return tail


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--readings", type=int, default=1_000_000)
    parser.add_argument("--rate", type=float, default=5000, help="sent a second; a high one finds the ceiling")
    parser.add_argument("--task", default=["iot"], nargs="+", choices=["iot", "band", "watch", "phone", "tablet"])
    parser.add_argument("--rooms", type=int, default=1, help="copies of one room")
    parser.add_argument("--narrow", action="store_true", help="keep three quantities, as most sensors have")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        prepare(Path(scratch), options.task, options.narrow, options.rooms)
        os.sched_setaffinity(0, CORES[1:] or CORES)
        os.environ["POLARS_MAX_THREADS"] = "1"
        peer = measure(Path(scratch), min(options.readings, 50_000), options.rate, bare=True)
        ours = measure(Path(scratch), options.readings, options.rate, bare=False)
        print(f"The 99th percentile is {ours / max(peer, 1):.1f} times the bare client's.")
