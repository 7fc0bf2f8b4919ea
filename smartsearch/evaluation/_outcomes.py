"""How one question went for one model. Every score is a summary of these."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from smartsearch.agent import Model, Tool
from smartsearch.agent._loop import Solver
from smartsearch.agent._searcher import Handover
from smartsearch.agent.harness._settings import HarnessSettings
from smartsearch.base import is_refusal
from smartsearch.base._parts import Part
from smartsearch.base._text import one_line
from smartsearch.data._marking import em_and_f1
from smartsearch.evaluation._finding import handed_recall
from smartsearch.evaluation._gold import Gold, gold_passages, ndcg, recall
from smartsearch.llm import CachedChat
from smartsearch.records import Question, Trajectory, Turn
from smartsearch.records._trajectory import SEARCH
from smartsearch.records._verdict import Blame, EvaluationResult

# Past these shares of trajectories, the user is warned that the format may be the wrong one.
_MOST_BROKEN = 0.5
_MOST_IDLE = 0.9


class Outcome(Struct, frozen=True, omit_defaults=True):
    """One question's figures. One that is unknown, like coverage with no gold passages, is None."""

    id: str
    gold: tuple[str, ...]
    fields: dict[str, str]
    em: float
    f1: float
    accuracy: float | None = None
    valid_format: float | None = None
    searches: int | None = None
    judged: int = 0
    good: int = 0
    repeated: int = 0
    efficiency: float | None = None
    perfect_rate: float | None = None
    partial_rate: float | None = None
    coverage: float | None = None
    ndcg: float | None = None
    tokens: int | None = None
    seconds: float | None = None
    cost: float | None = None
    stop: str | None = None
    blame: Blame | None = None
    calls: int | None = None
    retrieved: float | None = None
    opened: float | None = None
    pass_at_k: float | None = None
    picker: float | None = None
    first_gold: int | None = None
    laps: tuple[float, ...] = ()
    set_f1: float | None = None
    handed_recall: float | None = None
    supported: float | None = None
    right_refusals: float | None = None
    wrong_refusals: float | None = None


def answer_outcome(question: Question, answer: str | None, correct: bool | None = None) -> Outcome:
    """Return the outcome of an answer alone, with no figures about searching."""
    fields = dict(question.fields)
    if question.type:
        fields["type"] = question.type
    em, f1 = em_and_f1(question, answer)
    refused = float(is_refusal(answer or ""))
    return Outcome(
        question.id,
        question.answers,
        fields,
        em=em,
        f1=f1,
        accuracy=None if correct is None else float(correct),
        right_refusals=refused if question.is_unanswerable else None,
        wrong_refusals=None if question.is_unanswerable else refused,
    )


def search_outcome(question: Question, result: EvaluationResult, can_open: bool = False) -> Outcome:
    """Return the outcome of a graded trajectory. `opened` is kept only if the agent `can_open`."""
    trajectory, verdicts, correct = result.trajectory, result.verdicts, result.correct
    outcome = answer_outcome(question, trajectory.answer, correct)
    if result.fully_judged:
        is_perfect = correct and not result.bad_rounds
        is_partial = not correct and result.good_rounds > 0
        outcome = replace(outcome, perfect_rate=float(is_perfect), partial_rate=float(is_partial))
    if trajectory.handed is not None:
        outcome = replace(outcome, handed_recall=handed_recall(question, trajectory.handed))
        if trajectory.answer is None:  # With no reader, nobody could have refused.
            outcome = replace(outcome, right_refusals=None, wrong_refusals=None)
    gold = gold_passages(question)
    if gold:
        outcome = _with_gold_figures(outcome, gold, trajectory)
    return replace(
        outcome,
        opened=outcome.opened if can_open else None,
        valid_format=float(trajectory.valid_format),
        searches=len(verdicts),
        judged=sum(not verdict.unjudged for verdict in verdicts),
        good=result.good_rounds,
        repeated=sum(not verdict.novel for verdict in verdicts),
        efficiency=outcome.f1 / max(1, len(verdicts)),
        tokens=result.tokens,
        seconds=result.seconds,
        cost=result.cost,
        stop=str(trajectory.stop),
        blame=result.blame,
        calls=sum(len(each.exchanges) for each in (trajectory, *trajectory.others)),
        pass_at_k=None if result.any_correct is None else float(result.any_correct),
        picker=float(correct) if result.any_correct else None,
        laps=result.laps,
        set_f1=result.set_f1,
        supported=None if result.supported is None else float(result.supported),
    )


