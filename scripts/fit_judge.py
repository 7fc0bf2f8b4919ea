"""Fits the weights of `judge=reader` to people's labels, and cross-validates them by question.

python scripts/fit_judge.py seekbench.jsonl nomiracl_en.jsonl
"""

import asyncio
import sys
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from judge import NoveltyRule, ReaderJudge, _raters, _statistics
from judge._reader import Reading, probability
from smartsearch.base import say
from smartsearch.base._console import use_terminal
from smartsearch.llm._tuning import own_this_process
from smartsearch.logs import Trace, read_logs
from smartsearch.records import Round
from stages._display import show_agreements


class Case(NamedTuple):
    source: str
    question: str
    answered: bool
    novel: bool
    reading: Reading | None


async def cases(judge: ReaderJudge, source: str) -> list[Case]:
    async def case(trace: Trace, rounds: Sequence[Round], label: bool) -> Case:
        reading = await judge.read(rounds[-1].query, rounds[-1].passages)
        novel = NoveltyRule().check(rounds).novel
        return Case(Path(source).stem, trace.question.id, label, novel, reading)

    return await asyncio.gather(
        *(
            case(trace, rounds, label)
            for trace in read_logs(source).traces
            for rounds in _raters.prefixes(trace)
            if (label := trace.aspects.get("answered", {}).get(rounds[-1].step)) is not None
        )
    )


def fit(seen: Sequence[Case]) -> tuple[float, ...]:
    read = [(case.reading[:2], case.answered) for case in seen if case.reading]
    model = LogisticRegression().fit(*map(np.array, zip(*read, strict=True)))
    return tuple(round(float(weight), 3) for weight in (*model.coef_[0], *model.intercept_))


def held_out_verdicts(found: Sequence[Case]) -> list[bool]:
    said = [False] * len(found)
    for seen, unseen in _statistics.folds([f"{c.source}/{c.question}" for c in found]):
        weights = fit([found[n] for n in seen])
        for n in unseen:
            if reading := found[n].reading:
                said[n] = probability(weights, reading) > 0.5
    return said


async def main(sources: Sequence[str]) -> None:
    judge, scores = ReaderJudge(), {}
    found = [case for source in sources for case in await cases(judge, source)]
    say(f"WEIGHTS = {fit(found)}")
    rated = zip(found, held_out_verdicts(found), strict=True)
    for source, rows in groupby(rated, lambda row: row[0].source):
        own, said = zip(*rows, strict=True)
        labels, questions = [case.answered for case in own], [case.question for case in own]
        for name, verdicts in (("novelty", [case.novel for case in own]), ("reader", said)):
            scores[f"{source}: {name}"] = _statistics.measure(labels, verdicts, questions)
    show_agreements('people, on "answered"', scores)


if __name__ == "__main__":
    own_this_process()
    use_terminal()
    asyncio.run(main(sys.argv[1:]))
