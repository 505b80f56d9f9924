"""A site's name and some bytes, on the pipe between Homeroom and its FLARE process."""

from multiprocessing.connection import Connection

MOST_BYTES = 32 * 2**20  # in one message


def write_frame(pipe: Connection, site: str, content: bytes) -> None:
    pipe.send_bytes(site.encode()[:255] + b"\n" + content)


def read_frame(pipe: Connection) -> tuple[str, bytes]:
    site, _, content = pipe.recv_bytes().partition(b"\n")
    return site.decode(errors="replace"), content
