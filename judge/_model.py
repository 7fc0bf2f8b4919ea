"""A language model as the judge: a large teacher, or the student that was distilled from one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from judge._prompt import NO, Prompted
from judge._usefulness import Assessment
from smartsearch._base import SmartSearchError, UnreadableError
from smartsearch._base.text import one_line
from smartsearch._runs.stored import read_versioned, write_json
from smartsearch.llm._chat import ChatRequest, Messages, Reply
from smartsearch.records import Question, Round

FORMAT = 1
_FILE = "judge.json"


@dataclass(frozen=True)
class ModelJudge(Prompted):
    """A language model as the judge. It is surer with a gold answer, so it has two thresholds."""

    show_answer: bool = True
    threshold: float = 0.5
    threshold_without_answer: float = 0.5

    @property
    def cache_key(self) -> object:
        return super().cache_key, self.show_answer, (self.threshold, self.threshold_without_answer)

    async def assess(self, question: Question, rounds: Sequence[Round]) -> Assessment:
        probability = await self.chat.probability_of_yes(self._messages(question, rounds))
        shown = self.show_answer and question.answers
        least = self.threshold if shown else self.threshold_without_answer
        return Assessment(probability > least, probability)

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        request = ChatRequest(self._messages(question, rounds), self.reply_tokens, opening=NO)
        return await self.chat.ask(request, _read_reason)

    def _messages(self, question: Question, rounds: Sequence[Round]) -> Messages:
        answers = question.answers if self.show_answer else ()
        return self.prompt.to_judge(question.text, rounds, answers)


def _read_reason(reply: Reply) -> str:
    if reason := one_line(reply.text):
        return reason
    raise UnreadableError("the judge gave no reason")


class StudentSpec(msgspec.Struct, frozen=True):
    instructions: str
    threshold: float = 0.5
    threshold_without_answer: float = 0.5
    format: int = FORMAT

    def save(self, folder: Path) -> None:
        write_json(folder / _FILE, self)

    @classmethod
    def load(cls, folder: Path) -> "StudentSpec":
        path = folder / _FILE
        if not path.is_file():
            raise SmartSearchError(f"{folder} is not a distilled judge: it has no {_FILE}.")
        return read_versioned(path, cls, FORMAT)
