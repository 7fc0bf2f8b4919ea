"""Scores a run's models, the model in `model.path=`, a file of `predictions=`, or the retriever."""

from collections.abc import Sequence
from typing import NamedTuple

from smartsearch.console import say, show_table
from smartsearch.data.files import locate
from smartsearch.data.predictions import read_predictions
from smartsearch.errors import SmartSearchError
from smartsearch.evaluation.retrieval import score_retrieval
from smartsearch.evaluation.summary import score_answers
from smartsearch.records.question import Question
from smartsearch.records.trajectory import ToolCall
from stages.scoring import save_scores, score_model, show_scores
from stages.wiring.command import run_command
from stages.wiring.workspace import Workspace


class _Search(NamedTuple):
    gold_ids: tuple[str, ...]
    found_ids: tuple[str, ...]


def main(workspace: Workspace) -> None:
    config = workspace.config
    questions = workspace.parts.data.splits.require(config.eval.split)
    if config.retriever_only:
        _score_retriever(workspace, questions)
        return
    if config.predictions:
        answers = read_predictions(locate(config.predictions), questions)
        save_scores(workspace, "predictions", score_answers(questions, answers))
    else:
        _ = workspace.parts.grader  # A fault in its settings shows before a model loads.
        for name, model in workspace.models_to_examine().items():
            score_model(workspace, name, model)
    show_scores(workspace)


def _score_retriever(workspace: Workspace, questions: Sequence[Question]) -> None:
    """Each question is its own query."""
    search, settings = workspace.parts.search, workspace.config.retriever
    if not (known := {q.id: q for q in questions if q.gold_passage_ids}):
        raise SmartSearchError("No question has gold passages. Give them `gold_passage_ids`.")
    if len(known) < len(questions):
        say(f"{len(questions) - len(known)} questions have no gold passages, and are left out.")
    search.prepare()

    async def ask(question: Question) -> _Search:
        found = await search.tool(ToolCall.search(question.text))
        return _Search(question.gold_passage_ids, tuple(p.id for p in found.passages))

    name = settings.kind + "+reranker" * bool(settings.reranker)
    searches = workspace.run.records(f"retrieval/{name}", search.identity, _Search, known, ask)
    scores = score_retrieval(list(searches), settings.top_k)
    workspace.run.update_json("retrieval.json", {name: scores})
    show_table(
        ["", "n", f"recall@{scores.k}", "all found", f"nDCG@{scores.k}"],
        [(name, scores.n, scores.recall, scores.all_found, scores.ndcg)],
    )
    if not scores.recall:
        say("No gold passage was found. Are their ids those of this corpus?")


if __name__ == "__main__":
    run_command("evaluate", main, "writes")
