"""Evaluates an agent from Python, with no config and no run."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from smartsearch.agent import Agent, SearchTool, TokenPolicy
from smartsearch.agent._loop import Solver
from smartsearch.agent._renderer import ProtocolRenderer
from smartsearch.agent._searcher import Handover, Searcher
from smartsearch.base import SmartSearchError, say
from smartsearch.base._batching import in_background
from smartsearch.base._parts import key_of
from smartsearch.data._marking import has_sentence_answers
from smartsearch.evaluation._answer_judge import F1Threshold, ModelAnswerJudge, rule_of
from smartsearch.evaluation._examiner import Examiner, Grader, answer_question
from smartsearch.evaluation._outcomes import AgentUnderTest, format_warning, search_outcome
from smartsearch.evaluation._summary import Conditions, Scores, summarise
from smartsearch.evaluation._tables import SENTENCES_BY_WORDS
from smartsearch.records import Graded, Question, Trajectory, Verdict
from smartsearch.records._verdict import EvaluationResult
from smartsearch.runs._outages import OutageMeter
from smartsearch.runs._run import Run

Result = TypeVar("Result")
_IN_FLIGHT = 64


def evaluate(
    agent: Solver,
    questions: Iterable[Question],
    grader: Grader | ModelAnswerJudge | F1Threshold | None = None,
    folder: str | Path | None = None,
) -> Scores:
    """Run an `Agent`, or anything with its `run`, on each question, and return its scores.

    A `judge.Grader` adds the figures about queries. A `ModelAnswerJudge` or an `F1Threshold`
    grades only the answers. The latter is the default, unless the gold answers are sentences.
    A `folder` keeps the graded trajectories, and a second call with the same agent reuses them.
    """
    by_id = _checked(questions)
    tools = agent.tools if isinstance(agent, Agent) else ()
    search = next((tool for tool in tools if isinstance(tool, SearchTool)), None)
    if _gives_answers(agent) and has_sentence_answers(list(by_id.values())):
        _require_judge_of_sentences(grader)
    grader = grader or F1Threshold()
    if isinstance(grader, ModelAnswerJudge | F1Threshold):
        grader = _AnswerGrader(grader)
    examiner = Examiner(grader, search)
    results: Iterable[EvaluationResult]
    if folder is None:
        results = _wait(_examine_in_memory(examiner, agent, by_id))
    else:
        run = _BackgroundRun(folder)
        tested = AgentUnderTest((type(agent).__name__, key_of(agent)), lambda: agent)
        results = examiner.examine(run, "eval/agent", tested, by_id)
    warning = format_warning((result.trajectory for result in results), _protocol_of(agent))
    if warning:
        say(warning, "yellow")
    scores = summarise([search_outcome(by_id[r.trajectory.question_id], r) for r in results])
    scores = replace(scores, conditions=Conditions(rule=rule_of(grader.answers)))
    if isinstance(grader, _AnswerGrader):  # Nothing looked for repeats, so their rate is unknown.
        intervals = {name: span for name, span in scores.intervals.items() if name != "repeat_rate"}
        return replace(scores, repeat_rate=None, intervals=intervals)
    return scores


def _gives_answers(agent: Solver) -> bool:
    handover = agent.handover if isinstance(agent, Searcher) else agent
    return not isinstance(handover, Handover) or handover.reader is not None


def _require_judge_of_sentences(grader: Grader | ModelAnswerJudge | F1Threshold | None) -> None:
    """Refuse to match sentences by their words, unless the caller chose that."""
    if grader is None:
        raise SmartSearchError(
            "Many of these gold answers are sentences, which only a model can mark. Pass "
            "grader=ModelAnswerJudge(chat), or F1Threshold() to match their words all the same."
        )
    if isinstance(getattr(grader, "answers", None), F1Threshold):
        say(f"{SENTENCES_BY_WORDS} Give the Grader answers=ModelAnswerJudge(chat).", "yellow")


@dataclass(frozen=True)
class _AnswerGrader:
    """Grades the answer, and leaves every search unjudged."""

    answers: ModelAnswerJudge | F1Threshold
    judges_rounds = False

    @property
    def cache_key(self) -> object:
        return self.answers.cache_key

    async def grade(self, question: Question, trajectory: Trajectory) -> Graded:
        verdicts = tuple(Verdict(novel=True, repeated=0) for _ in trajectory.rounds)
        return Graded(trajectory, await self.is_correct(question, trajectory), verdicts)

    async def is_correct(self, question: Question, trajectory: Trajectory) -> bool:
        answer = trajectory.answer
        return await self.answers.is_correct(question, answer) if answer else False


def _checked(questions: Iterable[Question]) -> dict[str, Question]:
    """Return the questions by id, in the order of stored records. Refuse what cannot be scored."""
    by_id: dict[str, Question] = {}
    for question in questions:
        if not isinstance(question, Question):
            raise SmartSearchError(
                f"Each question must be a Question, but one is {question!r:.60}. "
                "To read a file, use smartsearch.data.read_questions."
            )
        if not question.answers:
            raise SmartSearchError(f"The question {question.id!r} needs a gold answer.")
        if question.id in by_id:
            raise SmartSearchError(f"Two questions have the id {question.id!r}. Give each its own.")
        by_id[question.id] = question
    if not by_id:
        raise SmartSearchError("There are no questions to evaluate the agent on.")
    return dict(sorted(by_id.items()))


def _protocol_of(agent: Solver) -> str | None:
    """Return the name of the protocol in which the agent's model writes, if it is one of ours."""
    if isinstance(agent, Agent) and isinstance(agent.policy, TokenPolicy):
        renderer = agent.policy.renderer
        if isinstance(renderer, ProtocolRenderer):
            return renderer.spec.name
    return None


def _wait(work: Coroutine[Any, Any, Result]) -> Result:
    """Do the work on the library's own event loop, since the caller may be inside another."""
    future = in_background(work)
    try:
        return future.result()
    finally:
        future.cancel()  # After Ctrl-C, the work must not go on unseen.


class _BackgroundRun(Run):
    """A run that can also be used from inside a running event loop."""

    def wait(self, work: Coroutine[Any, Any, Result]) -> Result:
        return _wait(work)


async def _examine_in_memory(
    examiner: Examiner, agent: Solver, questions: Mapping[str, Question]
) -> list[EvaluationResult]:
    """Answer and then grade as `Examiner.examine` does, and store nothing."""
    answers = await _for_each(questions, lambda question: answer_question(agent, question))
    results = await _for_each(questions, lambda q: examiner.grade(q, answers[q.id]))
    return list(results.values())


async def _for_each(
    questions: Mapping[str, Question], work: Callable[[Question], Awaitable[Result]]
) -> dict[str, Result]:
    """Do the work for many questions at once, and try again after an outage."""
    outages = OutageMeter("The evaluation")
    slots = asyncio.Semaphore(_IN_FLIGHT)

    async def do(question: Question) -> Result:
        async with slots:
            return await outages.retry(lambda: work(question))

    tasks = [asyncio.create_task(do(question)) for question in questions.values()]
    try:
        return dict(zip(questions, await asyncio.gather(*tasks), strict=True))
    finally:
        for task in tasks:
            task.cancel()
