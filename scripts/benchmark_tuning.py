"""Times a local model with and without the tuning that our own processes get.

Run it once as it is, and once with the argument `tuned`.
"""

import asyncio
import sys
import time
from collections.abc import Callable

from smartsearch.agent import Model
from smartsearch.base import show_table
from smartsearch.base._console import use_terminal
from smartsearch.llm import Hardware, SamplingRequest
from smartsearch.llm._checkpoints import load_pretrained
from smartsearch.llm._tuning import allow_process_tuning

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main() -> None:
    model = Model(_MODEL, Hardware(precision="fp32"))
    starting = seconds(lambda: model.tokenizer)
    import torch

    network = load_pretrained("AutoModelForCausalLM", _MODEL, dtype=torch.float32)
    ids = torch.arange(512).view(2, 256)
    steps = [seconds(lambda: network(ids, labels=ids).loss.backward()) for _ in range(4)]

    async def sample() -> float:
        await model.load()
        began = time.perf_counter()
        requests = (SamplingRequest(tuple(range(n, n + 100)), 32, 1.0) for n in range(100, 116))
        samples = await asyncio.gather(*map(model.sample, requests))
        return sum(len(each.ids) for each in samples) / (time.perf_counter() - began)

    columns = ["seconds to start", "seconds a training pass", "sampled tokens a second"]
    show_table(columns, [(starting, min(steps), asyncio.run(sample()))])


if __name__ == "__main__":
    use_terminal()
    if "tuned" in sys.argv:
        allow_process_tuning()
    main()
