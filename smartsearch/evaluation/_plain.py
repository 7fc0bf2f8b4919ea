"""Chooses the baseline of a searcher: the best fixed wording of a question and its dialogue."""

import dataclasses
from collections.abc import Sequence
from typing import get_args

from msgspec.structs import replace

from smartsearch.agent._searcher import Handover, Wording
from smartsearch.base import say
from smartsearch.evaluation._finding import handed_recall
from smartsearch.records import Question, Trajectory
from smartsearch.runs._run import Run


def best_plain_search(run: Run, handover: Handover, questions: Sequence[Question]) -> Handover:
    """Return the handover with the wording that finds most for these questions.

    Each wording is tried on the dialogue as the searcher sees it, and on the whole of it.
    """
    if not any(question.history for question in questions):
        return handover
    as_seen = handover.settings
    whole = replace(as_seen, exchanges=None, turn_words=None)
    choices = [replace(each, wording=w) for each in (as_seen, whole) for w in get_args(Wording)]
    searches = [Handover(handover.search, settings) for settings in dict.fromkeys(choices)]

    async def recalls(question: Question) -> list[float]:
        found = [await search.run(Trajectory.start(question, "plain")) for search in searches]
        return [handed_recall(question, each.handed or ()) or 0.0 for each in found]

    by_id = {question.id: question for question in questions}
    rows = run.records("plain_wordings", searches, list[float], by_id, recalls)
    totals = [sum(column) for column in zip(*rows, strict=True)]
    best = searches[totals.index(max(totals))].settings
    extent = "as the searcher sees it" if best.exchanges or best.turn_words else "uncut"
    say(
        f"The best fixed wording is {best.wording}, with the history {extent}. "
        f"Its recall on the {len(by_id)} questions that chose it is {max(totals) / len(by_id):.3f}."
    )
    return dataclasses.replace(handover, settings=best)
