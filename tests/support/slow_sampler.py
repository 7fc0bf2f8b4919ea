"""A plugin for verl. Its sampler is seeded, and so slow on two riddles that the first update
always catches them halfway through a query. After that they go first, or newer groups could outrun
them in every step. It records which weights sampled each token."""

import asyncio
import json
import os
import time
from collections import Counter
from pathlib import Path

from smartsearch.base import derive_seed, digest
from smartsearch.llm import Tokenizer
from smartsearch.train import _jobs as jobs
from smartsearch.train._verl_plugin import cpu_backend

from support.riddles import QUESTIONS

SLOW = [question.text for question in QUESTIONS[:2]]
QUERY_CHOSEN = ["<search>t", "<search>g"]
QUIET_SECONDS = 1  # Longer than a rollout pauses between two requests.


def record(prompt, reply):
    ids, step = [*prompt, *reply.token_ids], reply.extra_fields["global_steps"]
    with Path(os.environ["SAMPLER_PROBE"]).open("a") as file:
        for end, logprob in enumerate(reply.log_probs, len(prompt) + 1):
            print(json.dumps([digest(ids[:end]), logprob, step]), file=file)


class SlowServer(cpu_backend.SamplerServer):
    def __init__(self):
        super().__init__()
        job = jobs.RlJob.read(Path(os.environ[jobs.FOLDER_VARIABLE]))
        self._tokenizer = Tokenizer(job.model)
        self._asked = Counter()
        self._aborted = asyncio.Event()
        self._slow_running = 0
        self._slow_ended = 0.0

    async def generate(self, prompt_ids, sampling_params, **_):
        await self._generating.wait()
        prompt = tuple(prompt_ids)
        self._asked[prompt] += 1
        settings = {**sampling_params, "seed": derive_seed(prompt, self._asked[prompt])}
        text = self._tokenizer.decode(prompt)
        is_slow = any(riddle in text for riddle in SLOW)
        if not is_slow:
            await self._give_way()
            reply = await super().generate(prompt, settings)
        elif self._aborted.is_set():
            self._slow_running += 1
            reply = await super().generate(prompt, settings)
            self._slow_running -= 1
            self._slow_ended = time.monotonic()
        else:
            reply = await super().generate(prompt, {**settings, "stop": QUERY_CHOSEN})
            await self._aborted.wait()
            reply.stop_reason = "aborted"
        record(prompt, reply)
        return reply

    async def _give_way(self):
        while True:
            is_quiet = time.monotonic() > self._slow_ended + QUIET_SECONDS
            if is_quiet and not self._slow_running:
                return
            await asyncio.sleep(0.05)

    async def abort_all_requests(self, **options):
        await super().abort_all_requests(**options)
        self._aborted.set()


cpu_backend.SamplerServer = SlowServer
