"""A chat with any OpenAI-compatible server."""

import asyncio
import json
import math
import os
import re
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from uuid import uuid4

import msgspec
from aiolimiter import AsyncLimiter

from smartsearch.base import OutageError, SmartSearchError, say
from smartsearch.base._api_keys import VariableName, check_url, hide_key, read_key
from smartsearch.base._errors import FilteredError, TooLongError
from smartsearch.base._parts import PickledAfresh
from smartsearch.base._settings import Count, Natural, NonNegative, Positive, Settings
from smartsearch.base._text import drop_half_characters
from smartsearch.llm._chat import CachedChat, ChatRequest, Messages, Reply
from smartsearch.llm._chat_wire import ECHOED, read_completion, write_body
from smartsearch.llm._usage import Budget, add_usage
from smartsearch.runs._cache import DiskStore
from smartsearch.runs._outages import retry

if TYPE_CHECKING:
    from openai import APIStatusError

_BYTES_A_TOKEN = 3  # English has about four, so this errs toward too many tokens.
# Hosted reasoning models refuse these fields, and a request makes sense without them.
_DISPENSABLE = ("logprobs", "top_logprobs", "temperature", "top_p", "seed", "stop", *ECHOED)
# No warning is shown for these: the first is sent by another name, and "logprobs" covers the other.
_REFUSED_QUIETLY = {"max_tokens", "top_logprobs"}
_TOO_LONG = re.compile(
    r"context[ _](?:length|size|window|limit)|maximum (?:model|prompt|input) length"
    r"|(?:prompt|input|conversation) (?:is )?too long|input token count|range of input length"
    r"|model token limit|`inputs` (?:tokens|must have less)",
    re.IGNORECASE,
)
_FILTERED = re.compile(
    r"content[ _](?:filter|policy|management|exists risk)|usage polic|data_?inspection"
    r"|inappropriate content|prohibited_content|was flagged",
    re.IGNORECASE,
)
_FEWEST_COUNTED = 128  # No context window is this small, so a lower count is not a real one.
_PADDING_WORDS = 100
_GREETING = ChatRequest(({"role": "user", "content": "Say OK."},), max_tokens=16)
# The SDK would fill these in from the environment, for any host.
_OPENAI_HEADERS = ("OpenAI-Organization", "OpenAI-Project")


class LlmSettings(Settings, frozen=True, kw_only=True):
    """How to reach a model. `conf/llm.yaml` says what each key means."""

    model: str | None
    revision: str | int | None = None
    base_url: str | None = None
    api_key_env: VariableName | None = None
    extra_body: dict[str, Any] = msgspec.field(default_factory=dict)
    thinking_tokens: Natural = 2048
    cache: bool = True
    concurrency: Count = 16
    requests_per_minute: Positive | None = None
    timeout: Positive = 300
    retries: Natural = 4
    input_price: NonNegative = 0
    output_price: NonNegative = 0
    max_cost: NonNegative | None = None

    def __post_init__(self) -> None:
        if self.max_cost is not None and not (self.input_price or self.output_price):
            raise ValueError("max_cost needs input_price and output_price")
        if self.base_url is not None:
            check_url(self.base_url, "base_url")


def endpoint(
    base_url: str, model: str, folder: str | Path | None = None, **keys: Any
) -> CachedChat:
    """Return a chat with a server. `keys` are as in `conf/llm.yaml`. A `folder` keeps replies."""
    settings = msgspec.convert({"base_url": base_url, "model": model, **keys}, LlmSettings)
    chat = EndpointChat("model", settings, Path(folder or ".", "spending.json"))
    cache = DiskStore(Path(folder, "replies")) if folder and settings.cache else None
    return CachedChat(chat, cache, settings.thinking_tokens)


