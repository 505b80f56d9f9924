"""The entry point of the FLARE process, and what that process may not do."""

import socket
import sys
from typing import Any

_PROGRAMS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork", "os.forkpty"}


def refuse_datagrams(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook. At login FLARE connects a UDP socket to a private address, to learn its own. No setting stops
    that, and it carries on when the call fails."""
    if event in ("socket.connect", "socket.sendto") and arguments[0].type == socket.SOCK_DGRAM:
        raise PermissionError("Homeroom sends no datagrams")


def refuse_programs(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook. Without children, FLARE can run no job and no shell command, and leaves nothing behind."""
    if event in _PROGRAMS:
        raise PermissionError("Homeroom lets FLARE start no program")


if __name__ == "__main__":
    sys.addaudithook(refuse_datagrams)
    sys.addaudithook(refuse_programs)
    from homeroom.deploy import relay

    relay.main(*sys.argv[1:])
