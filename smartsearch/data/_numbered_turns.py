"""The rows of TopiOCQA and QReCC, each of which has a `Conversation_no` and a `Turn_no`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from smartsearch.base._columns import Row, column_name, filled
from smartsearch.base._files import reading
from smartsearch.data._cells import as_text, decoded, listed
from smartsearch.data._history import read_history
from smartsearch.records import Passage

_UNANSWERABLE = "UNANSWERABLE"
_REWRITES = {"rewrite", "truth_rewrite"}
_DROPPED = {*_REWRITES, "context", "rationale", "additional_answers", "truth_passages", "passages"}
_Placed = Iterator[tuple[str, Row]]
_Exchanges = dict[int, tuple[object, object]]  # A question and its answer, by `Turn_no`.


def in_our_layout(rows: _Placed) -> _Placed:
    """Yield a file's rows, with these two layouts put into ours. Any other stays as it is."""
    first = next(rows, None)
    if first is None:
        return
    rows = chain([first], rows)
    if not is_numbered(first[1]):
        yield from rows
        return

    placed = list(rows)
    dialogues = defaultdict[str, _Exchanges](dict)
    for where, row in placed:
        with reading(where):
            dialogue, turn = _numbers(row)
            dialogues[dialogue][turn] = (row.get("question"), row.get("answer"))
    for where, row in placed:
        with reading(where):
            dialogue, _ = _numbers(row)
            ours = _converted(row, dialogues[dialogue])
        yield where, ours


def gold_passages(row: Row) -> list[Passage]:
    """Return the passage that a row of TopiOCQA carries, if it has one."""
    gold = decoded(row.get("gold_passage")) if is_numbered(row) else None
    if not isinstance(gold, Mapping) or not gold.get("id"):
        return []
    return [Passage(as_text(gold["id"]), as_text(gold.get("title")), as_text(gold.get("text")))]


def is_numbered(row: Row) -> bool:
    return "conversation_no" in row and "turn_no" in row


def _numbers(row: Row) -> tuple[str, int]:
    dialogue = as_text(row.get("conversation_no")).strip().removesuffix(".0")
    turn = as_text(row.get("turn_no")).strip().removesuffix(".0")
    if not (dialogue and turn.isdecimal()):
        raise ValueError("the row needs a Conversation_no, and a whole number as its Turn_no")
    return dialogue, int(turn)


def _converted(row: Row, exchanges: _Exchanges) -> Row:
    dialogue, turn = _numbers(row)
    cells = filled(row)
    passage_ids = listed(cells.get("truth_passages", cells.get("passages", [])))
    ours: dict[str, object] = {
        "id": f"{dialogue}_{turn}",
        "aliases": _additional_answers(cells),
        "gold_passage_ids": [*passage_ids, *(passage.id for passage in gold_passages(row))],
    }
    if "history" not in row:
        ours["history"] = _history(row, exchanges)
    if "answer" in row and as_text(row["answer"]).strip() in ("", _UNANSWERABLE):
        ours["answerable"] = False
    kept = {name: value for name, value in row.items() if name not in _DROPPED}
    return kept | {name: value for name, value in ours.items() if name not in cells}


def _history(row: Row, exchanges: _Exchanges) -> object:
    """Return the turns before this one, as they were asked."""
    if "context" in row and _REWRITES.isdisjoint(row):
        return read_history(row["context"] or None)
    # QReCC's `Context` has the gold rewrites in place of the questions, so we use the earlier rows.
    _, turn = _numbers(row)
    earlier = [exchanges[number] for number in sorted(exchanges) if number < turn]
    context = decoded(row.get("context"))
    if isinstance(context, list) and len(context) > 2 * len(earlier):
        raise ValueError(
            "the file lacks earlier turns of this dialogue, and its Context may hold gold "
            "rewrites of them. Keep whole dialogues, or rename Context to history to use it anyway"
        )
    return list(chain.from_iterable(earlier))


def _additional_answers(cells: Row) -> list[Any]:
    """Return the answers of TopiOCQA's other annotators."""
    others = decoded(cells.get("additional_answers")) or []
    answers: list[Any] = []
    for other in others if isinstance(others, list) else [others]:
        if isinstance(other, Mapping):  # The hub keeps one object, with a list in each field.
            other = {column_name(name): value for name, value in other.items()}["answer"]
        answers += other if isinstance(other, list) else [other]
    return [answer for answer in answers if answer not in (None, _UNANSWERABLE)]