class EndpointChat(PickledAfresh):
    """A chat with a server. `role` names the config's section for it, which messages point to."""

    gives_probabilities = False

    def __init__(self, role: str, settings: LlmSettings, ledger: Path) -> None:
        import openai  # It takes a second, which most commands can spare.

        name = (settings.model, settings.revision) if settings.revision else settings.model
        self.cache_key = (settings.base_url, name, settings.extra_body)
        self._role = role
        self._settings = settings
        self._key = read_key(settings.api_key_env, f"{role}.api_key_env")
        self._client = openai.AsyncOpenAI(
            base_url=settings.base_url,
            api_key=self._key or "none",  # Never sent. It keeps OPENAI_API_KEY from being used.
            timeout=settings.timeout,
            max_retries=0,
        )
        self._headers = _headers(settings.base_url, self._key)
        self._budget = Budget(ledger, f"{settings.model} at {settings.base_url}", settings.max_cost)
        self._places = asyncio.Semaphore(settings.concurrency)
        rate = settings.requests_per_minute
        self._pace: AbstractAsyncContextManager[None] = (
            AsyncLimiter(1, 60 / rate) if rate else nullcontext()
        )
        self._refused: set[str] = set()
        self._checking = asyncio.Lock()
        self._longest_whole = 0  # The bytes of the longest prompt that was shown to be read whole.

    def count_tokens(self, messages: Messages) -> int:
        return len(json.dumps(messages, ensure_ascii=False).encode()) // _BYTES_A_TOKEN

    async def reply(self, request: ChatRequest) -> Reply:
        reply, counted = await self._complete(request)
        size = len(_contents(request).encode())
        if _may_be_cut(counted, size):
            async with self._checking:
                if size > self._longest_whole:
                    await self._require_whole(request, counted)
                    self._longest_whole = size
        return reply

    async def _require_whole(self, request: ChatRequest, counted: int) -> None:
        """Stop the run if the server cut the prompt, which some do with no error.

        A low count may also come from a cache or a thrifty tokenizer. So the prompt is sent again
        with new words in front, which no cache holds, and which an honest count must include.
        """
        messages = [dict(message) for message in request.messages]
        first = next((message for message in messages if message["role"] == "user"), messages[0])
        first["content"] = f"{uuid4()}{' note' * _PADDING_WORDS}\n{first['content']}"
        padded = ChatRequest(tuple(messages), max_tokens=16, tools=request.tools)
        try:
            _, recounted = await self._complete(padded)
        except TooLongError:  # A server that refuses what does not fit does not cut it.
            return
        words = len(re.findall(r"\w\S*", _contents(request)))
        # A word is at least a token, with a margin for the few tokenizers that join words.
        if recounted >= max(counted + _PADDING_WORDS / 3, 0.7 * words):
            return
        _, for_greeting = await self._complete(_GREETING)
        if for_greeting >= counted:  # The server's counts have nothing to do with the prompt.
            return
        cut = self._describe(
            f"cut a prompt of {words} words, and read only {counted} tokens of it."
        )
        raise SmartSearchError(
            f"{cut} Its context window is too small. Raise that on the server (for Ollama, with "
            f"OLLAMA_CONTEXT_LENGTH), or lower retriever.top_k. The same command resumes."
        )

    async def _complete(self, request: ChatRequest) -> tuple[Reply, int]:
        """Return the reply, and the server's count of the prompt's tokens, or 0 if it has none."""
        body = write_body(request)
        estimate = self.count_tokens((*body["messages"], *request.tools))
        async with self._places, self._budget.reserve(self._cost(estimate, request.max_tokens)):
            text = await retry(partial(self._post, body), 1 + self._settings.retries)
            try:
                completion = json.loads(drop_half_characters(text))
                usage = completion.get("usage") or {}
                self._charge(usage, estimate, request.max_tokens)
                return read_completion(completion, request), _prompt_tokens(usage)
            except FilteredError:
                raise FilteredError(self._describe(f"filtered a request: {text}")) from None
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                raise OutageError(self._describe(f"sent no chat completion: {text}")) from None

    def _charge(self, usage: dict[str, Any], prompt_estimate: int, max_tokens: int) -> None:
        """Charge for a request by the server's counts, or by our upper bounds where it has none."""
        tokens_in = usage.get("prompt_tokens") or prompt_estimate
        tokens_out = usage.get("completion_tokens")
        if tokens_out is None:
            tokens_out = max_tokens
        # Gemini counts its thinking in the total alone.
        tokens_out = max(tokens_out, (usage.get("total_tokens") or 0) - tokens_in)
        self._budget.charge(self._cost(tokens_in, tokens_out))
        add_usage(tokens=tokens_out, prompt_tokens=tokens_in)

    def _cost(self, tokens_in: int, tokens_out: int) -> float:
        prices = self._settings
        return (tokens_in * prices.input_price + tokens_out * prices.output_price) / 1e6

    async def _post(self, body: dict[str, Any]) -> str:
        """Post a request, and post it again without any optional field that the server refuses."""
        import openai

        while True:
            fields = self._accepted(body)
            fields["messages"] = list(map(self._accepted, body["messages"]))
            if "max_tokens" in self._refused:
                fields["max_completion_tokens"] = body["max_tokens"]
            try:
                async with self._pace:
                    response = await self._client.chat.completions.with_raw_response.create(
                        model=str(self._settings.model),
                        extra_body=self._settings.extra_body,
                        extra_headers=self._headers,
                        **fields,
                    )
                return str(response.text)
            except openai.APIConnectionError as error:
                raise OutageError(self._describe(f"did not answer: {error}")) from None
            except openai.APIStatusError as error:
                sent = set(fields).union(*fields["messages"])
                refused = _refused_fields(error) & sent
                if not refused:
                    raise self._failure(error) from None  # The original may quote the key.
                for name in sorted(refused - self._refused - _REFUSED_QUIETLY):
                    say(self._describe(f"refuses `{name}`, which is left out."), "yellow")
                self._refused |= refused

    def _accepted(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if name not in self._refused}

    def _failure(self, error: "APIStatusError") -> SmartSearchError:
        """Return our error for a server's refusal, with the remedy in its message."""
        status = error.status_code
        role = self._role
        message = self._describe(f"answered {status}: {error.response.text}")
        if status in (400, 403, 422, 451) and _FILTERED.search(error.response.text):
            return FilteredError(message)
        if status in (401, 403):
            return SmartSearchError(f"{message}\nName its key's variable in {role}.api_key_env.")
        if status == 402 or error.code == "insufficient_quota":
            return SmartSearchError(f"{message}\nAdd credit, and the same command resumes.")
        if status in (408, 409, 429) or status >= 500:
            outage = OutageError(message)
            with suppress(KeyError, ValueError):
                outage.retry_after = float(error.response.headers["Retry-After"])
            return outage
        if status != 404 and _TOO_LONG.search(error.response.text):
            return TooLongError(message)
        return SmartSearchError(
            f"{message}\nCheck {role}.model and {role}.base_url. The same command resumes."
        )

    def _describe(self, event: str) -> str:
        event = hide_key(self._key, event)
        return f"The {self._role}'s endpoint {self._settings.base_url} {event:.400}"


