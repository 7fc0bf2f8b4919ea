"""The interface to a judge of usefulness, and the judges that need no language model."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from smartsearch._base.text import normalize_words
from smartsearch._data.evidence import Evidence
from smartsearch.llm._checkpoints import model_key
from smartsearch.records import Passage, Question, Round
from smartsearch.retrieval._ranking import CrossEncoder

# An explanation begins with the kind of fault.
NEEDLESS, UNANSWERED = "Needless:", "Unanswered:"


class Assessment(Struct, frozen=True):
    useful: bool
    probability: float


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
        useful = Evidence(question, rounds).closed != Evidence(question, rounds[:-1]).closed
        return Assessment(useful, float(useful))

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
        seen = {normalize_words(p.contents) for past in rounds[:-1] for p in past.passages}
        new = [p for p in rounds[-1].passages if normalize_words(p.contents) not in seen]
        best = await self._best(rounds[-1].query, new)
        return Assessment(best > self._threshold, best)

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        earlier = list(dict.fromkeys(p for past in rounds[:-1] for p in past.passages))
        if await self._best(rounds[-1].query, earlier) > self._threshold:
            return f"{NEEDLESS} earlier results already answer this query."
        return f"{UNANSWERED} none of the passages answers this query."

    async def _best(self, query: str, passages: Sequence[Passage]) -> float:
        return max(await self._model.score(query, passages), default=0.0)
