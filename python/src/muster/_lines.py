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
        lines = _Lines(task, is_ranked)
        for chunk in of_attempt:
            yield from lines.add(chunk.rank, chunk.data)
        yield from lines.end()


class _Lines:
    """The output of one attempt. A line with a carriage return comes as it is drawn, and any other once it is whole."""

    def __init__(self, task: int | None, is_ranked: bool) -> None:
        self._task = task
        self._is_ranked = is_ranked
        # A chunk may end in the middle of a character.
        self._decoders: dict[int, codecs.IncrementalDecoder] = {}
        self._partial: dict[int, str] = {}
        # This is the rank whose line has come without its end, and whether a carriage return was the last of that.
        self._drawing: int | None = None
        self._is_at_start = False

    def add(self, rank: int, data: bytes, is_last: bool = False) -> Iterator[str]:
        if rank not in self._decoders:
            self._decoders[rank] = codecs.getincrementaldecoder("utf-8")(errors="replace")
        *whole, rest = (self._partial.pop(rank, "") + self._decoders[rank].decode(data, is_last)).split("\n")
        for line in whole:
            yield from self._show(rank, line + "\n")
        is_drawn = rank == self._drawing or "\r" in rest
        if (rest or is_drawn) and (is_last or len(rest) > LONGEST_LINE):
            yield from self._show(rank, rest + ("\n" if self._prefix(rank) else ""))
        elif is_drawn:
            yield from self._show(rank, rest)
        else:
            self._partial[rank] = rest

    def end(self) -> Iterator[str]:
        for rank in sorted(self._decoders):
            yield from self.add(rank, b"", is_last=True)

    def _prefix(self, rank: int) -> str:
        numbers = (self._task, rank if self._is_ranked else None)
        label = "/".join(str(number) for number in numbers if number is not None)
        return f"[{label}] " if label else ""

    def _show(self, rank: int, text: str) -> Iterator[str]:
        """Yields a line or a part of one. It first ends another rank's line."""
        if not text:
            return
        if self._drawing not in (None, rank):
            yield "\n"
        prefix = self._prefix(rank)
        starts_line = self._drawing != rank or (self._is_at_start and text[0] not in "\r\n")
        yield (prefix if starts_line else "") + _REDRAW.sub("\r" + prefix, text)
        self._drawing = None if text.endswith("\n") else rank
        self._is_at_start = text.endswith("\r")
