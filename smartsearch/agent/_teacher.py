"""A language model as the teacher whose trajectories stage 1 imitates."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from smartsearch.agent._chat_policy import ChatPolicy
from smartsearch.agent._guided import GuidedPolicy
from smartsearch.agent._model import Model, make_renderer
from smartsearch.agent._policy import Limits, Policy
from smartsearch.agent._tags import ProtocolSpec
from smartsearch.base import NOT_FOUND
from smartsearch.base._parts import Part
from smartsearch.llm import CachedChat

_HOW_TO_REFUSE = f"If your searches do not find the answer, answer: {NOT_FOUND}"


def with_refusal(instructions: str) -> str:
    """Return an agent's instructions, with what to answer when the documents do not."""
    return f"{instructions} {_HOW_TO_REFUSE}"


@dataclass(frozen=True)
class ModelTeacher(Part):
    """A teacher that is asked through `chat`, or sampled directly if it is a `local` model.

    With no `temperature`, it samples at the temperature of the agent's limits.
    """

    chat: CachedChat
    instructions: str
    native_tools: bool
    temperature: float | None = None
    top_p: float = 1.0
    local: Model | None = field(default=None, compare=False)

    def policy(self, limits: Limits, seed: int) -> Policy:
        temperature = limits.temperature if self.temperature is None else self.temperature
        if self.local is None:
            return ChatPolicy(
                self.chat,
                self.instructions,
                self.native_tools,
                limits.turn_tokens,
                temperature,
                seed,
                top_p=self.top_p,
            )
        # A model that SmartSearch trained keeps its own instructions.
        spec = ProtocolSpec.saved_with(Path(self.local.path)) or ProtocolSpec(self.instructions)
        renderer = make_renderer(self.local.tokenizer, spec)
        policy = self.local.policy(limits, seed)
        return replace(policy, renderer=renderer, temperature=temperature, top_p=self.top_p)


@dataclass(frozen=True)
class GuidedTeacher(Part):
    """A teacher whose model is too small to use a tool, and so is asked one thing at a time."""

    guided: GuidedPolicy
    temperature: float | None = None

    def policy(self, limits: Limits, seed: int) -> Policy:
        temperature = limits.temperature if self.temperature is None else self.temperature
        searches = min(self.guided.searches, limits.max_searches)
        return replace(self.guided, searches=searches, temperature=temperature, seed=seed)
