"""What `deploy/flare_private.py` assumes of FLARE. After an upgrade of FLARE, mend that file until these pass."""

import subprocess
import sys
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import pytest
from deploy.district import deployed

import homeroom
from homeroom.deploy import flare_private
from homeroom.deploy.flare import require_flare
from homeroom.errors import HomeroomError

pytestmark = deployed
MEND = "Read FLARE's source for the names in src/homeroom/deploy/flare_private.py"

HANDLERS = """
from nvflare.private.fed.app.deployer.base_client_deployer import BaseClientDeployer
from homeroom.deploy.flare_private import drop_commands
before = len(BaseClientDeployer().req_processors)
drop_commands()
print(before > 0, len(BaseClientDeployer().req_processors))
"""


def test_this_release_of_flare_has_been_checked():
    found = version("nvflare")
    assert found.startswith(f"{flare_private.CHECKED}."), f"FLARE {found} is new. {MEND}, then raise CHECKED."


def test_flares_own_script_starts_a_site_as_we_do():
    script = (files("nvflare.lighter") / "templates" / "master_template.yml").read_text()
    module = flare_private.site_module("{~~type~~}").replace("{~~type~~}_train", "{~~app_name~~}")
    assert f'-m {module} -m "$WORKSPACE" -s fed_{{~~type~~}}.json --set secure_train=true' in script, MEND


def test_a_client_is_left_without_a_handler_for_commands():
    result = subprocess.run([sys.executable, "-c", HANDLERS], capture_output=True, text=True)
    assert result.stdout.split() == ["True", "0"], f"{MEND}: a client's handlers have moved.\n{result.stderr}"


def test_no_other_file_uses_a_private_name():
    sources = Path(homeroom.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if b"nvflare.private" in path.read_bytes()] == ["flare_private.py"]


def test_a_python_that_flare_refuses_is_refused_with_a_message(monkeypatch):
    from nvflare.private.fed.app.utils import version_check

    monkeypatch.setattr(sys, "version_info", (3, 15, 0))
    with pytest.raises(RuntimeError, match="not yet supported"):
        version_check()
    with pytest.raises(HomeroomError, match=r"Python 3\.14"):
        require_flare()
