"""The link over NVIDIA FLARE: a child process that is started, restarted when it ends, and stopped."""

import os
import queue
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.util import find_spec
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from homeroom.deploy.frames import MOST_BYTES, read_frame, write_frame
from homeroom.deploy.kit import COORDINATOR, FLARE, Kit, site
from homeroom.errors import HomeroomError

ORGANISATION = "homeroom"
_MOST_MEMORY = 10**9  # bytes, beyond which an idle FLARE process is replaced
_IDLE = 600.0  # seconds with nothing but signs of life
_SIGN_OF_LIFE = 4096  # bytes at most


def require_flare() -> None:
    if sys.version_info >= (3, 15):  # its sites would stop at their own check, and be started again for ever
        raise HomeroomError(
            "NVIDIA FLARE does not run on Python 3.15 yet. To deploy, install Homeroom with Python 3.14."
        )
    if find_spec("nvflare") is None:
        raise HomeroomError("Deploying needs NVIDIA FLARE. In a clone, run: pip install '.[deploy]'")


@contextmanager
def connect(kit: Kit, say: Callable[[str], None] = print) -> Iterator[FlareLink]:
    require_flare()
    if kit.card.expires < datetime.now(UTC):
        raise HomeroomError(
            f"The certificate in {kit.folder} expired on {kit.card.expires:%Y-%m-%d}. "
            "Run `homeroom provision` on the kits' folder again, and copy the kit over this one."
        )
    if kit.card.name == COORDINATOR:
        port = kit.card.charter.port
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            raise HomeroomError(
                f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
                "Stop what uses it, or provision again with another --port."
            ) from error
    link = FlareLink(kit, say)
    try:
        yield link
    finally:
        link.close()


class FlareLink:
    def __init__(self, kit: Kit, say: Callable[[str], None]) -> None:
        self._kit, self._say = kit, say
        self._log = kit.folder / FLARE / "output.log"
        self._inbox: queue.Queue[tuple[str, bytes]] = queue.Queue(2 * len(kit.card.charter.parties))
        self._closed, self._writing = threading.Event(), threading.Lock()
        self._weighed = time.monotonic()  # or last busy
        self._start()
        self._keeper = threading.Thread(target=self._keep, daemon=True)
        self._keeper.start()

    def send(self, site: str, content: bytes) -> None:
        if len(content) > MOST_BYTES:
            raise HomeroomError(f"A message would be over {MOST_BYTES >> 20} MB. Deploy fewer tasks or columns.")
        self._weigh(content)
        with self._writing, suppress(OSError):
            write_frame(self._pipe, site, content)

    def receive(self, timeout: float) -> tuple[str, bytes] | None:
        try:
            frame = self._inbox.get(timeout=timeout)
        except queue.Empty:
            return None
        self._weigh(frame[1])
        return frame

    def _weigh(self, passing: bytes) -> None:
        """A year has 38 million messages from each edge, so the least leak would fill a machine."""
        import psutil  # of the extra `deploy`

        if len(passing) > _SIGN_OF_LIFE:
            self._weighed = time.monotonic()
        elif time.monotonic() > self._weighed + _IDLE:
            self._weighed = time.monotonic()
            with suppress(psutil.Error):
                if psutil.Process(self.process.pid).memory_info().rss > _MOST_MEMORY:
                    self.process.kill()

    def close(self) -> None:
        with self._writing:
            self._closed.set()
        self.send("", b"")
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        self.process.kill()
        self._keeper.join()

    def _start(self) -> None:
        name, folder = self._kit.card.name, (self._kit.folder / FLARE).resolve()
        role = "server" if name == COORDINATOR else "client"
        self._pipe: Connection
        self._pipe, theirs = Pipe()
        # -P keeps the working folder, which may hold anyone's files, off the import path.
        command = [sys.executable, "-P", "-u", "-m", "homeroom.deploy.confinement", str(theirs.fileno()), role]
        command += ["-m", str(folder), "-s", f"fed_{role}.json", "--set", "secure_train=true", f"org={ORGANISATION}"]
        command += ["config_folder=config", *([f"uid={site(name)}"] if role == "client" else [])]
        with theirs, self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env=os.environ | {"FL_LOG_LEVEL": "WARNING", "MALLOC_ARENA_MAX": "2", "OPENBLAS_NUM_THREADS": "1"},
            )
        self.session = secrets.token_hex(16)

    def _keep(self) -> None:
        pause = 0.5
        while True:
            with suppress(EOFError, OSError):
                while True:
                    frame, pause = read_frame(self._pipe), 0.5
                    while not self._closed.is_set():
                        with suppress(queue.Full):
                            self._inbox.put(frame, timeout=0.2)
                            break
            self.process.kill()
            self.process.wait()
            with self._writing:
                self._pipe.close()
            if not self._closed.is_set():
                self._say(f"The connection ended or was refused (see {self._log}). Trying again.")
            self._closed.wait(pause)
            pause = min(2 * pause, 30)
            with self._writing:
                if self._closed.is_set():
                    return
                self._start()
