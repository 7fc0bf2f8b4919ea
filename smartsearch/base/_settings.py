"""The base class of settings, and the types of their numbers."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from smartsearch.base._parts import describe

Count = Annotated[int, Meta(ge=1)]
Natural = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """A base for frozen, validated settings, which are keyed by their fields."""

    @property
    def cache_key(self) -> object:
        defaults = {}
        for field in msgspec.structs.fields(self):
            factory = field.default_factory
            defaults[field.name] = factory() if callable(factory) else field.default
        return describe(self, defaults)
