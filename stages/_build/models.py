"""Builds the policy's model, and the chats of the models that teach, judge and write."""

import asyncio
from pathlib import Path
from typing import Literal

from smartsearch.agent import Model
from smartsearch.agent._model import Serving, Use
from smartsearch.agent._tags import INSTRUCTIONS, ProtocolSpec
from smartsearch.base import OutageError, SmartSearchError
from smartsearch.base._files import locate, read_document, reading
from smartsearch.llm import CachedChat
from smartsearch.llm._chat import Chat, ChatRequest, LocalChat
from smartsearch.llm._endpoint import EndpointChat, LlmSettings
from smartsearch.runs._cache import DiskStore
from smartsearch.train._verl_settings import PROMPT_TOKENS
from stages._config import Config
from stages._loaded import Loaded

Role = Literal["policy", "teacher", "judge", "rewriter", "writer", "reference", "summariser"]


def model(config: Config, loaded: Loaded, path: str) -> Model:
    """Never a shared one, because a stage may put other weights at that path."""
    spec, asked = _saved_spec(config, path), config.model
    if asked.protocol not in (None, spec.name):
        spec = ProtocolSpec(INSTRUCTIONS[asked.protocol], asked.protocol)
    if asked.prompt is not None:
        with reading(asked.prompt):
            spec = ProtocolSpec(read_document(locate(asked.prompt)), spec.name)
    loaded.policies.append(_model(config, path, spec, "policy"))
    return loaded.policies[-1]


def role_model(config: Config, loaded: Loaded, path: str, use: Use) -> Model:
    """Roles that name the same local model share its weights."""
    return loaded.once((Model, path), lambda: _model(config, path, _saved_spec(config, path), use))


def _saved_spec(config: Config, path: str) -> ProtocolSpec:
    return ProtocolSpec.saved_with(Path(path)) or ProtocolSpec(config.model.instructions)


def _model(config: Config, path: str, spec: ProtocolSpec, use: Use) -> Model:
    serving = Serving(use, longest_context(config), Path(config.run_dir))
    return Model(path, config.hardware, None, spec, serving)


def longest_context(config: Config) -> int:
    judge, response = config.judge, max(config.agent.response_tokens, config.eval.response_tokens)
    return max(
        PROMPT_TOKENS + response, judge.max_tokens + judge.reply_tokens + judge.thinking_tokens
    )


def use_of(role: Role, config: Config) -> Use:
    if role in ("teacher", "writer"):
        return "teacher"
    return "labeller" if role == "judge" and config.judge.kind == "student" else "judge"


def chat(config: Config, loaded: Loaded, role: Role, kind: str) -> CachedChat:
    """The model of `role`'s section. Any kind but `local` and `endpoint` is the teacher's."""
    if kind in ("local", "endpoint"):
        return loaded.once(
            role, lambda: cached(config, loaded, _chat(config, loaded, role, kind), role)
        )
    if config.teacher.kind == "scripted":
        raise SmartSearchError(
            f"The {role} is to be the teacher's model, but the teacher is scripted. "
            "Choose teacher=local or teacher=endpoint."
        )
    return chat(config, loaded, "teacher", config.teacher.kind)


def cached(config: Config, loaded: Loaded, inner: Chat, role: Role) -> CachedChat:
    """Another model may answer to an endpoint's name tomorrow, unless it has a revision."""
    settings: LlmSettings = getattr(config, role)
    is_known = isinstance(inner, LocalChat) or settings.revision
    folder = Path(config.cache_dir) if is_known else loaded.run_cache
    cache = DiskStore(folder / "replies") if settings.cache and folder else None
    return CachedChat(inner, cache, settings.thinking_tokens)


def _chat(config: Config, loaded: Loaded, role: Role, kind: str) -> Chat:
    settings: LlmSettings = getattr(config, role)
    if not settings.model:
        raise SmartSearchError(f"A {kind} {role} needs {role}.model=.")
    if kind == "local":
        local = role_model(config, loaded, settings.model, use_of(role, config))
        options = settings.extra_body.get("chat_template_kwargs", {})
        return LocalChat(local, (local.cache_key, options), options)
    if not settings.base_url:
        raise SmartSearchError(f"An endpoint as {role} needs {role}.base_url=.")
    return EndpointChat(role, settings, Path(config.run_dir) / "spending.json")


async def greet_endpoints(loaded: Loaded) -> None:
    """Brings a wrong key, name or address to light now. It is never cached.

    A run that has begun may be done with a server, which may then be down.
    """
    request = ChatRequest(({"role": "user", "content": "Say OK."},), max_tokens=16)
    remote = (
        each.inner for each in loaded.each(CachedChat) if isinstance(each.inner, EndpointChat)
    )
    ends = await asyncio.gather(*(each.reply(request) for each in remote), return_exceptions=True)
    cache = loaded.run_cache
    has_begun = cache and (cache.exists() or cache.with_name("run.json").exists())
    faults = [end for end in ends if isinstance(end, BaseException)]
    if faults := [f for f in faults if not (has_begun and isinstance(f, OutageError))]:
        others = (fault for fault in faults if not isinstance(fault, SmartSearchError))
        raise next(others, SmartSearchError("\n".join(map(str, faults))))
