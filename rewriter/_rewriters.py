"""The interface to a rewriter, ours, and the checks that every rewrite must pass."""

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
from smartsearch.data._evidence import Evidence, is_source, shows
from smartsearch.llm._chat import ChatRequest, Reply
from smartsearch.records import Discard, Question, Round, ToolCall, Trajectory
from smartsearch.records._trajectory import READING

_DRESSING = re.compile(
    r"^\W*(?:better |new |search )*query\W*:\**|</?search>|```\w*", re.IGNORECASE
)
_INNER_WORD = re.compile(r"(?<=[^\w])(?<![.!?]\s)\w+")


class Rewriter(Protocol):
    async def rewrite(self, trajectory: Trajectory, bad_round: int, explanation: str) -> str:
        """A better query, or "" if there is none. A trajectory holds no gold answer."""


def reason_to_discard(
    query: str, question: Question, rounds: Sequence[Round], seen_names: bool = False
) -> Discard | None:
    """Checks a new query for the last of `rounds`. An explanation can leak the answer into it.

    With `seen_names` it may hold no name that the branch lacks, such as one from the bad results.
    """
    *earlier, bad = rounds
    if not normalize_words(query):
        return Discard.EMPTY
    if normalize_words(query) == normalize_words(bad.query):
        return Discard.UNCHANGED
    seen = [question.text]
    for past in earlier:
        seen += [past.thought, past.query, *(passage.contents for passage in past.passages)]
    for answer in question.answers:
        if mentions(query, answer) and not any(mentions(text, answer) for text in seen):
            return Discard.LEAKED
    if seen_names:
        lost = (_names(f"See {passage.title}. {passage.text}") for passage in bad.passages)
        names = _names(query) | _words(query).intersection(set[str]().union(*lost))
        if names - _words(" ".join([*seen, bad.thought])):
            return Discard.UNSEEN
    return None


def _words(text: str) -> set[str]:
    return set(normalize_words(text).split())


def _names(text: str) -> set[str]:
    """Its words with a digit, or with a capital that no sentence's start explains."""
    found = (word[0] for word in _INNER_WORD.finditer(text))
    capitalised = _words(" ".join(word for word in found if word != word.lower()))
    return capitalised | {word for word in _words(text) if any(map(str.isdigit, word))}


@dataclass(frozen=True)
class EvidenceRewriter(Part):
    """It asks for the first hop that was open before the bad round, by names already seen.

    Given the `search` tool, it tries more wordings than the teacher has, and keeps one that shows
    the evidence. `by_chain` finishes one chain of hops before it begins another.
    """

    questions: Mapping[str, Question] = field(compare=False)
    search: Tool | None = None
    by_chain: bool = False

    async def rewrite(self, trajectory: Trajectory, bad_round: int, explanation: str) -> str:
        rounds, question = trajectory.rounds, self.questions[trajectory.question_id]
        before, bad = Evidence(question, rounds[:bad_round], self.by_chain), rounds[bad_round].query
        if not (self.search and (hop := before.next_hop)):
            return before.next_query(besides=bad) or ""
        will_do = is_source if any(spec.name in READING for spec in trajectory.tools) else shows
        for wording in before.wordings(besides=bad, more=True):
            found = await self.search(ToolCall.search(wording))
            if any(will_do(passage, hop) for passage in found.passages):
                return wording
        return ""


class ModelRewriter(Prompted):
    """A language model as the rewriter. It is never shown the gold answer."""

    async def rewrite(
        self, trajectory: Trajectory, bad_round: int, explanation: str, draw: int = 0
    ) -> str:
        """The first `draw` is the likeliest query, and any other is sampled."""
        rounds = trajectory.rounds[: bad_round + 1]
        try:
            messages = self.prompt.to_rewrite(trajectory.question, rounds, explanation)
            request = ChatRequest(messages, self.reply_tokens)
            sampled = replace(request, temperature=1.0, seed=draw)
            return await self.chat.ask(sampled if draw else request, read_query)
        except UnreadableError:
            return ""


@dataclass(frozen=True)
class BestRewrite:
    """Has `count` queries proposed, searches each, and keeps the one that the judge likes best."""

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
        draws = (
            self.writer.rewrite(trajectory, bad_round, explanation, n) for n in range(self.count)
        )
        proposed = list(dict.fromkeys(await asyncio.gather(*draws)))
        usable = [
            q for q in proposed if not reason_to_discard(q, question, rounds, self.seen_names)
        ]
        if len(usable) < 2:
            return (usable or proposed)[0]

        async def merit(query: str) -> tuple[bool, float]:
            found = await self.search(ToolCall.search(query))
            mended = replace(rounds[-1], query=query, passages=found.passages)
            verdict = await self.grader.verdict(question, [*rounds[:-1], mended])
            return verdict.good, verdict.probability or 0.0

        merits = await asyncio.gather(*map(merit, usable))
        return usable[merits.index(max(merits))]


def read_query(reply: Reply) -> str:
    """The first line that is not an introduction, without the label or quotes around it."""
    lines = reply.text.split("\n")
    for line in lines[:-1] if reply.truncated else lines:
        query = _DRESSING.sub("", line).strip("`* \t\r")
        if query and not query.endswith(":"):
            return query[1:-1] if re.fullmatch(r'"[^"]*"', query) else query
    raise UnreadableError(f"the reply holds no whole query: {reply.text!r:.80}")
