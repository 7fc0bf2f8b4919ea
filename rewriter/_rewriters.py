"""Rewriters, which write a better query for a bad one, and the checks that a rewrite must pass."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from msgspec.structs import replace

from judge import Grader
from judge._model import Prompted
from smartsearch.agent import Tool
from smartsearch.base import UnreadableError
from smartsearch.base._parts import Part
from smartsearch.base._text import mentions, normalize_words
from smartsearch.data._evidence import HopProgress, is_source, shows
from smartsearch.llm._chat import ChatRequest, Reply
from smartsearch.records import Discard, Question, Round, ToolCall, Trajectory
from smartsearch.records._trajectory import READING

# What a model may write around a query: a label such as "Better query:", a tag or a code fence.
_WRAPPING = re.compile(
    r"^\W*(?:better |new |search )*query\W*:\**|</?search>|```\w*", re.IGNORECASE
)
# A word that begins neither the text nor a sentence.
_INNER_WORD = re.compile(r"(?<=[^\w])(?<![.!?]\s)\w+")


class Rewriter(Protocol):
    """Writes a better query for a bad round. The trajectory that it gets holds no gold answer."""

    async def rewrite(self, trajectory: Trajectory, bad_round: int, explanation: str) -> str:
        """Return a better query for `trajectory.rounds[bad_round]`, or "" if there is none."""


def reason_to_discard(
    query: str, question: Question, rounds: Sequence[Round], seen_names: bool = False
) -> Discard | None:
    """Return why `query` may not replace the query of the last of `rounds`, or None if it may.

    The judge's explanation can leak the gold answer into a rewrite, so we check for that. With
    `seen_names`, the query may also hold no name that the policy had not seen before that round.
    """
    *earlier, bad = rounds
    if not normalize_words(query):
        return Discard.EMPTY
    if normalize_words(query) == normalize_words(bad.query):
        return Discard.UNCHANGED
    seen = [*question.history, question.text]
    for past in earlier:
        seen += [past.thought, past.query]
        seen += [passage.contents for passage in past.passages]
    for answer in question.answers:
        if mentions(query, answer) and not any(mentions(text, answer) for text in seen):
            return Discard.LEAKED
    if seen_names and _has_unseen_name(query, bad, seen):
        return Discard.UNSEEN
    return None


def _has_unseen_name(query: str, bad: Round, seen: Sequence[str]) -> bool:
    """Return whether the query has a name that is neither in `seen` nor in the round's thought."""
    names = _names(query)
    # The rewriter saw the bad round's results, and may have copied a name from them in lower case.
    for passage in bad.passages:
        # "See" stands first, because the first word of a text is never taken for a name.
        names |= _words(query) & _names(f"See {passage.title}. {passage.text}")
    seen_words = _words(" ".join([*seen, bad.thought]))
    return bool(names - seen_words)


def _words(text: str) -> set[str]:
    return set(normalize_words(text).split())


def _names(text: str) -> set[str]:
    """Return the words that have a digit, or that have a capital and begin no sentence."""
    capitalised = [word for word in _INNER_WORD.findall(text) if word != word.lower()]
    with_digits = {word for word in _words(text) if any(map(str.isdigit, word))}
    return _words(" ".join(capitalised)) | with_digits


@dataclass(frozen=True)
class EvidenceRewriter(Part):
    """A rewriter that needs no model: it asks for the next gold hop that the agent lacked.

    A hop is one fact that the question needs. The query uses only names that the agent has seen.
    Given the `search` tool, it keeps the first of several wordings that finds the hop's passage.
    `by_chain` finishes one chain of dependent hops before it begins another.
    """

    questions: Mapping[str, Question] = field(compare=False)
    search: Tool | None = None
    by_chain: bool = False

    async def rewrite(self, trajectory: Trajectory, bad_round: int, explanation: str) -> str:
        question = self.questions[trajectory.question_id]
        *earlier, bad = trajectory.rounds[: bad_round + 1]
        progress = HopProgress(question, earlier, self.by_chain)
        hop = progress.next_hop
        if self.search is None or hop is None:
            return progress.next_query(besides=bad.query) or ""

        # An agent that can open a document needs only to find it. Any other must be shown the fact.
        can_read = any(tool.name in READING for tool in trajectory.tools)
        gives_hop = is_source if can_read else shows
        # `more` adds other wordings to the two that the scripted teacher uses.
        for wording in progress.wordings(besides=bad.query, more=True):
            found = await self.search(ToolCall.search(wording))
            if any(gives_hop(passage, hop) for passage in found.passages):
                return wording
        return ""


class ModelRewriter(Prompted):
    """A language model as the rewriter. It is never shown the gold answer."""

    async def rewrite(
        self, trajectory: Trajectory, bad_round: int, explanation: str, draw: int = 0
    ) -> str:
        """Return the model's query, or "". Draw 0 is greedy, and any other draw is sampled."""
        rounds = trajectory.rounds[: bad_round + 1]
        try:
            messages = self.prompt.to_rewrite(
                trajectory.question, rounds, explanation, trajectory.history
            )
            request = ChatRequest(messages, self.reply_tokens)
            if draw:
                request = replace(request, temperature=1.0, seed=draw)
            return await self.chat.ask(request, read_query)
        except UnreadableError:
            return ""


@dataclass(frozen=True)
class BestRewrite:
    """A rewriter that draws `count` queries, searches each, and keeps the best by the judge."""

    writer: ModelRewriter
    search: Tool
    grader: Grader
    questions: Mapping[str, Question]
    count: int = 4
    seen_names: bool = False

    @property
    def cache_key(self) -> object:
        return self.writer.cache_key, self.grader.cache_key, self.count, self.seen_names

    async def rewrite(self, trajectory: Trajectory, bad_round: int, explanation: str) -> str:
        question = self.questions[trajectory.question_id]
        rounds = trajectory.rounds[: bad_round + 1]
        draws = [
            self.writer.rewrite(trajectory, bad_round, explanation, draw)
            for draw in range(self.count)
        ]
        distinct = list(dict.fromkeys(await asyncio.gather(*draws)))
        usable = [
            query
            for query in distinct
            if not reason_to_discard(query, question, rounds, self.seen_names)
        ]
        if not usable:
            return distinct[0]  # The caller discards it, and records why.
        if len(usable) == 1:
            return usable[0]
        scores = await asyncio.gather(*(self._score(query, question, rounds) for query in usable))
        return usable[scores.index(max(scores))]

    async def _score(
        self, query: str, question: Question, rounds: Sequence[Round]
    ) -> tuple[bool, float]:
        """Return whether the last round would be good with this query, and how probably."""
        *earlier, bad = rounds
        found = await self.search(ToolCall.search(query))
        rewritten = replace(bad, query=query, passages=found.passages)
        verdict = await self.grader.verdict(question, [*earlier, rewritten])
        return verdict.good, verdict.probability or 0.0


def read_query(reply: Reply) -> str:
    """Return the reply's first line that does not end in a colon, without its label or quotes."""
    lines = reply.text.split("\n")
    if reply.truncated:
        lines.pop()  # The last line may end in the middle of a query.
    for line in lines:
        query = _WRAPPING.sub("", line).strip("`* \t\r")
        if query and not query.endswith(":"):
            is_quoted = re.fullmatch(r'"[^"]*"', query)
            return query[1:-1] if is_quoted else query
    raise UnreadableError(f"the reply holds no whole query: {reply.text!r:.80}")
