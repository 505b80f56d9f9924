"""What a kit installs: this very release as a wheel, the versions that it runs on here, and a script."""

import base64
import hashlib
import io
import zipfile
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

SOFTWARE = "software"
_EXTRAS = frozenset({"deploy"})
_PACKAGE = Path(__file__).parents[1]
_WHEEL = b"Wheel-Version: 1.0\nGenerator: homeroom\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def installer_files() -> dict[str, bytes]:
    """By path within a kit."""
    ours = distribution("homeroom")
    return {
        "install.sh": Path(__file__).with_name("install.sh").read_bytes(),
        f"{SOFTWARE}/homeroom-{ours.version}-py3-none-any.whl": _wheel(ours),
        f"{SOFTWARE}/constraints.txt": "".join(f"{line}\n" for line in _pins(ours)).encode(),
    }


def _wheel(ours: Distribution) -> bytes:
    """From the installed files, since the machine that provisions need not have the clone."""
    info = f"homeroom-{ours.version}.dist-info"
    sources = (path for path in sorted(_PACKAGE.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    files = {path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes() for path in sources}
    files |= {f"{info}/{name}": (ours.read_text(name) or "").encode() for name in ("METADATA", "entry_points.txt")}
    files[f"{info}/WHEEL"] = _WHEEL
    lines = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{info}/RECORD"] = "".join([*lines, f"{info}/RECORD,,\n"]).encode()
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()


def _pins(ours: Distribution) -> list[str]:
    """The installed version of each package that an edge needs, so that all of a district's machines run the same."""
    found: dict[str, str] = {}
    waiting = [(ours, _EXTRAS)]
    while waiting:
        package, extras = waiting.pop()
        for needed in map(Requirement, package.requires or ()):
            is_needed = not needed.marker or any(needed.marker.evaluate({"extra": one}) for one in ("", *extras))
            if is_needed and (name := canonicalize_name(needed.name)) not in found:
                try:
                    waiting.append((installed := distribution(name), frozenset(needed.extras)))
                except PackageNotFoundError:  # of an extra that this machine lacks; pip chooses its version
                    continue
                found[name] = installed.version
    return [f"{name}=={version}" for name, version in sorted(found.items())]
