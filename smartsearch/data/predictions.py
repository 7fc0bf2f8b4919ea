"""Reads another tool's answers."""

from collections.abc import Sequence
from pathlib import Path

from smartsearch.console import say
from smartsearch.data.files import read_rows, reading
from smartsearch.errors import SmartSearchError
from smartsearch.records.question import Question


def read_predictions(path: Path, questions: Sequence[Question]) -> dict[str, str | None]:
    """Rows of `id` and `prediction`, by id."""
    answers: dict[str, str | None] = {}
    for where, row in read_rows(path):
        with reading(where):
            fields = {name.lower(): value for name, value in row.items()}
            question_id, answer = str(fields["id"]), fields["prediction"]
            if question_id in answers:
                raise ValueError(f"the id {question_id!r} is doubled")
            if isinstance(answer, list | dict):
                raise ValueError(f"a prediction must be text, but is {answer!r:.60}")
            answers[question_id] = None if answer is None else str(answer)
    missing = [question.id for question in questions if question.id not in answers]
    if len(missing) == len(questions):
        raise SmartSearchError(f"{path} has none of the questions' ids, such as {missing[0]!r}")
    if missing:
        say(f"{len(missing)} questions have no prediction, and count as wrong.")
    return answers
