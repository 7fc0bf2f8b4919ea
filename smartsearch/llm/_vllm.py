"""Samples from a vLLM server on loopback, which starts on first need and ends with this process."""

import asyncio
import os
import resource
import secrets
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import httpx

from smartsearch.base import OutageError, SmartSearchError, derive_seed, say
from smartsearch.llm._sampler import Sample, SamplingRequest
from smartsearch.llm._tokenizer import Tokenizer
from smartsearch.runs._children import child_process, describe_exit, free_port

_START_SECONDS = 3600  # The first start may download a large model.
_REPLY_SECONDS = 1800  # A request may wait behind hundreds of long ones.
_POLL_SECONDS = 0.5
# A server sizes its cache from the free memory, which another's start would disturb.
_STARTS: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()
_NEVER = -100  # The strongest bias that the server takes.
_MOST_FILES = 65536


def environment() -> dict[str, str]:
    """Return vLLM's environment variables. FlashInfer's sampler is off, as it needs a compiler."""
    sampler = "VLLM_USE_FLASHINFER_SAMPLER"
    return {"VLLM_NO_USAGE_STATS": "1", sampler: os.environ.get(sampler, "0")}


def stopping(tokenizer: Tokenizer, request: SamplingRequest) -> dict[str, object]:
    """Return the parameters that make vLLM stop where the local sampler does."""
    return {
        "stop": list(request.stop),
        # A model may list other end-of-text tokens, but only the end of a turn should stop it.
        "ignore_eos": True,
        "stop_token_ids": sorted(tokenizer.turn_ends),
        # Stop strings are sought in the text, which would otherwise lack a tag that is special.
        "skip_special_tokens": False,
        "spaces_between_special_tokens": False,
    }


def _max_connections() -> int:
    """Raise the limit on open files, and return how many connections one server may take."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = _MOST_FILES if soft < 0 else soft  # A negative limit means that there is none.
    wanted = _MOST_FILES if hard < 0 else min(hard, _MOST_FILES)
    if allowed < wanted:
        with suppress(ValueError):  # macOS allows fewer than it says.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            allowed = wanted
    return max(1, allowed // 4)  # Three servers may run, beside a retriever.


class VllmServer:
    """A vLLM server in a child process. `options` are flags of `vllm serve`, without dashes."""

    def __init__(self, model: str, options: Mapping[str, object], log: Path) -> None:
        self._model = model
        self._options = options
        self._log = log
        self._stack = ExitStack()
        self._key = secrets.token_urlsafe()
        self._process: subprocess.Popen[bytes] | None = None
        self._ready = False
        self._places = asyncio.Semaphore(_max_connections())
        self._client = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {self._key}"},
            timeout=_REPLY_SECONDS,
            # The server drops an idle connection after five seconds.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
            trust_env=False,
        )

    async def complete(self, body: dict[str, Any], session: str = "") -> dict[str, Any]:
        if not self._ready:
            async with _STARTS.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
                await self._wait_until_ready()
        replicas = int(str(self._options.get("data-parallel-size", 1)))
        headers = {}
        if session and replicas > 1:
            headers["X-data-parallel-rank"] = str(derive_seed(session) % replicas)
        try:
            async with self._places:
                response = await self._client.post("/v1/completions", json=body, headers=headers)
        except httpx.RequestError as error:
            raise await self._outage(repr(error)) from None
        if response.is_server_error:
            raise await self._outage(response.text)
        if not response.is_success:
            raise SmartSearchError(f"vLLM refused a request for {self._model}: {response.text}")
        return dict(response.json())

    def close(self) -> None:
        self._stack.close()

    def _start(self) -> None:
        say(f"Starting vLLM for {self._model}. Its log is {self._log}")
        port = free_port()
        self._client.base_url = httpx.URL(f"http://127.0.0.1:{port}")
        options = {**self._options, "host": "127.0.0.1", "port": port, "generation-config": "vllm"}
        command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", self._model]
        for name, value in options.items():
            command += [f"--{name}", str(value)]
        command += ["--enable-prefix-caching", "--disable-uvicorn-access-log"]
        command += ["--language-model-only"]  # We send no images, so no memory is kept for them.
        variables = {**environment(), "VLLM_HOST_IP": "127.0.0.1", "VLLM_API_KEY": self._key}
        self._log.parent.mkdir(parents=True, exist_ok=True)
        self._process = self._stack.enter_context(child_process(command, self._log, variables))

    async def _wait_until_ready(self) -> None:
        if self._process is None:
            self._start()
        deadline = time.monotonic() + _START_SECONDS
        while not self._ready:
            if time.monotonic() > deadline:
                raise SmartSearchError(f"vLLM did not start within an hour. See {self._log}.")
            await self._require_alive()
            with suppress(httpx.RequestError):
                # Unlike /health this needs the key, so another program on the port cannot pass.
                self._ready = (await self._client.get("/v1/models", timeout=5)).is_success

    async def _outage(self, event: str) -> OutageError:
        await self._require_alive()
        return OutageError(f"vLLM for {self._model} failed: {event:.400}\nSee {self._log}.")

    async def _require_alive(self) -> None:
        await asyncio.sleep(_POLL_SECONDS)
        assert self._process is not None
        if (status := self._process.poll()) is not None:
            raise SmartSearchError(describe_exit(f"vLLM for {self._model}", status, self._log))


@dataclass(frozen=True)
class VllmSampler:
    """A sampler on a vLLM server, to which `complete` posts a request's body.

    `window` is the length of the server's context, and `logits` is the model's number of logits.
    """

    complete: Callable[[dict[str, Any], str], Awaitable[dict[str, Any]]]
    tokenizer: Tokenizer
    window: int
    logits: int

    async def sample(self, request: SamplingRequest) -> Sample:
        (choice,) = (await self.complete(self.body(request), request.session))["choices"]
        logprobs = choice["logprobs"]
        first = logprobs["top_logprobs"][0] if request.alternatives else {}
        return Sample(
            tuple(choice["token_ids"]),
            tuple(logprobs["token_logprobs"]),
            {int(token.removeprefix("token_id:")): logprob for token, logprob in first.items()},
        )

    def body(self, request: SamplingRequest) -> dict[str, Any]:
        """Return a request's body. It sets every sampling field, so no model's default applies."""
        if (room := self.window - len(request.prompt)) < 1:
            raise SmartSearchError(
                f"A prompt of {len(request.prompt)} tokens fills the model's context of "
                f"{self.window}. Lower judge.max_tokens or the response_tokens."
            )
        return {
            "prompt": request.prompt,
            "max_tokens": min(request.max_tokens, room),
            "temperature": request.temperature,
            "top_p": request.top_p,
            "top_k": 0,
            "min_p": 0.0,
            "repetition_penalty": 1.0,
            "seed": request.seed,
            **stopping(self.tokenizer, request),
            # Qwen has more logits than its tokenizer has entries.
            "logit_bias": dict.fromkeys(map(str, range(self.tokenizer.size, self.logits)), _NEVER),
            "logprobs": request.alternatives,
            "return_token_ids": True,
            "return_tokens_as_token_ids": True,
        }
