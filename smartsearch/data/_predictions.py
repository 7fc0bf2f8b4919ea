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
from smartsearch.data._questions import QUESTION_COLUMNS, as_text, read_questions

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
    """By id. `questions` has each id's text, by which a row with no id is matched."""
    answers: dict[str, str | None] = {}
    places, ids = defaultdict(list), defaultdict(list)
    for name, text in questions.items():
        ids[one_line(text)].append(name)
    for where, row in (found for file in _files(path) for found in read_rows(file, columns)):
        with reading(where):
            if row.get("id") in (None, "") and "question" in row:
                # Questions of one text take their rows in order.
                alike = ids[text := one_line(str(row["question"]))] or [text]
                question_id = next((name for name in alike if name not in answers), alike[0])
            else:
                question_id = str(row["id"]).strip()
            answers[question_id] = _text(row["prediction"])
        places[question_id].append(where)
    if not answers:
        raise SmartSearchError(f"{path} holds no predictions")
    faults = {
        "unknown": {name: found for name, found in places.items() if name not in questions},
        "doubled": {name: found for name, found in places.items() if len(found) > 1},
    }
    if messages := [
        f"{len(ids)} ids are {fault}: {_list(ids)}" for fault, ids in faults.items() if ids
    ]:
        raise SmartSearchError("\n".join(messages))
    return answers


def require_separate_gold(
    predictions: Path, columns: Columns, questions: Path, question_columns: Columns
) -> None:
    """Refuse a file whose gold answers would be read from the column of its predictions."""
    if not any(filecmp.cmp(file, questions, shallow=False) for file in _files(predictions)):
        return
    names = columns.usual["prediction"]
    predicted = names[:1] if "prediction" in columns.own else names
    without_predictions = dataclasses.replace(question_columns, ignored=predicted)
    gold = [question.answers for question in read_questions(questions, question_columns)]
    with suppress(SmartSearchError):
        if gold == [q.answers for q in read_questions(questions, without_predictions)]:
            return
    raise SmartSearchError(
        f"In {questions}, one column would be both the gold answer and the prediction. Name two "
        "different columns in data.columns.answer and data.columns.prediction. The file has "
        f"{column_names(questions, question_columns)!s:.500}."
    )


def _files(path: Path) -> list[Path]:
    return sorted(path.glob("*.json")) if path.is_dir() else [path]


def _text(answer: object) -> str | None:
    """A BrowseComp-Plus run lists its steps, and its last text may explain its answer."""
    if isinstance(answer, list) and all(
        isinstance(step, dict) and "type" in step for step in answer
    ):
        said = next((step["output"] for step in answer[::-1] if step["type"] == "output_text"), "")
        answer = exact[1].strip(" *") if (exact := _EXACT_ANSWER.search(said)) else said
    if isinstance(answer, list | dict):
        raise ValueError(f"a prediction must be text, but is {answer!r:.60}")
    return as_text(answer) or None


def _list(places: Mapping[str, Sequence[str]]) -> str:
    named = [f"{name!r} ({found[-1]})" for name, found in places.items()]
    return ", ".join(named[:_IDS_SHOWN]) + ", ..." * (len(named) > _IDS_SHOWN)
