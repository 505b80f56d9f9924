"""Where the console listens, and whom it believes."""

import ssl
from datetime import UTC, datetime, timedelta
from http.client import HTTPSConnection
from ipaddress import ip_address
from pathlib import Path

import pytest
from campuses import homeroom_says
from consoles import free_port, serving
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from homeroom import HomeroomError
from homeroom.console.address import Address


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"host": "0.0.0.0"}, "in the clear"),
        ({"host": "edge.invalid", "url": "https://edge.invalid"}, "in the clear"),
        ({"host": "::", "cert": Path("a.pem")}, "Give --url"),
        ({"proxy": "127.0.0.1"}, "Give --url"),
        ({"proxy": "127.0.0.1", "url": "http://school.invalid"}, "--url must be like https"),
        ({"proxy": "127.0.0.1", "url": "https://school.invalid/homeroom"}, "with no path"),
        ({"proxy": "nginx", "url": "https://school.invalid"}, "IP address"),
        ({"url": "http://school.invalid"}, "must be on this machine"),
        ({"key": Path("a.key")}, "needs --cert"),
    ],
)
def test_an_address_that_would_expose_passwords_is_refused(given, said):
    with pytest.raises(HomeroomError, match=said):
        Address(**given)


def certificate(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=console")
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    made = made.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(made.sign(key, hashes.SHA256()).public_bytes(pem) + secret)
    return path


def test_behind_a_proxy_only_it_is_answered_under_tls_and_each_client_has_its_own_limit(tmp_path):
    (campus := tmp_path / "campus").mkdir()
    cert, origin = certificate(tmp_path / "cert.pem"), "https://school.invalid"
    words = "serve", tmp_path / "run", "--campus", campus, "--cert", cert, "--proxy", "127.0.0.1", "--url", origin
    trust, port = ssl.create_default_context(cafile=cert), free_port()
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT

    def ask(method, body=None, source="127.0.0.1", **headers):
        connection = HTTPSConnection("127.0.0.1", port, context=trust, source_address=(source, 0))
        connection.request(method, "/login", body, {"Host": "school.invalid"} | headers)
        return connection.getresponse()

    with serving(tmp_path / "log", *words, port=port) as server:
        assert server.links[0].startswith(f"{origin}/welcome/")
        assert ask("GET", source="127.0.0.2").status == 403
        cookie = ask("GET").getheader("Set-Cookie")
        assert "Secure" in cookie and "HttpOnly" in cookie
        pair = cookie.partition(";")[0].strip()
        form = f"username=admin&csrfmiddlewaretoken={pair.partition('=')[2]}"

        def guess(forwarded):
            kind = {"Content-Type": "application/x-www-form-urlencoded", "X-Forwarded-For": forwarded}
            return ask("POST", form, Cookie=pair, Origin=origin, **kind).status

        assert [guess(f"made-up-{number}, client-a") for number in range(6)] == [401] * 5 + [429]
        assert guess("client-b") == 401
        assert "Another `homeroom serve`" in homeroom_says(*words, "--port", "0").stderr
        assert f"{origin}/welcome/2/" in homeroom_says("invite", "office", "--role", "head", "--campus", campus).stdout
    assert all(path.stat().st_mode & 0o077 == 0 for path in (campus / ".console", *campus.glob(".console/*")))
