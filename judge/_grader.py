"""Grades a trajectory: its answer, and each search by the novelty rule and then by a judge."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import asdict, replace

from judge._faults import was_needless
from judge._usefulness import NoJudge, UsefulnessJudge, wording
from smartsearch.base import OutageError, UnreadableError
from smartsearch.base._parts import key_of
from smartsearch.base._text import bare_title, mentions, normalize_words
from smartsearch.evaluation._answer_judge import AnswerJudge, F1Threshold
from smartsearch.evaluation._finding import handed_recall
from smartsearch.records import Aspect, Graded, Question, Round, Trajectory, Verdict
from smartsearch.runs._outages import OutageMeter

AMBIGUOUS = "The query is ambiguous, and found:"
# No search can answer an unanswerable question, yet an agent must look before it says so.
_SEARCHES_BEFORE_REFUSING = 2


@dataclass(frozen=True)
class NoveltyRule:
    """The rule that a search is novel unless it repeats over `max_repeated` earlier passages.

    Passages are the same when their normalised text is, whatever their ids or pages.
    """

    max_repeated: int = 1

    def check(self, rounds: Sequence[Round]) -> Verdict:
        """Return the last round's verdict, with its usefulness still open."""
        *earlier, current = rounds
        seen = {wording(p) for past in earlier for p in past.passages}
        repeated = sum(wording(p) in seen for p in current.passages)
        if current.passages:
            # However few the passages are, one of them must be new.
            allowed = min(self.max_repeated, len(current.passages) - 1)
            return Verdict(repeated <= allowed, repeated)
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
        first_remembered = trajectory.forgotten_steps(search.step)
        histories.append([past for past in rounds[:number] if past.step >= first_remembered])
    return histories


def novelty_feedback(verdict: Verdict) -> str:
    """Say why a round is a repeat, or return "" if it is novel."""
    if verdict.novel:
        return ""
    if verdict.repeated:
        return f"Earlier searches had already returned {verdict.repeated} of these passages."
    return "This query was tried before, and it finds nothing."


def namesakes(search: Round) -> tuple[str, ...]:
    """Return the titles of results that share a name in the query, if it singles out none.

    "Ada Moss" mixes up "Ada Moss (poet)" and "Ada Moss (pilot)", and "poet Ada Moss" does not.
    """
    titles_by_name: dict[str, dict[str, str]] = {}
    for passage in search.passages:
        name = normalize_words(bare_title(passage.title))
        titles_by_name.setdefault(name, {})[normalize_words(passage.title)] = passage.title
    query_words = set(normalize_words(search.query).split())

    mixed_up: list[str] = []
    for name, titles in titles_by_name.items():
        singled_out = [t for t in titles if t != name and query_words >= set(t.split())]
        if len(titles) > 1 and mentions(search.query, name) and len(singled_out) != 1:
            mixed_up += titles.values()
    return tuple(mixed_up)


def namesake_feedback(verdict: Verdict) -> str:
    """Name the namesakes that a query mixed up, or return "" if there are none."""
    if not verdict.namesakes:
        return ""
    return f"{AMBIGUOUS} {'; '.join(verdict.namesakes)}."


@dataclass(frozen=True)
class Grader:
    """Gives each search a verdict, and says whether the answer is correct.

    A judge's outage is raised, since no reward may rest on one. A `lenient` grader leaves the
    round unjudged instead.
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
        """Whether searches are judged at all. If not, an unjudged round is no failure."""
        return not isinstance(self.usefulness, NoJudge)

    async def grade(
        self, question: Question, trajectory: Trajectory, known: Sequence[Verdict] = ()
    ) -> Graded:
        """Grade the answer and each round.

        `known` holds the verdicts of the first rounds, which a branch has from its parent.
        """
        fresh = await self.verdicts(question, each_in_context(trajectory)[len(known) :])
        return Graded(trajectory, await self.is_correct(question, trajectory), (*known, *fresh))

    async def is_correct(self, question: Question, trajectory: Trajectory) -> bool:
        """Return whether the answer is right or, with no reader, the evidence was handed over."""
        answer = trajectory.answer
        if answer is None and trajectory.handed is not None:
            return handed_recall(question, trajectory.handed) == 1
        return await self.answers.is_correct(question, answer) if answer else False

    async def verdicts(
        self, question: Question, histories: Iterable[Sequence[Round]], even_repeats: bool = False
    ) -> list[Verdict]:
        """Return the verdict on the last round of each history."""
        asked = (self.verdict(question, rounds, even_repeats) for rounds in histories)
        return await asyncio.gather(*asked)

    async def verdict(
        self, question: Question, rounds: Sequence[Round], even_repeats: bool = False
    ) -> Verdict:
        """Return the last round's verdict, which is unjudged if the judge's reply is of no use.

        No repeat is good, so the judge is not asked about one, unless `even_repeats`. Nor is it
        asked about the first searches for an unanswerable question, which count as useful.
        """
        mixed = namesakes(rounds[-1])
        verdict = self.novelty.check(rounds)
        verdict = replace(verdict, ambiguous=Aspect(bool(mixed)), namesakes=mixed)
        if not (verdict.novel or even_repeats):
            return verdict
        is_early = len(rounds) <= _SEARCHES_BEFORE_REFUSING
        if self.judges_rounds and is_early and question.is_unanswerable:
            return replace(verdict, useful=True, probability=1.0)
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
        """Say why the last round is bad: the novelty rule's reason, the judge's, and namesakes."""
        try:
            reason = await self.usefulness.explain(question, rounds)
        except UnreadableError as error:
            self.outages.failed(error)
            reason = ""
        return with_feedback(verdict, reason)

    async def is_needless(
        self, question: Question, rounds: Sequence[Round], verdict: Verdict | None, explanation: str
    ) -> bool:
        """Return whether the last round, which is bad, asked for something that was not needed.

        The judge is asked now if it has not seen the round: it has no verdict, or it is a repeat.
        """
        if verdict is None or not verdict.novel:
            verdict = await self.verdict(question, rounds, even_repeats=True)
        return was_needless(verdict, explanation)


def verdicts_key(grader: Grader, trajectories: Iterable[Trajectory]) -> object:
    """Return the cache key of a grader's verdicts on some logged trajectories."""
    # Earlier releases ignored context resets and were never unsure. Their verdicts are not reused.
    has_resets = any(each.forgotten_steps(len(each.steps)) for each in trajectories)
    return grader.cache_key, has_resets, "unsure"


def with_feedback(verdict: Verdict, reason: str = "") -> str:
    """Join a judge's `reason` with what the verdict tells: a repeat, a quote, or namesakes."""
    quote = ""
    if verdict.good and verdict.quote:
        lead = "Perhaps answered by" if verdict.unsure else "Answered by"
        quote = f'{lead}: "{verdict.quote}"'
    parts = (novelty_feedback(verdict), reason.strip(), quote, namesake_feedback(verdict))
    return " ".join(filter(None, parts))
