"""Gives the judges their planted cases, prints the scores, and refuses a judge that fails."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from judge._checking.answers import PlantedAnswers, plant_answers
from judge._checking.searches import PlantedSearches, plant_searches, searching_a_sample
from judge._usefulness import EvidenceJudge, GoldJudge, NoJudge, UsefulnessJudge
from smartsearch.agent import SearchTool
from smartsearch.base import (
    SmartSearchError,
    UnreadableError,
    heading,
    progress,
    say,
    seeded_sample,
    show_table,
)
from smartsearch.base._text import first_words
from smartsearch.evaluation._answer_judge import AnswerJudge, ModelAnswerJudge
from smartsearch.records import Passage, Question, Round
from smartsearch.retrieval._corpus import Corpus

_MOST_QUESTIONS = 500  # Each case looks through these for a question that is like its own.
_LEAST_RIGHT = 0.75  # Of all of a judge's verdicts. On 16, a coin passes under 4% of the time.
_WORDS_SHOWN = 14


@dataclass(frozen=True)
class Mark:
    """A judge's verdict on one case, and its probability. Both are None after a `failure`."""

    accepted: bool | None = None
    probability: float | None = None
    failure: str = ""

    def __str__(self) -> str:
        if self.accepted is None:
            return "no verdict"
        return f"{self.probability:.2f} {'yes' if self.accepted else 'no'}"


@dataclass(frozen=True)
class MarkedPair:
    """A judge's marks for a question's right case, and for its near miss."""

    question: Question
    change: str
    right: Mark
    wrong: Mark


@dataclass(frozen=True)
class JudgeTrial:
    """How the judge of `subject`, which is answers or queries, marked its planted cases."""

    subject: str
    pairs: Sequence[MarkedPair]

    @property
    def accepted(self) -> int:
        return sum(pair.right.accepted is True for pair in self.pairs)

    @property
    def rejected(self) -> int:
        return sum(pair.wrong.accepted is False for pair in self.pairs)

    @property
    def passes(self) -> bool:
        """Whether it is right on three cases in four, and on most of each side."""
        each_side = len(self.pairs)
        is_even_handed = 2 * min(self.accepted, self.rejected) > each_side
        return is_even_handed and self.accepted + self.rejected >= _LEAST_RIGHT * 2 * each_side

    @property
    def summary(self) -> str:
        count = len(self.pairs)
        return (
            f"It accepted {self.accepted} of {count} right cases, and rejected {self.rejected} of "
            f"{count} near misses."
        )

    def show(self) -> None:
        heading(f"The judge of {self.subject}, on planted cases")
        if not self.pairs:
            say("It was not checked, because no cases could be made from gold answers.", "yellow")
            return
        rows = []
        for pair in self.pairs:
            text = "(sealed)" if pair.question.sealed else pair.question.text
            rows.append([first_words(text, _WORDS_SHOWN), pair.right, pair.wrong, pair.change])
        show_table(["question", "right case", "near miss", "which is"], rows)
        say(self.summary)
        failures = [m.failure for pair in self.pairs for m in (pair.right, pair.wrong) if m.failure]
        if failures:
            say(f"{len(failures)} cases got no verdict. In the first, {failures[0]}", "yellow")
        if self.passes and min(self.accepted, self.rejected) < _LEAST_RIGHT * len(self.pairs):
            say("It passes narrowly. Real cases are harder, so expect many mistakes.", "yellow")


@dataclass(frozen=True)
class JudgeCheck:
    """Tries judges on `count` right cases and as many near misses, made from these questions.

    Passages come from `search`. If its index is not built, `unindexed` is the corpus, of which a
    sample is searched, without the passages that `block` names.
    """

    questions: Sequence[Question]
    count: int
    search: SearchTool | None = None
    unindexed: Corpus | None = None
    block: Sequence[str] = ()

    async def require(self, answers: AnswerJudge, queries: UsefulnessJudge) -> None:
        """Print each judge's scores, and raise if one cannot tell right from wrong.

        Judges that go by gold data alone have nothing to prove.
        """
        if not self._usable():
            say("No judge was tried, because there are no questions with gold answers.", "yellow")
            return
        trials = []
        if isinstance(answers, ModelAnswerJudge):
            trials.append(await self.try_on_answers(answers))
            trials[-1].show()
        if not isinstance(queries, NoJudge | EvidenceJudge | GoldJudge):
            trials.append(await self.try_on_queries(queries))
            trials[-1].show()
        faults = [
            f"The judge of {trial.subject} cannot tell right from nearly right. {trial.summary}"
            for trial in trials
            if trial.pairs and not trial.passes
        ]
        if faults:
            advice = (
                "Training and scores would rest on its mistakes. Choose a stronger judge. A small "
                "model judges queries better with judge.guided=true."
            )
            raise SmartSearchError("\n".join([*faults, advice]))

    async def try_on_answers(self, judge: ModelAnswerJudge) -> JudgeTrial:
        async def mark(question: Question, answer: str) -> Mark:
            try:
                probability = await judge.probability(question, answer)
            except UnreadableError as error:
                return Mark(failure=str(error))
            return Mark(probability > 0.5, probability)

        async def mark_both(case: PlantedAnswers) -> MarkedPair:
            right = await mark(case.question, case.right)
            wrong = await mark(case.question, case.wrong)
            return MarkedPair(case.question, case.change, right, wrong)

        return await _trial("answers", map(mark_both, plant_answers(self._usable(), self.count)))

    async def try_on_queries(self, judge: UsefulnessJudge) -> JudgeTrial:
        async def mark(case: PlantedSearches, passage: Passage) -> Mark:
            try:
                found = await judge.assess(case.question, [Round(0, "", case.query, (passage,))])
            except UnreadableError as error:
                return Mark(failure=str(error))
            return Mark(found.useful, found.probability) if found else Mark()

        async def mark_both(case: PlantedSearches) -> MarkedPair:
            right = await mark(case, case.right)
            wrong = await mark(case, case.wrong)
            return MarkedPair(case.question, case.change, right, wrong)

        with ExitStack() as stack:
            search = self.search
            if search and self.unindexed:
                search = stack.enter_context(searching_a_sample(search, self.unindexed, self.block))
            cases = await plant_searches(self._usable(), search, self.count)
        return await _trial("queries", map(mark_both, cases))

    def _usable(self) -> list[Question]:
        """Return a seeded sample of the questions that have an answer to plant."""
        answerable = [q for q in self.questions if q.answers and not q.is_unanswerable]
        return seeded_sample(answerable, _MOST_QUESTIONS, "planted")


async def _trial(subject: str, marking: Iterable[Awaitable[MarkedPair]]) -> JudgeTrial:
    waiting = list(marking)
    with progress(f"judging planted {subject}", len(waiting)) as advance:

        async def counted(pair: Awaitable[MarkedPair]) -> MarkedPair:
            marked = await pair
            advance(1)
            return marked

        return JudgeTrial(subject, await asyncio.gather(*map(counted, waiting)))
