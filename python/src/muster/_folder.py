"""Lists what goes into a folder's archive, and refuses a folder that is past the limits."""

from __future__ import annotations

import os
import stat
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ._errors import Error
from ._ignore import GIT_FILE, OWN_FILE, Rule, is_ignored, rules_above, with_rules_in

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
    has_ignored = False
    for entry in _walk(folder, "", rules_above(folder)):
        if entry is None:
            has_ignored = True
            continue
        entries.append(entry)
        if len(entries) > most_files:
            limit = f"{most_files:,} files, where the count has stopped"
            raise _too_large(folder, limit, [(each.name, 1) for each in entries], "{:,} files".format)
    if sum(entry.size for entry in entries) > most_bytes:
        raise _too_large(folder, _format_bytes(most_bytes), [(each.name, each.size) for each in entries], _format_bytes)
    files = (os.path.basename(entry.name) for entry in entries if not stat.S_ISDIR(entry.mode))
    if has_ignored and all(name in (GIT_FILE, OWN_FILE) for name in files):
        warnings.warn(f"workdir {folder}: all its files are left out by .gitignore, .musterignore or .git/info/exclude")
    return entries


def _walk(folder: Path, prefix: str, above: list[Rule]) -> Iterator[Entry | None]:
    """Yields None for each thing that a rule leaves out."""
    rules = with_rules_in(folder, above)
    for name in sorted(os.listdir(folder), key=os.fsencode):
        path = folder / name
        info = path.lstat()
        is_folder = stat.S_ISDIR(info.st_mode)
        if name == ".git":
            continue
        # Sockets, pipes and devices mean nothing elsewhere, and are left out.
        if is_ignored(rules, str(path), is_folder):
            yield None
        elif is_folder:
            yield Entry(prefix + name, info.st_mode, 0)
            yield from _walk(path, f"{prefix}{name}/", rules)
        elif stat.S_ISLNK(info.st_mode):
            yield Entry(prefix + name, info.st_mode, 0)
        elif stat.S_ISREG(info.st_mode):
            yield Entry(prefix + name, info.st_mode, info.st_size)


def _too_large(folder: Path, limit: str, weights: list[tuple[str, int]], describe: Callable[[int], str]) -> Error:
    by_part: Counter[str] = Counter()
    for name, weight in weights:
        by_part[name.partition("/")[0]] += weight
    parts = ", ".join(f"{part} ({describe(weight)})" for part, weight in by_part.most_common(_NAMED_PARTS))
    return Error(
        f"{folder} has more than the limit of {limit}; its largest parts are {parts}; "
        "name what the job does not need in a file .musterignore",
        "WorkdirTooLarge",
    )


def _format_bytes(count: int) -> str:
    for unit, size in [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)]:
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"
