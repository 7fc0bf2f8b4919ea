"""Times groups of multi-turn rollouts, against a loop like Search-R1's and against llama.cpp.

    python scripts/benchmark_rollouts.py +exp=2wiki model.path=<a trained model> data.limit=4 \\
        --llama-cpp http://127.0.0.1:8080

The lock-step loop makes each turn one batched `generate` over the whole contexts. `--llama-cpp`,
which may be repeated, names a running `llama-server` that has the same model and a slot for each
trajectory. All sides have the same limits, stop string and retriever.
"""

import argparse
import asyncio
import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import httpx
import torch

from smartsearch.agent import Agent
from smartsearch.base import show_table
from smartsearch.base._console import use_terminal
from smartsearch.llm import Sample, SamplingRequest, Tokenizer
from smartsearch.llm._checkpoints import load_pretrained
from smartsearch.llm._local.sampler import LocalSampler
from smartsearch.llm._tuning import allow_process_tuning
from smartsearch.records import Trajectory
from stages import _build as build
from stages._cli.loading import load_config
from stages._loaded import Loaded

_GROUP_SIZE = 8


class LockStep:
    """A sampler that waits until every unfinished trajectory has asked for its next turn."""

    def __init__(self, network: Any, tokenizer: Tokenizer) -> None:
        self.prefilled_tokens = 0
        self._network = network
        self._tokenizer = tokenizer
        self._waiting: list[tuple[SamplingRequest, asyncio.Future[Sample]]] = []
        self._unfinished = 0

    async def run_all(self, agent: Agent, starts: Sequence[Trajectory]) -> list[Trajectory]:
        async def run(start: Trajectory) -> Trajectory:
            trajectory = await agent.run(start)
            self._unfinished -= 1
            self._step_if_all_wait()
            return trajectory

        self._unfinished = len(starts)
        return await asyncio.gather(*map(run, starts))

    async def sample(self, request: SamplingRequest) -> Sample:
        reply: asyncio.Future[Sample] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, reply))
        self._step_if_all_wait()
        return await reply

    def _step_if_all_wait(self) -> None:
        if self._waiting and len(self._waiting) == self._unfinished:
            batch, self._waiting = self._waiting, []
            rows = self._generate([request for request, _ in batch])
            for (request, reply), ids in zip(batch, rows, strict=True):
                ids = self._up_to_its_end(ids[: request.max_tokens], request.stop)
                reply.set_result(Sample(tuple(ids), (0.0,) * len(ids)))

    def _generate(self, requests: Sequence[SamplingRequest]) -> list[list[int]]:
        tokenizer = self._tokenizer.pretrained
        temperature = requests[0].temperature
        prompts = {"input_ids": [list(request.prompt) for request in requests]}
        inputs = tokenizer.pad(prompts, padding_side="left", return_tensors="pt")
        self.prefilled_tokens += sum(len(request.prompt) for request in requests)
        sampling = {"temperature": temperature, "top_k": 0, "top_p": 1.0} if temperature else {}
        output = self._network.generate(
            **inputs.to(self._network.device),
            max_new_tokens=max(request.max_tokens for request in requests),
            stop_strings=list(requests[0].stop),
            tokenizer=tokenizer,
            do_sample=bool(temperature),
            **sampling,
        )
        return list(output[:, inputs["input_ids"].shape[1] :].tolist())

    def _up_to_its_end(self, ids: list[int], stop: Sequence[str]) -> list[int]:
        for end in range(1, len(ids)):
            text = self._tokenizer.decode(ids[:end])
            if ids[end - 1] in self._tokenizer.turn_ends or any(s in text for s in stop):
                return ids[:end]
        return ids


class LlamaCpp:
    """A sampler on llama.cpp's server. It asks for no log-probs, which would slow that server."""

    def __init__(self, url: str) -> None:
        self.prefilled_tokens = 0
        self.name = "llama.cpp, " + Path(httpx.get(f"{url}/props").json()["model_path"]).stem
        self._client = httpx.AsyncClient(base_url=url, timeout=None)

    async def sample(self, request: SamplingRequest) -> Sample:
        body = {
            "prompt": request.prompt,
            "n_predict": request.max_tokens,
            "temperature": request.temperature,
            "samplers": ["temperature"],
            "seed": request.seed % 2**31,
            "stop": request.stop,
            "return_tokens": True,
        }
        reply = (await self._client.post("/completion", json=body)).raise_for_status().json()
        self.prefilled_tokens += reply["timings"]["prompt_n"]
        return Sample(tuple(reply["tokens"]), (0.0,) * len(reply["tokens"]))


async def measure(overrides: list[str], servers: list[str]) -> list[tuple[object, ...]]:
    config = load_config("evaluate", overrides)
    loaded = Loaded()
    model = build.model(config, loaded, config.model.path)
    questions = build.data(config, loaded).splits.require("train")
    starts = [Trajectory.start(q, "benchmark", n) for q in questions for n in range(_GROUP_SIZE)]
    await build.retriever(config, loaded).search("Loads the encoder", 1)
    ours = model.load_sampler()
    network = load_pretrained("AutoModelForCausalLM", model.path, dtype=ours.dtype)
    lock_step = LockStep(network.to(config.hardware.device), model.tokenizer)
    torch.manual_seed(config.seed)
    peers = {peer.name: peer for peer in map(LlamaCpp, servers)}
    # Ours goes first, so that any search that the retriever has cached helps the others.
    samplers: dict[str, LocalSampler | LockStep | LlamaCpp]
    samplers = {"ours": ours, "lock step": lock_step, **peers}

    rows: list[tuple[object, ...]] = []
    for name, sampler in samplers.items():
        policy = dataclasses.replace(model.policy(config.agent, config.seed), sampler=sampler)
        agent = build.method(config, loaded).agent(policy)
        began = time.perf_counter()
        if sampler is lock_step:
            done = await lock_step.run_all(agent, starts)
        else:
            done = await asyncio.gather(*map(agent.run, starts))
        rate = len(done) / (time.perf_counter() - began)
        turns = [turn for trajectory in done for turn in trajectory.turns]
        decoded = sum(len(turn.tokens.ids) for turn in turns if turn.tokens)
        rows.append((name, len(done), len(turns), sampler.prefilled_tokens, decoded, rate))
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--llama-cpp", action="append", default=[], metavar="URL")
    arguments = parser.parse_args()
    use_terminal()
    allow_process_tuning()
    columns = ["", "trajectories", "turns", "prefilled", "decoded", "trajectories a second"]
    show_table(columns, asyncio.run(measure(arguments.overrides, arguments.llama_cpp)))
