"""Reads another tool's answers."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from smartsearch._base import SmartSearchError
from smartsearch._base.columns import Columns
from smartsearch._base.files import reading
from smartsearch._base.rows import read_rows
from smartsearch._data.questions import QUESTION_COLUMNS, as_text

PREDICTION_COLUMNS = Columns(
    {
        "id": QUESTION_COLUMNS.usual["id"],
        "prediction": ("prediction", "predictions", "pred", "predicted_answer", "pred_answer"),
    },
    needed=("id", "prediction"),
)
_IDS_SHOWN = 10


def read_predictions(
    path: Path, known_ids: Collection[str], columns: Columns = PREDICTION_COLUMNS
) -> dict[str, str | None]:
    """Rows of `id` and `prediction`, by id."""
    answers: dict[str, str | None] = {}
    places = defaultdict(list)
    for where, row in read_rows(path, columns):
        with reading(where):
            question_id, answer = str(row["id"]).strip(), row["prediction"]
            if isinstance(answer, list | dict):
                raise ValueError(f"a prediction must be text, but is {answer!r:.60}")
        answers[question_id] = as_text(answer) or None
        places[question_id].append(where)
    if not answers:
        raise SmartSearchError(f"{path} holds no predictions")
    faults = {
        "unknown": {name: found for name, found in places.items() if name not in known_ids},
        "doubled": {name: found for name, found in places.items() if len(found) > 1},
    }
    if messages := [
        f"{len(ids)} ids are {fault}: {_list(ids)}" for fault, ids in faults.items() if ids
    ]:
        raise SmartSearchError("\n".join(messages))
    return answers


def _list(places: Mapping[str, Sequence[str]]) -> str:
    named = [f"{name!r} ({found[-1]})" for name, found in places.items()]
    return ", ".join(named[:_IDS_SHOWN]) + ", ..." * (len(named) > _IDS_SHOWN)
