"""BrowseComp-Plus's own files: TREC relevance judgements in, and one run file a query out."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from smartsearch.base import SmartSearchError
from smartsearch.base._columns import Columns, Row
from smartsearch.base._files import read_document, reading
from smartsearch.base._tables import delimited_rows
from smartsearch.records import Question, Trajectory
from smartsearch.runs._stored import has_shape, our_path, write_json

_COLUMNS = Columns(
    {
        "query": ("query_id", "qid", "question_id", "query", "topic"),
        "document": ("corpus_id", "doc_id", "docid", "docno", "document_id", "passage_id", "pid"),
        "score": ("score", "relevance", "rel", "label"),
    },
    needed=("query", "document", "score"),
)
_HEADER = re.compile(r"(?i)(?:^|[,;\t|])\W*(?:score|relevance|rel|label)\W*(?:[,;\t|]|$)")


def with_qrels(questions: Sequence[Question], path: Path) -> list[Question]:
    """A question that the file judges gets its relevant documents as its gold passages."""
    relevant: dict[str, list[str]] = defaultdict(list)
    if not (judged := list(_judgements(path))):
        raise SmartSearchError(f"{path} holds no relevance judgements")
    for where, row in judged:
        with reading(where):
            if math.isnan(score := float(row["score"])):
                raise ValueError("the relevance is not a number")
            if score > 0:
                relevant[row["query"]].append(row["document"])
    return [
        replace(q, gold_passage_ids=tuple(dict.fromkeys(relevant[q.id])), gold_titles=())
        if q.id in relevant
        else q
        for q in questions
    ]


def _judgements(path: Path) -> Iterator[tuple[str, Row]]:
    """BEIR's is a table with a header. TREC's has none."""
    lines = read_document(path).splitlines(keepends=True)
    if any(_HEADER.search(line) for line in lines[:20]):
        rows = delimited_rows(str(path), iter(lines), _COLUMNS)
        yield from ((where, _COLUMNS.rename(row)) for where, row in rows)
        return
    for number, line in enumerate(lines, start=1):
        fields = line.strip().split("\t") if line.count("\t") == 2 else line.split()
        if len(fields) in (3, 4):
            yield (
                f"{path}:{number}",
                dict(zip(_COLUMNS.needed, fields[:1] + fields[-2:], strict=True)),
            )
        elif line.strip():
            raise SmartSearchError(
                f"{path}:{number}: expected a query's id, any Q0, a document's id and its relevance"
            )


class _Run(Struct, forbid_unknown_fields=True):
    query_id: str
    tool_call_counts: dict[str, int]
    status: str
    retrieved_docids: list[str]
    result: list[dict[str, str]]


def write_run(folder: Path, trajectories: Iterable[Trajectory]) -> None:
    """The calls and the documents of the trajectories that were not picked count too."""
    folder = our_path(folder, lambda f: f.is_dir() and all(has_shape(p, _Run) for p in f.iterdir()))
    for outdated in folder.glob("run_*.json"):
        outdated.unlink()
    for picked in trajectories:
        family = (picked, *picked.others)
        run = _Run(
            picked.question_id,
            Counter(call.name for t in family for call, _ in t.exchanges),
            "completed" if picked.answer else str(picked.stop),
            sorted({p.document for t in family for p in t.shown}),
            [{"type": "output_text", "output": picked.answer or ""}],
        )
        write_json(folder / f"run_{quote(picked.question_id, safe='')}.json", run)
