"""A distilled student: what its folder holds, and the encoder that may give its verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from judge._model import ModelJudge
from judge._usefulness import Assessment, new_passages
from smartsearch.base import SmartSearchError
from smartsearch.base._text import first_words
from smartsearch.records import Question, Round
from smartsearch.retrieval._ranking import CrossEncoder
from smartsearch.runs._stored import read_versioned, write_json

FORMAT = 1
ENCODER = "encoder"  # The folder, inside the student's, that holds its encoder if it has one.
_FILE = "judge.json"
_CONTEXT_WORDS = 160


class StudentSpec(msgspec.Struct, frozen=True):
    """The instructions that a student was trained with, and the thresholds of its verdicts."""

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


def encoder_context(question: Question, rounds: Sequence[Round]) -> str:
    """Return what an encoder reads beside a passage: the queries, the question and its history.

    The latest query comes first, since the end may be cut. With the earlier results too, the
    encoder was twice as slow and agreed less with its teacher.
    """
    latest, *earlier = (search.query for search in reversed(rounds))
    parts = [latest, question.text, *earlier, *reversed(question.history)]
    return first_words(" | ".join(parts), _CONTEXT_WORDS)


@dataclass(frozen=True, kw_only=True)
class EncoderStudent(ModelJudge):
    """A student whose encoder gives the verdicts. Its language model explains and rewrites."""

    encoder: CrossEncoder
    encoder_key: str

    @property
    def cache_key(self) -> object:
        return super().cache_key, self.encoder_key

    async def assess(self, question: Question, rounds: Sequence[Round]) -> Assessment:
        context = encoder_context(question, rounds)
        best = max(await self.encoder.score(context, new_passages(rounds)), default=0.0)
        return Assessment.at(best, self.threshold_without_answer)
