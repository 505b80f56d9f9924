import json
import stat
from datetime import UTC, datetime

import pytest
from cryptography import x509
from deploy.district import MARKER, ROOMS, deployed, kit_of
from typer.testing import CliRunner

from homeroom.cli import app
from homeroom.deploy.flare import connect
from homeroom.deploy.kit import COORDINATOR, open_kit
from homeroom.deploy.provision import provision, read_schemas
from homeroom.errors import HomeroomError

pytestmark = deployed


def certificate(kits, name, file="client.crt"):
    return x509.load_pem_x509_certificate((kits / name / "flare" / "startup" / file).read_bytes())


def test_adding_a_room_renews_certificates_and_keeps_keys_and_runs(kits):
    old, key = certificate(kits, "east"), (kits / "east" / "mask.key").read_bytes()
    (kits / "east" / "run").mkdir()
    (kits / "north" / "mask.key").unlink()  # it has been moved to its room
    assert CliRunner().invoke(app, ["provision", str(kits), "--rooms", "west"]).exit_code == 0
    assert list(kit_of(kits, "east").card.charter.rooms) == sorted([*ROOMS, "west"])
    assert (kits / "east" / "mask.key").read_bytes() == key and (kits / "east" / "run").exists()
    assert not (kits / "north" / "mask.key").exists()
    assert certificate(kits, "east").serial_number != old.serial_number
    for issued in (old, certificate(kits, "east"), certificate(kits, "west")):
        issued.verify_directly_issued_by(certificate(kits, COORDINATOR, "rootCA.pem"))


def test_kits_hold_no_rows_and_no_one_elses_secrets(provisioned):
    files = {path: path.read_bytes() for path in provisioned.rglob("*") if path.is_file()}
    assert not any(MARKER.encode() in content for content in files.values())
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    for secret in (provisioned / "east" / "mask.key", provisioned / "east" / "flare" / "startup" / "client.key"):
        holders = [
            path for path, text in files.items() if files[secret] in text or files[secret].hex().encode() in text
        ]
        assert holders == [secret]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rooms": ["../up"]}, "cannot name a room"),
        ({"rooms": ["gone"]}, "was revoked"),
        ({"rooms": ["EAST"]}, "given twice"),
        ({"rooms": ["coordinator"]}, "reserved"),
        ({"revoke": ["west"]}, "not one of the rooms"),
        ({"revoke": ["east", "north"]}, "from 2 to 1,000 rooms"),
        ({"quorum": 1}, "--quorum from 2 to 3"),
        ({"host": "a;b"}, "--host"),
        ({"port": 0}, "--port"),
    ],
)
def test_bad_options_change_nothing(kits, options, message):
    before = (kits / "authority.json").read_bytes()
    with pytest.raises(HomeroomError, match=message):
        provision(kits, **options)
    assert (kits / "authority.json").read_bytes() == before


def test_schemas_from_several_rooms_are_joined_unless_they_differ(campus, tmp_path):
    whole, part = tmp_path / "whole.json", tmp_path / "part.json"
    assert CliRunner().invoke(app, ["schema", str(campus), "--out", str(whole)]).exit_code == 0
    schema = json.loads(whole.read_text())
    del schema["tasks"]["tablet"]
    part.write_text(json.dumps(schema))
    assert list(read_schemas([part, whole]).tasks) == ["air", "tablet"]
    schema["tasks"]["air"]["numbers"].pop()
    part.write_text(json.dumps(schema))
    with pytest.raises(HomeroomError, match="differ on the task 'air'"):
        read_schemas([part, whole])


def test_the_wrong_kit_or_an_expired_one_names_the_mend(kits):
    with pytest.raises(HomeroomError, match="needs the coordinator's"):
        open_kit(kits / "east", coordinator=True)
    card = kit_of(kits, "east").card.model_copy(update={"expires": datetime(2020, 1, 1, tzinfo=UTC)})
    (kits / "east" / "kit.json").write_text(card.model_dump_json())
    with pytest.raises(HomeroomError, match="expired on 2020-01-01"), connect(kit_of(kits, "east")):
        pass
