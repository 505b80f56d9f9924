"""Machines in network namespaces, joined by a router that delays, loses and cuts off packets.

Each has one TUN device and no other route, so nothing that runs there can reach beyond the others. The router is a
thread here, since not every kernel has netem.
"""

import ctypes
import fcntl
import heapq
import os
import random
import select
import socket
import struct
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

DOMAIN = "district.test"
_TUNSETIFF, _IFF_TUN, _IFF_NO_PI, _CLONE_NEWNET = 0x400454CA, 0x0001, 0x1000, 0x40000000


class Host:
    def __init__(self, name, address, hosts_file):
        self.name, self.address, self._hosts_file = f"{name}.{DOMAIN}", address, hosts_file
        self.namespace = f"homeroom-{os.getpid()}-{name}"

    def inside(self, work, *arguments):
        """Call it in a thread that has joined this host's network."""

        def joined():
            with Path("/run/netns", self.namespace).open() as handle:
                if ctypes.CDLL(None, use_errno=True).setns(handle.fileno(), _CLONE_NEWNET):
                    raise OSError(ctypes.get_errno(), "setns")
            return work(*arguments)

        with ThreadPoolExecutor(1) as pool:
            return pool.submit(joined).result()

    def start(self, *command, **options):
        """`ip netns exec` gives it mounts of its own, so only it sees the district's names in /etc/hosts."""
        script = 'mount --bind "$0" /etc/hosts && exec "$@"'
        wrapped = ["ip", "netns", "exec", self.namespace, "sh", "-c", script, self._hosts_file, *command]
        return subprocess.Popen(list(map(str, wrapped)), stdin=subprocess.DEVNULL, start_new_session=True, **options)

    def plug_in(self):
        device = self.inside(_tun)
        for command in ("link set lo up", f"address add {self.address}/24 dev wire", "link set wire up"):
            subprocess.run(["ip", "-n", self.namespace, *command.split()], check=True)
        return device


def _tun():
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH", b"wire", _IFF_TUN | _IFF_NO_PI))
    return device


class Router(threading.Thread):
    def __init__(self, devices, seed):
        super().__init__(daemon=True)
        self.delay, self.loss, self.cut = 0.0, 0.0, set()  # seconds each way, a share of packets, and addresses
        self.packets, self.stopped = Counter(), threading.Event()
        self._devices, self._random = devices, random.Random(seed)

    def run(self):
        waiting, order = [], count()
        while not self.stopped.is_set():
            pause = min(max(waiting[0][0] - time.monotonic(), 0), 0.1) if waiting else 0.1
            for device in select.select(list(self._devices.values()), [], [], pause)[0]:
                packet = os.read(device, 65_536)
                source, target = socket.inet_ntoa(packet[12:16]), socket.inet_ntoa(packet[16:20])
                if packet[0] >> 4 != 4 or target not in self._devices or self.cut & {source, target}:
                    continue
                is_lost = self._random.random() < self.loss
                self.packets["lost" if is_lost else "carried"] += 1
                if not is_lost:
                    heapq.heappush(waiting, (time.monotonic() + self.delay, next(order), target, packet))
            while waiting and waiting[0][0] <= time.monotonic():
                *_, target, packet = heapq.heappop(waiting)
                os.write(self._devices[target], packet)


@contextmanager
def network(names, scratch, seed=0):
    """The hosts by name, at addresses that are reserved for documentation, and their router."""
    hosts = {name: Host(name, f"192.0.2.{10 + place}", scratch / "hosts") for place, name in enumerate(names)}
    lines = ["127.0.0.1 localhost", *(f"{host.address} {host.name}" for host in hosts.values())]
    (scratch / "hosts").write_text("\n".join([*lines, f"127.0.1.1 {socket.gethostname()}", ""]))
    made, devices = [], {}
    try:
        for host in hosts.values():
            subprocess.run(["ip", "netns", "add", host.namespace], check=True)
            made.append(host.namespace)
            devices[host.address] = host.plug_in()
        (router := Router(devices, seed)).start()
        try:
            yield hosts, router
        finally:
            router.stopped.set()
            router.join()
    finally:
        for device in devices.values():
            os.close(device)
        for namespace in made:
            subprocess.run(["ip", "netns", "delete", namespace], check=True)
