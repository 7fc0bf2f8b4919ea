"""Teaches a model a second tool, and has it use it: python own_tool.py MODEL FOLDER [RATE]

For the stages and `SearchAgent`, name it in the config: +tools.minus._target_=own_tool.subtract
"""

import asyncio
import sys
from pathlib import Path

from smartsearch import Question, Trajectory, train
from smartsearch.agent import Agent, Model, SearchTool, Tool
from smartsearch.records import ToolCall, Turn
from smartsearch.retrieval import open_index

QUESTION = Question("age", "How old was Mira Tolland when she designed the lighthouse?", ("39",))


@Tool
def subtract(first: int, second: int) -> int:
    """Gives the first number less the second."""
    return first - second


class Teacher:
    """Any policy can teach. For a large model, use `ChatPolicy(endpoint(URL, NAME))`."""

    async def next_turn(self, trajectory: Trajectory) -> Turn:
        done = [reply.message for _, reply in trajectory.exchanges]
        if len(done) == 2:
            return Turn("I have it.", answer=done[1])
        years = ToolCall("subtract", {"first": "1871", "second": "1832"})
        return Turn("I need more.", (years if done else ToolCall.search("Mira Tolland"),))


async def main(base: str, folder: str, rate: str = "1e-4") -> None:
    corpus = str(Path(__file__).with_name("corpus.jsonl"))
    tools = [SearchTool(open_index(f"{folder}/index", corpus, kind="bm25"), top_k=2), subtract]
    shown = await Agent(Teacher(), tools).run(Trajectory.start(QUESTION, "teach"))

    model = Model(base)
    settings = train.TrainSettings(learning_rate=float(rate), epochs=150, batch_size=1)
    model = train.sft(model, model.renderer.training_sequences(shown), folder, settings)

    result = await Agent(model.policy(), tools).run(Trajectory.start(QUESTION, "ask"))
    for call, reply in result.exchanges:
        print(call.name, call.arguments, reply.message)
    print(result.answer)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
