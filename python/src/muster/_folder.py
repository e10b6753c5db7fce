"""Lists what goes into a folder's archive, and refuses a folder that is past the limits."""

from __future__ import annotations

import os
import stat
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ._errors import Error
from ._ignore import Rule, is_ignored, rules_above, rules_in

_NAMED_PARTS = 5


class Entry(NamedTuple):
    # This is its path within the folder.
    name: str
    mode: int
    # Only a file has a size.
    size: int


def list_folder(folder: Path, most_bytes: int, most_files: int) -> list[Entry]:
    """Takes a path without links in it, and reads no files but those that say what to leave out."""
    entries = []
    for entry in _walk(folder, "", rules_above(folder)):
        entries.append(entry)
        if len(entries) > most_files:
            raise _too_large(folder, most_files, [(each.name, 1) for each in entries], "{:,} files".format)
    if sum(entry.size for entry in entries) > most_bytes:
        raise _too_large(folder, most_bytes, [(each.name, each.size) for each in entries], _format_bytes)
    return entries


def _walk(folder: Path, prefix: str, above: list[Rule]) -> Iterator[Entry]:
    rules = above + rules_in(folder)
    for name in sorted(os.listdir(folder), key=os.fsencode):
        path = folder / name
        info = path.lstat()
        is_folder = stat.S_ISDIR(info.st_mode)
        if name == ".git" or is_ignored(rules, str(path), is_folder):
            continue
        # Sockets, pipes and devices mean nothing elsewhere, and are left out.
        if is_folder:
            yield Entry(prefix + name, info.st_mode, 0)
            yield from _walk(path, f"{prefix}{name}/", rules)
        elif stat.S_ISLNK(info.st_mode):
            yield Entry(prefix + name, info.st_mode, 0)
        elif stat.S_ISREG(info.st_mode):
            yield Entry(prefix + name, info.st_mode, info.st_size)


def _too_large(folder: Path, limit: int, weights: list[tuple[str, int]], describe: Callable[[int], str]) -> Error:
    by_part: Counter[str] = Counter()
    for name, weight in weights:
        by_part[name.partition("/")[0]] += weight
    parts = ", ".join(f"{part} ({describe(weight)})" for part, weight in by_part.most_common(_NAMED_PARTS))
    return Error(
        f"{folder} has more than the limit of {describe(limit)}; its largest parts are {parts}; "
        "name what the job does not need in a file .musterignore",
        "WorkdirTooLarge",
    )


def _format_bytes(count: int) -> str:
    for unit, size in [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)]:
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"
