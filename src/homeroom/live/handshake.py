"""Why a broker's port gives no answer in MQTT. These probes go to that port alone, and send no password."""

import os
import socket
import ssl
from contextlib import suppress

from homeroom.errors import HomeroomError

_PATIENCE = 3.0  # seconds
_CONNECT = b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x0a\x00\x00"  # MQTT 3.1.1, with no name and no session
_CONNACK = b"\x20"
_OUT_OF_DATE, _OTHER_NAME = (9, 10), (62, 64)  # OpenSSL's X509_V_ERR codes

Address = tuple[str, int]


def tls_context() -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=os.environ.get("HOMEROOM_MQTT_CA"))
        if certificate := os.environ.get("HOMEROOM_MQTT_CERT"):
            context.load_cert_chain(certificate, os.environ.get("HOMEROOM_MQTT_KEY"), password="")
    except OSError as error:
        raise HomeroomError(
            f"Cannot load the files for TLS: {error.strerror}. "
            "Check that HOMEROOM_MQTT_CA, HOMEROOM_MQTT_CERT and HOMEROOM_MQTT_KEY name PEM files."
        ) from None
    return context


def mistake(address: Address, tls: ssl.SSLContext | None) -> str | None:
    """The cause and its mend, if it is one that trying again will not cure."""
    if tls is None:
        return "The broker's port speaks TLS. Write --mqtt with mqtts://." if _speaks_tls(address) else None
    error = _tls_error(address, tls)
    if isinstance(error, ssl.SSLCertVerificationError):
        return _untrusted(address, tls, error)
    if alert := _alert(error):
        return _rejected(alert)
    if error and _speaks_plain_mqtt(address):
        return "The broker's port does not speak TLS. Give --mqtt its port for TLS, usually 8883, or write mqtt://."
    return None


def _untrusted(address: Address, tls: ssl.SSLContext, error: ssl.SSLCertVerificationError) -> str:
    if tls.verify_flags & ssl.VERIFY_X509_STRICT:
        lenient = tls_context()
        lenient.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not isinstance(other := _tls_error(address, lenient, listen=False), ssl.SSLCertVerificationError):
            return (
                "The broker's certificate or its authority's fails the strict checks that Python makes from 3.13: "
                f"{error.verify_message}. Issue them again. An authority needs `keyUsage = keyCertSign` and a "
                "critical `basicConstraints = CA:TRUE`, and both need key identifiers."
            )
        error = other
    if error.verify_code in _OTHER_NAME:  # OpenSSL's text would repeat the address
        mend = "Give --mqtt the name that it was issued for."
        return f"The broker's certificate is not trusted: it is for another name. {mend}"
    mend = "Set HOMEROOM_MQTT_CA to its authority's file."
    mend = "Renew it, or set this machine's clock." if error.verify_code in _OUT_OF_DATE else mend
    return f"The broker's certificate is not trusted: {error.verify_message}. {mend}"


def _rejected(alert: str) -> str | None:
    # Before TLS 1.3, a missing certificate has no alert of its own.
    if not any(word in alert for word in ("certificate", "unknown ca", "handshake failure", "decrypt error")):
        return "The broker has no version of TLS from 1.2 on. Upgrade it." if "protocol version" in alert else None
    if os.environ.get("HOMEROOM_MQTT_CERT"):
        return (
            f"The broker refused the client certificate ({alert}). "
            "Set HOMEROOM_MQTT_CERT to one that is in date, from an authority that the broker trusts."
        )
    wants = "requires" if "certificate" in alert else "probably requires"
    return f"The broker {wants} a client certificate ({alert}). Set HOMEROOM_MQTT_CERT and HOMEROOM_MQTT_KEY."


def _alert(error: OSError | None) -> str:
    """The TLS alert with which the other side ended a connection, in words."""
    return (getattr(error, "reason", None) or "").partition("_ALERT_")[2].replace("_", " ").lower()


def _tls_error(address: Address, context: ssl.SSLContext, *, listen: bool = True) -> OSError | None:
    try:
        with (
            socket.create_connection(address, _PATIENCE) as plain,
            context.wrap_socket(plain, server_hostname=address[0]) as secure,
            suppress(TimeoutError),
        ):
            if listen:  # in TLS 1.3, a client learns that it was refused only after its handshake
                secure.recv(1)
    except OSError as error:
        return error
    return None


def _speaks_tls(address: Address) -> bool:
    error = _tls_error(address, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), listen=False)  # it trusts no authority
    return isinstance(error, ssl.SSLCertVerificationError) or bool(_alert(error))


def _speaks_plain_mqtt(address: Address) -> bool:
    with suppress(OSError), socket.create_connection(address, _PATIENCE) as plain:
        plain.sendall(_CONNECT)
        return plain.recv(1) == _CONNACK
    return False
