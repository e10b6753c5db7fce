"""Turns Python's values into those of a document."""

from __future__ import annotations

import datetime
import os
from collections.abc import Iterable, Mapping
from typing import Any


def plain(value: object) -> Any:
    """Returns a copy that JSON can hold, without the entries whose value is None."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    if isinstance(value, datetime.date):  # PyYAML makes these of the times in a reservation.
        return value.isoformat()
    if isinstance(value, (os.PathLike, bytes)):
        return os.fsdecode(value)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [plain(item) for item in value]
    return value
