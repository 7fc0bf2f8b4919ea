"""The interface to a judge of usefulness, and the judges that need no language model."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from smartsearch.base._text import bare_title, normalize_words
from smartsearch.data._evidence import Evidence
from smartsearch.llm._checkpoints import model_key
from smartsearch.records import Aspect, Passage, Question, Round
from smartsearch.retrieval._ranking import CrossEncoder

# An explanation begins with the kind of fault.
NEEDLESS, UNANSWERED = "Needless:", "Unanswered:"


class Assessment(Struct, frozen=True):
    """What a judge says of a round. Beyond the first two, it fills in what it can tell."""

    useful: bool
    probability: float
    answered: Aspect | None = None
    needed: Aspect | None = None
    ambiguous: Aspect | None = None
    namesakes: tuple[str, ...] = ()
    quote: str = ""

    @classmethod
    def of(cls, answered: Aspect, needed: Aspect, quote: str = "") -> "Assessment":
        """A search is useful when both hold."""
        first, second = (
            float(a.holds) if a.probability is None else a.probability for a in (answered, needed)
        )
        return cls(bool(answered and needed), first * second, answered, needed, quote=quote)


def reason_from(said: Assessment) -> str:
    """For a judge that tells the aspects apart, and writes no text."""
    if said.needed is not None and not said.needed:
        return f"{NEEDLESS} earlier searches had given what this one asks for."
    return "" if said.answered else f"{UNANSWERED} no sentence of the results answers this query."


@lru_cache(8192)  # Each round is compared with all before it, in every member of its group.
def wording(passage: Passage) -> str:
    return normalize_words(passage.contents)


def new_passages(rounds: Sequence[Round]) -> list[Passage]:
    seen = {wording(p) for past in rounds[:-1] for p in past.passages}
    return [p for p in rounds[-1].passages if wording(p) not in seen]


class UsefulnessJudge(Protocol):
    async def assess(self, question: Question, rounds: Sequence[Round]) -> Assessment | None:
        """None where the question is not one for this judge. A failure is an `OutageError`."""

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        """Why a round is bad. It is asked for only when somebody will read it."""


class NoJudge:
    """Leaves every round unjudged, for a reward that rests on the answer alone."""

    cache_key = None

    async def assess(self, question: Question, rounds: Sequence[Round]) -> None:
        return None

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        return ""


class EvidenceJudge:
    """A round is useful when its text, as displayed, is the first to show an open hop."""

    cache_key = "evidence"

    async def assess(self, question: Question, rounds: Sequence[Round]) -> Assessment | None:
        if not question.hops:
            return None
        before = Evidence(question, rounds[:-1])
        if (hop := before.next_hop) is None:
            return Assessment(False, 0.0, needed=Aspect(False))
        answered = Evidence(question, rounds).closed != before.closed
        said = Assessment.of(Aspect(answered), Aspect(True))
        wanted = hop.passage_title or ""
        titles = dict.fromkeys(p.title for p in rounds[-1].passages)
        others = tuple(t for t in titles if t != wanted and bare_title(t) == bare_title(wanted))
        if answered or not others:
            return said
        return replace(said, ambiguous=Aspect(True), namesakes=others)

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        if not question.hops:
            return ""
        before = Evidence(question, rounds[:-1])
        if (hop := before.next_hop) is None:
            return f"{NEEDLESS} earlier results answer the question."
        subject = before.subject(hop)
        if not hop.relation:
            return f"{UNANSWERED} the results do not answer: {subject}"
        who = f"the {hop.qualifier} {subject}" if hop.qualifier else subject
        return f"{UNANSWERED} the results do not give the {hop.relation} of {who}."


class CrossEncoderJudge:
    """A round is useful when one of its new passages answers its query.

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
        best = await self._best(rounds[-1].query, new_passages(rounds))
        return Assessment(best > self._threshold, best)

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        earlier = list(dict.fromkeys(p for past in rounds[:-1] for p in past.passages))
        if await self._best(rounds[-1].query, earlier) > self._threshold:
            return f"{NEEDLESS} earlier results already answer this query."
        return f"{UNANSWERED} none of the passages answers this query."

    async def _best(self, query: str, passages: Sequence[Passage]) -> float:
        return max(await self._model.score(query, passages), default=0.0)
