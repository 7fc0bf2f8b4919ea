"""Reads another tool's answers."""

import dataclasses
import filecmp
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from smartsearch.base import SmartSearchError
from smartsearch.base._columns import Columns
from smartsearch.base._files import reading
from smartsearch.base._rows import column_names, read_rows
from smartsearch.base._text import one_line
from smartsearch.data._cells import as_text
from smartsearch.data._questions import QUESTION_COLUMNS, read_question_file

PREDICTION_COLUMNS = Columns(
    {
        "id": QUESTION_COLUMNS.usual["id"],
        "prediction": (
            "prediction",
            "predictions",
            "pred",
            "predicted_answer",
            "pred_answer",
            "pred_ans",
            "output.pred",
            "result",
        ),
        "question": QUESTION_COLUMNS.usual["question"],
    },
    needed=("prediction",),
)
_IDS_SHOWN = 10
_EXACT_ANSWER = re.compile(r"Exact Answer\W*?:(.+)", re.IGNORECASE)


def read_predictions(
    path: Path, questions: Mapping[str, str], columns: Columns = PREDICTION_COLUMNS
) -> dict[str, str | None]:
    """Return the predictions by question id. `questions` has the text of each known id.

    A row with no id is matched by its question. An unknown or doubled id is an error.
    """
    ids_by_text = defaultdict(list)
    for question_id, text in questions.items():
        ids_by_text[one_line(text)].append(question_id)
    answers: dict[str, str | None] = {}
    places = defaultdict(list)
    for file in _files(path):
        for where, row in read_rows(file, columns):
            with reading(where):
                if row.get("id") in (None, "") and "question" in row:
                    # Questions that share a text take their rows in order.
                    text = one_line(str(row["question"]))
                    ids = ids_by_text[text] or [text]  # An unknown text is reported as an id.
                    question_id = next((each for each in ids if each not in answers), ids[0])
                else:
                    question_id = str(row["id"]).strip()
                answers[question_id] = _text(row["prediction"])
            places[question_id].append(where)
    if not answers:
        raise SmartSearchError(f"{path} holds no predictions")
    unknown = [question_id for question_id in places if question_id not in questions]
    doubled = [question_id for question_id in places if len(places[question_id]) > 1]
    messages = [
        f"{len(bad_ids)} ids are {fault}: {_list_with_places(bad_ids, places)}"
        for fault, bad_ids in (("unknown", unknown), ("doubled", doubled))
        if bad_ids
    ]
    if messages:
        raise SmartSearchError("\n".join(messages))
    return answers


def require_separate_gold(
    predictions: Path, columns: Columns, questions: Path, question_columns: Columns
) -> None:
    """Refuse a file whose gold answers would be read from the column of its predictions."""
    if not any(filecmp.cmp(file, questions, shallow=False) for file in _files(predictions)):
        return
    names = columns.usual["prediction"]
    # If the user named the column, that name comes first and the others are not read.
    predicted = names[:1] if "prediction" in columns.own else names
    without_predictions = dataclasses.replace(question_columns, ignored=predicted)
    gold = [question.answers for question in read_question_file(questions, question_columns)]
    # The columns are separate if the gold answers read the same with the predictions hidden.
    with suppress(SmartSearchError):
        if gold == [q.answers for q in read_question_file(questions, without_predictions)]:
            return
    raise SmartSearchError(
        f"In {questions}, one column would be both the gold answer and the prediction. Name two "
        "different columns in data.columns.answer and data.columns.prediction. The file has "
        f"{column_names(questions, question_columns)!s:.500}."
    )


def _files(path: Path) -> list[Path]:
    return sorted(path.glob("*.json")) if path.is_dir() else [path]


def _text(answer: object) -> str | None:
    """Return a prediction as text, or None if it is blank."""
    # A BrowseComp-Plus run is a list of steps, whose last text may have an "Exact Answer:" line.
    if isinstance(answer, list) and all(isinstance(s, dict) and "type" in s for s in answer):
        last = next((step["output"] for step in answer[::-1] if step["type"] == "output_text"), "")
        exact = _EXACT_ANSWER.search(last)
        answer = exact[1].strip(" *") if exact else last
    if isinstance(answer, list | dict):
        raise ValueError(f"a prediction must be text, but is {answer!r:.60}")
    return as_text(answer) or None


def _list_with_places(ids: Sequence[str], places: Mapping[str, Sequence[str]]) -> str:
    named = [f"{question_id!r} ({places[question_id][-1]})" for question_id in ids]
    if len(named) > _IDS_SHOWN:
        named = [*named[:_IDS_SHOWN], "..."]
    return ", ".join(named)
