"""What settings are made of."""

from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1)]
Natural = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """`KEYED` names the fields that stored keys hold whatever their values, in their order."""

    KEYED: ClassVar[str] = ""

    @property
    def cache_key(self) -> object:
        """Any other field counts only away from its default, so a new one redoes nothing."""
        names = self.KEYED.split()
        for field in msgspec.structs.fields(self):
            default = field.default_factory() if callable(field.default_factory) else field.default
            if field.name not in names and getattr(self, field.name) != default:
                names.append(field.name)
        values = (getattr(self, name) for name in names)
        return msgspec.defstruct("Key", names)(*(getattr(v, "cache_key", v) for v in values))
