"""Keeps API keys out of configs, which are saved in the run folder, and out of messages."""

import json
import os
from typing import Annotated
from urllib.parse import quote, quote_plus, urlsplit

from msgspec import Meta

from smartsearch.base._errors import SmartSearchError

VariableName = Annotated[str, Meta(pattern=r"^[A-Z_][A-Z0-9_]*$")]


def read_key(variable: str | None, setting: str) -> str:
    """Return the key in this environment variable, or "" if `setting` names no variable."""
    key = os.environ.get(variable, "").strip() if variable else ""
    if variable and not key:
        raise SmartSearchError(f"{setting} names a variable that is not set.")
    if not (key.isascii() and key.isprintable()):
        raise SmartSearchError(f"The key that {setting} names must be one line of ASCII.")
    return key


def hide_key(key: str, text: str) -> str:
    """Replace the key in `text` by `<key>`, also as a URL or JSON would escape it."""
    in_json = json.dumps(key)[1:-1]
    in_url = {quote(key), quote(key, safe=""), quote_plus(key)}
    spellings = {key, in_json, in_json.replace("/", "\\/"), *in_url}
    for spelling in sorted(spellings - {""}, key=len, reverse=True):
        text = text.replace(spelling, "<key>")
    return text


def check_url(url: str, setting: str) -> None:
    """Raise `ValueError` unless this is a web address that can hold no secret."""
    address = urlsplit(url)
    if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
        raise ValueError(f"{setting} must begin like http://localhost:8000")
    if address.username or address.password or address.query:
        raise ValueError(
            f"{setting} is saved in the run folder, so it may hold no password or query. "
            "Put a key in an environment variable, and name that in api_key_env"
        )
