"""Calls of the JSON API, taken to one broker after another until one answers.

This uses http.client and not urllib, which would follow redirects and show the token to a proxy from the environment.
Each try has its own connection, so threads can share a client.
"""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any

from ._config import Address, Config
from ._errors import Error, error_of

Json = dict[str, Any]

# All of these are in seconds.
RETRY_FOR = 10.0
FIRST_PAUSE = 0.02
CONNECT_TIMEOUT = 5.0
READ_TIMEOUT = 15.0
WRITE_TIMEOUT = 60.0

# These are gRPC's INTERNAL, which stands for a response that broke off, and UNAVAILABLE.
_UNANSWERED_CODES = (13, 14)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: bytes | None = None
    content_type: str = "application/json"
    # The broker may be silent for so long.
    timeout: float = READ_TIMEOUT
    # All tries of a request have the same key, so that it takes effect once.
    key: str = field(default_factory=lambda: secrets.token_hex(16))


class Unanswered(Exception):
    """One try has had no answer, or only a part of it. Another may go better."""

    def __init__(self, error: Error, was_taken: bool = True) -> None:
        super().__init__(error)
        self.error = error
        # A leader may have got the request.
        self.was_taken = was_taken


class Backoff:
    """The pauses between the tries of one call."""

    def __init__(self) -> None:
        self._first_failure: float | None = None

    def pause(self) -> bool:
        """Waits a moment after a failure. Returns False if it is time to give up."""
        now = time.monotonic()
        if self._first_failure is None:
            self._first_failure = now
        passed = now - self._first_failure
        if passed >= RETRY_FOR:
            return False
        time.sleep(FIRST_PAUSE + passed / 20)
        return True


class Brokers:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._current = 0
        self._were_reached = False

    def get(self, path: str) -> Json:
        return self.call(Request("GET", path))

    def post(self, path: str, body: object, content_type: str = "application/json") -> Json:
        return self.call(Request("POST", path, json.dumps(body).encode(), content_type, WRITE_TIMEOUT))

    def call(self, request: Request) -> Json:
        """Sends a request until it is answered, for a bounded time."""
        backoff = Backoff()
        untried = len(self._config.addresses)
        leader_may_have_it = False
        while True:
            try:
                return self.try_once(request)
            except Unanswered as failure:
                error = failure.error
                leader_may_have_it = leader_may_have_it or failure.was_taken
            untried -= 1
            # Brokers that were never reached are more likely a wrong config than a change of leader.
            is_worth_trying = untried > 0 or self._were_reached
            if not is_worth_trying or not backoff.pause():
                break
        if request.method == "POST" and leader_may_have_it and not error.in_doubt:
            error = Error(f"{error}; the request may or may not have taken effect", error.code, error.arguments)
            error.in_doubt = True
        raise error

    def try_once(self, request: Request) -> Json:
        with self._exchange(request) as response:
            return _parse(response.read())

    def stream_once(self, request: Request) -> Iterator[Json]:
        with self._exchange(request) as response:
            for line in _lines(response):
                message = _parse(line)
                if "result" not in message:
                    raise _failure_of(message)
                yield message["result"]

    @contextmanager
    def _exchange(self, request: Request) -> Iterator[HTTPResponse]:
        """Gives the response of the current broker. If that has no answer, the next one becomes current."""
        index = self._current
        address = self._config.addresses[index]
        is_connected = False
        try:
            with closing(self._connect(address)) as connection:
                is_connected = True
                self._were_reached = True
                with self._send(connection, request) as response:
                    _check(response, address)
                    yield response
        except (Unanswered, OSError, HTTPException) as problem:
            self._current = (index + 1) % len(self._config.addresses)
            if isinstance(problem, Unanswered):
                raise
            raise Unanswered(_unreachable(address, str(problem)), was_taken=is_connected) from problem

    def _connect(self, address: Address) -> HTTPConnection:
        if self._config.tls is None:
            connection = HTTPConnection(address.host, address.port, timeout=CONNECT_TIMEOUT)
        else:
            connection = HTTPSConnection(address.host, address.port, timeout=CONNECT_TIMEOUT, context=self._config.tls)
        try:
            connection.connect()
        except OSError:
            connection.close()
            raise
        return connection

    def _send(self, connection: HTTPConnection, request: Request) -> HTTPResponse:
        headers = {
            "Authorization": f"Bearer {self._config.token}",
            "Content-Type": request.content_type,
            "Idempotency-Key": request.key,
        }
        connection.sock.settimeout(request.timeout)
        # A broker may refuse a large request without reading all of it. Its answer says why.
        with suppress(ConnectionError):
            connection.request(request.method, "/v1" + request.path, request.body, headers)
        return connection.getresponse()


def _check(response: HTTPResponse, address: Address) -> None:
    if response.status == 200:
        return
    with suppress(HTTPException):
        message = _parse(response.read())
        if "error" in message or "code" in message:
            raise _failure_of(message, was_taken=response.getheader("Muster-Untaken") is None)
    # This comes from something else than a broker, such as a load balancer in front of it.
    error = _unreachable(address, f"HTTP status {response.status} {response.reason}")
    raise Unanswered(error) if response.status in (502, 503, 504) else error


def _lines(response: HTTPResponse) -> Iterator[bytes]:
    """The response's own readline is of no use here, since it takes a broken connection for the end."""
    partial = b""
    while data := response.read1(1 << 20):
        *whole, partial = (partial + data).split(b"\n")
        yield from whole
    if partial:
        yield partial


def _parse(text: bytes) -> Json:
    with suppress(ValueError):
        message = json.loads(text)
        if isinstance(message, dict):
            return message
    raise HTTPException("the answer broke off, or is not JSON")


def _failure_of(message: Json, was_taken: bool = True) -> Exception:
    # A stream wraps its own error. That of a broker which has lost its leader in the middle of a stream comes bare.
    status = message["error"] if isinstance(message.get("error"), dict) else message
    if status.get("code") in _UNANSWERED_CODES:
        return Unanswered(error_of(status), was_taken)
    return error_of(status)


def _unreachable(address: Address, problem: str) -> Error:
    arguments = {"address": str(address), "problem": problem}
    return Error(f"no broker answers at {address}: {problem}", "Unreachable", arguments)
