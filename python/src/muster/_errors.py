"""The one exception of the client."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


class Error(Exception):
    """A call has failed. Its text is for people, and its code and arguments are for programs."""

    def __init__(self, message: str, code: str = "", arguments: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.code = code
        # These are the cause's `args`. Every exception has that name in use already.
        self.arguments = dict(arguments or {})
        # The call was a write, which may have taken effect all the same.
        self.in_doubt = code == "InDoubt"


def error_of(status: Mapping[str, Any]) -> Error:
    """Returns the error that a broker's answer describes."""
    for detail in status.get("details", []):
        if detail["@type"].endswith(".Refusal"):
            cause = detail.get("cause") or {}
            faults = [_describe(fault) for fault in [detail, *detail.get("others", [])]]
            return Error("\n".join(faults), cause.get("code", ""), cause.get("args"))
        if detail["@type"].endswith(".Cause"):
            return Error(status["message"], detail["code"], detail.get("args"))
    return Error(status.get("message", "the broker gives no reason"))


def _describe(fault: Mapping[str, Any]) -> str:
    document = f"document {fault['document'] + 1}" if fault.get("document") else ""
    return ": ".join(part for part in [document, fault.get("field"), fault["message"]] if part)
