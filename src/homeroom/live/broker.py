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

from paho.mqtt.client import Client, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from homeroom.errors import HomeroomError
from homeroom.live.handshake import mistake, tls_context
from homeroom.live.payloads import MOST_BYTES

WINDOW = 2048  # messages that the broker may send before the first is acknowledged
_TICK = 0.1  # seconds
_LONGEST_PAUSE = 10.0
_ANSWER = 10.0  # seconds that the broker may take over one
_STALL = 10.0  # seconds between two looks at the socket, after which what it holds has waited
_LONGEST_BACKLOG = 60.0  # seconds; messages that go on without a lull for longer may as well be new
_VERSIONS = (MQTTv5, MQTTv311)
_OTHER_VERSION = "Unsupported protocol version"
_log = logging.getLogger("homeroom.live")


class Message(NamedTuple):
    topic: str
    payload: bytes
    number: int = 0  # the packet's, which a redelivery keeps
    qos: int = 0
    retained: bool = False
    again: bool = False  # the broker may have sent it before
    waited: bool | None = None  # in the broker's queue; None if that is not known


class Connected(NamedTuple):
    time: float  # seconds since 1970
    has_session: bool  # the broker remembered us


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    tls: ssl.SSLContext | None

    @classmethod
    def at(cls, url: str) -> Broker:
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
                return cls(parts.hostname, parts.port or usual, tls_context() if parts.scheme == "mqtts" else None)
        raise HomeroomError("--mqtt is not a broker's address. Write it like mqtt://localhost or mqtts://host:8883.")

    def client(self, version: MQTTProtocolVersion, name: str = "") -> Client:
        """In MQTT 3.1.1, one with a `name` has a lasting session."""
        clean = None if version == MQTTv5 else not name
        client = Client(
            CallbackAPIVersion.VERSION2, name, clean, protocol=version, reconnect_on_failure=False, manual_ack=True
        )
        if user := os.environ.get("HOMEROOM_MQTT_USERNAME"):
            client.username_pw_set(user, os.environ.get("HOMEROOM_MQTT_PASSWORD"))
        if self.tls:
            client.tls_set_context(self.tls)
        return client

    def publish(self, topic: str, payload: str) -> bool:
        """Send one message on a connection of its own, and say whether the broker took it."""
        for version in _VERSIONS:
            if (taken := self._publish(version, topic, payload)) is not None:
                return taken
        return False

    def _publish(self, version: MQTTProtocolVersion, topic: str, payload: str) -> bool | None:
        """None if the broker accepts no connection in this version."""
        client, answers, is_sent = self.client(version), list[Any](), False
        client.on_publish = lambda _client, _data, _number, reason, _properties: answers.append(reason)
        client.connect(self.host, self.port)
        deadline = time.monotonic() + _ANSWER
        while not answers and time.monotonic() < deadline and not client.loop(_TICK):
            if client.is_connected() and not is_sent:
                client.publish(topic, payload, qos=1)
                is_sent = True
        client.disconnect()
        return (bool(answers) and not answers[0].is_failure) if is_sent else None


