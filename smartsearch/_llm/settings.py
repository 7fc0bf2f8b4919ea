"""How to reach a model. `conf/llm.yaml` says what each key means."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from smartsearch._keys import VariableName, check_url

_Positive = Annotated[float, Meta(gt=0)]
_Price = Annotated[float, Meta(ge=0)]
_Natural = Annotated[int, Meta(ge=0)]


class LlmSettings(Struct, frozen=True, forbid_unknown_fields=True):
    model: str | None
    revision: str | int | None
    base_url: str | None
    api_key_env: VariableName | None
    extra_body: dict[str, Any]
    thinking_tokens: _Natural
    cache: bool
    concurrency: Annotated[int, Meta(ge=1)]
    requests_per_minute: _Positive | None
    timeout: _Positive
    retries: _Natural
    input_price: _Price
    output_price: _Price
    max_cost: _Price | None

    def __post_init__(self) -> None:
        if self.max_cost is not None and not (self.input_price or self.output_price):
            raise ValueError("max_cost needs input_price and output_price")
        if self.base_url is not None:
            check_url(self.base_url, "base_url")
