"""The console's address, which `serve` leaves in the campus so that any notification can link to its episode."""

from pathlib import Path

from homeroom.storage import write_file

CONSOLE = ".console"  # in a campus's folder; hidden, so that it is never taken for a room


def publish(campus: Path, url: str) -> None:
    write_file(campus / CONSOLE / "address", url.encode())


def link(campus: Path, episode: str | None = None) -> str:
    """To an episode's page, or the first page. Empty where no console has been served."""
    try:
        return (campus / CONSOLE / "address").read_text().strip() + (f"/episodes/{episode}" if episode else "/")
    except OSError:
        return ""