class Subscription:
    """A lasting session: the broker keeps QoS 1 messages until they are acknowledged, also while we are away.

    It speaks MQTT 5, or 3.1.1 to a broker that refuses that or, like The Things Stack, hangs up on it.
    """

    def __init__(
        self, broker: Broker, name: str, filters: list[str], stale: list[str], on_subscribed: Callable[[], None]
    ) -> None:
        self._broker, self._name, self._filters, self._stale = broker, name, filters, stale
        self._on_subscribed = on_subscribed
        self._speak(_VERSIONS[0])
        self._waiting: list[Message] = []
        self._pause, self._retry, self._has_worked = _TICK, 0.0, False
        self._asked: float | None = None  # when a connection that has had no answer yet was opened
        self._backlog: float | None = None  # since when messages have been coming from the broker's queue
        self._is_subscribed = self._has_received = False  # on this connection
        self._was_busy, self._busy = False, 0.0  # whether the last look found messages, and when one last did
        self._looked = self._lull = 0.0
        self.connected: Connected | None = None  # the latest connection

    @property
    def is_connected(self) -> bool:
        return self._client.is_connected()

    def receive(self) -> list[Message]:
        """All that has arrived, after a short wait if nothing has. It connects again as needed."""
        client, now = self._client, time.monotonic()
        if (socket := client.socket()) is None:
            if self._asked is None:
                self._connect()
            else:
                self._unanswered()
            return []
        if self._was_busy:  # a batch has only now been acknowledged, and the broker was waiting for that
            self._busy = now
        if now - self._looked > _STALL:
            self._backlog = self._busy = now
        select.select([socket], [socket] if client.want_write() else [], [], _TICK)
        count = -1
        while count < len(self._waiting) < WINDOW:
            count = len(self._waiting)
            client.loop_read()
        client.loop_write()
        client.loop_misc()
        messages, self._waiting, self._looked = self._waiting, [], time.monotonic()
        self._was_busy = bool(messages)
        if messages:
            self._backlog = self._looked if len(messages) >= WINDOW else self._backlog
        elif self._is_subscribed and self._looked - self._busy >= self._lull:
            self._backlog = None
        if self._asked is not None and self._looked - self._asked > _ANSWER:
            client.disconnect()
        return messages

    def acknowledge(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self._client.ack(message.number, message.qos)

    def close(self) -> None:
        self._client.disconnect()

    def _speak(self, version: MQTTProtocolVersion) -> None:
        self._version, self._client = version, self._broker.client(version, self._name)
        self._client.on_connect, self._client.on_subscribe = self._connected, self._subscribed
        self._client.on_message = self._received

    def _connect(self) -> None:
        if time.monotonic() < self._retry:
            time.sleep(_TICK)
            return
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        self._retry = time.monotonic() + self._pause
        asked = Properties(PacketTypes.CONNECT)
        asked.SessionExpiryInterval, asked.ReceiveMaximum, asked.MaximumPacketSize = 2**32 - 1, WINDOW, 4 * MOST_BYTES
        lasting: dict[str, Any] = {"clean_start": False, "properties": asked} if self._version == MQTTv5 else {}
        lasting = lasting if self._name else {}  # as for a check, which must leave no queue behind
        try:
            self._client.connect(self._broker.host, self._broker.port, **lasting)
        except (ssl.SSLError, ConnectionResetError, BrokenPipeError, TimeoutError) as error:
            self._explain(f"Cannot reach the broker: {error.strerror or 'it does not answer'}. Trying again.")
        except OSError as error:
            _log.warning("Cannot reach the broker: %s. Trying again.", error.strerror or type(error).__name__)
        else:
            self._asked = self._looked = time.monotonic()
            self._is_subscribed = self._has_received = False

    def _unanswered(self) -> None:
        """Until one version has worked, they take turns."""
        self._asked, has_tried_all = None, self._has_worked or self._version == _VERSIONS[-1]
        if not self._has_worked:
            self._speak(_VERSIONS[0] if has_tried_all else _VERSIONS[-1])
        if has_tried_all:
            self._explain("The broker's port takes a connection, but does not answer in MQTT. Trying again.")
        else:
            self._retry = 0.0

    def _explain(self, otherwise: str) -> None:
        if why := mistake((self._broker.host, self._broker.port), self._broker.tls):
            self._refused(why)
        else:
            _log.warning(otherwise)

    def _refused(self, why: str) -> None:
        """At the start this is a mistake to mend. Later it may pass, and silent devices must still be reported."""
        if not self._has_worked:
            raise HomeroomError(why)
        _log.warning(why)

    def _connected(self, client: Client, _data: Any, flags: Any, reason: Any, _properties: Any) -> None:
        if reason == _OTHER_VERSION and self._version == MQTTv5 and not self._has_worked:
            return
        now, asked, self._asked = time.monotonic(), self._asked, None
        if reason.is_failure:
            mend = "Check HOMEROOM_MQTT_USERNAME and HOMEROOM_MQTT_PASSWORD."
            mend = "It must speak MQTT 5 or 3.1.1." if reason == _OTHER_VERSION else mend
            self._refused(f"The broker refused the connection: {reason}. {mend}")
            return
        self.connected = Connected(time.time(), flags.session_present)
        # A queue comes in windows, a round trip apart, so a longer lull shows that it is empty.
        self._backlog, self._busy = now if flags.session_present else None, now
        self._lull = 2 * (_TICK + now - (asked or now))
        if self._stale:
            client.unsubscribe(self._stale)
        client.subscribe([(one, 1) for one in self._filters])

    def _subscribed(self, _client: Client, _data: Any, _number: int, reasons: list[Any], _properties: Any) -> None:
        if failures := [reason for reason in reasons if reason.is_failure]:
            self._refused(f"The broker refused a subscription: {failures[0]}. Let this user read [live.topics].")
            return
        self._pause, self._has_worked, self._is_subscribed = _TICK, True, True
        if not self._has_received:  # a queue starts as soon as the connection is accepted
            self._backlog = None
        self._on_subscribed()
        _log.info("Connected to the broker%s.", "" if self._version == MQTTv5 else ", in MQTT 3.1.1")

    def _received(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        try:
            topic = message.topic
        except UnicodeDecodeError:
            topic = ""
        self._has_received, waited = True, self._backlog is not None
        is_unsure = self._backlog is not None and time.monotonic() - self._backlog > _LONGEST_BACKLOG
        flags = bool(message.retain), bool(message.dup), None if is_unsure else waited
        self._waiting.append(Message(topic, bytes(message.payload), message.mid, message.qos, *flags))
