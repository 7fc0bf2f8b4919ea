"""Reads question files: a user's own, and FlashRAG's and the public data sets' layouts."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from smartsearch.base import NOT_FOUND, SmartSearchError, digest
from smartsearch.base._columns import Columns, Row, column_name, filled
from smartsearch.base._files import locate, reading
from smartsearch.base._rows import read_rows
from smartsearch.base._tables import DateCell, date_spellings
from smartsearch.data import _benchmarks as benchmarks
from smartsearch.data._cells import QUOTED, as_text, listed, tidy, yes_or_no
from smartsearch.data._history import read_chat, read_history
from smartsearch.data._hops import hops_from_decomposition, hops_from_triples
from smartsearch.data._numbered_turns import gold_passages, in_our_layout, is_numbered
from smartsearch.records import Hop, Passage, Question
from smartsearch.retrieval._markup import is_document

# These names come before `answer`, which may hold a system's own reply in a file that has both.
_GOLD = (
    "golden_answers", "gold_answers", "gold_answer", "correct_answer", "expected_answer",
    "reference_answer", "ground_truth", "ground_truths", "groundtruth", "ground_truth_answer",
    "ground_truth_answers", "gt_answer", "gt_answers", "golden_answer", "true_answer",
    "correct_answers", "expected_answers", "reference_answers", "expected_output",
    "truth_answer", "标准答案", "参考答案", "正确答案",
)  # fmt: skip
_QUESTION = (
    "question", "query", "question_text", "questions", "问题", "extra_info.question", "problem",
)  # fmt: skip
_DOCUMENT = ("source_document", "source_documents", "source_doc", "source_file", "gold_document")
_VERL = ("reward_model.ground_truth.target", "reward_model.ground_truth")
_ANSWER = (*_GOLD, *_VERL, "answers", "answer.value", "answer", "final_answer", "答案")
QUESTION_COLUMNS = Columns(
    {
        "id": ("id", "_id", "qid", "question_id", "task_id", "query_id", "questionid", "编号"),
        "question": (*_QUESTION, "messages"),
        "history": ("history", "chat_history", "conversation_history", "dialogue_history"),
        "answer": _ANSWER,
        "aliases": ("answer_aliases", "aug_answer", "aliases", "answer.aliases"),
        "document": _DOCUMENT,
        "type": ("type",),
    },
    needed=("question", "answer"),
)
# A retriever's score needs no answers. BEIR calls its queries `text`.
QUERY_COLUMNS = Columns(
    {**QUESTION_COLUMNS.usual, "question": (*_QUESTION, "text", "messages")},
    needed=("question",),
)
_UNANSWERABLE_IF = {
    "answerable": False,
    "is_answerable": False,
    "unanswerable": True,
    "is_impossible": True,
}
MAX_QUESTION_CHARACTERS = 100_000
_LONGEST_FIELD = 100
_LONGEST_FILE_NAMES = 1000
_WITH_LISTS = {".json", ".jsonl", ".parquet"}


def read_questions(path: str | Path, columns: Mapping[str, str] | None = None) -> list[Question]:
    """Read the questions in a file, at a web address, or at `hf://datasets/<owner>/<name>/<file>`.

    `columns` names any that go by an unusual name, as in `{"question": "Frage"}`.
    """
    columns = columns or {}
    for name in columns:
        if name not in QUESTION_COLUMNS.usual:
            raise SmartSearchError(
                f"{name!r} is no column of a question. The keys of `columns` must be among "
                f"{list(QUESTION_COLUMNS.usual)}, and its values are the names in your file."
            )
    return read_question_file(locate(str(path)), QUESTION_COLUMNS.with_user_names(columns))


def read_question_file(path: Path, columns: Columns) -> list[Question]:
    """Read a local file's rows. One with no id gets the file's name and its number."""
    questions: list[Question] = []
    first_seen: dict[str, str] = {}
    has_lists = not _WITH_LISTS.isdisjoint(map(str.lower, path.suffixes))
    rows = in_our_layout(read_rows(path, columns))
    for number, (where, row) in enumerate(rows, start=1):
        with reading(where):
            raw = _flatten(row)
            if _is_left_out(raw) or benchmarks.needs_an_image(raw):
                continue
            fields = benchmarks.in_plain_text(raw)
            fields["answer"] = _gold_answers(row, fields, columns, has_lists)
            if _is_marked_unanswerable(fields):
                fields |= {"answer": [NOT_FOUND], "aliases": []}
            question = _question(fields, columns, default_id=f"{path.stem}-{number}")
        question = replace(
            question, grading=benchmarks.grading(raw), sealed=benchmarks.is_sealed(raw)
        )
        if question.id in first_seen and {"qid", "source"} <= row.keys():
            # ASearcher joins several sets, and does not promise that their ids differ.
            question = replace(question, id=f"{question.id}-{number}")
        if question.id in first_seen:
            raise SmartSearchError(
                f"{where}: the id {question.id!r} is doubled (first at {first_seen[question.id]})"
            )
        first_seen[question.id] = where
        questions.append(question)
    if not questions:
        raise SmartSearchError(f"{path} holds no questions")
    return questions


def carried_passages(path: Path, columns: Columns = QUESTION_COLUMNS) -> Iterator[Passage]:
    """Yield the passages that a question file carries beside its questions, repeats included."""
    for where, row in read_rows(path, columns):
        with reading(where):
            passages = _passages(_flatten(row))
        yield from passages


def as_row(question: Question) -> Row:
    """Return the question as a row in FlashRAG's layout, which `read_questions` reads back."""
    gold = {"gold_hops": question.hops, "gold_passage_ids": question.gold_passage_ids}
    history = {"history": question.history} if question.history else {}
    return {
        "id": question.id,
        "question": question.text,
        **history,
        "golden_answers": question.answers,
        "metadata": {"type": question.type, **gold},
    }


