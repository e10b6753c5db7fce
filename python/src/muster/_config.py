"""Where the brokers are, and how to get in."""

from __future__ import annotations

import ipaddress
import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ._errors import Error

_ADVICE = "start `muster dev`, or set MUSTER_CONFIG to a broker's client.yaml"
_TYPES = {"address": str, "token": str, "ca": str, "insecure": bool}
_ADDRESS = re.compile(r"(?:\[([\w:.%-]+)\]|([\w.-]*)):([0-9]{1,5})")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


@dataclass(frozen=True)
class Config:
    addresses: list[Address]
    token: str = field(repr=False)
    # None means plain text.
    tls: ssl.SSLContext | None


def load_config(path: str | os.PathLike[str] | None = None) -> Config:
    """Reads the given file, the one that $MUSTER_CONFIG names, or the default. $MUSTER_TOKEN overrides its token."""
    file = Path(path or os.environ.get("MUSTER_CONFIG") or os.path.expanduser("~/.muster/client.yaml"))
    settings = _read(file)
    addresses = [_parse_address(file, text.strip()) for text in settings.get("address", "").split(",")]
    token = os.environ.get("MUSTER_TOKEN", "").strip() or settings.get("token", "")
    if not token.isascii() or not token.isprintable():
        raise Error("the token has characters that no token has; copy it again", "BadConfig")
    return Config(addresses, token, _tls(settings, addresses))


def _read(file: Path) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(file.read_bytes())
    except FileNotFoundError:
        raise Error(f"there is no {file}; {_ADVICE}", "BadConfig") from None
    except OSError as error:
        raise Error(f"{error}; {_ADVICE}", "BadConfig") from None
    except (yaml.YAMLError, ValueError):
        settings = None  # The parser's own message may quote the token.
    if isinstance(settings, dict):
        given = {key: value for key, value in settings.items() if value is not None}
        if all(type(value) is _TYPES.get(key) for key, value in given.items()):
            return given
    message = f"{file} should be YAML with an address and a token, and no other keys but ca and insecure"
    raise Error(message, "BadConfig")


def _parse_address(file: Path, text: str) -> Address:
    match = _ADDRESS.fullmatch(text)
    if not match or int(match[3]) > 65535:
        raise Error(f'{file}: address: "{text}" is not HOST:PORT; {_ADVICE}', "BadConfig")
    return Address(match[1] or match[2], int(match[3]))


def _tls(settings: dict[str, Any], addresses: list[Address]) -> ssl.SSLContext | None:
    if settings.get("insecure"):
        return None
    if settings.get("ca"):
        try:
            return ssl.create_default_context(cadata=settings["ca"])
        except (ssl.SSLError, TypeError):
            message = "the client's ca holds no certificate in PEM; copy it from a broker's client.yaml"
            raise Error(message, "BadConfig") from None
    if all(address.is_loopback() for address in addresses):
        return None
    return ssl.create_default_context()
