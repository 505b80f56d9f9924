"""The connection to the MQTT broker."""

import logging
import os
import select
import ssl
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from paho.mqtt.client import Client, MQTTMessage, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from homeroom.errors import HomeroomError
from homeroom.live.payloads import MOST_BYTES

WINDOW = 2048  # messages that the broker may send before the first is acknowledged
_TICK = 0.1  # seconds
_LONGEST_PAUSE = 10.0
_log = logging.getLogger("homeroom.live")


class Message(NamedTuple):
    topic: str
    payload: bytes
    number: int = 0  # the packet's, which a redelivery keeps
    qos: int = 0
    retained: bool = False
    again: bool = False  # the broker may have sent it before


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    tls: ssl.SSLContext | None

    @classmethod
    def at(cls, url: str) -> "Broker":
        # No message repeats the URL, in case it holds a password.
        if "@" in url:
            raise HomeroomError(
                "--mqtt holds credentials, which other users of this machine could read. "
                "Set HOMEROOM_MQTT_USERNAME and HOMEROOM_MQTT_PASSWORD instead."
            )
        with suppress(ValueError, KeyError):
            parts = urlsplit(url)
            usual = {"mqtt": 1883, "mqtts": 8883}[parts.scheme]
            if parts.hostname and parts.hostname.encode("idna"):
                return cls(parts.hostname, parts.port or usual, _tls() if parts.scheme == "mqtts" else None)
        raise HomeroomError("--mqtt is not a broker's address. Write it like mqtt://localhost or mqtts://host:8883.")

    def client(self, name: str = "") -> Client:
        client = Client(CallbackAPIVersion.VERSION2, name, protocol=MQTTv5, manual_ack=True)
        if user := os.environ.get("HOMEROOM_MQTT_USERNAME"):
            client.username_pw_set(user, os.environ.get("HOMEROOM_MQTT_PASSWORD"))
        if self.tls:
            client.tls_set_context(self.tls)
        return client

    def publish(self, topic: str, payload: str) -> bool:
        """Send one message on a connection of its own, and say whether the broker took it."""
        client, answers = self.client(), list[Any]()
        client.on_publish = lambda _client, _data, _number, reason, _properties: answers.append(reason)
        client.connect(self.host, self.port)
        client.publish(topic, payload, qos=1)
        deadline = time.monotonic() + 10
        while not answers and time.monotonic() < deadline and not client.loop(_TICK):
            pass
        client.disconnect()
        return bool(answers) and not answers[0].is_failure


def _tls() -> ssl.SSLContext:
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


class Subscription:
    """A lasting session: the broker keeps QoS 1 messages until they are acknowledged, also while we are away."""

    def __init__(
        self, broker: Broker, name: str, filters: list[str], stale: list[str], on_subscribed: Callable[[], None]
    ) -> None:
        self._broker, self._filters, self._stale, self._on_subscribed = broker, filters, stale, on_subscribed
        self._client = broker.client(name)
        self._client.on_connect, self._client.on_subscribe = self._connected, self._subscribed
        self._client.on_message = self._received
        self._waiting: list[Message] = []
        self._pause, self._retry, self._has_worked = _TICK, 0.0, False

    @property
    def is_connected(self) -> bool:
        return self._client.is_connected()

    def receive(self) -> list[Message]:
        """All that has arrived, after a short wait if nothing has. It connects again as needed."""
        client = self._client
        if (socket := client.socket()) is None:
            self._connect()
            return []
        select.select([socket], [socket] if client.want_write() else [], [], _TICK)
        count = -1
        while count < len(self._waiting) < WINDOW:
            count = len(self._waiting)
            client.loop_read()
        client.loop_write()
        client.loop_misc()
        messages, self._waiting = self._waiting, []
        return messages

    def acknowledge(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self._client.ack(message.number, message.qos)

    def close(self) -> None:
        self._client.disconnect()

    def _connect(self) -> None:
        if time.monotonic() < self._retry:
            time.sleep(_TICK)
            return
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        self._retry = time.monotonic() + self._pause
        asked = Properties(PacketTypes.CONNECT)
        asked.SessionExpiryInterval, asked.ReceiveMaximum, asked.MaximumPacketSize = 2**32 - 1, WINDOW, 4 * MOST_BYTES
        try:
            self._client.connect(self._broker.host, self._broker.port, clean_start=False, properties=asked)
        except ssl.SSLCertVerificationError as error:
            self._refused(
                f"The broker's certificate is not trusted: {error.verify_message}. "
                "Set HOMEROOM_MQTT_CA to its authority's file, and use the name that it was issued for."
            )
        except OSError as error:
            _log.warning("Cannot reach the broker: %s. Trying again.", error.strerror or type(error).__name__)

    def _refused(self, why: str) -> None:
        """At the start this is a mistake to mend. Later it may pass, and silent devices must still be reported."""
        if not self._has_worked:
            raise HomeroomError(why)
        _log.warning(why)

    def _connected(self, client: Client, _data: Any, flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            mend = "Check HOMEROOM_MQTT_USERNAME and HOMEROOM_MQTT_PASSWORD, and that it speaks MQTT 5."
            self._refused(f"The broker refused the connection: {reason}. {mend}")
            return
        if self._has_worked and not flags.session_present:
            _log.warning("The broker forgot this session, so readings may be lost. Turn on its persistence.")
        if self._stale:
            client.unsubscribe(self._stale)
        client.subscribe([(one, 1) for one in self._filters])

    def _subscribed(self, _client: Client, _data: Any, _number: int, reasons: list[Any], _properties: Any) -> None:
        if failures := [reason for reason in reasons if reason.is_failure]:
            self._refused(f"The broker refused a subscription: {failures[0]}. Let this user read [live.topics].")
            return
        self._pause, self._has_worked = _TICK, True
        self._on_subscribed()
        _log.info("Connected to the broker.")

    def _received(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        try:
            topic = message.topic
        except UnicodeDecodeError:
            topic = ""
        self._waiting.append(
            Message(topic, bytes(message.payload), message.mid, message.qos, bool(message.retain), bool(message.dup))
        )
