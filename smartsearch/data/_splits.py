"""The training, validation and evaluation questions of a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from smartsearch.base import SmartSearchError, seeded_sample
from smartsearch.base._text import normalize_words
from smartsearch.records import Question


def split_by_overlap(
    questions: Sequence[Question], held_out: Sequence[Question]
) -> tuple[list[Question], list[Question]]:
    """Return the questions whose words are not among `held_out`, and those whose words are."""
    known = {normalize_words(question.prompt) for question in held_out}
    distinct, overlapping = [], []
    for question in questions:
        if normalize_words(question.prompt) in known:
            overlapping.append(question)
        else:
            distinct.append(question)
    return distinct, overlapping


@dataclass(frozen=True)
class Splits:
    """The questions to train on, to choose checkpoints by, and to report scores on."""

    train: list[Question]
    valid: list[Question]
    eval: list[Question]

    @classmethod
    def cut(
        cls,
        train: Sequence[Question],
        valid: Sequence[Question] | None,
        held_out: Sequence[Question],
        valid_share: float,
        limit: int | None,
        seed: int,
    ) -> "Splits":
        """Sample up to `limit` questions for each split. With no `valid`, take it from `train`.

        Samples are drawn because files are often sorted by question type. The evaluation's sample
        is the same for every seed.
        """
        if valid is None:
            shuffled = seeded_sample(train, None, seed, "valid")
            size = int(len(train) * valid_share)
            valid, train = shuffled[:size], shuffled[size:]
        return cls(
            seeded_sample(train, limit, seed, "train"),
            seeded_sample(valid, limit, seed, "valid"),
            seeded_sample(held_out, limit, "eval"),
        )

    def require(self, split: str) -> list[Question]:
        questions: list[Question] = getattr(self, split)
        if not questions:
            raise SmartSearchError(f"There are no {split} questions. Set data.{split}.")
        return questions

    @cached_property
    def train_by_id(self) -> dict[str, Question]:
        return {question.id: question for question in self.train}

    @cached_property
    def by_text(self) -> dict[str, Question]:
        """The questions by their `prompt`, so the same words in two dialogues are told apart."""
        return {question.prompt: question for question in (*self.eval, *self.valid, *self.train)}

    def holds_out(self, question: Question) -> bool:
        """Return whether a question from elsewhere, such as a log, must not be trained on."""
        known = self.by_text.get(question.prompt)
        return known is not None and self.train_by_id.get(known.id) != known
