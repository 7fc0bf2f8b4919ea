"""A judge that needs no gold answer: a relevance model picks a passage, and a reader reads it.

`scripts/fit_judge.py` fits the constants to people's labels.
"""

import asyncio
import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

from cachetools import LRUCache
from msgspec.structs import replace

from judge._usefulness import Assessment, earlier_passages, reason_from
from smartsearch.base._batching import Batcher
from smartsearch.base._parts import PickledAfresh
from smartsearch.base._text import first_words, one_line, search_terms, sentences, written_words
from smartsearch.llm._checkpoints import load_pretrained, model_key
from smartsearch.records import Aspect, Passage, Question, Round
from smartsearch.retrieval._bm25 import STOP_WORDS
from smartsearch.retrieval._ranking import CrossEncoder

# The weights of a candidate's relevance and margin, and an intercept.
WEIGHTS = (0.309, 0.037, -2.052)
_EARLIER_PASSAGES = 20  # The limit keeps a long trajectory's cost linear.
_MAX_TOKENS = 384
_OPENING_WORDS = 240  # With a query, this many words come to about `_MAX_TOKENS`.
_WINDOW_WORDS = 60  # In a longer one, the models miss a sentence that stands among other matters.
_QUERY_WORDS = 48
_ANSWER_TOKENS = 30
_ROW_END = re.compile(r"\n|(?<=\|) (?=\|)")  # A passage that was cut has lost its line breaks.
_LEAST_PROBABILITY = 1e-6  # A probability of 0 or 1 has no log-odds.


class Candidate(NamedTuple):
    """The likeliest answer to a query in some passages."""

    relevance: float  # The log-odds that its passage is relevant.
    margin: float  # The log-odds that the passage has an answer rather than none.
    quote: str


def probability(weights: Sequence[float], candidate: Candidate | None) -> float:
    """Return the probability that a candidate answers its query."""
    if candidate is None:
        return 0.0
    relevance_weight, margin_weight, intercept = weights
    log_odds = relevance_weight * candidate.relevance + margin_weight * candidate.margin + intercept
    return (1 + math.tanh(log_odds / 2)) / 2


def excerpts_of(passage: Passage, query: str) -> list[Passage]:
    """Return a passage whole or, if it is long, its opening and the part most like the query."""
    words = list(written_words(passage.text))
    if len(words) <= _OPENING_WORDS:
        return [passage]
    # The windows overlap by half, so that a sentence which one of them cuts is whole in another.
    stride = _WINDOW_WORDS // 2
    starts = range(_OPENING_WORDS - stride, len(words) - stride, stride)
    later = ["".join(words[start : start + _WINDOW_WORDS]) for start in starts]

    wanted = set(search_terms(query))
    shared = {text: wanted.intersection(search_terms(text)) for text in later}
    windows_with = Counter(term for terms in shared.values() for term in terms)
    # A term that few windows have counts for more. Sorting makes the sum the same in every run.
    closest = max(later, key=lambda text: sum(1 / windows_with[t] for t in sorted(shared[text])))
    opening = "".join(words[:_OPENING_WORDS])
    return [replace(passage, text=opening), replace(passage, text=closest)]


def may_be_in_a_table(query: str, passages: Sequence[Passage]) -> bool:
    """Return whether a row of a Markdown table holds half of the query's words, and two or more."""
    wanted = set(search_terms(query)) - STOP_WORDS
    lines = (line for passage in passages for line in _ROW_END.split(passage.text))
    # A cut passage may have lost its table's header, so each row is known by its own bars.
    rows = (line for line in lines if line.startswith("|") and line.count("|") > 2)
    most = max((len(wanted.intersection(search_terms(row))) for row in rows), default=0)
    return most >= max(2, len(wanted) / 2)


