"""Sends the folders that jobs name as their workdirs."""

from __future__ import annotations

import base64
import hashlib
import os
import re
import tempfile
from pathlib import Path
from typing import IO

from ._archive import pack
from ._brokers import Brokers, Json
from ._errors import Error
from ._folder import list_folder

PART_BYTES = 2 << 20
MOST_RESTARTS = 5

_ID = re.compile("sha256:[0-9a-f]{64}")


def send_workdirs(brokers: Brokers, documents: list[Json]) -> None:
    """Replaces the folder that each document names by the id of its archive."""
    ids: dict[str, str] = {}
    for document in documents:
        folder = document.get("workdir")
        if not folder or not isinstance(folder, str) or _ID.fullmatch(folder):
            continue
        if folder not in ids:
            try:
                ids[folder] = _send_folder(brokers, Path(os.path.realpath(os.path.expanduser(folder))))
            except OSError as error:
                raise Error(f"workdir: {error}", "BadWorkdir", {"problem": str(error)}) from error
        document["workdir"] = ids[folder]


def _send_folder(brokers: Brokers, folder: Path) -> str:
    if not folder.is_dir():
        raise NotADirectoryError(f"there is no folder {folder}")
    limits = brokers.get("/limits")
    entries = list_folder(folder, int(limits["workdirBytes"]), limits["workdirFiles"])
    digest = hashlib.sha256()
    # The archive goes into a file, since the folder may change while it is sent.
    with tempfile.TemporaryFile() as archive:
        for data in pack(folder, entries):
            digest.update(data)
            archive.write(data)
        archive_id = "sha256:" + digest.hexdigest()
        _send_archive(brokers, archive, {"id": archive_id, "size": archive.tell()})
    return archive_id


def _send_archive(brokers: Brokers, archive: IO[bytes], identity: Json) -> None:
    """Goes on from wherever the brokers say, which after a change of leader is the start."""
    response = brokers.post("/workdirs", identity)
    restarts = 0
    while not response["stored"]:
        if restarts > MOST_RESTARTS:
            message = "the brokers keep losing what was sent, as when their leader keeps changing; try again"
            raise Error(message, "WorkdirNotStored", {"problem": message})
        offset = int(response["received"])
        archive.seek(offset)
        data = base64.b64encode(archive.read(PART_BYTES)).decode()
        response = brokers.post("/workdirs", {**identity, "offset": offset, "data": data})
        if int(response["received"]) <= offset:
            restarts += 1
