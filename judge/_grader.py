"""Grades a trajectory: its answer, and each search by the novelty rule and then by a judge."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import asdict, replace

from judge._usefulness import NoJudge, UsefulnessJudge, wording
from smartsearch.base import OutageError, UnreadableError
from smartsearch.base._parts import key_of
from smartsearch.base._text import bare_title, mentions, normalize_words
from smartsearch.evaluation._answer_judge import AnswerJudge, F1Threshold
from smartsearch.records import Aspect, Graded, Question, Round, Trajectory, Verdict
from smartsearch.runs._outages import OutageMeter

AMBIGUOUS = "The query is ambiguous, and found:"


@dataclass(frozen=True)
class NoveltyRule:
    """Passages are the same when their normalised text is, whatever their ids or pages."""

    max_repeated: int = 1

    def check(self, rounds: Sequence[Round]) -> Verdict:
        """The last round's verdict, with its usefulness still open."""
        *earlier, current = rounds
        seen = {wording(p) for past in earlier for p in past.passages}
        repeated = sum(wording(p) in seen for p in current.passages)
        if current.passages:  # However few they are, one of them must be new.
            return Verdict(repeated <= min(self.max_repeated, len(current.passages) - 1), repeated)
        asked = {normalize_words(past.query) for past in earlier}
        return Verdict(normalize_words(current.query) not in asked, repeated)


def each_in_context(
    trajectory: Trajectory, rounds: Sequence[Round] | None = None
) -> list[list[Round]]:
    """Return, for each round, the rounds up to it that the agent still remembered.

    What a context reset took away may be sought again.
    """
    rounds = trajectory.rounds if rounds is None else rounds
    histories = []
    for number, search in enumerate(rounds, start=1):
        lost = trajectory.forgotten(search.step)
        histories.append([past for past in rounds[:number] if past.step >= lost])
    return histories


def novelty_feedback(verdict: Verdict) -> str:
    if verdict.novel:
        return ""
    if verdict.repeated:
        return f"Earlier searches had already returned {verdict.repeated} of these passages."
    return "This query was tried before, and it finds nothing."


def namesakes(search: Round) -> tuple[str, ...]:
    """The titles of results that bear one name from the query, which singles out none of them."""
    bearers: dict[str, dict[str, str]] = {}
    for title in (passage.title for passage in search.passages):
        bearers.setdefault(normalize_words(bare_title(title)), {})[normalize_words(title)] = title
    asked = set(normalize_words(search.query).split())

    def is_mixed_up(name: str) -> bool:
        meant = [title for title in bearers[name] if title != name and asked >= set(title.split())]
        return len(bearers[name]) > 1 and mentions(search.query, name) and len(meant) != 1

    return tuple(title for name in filter(is_mixed_up, bearers) for title in bearers[name].values())


def namesake_feedback(verdict: Verdict) -> str:
    if not verdict.namesakes:
        return ""
    return f"{AMBIGUOUS} {'; '.join(verdict.namesakes)}."


@dataclass(frozen=True)
class Grader:
    """Gives each search a verdict, and says whether the answer is correct.

    No reward may rest on an outage, so it is raised. If `lenient`, the round stays unjudged.
    """

    usefulness: UsefulnessJudge
    novelty: NoveltyRule = NoveltyRule()
    answers: AnswerJudge = field(default_factory=F1Threshold)
    outages: OutageMeter = field(default_factory=lambda: OutageMeter("the judge"))
    lenient: bool = False

    @property
    def cache_key(self) -> object:
        """All that shapes a verdict. Limits, prices and keys do not."""
        return key_of(self.usefulness), self.novelty.max_repeated, self.answers.cache_key

    @property
    def judges_rounds(self) -> bool:
        """False where only answers are judged, so that unjudged rounds are no failure."""
        return not isinstance(self.usefulness, NoJudge)

    async def grade(
        self, question: Question, trajectory: Trajectory, known: Sequence[Verdict] = ()
    ) -> Graded:
        """`known` holds the verdicts of the first rounds, which a branch has from its parent."""
        histories = each_in_context(trajectory)[len(known) :]
        fresh = await asyncio.gather(*(self.verdict(question, rounds) for rounds in histories))
        return Graded(trajectory, await self.is_correct(question, trajectory), (*known, *fresh))

    async def is_correct(self, question: Question, trajectory: Trajectory) -> bool:
        answer = trajectory.answer
        return await self.answers.is_correct(question, answer) if answer else False

    async def verdict(
        self, question: Question, rounds: Sequence[Round], even_repeats: bool = False
    ) -> Verdict:
        """The last round's verdict. If the judge's reply is of no use, the round stays unjudged.

        No repeat is good, so the judge is not asked about one, unless `even_repeats`.
        """
        mixed = namesakes(rounds[-1])
        verdict = replace(
            self.novelty.check(rounds), ambiguous=Aspect(bool(mixed)), namesakes=mixed
        )
        if not (verdict.novel or even_repeats):
            return verdict
        try:
            assessment = await self.usefulness.assess(question, rounds)
        except OutageError as error:
            if not (self.lenient or isinstance(error, UnreadableError)):
                raise
            self.outages.failed(error)
            return verdict
        self.outages.succeeded()
        if assessment is None:
            return verdict
        if assessment.ambiguous is None:
            assessment = replace(assessment, ambiguous=verdict.ambiguous, namesakes=mixed)
        return replace(verdict, **asdict(assessment))

    async def explain(self, question: Question, rounds: Sequence[Round], verdict: Verdict) -> str:
        """Why the last round is bad: the rule's feedback, the judge's, and any namesakes."""
        try:
            reason = await self.usefulness.explain(question, rounds)
        except UnreadableError as error:
            self.outages.failed(error)
            reason = ""
        return with_feedback(verdict, reason)


def with_feedback(verdict: Verdict, reason: str = "") -> str:
    """A judge's `reason`, among what the verdict itself tells."""
    quote = f'Answered by: "{verdict.quote}"' if verdict.good and verdict.quote else ""
    parts = (novelty_feedback(verdict), reason.strip(), quote, namesake_feedback(verdict))
    return " ".join(filter(None, parts))
