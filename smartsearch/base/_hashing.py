"""Hashes that are the same in every process, for cache keys, seeds and seeded samples."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol, TypeVar

import msgspec


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


_Item = TypeVar("_Item", bound=_HasId)


def digest(*parts: object) -> str:
    """Return a short hash of plain values and records."""
    # The encoder can sort only those dictionaries whose keys are text.
    plain = msgspec.to_builtins(parts, str_keys=True, order="deterministic")
    return hashlib.sha256(msgspec.json.encode(plain)).hexdigest()[:20]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def derive_seed(*parts: object) -> int:
    return int(digest(*parts), 16) % 2**31


def seeded_sample(items: Iterable[_Item], count: int | None, *salt: object) -> list[_Item]:
    """Return up to `count` items, shuffled. A smaller count gives a prefix of a larger one."""
    return sorted(items, key=lambda item: digest(item.id, *salt))[:count]
