"""Parts: the values that do a step's work, such as tools, judges and settings.

A stored step is keyed by its parts, so a part must say what shapes its results. A trainer's process
gets a pickled copy of its parts, so what a part has loaded must stay out of its pickle.
"""

import dataclasses
import io
from collections.abc import Mapping, Set
from datetime import date
from functools import partial
from typing import Any, Self, TypeVar
from uuid import uuid4

import cloudpickle
from msgspec import Struct

from smartsearch.base._console import say

Held = TypeVar("Held")
_PLAIN_TYPES = (type(None), str, int, float, date, Struct, Mapping, Set)


class Description(Struct, frozen=True):
    """A part's cache key: the name of its class, and the key of each field that counts."""

    kind: str
    fields: dict[str, object]


def key_of(value: object) -> object:
    """Return the plain value that stands for a part, or for a sequence of parts, in a cache key."""
    if hasattr(value, "cache_key"):
        return key_of(value.cache_key)
    if isinstance(value, tuple | list):
        return [key_of(item) for item in value]
    if isinstance(value, _PLAIN_TYPES):
        return value
    # We cannot see what this object depends on, so it gets a key that no stored step has.
    name = getattr(value, "__name__", type(value).__name__)
    say(f"{name} has no cache_key, so work that uses it is never reused.", "yellow")
    return uuid4().hex


def describe(part: object, defaults: Mapping[str, object]) -> Description:
    """Describe a part by the fields that `defaults` names.

    A field at its default is left out, so that adding a setting makes no stored run start again.
    """
    values = {name: getattr(part, name) for name in defaults}
    changed = {name: key_of(value) for name, value in values.items() if value != defaults[name]}
    return Description(type(part).__name__, changed)


class Part:
    """A base for dataclasses whose cache key is their fields, except any with `compare=False`."""

    @property
    def cache_key(self) -> object:
        assert dataclasses.is_dataclass(self)
        fields = dataclasses.fields(self)
        return describe(self, {field.name: field.default for field in fields if field.compare})


class PickledAfresh:
    """A base for classes that hold weights, locks or connections, which cannot be pickled.

    An instance is pickled as the arguments that it was made from, and so its copy starts afresh.
    """

    _make: partial[Self]

    def __new__(cls, *arguments: Any, **named: Any) -> Self:
        instance = super().__new__(cls)
        object.__setattr__(instance, "_make", partial(cls, *arguments, **named))  # Even if frozen.
        return instance

    def __reduce__(self) -> tuple[Any, ...]:
        return self._make, ()


def held_by(value: object, kind: type[Held]) -> list[Held]:
    """Return every object of this kind that `value` holds, however deeply. Pickling finds them."""
    found: dict[int, Held] = {}

    class Finder(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, held: object) -> None:  # A pickler calls it on all that it meets.
            if isinstance(held, kind):
                found[id(held)] = held

    Finder(io.BytesIO()).dump(value)
    return list(found.values())
