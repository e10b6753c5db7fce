"""Reads the output of one job or task, and goes on where a stream broke off."""

from __future__ import annotations

import base64
import time
import warnings
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlencode

from ._brokers import READ_TIMEOUT, WRITE_TIMEOUT, Backoff, Brokers, Json, Request, Unanswered

# A followed stream that has lasted so many seconds was not turned away, even if it has brought nothing.
SETTLED_AFTER = 2.0


class Chunk(NamedTuple):
    attempt: int
    rank: int
    data: bytes


class Reader:
    """One caller's place in the output. An attempt of 0 leaves it to the brokers where to start."""

    def __init__(self, brokers: Brokers, job_path: str, attempt: int) -> None:
        self._brokers = brokers
        self._job_path = job_path
        self._attempt = attempt
        self._offsets: dict[int, int] = {}

    def read(self, query: Json) -> Iterator[Chunk]:
        """Yields what a query asks for, apart from what this reader has yielded before."""
        follows = "follow" in query
        backoff = Backoff()
        while True:
            began = time.monotonic()
            request = Request("GET", self._path(query), timeout=READ_TIMEOUT if follows else WRITE_TIMEOUT)
            try:
                for result in self._brokers.stream_once(request):
                    backoff = Backoff()
                    yield self._advance(result)
                return
            except Unanswered as failure:
                error = failure.error
            if follows and time.monotonic() - began > SETTLED_AFTER:
                # A quiet job and a dead broker sound the same. This call fails if no broker is left.
                self._brokers.get(self._job_path)
                backoff = Backoff()
            if not backoff.pause():
                raise error

    def _path(self, query: Json) -> str:
        parameters = {name: value for name, value in query.items() if value is not None}
        parameters["after.attempt"] = self._attempt
        for rank, offset in self._offsets.items():
            parameters[f"after.offsets[{rank}]"] = offset
        return f"{self._job_path}/logs?{urlencode(parameters)}"

    def _advance(self, result: Json) -> Chunk:
        chunk = Chunk(result["attempt"], result["rank"], base64.b64decode(result["data"]))
        if chunk.attempt != self._attempt:
            self._attempt = chunk.attempt
            self._offsets.clear()
        dropped = int(result["dropped"])
        passed = int(result.get("skipped", 0)) + dropped + len(chunk.data)
        self._offsets[chunk.rank] = self._offsets.get(chunk.rank, 0) + passed
        if dropped:
            warnings.warn(f"{dropped} bytes of rank {chunk.rank} are no longer kept")
        return chunk
