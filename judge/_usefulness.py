"""The interface to a judge of usefulness, and the judges that need no language model."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from judge._doubt import UNFITTED, doubts_aspects
from judge._faults import NEEDLESS, UNANSWERED
from smartsearch.base._text import bare_title, normalize_words
from smartsearch.data._evidence import HopProgress
from smartsearch.evaluation._finding import wanted_passages
from smartsearch.llm._checkpoints import model_key
from smartsearch.records import Aspect, Passage, Question, Round
from smartsearch.retrieval._ranking import CrossEncoder


class Assessment(Struct, frozen=True):
    """What a judge says of a round. The optional fields mean the same as in `Verdict`."""

    useful: bool
    probability: float
    answered: Aspect | None = None
    needed: Aspect | None = None
    ambiguous: Aspect | None = None
    namesakes: tuple[str, ...] = ()
    quote: str = ""
    unsure: bool = False

    @classmethod
    def of(
        cls, answered: Aspect, needed: Aspect, quote: str = "", threshold: float = 0.5
    ) -> "Assessment":
        """Combine the two aspects. A search is useful when it was needed and is answered."""
        probability = _probability(answered) * _probability(needed)
        is_useful = bool(answered and needed)
        unsure = doubts_aspects(answered, needed, threshold)
        return cls(is_useful, probability, answered, needed, quote=quote, unsure=unsure)

    @classmethod
    def at(cls, probability: float, threshold: float) -> "Assessment":
        """Hold a model's probability of "useful" to a threshold. A close call is `unsure`."""
        unsure = UNFITTED.covers(probability, threshold)
        return cls(probability > threshold, probability, unsure=unsure)


def _probability(aspect: Aspect) -> float:
    return float(aspect.holds) if aspect.probability is None else aspect.probability


def reason_from(assessment: Assessment) -> str:
    """Write the explanation for a judge that tells the aspects apart, but writes no text."""
    if assessment.needed is not None and not assessment.needed.holds:
        return f"{NEEDLESS} earlier searches had given what this one asks for."
    if not assessment.answered:
        return f"{UNANSWERED} no sentence of the results answers this query."
    return ""


@lru_cache(8192)  # Each round is compared with all before it, in every member of its group.
def wording(passage: Passage) -> str:
    """Return the normalised text by which passages are compared."""
    return normalize_words(passage.contents)


def earlier_passages(rounds: Sequence[Round]) -> list[Passage]:
    """Return the distinct passages of all rounds but the last."""
    return list(dict.fromkeys(passage for past in rounds[:-1] for passage in past.passages))


def new_passages(rounds: Sequence[Round]) -> list[Passage]:
    """Return the last round's passages that no earlier round had shown."""
    seen = {wording(p) for past in rounds[:-1] for p in past.passages}
    return [p for p in rounds[-1].passages if wording(p) not in seen]


class UsefulnessJudge(Protocol):
    """Judges `rounds[-1]`, with the earlier rounds as context. A failure is an `OutageError`."""

    async def assess(self, question: Question, rounds: Sequence[Round]) -> Assessment | None:
        """Say whether the round was useful, or return None if this judge cannot tell."""

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        """Say why the round is bad. This is called only when somebody will read the reason."""


class NoJudge:
    """Leaves every round unjudged, for a reward that rests on the answer alone."""

    cache_key = None

    async def assess(self, question: Question, rounds: Sequence[Round]) -> None:
        return None

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        return ""


class EvidenceJudge:
    """A judge by gold hops, which are the facts that a question is known to need.

    A round is useful if it closes a hop, as `HopProgress` defines that.
    """

    cache_key = "evidence"

    async def assess(self, question: Question, rounds: Sequence[Round]) -> Assessment | None:
        if not question.hops:
            return None
        before = HopProgress(question, rounds[:-1])
        hop = before.next_hop
        if hop is None:
            return Assessment(False, 0.0, needed=Aspect(False))
        after = HopProgress(question, rounds)
        answered = after.closed != before.closed
        assessment = Assessment.of(Aspect(answered), Aspect(True))
        wanted = hop.passage_title or ""
        titles = dict.fromkeys(p.title for p in rounds[-1].passages)
        # "Ada Moss (poet)" and "Ada Moss (pilot)" have the same bare title.
        namesakes = tuple(t for t in titles if t != wanted and bare_title(t) == bare_title(wanted))
        if answered or not namesakes:
            return assessment
        return replace(assessment, ambiguous=Aspect(True), namesakes=namesakes)

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        if not question.hops:
            return ""
        before = HopProgress(question, rounds[:-1])
        hop = before.next_hop
        if hop is None:
            return f"{NEEDLESS} earlier results answer the question."
        subject = before.subject(hop)
        if not hop.relation:
            return f"{UNANSWERED} the results do not answer: {subject}"
        who = f"the {hop.qualifier} {subject}" if hop.qualifier else subject
        return f"{UNANSWERED} the results do not give the {hop.relation} of {who}."


class GoldJudge:
    """A judge by gold data alone: a round is useful if it shows a passage that is still wanted.

    That is a gold passage or, where none is known, a passage that holds a gold answer.
    """

    cache_key = "gold"

    async def assess(self, question: Question, rounds: Sequence[Round]) -> Assessment | None:
        *earlier, current = rounds
        is_wanted = wanted_passages(question, [p for past in earlier for p in past.passages])
        if is_wanted is None:
            return None
        is_useful = any(map(is_wanted, current.passages))
        return Assessment(is_useful, float(is_useful))

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        return f"{UNANSWERED} the results hold no new evidence for the question."


class CrossEncoderJudge:
    """A judge by relevance: a round is useful when one of its new passages answers its query.

    The question is not read, so a good answer to a pointless query passes.
    """

    def __init__(
        self,
        model: str = "cross-encoder/ms-marco-MiniLM-L6-v2",
        threshold: float | None = None,
        device: str = "cpu",
    ) -> None:
        self.cache_key = (model_key(model), threshold)
        self._model = CrossEncoder(model, device)
        self._threshold = 0.5 if threshold is None else threshold

    async def assess(self, question: Question, rounds: Sequence[Round]) -> Assessment:
        best = await self._best_score(rounds[-1].query, new_passages(rounds))
        return Assessment.at(best, self._threshold)

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        if await self._best_score(rounds[-1].query, earlier_passages(rounds)) > self._threshold:
            return f"{NEEDLESS} earlier results already answer this query."
        return f"{UNANSWERED} none of the passages answers this query."

    async def _best_score(self, query: str, passages: Sequence[Passage]) -> float:
        return max(await self._model.score(query, passages), default=0.0)