def _flatten(row: Row) -> dict[str, Any]:
    """Return the row's filled fields, with those that FlashRAG keeps under `metadata`."""
    metadata = row.get("metadata")
    inner = dict(QUESTION_COLUMNS.rename(metadata)) if isinstance(metadata, dict) else {}
    is_from_verl = isinstance(row.get("prompt"), list) and "reward_model" in row
    if is_from_verl and not row.get("question"):
        inner["question"] = row["prompt"][-1]["content"].rpartition("Question:")[2]
    return filled(inner) | filled(row)


def _is_left_out(fields: Row) -> bool:
    """Return whether this is an unanswerable row of MuSiQue, TopiOCQA, QReCC or ASearcher.

    Their mark is about the row's own passages, so the corpus may well hold the answer.
    """
    is_public = "question_decomposition" in fields or "paragraphs" in fields or is_numbered(fields)
    if is_public and fields.get("answerable") is False:
        return True
    return fields.get("source") == "compose_chain_qa_invalid"


def _is_marked_unanswerable(fields: Row) -> bool:
    """Return whether a column such as `answerable` says that the documents hold no answer."""
    return any(yes_or_no(fields.get(name)) is mark for name, mark in _UNANSWERABLE_IF.items())


def _gold_answers(row: Row, fields: Row, columns: Columns, has_lists: bool) -> list[Any]:
    """Return the row's gold answers, from whichever column holds them."""
    answer = fields.get("answer")
    if "answer" in columns.own:
        answer = row["answer"]
    elif _is_from_ragas(row):  # Its `answer` is the system's reply, even where the gold is blank.
        answer = next((fields[n] for n in (*_GOLD, "reference") if fields.get(n, []) != []), None)
    if has_lists and isinstance(answer, str) and not QUOTED.search(answer):
        # Where a list could have been written as one, "[0, 1]" is an interval.
        plural = (name for name in columns.usual["answer"] if name.endswith("s"))
        if answer not in map(fields.get, plural):
            return [answer]
    return [] if answer is None else listed(answer)


def _is_from_ragas(row: Row) -> bool:
    has_contexts = "contexts" in row or "retrieved_contexts" in row
    return "ground_truth" in row or "ground_truths" in row or ("reference" in row and has_contexts)


def _question(fields: Row, columns: Columns, default_id: str) -> Question:
    text, history = _dialogue(fields)
    if not text.strip():
        raise ValueError(f"the question must be text, and not blank, but is {text!r:.60}")
    for name, length in (("question", len(text)), ("history", sum(map(len, history)))):
        if length > MAX_QUESTION_CHARACTERS:
            raise ValueError(f"the {name} is longer than {MAX_QUESTION_CHARACTERS:,} characters")
    passages = _passages(fields)
    titles = _supporting_titles(fields)
    hops = _hops(fields, text, titles)
    gold_ids = listed(fields.get("gold_passage_ids", [])) or [
        *(hop.passage_id for hop in hops if hop.passage_id),
        *(document["docid"] for document in fields.get("gold_docs", ())),
        *(passage.id for passage in passages if passage.title in titles),
    ]
    return Question(
        id=str(fields.get("id", default_id)).strip(),
        text=tidy(text),
        answers=_answers(fields) if "answer" in columns.needed else (),
        hops=hops,
        gold_passage_ids=tuple(dict.fromkeys(filter(None, map(as_text, gold_ids)))),
        type=str(fields["type"]) if "type" in fields else None,
        gold_titles=tuple(titles or filter(None, (hop.passage_title for hop in hops))),
        fields=tuple(_short_fields(fields, columns)),
        gold_documents=tuple(_documents(fields, columns)),
        history=history,
    )


