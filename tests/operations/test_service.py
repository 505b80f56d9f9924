"""One real `serve` that is both the coordinator and a room's edge, over FLARE on loopback, seen in Chromium."""

import shutil
from datetime import UTC, datetime, timedelta
from importlib.metadata import version

import pytest
from consoles import chromium, press, serious, serving, spill, text, until, welcomed
from deploy.district import deployed

from homeroom.deploy.kit import COORDINATOR
from homeroom.deploy.provision import provision
from homeroom.operations import upkeep

psutil = pytest.importorskip("psutil", reason="comes with NVIDIA FLARE: pip install 'homeroom[deploy]'")
pytestmark = deployed


def test_one_service_does_the_nightly_work_and_shows_the_district(kits, trained, tmp_path, command):
    """The room's files are of no task in its kit, as in a room that cannot train yet."""
    provision(kits, rank=["air"])
    campus, run = (
        shutil.copytree(trained / "campus", tmp_path / "data"),
        shutil.copytree(trained / "run", kits / "east/run"),
    )
    upkeep.schedule(campus, datetime.now(UTC) - timedelta(3))
    words = "serve", run, "--campus", campus, "--kit", kits / "east", "--kit", kits / COORDINATOR
    with chromium() as browser, serving(tmp_path / "log", *words) as server:
        page, district = (
            welcomed(browser, server.links[0], viewport={"width": 360, "height": 640}),
            f"{server.url}/district",
        )
        until(lambda: "Models were last refreshed" in text(page, server.url))
        assert "No retention period is set" in text(page) and "overdue" not in text(page)
        until(lambda: text(page, district) and version("homeroom") in page.inner_text("tbody"))
        rows = {row.split()[0]: row for row in page.locator("tbody").first.locator("tr").all_inner_texts()}
        assert "Not connected" not in rows["east"] and "Not connected" in rows["north"]
        assert "No current figures" in text(page) and "Nobody is told" in text(page)
        assert (serious(page), spill(page)) == ([], 0)

        for role, status in (("it", 200), ("caretaker", 403), ("privacy", 403)):
            page.goto(f"{server.url}/accounts")
            page.get_by_label("Account", exact=True).fill(role)
            page.check(f"[name=roles][value={role}]")
            press(page, "Add, and show its link")
            own = welcomed(browser, page.input_value("#link"))
            assert own.request.get(district).status == status
        assert "For air, they learn" in text(own, f"{server.url}/privacy")

        (campus / "room-01/band.parquet").write_text("no table")
        assert command("upkeep", run, "--campus", campus)[0] == 1
        assert "The nightly refresh has failed" in text(page, server.url)
        family = psutil.Process(server.process.pid).children(recursive=True)
        server.process.kill()
    assert len(family) >= 5  # the jobs, both parties and their FLARE processes
    until(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in family))
