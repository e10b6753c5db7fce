"""Writes a folder as a tar file in GNU's format, with no times and no owners.

The bytes are those that the CLI writes, so that a folder has one id whoever sends it. The module tarfile would differ
in the names of folders, in the numbers of devices and in its padding.
"""

from __future__ import annotations

import os
import stat
import struct
from collections.abc import Iterator
from pathlib import Path

from ._errors import Error
from ._folder import Entry

_BLOCK = 512
_LONGEST_NAME = 100
# The fields are name, mode, user, group, size, time, checksum, type, link, magic, two owners' names, and a device.
_HEADER = struct.Struct("100s 8s 8s 8s 12s 12s 8s c 100s 8s 64x 16s 167x")
_FILE, _LINK, _FOLDER, _LONG_NAME, _LONG_LINK = b"0", b"2", b"5", b"L", b"K"


def pack(folder: Path, entries: list[Entry]) -> Iterator[bytes]:
    for entry in entries:
        path = folder / entry.name
        name = os.fsencode(entry.name)
        # Whoever gets the copy may change all of it.
        mode = (entry.mode & 0o777) | 0o600
        if stat.S_ISDIR(entry.mode):
            yield _headers(_FOLDER, name, mode | 0o700)
        elif stat.S_ISLNK(entry.mode):
            yield _headers(_LINK, name, mode, link=os.fsencode(_portable_target(folder, path)))
        else:
            yield _headers(_FILE, name, mode, entry.size)
            yield from _content(path, entry.size)
    yield bytes(2 * _BLOCK)


def _portable_target(folder: Path, link: Path) -> str:
    """Makes a target relative if it is absolute and within the folder, or the copy's link would lead to the original.

    The target may reach the folder through other links, and its last parts need not exist.
    """
    target = os.readlink(link)
    if not os.path.isabs(target):
        return target
    parts = target.split("/")
    for end in range(2, len(parts) + 1):
        start, rest = "/".join(parts[:end]), parts[end:]
        if os.path.exists(start) and Path(start).resolve().is_relative_to(folder) and ".." not in rest:
            return os.path.relpath(Path(start).resolve().joinpath(*rest), link.parent)
    return target


def _content(path: Path, size: int) -> Iterator[bytes]:
    """Takes no more of a file than it had when it was listed, since a log may go on growing."""
    left = size
    with path.open("rb") as file:
        while left > 0:
            data = file.read(min(left, 1 << 20))
            if not data:
                raise Error(f"{path} has changed while it was read; try again", "BadWorkdir")
            left -= len(data)
            yield data
    yield bytes(-size % _BLOCK)


def _headers(kind: bytes, name: bytes, mode: int, size: int = 0, link: bytes = b"") -> bytes:
    return _long(_LONG_NAME, name) + _long(_LONG_LINK, link) + _header(kind, name, mode, size, link, 2 * _number(0, 8))


def _long(kind: bytes, name: bytes) -> bytes:
    """Returns the entry that goes before a header which has no room for a name."""
    if len(name) <= _LONGEST_NAME:
        return b""
    data = name + b"\0"
    return _header(kind, b"././@LongLink", 0, len(data), b"", b"") + data + bytes(-len(data) % _BLOCK)


def _header(kind: bytes, name: bytes, mode: int, size: int, link: bytes, device: bytes) -> bytes:
    numbers = [_number(mode, 8), _number(0, 8), _number(0, 8), _number(size, 12), _number(0, 12)]

    def with_checksum(checksum: bytes) -> bytes:
        return _HEADER.pack(_cut(name), *numbers, checksum, kind, _cut(link), b"ustar  ", device)

    return with_checksum(_number(sum(with_checksum(b" " * 8)), 7) + b" ")


def _cut(name: bytes) -> bytes:
    """Keeps a name that is cut short from ending in a slash, which some readers take for a folder."""
    start = name[:_LONGEST_NAME]
    if len(name) <= _LONGEST_NAME or not start.endswith(b"/"):
        return start
    end = len(start.rstrip(b"/"))
    return start[:end] + b"\0" + start[end + 1:]


def _number(value: int, width: int) -> bytes:
    if value < 8 ** (width - 1):
        return b"%0*o\0" % (width - 1, value)
    return b"\x80" + value.to_bytes(width - 1, "big")
