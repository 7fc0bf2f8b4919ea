"""Builds the policy's model, and the chats of the models that teach, judge and write."""

import asyncio
import functools
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from smartsearch.agent import INSTRUCTIONS, Model, ProtocolSpec, Serving, Use
from smartsearch.base import OutageError, SmartSearchError, aside, locate, read_document, reading
from smartsearch.llm import (
    SMALL_MODEL,
    SMALL_MODEL_SETTINGS,
    CachedChat,
    Chat,
    ChatRequest,
    EndpointChat,
    LlmSettings,
    LocalChat,
)
from smartsearch.runs import DiskStore
from stages._config import JudgingConfig
from stages._loaded import Loaded

Role = Literal[
    "policy", "teacher", "judge", "rewriter", "writer", "reference", "summariser", "reader"
]


def model(config: JudgingConfig, loaded: Loaded, path: str) -> Model:
    """Build a policy's model. It is never shared, because a stage may put new weights at `path`."""
    spec, settings = _saved_spec(config, path), config.model
    if settings.protocol not in (None, spec.name):
        spec = ProtocolSpec(INSTRUCTIONS[settings.protocol], settings.protocol)
    if settings.prompt is not None:
        with reading(settings.prompt):
            spec = ProtocolSpec(read_document(locate(settings.prompt)), spec.name)
    built = _model(config, path, spec, "policy")
    loaded.policies.append(built)
    return built


def role_model(config: JudgingConfig, loaded: Loaded, path: str, use: Use) -> Model:
    """Build a role's local model. Roles that name the same one share its weights."""
    return loaded.once((Model, path), lambda: _model(config, path, _saved_spec(config, path), use))


def _saved_spec(config: JudgingConfig, path: str) -> ProtocolSpec:
    return ProtocolSpec.saved_with(Path(path)) or ProtocolSpec(config.model.instructions)


def _model(config: JudgingConfig, path: str, spec: ProtocolSpec, use: Use) -> Model:
    serving = Serving(use, config.longest_context, Path(config.run_dir))
    return Model(path, config.hardware, spec=spec, serving=serving)


def use_of(role: Role, config: JudgingConfig) -> Use:
    """Return the share of `hardware.memory` that a role's server takes."""
    if role in ("teacher", "writer"):
        return "teacher"
    return "labeller" if role == "judge" and config.judge.kind == "student" else "judge"


def chat(config: JudgingConfig, loaded: Loaded, role: Role, kind: str) -> CachedChat:
    """Build a role's chat. A role whose kind is neither local nor endpoint gets the teacher's."""
    if kind in ("local", "endpoint"):
        return loaded.once(
            role, lambda: cached(config, loaded, _chat(config, loaded, role, kind), role)
        )
    if not config.teacher.is_model:
        raise SmartSearchError(
            f"The {role} is to be the teacher's model, but the teacher is scripted. "
            "Choose teacher=local or teacher=endpoint."
        )
    return chat(config, loaded, "teacher", config.teacher.kind)


def cached(config: JudgingConfig, loaded: Loaded, inner: Chat, role: Role) -> CachedChat:
    """Put a cache around a chat. Runs share it only if we know which weights reply.

    Another model may answer to an endpoint's name tomorrow, unless the user gave it a revision.
    """
    settings: LlmSettings = getattr(config, role)
    is_known = isinstance(inner, LocalChat) or settings.revision
    folder = Path(config.cache_dir) if is_known else loaded.run_cache
    cache = DiskStore(folder / "replies") if settings.cache and folder else None
    return CachedChat(inner, cache, settings.thinking_tokens)


def _chat(config: JudgingConfig, loaded: Loaded, role: Role, kind: str) -> Chat:
    settings: LlmSettings = getattr(config, role)
    if kind == "local" and role in ("writer", "policy") and not settings.model:
        settings = replace(settings, **SMALL_MODEL_SETTINGS)
    if not settings.model:
        raise SmartSearchError(f"A {kind} {role} needs {role}.model=.")
    if kind == "local":
        if settings.model == SMALL_MODEL:
            _announce_small_model(role)
        local = role_model(config, loaded, settings.model, use_of(role, config))
        options = settings.extra_body.get("chat_template_kwargs", {})
        return LocalChat(local, (local.cache_key, options), options)
    if not settings.base_url:
        raise SmartSearchError(f"An endpoint as {role} needs {role}.base_url=.")
    return EndpointChat(role, settings, Path(config.run_dir) / "spending.json")


@functools.cache  # A command may build a role twice, as it checks its settings first.
def _announce_small_model(role: Role) -> None:
    aside(
        f"The {role} is {SMALL_MODEL}, a small open model that runs on this machine. Its first "
        f"use downloads 6 GB. For another, set {role}=endpoint, .base_url and .model."
    )


async def greet_endpoints(loaded: Loaded) -> None:
    """Send each endpoint one uncached request, so that a wrong key, name or address shows now."""
    request = ChatRequest(({"role": "user", "content": "Say OK."},), max_tokens=16)
    chats = [cached.inner for cached in loaded.each(CachedChat)]
    greetings = [chat.reply(request) for chat in chats if isinstance(chat, EndpointChat)]
    cache = loaded.run_cache
    has_begun = cache and (cache.exists() or cache.with_name("run.json").exists())
    problems = []
    for outcome in await asyncio.gather(*greetings, return_exceptions=True):
        if isinstance(outcome, OutageError) and has_begun:
            continue  # The run may be done with that server, which may then be down.
        if isinstance(outcome, SmartSearchError):
            problems.append(str(outcome))
        elif isinstance(outcome, BaseException):
            raise outcome
    if problems:
        raise SmartSearchError("\n".join(problems))