def _headers(base_url: str | None, key: str | None) -> dict[str, Any]:
    """Return the headers that send our key, and keep OpenAI's own settings from other hosts."""
    import openai

    headers: dict[str, Any] = {}
    if urlsplit(base_url or "").hostname != "api.openai.com":
        custom_lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        custom_names = [line.partition(":")[0].strip() for line in custom_lines]
        headers = dict.fromkeys([*_OPENAI_HEADERS, *custom_names], openai.omit)
    headers["Authorization"] = f"Bearer {key}" if key else openai.omit
    return headers


def _contents(request: ChatRequest) -> str:
    return "\n".join(message["content"] for message in request.messages)


def _prompt_tokens(usage: dict[str, Any]) -> int:
    """Return a prompt's tokens with the cached ones, which some servers count apart."""
    counted = int(usage.get("prompt_tokens") or 0)
    details = usage.get("prompt_tokens_details") or {}
    cached = int(details.get("cached_tokens") or usage.get("cache_read_input_tokens") or 0)
    return counted + cached if cached > counted else counted


def _may_be_cut(tokens: int, size: int) -> bool:
    """Return whether a count is low for a prompt of `size` bytes, or is a usual window's size."""
    is_power_of_two = tokens > 1000 and abs(tokens - 2 ** round(math.log2(tokens))) <= 4
    return tokens >= _FEWEST_COUNTED and (is_power_of_two or size > 5 * tokens)


def _refused_fields(error: "APIStatusError") -> set[str]:
    """Return the optional fields of a request that the server's error names."""
    is_about_the_text = _TOO_LONG.search(error.message) or _FILTERED.search(error.message)
    if error.status_code not in (400, 403, 422) or is_about_the_text:
        return set()
    named = set(re.findall(r"\w+", error.message))
    if "max_completion_tokens" in named:
        return {"max_tokens"}
    if named & {"logprobs", "top_logprobs"}:
        return {"logprobs", "top_logprobs"}
    return named.intersection(_DISPENSABLE)
