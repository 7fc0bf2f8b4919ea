"""Fits the weights of `judge=reader` to people's labels, and cross-validates them by question.

python scripts/fit_judge.py seekbench.jsonl nomiracl_en.jsonl --check rounds.jsonl
"""

import argparse
import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from judge import NoveltyRule, ReaderJudge, _raters, _statistics
from judge._comparing import show_agreements
from judge._doubt import FITTED
from judge._reader import Candidate, probability
from smartsearch.base import say, show_table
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


def held_out_probabilities(cases: Sequence[Case]) -> list[float]:
    """Return each case's probability, under weights that were fitted on other questions."""
    probabilities = [0.0] * len(cases)
    for training, held_out in _statistics.folds([f"{c.source}/{c.question}" for c in cases]):
        weights = fit([cases[n] for n in training])
        for n in held_out:
            probabilities[n] = probability(weights, cases[n].candidate)
    return probabilities


def doubt_row(rated: Sequence[tuple[Case, float]]) -> list[str]:
    """Return how many rounds are unsure, and how many of those called unanswered truly are."""
    unsure = sum(FITTED.covers(chance) for _, chance in rated)
    unanswered = [case for case, chance in rated if chance <= FITTED.low]
    right = sum(not case.answered for case in unanswered)
    return [f"{unsure} of {len(rated)}", f"{right} of {len(unanswered)}"]


def show_fit(fitted: Sequence[Case], checked: Sequence[Case]) -> None:
    weights = fit(fitted)
    say(f"WEIGHTS = {weights}")
    rated = list(zip(fitted, held_out_probabilities(fitted), strict=True))
    rated += [(case, probability(weights, case.candidate)) for case in checked]

    scores = {}
    doubts = []
    for source in dict.fromkeys(case.source for case, _ in rated):
        rows = [(case, chance) for case, chance in rated if case.source == source]
        labels = [case.answered for case, _ in rows]
        questions = [case.question for case, _ in rows]
        raters = {
            "novelty": [case.novel for case, _ in rows],
            "reader": [chance > 0.5 for _, chance in rows],
        }
        for name, ratings in raters.items():
            scores[f"{source}: {name}"] = _statistics.measure(labels, ratings, questions)
        doubts.append([source, *doubt_row(rows)])
        # An audit asks the judge only about novel rounds.
        novel = [(case, chance) for case, chance in rows if case.novel]
        if len(novel) < len(rows):
            doubts.append([f"{source}, novel rounds", *doubt_row(novel)])
    show_agreements('people, on "answered"', scores)
    show_table(["", "unsure", 'right, of those called "unanswered"'], doubts)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", help="labelled sets to fit on")
    parser.add_argument("--check", nargs="*", default=[], help="sets that are only scored")
    arguments = parser.parse_args()
    judge = ReaderJudge()
    fitted = [case for source in arguments.sources for case in await read_cases(judge, source)]
    checked = [case for source in arguments.check for case in await read_cases(judge, source)]
    show_fit(fitted, checked)


if __name__ == "__main__":
    allow_process_tuning()
    use_terminal()
    asyncio.run(main())
