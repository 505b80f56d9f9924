"""Where the console listens. Passwords and pupils' data cross a network only under TLS."""

from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from homeroom.errors import HomeroomError


@dataclass(frozen=True)
class Address:
    host: str = "127.0.0.1"
    port: int = 8642
    url: str | None = None  # as staff reach it
    cert: Path | None = None
    key: Path | None = None
    proxy: str | None = None  # the IP address of the one proxy that may connect, which ends TLS

    def __post_init__(self) -> None:
        if self.key and not self.cert:
            raise HomeroomError("--key needs --cert, the certificate's PEM file.")
        if self.proxy and not _is_ip(self.proxy):
            raise HomeroomError("--proxy is the IP address from which the proxy connects, such as 127.0.0.1.")
        if not (self.is_loopback or self.cert or self.proxy):
            raise HomeroomError(
                f"At {self.host}, passwords and pupils' data would cross the network in the clear. "
                "Add --cert and --key, or name with --proxy a proxy that speaks TLS."
            )
        if self.url is None and (self.proxy or self.host in ("0.0.0.0", "::", "")):
            raise HomeroomError("Give --url, the address at which staff reach the console: https://homeroom.school")
        if self.url is not None and not _is_origin(self.url, "https" if self.is_secure else "http"):
            raise HomeroomError(
                "--url must be like https://homeroom.school or https://host:8443, with no path."
                if self.is_secure
                else "Without --cert or --proxy, --url must be on this machine, like http://localhost:8642."
            )

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(self.host)

    @property
    def is_secure(self) -> bool:
        return bool(self.cert or self.proxy)

    @property
    def origin(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return (self.url or f"http{'s' * self.is_secure}://{host}:{self.port}").rstrip("/")

    @property
    def names(self) -> list[str]:
        """Those that a request may ask for. Any other could be a foreign page's, bound to this address."""
        own = [name for name in (urlsplit(self.origin).hostname or "", self.host) if name]
        return [*(f"[{name}]" if ":" in name else name for name in own), "localhost", "127.0.0.1", "[::1]"]


def _is_ip(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True


def _is_loopback(host: str) -> bool:
    return host == "localhost" or (_is_ip(host) and ip_address(host).is_loopback)


def _is_origin(url: str, scheme: str) -> bool:
    try:
        parts = urlsplit(url)
        is_bare = parts.port != 0 and not (parts.path.strip("/") or parts.query or parts.fragment or parts.username)
    except ValueError:
        return False
    is_safe = scheme == "https" or _is_loopback(parts.hostname or "")
    return parts.scheme == scheme and bool(parts.hostname) and is_bare and is_safe
