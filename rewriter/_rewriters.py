"""The interface to a rewriter, ours, and the checks that every rewrite must pass."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from judge._model import Prompted
from smartsearch._base import UnreadableError
from smartsearch._base.text import mentions, normalize_words
from smartsearch._data.evidence import Evidence
from smartsearch.llm._chat import ChatRequest, Reply
from smartsearch.records import Discard, Question, Round, Trajectory

_DRESSING = re.compile(
    r"^\W*(?:better |new |search )*query\W*:\**|</?search>|```\w*", re.IGNORECASE
)


class Rewriter(Protocol):
    async def rewrite(self, trajectory: Trajectory, bad_round: int, explanation: str) -> str:
        """A better query, or "" if there is none. A trajectory holds no gold answer."""


def reason_to_discard(query: str, question: Question, rounds: Sequence[Round]) -> Discard | None:
    """Checks a new query for the last of `rounds`. An explanation can leak the answer into it."""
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
    return None


@dataclass(frozen=True)
class EvidenceRewriter:
    """It asks for the first hop that was open before the bad round, by names already seen."""

    questions: Mapping[str, Question]
    cache_key = None

    async def rewrite(self, trajectory: Trajectory, bad_round: int, explanation: str) -> str:
        rounds = trajectory.rounds
        before = Evidence(self.questions[trajectory.question_id], rounds[:bad_round])
        return before.next_query(besides=rounds[bad_round].query) or ""


class ModelRewriter(Prompted):
    """A language model as the rewriter. It is never shown the gold answer."""

    async def rewrite(self, trajectory: Trajectory, bad_round: int, explanation: str) -> str:
        rounds = trajectory.rounds[: bad_round + 1]
        try:
            messages = self.prompt.to_rewrite(trajectory.question, rounds, explanation)
            return await self.chat.ask(ChatRequest(messages, self.reply_tokens), read_query)
        except UnreadableError:
            return ""


def read_query(reply: Reply) -> str:
    """The first line that is not an introduction, without the label or quotes around it."""
    lines = reply.text.split("\n")
    for line in lines[:-1] if reply.truncated else lines:
        query = _DRESSING.sub("", line).strip("`* \t\r")
        if query and not query.endswith(":"):
            return query[1:-1] if re.fullmatch(r'"[^"]*"', query) else query
    raise UnreadableError(f"the reply holds no whole query: {reply.text!r:.80}")
