"""Times a model judge on logged rounds, against the way that the method's authors call theirs.

    python scripts/benchmark_judge.py +exp=quickstart judge=student traces=<records or logs>

Both ways use the same weights and prompts, with the reply cache off. Theirs is one call at a time,
each with a written explanation and no reuse of prefixes. It is timed on a seeded sample.
"""

import asyncio
import random
import sys
import time
from collections.abc import Awaitable, Callable, Sequence

from judge import Grader
from smartsearch.base import say, show_table
from smartsearch.base._console import use_terminal
from smartsearch.llm._tuning import allow_process_tuning
from smartsearch.records import Question, Round
from stages import _build as build
from stages._cli.loading import load_config
from stages._loaded import Loaded

Item = tuple[Question, list[Round]]
_SAMPLE = 24


async def one_at_a_time(grader: Grader, items: Sequence[Item]) -> None:
    """Judge as the authors do. Their verdict is one token, for which our end-of-turn stands in."""
    for question, rounds in items:
        await grader.usefulness.explain(question, rounds)


async def verdicts(grader: Grader, items: Sequence[Item]) -> None:
    await asyncio.gather(*(grader.verdict(question, rounds) for question, rounds in items))


async def with_explanations(grader: Grader, items: Sequence[Item]) -> None:
    async def judge(question: Question, rounds: list[Round]) -> None:
        verdict = await grader.verdict(question, rounds)
        if not verdict.good:
            await grader.explain(question, rounds, verdict)

    await asyncio.gather(*(judge(question, rounds) for question, rounds in items))


def rounds_a_second(
    way: Callable[[Grader, Sequence[Item]], Awaitable[None]],
    overrides: list[str],
    items: list[Item],
) -> float:
    config = load_config("grade", [*overrides, "judge.cache=false"])
    loaded = Loaded()
    grader = build.grader(config, loaded)

    async def timed() -> float:
        warm_up = Question("warm-up", "What loads the model?")
        await grader.usefulness.assess(warm_up, [Round(0, "", "nothing", ())])
        start = time.perf_counter()
        await way(grader, items)
        return len(items) / (time.perf_counter() - start)

    rate = asyncio.run(timed())
    loaded.unload()
    return rate


def main(overrides: list[str]) -> None:
    # Rollouts of one question often begin alike. Each distinct round is judged once.
    distinct = {
        (trace.question, tuple(trace.trajectory.rounds[:end])): None
        for trace in build.logs(load_config("grade", overrides), Loaded()).traces
        for end in range(1, len(trace.trajectory.rounds) + 1)
    }
    items = [(question, list(rounds)) for question, rounds in distinct]
    sample = random.Random(0).sample(items, min(_SAMPLE, len(items)))
    baseline = rounds_a_second(one_at_a_time, [*overrides, "hardware.prefix_cache_mb=0"], sample)
    rates = {
        "one at a time, explanation first": baseline,
        "verdicts alone": rounds_a_second(verdicts, overrides, items),
        "with explanations of the bad rounds": rounds_a_second(with_explanations, overrides, items),
    }
    say(f"{len(items)} distinct rounds")
    show_table(
        ["", "rounds a second", "speed-up"],
        [(name, rate, f"{rate / baseline:.1f}x") for name, rate in rates.items()],
    )


if __name__ == "__main__":
    use_terminal()
    allow_process_tuning()
    main(sys.argv[1:])