class ReaderJudge(PickledAfresh):
    """A judge that looks for the sentence that answers a query.

    A round is answered if its results hold such a sentence, and needed if no earlier results did.
    The question is not read, so a good answer to a pointless query passes.
    """

    def __init__(
        self,
        reader: str = "deepset/tinyroberta-squad2",
        cross_encoder: str = "cross-encoder/ms-marco-MiniLM-L6-v2",
        threshold: float | None = None,
        device: str = "cpu",
    ) -> None:
        self.cache_key = (model_key(reader), model_key(cross_encoder), threshold, WEIGHTS)
        self._relevance = CrossEncoder(cross_encoder, device)
        self._reader = _Reader(reader, device)
        self._threshold = 0.5 if threshold is None else threshold
        # An explanation follows its verdict closely, and needs the same candidates.
        self._recent = LRUCache[tuple[str, tuple[Passage, ...]], Candidate](4096)

    async def assess(self, question: Question, rounds: Sequence[Round]) -> Assessment:
        search = rounds[-1]
        current, earlier = await asyncio.gather(
            self.read(search.query, search.passages),
            self.read(search.query, earlier_passages(rounds)[-_EARLIER_PASSAGES:]),
        )
        answered_now = probability(WEIGHTS, current)
        answered_before = probability(WEIGHTS, earlier)
        answered = Aspect(answered_now > self._threshold, answered_now)
        needed = Aspect(answered_before <= self._threshold, 1 - answered_before)
        quote = current.quote if current and answered else ""
        assessment = Assessment.of(answered, needed, quote, self._threshold)
        # Both models learned from prose, and often miss an answer that stands in a table.
        if needed and not answered and may_be_in_a_table(search.query, search.passages):
            return replace(assessment, unsure=True)
        return assessment

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        return reason_from(await self.assess(question, rounds))

    async def read(self, query: str, passages: Sequence[Passage]) -> Candidate | None:
        """Return the best answer in the most relevant passage, or None if none has any text."""
        passages = tuple(passage for passage in passages if passage.text.strip())
        if not passages:
            return None
        if (query, passages) in self._recent:
            return self._recent[query, passages]
        excerpts = [excerpt for passage in passages for excerpt in excerpts_of(passage, query)]
        scores = await self._relevance.score(query, excerpts)
        best = max(scores)
        margin, quote = await self._reader.find(query, excerpts[scores.index(best)])
        clipped = min(max(best, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
        candidate = Candidate(math.log(clipped / (1 - clipped)), margin, quote)
        self._recent[query, passages] = candidate
        return candidate


@cache
def default_judge() -> ReaderJudge:
    """Return the judge that calls with no grader share, so that its models are loaded once."""
    return ReaderJudge()


class _Reader:
    """An extractive model of SQuAD 2's kind, whose first token stands for "no answer"."""

    def __init__(self, model: str, device: str) -> None:
        self._model = model
        self._device = device
        self._batcher = Batcher(self._find_each, batch_size=8)

    async def find(self, query: str, passage: Passage) -> tuple[float, str]:
        """Return how far the best answer beats none, and the sentence in which it begins."""
        return await self._batcher.submit((first_words(query, _QUERY_WORDS), passage))

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        network = load_pretrained("AutoModelForQuestionAnswering", self._model)
        return load_pretrained("AutoTokenizer", self._model), network.to(self._device).eval()

    def _find_each(self, requests: Sequence[tuple[str, Passage]]) -> list[tuple[float, str]]:
        import torch

        tokenizer, network = self._loaded
        texts = [f"{p.title}. {p.text}" if p.title else p.text for _, p in requests]
        pairs = [(query, text) for (query, _), text in zip(requests, texts, strict=True)]
        batch = tokenizer(
            pairs, padding=True, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt"
        )
        with torch.no_grad():
            output = network(**batch.to(self._device))
        found = []
        for row, text in enumerate(texts):
            # The places of the passage's tokens, which follow the query's.
            inside = [n for n, side in enumerate(batch.sequence_ids(row)) if side == 1] or [0]
            starts, ends = output.start_logits[row].cpu(), output.end_logits[row].cpu()
            spans = starts[inside, None] + ends[None, inside]
            # An answer cannot end before it starts, nor run on for too long.
            allowed = torch.ones_like(spans, dtype=torch.bool).triu().tril(_ANSWER_TOKENS)
            best_by_start = spans.masked_fill(~allowed, -math.inf).max(dim=1).values
            score, place = best_by_start.max(dim=0)
            span = batch.token_to_chars(row, inside[int(place)])
            quote = _sentence_at(text, span.start) if span else ""
            found.append((float(score - starts[0] - ends[0]), quote))
        return found


def _sentence_at(text: str, offset: int) -> str:
    for sentence in sentences(text):
        offset -= len(sentence)
        if offset < 0:
            return one_line(sentence)
    return ""
