"""What .gitignore and .musterignore leave out of a workdir, as gitignore(5) defines it."""

from __future__ import annotations

import codecs
import os
import re
from pathlib import Path
from typing import NamedTuple

import pathspec

GIT_FILE, OWN_FILE = ".gitignore", ".musterignore"

# To pathspec, a pattern that matches a folder matches all below it, so `!src` would bring back `src/big.pt`. With this
# mark at the end of both pattern and path, only the whole path matches.
_END = "\x01"
# Its `**` stops at a line break in a name, which is therefore replaced.
_LINE_BREAK = "\x02"

# A glob is made of escapes, classes and other characters. An open class or a last backslash matches nothing.
_PART = re.compile(r"\\.|\[[!^]?\]?(?:\[:[a-z]+:\]|[^\]])*\]|[^\\\[]", re.DOTALL)

_NAMED_CLASSES = {
    "[:alnum:]": "0-9A-Za-z", "[:alpha:]": "A-Za-z", "[:blank:]": " \t", "[:digit:]": "0-9",
    "[:lower:]": "a-z", "[:space:]": " \t\r", "[:upper:]": "A-Z", "[:xdigit:]": "0-9A-Fa-f",
}


class Rule(NamedTuple):
    # This is the folder of the rule's file, with a slash at its end.
    folder: str
    pattern: pathspec.Pattern
    includes: bool
    only_folders: bool
    # An anchored pattern is for the path from the rule's folder, and any other for the name alone.
    is_anchored: bool
    # This is true of a rule from .musterignore.
    is_own: bool


def with_rules_in(folder: Path, above: list[Rule]) -> list[Rule]:
    """Adds the rules of a folder's own files. Muster's come after all of git's, and so have the last word."""
    rules = list(above)
    for file in (_exclude_file(folder), folder / GIT_FILE, folder / OWN_FILE):
        for line in _read(file).split("\n"):
            rule = _parse(os.path.join(folder, ""), line.rstrip("\r"), is_own=file.name == OWN_FILE)
            if rule is not None:
                rules.append(rule)
    return sorted(rules, key=lambda rule: rule.is_own)


def _exclude_file(folder: Path) -> Path:
    """In a submodule or a linked work tree, .git is a file that leads to the repository."""
    repository = folder / ".git"
    named = _path_in(repository, "gitdir: ")
    if named is not None:
        repository = _path_in(named / "commondir", "") or named
    return repository / "info" / "exclude"


def _path_in(file: Path, prefix: str) -> Path | None:
    """Returns the path that a file has after a prefix. A relative one starts at the file's folder."""
    try:
        text = os.fsdecode(file.read_bytes()).rstrip("\r\n")
    except OSError:
        return None
    return file.parent / text.removeprefix(prefix) if text.startswith(prefix) else None


def rules_above(folder: Path) -> list[Rule]:
    """Returns the rules of the folders above one, up to the top of its repository.

    There are none if it is in no repository, or is itself left out of that: the user has asked for it all the same.
    """
    way = []
    while not os.path.lexists(folder / ".git"):
        if folder == folder.parent:
            return []
        way.append(folder)
        folder = folder.parent
    rules: list[Rule] = []
    for step in reversed(way):
        rules = with_rules_in(step.parent, rules)
        if is_ignored(rules, str(step), is_folder=True):
            return []
    return rules


def is_ignored(rules: list[Rule], path: str, is_folder: bool) -> bool:
    """Takes the absolute path of something whose folder is not left out. The last rule that matches counts."""
    marked = path.replace("\n", _LINE_BREAK) + _END
    name = os.path.basename(marked)
    for rule in reversed(rules):
        if rule.only_folders and not is_folder:
            continue
        subject = marked[len(rule.folder):] if rule.is_anchored else name
        if rule.pattern.match_file(subject) is not None:
            return not rule.includes
    return False


def _read(file: Path) -> str:
    try:
        data = file.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return ""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    return os.fsdecode(data.removeprefix(codecs.BOM_UTF8))


def _parse(folder: str, line: str, is_own: bool) -> Rule | None:
    glob = line.rstrip(" ")
    if glob.endswith("\\") and glob != line:
        glob += " "
    if not glob or glob.startswith("#"):
        return None
    includes = glob.startswith("!")
    only_folders = glob.endswith("/")
    glob = glob.removeprefix("!").removesuffix("/")
    pattern = _compile(glob.removeprefix("/"))
    if pattern is None:
        return None
    return Rule(folder, pattern, includes, only_folders, is_anchored="/" in glob, is_own=is_own)


def _compile(glob: str) -> pathspec.Pattern | None:
    parts = _PART.findall(glob)
    if "".join(parts) != glob:
        return None
    glob = "/" + "".join(_portable_class(part) if part.startswith("[") else part for part in parts)
    if glob.endswith("/**"):
        glob += "/*"
    try:
        patterns = pathspec.GitIgnoreSpec.from_lines([glob + _END]).patterns
    except (ValueError, re.error):
        return None
    return next(iter(patterns), None)


def _portable_class(text: str) -> str:
    """Not every version of pathspec knows `^` for `!`, and it would split a class at a slash, which no name has."""
    for name, characters in _NAMED_CLASSES.items():
        text = "[" + text[1:].replace(name, characters)
    return re.sub(r"^\[\^", "[!", text).replace("/", _END)
