"""Checks of the machine: its clock, its disks and its certificates."""

import os
import shutil
import ssl
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from homeroom.deploy.kit import FLARE, Kit, open_kit
from homeroom.deploy.report import machine_report
from homeroom.errors import HomeroomError
from homeroom.operations import upkeep
from homeroom.operations.district import RENEWAL, SKEW, is_nearly_full
from homeroom.operations.doctor.finding import Finding, Subject, broken, ok, warning
from homeroom.operations.records import whole_ledger

_FULL = 50 * 10**6  # bytes
_SYNC = "Turn on time synchronisation, as with: timedatectl set-ntp true"
_RENEW = "Run `homeroom provision` again, and install the new kit."


def clock(subject: Subject) -> Iterator[Finding]:
    """It asks no time server. What Homeroom wrote earlier shows a clock that has gone back."""
    written = {"the run": subject.run.manifest.started} if subject.run else {}
    with suppress(HomeroomError, ValueError):
        written["the ledger"] = max(entry.time for entry in whole_ledger(subject.run_folder, subject.campus).entries)
    if (record := upkeep.read_record(subject.campus)) and record.tried:
        written["the nightly work"] = record.tried
    now = datetime.now(UTC)
    if ahead := [name for name, time in written.items() if time > now + timedelta(seconds=SKEW)]:
        yield broken(
            f"It says {now:%Y-%m-%d %H:%M} UTC, but {ahead[0]} dates from {written[ahead[0]]:%Y-%m-%d %H:%M}.", _SYNC
        )
    elif not Path("/run/systemd/system").is_dir():
        yield ok(f"It says {now:%Y-%m-%d %H:%M} UTC, and nothing stored is later. Its synchronisation was not checked.")
    elif _is_synchronised():
        yield ok(f"It says {now:%Y-%m-%d %H:%M} UTC, and is synchronised.")
    else:
        yield warning(f"It says {now:%Y-%m-%d %H:%M} UTC, and is not synchronised.", _SYNC)


def _is_synchronised() -> bool:
    asked = ["timedatectl", "show", "--property=NTPSynchronized", "--value"]
    return subprocess.run(asked, capture_output=True, text=True).stdout.strip() == "yes"


def disk(subject: Subject) -> Iterator[Finding]:
    folders = (one for one in (subject.run_folder, *subject.kit_folders, subject.campus) if one.is_dir())
    for folder in {folder.stat().st_dev: folder for folder in folders}.values():
        free, report = shutil.disk_usage(folder).free, machine_report(folder, subject.now)
        text = f"{free / 1e9:,.2f} GB ({report.free_percent}%) are free at {folder}."
        if free < _FULL or is_nearly_full(report):
            yield (broken if free < _FULL else warning)(text, "Free some space, or shorten `retention_days`.")
        else:
            yield ok(text)


def certificates(subject: Subject) -> Iterator[Finding]:
    for folder in subject.kit_folders:
        yield from _of_kit(open_kit(folder), subject.now)
    named = [(f"{name}'s", os.environ.get(name)) for name in ("HOMEROOM_MQTT_CERT", "HOMEROOM_MQTT_CA")]
    found = [(whose, Path(path)) for whose, path in (("The console's", subject.cert), *named) if path]
    for whose, path in found:
        # A file of authorities may keep one that has been replaced.
        listed = _read(path, "Name a PEM file.")
        certificate = max(listed, key=lambda one: one.not_valid_after_utc) if "_CA" in whose else listed[0]
        yield _validity(whose, certificate, subject.now, f"Put a new one at {path}, and restart.")
    if not (found or subject.kit_folders):
        yield ok("None is in use.")


def _of_kit(kit: Kit, now: datetime) -> Iterator[Finding]:
    startup, side = kit.folder / FLARE / "startup", "client" if kit.role == "edge" else "server"
    (own, *_), (root, *_) = (_read(startup / name, _RENEW) for name in (f"{side}.crt", "rootCA.pem"))
    try:
        own.verify_directly_issued_by(root)
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(startup / f"{side}.crt", startup / f"{side}.key")
    except ValueError, TypeError, InvalidSignature, OSError:
        yield broken(
            f"The certificate, key and authority in {startup} do not belong together.", "Install the kit again."
        )
        return
    if kit.card.expires < now:
        yield broken(f"The kit of {kit.card.name} expired on {kit.card.expires:%Y-%m-%d}.", _RENEW)
    else:
        yield _validity(f"The {kit.role}'s", own, now, _RENEW)
    if (
        authority := _validity("The authority's", root, now, "Provision a new folder, and install its kits.")
    ).state != "ok":
        yield authority


def _read(path: Path, mend: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(path.read_bytes())
    except OSError, ValueError:
        raise HomeroomError(f"{path} is missing, or is no certificate. {mend}") from None


def _validity(whose: str, certificate: x509.Certificate, now: datetime, mend: str) -> Finding:
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    if now < start:
        return broken(f"{whose} certificate is valid only from {start:%Y-%m-%d %H:%M} UTC.", _SYNC)
    if end < now:
        return broken(f"{whose} certificate expired on {end:%Y-%m-%d}.", mend)
    text = f"{whose} certificate lasts until {end:%Y-%m-%d}."
    return warning(text, mend) if end - now < RENEWAL else ok(text)
