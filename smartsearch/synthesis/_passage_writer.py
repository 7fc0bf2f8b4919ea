"""Writes questions as users ask them: about one passage, as a follow-up, or with no answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from smartsearch.agent import SearchTool
from smartsearch.agent._guided import PROMPTS, answer_from, plain_query
from smartsearch.base import NOT_FOUND, UnreadableError, digest
from smartsearch.base._parts import Part
from smartsearch.base._text import normalize_words, one_line, sentences
from smartsearch.llm import CachedChat
from smartsearch.llm._chat import ChatRequest, Messages, Reply
from smartsearch.records import Passage, Question
from smartsearch.synthesis import _passage_prompts as prompts
from smartsearch.synthesis._passage_checks import (
    answer_fault,
    fact_fault,
    new_terms,
    question_fault,
)
from smartsearch.synthesis._topics import Topic

_CHECKS_VERSION = 2  # Raised whenever a check changes. The models' cached replies are kept.
_FINDABLE_RANK = 50
_HITS_READ = 3
_DRAFT = re.compile(
    r"\W*(?:Fact\W*:(?P<fact>.*?)(?=\bQuestion\W*:))?"
    r"(?:Question\W*:)?(?P<question>.*?)"
    r"(?:\bAnswer\W*:(?P<answer>.*?))?"
    r"(?:\n(?:Fact|Question):.*)?",  # The model may go on to a second draft.
    re.DOTALL | re.IGNORECASE,
)


class _Draft(NamedTuple):
    """What the writer wrote. A part that it left out is empty."""

    fact: str = ""
    question: str = ""
    answer: str = ""


class PassageDraft(Struct, frozen=True):
    """A question as it was written from the passage `source`. One with a `fault` is dropped."""

    question: Question
    source: str
    fault: str | None = None


@dataclass(frozen=True)
class PassageWriter(Part):
    """Has `chat` write a topic's questions, which code, `search` and `reference` then check.

    `reply_tokens` is the length of the longest draft.
    """

    chat: CachedChat
    reference: CachedChat
    search: SearchTool
    reply_tokens: int

    @property
    def cache_key(self) -> object:
        return super().cache_key, prompts.ALL, PROMPTS, _CHECKS_VERSION

    async def write(self, topic: Topic) -> list[PassageDraft]:
        """Return the topic's first question, and its follow-up if that first one is kept."""
        if topic.is_unanswerable:
            return [await self._ask_beyond(topic.passage)]
        draft = await self._draft(prompts.to_ask(topic.passage))
        first = await self._checked(draft, topic.passage)
        if first.fault or not topic.then:
            return [first]
        # Told to avoid a fact, a small model asks for that very fact. So it is not shown it.
        unasked = _without(topic.then, draft.fact or draft.answer)
        if not unasked.text:
            return [first]
        follow_up = await self._follow_up(draft.question, unasked)
        return [first, await self._checked(follow_up, topic.then, (draft.question, draft.answer))]

    async def _follow_up(self, earlier: str, passage: Passage) -> _Draft:
        """Draft a question that stands alone, and shorten it if it then still asks the same."""
        draft = await self._draft(prompts.to_ask(passage))
        asked = new_terms(draft.question, earlier)
        if not asked:
            return draft
        short = (await self._draft(prompts.to_follow_up(earlier, draft.question))).question
        asks_the_same = 2 * len(asked & new_terms(short, earlier)) >= len(asked)
        if asks_the_same and len(short) < len(draft.question):
            return draft._replace(question=short)
        return draft

    async def _checked(
        self, draft: _Draft, passage: Passage, history: Sequence[str] = ()
    ) -> PassageDraft:
        question = Question(
            id=digest(passage.id, *history, draft.question),
            text=draft.question,
            answers=(draft.answer,),
            gold_passage_ids=(passage.id,),
            type="follow_up" if history else "one_passage",
            history=tuple(history),
        )
        fault = (
            question_fault(question, passage)
            or answer_fault(question, passage)
            or fact_fault(draft.fact, passage)
            or await self._source_fault(question, passage)
        )
        return PassageDraft(question, passage.id, fault)

    async def _source_fault(self, question: Question, passage: Passage) -> str | None:
        """Return why the passage is no fit source of the answer, or None."""
        hits = await self.search.hits(plain_query(question.text, question.history), _FINDABLE_RANK)
        # A service may have its own ids, so a passage is known by its text too.
        words = normalize_words(passage.text)
        found = (hit.passage for hit in hits)
        if not any(each.id == passage.id or normalize_words(each.text) == words for each in found):
            return "too vague to lead to their passage"
        return None

    async def _ask_beyond(self, passage: Passage) -> PassageDraft:
        text = (await self._draft(prompts.to_ask_beyond(passage))).question
        question = Question(digest(passage.id, text), text, (NOT_FOUND,), type="unanswerable")
        fault = question_fault(question, passage) or await self._answered_fault(question, passage)
        return PassageDraft(question, passage.id, fault)

    async def _answered_fault(self, question: Question, passage: Passage) -> str | None:
        """Return a fault unless the reference refuses, given the passage and the best hits."""
        hits = await self.search.hits(question.text, max(_HITS_READ, self.search.top_k))
        passages = {each.id: each for each in (passage, *(hit.passage for hit in hits))}
        try:
            answer = await answer_from(self.reference, list(passages.values()), question.text)
        except UnreadableError:
            return "whose check failed"
        return None if answer == NOT_FOUND else "that the documents answer after all"

    async def _draft(self, messages: Messages) -> _Draft:
        try:
            return await self.chat.ask(ChatRequest(messages, self.reply_tokens), _read_draft)
        except UnreadableError:  # A filter refused the passage, or it overflowed the context.
            return _Draft()


def _read_draft(reply: Reply) -> _Draft:
    parts = _DRAFT.fullmatch(reply.text.replace("**", ""))
    assert parts is not None  # All but the question is optional, and that may be any text.
    answer = "" if reply.truncated else parts["answer"] or ""
    return _Draft(one_line(parts["fact"] or ""), one_line(parts["question"]), one_line(answer))


def _without(passage: Passage, fact: str) -> Passage:
    """Return the passage less any sentence that states most of this fact."""
    terms = new_terms(fact, "")
    others = [s for s in sentences(passage.text) if 2 * len(new_terms(fact, s)) > len(terms)]
    return replace(passage, text="".join(others).strip())
