"""Turns the chunks of several pods into whole lines, each of which says whose it is."""

from __future__ import annotations

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator

from ._output import Chunk

# A line of more characters than this comes in parts, so that memory stays bounded.
LONGEST_LINE = 1 << 20

# After such a carriage return, a progress bar draws its line anew.
_REDRAW = re.compile(r"\r(?=[^\r\n])")


def lines_of(chunks: Iterable[Chunk], task: int | None, is_ranked: bool) -> Iterator[str]:
    """Starts each line with [task], [rank] or [task/rank]. With neither, it leaves the text as it was written."""
    for _, of_attempt in itertools.groupby(chunks, lambda chunk: chunk.attempt):
        pods: dict[int, _Pod] = {}
        for chunk in of_attempt:
            if chunk.rank not in pods:
                pods[chunk.rank] = _Pod(task, chunk.rank if is_ranked else None)
            yield from pods[chunk.rank].add(chunk.data)
        for rank in sorted(pods):
            yield from pods[rank].add(b"", is_last=True)


class _Pod:
    def __init__(self, task: int | None, rank: int | None) -> None:
        label = "/".join(str(number) for number in (task, rank) if number is not None)
        self._prefix = f"[{label}] " if label else ""
        # A chunk may end in the middle of a character.
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._partial = ""

    def add(self, data: bytes, is_last: bool = False) -> Iterator[str]:
        *whole, self._partial = (self._partial + self._decoder.decode(data, is_last)).split("\n")
        for line in whole:
            yield self._prefixed(line) + "\n"
        if self._partial and (is_last or len(self._partial) > LONGEST_LINE):
            yield self._prefixed(self._partial) + ("\n" if self._prefix else "")
            self._partial = ""

    def _prefixed(self, line: str) -> str:
        return self._prefix + _REDRAW.sub("\r" + self._prefix, line)
