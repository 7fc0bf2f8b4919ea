"""The training, validation and evaluation questions of a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from smartsearch.base import SmartSearchError, seeded_sample
from smartsearch.data._dialogues import HeldOut, cut_off
from smartsearch.records import Question


def split_by_overlap(
    questions: Sequence[Question], held_out: Sequence[Question], by_dialogue: bool = False
) -> tuple[list[Question], list[Question]]:
    """Return the questions whose words are not among `held_out`, and those whose words are.

    With `by_dialogue`, any other turn of a held-out dialogue overlaps too.
    """
    known = HeldOut(held_out)
    distinct, overlapping = [], []
    for question in questions:
        if known.has(question) or (by_dialogue and known.shares_dialogue(question)):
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
            valid, train = cut_off(shuffled, size)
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

    @property
    def overlapping(self) -> list[Question]:
        """The training and validation questions that overlap with the evaluation's."""
        _, in_train = split_by_overlap(self.train, self.eval, by_dialogue=True)
        # Nothing is trained on a validation question, so it may be from an evaluation's dialogue.
        _, in_valid = split_by_overlap(self.valid, self.eval)
        return [*in_train, *in_valid]

    @cached_property
    def train_by_id(self) -> dict[str, Question]:
        return {question.id: question for question in self.train}

    @cached_property
    def by_text(self) -> dict[str, Question]:
        """The questions by their `prompt`, so the same words in two dialogues are told apart."""
        return {question.prompt: question for question in (*self.eval, *self.valid, *self.train)}

    def holds_out(self, question: Question) -> bool:
        """Return whether a question from elsewhere, such as a log, must not be trained on."""
        known = self._find(question)
        if known is None:
            return self._held_out.shares_dialogue(question)
        return self.train_by_id.get(known.id) != known

    def with_gold(self, question: Question) -> Question:
        """Return a question from a log with our gold data, if we have that question."""
        known = self._find(question) or question
        return replace(known, id=question.id, history=question.history)

    def _find(self, question: Question) -> Question | None:
        # A question of ours that needs no history is the same wherever in a chat it is asked.
        return self.by_text.get(question.prompt) or self.by_text.get(question.text)

    @cached_property
    def _held_out(self) -> HeldOut:
        return HeldOut([*self.valid, *self.eval])
