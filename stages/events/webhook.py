"""The `webhook` stage."""

import base64
import json
import re
from contextlib import suppress
from functools import cached_property
from typing import Annotated
from urllib.parse import quote

import urllib3
from pydantic import BeforeValidator

from framewire.core.errors import InputError
from framewire.stages.events.courier import Later, Link, Refused
from framewire.stages.events.sink import NetworkSink

ABOUT_THE_EVENT = (400, 409, 413, 415, 422)  # other statuses are about the address, the login or the server
LONGEST_RETRY_AFTER = 600  # seconds
LONGEST_ANSWER = 1 << 16  # bytes that are read to keep the connection


def _mapping(value: object) -> object:
    if isinstance(value, str):  # the usual message would show it, token and all
        raise ValueError("write them as a mapping, such as {Authorization: Bearer TOKEN}")
    return value


class Webhook(NetworkSink):
    """Posts each event, as JSON, to an HTTP server."""

    url: str  # http:// or https://; a login in it is sent as basic authentication
    headers: Annotated[dict[str, str], BeforeValidator(_mapping)] = {}  # such as Authorization, for a token

    @property
    def destination(self) -> str:
        return self.address("http")._replace(user="", password="").full

    def check(self) -> None:
        self.address("http")
        for place, (name, value) in enumerate(self.headers.items(), 1):
            if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value.strip())):
                raise InputError(
                    f"Header {place} cannot be sent. Write it as Name: value, in ASCII, on one line."
                )

    def link(self) -> Link:
        return _Server(self)


class _Server(Link):
    def __init__(self, stage: Webhook):
        self._stage, url = stage, stage.address("http")
        self.title = url._replace(path="").address  # a path can be a token
        self._headers = urllib3.HTTPHeaderDict(
            {"Content-Type": "application/json", "User-Agent": "framewire"}
        )
        if url.user or url.password:
            login = base64.b64encode(f"{url.user}:{url.password}".encode()).decode()
            self._headers["Authorization"] = f"Basic {login}"
        self._headers.update({name: value.strip() for name, value in stage.headers.items()})

    @cached_property
    def _pool(self) -> urllib3.PoolManager:
        context = self._stage.tls() if self.title.startswith("https") else None
        return urllib3.PoolManager(timeout=self._stage.timeout, retries=False, ssl_context=context)

    def tend(self) -> None:
        """It connects when there is something to send."""

    def send(self, payload: bytes) -> None:
        event = json.loads(payload)
        self._headers["Idempotency-Key"] = quote(f"{event['run']}:{event['id']}", ":", errors="replace")
        try:
            answer = self._pool.request(
                "POST",
                self._stage.destination,
                body=payload,
                headers=self._headers,
                redirect=False,
                preload_content=False,
            )
        except urllib3.exceptions.HTTPError as error:  # its own text can hold the URL
            cause = error.__cause__ or error.__context__
            raise cause if isinstance(cause, OSError) else Later("its answer is not HTTP") from None
        if answer.length_remaining is not None and answer.length_remaining <= LONGEST_ANSWER:
            answer.drain_conn()
        else:
            answer.close()
        answer.release_conn()
        if answer.status in ABOUT_THE_EVENT:
            raise Refused(f"status {answer.status}")
        if not 200 <= answer.status < 300:
            seconds = 0.0
            with suppress(urllib3.exceptions.InvalidHeader):
                seconds = min(urllib3.Retry().get_retry_after(answer) or 0, LONGEST_RETRY_AFTER)
            hint = ", a redirect, which is not followed" if answer.status < 400 else ""
            raise Later(f"status {answer.status}{hint}", seconds)

    def close(self) -> None:
        vars(self).pop("_pool", None)
