"""What settings are made of."""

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
        defaults = {
            field.name: field.default_factory()
            if callable(field.default_factory)
            else field.default
            for field in msgspec.structs.fields(self)
        }
        return describe(self, defaults)
