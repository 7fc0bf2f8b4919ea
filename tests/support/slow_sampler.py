"""A plugin for verl. Its sampler is seeded, and so slow on two riddles that the first update
always catches them halfway through a query. It records which weights sampled each token."""

import asyncio
import json
import os
from collections import Counter
from pathlib import Path

from smartsearch.base import derive_seed, digest
from smartsearch.llm import Tokenizer
from smartsearch.train import _jobs as jobs
from smartsearch.train._verl_plugin import cpu_backend

from support.riddles import QUESTIONS

SLOW = [question.text for question in QUESTIONS[:2]]
QUERY_CHOSEN = ["<search>t", "<search>g"]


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

    async def generate(self, prompt_ids, sampling_params, **_):
        await self._generating.wait()
        prompt = tuple(prompt_ids)
        self._asked[prompt] += 1
        settings = {**sampling_params, "seed": derive_seed(prompt, self._asked[prompt])}
        text = self._tokenizer.decode(prompt)
        if not self._aborted.is_set() and any(riddle in text for riddle in SLOW):
            reply = await super().generate(prompt, {**settings, "stop": QUERY_CHOSEN})
            await self._aborted.wait()
            reply.stop_reason = "aborted"
        else:
            reply = await super().generate(prompt, settings)
        record(prompt, reply)
        return reply

    async def abort_all_requests(self, **options):
        await super().abort_all_requests(**options)
        self._aborted.set()


cpu_backend.SamplerServer = SlowServer
