"""A job that exists, or one task of an array."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote

from ._brokers import FIRST_PAUSE, READ_TIMEOUT, Brokers, Json, Request, Unanswered
from ._errors import Error
from ._lines import lines_of
from ._output import Chunk, Reader

FINAL_STATES = ("Succeeded", "Failed", "Cancelled")

# The output of a whole array is read if it has no more tasks than this.
MOST_READ_TASKS = 1000


@dataclass(frozen=True)
class _Wanted:
    rank: int | None
    attempt: int | None
    tail: int | None
    follow: bool


class Job:
    """Get one from a Client. It goes by its id, so a later job of the same name is another job."""

    def __init__(self, brokers: Brokers, id: str, name: str) -> None:
        self._brokers = brokers
        self.id = id
        self.name = name

    def __repr__(self) -> str:
        return f"<muster.Job {self.name} {self.id}>"

    def document(self) -> Json:
        """Returns the job as `muster get job -o json` prints it. A task has its matrix's values in its `env`."""
        return {"kind": "Job", **self._brokers.get(_path_of(self.id))}

    def status(self) -> Json:
        """Returns the job's status as it is now, with keys such as "state", "reason" and "attempts"."""
        status: Json = self.document()["status"]
        return status

    def wait(self, timeout: float | None = None) -> str:
        """Returns "Succeeded", "Failed" or "Cancelled". Raises TimeoutError after so many seconds; the job goes on."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            # A long wait and a dead broker sound the same. This call fails if no broker is left.
            state: str = self.status()["state"]
            if state in FINAL_STATES:
                return state
            left = deadline - time.monotonic()
            if left <= 0:
                raise TimeoutError(f'job "{self.name}" is still {state} after {timeout} seconds')
            request = Request("POST", "/wait", json.dumps(self._selection()).encode(), timeout=min(left, READ_TIMEOUT))
            try:
                counts = self._brokers.try_once(request)
            except Unanswered:
                time.sleep(FIRST_PAUSE)
            else:
                return max(FINAL_STATES, key=lambda final: int(counts[final.lower()]))

    def cancel(self) -> None:
        """Asks for the job to be stopped, and does not wait for that. A finished job stays as it is."""
        self._brokers.post("/cancel", self._selection())

    def tasks(self) -> list[Job]:
        """Returns the tasks of an array, in the order of their indexes."""
        count = _task_count(self.status())
        if count == 0:
            raise Error(f'job "{self.name}" is not an array', "NotAnArray", {"job": self.name})
        return [self._task(index) for index in range(count)]

    def task(self, index: int) -> Job:
        """Returns one task of an array, counted from 0."""
        return find_job(self._brokers, f"{self.id}:{index}")

    def logs(self, *, rank: int | None = None, attempt: int | None = None, tail: int | None = None) -> str:
        """Returns the output so far: by default, all that each pod of the latest attempt has written."""
        return "".join(self._lines(_Wanted(rank, attempt, tail, follow=False)))

    def follow(self, *, rank: int | None = None, attempt: int | None = None, tail: int | None = None) -> Iterator[str]:
        """Yields the output line by line, each with its end, until the job or the attempt named has ended.

        A line with a carriage return, such as a progress bar, comes in parts as it is drawn.
        """
        return self._lines(_Wanted(rank, attempt, tail, follow=True))

    def _selection(self) -> Json:
        return {"selector": {"jobs": [self.id]}}

    def _task(self, index: int) -> Job:
        return Job(self._brokers, f"{self.id}:{index}", f"{self.name}:{index}")

    def _lines(self, wanted: _Wanted) -> Iterator[str]:
        document = self.document()
        is_ranked = wanted.rank is None and sum(pods["count"] for pods in document["podSets"]) > 1
        count = _task_count(document["status"])
        if 0 < count <= MOST_READ_TASKS:
            yield from self._lines_of_tasks(wanted, count, is_ranked)
        else:
            yield from lines_of(self._chunks(wanted, document["status"]), None, is_ranked)

    def _lines_of_tasks(self, wanted: _Wanted, count: int, is_ranked: bool) -> Iterator[str]:
        without_attempt = 0
        for index in range(count):
            task = self._task(index)
            try:
                yield from lines_of(task._chunks(wanted, task.status()), index, is_ranked)
            except Error as error:
                # Not every task has had as many attempts, but one must have.
                without_attempt += 1
                if error.code != "NoSuchAttempt" or without_attempt == count:
                    raise

    def _chunks(self, wanted: _Wanted, status: Json) -> Iterator[Chunk]:
        # The first attempt is fixed here, since a later one may be the latest by the time that a stream is resumed.
        is_final = status["state"] in FINAL_STATES
        first = wanted.attempt or status["attempt"] or (0 if is_final else 1)
        reader = Reader(self._brokers, _path_of(self.id), first)
        query = {"rank": wanted.rank, "attempt": wanted.attempt}
        # The last lines are read apart. A followed stream that was resumed with a tail would skip new lines too.
        has_last_lines = wanted.tail is not None and first <= status["attempt"]
        if has_last_lines or not wanted.follow:
            yield from reader.read({**query, "tail": wanted.tail})
        if wanted.follow:
            yield from reader.read({**query, "follow": "true"})


def find_job(brokers: Brokers, name_or_id: str) -> Job:
    if not name_or_id:
        raise Error("the job's name is empty", "NotFound", {"kind": "job", "name": ""})
    document = brokers.get(_path_of(name_or_id))
    return Job(brokers, document["status"]["id"], document["name"])


def _path_of(job: str) -> str:
    return "/jobs/" + quote(job, safe=":")


def _task_count(status: Json) -> int:
    return sum((status.get("tasks") or {}).values())