def _dialogue(fields: Row) -> tuple[str, tuple[str, ...]]:
    """Return the row's question, and the earlier turns of its dialogue."""
    messages = fields.get("messages")
    text = fields.get("question", messages)
    if text is None:
        raise ValueError(_lacking("question", fields))
    history: tuple[str, ...] = ()
    if text == messages:
        text, history = read_chat(messages)
    elif not isinstance(text, str):
        raise ValueError(f"the question must be text, and not blank, but is {text!r:.60}")
    elif messages:
        with suppress(ValueError):  # Beside a question, they may be some program's own log.
            _, history = read_chat(messages, text)
    return text, read_history(fields.get("history"), text) or history


def _documents(fields: Row, columns: Columns) -> Iterator[str]:
    """Yield the names of the files that hold the answer."""
    if any(name in fields for name in columns.usual["document"]):
        yield from _names(fields.get("document", []))
        return
    # A column with a vaguer name counts only where it holds the name of a document's file.
    for column in ("document", "source", "file"):
        if column in fields and len(str(fields[column])) < _LONGEST_FILE_NAMES:
            yield from filter(is_document, _names(fields[column]))


def _names(cell: object) -> list[str]:
    names = [as_text(item).strip() for item in listed(cell)]
    return [name for name in names if name]


def _lacking(column: str, fields: Row) -> str:
    return (
        f"the row has no {column}. It has {list(fields)!s:.200}. If one of them holds it, set "
        f"data.columns.{column}"
    )


def _short_fields(fields: Row, columns: Columns) -> Iterator[tuple[str, str]]:
    """Yield the short values that scores can be sliced by. A nested one is like `info.domain`."""
    for name, value in fields.items():
        if columns.reads(name) or name == "metadata":
            continue
        items = {name: value}
        if isinstance(value, dict):
            items = {f"{name}.{column_name(key)}": item for key, item in value.items()}
        for full_name, item in items.items():
            if isinstance(item, str | int | float) and 0 < len(str(item)) <= _LONGEST_FIELD:
                yield full_name, str(item)


def _answers(fields: Row) -> tuple[str, ...]:
    accepted = (*fields["answer"], *listed(fields.get("aliases", [])))
    answers = [tidy(spelling) for answer in accepted for spelling in _spellings(answer)]
    if not any(answers):
        raise ValueError(_lacking("answer", {k: v for k, v in fields.items() if k != "answer"}))
    return tuple(dict.fromkeys(filter(None, answers)))


def _spellings(answer: object) -> tuple[str, ...]:
    if isinstance(answer, DateCell):
        return answer.spellings
    if isinstance(answer, date):
        return date_spellings(answer)
    if isinstance(answer, bool):
        return ("yes", "true") if answer else ("no", "false")
    if not isinstance(answer, str | int | float | Decimal):
        raise ValueError(f"an answer must be text or a number, but is {answer!r:.60}")
    return (as_text(answer),)


def _hops(fields: Row, text: str, titles: list[str]) -> tuple[Hop, ...]:
    if "gold_hops" in fields:
        hops = msgspec.convert(fields["gold_hops"], tuple[Hop, ...])
        if any(not 0 <= n < place for place, hop in enumerate(hops) for n in hop.depends_on):
            raise ValueError("a hop can depend on earlier hops alone")
        return hops
    if fields.get("question_decomposition"):
        by_index = {p["idx"]: _paragraph(p) for p in _paragraphs(fields)}
        return hops_from_decomposition(fields["question_decomposition"], by_index)
    if fields.get("evidences") and titles:
        return hops_from_triples(fields["evidences"], titles, text)
    return ()


def _supporting_titles(fields: Row) -> list[str]:
    facts = fields.get("supporting_facts", [])
    titles = facts["title"] if isinstance(facts, dict) else [title for title, _ in facts]
    return list(dict.fromkeys(titles))


def _passages(fields: Row) -> list[Passage]:
    context = fields.get("context")
    if isinstance(context, dict):  # FlashRAG and the hub store it by column.
        texts = context["sentences"] if "sentences" in context else context["content"]
        context = list(zip(context["title"], texts, strict=True))
    if context and isinstance(context, list) and not any(isinstance(page, str) for page in context):
        return [_passage(title, " ".join(map(str.strip, lines))) for title, lines in context]
    return [*map(_paragraph, _paragraphs(fields)), *gold_passages(fields)]


def _paragraphs(fields: Row) -> list[Row]:
    supports = [hop.get("support_paragraph") for hop in fields.get("question_decomposition", [])]
    return [*fields.get("paragraphs", []), *filter(None, supports)]


def _paragraph(paragraph: Row) -> Passage:
    return _passage(paragraph["title"], paragraph["paragraph_text"])


def _passage(title: str, text: str) -> Passage:
    return Passage(digest(title, text), title, text)
