"""The language models that teach, judge and write, each built on first need."""

import asyncio
from pathlib import Path
from typing import Literal

from smartsearch._errors import OutageError, SmartSearchError
from smartsearch._llm.asker import Asker
from smartsearch._llm.chat import Chat, ChatRequest
from smartsearch._llm.local_chat import LocalChat
from smartsearch._llm.settings import LlmSettings
from smartsearch._runs.cache import DiskStore
from stages._wiring.config.root import Config
from stages._wiring.models import Model, Use

Role = Literal["policy", "teacher", "judge", "rewriter", "writer", "reference"]


def use_of(role: Role, config: Config) -> Use:
    if role in ("teacher", "writer"):
        return "teacher"
    return "labeller" if role == "judge" and config.judge.kind == "student" else "judge"


class Askers:
    def __init__(self, config: Config, run_cache: Path | None) -> None:
        self._config = config
        self._run_cache = run_cache
        self._askers: dict[Role, Asker] = {}
        self._models: dict[str, Model] = {}

    def model(self, path: str, use: Use) -> Model:
        """Roles that name the same local model share its weights."""
        if path not in self._models:
            self._models[path] = Model(path, self._config, use)
        return self._models[path]

    async def load(self) -> None:
        for model in self._models.values():
            await model.load()

    def unload(self) -> None:
        for model in self._models.values():
            model.unload()

    def get(self, role: Role, kind: str) -> Asker:
        """The model of `role`'s section. Any kind but `local` and `endpoint` is the teacher's."""
        if kind not in ("local", "endpoint"):
            if self._config.teacher.kind == "scripted":
                raise SmartSearchError(
                    f"The {role} is to be the teacher's model, but the teacher is scripted. "
                    "Choose teacher=local or teacher=endpoint."
                )
            return self.get("teacher", self._config.teacher.kind)
        if role not in self._askers:
            settings: LlmSettings = getattr(self._config, role)
            self._askers[role] = self._asker(self._chat(role, kind, settings), settings)
        return self._askers[role]

    def local(self, path: str) -> Asker:
        model = self.model(path, "judge")
        return self._asker(LocalChat(model, model.identity), self._config.judge)

    async def greet_endpoints(self) -> None:
        """Brings a wrong key, name or address to light now. It is never cached.

        A run that has begun may be done with a server, which may then be down.
        """
        request = ChatRequest(({"role": "user", "content": "Say OK."},), max_tokens=16)
        remote = (a for a in self._askers.values() if not isinstance(a.chat, LocalChat))
        replies = (asker.chat.reply(request) for asker in remote)
        ends = await asyncio.gather(*replies, return_exceptions=True)
        cache = self._run_cache
        has_begun = cache and (cache.exists() or cache.with_name("run.json").exists())
        faults = [end for end in ends if isinstance(end, BaseException)]
        if faults := [f for f in faults if not (has_begun and isinstance(f, OutageError))]:
            others = (fault for fault in faults if not isinstance(fault, SmartSearchError))
            raise next(others, SmartSearchError("\n".join(map(str, faults))))

    def _asker(self, chat: Chat, settings: LlmSettings) -> Asker:
        """Another model may answer to an endpoint's name tomorrow, unless it has a revision."""
        is_known = isinstance(chat, LocalChat) or settings.revision
        folder = Path(self._config.cache_dir) if is_known else self._run_cache
        cache = DiskStore(folder / "replies") if settings.cache and folder else None
        return Asker(chat, cache, settings.thinking_tokens)

    def _chat(self, role: Role, kind: str, settings: LlmSettings) -> Chat:
        if not settings.model:
            raise SmartSearchError(f"A {kind} {role} needs {role}.model=.")
        if kind == "local":
            model = self.model(settings.model, use_of(role, self._config))
            options = settings.extra_body.get("chat_template_kwargs", {})
            return LocalChat(model, (model.identity, options), options)
        if not settings.base_url:
            raise SmartSearchError(f"An endpoint as {role} needs {role}.base_url=.")
        from smartsearch._llm.endpoint import EndpointChat

        return EndpointChat(role, settings, Path(self._config.run_dir) / "spending.json")
