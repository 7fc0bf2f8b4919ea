"""Translates a step's cache key into the one that the releases 4af6599 and d2ed279 gave it.

A step accepts stored work under either key, so their runs train nothing again. The stored files are
not rewritten, because a model's key covers its `step.json`, and later stages' keys cover the model.

Each recipe names the fields that those releases knew. A part with any other field did not exist
then, so it has no old key. This file holds facts about those releases: never update a value in it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from msgspec import defstruct

from smartsearch.base._parts import Description

_WORDS_VERSION = 2
# The settings that old keys held even at their defaults, with those defaults, in the old order.
_TRAINING = {"learning_rate": 7e-6, "epochs": 3, "batch_size": 64, "warmup": 0.1}
_LIMITS = {"max_searches": 5, "response_tokens": 8192, "turn_tokens": 2048, "temperature": 1.0}
_REWARD = {"process": True, "per_round": 0.1, "correct_floor": 0.7, "wrong_cap": 0.3, "format": 0.1}
_RL_GROUPS = {"questions": None, "attempts": None, "wave": None, "group_size": 8, "branches": None}
_RL_UPDATES = {"train_rewrites": True, "learning_rate": 1e-6, "epochs": 2, "batch_size": 64}
_RL_LOSS = {"mini_batch_size": 16, "clip": 0.2, "kl": 0.001, "save_every": 10}
_RL_REST = {"valid_questions": None, "oversample": 1.0, "importance_cap": 2.0, "verl": ()}
_ALWAYS_KEYED: dict[str, dict[str, Any]] = {
    "TrainSettings": {**_TRAINING, "max_tokens": 16384},
    "Limits": _LIMITS,
    "RewardConfig": {**_REWARD, "allow_overlap": False, "continuous": False, "custom": {}},
    "RlConfig": {**_RL_GROUPS, **_RL_UPDATES, **_RL_LOSS, **_RL_REST},
}


def released_key(step: str, key: object) -> object:
    """Return the old key of the step of this name, or None where it cannot have had one."""
    try:
        parts = _translate(key)
        for pattern, recipe in _STEPS.items():
            if fnmatchcase(step, pattern):
                return recipe(*parts)
        return parts
    except (TypeError, AttributeError):  # A recipe met a field or a part that it does not know.
        return None


def _translate(key: object) -> Any:
    if isinstance(key, list):
        return [_translate(item) for item in key]
    if not isinstance(key, Description):
        return key
    fields = {name: _translate(value) for name, value in key.fields.items()}
    if key.kind in _PARTS:
        return _PARTS[key.kind](**fields)
    return _ordered(**(_ALWAYS_KEYED.get(key.kind, {}) | fields))


def _ordered(**fields: object) -> object:
    """Return the fields as a struct, whose order counts in a hash. A dictionary's does not."""
    return defstruct("Key", list(fields))(**fields)


@dataclass(frozen=True)
class _Search:
    """All that the old keys said of a retriever and of the search tool around it."""

    kind: str
    source: object
    words: int | None = None
    reading: int | None = None
    reranker: str | None = None
    depth: int | None = None
    block: Sequence[str] = ()
    top_k: int = 5
    cut: object = None
    shows: Sequence[str] = ()

    @property
    def ranking(self) -> list[object]:
        return [self.kind, self.source, self.reranker, self.depth or False]


@dataclass(frozen=True)
class _Reading:
    name: str
    settings: Sequence[object]


@dataclass(frozen=True)
class _Method:
    rollouts: object
    repairs: object


def _search(retriever: Any, **changes: Any) -> _Search:
    known = retriever if isinstance(retriever, _Search) else _Search("custom", retriever)
    return replace(known, **changes)


def _search_tool(
    retriever: Any,
    top_k: int = 5,
    passage_words: int | None = None,
    extracts: bool = False,
    shows: Sequence[str] = (),
) -> _Search:
    cut = (passage_words, "extracts") if passage_words and extracts else passage_words
    provenance = [label for label in shows if label != "document"]
    return _search(retriever, top_k=top_k, cut=cut, shows=provenance)


def _tools(tools: Sequence[Any]) -> list[object]:
    search, *others = tools
    if search.words not in (None, _WORDS_VERSION):
        raise TypeError("BM25 finds other words than it did then")
    reading = [tool for tool in others if isinstance(tool, _Reading)]
    custom = [tool for tool in others if tool not in [*reading, "note"]]
    key = [search.ranking, search.block, search.top_k, search.cut, *custom]
    if search.shows:
        key.append(search.shows)
    if reading:
        key.append([[tool.name for tool in reading], *reading[0].settings])
    if "note" in others:
        key.append("notes")
    return key


def _method(
    tools: Sequence[Any],
    limits: object,
    grader: object,
    seed: int = 0,
    rewriter: object = False,
    repair: Any = None,
    think: object = None,
) -> _Method:
    repairs = rewriter
    if repair and (repair.seen_names or repair.whole_turns):
        repairs = [rewriter, repair, think is not None]
    return _Method([[_tools(tools), limits, seed], grader], repairs)


