"""Scores a student against the evidence judge on logged rounds, beside the query-only baseline.

    python scripts/score_student.py RUN/dpo/rollouts +exp=2wiki judge=student judge.path=STUDENT \\
        traces=RUN/eval/musique/sft data.train=2wiki_train.jsonl data.eval=musique_dev.jsonl

The baseline is fitted on the first log. The question files give both logs their gold hops.
"""

import asyncio
import sys

from msgspec.structs import replace

from judge import _statistics
from smartsearch.base._console import use_terminal
from smartsearch.llm._tuning import own_this_process
from stages import _build as build
from stages._cli.loading import load_config
from stages._config import Config
from stages._display import show_agreements
from stages._distillation.cases import Case, balance
from stages._distillation.testing import guess_from_query
from stages._loaded import Loaded


async def balanced(config: Config) -> list[Case]:
    teacher, cases = build.grader(config, loaded := Loaded(), "evidence"), list[Case]()
    for trace in build.logs(config, loaded).traces:
        graded = await teacher.grade(trace.question, trace.trajectory)
        cases += (Case(trace.question, trace.trajectory, *v) for v in enumerate(graded.verdicts))
    return balance(list({case.id: case for case in cases}.values()), None, config.seed)


async def main(fitted_on: str, *overrides: str) -> None:
    config = load_config("grade", overrides)
    train, test = await balanced(replace(config, traces=fitted_on)), await balanced(config)
    student = build.grader(config, Loaded())
    verdicts = await asyncio.gather(*(student.verdict(c.question, c.rounds) for c in test))
    said = {"student": [v.good for v in verdicts], "the query alone": guess_from_query(train, test)}
    labels, questions = [case.verdict.good for case in test], [case.question.id for case in test]
    scores = {name: _statistics.measure(labels, each, questions) for name, each in said.items()}
    show_agreements("against the teacher", scores)


if __name__ == "__main__":
    use_terminal()
    own_this_process()
    asyncio.run(main(*sys.argv[1:]))
