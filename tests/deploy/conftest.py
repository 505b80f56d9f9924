import shutil

import pytest
from deploy.district import ROOMS, write_campus

from homeroom.deploy.cluster import free_port
from homeroom.deploy.provision import provision, public_schema


@pytest.fixture(scope="session")
def campus(tmp_path_factory):
    return write_campus(tmp_path_factory.mktemp("district") / "campus")


@pytest.fixture(scope="session")
def provisioned(campus):
    """Kits for the three rooms, with a quorum of two, and for a fourth that was then revoked."""
    kits = campus.parent / "kits"
    provision(kits, [*ROOMS, "gone"], public_schema(campus), port=free_port(), quorum=2)
    provision(kits, revoke=["gone"])
    return kits


@pytest.fixture
def kits(provisioned, tmp_path):
    return shutil.copytree(provisioned, tmp_path / "kits")
