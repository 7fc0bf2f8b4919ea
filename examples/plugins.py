"""A retriever, a judge and a reward of your own. `conf/exp/mine.yaml` beside it plugs them in."""

import json
from collections.abc import Sequence
from pathlib import Path

from judge import Assessment, RewardRule
from smartsearch import Graded, Hit, Passage, Question, Reward, Round


class SharedWords:
    """Ranks a small corpus by the words that a passage shares with the query."""

    def __init__(self, corpus: str) -> None:
        rows = map(json.loads, Path(corpus).read_text(encoding="utf-8").splitlines())
        self._passages = [Passage.from_contents(row["id"], row["contents"]) for row in rows]

    async def search(self, query: str, k: int) -> list[Hit]:
        words = set(query.lower().split())
        hits = (Hit(p, len(words & set(p.contents.lower().split()))) for p in self._passages)
        return sorted(hits, key=lambda hit: -hit.score)[:k]


class HoldsTheAnswer:
    """Calls a search useful when its results hold a gold answer."""

    async def assess(self, question: Question, rounds: Sequence[Round]) -> Assessment:
        shown = " ".join(passage.text for passage in rounds[-1].passages)
        useful = any(answer in shown for answer in question.answers)
        return Assessment(useful, probability=float(useful))

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        return "Unanswered: no result holds the answer."


class PaysForSearches:
    """The method's reward, less a price for each search."""

    def __init__(self, price: float) -> None:
        self._price = price

    def __call__(self, graded: Graded) -> Reward:
        usual = RewardRule(needs_evidence=True)(graded)  # Without that, it is the paper's reward.
        paid = self._price * len(graded.verdicts)
        return Reward(usual.outcome, usual.process - paid, usual.format)