def _with_gold_figures(outcome: Outcome, gold: Gold, trajectory: Trajectory) -> Outcome:
    """Add the shares of the gold passages that were retrieved, shown and opened, and from when."""
    shown = list(dict.fromkeys(map(gold.name_of, trajectory.shown)))
    retrieved = list(shown)
    opened: list[str] = []
    for call, reply in trajectory.exchanges:
        retrieved += map(gold.name_of, reply.retrieved)
        if call.name != SEARCH:
            opened += map(gold.name_of, reply.passages)
    return replace(
        outcome,
        first_gold=_first_round_with_gold(gold, trajectory),
        retrieved=recall(gold.names, retrieved),
        coverage=recall(gold.names, shown),
        opened=recall(gold.names, opened),
        ndcg=ndcg(gold.names, shown, max(len(shown), len(gold.names))),
    )


def _first_round_with_gold(gold: Gold, trajectory: Trajectory) -> int | None:
    for number, search in enumerate(trajectory.rounds, start=1):
        if any(gold.name_of(passage) in gold.names for passage in search.passages):
            return number
    return None


def format_warning(trajectories: Iterable[Trajectory], protocol: str | None) -> str | None:
    """Return a warning if most trajectories break the format, or hardly any calls a tool.

    `protocol` is None for an endpoint.
    """
    total = 0
    broken: list[str] = []
    idle: list[str] = []
    for trajectory in trajectories:
        total += 1
        turns = trajectory.turns
        malformed = [turn for turn in turns if not turn.well_formed]
        if malformed:
            broken.append(_quote(malformed[0]))
        if trajectory.tools and turns and not any(turn.calls for turn in turns):
            idle.append(_quote(turns[0]))
    if len(broken) > _MOST_BROKEN * total:
        form = f"the {protocol} protocol's format" if protocol else "the format"
        fault = f"{len(broken)} of {total} trajectories break {form}"
        example = broken[0]
    elif len(idle) > _MOST_IDLE * total:
        fault = f"The agent never searched in {len(idle)} of {total} trajectories"
        example = idle[0]
    else:
        return None
    advice = "Check that the server parses its tool calls, or try policy.native_tools=false."
    if protocol:
        others = (name for name in ("search_r1", "smartsearch", "native") if name != protocol)
        advice = (
            f"If it was trained with other tags, try model.protocol={' or '.join(others)}, and "
            "give its own prompt in model.prompt=FILE."
        )
    return f"{fault}, so this score may say little about the model. {advice} It said: {example}"


def _quote(turn: Turn) -> str:
    """Return the end of what the model said, where a call would stand."""
    return one_line(f"{turn.thought} {turn.answer or ''}")[-300:] or "(no text)"


@dataclass(frozen=True)
class Exam(Part):
    """The tools and limits that all the agents in one table of scores share."""

    tools: Sequence[Tool]
    max_searches: int
    response_tokens: int
    turn_tokens: int
    handover: Handover | None = None  # For searchers.


@dataclass(frozen=True)
class AgentUnderTest(Part):
    """An agent to be scored: a `policy`, inside a `harness` if it has one.

    `agent` builds it on first need, and `policy` serves only its cache key. One with a `chat` and
    no local `model` is an endpoint.
    """

    policy: object
    agent: Callable[[], Solver] = field(compare=False)
    harness: HarnessSettings | None = None
    context_tokens: int | None = None
    model: Model | None = field(default=None, compare=False)
    chat: CachedChat | None = field(default=None, compare=False)
    name: str = field(default="", compare=False)
    can_open: bool = field(default=False, compare=False)

    @property
    def samples(self) -> int:
        return self.harness.samples if self.harness else 1
