"""The rows of BrowseComp, BrowseComp-ZH, DeepSearchQA and Humanity's Last Exam."""

import base64
import hashlib
import re
from itertools import cycle
from typing import Any, Literal

from smartsearch.base._columns import Row

_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?")
_ENCRYPTED = ("question", "answer", "topic")
_TOPICS = ("problem_topic", "topic", "problem_category", "category")


def needs_an_image(fields: Row) -> bool:
    """Return whether this is a row of Humanity's Last Exam that comes with an image."""
    return {"image", "answer_type", "canary"} <= fields.keys()


def is_sealed(fields: Row) -> bool:
    """Return whether the row has a canary, by which its authors ask that it is never published."""
    return "canary" in fields


def grading(fields: Row) -> Literal["", "margin", "set"]:
    """Return how the row's benchmark grades an answer, or "" for a row of no such benchmark."""
    if str(fields.get("answer_type")).casefold() in ("set answer", "single answer"):
        return "set"
    return "margin" if is_sealed(fields) else ""


def in_plain_text(fields: Row) -> dict[str, Any]:
    """Return the row decrypted, with its topic as its `type`. Any other row is only copied."""
    plain = dict(fields)
    if not grading(fields):
        return plain
    canary = str(plain.pop("canary", ""))
    # The exam has a canary too, and is not encrypted. A user's copy may be decrypted already.
    is_browsecomp = is_sealed(fields) and "answer_type" not in fields
    if is_browsecomp and _BASE64.fullmatch(str(fields.get("question"))):
        plain |= {name: _decrypt(str(plain[name]), canary) for name in _ENCRYPTED if name in plain}
    plain.pop("rationale", None)
    topics = [plain[name] for name in _TOPICS if plain.get(name)]
    if topics:
        plain.setdefault("type", topics[0])
    if isinstance(plain.get("answer"), str):  # An answer like "[1, 2]" is not a list of two.
        plain["answer"] = [plain["answer"]]
    return plain


def _decrypt(text: str, canary: str) -> str:
    key = cycle(hashlib.sha256(canary.encode()).digest())
    try:
        return bytes(a ^ b for a, b in zip(base64.b64decode(text), key, strict=False)).decode()
    except ValueError:
        raise ValueError("the row cannot be decrypted with its canary") from None
