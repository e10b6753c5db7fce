"""Reports of resource-hours."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from typing import Union
from urllib.parse import urlencode

from ._brokers import WRITE_TIMEOUT, Brokers, Json, Request
from ._errors import Error

Time = Union[str, date, datetime, timedelta]

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION_PART = r"(\d+(?:\.\d+)?)([dhms])"


@dataclass(frozen=True)
class ReportItem:
    """One row. The keys that the report is not by are None."""

    day: date | None
    queue: str | None
    owner: str | None
    cluster: str | None
    model: str | None
    # By resource: in cores for cpu, in GiB for memory and storage, and else in whole units, times hours.
    hours: dict[str, float]
    # The part of those that went to attempts which were preempted.
    lost_hours: dict[str, float]


@dataclass(frozen=True)
class Report:
    """What attempts have held between two midnights in UTC."""

    items: list[ReportItem]
    since: datetime
    until: datetime
    # Set if the brokers have no hours from before this time, and that is after since.
    counted_from: datetime | None


def get_report(
    brokers: Brokers,
    since: Time | None,
    until: Time | None,
    by: str | Iterable[str],
    queue: str | None,
    owner: str | None,
) -> Report:
    parameters = {
        "since": None if since is None else _timestamp("since", since),
        "until": None if until is None else _timestamp("until", until),
        "by": [str(key).strip() for key in (by.split(",") if isinstance(by, str) else by)],
        "queue": queue,
        "owner": owner,
    }
    for keyword, value in parameters.items():
        if value is not None and not value:  # A value that is empty by mistake must not select everything.
            raise Error(f"{keyword} is empty; give it a value, or leave it out", "InvalidField")
    query = urlencode({keyword: value for keyword, value in parameters.items() if value}, doseq=True)
    # Reports take turns at the leader, so one may wait for longer than other reads.
    report = brokers.call(Request("GET", "/report?" + query, timeout=WRITE_TIMEOUT))
    return Report(
        items=[_item(item) for item in report["items"]],
        since=_datetime(report["since"]),
        until=_datetime(report["until"]),
        counted_from=_datetime(report["countedFrom"]) if report.get("countedFrom") else None,
    )


def _item(item: Json) -> ReportItem:
    return ReportItem(
        day=date.fromisoformat(item["day"]) if "day" in item else None,
        queue=item.get("queue"),
        owner=item.get("owner"),
        cluster=item.get("cluster"),
        model=item.get("model"),
        hours={resource: float(hours) for resource, hours in item["hours"].items()},
        lost_hours={resource: float(hours) for resource, hours in item["lostHours"].items()},
    )


def _timestamp(keyword: str, time: Time) -> str:
    value = _parse(time) if isinstance(time, str) else time
    if isinstance(value, timedelta) and value >= timedelta(0):
        value = datetime.now(timezone.utc) - value
    if isinstance(value, datetime):
        return value.astimezone(timezone.utc).isoformat()
    if isinstance(value, date):
        return f"{value.isoformat()}T00:00:00Z"
    advice = 'give a date, a datetime, a timedelta ago, or text such as "2027-01-31" or "30d"'
    raise Error(f"{keyword} is {time!r}; {advice}", "InvalidField")


def _parse(text: str) -> date | timedelta | None:
    if re.fullmatch(f"(?:{_DURATION_PART})+", text):
        parts = re.findall(_DURATION_PART, text)
        return timedelta(seconds=sum(float(number) * _SECONDS[unit] for number, unit in parts))
    try:
        return _datetime(text) if "T" in text else date.fromisoformat(text)
    except ValueError:
        return None


def _datetime(text: str) -> datetime:
    """Reads RFC 3339 to the second. Before Python 3.11, fromisoformat takes neither a Z nor nanoseconds."""
    return datetime.fromisoformat(re.sub(r"\.\d+", "", text).replace("Z", "+00:00"))
