"""How to reach a model. `conf/llm.yaml` says what each key means."""

from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec import Meta, Struct

_Positive = Annotated[float, Meta(gt=0)]
_Price = Annotated[float, Meta(ge=0)]
_Natural = Annotated[int, Meta(ge=0)]


class LlmSettings(Struct, frozen=True, forbid_unknown_fields=True):
    model: str | None
    base_url: str | None
    api_key_env: Annotated[str, Meta(pattern=r"^[A-Z_][A-Z0-9_]*$")] | None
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
            url = urlsplit(self.base_url)
            if url.scheme not in ("http", "https") or not url.hostname:
                raise ValueError("base_url must be like http://localhost:8000/v1")
            if url.username or url.password or url.query:
                raise ValueError(
                    "base_url is saved in the run folder, so it may hold no password or query. "
                    "Put a key in an environment variable, and name that in api_key_env"
                )
