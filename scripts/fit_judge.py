"""Fits the weights of `judge=reader` to people's labels, and cross-validates them by question.

python scripts/fit_judge.py seekbench.jsonl nomiracl_en.jsonl
"""

import asyncio
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from judge import NoveltyRule, ReaderJudge, _raters, _statistics
from judge._comparing import show_agreements
from judge._reader import Candidate, probability
from smartsearch.base import say
from smartsearch.base._console import use_terminal
from smartsearch.llm._tuning import allow_process_tuning
from smartsearch.logs import Trace, read_logs
from smartsearch.records import Round


class Case(NamedTuple):
    """A round that people labelled as `answered` or not, and what the reader found in it."""

    source: str
    question: str
    answered: bool
    novel: bool
    candidate: Candidate | None


async def read_cases(judge: ReaderJudge, source: str) -> list[Case]:
    async def read(trace: Trace, rounds: Sequence[Round], label: bool) -> Case:
        candidate = await judge.read(rounds[-1].query, rounds[-1].passages)
        novel = NoveltyRule().check(rounds).novel
        return Case(Path(source).stem, trace.question.id, label, novel, candidate)

    reads = []
    for trace in read_logs(source).traces:
        labels = trace.aspects.get("answered", {})
        for rounds in _raters.rated_histories(trace):
            if rounds[-1].step in labels:
                reads.append(read(trace, rounds, labels[rounds[-1].step]))
    return await asyncio.gather(*reads)


def fit(cases: Sequence[Case]) -> tuple[float, ...]:
    features = [(c.candidate.relevance, c.candidate.margin) for c in cases if c.candidate]
    labels = [case.answered for case in cases if case.candidate]
    model = LogisticRegression().fit(np.array(features), np.array(labels))
    return tuple(round(float(weight), 3) for weight in (*model.coef_[0], *model.intercept_))


def held_out_verdicts(cases: Sequence[Case]) -> list[bool]:
    verdicts = [False] * len(cases)
    for training, held_out in _statistics.folds([f"{c.source}/{c.question}" for c in cases]):
        weights = fit([cases[n] for n in training])
        for n in held_out:
            verdicts[n] = probability(weights, cases[n].candidate) > 0.5
    return verdicts


async def main(sources: Sequence[str]) -> None:
    judge = ReaderJudge()
    cases = [case for source in sources for case in await read_cases(judge, source)]
    say(f"WEIGHTS = {fit(cases)}")
    verdicts = held_out_verdicts(cases)
    scores = {}
    for source in dict.fromkeys(case.source for case in cases):
        rows = [n for n, case in enumerate(cases) if case.source == source]
        labels = [cases[n].answered for n in rows]
        questions = [cases[n].question for n in rows]
        raters = {"novelty": [cases[n].novel for n in rows], "reader": [verdicts[n] for n in rows]}
        for name, ratings in raters.items():
            scores[f"{source}: {name}"] = _statistics.measure(labels, ratings, questions)
    show_agreements('people, on "answered"', scores)


if __name__ == "__main__":
    allow_process_tuning()
    use_terminal()
    asyncio.run(main(sys.argv[1:]))
