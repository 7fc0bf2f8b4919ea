"""A judge that needs no gold answer: a relevance model picks a passage, and a reader reads it.

`scripts/fit_judge.py` fits the constants to people's labels.
"""

import asyncio
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from cachetools import LRUCache

from judge._usefulness import Assessment, reason_from
from smartsearch.base._batching import Batcher
from smartsearch.base._parts import PickledAfresh
from smartsearch.base._text import first_words, one_line, sentences
from smartsearch.llm._checkpoints import load_pretrained, model_key
from smartsearch.records import Aspect, Passage, Question, Round
from smartsearch.retrieval._ranking import CrossEncoder

# Weights of a reading's relevance and margin, and an intercept.
WEIGHTS = (0.309, 0.037, -2.052)
_EARLIER = 20  # passages, so that a long trajectory's cost stays linear
_TOKENS, _QUERY_WORDS, _ANSWER_TOKENS = 384, 48, 30
_SUREST = 1e-6


class Reading(NamedTuple):
    """Log-odds that a passage is relevant, and that it has an answer rather than none."""

    relevance: float
    margin: float
    quote: str


def probability(weights: Sequence[float], reading: Reading) -> float:
    odds = weights[0] * reading.relevance + weights[1] * reading.margin + weights[2]
    return (1 + math.tanh(odds / 2)) / 2


def _earlier_passages(rounds: Sequence[Round]) -> list[Passage]:
    return list(dict.fromkeys(p for past in rounds[:-1] for p in past.passages))[-_EARLIER:]


class ReaderJudge(PickledAfresh):
    """A round is answered if a sentence of it answers its query, and needed if no earlier one did.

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
        self._relevance, self._reader = CrossEncoder(cross_encoder, device), _Reader(reader, device)
        self._threshold = 0.5 if threshold is None else threshold
        # An explanation follows its verdict closely, and needs the same readings.
        self._recent = LRUCache[tuple[str, tuple[Passage, ...]], Reading](4096)

    async def assess(self, question: Question, rounds: Sequence[Round]) -> Assessment:
        query = rounds[-1].query
        now, before = await asyncio.gather(
            self.read(query, rounds[-1].passages), self.read(query, _earlier_passages(rounds))
        )
        here, earlier = (probability(WEIGHTS, found) if found else 0.0 for found in (now, before))
        answered = Aspect(here > self._threshold, here)
        needed = Aspect(earlier <= self._threshold, 1 - earlier)
        return Assessment.of(answered, needed, now.quote if now and answered else "")

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        return reason_from(await self.assess(question, rounds))

    async def read(self, query: str, passages: Sequence[Passage]) -> Reading | None:
        """None where there is nothing to read."""
        if not (passages := tuple(passage for passage in passages if passage.text.strip())):
            return None
        if (known := self._recent.get((query, passages))) is None:
            scores = await self._relevance.score(query, passages)
            found = await self._reader.find(query, passages[scores.index(max(scores))])
            best = min(max(*scores, _SUREST), 1 - _SUREST)
            known = self._recent[query, passages] = Reading(math.log(best / (1 - best)), *found)
        return known


class _Reader:
    """An extractive model of SQuAD 2's kind, whose first token stands for "no answer"."""

    def __init__(self, model: str, device: str) -> None:
        self._model, self._device = model, device
        self._batcher = Batcher(self._find_each, 8)

    async def find(self, query: str, passage: Passage) -> tuple[float, str]:
        """How far the best answer beats none, and the sentence in which it begins."""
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
            pairs, padding=True, truncation=True, max_length=_TOKENS, return_tensors="pt"
        )
        with torch.no_grad():
            output = network(**batch.to(self._device))
        found = []
        for row, text in enumerate(texts):
            inside = [n for n, side in enumerate(batch.sequence_ids(row)) if side == 1] or [0]
            starts, ends = output.start_logits[row].cpu(), output.end_logits[row].cpu()
            spans = starts[inside, None] + ends[None, inside]
            allowed = torch.ones_like(spans, dtype=torch.bool).triu().tril(_ANSWER_TOKENS)
            score, place = spans.masked_fill(~allowed, -math.inf).max(dim=1).values.max(dim=0)
            span = batch.token_to_chars(row, inside[int(place)])
            quote = _sentence_at(text, span.start) if span else ""
            found.append((float(score - starts[0] - ends[0]), quote))
        return found


def _sentence_at(text: str, offset: int) -> str:
    for sentence in sentences(text):
        if (offset := offset - len(sentence)) < 0:
            return one_line(sentence)
    return ""
