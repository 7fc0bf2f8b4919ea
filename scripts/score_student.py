"""Scores a student against the evidence judge on logged rounds, beside the query-only baseline.

    python scripts/score_student.py RUN/dpo/rollouts +exp=2wiki judge=student judge.path=STUDENT \\
        traces=RUN/eval/musique/sft data.train=2wiki_train.jsonl data.eval=musique_dev.jsonl

The baseline is fitted on the first log. The question files give both logs their gold hops.
"""

import asyncio
import sys

from msgspec.structs import replace

from judge._comparing import show_agreements
from judge._distillation.cases import undersample
from judge._distillation.parts import Case
from judge._distillation.scoring import agreement_with_teacher
from smartsearch.base._console import use_terminal
from smartsearch.llm._tuning import allow_process_tuning
from stages import _build as build
from stages._cli.loading import load_config
from stages._config import TrainingConfig
from stages._loaded import Loaded


async def balanced_cases(config: TrainingConfig) -> list[Case]:
    """Return as many useful as useless rounds of the config's logs, by the evidence judge."""
    loaded = Loaded()
    teacher = build.grader(config, loaded, "evidence")
    cases = {}
    for trace in build.logs(config, loaded).traces:
        graded = await teacher.grade(trace.question, trace.trajectory)
        for position, verdict in enumerate(graded.verdicts):
            case = Case(trace.question, trace.trajectory, position, verdict)
            cases[case.id] = case
    return undersample(list(cases.values()), None, config.seed)


async def main(fitted_on: str, overrides: list[str]) -> None:
    config = load_config("grade", overrides)
    train = await balanced_cases(replace(config, traces=fitted_on))
    test = await balanced_cases(config)
    student = build.grader(config, Loaded())
    verdicts = await asyncio.gather(*(student.verdict(c.question, c.rounds) for c in test))
    scores = agreement_with_teacher({"student": [v.good for v in verdicts]}, train, test)
    show_agreements("against the teacher", scores)


if __name__ == "__main__":
    use_terminal()
    allow_process_tuning()
    asyncio.run(main(sys.argv[1], sys.argv[2:]))
