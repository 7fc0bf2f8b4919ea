"""What can be asked a question: a local model, an endpoint, or either of them as a baseline."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from smartsearch._agent import direct_policy
from smartsearch._agent.chat_policy import TAG_INSTRUCTIONS, TOOL_INSTRUCTIONS, ChatPolicy
from smartsearch._agent.loop import Agent, Solver
from smartsearch._harness.settings import HarnessSettings
from smartsearch._llm.asker import Asker
from smartsearch._llm.local_chat import LocalChat
from stages._wiring.harness import Harness, can_open
from stages._wiring.models import Model
from stages._wiring.parts import Parts


async def _nothing() -> None:
    pass


@dataclass(frozen=True)
class Examinee:
    """`agent` is built on first need, and `load` is kept out of the first answers' latency."""

    identity: object
    agent: Callable[[], Solver]
    load: Callable[[], Awaitable[None]] = _nothing
    asker: Asker | None = None
    samples: int = 1
    name: str = ""
    is_remote: bool = False
    can_open: bool = False

    @classmethod
    def of(
        cls, parts: Parts, model: Model | None, harness: HarnessSettings | None = None
    ) -> "Examinee":
        """With no `model` it is the endpoint, and with no `harness` it has the config's."""
        config, harness = parts.config, harness or parts.config.harness
        if model:
            asker = Asker(LocalChat(model, model.identity), None, config.policy.thinking_tokens)
        else:
            asker = parts.askers.get("policy", "endpoint")
        native = config.policy.native_tools
        told = config.policy.instructions or (TOOL_INSTRUCTIONS if native else TAG_INSTRUCTIONS)

        @cache
        def agent() -> Solver:
            chat = ChatPolicy(asker, told, native, config.agent.turn_tokens, seed=config.seed)
            policy = parts.greedy_policy(model) if model else chat
            return Harness(parts, harness, policy, asker).solver()

        identity: object = model.identity if model else (asker.chat.identity, told, native)
        if not harness.is_plain:
            identity = (identity, harness, config.policy.context_tokens)
        if model:
            name = "/".join(Path(model.path).absolute().parts[-2:])
            return cls(identity, agent, model.load, asker, harness.samples, name)
        opens = native and can_open(harness, parts.search)
        return cls(
            identity, agent, _nothing, asker, harness.samples, str(config.policy.model), True, opens
        )

    def as_baseline(self, parts: Parts, baseline: str) -> "Examinee":
        assert self.asker is not None
        retrieves, turn_tokens = baseline == "retrieve_once", parts.config.agent.turn_tokens
        policy = direct_policy.DirectPolicy(self.asker, retrieves, turn_tokens)
        identity = (self.asker.chat.identity, baseline, direct_policy.INSTRUCTIONS)
        return replace(
            self,
            identity=identity,
            agent=lambda: Agent(policy, parts.search.tool, 1),
            samples=1,
            can_open=False,
        )
