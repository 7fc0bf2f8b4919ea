"""The rows of BrowseComp, BrowseComp-ZH, DeepSearchQA and Humanity's Last Exam."""

import base64
import hashlib
import re
from itertools import cycle
from typing import Any

from smartsearch.base._columns import Row

_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?")
_ENCRYPTED = ("question", "answer", "topic")
_TOPICS = ("problem_topic", "topic", "problem_category", "category")


def needs_an_image(fields: Row) -> bool:
    return {"image", "answer_type", "canary"} <= fields.keys()


def opened(fields: Row) -> tuple[dict[str, Any], dict[str, Any]]:
    """The row in plain text, and what its benchmark adds to a `Question`."""
    plain, is_sealed = dict(fields), "canary" in fields
    is_set = str(fields.get("answer_type")).casefold() in ("set answer", "single answer")
    if not (is_sealed or is_set):
        return plain, {}
    canary = str(plain.pop("canary", ""))
    # The exam has a canary too, and is not encrypted. A user's copy may be decrypted already.
    if is_sealed and "answer_type" not in fields and _BASE64.fullmatch(str(fields.get("question"))):
        plain |= {name: _decrypt(str(plain[name]), canary) for name in _ENCRYPTED if name in plain}
    plain.pop("rationale", None)
    if topic := next(filter(None, map(plain.get, _TOPICS)), None):
        plain.setdefault("type", topic)
    if isinstance(answer := plain.get("answer"), str):  # One like "[1, 2]" is no choice of two.
        plain["answer"] = [answer]
    return plain, {"grading": "set" if is_set else "margin", "sealed": is_sealed}


def _decrypt(text: str, canary: str) -> str:
    key = cycle(hashlib.sha256(canary.encode()).digest())
    try:
        return bytes(a ^ b for a, b in zip(base64.b64decode(text), key, strict=False)).decode()
    except ValueError:
        raise ValueError("the row cannot be decrypted with its canary") from None
