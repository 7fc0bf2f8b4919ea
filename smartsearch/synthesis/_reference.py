"""Checks a question with a reference model, which must fail closed-book and pass with the facts."""

from collections.abc import Iterable
from dataclasses import dataclass

from smartsearch.base import UnreadableError
from smartsearch.base._text import mentions
from smartsearch.evaluation._answer_judge import AnswerJudge
from smartsearch.llm import CachedChat
from smartsearch.llm._chat import ChatRequest, Reply
from smartsearch.records import Question
from smartsearch.synthesis import _prompts as prompts
from smartsearch.synthesis._chains import RejectedError
from smartsearch.synthesis._graph import Fact


@dataclass(frozen=True)
class Reference:
    """A model that tries each question. `answer_judge` raises `UnreadableError` for no verdict."""

    chat: CachedChat
    answer_judge: AnswerJudge
    reply_tokens: int

    async def require_hard_and_solvable(self, question: Question, graph: Iterable[Fact]) -> None:
        """Raise `RejectedError` unless the model needs the facts, and succeeds with them."""
        try:
            guess = await self._answer(question, ())
            names_answer = any(mentions(guess, answer) for answer in question.answers)
            if names_answer or await self.answer_judge.is_correct(question, guess):
                raise RejectedError("answered closed-book")
            # The facts are sorted, so that their order does not tell where the path ends.
            facts = sorted(graph, key=lambda fact: (fact.subject, fact.relation, fact.value))
            informed_guess = await self._answer(question, facts)
            if not await self.answer_judge.is_correct(question, informed_guess):
                raise RejectedError("not answered with the entity graph")
        except UnreadableError as error:
            raise RejectedError("whose check failed") from error

    async def _answer(self, question: Question, facts: Iterable[Fact]) -> str:
        request = ChatRequest(prompts.to_answer(question.text, facts), self.reply_tokens)
        return await self.chat.ask(request, _read_answer)


def _read_answer(reply: Reply) -> str:
    if reply.truncated or not reply.text.strip():
        raise UnreadableError("the answer is empty or cut short")
    return reply.text.strip()
