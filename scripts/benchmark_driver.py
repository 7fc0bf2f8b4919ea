"""Times the CPU that RL's driver spends on one step at the paper's size, with no model.

    python scripts/benchmark_driver.py corpus.jsonl

There are 64 groups of 8, half of them branches. Each trajectory has five searches of five
passages of 100 words, and turns of about 150 tokens. Sampling and searching cost nothing.
"""

import asyncio
import json
import random
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from judge import Assessment, Grader
from rewriter import GroupBuilder, Replayer
from smartsearch import Hit, Passage, Question, Round, Trajectory
from smartsearch.agent import Agent, Limits, Model, SearchTool
from smartsearch.base import say
from smartsearch.base._console import use_terminal
from smartsearch.llm import Sample, SamplingRequest

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # Only its tokenizer is used.
QUESTIONS = 64
SEARCHES = 5
WORDS = 100


@dataclass
class Canned:
    """A stand-in for the sampler, the retriever, the judge and the rewriter, with fixed replies."""

    passages: Sequence[Passage]
    searches: Sequence[tuple[int, ...]]
    answer: tuple[int, ...]

    async def sample(self, request: SamplingRequest) -> Sample:
        is_done = len(request.prompt) > 4000
        ids = self.answer if is_done else self.searches[request.seed % len(self.searches)]
        return Sample(ids, (-1.0,) * len(ids))

    async def search(self, query: str, k: int) -> list[Hit]:
        return [Hit(passage, 1) for passage in random.Random(query).sample(self.passages, k)]

    async def assess(self, question: Question, rounds: Sequence[Round]) -> Assessment:
        return Assessment(len(rounds) != 2, 0.5)

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        return "Unanswered."

    async def rewrite(self, trajectory: Trajectory, bad_round: int, explanation: str) -> str:
        return f"another query for {trajectory.id}"


async def main(rows: Sequence[str]) -> None:
    model = Model(MODEL)
    words = [word for row in rows for word in json.loads(row)["contents"].split()]
    texts = [" ".join(words[n : n + WORDS]) for n in range(0, len(words) - WORDS, WORDS)]
    passages = [Passage(str(n), f"Page {n}", text) for n, text in enumerate(texts)]
    encode = model.tokenizer.encode
    turns = [
        encode(f"<think>{text}</think><search>query {n}</search>") for n, text in enumerate(texts)
    ]
    answer = (*encode("<think>So.</think><answer>\\boxed{x}</answer>"), model.tokenizer.end_of_turn)
    canned = Canned(passages, turns, answer)
    policy = replace(model.policy(Limits()), sampler=canned)
    agent = Agent(policy, [SearchTool(canned)], SEARCHES)
    groups = GroupBuilder(Replayer(agent, Grader(canned), canned))

    began = time.process_time()
    questions = (Question(str(n), f"Question {n}?", ("x",)) for n in range(QUESTIONS))
    built = await asyncio.gather(*(groups.build(question, 1) for question in questions))
    members = [member.trajectory for group in built for member in group.members]
    tokens = sum(len(s.ids) for t in members for s in model.renderer.training_sequences(t))
    seconds = time.process_time() - began
    mean_tokens = tokens // len(members)
    say(f"{len(members)} trajectories of {mean_tokens} tokens: {seconds:.1f} CPU seconds")


if __name__ == "__main__":
    use_terminal()
    asyncio.run(main(Path(sys.argv[1]).read_text().splitlines()))