def _scripted_teacher(
    careless_rate: float = 0.0,
    fault_rate: float = 0.0,
    reasons: bool = False,
    unskilled_rate: float = 0.0,
) -> list[object]:
    manner = [reasons, unskilled_rate] if reasons or unskilled_rate else []
    return [careless_rate, fault_rate, *manner]


def _model_teacher(
    chat: object,
    instructions: str,
    native_tools: bool,
    temperature: float | None = None,
    top_p: float = 1.0,
) -> list[object]:
    sampling = [(temperature, top_p)] if temperature is not None or top_p < 1 else []
    return [chat, instructions, native_tools, *sampling]


def _rl_recipe(
    method: _Method,
    settings: Any,
    reward_rule: object,
    custom_reward: object = None,
    custom_advantage: object = None,
) -> _Method:
    repairs = method.repairs if settings.branches else 0
    advantage = [custom_advantage] if custom_advantage else []
    return _Method(method.rollouts, [settings, custom_reward or reward_rule, repairs, *advantage])


def _grpo(model: object, rollouts: Any, questions: object, valid: object, **rest: Any) -> object:
    if isinstance(rollouts, _Method):
        return model, rollouts.rollouts, rollouts.repairs, questions, valid
    return model, rollouts, *rest.values(), questions, valid


def _preference(beta: float, lora_rank: int, likelihood: float = 0.0) -> object:
    weighted = {"likelihood": likelihood} if likelihood else {}
    return _ordered(beta=beta, lora_rank=lora_rank, **weighted)


def _trl(
    model: object, examples: object, settings: object, seed: int, lora_rank: int, preference: object
) -> object:
    return model, examples, settings, preference or lora_rank or None, seed


def _exam(tools: Sequence[Any], max_searches: int, response_tokens: int, turn_tokens: int) -> Any:
    if tools[0].reading:  # What was trained stays, and what was scored is scored again.
        raise TypeError("A folder's documents give other passages than they did then")
    words = tools[0].words
    results = (_tools(tools), words) if words else _tools(tools)
    return results, (max_searches, response_tokens, turn_tokens)


def _agent_under_test(policy: object, harness: object = None, context_tokens: int = 0) -> object:
    if policy == _scripted_teacher():
        return None
    return (policy, harness, context_tokens) if harness else policy


def _chat_policy(
    chat: object, instructions: str, native_tools: bool = True, turn_tokens: int = 0, seed: int = 0
) -> object:
    return chat, instructions, native_tools


def _distillation_rollouts(
    questions: object, source: object, tools: Sequence[Any], limits: object, seed: int
) -> object:
    return questions, source, (_tools(tools), limits, seed)


def _cached_searches(retriever: Any, needs_sources: bool) -> object:
    search = _search(retriever)
    words = [search.words] if search.words else []
    sources = ["sources"] if needs_sources else []
    return [*search.ranking, *words, *sources]


_PARTS: dict[str, Callable[..., object]] = {
    "Index": _Search,
    "HttpRetriever": lambda url, api: _Search("http", (url, api)),
    "McpRetriever": lambda server, tool, api: _Search("mcp", (server, tool, api)),
    "Revised": lambda inner, revision: _search(inner, source=(_search(inner).source, revision)),
    "Reranked": lambda inner, model, depth: _search(inner, reranker=model, depth=depth),
    "Blocked": lambda inner, block_list: _search(inner, block=block_list),
    "SearchTool": _search_tool,
    "Documents": lambda scraping: scraping,
    "Reader": lambda documents, window_words, summariser=None: (
        window_words,
        documents,
        summariser,
    ),
    "ReadingTool": lambda name, reader: _Reading(name, reader),
    "EvidenceRewriter": lambda search=None, by_chain=False: (
        (bool(search), by_chain) if search or by_chain else None
    ),
    "Method": _method,
    "ScriptedTeacher": _scripted_teacher,
    "ModelTeacher": _model_teacher,
    "RlRecipe": _rl_recipe,
    "GrpoTraining": _grpo,
    "Preference": _preference,
    "TrlTraining": _trl,
    "Exam": _exam,
    "AgentUnderTest": _agent_under_test,
    "ChatPolicy": _chat_policy,
    "DirectPolicy": lambda chat, retrieves, turn_tokens, instructions: (
        (chat, "retrieve_once" if retrieves else "closed_book", instructions)
    ),
}
_STEPS: dict[str, Callable[..., object]] = {
    "sft/demonstrations": lambda method, teacher: (method.rollouts, teacher),
    "sft/headroom": lambda model, method: (model, method.rollouts, method.repairs),
    "dpo/rollouts": lambda model, method, count: (model, method.rollouts, count, method.repairs),
    "*/attempts/*": lambda model, method, count: (model, method.rollouts, count),
    "judge/rollouts/*": _distillation_rollouts,
    "judge/negatives": lambda teacher, search: (teacher, search and _tools([search])),
    "judge/model": lambda model, spec, encoder: [model, spec, *([encoder] if encoder else [])],
    "cached searches": _cached_searches,
    "service": lambda retriever: [_search(retriever).source],
}
