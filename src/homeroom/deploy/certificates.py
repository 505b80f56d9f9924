"""FLARE's part of each kit: a certificate, and settings that allow nothing but the relay."""

import json
import logging
import tempfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

from homeroom.campus.settings import Section
from homeroom.deploy.flare import ORGANISATION
from homeroom.deploy.frames import MOST_BYTES
from homeroom.deploy.kit import COORDINATOR, Charter, site
from homeroom.errors import HomeroomError

_ROOT_DAYS = 3650
_RELAY = {"id": "relay", "path": "homeroom.deploy.relay.Relay", "args": {}}

Files = dict[str, bytes]  # by path within a kit's FLARE folder


class Root(Section):
    """The certificate authority, in PEM."""

    certificate: str
    key: str


def issue(host: str, port: int, sites: Sequence[dict[str, Any]], root: Root | None) -> tuple[Root, dict[str, Files]]:
    """FLARE's own files, with fresh certificates, for the server and for each of `sites`. Earlier ones stay valid."""
    from nvflare.lighter.constants import CtxKey
    from nvflare.lighter.impl.cert import CertBuilder
    from nvflare.lighter.impl.static_file import StaticFileBuilder
    from nvflare.lighter.impl.workspace import WorkspaceBuilder
    from nvflare.lighter.provision import prepare_project
    from nvflare.lighter.provisioner import Provisioner

    everyone = [{"name": host, "type": "server", "fed_learn_port": port, "admin_port": port}, *sites]
    participants = [participant | {"org": ORGANISATION} for participant in everyone]
    project = prepare_project({"api_version": 3, "name": "homeroom", "participants": participants})
    if root:
        project.serialized_root_cert = root.certificate.encode()
        project.root_private_key = load_pem_private_key(root.key.encode(), None)
    builders = [WorkspaceBuilder("master_template.yml"), StaticFileBuilder("config"), CertBuilder(_ROOT_DAYS)]
    with tempfile.TemporaryDirectory() as scratch:
        built = Provisioner(scratch, builders).provision(project, logger=logging.getLogger(__name__))
        if built.get(CtxKey.BUILD_ERROR):
            raise HomeroomError("FLARE could not issue the certificates, for the reason above. No kit was changed.")
        files = {
            kit.name: {
                str(path.relative_to(kit)): path.read_bytes()
                for path in kit.glob("*/*")
                if path.suffix in (".json", ".crt", ".key", ".pem") or path.name == "log_config.json.default"
            }
            for kit in Path(built[CtxKey.CURRENT_PROD_DIR]).iterdir()
        }
    key = built[CtxKey.ROOT_PRI_KEY].private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return Root(certificate=built[CtxKey.ROOT_CERT].public_bytes(Encoding.PEM).decode(), key=key.decode()), files


def flare_files(charter: Charter, root: Root | None) -> tuple[Root, dict[str, Files]]:
    """For each party. No administrator gets a certificate, and no site a job store, a launcher or a log streamer."""
    sites = [{"name": site(room), "type": "client"} for room in charter.rooms]
    root, issued = issue(charter.host, charter.port, sites, root)
    largest = MOST_BYTES + 2**20
    resources = {"format_version": 2, "allow_log_streaming": False, "components": [_RELAY]}
    common = {
        "local/authorization.json": {"format_version": "1.0", "permissions": {"project_admin": "none"}},
        "local/comm_config.json": {"max_message_size": largest, "streaming_max_blob_size": largest},
    }
    client = common | {"local/resources.json": resources | {"client": {"retry_timeout": 600}}}
    limits = {"admin_storage": "transfer", "max_num_clients": len(sites) + 1, "heart_beat_timeout": 600}
    server = common | {
        "local/resources.json": resources | {"servers": [limits]},
        "disabled_clients.json": {"disabled_clients": [site(room) for room in charter.revoked]},
    }
    files = {room: issued[site(room)] | _encoded(client) for room in charter.rooms}
    return root, files | {COORDINATOR: issued[charter.host] | _encoded(server)}


def expiry(files: Files) -> datetime:
    certificates = (content for path, content in files.items() if path.endswith(".crt"))
    return min(x509.load_pem_x509_certificate(content).not_valid_after_utc for content in certificates)


def _encoded(files: dict[str, Any]) -> Files:
    return {path: json.dumps(content, indent=1).encode() for path, content in files.items()}
