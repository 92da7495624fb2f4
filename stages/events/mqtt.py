"""The `mqtt` stage."""

import json
import math
import time
import uuid
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from framewire.core.errors import InputError
from framewire.stages.events.courier import Later, Link, Refused
from framewire.stages.events.sink import NetworkSink

KEEP_ALIVE = 15  # seconds
ANNOUNCE_EVERY = 30.0  # an earlier connection's will can come after this one has said `online`
LONGEST_LEVEL = 200  # characters
PACKET_OVERHEAD = 10  # bytes, at most


class Mqtt(NetworkSink):
    """Publishes each event, as JSON, to an MQTT broker."""

    url: str = "mqtt://127.0.0.1"  # mqtt://host:1883, or mqtts://host:8883 for TLS
    topic: str = "framewire"  # events go to TOPIC/STREAM/TYPE, and availability to TOPIC/status
    username: str = ""  # or put it in the URL
    password: str = ""  # best given as "${NAME}", from the environment
    client_id: str = ""  # by default a new one for each run

    @property
    def destination(self) -> str:
        return f"{self.link().title}/{self.topic}"

    def check(self) -> None:
        url = self.address("mqtt")
        if url.path.strip("/") or url.query:
            raise InputError("`url` takes only a host and a port. Give the topic as `topic`.")
        if (
            not all(level and level == _level(level) for level in self.topic.split("/"))
            or self.topic[0] == "$"
        ):
            raise InputError("`topic` must be names joined by /, without + # % or a leading $: site/cameras.")
        if (self.password or url.password) and not (self.username or url.user):
            raise InputError("A password needs a `username`.")

    def link(self) -> Link:
        return _Broker(self)


def _level(name: object) -> str:
    """One level of a topic, with no wildcard, and nothing for which a broker would drop the connection."""
    return "".join(
        letter if letter.isprintable() and letter not in "/+#%" else quote(letter, "", errors="replace")
        for letter in str(name)[:LONGEST_LEVEL]
    )


class _Broker(Link):
    """Each connection has a new client, so that only the spool ever sends an event again."""

    def __init__(self, stage: Mqtt):
        self._stage, url = stage, stage.address("mqtt")
        self._url, self._port = url, url.port or (8883 if url.scheme == "mqtts" else 1883)
        self.title = url._replace(port=self._port, path="").address
        self._id, self._status = (
            stage.client_id or f"framewire{uuid.uuid4().hex[:14]}",
            f"{stage.topic}/status",
        )
        self._protocol = paho.MQTTv5  # which, unlike 3.1.1, says when a message is not allowed
        self._client: paho.Client | None = None
        self._answer: tuple[Any, Any] | None = None  # the reason and properties of the last acknowledgement
        self._announce_at, self._longest = 0.0, math.inf

    def tend(self) -> None:
        if not self._client or self._client.loop(0) or not self._client.is_connected():
            self._connect()
        if time.monotonic() >= self._announce_at:
            self._publish(self._status, b"online", retain=True)
            self._announce_at = time.monotonic() + ANNOUNCE_EVERY

    def send(self, payload: bytes) -> None:
        event = json.loads(payload)
        topic = f"{self._stage.topic}/{_level(event['stream'])}/{_level(event['type'])}"
        if len(topic.encode()) + len(payload) + PACKET_OVERHEAD > self._longest:
            raise Refused("it is larger than the broker allows")
        if (reason := self._publish(topic, payload)).is_failure:
            raise (Later if reason == "Quota exceeded" else Refused)(str(reason))

    def close(self) -> None:
        """With no goodbye, so that the broker publishes the will, as it does when the process ends."""
        if self._client and (socket := self._client.socket()):
            socket.close()
        self._client = None

    def _connect(self) -> None:
        self.close()
        stage, url = self._stage, self._url
        client = paho.Client(CallbackAPIVersion.VERSION2, self._id, protocol=self._protocol)
        client.on_connect = client.on_publish = lambda *details: setattr(self, "_answer", details[-2:])
        client.connect_timeout = stage.timeout
        client.will_set(self._status, b"offline", qos=1, retain=True)
        if stage.username or url.user:
            client.username_pw_set(stage.username or url.user, stage.password or url.password or None)
        if url.scheme == "mqtts":
            client.tls_set_context(stage.tls())
        self._client, self._announce_at = client, 0.0
        reason, properties = self._ask(lambda: client.connect(url.host.strip("[]"), self._port, KEEP_ALIVE))
        self._longest = getattr(properties, "MaximumPacketSize", math.inf)
        if reason.is_failure:
            self.close()
            if reason == "Unsupported protocol version" and self._protocol == paho.MQTTv5:
                self._protocol = paho.MQTTv311
                return self._connect()
            raise Later(f"the broker refused the login ({reason}). Check `username` and `password`")
        return None

    def _publish(self, topic: str, payload: bytes, retain: bool = False) -> Any:
        client = self._client
        assert client
        return self._ask(lambda: client.publish(topic, payload, qos=1, retain=retain))[0]

    def _ask(self, question: Callable[[], object]) -> tuple[Any, Any]:
        assert self._client
        self._answer = None
        try:
            question()
            end = time.monotonic() + self._stage.timeout
            while not self._answer and time.monotonic() < end and not self._client.loop(0.1):
                pass
            if not self._answer:
                raise Later("the broker hung up or did not answer. If this lasts, check its port and TLS")
        except Exception:
            self.close()
            raise
        return self._answer
