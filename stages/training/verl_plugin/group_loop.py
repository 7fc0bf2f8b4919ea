"""The agent loop that verl calls for each rollout. A question's rollouts share one group."""

import asyncio
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

from verl.experimental.agent_loop import AgentLoopOutput

from smartsearch.errors import SmartSearchError
from smartsearch.llm.sampler import Sample, SamplingRequest
from smartsearch.records.repair import Group
from smartsearch.runs.record_file import RecordFile
from stages.training import jobs
from stages.wiring.models import Model
from stages.wiring.parts import Parts


class VerlSampler:
    """Samples from the policy's current weights, on vLLM or on our CPU backend."""

    def __init__(self, client: Any) -> None:
        self._client = client

    async def sample(self, request: SamplingRequest) -> Sample:
        parameters = {
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "top_k": -1,
            "repetition_penalty": 1.0,
            "stop": list(request.stop),
            "seed": request.seed,
            "logprobs": True,
        }
        reply = await self._client.generate(
            uuid4().hex, prompt_ids=list(request.prompt), sampling_params=parameters
        )
        return Sample(tuple(reply.token_ids), tuple(reply.log_probs))


class _Groups:
    """One for the process, so the retriever and the judge are loaded once."""

    def __init__(self, folder: Path, client: Any) -> None:
        job = jobs.RlJob.read(folder)
        self._config = job.config
        self._model = Model(job.model, job.config)
        self._parts = Parts(job.config_beside_the_policy())
        self._builder = self._parts.group_builder(self._model, VerlSampler(client))
        self._records = RecordFile(folder / jobs.GROUPS, Group)
        self._building: dict[str, asyncio.Task[Group]] = {}

    async def get(self, uid: str, question_id: str, step: int) -> Group:
        """verl starts a prompt's rollouts together, so all find the task before it can end."""
        if uid not in self._building:
            self._building[uid] = asyncio.create_task(self._build(question_id, step))
            self._building[uid].add_done_callback(lambda _: self._building.pop(uid))
        return await self._building[uid]

    async def _build(self, question_id: str, step: int) -> Group:
        group = await self._builder.build(self._parts.data.splits.train_by_id[question_id], step)
        self._records.append(f"{step:06}/{question_id}", group)
        return group

    def output(self, group: Group, member: int) -> Any:
        trajectory, reward = group.members[member].trajectory, group.rewards[member]
        protocol, config = self._model.protocol, self._config
        (sequence,) = protocol.training_sequences(trajectory, config.rl.train_rewrites)
        start = sequence.prompt_length
        response = slice(start, start + config.agent.response_tokens)
        # No log-probs are handed over: a rewritten query has none, so verl computes them all.
        return AgentLoopOutput(
            prompt_ids=sequence.ids[:start],
            response_ids=sequence.ids[response],
            response_mask=sequence.mask[response],
            reward_score=reward.total,
            num_turns=len(trajectory.turns),
            metrics={},
            extra_fields={
                "reward_extra_info": {},
                "min_global_steps": group.step - 1,
                "max_global_steps": group.step - 1,
            },
        )


_groups_of = cache(_Groups)


class GroupLoop:
    def __init__(self, server_manager: Any, **_: object) -> None:
        self._client = server_manager

    async def run(
        self,
        _sampling_params: object,
        *,
        uid: str,
        session_id: int,
        global_steps: int,
        extra_info: Mapping[str, Any],
        **_: object,
    ) -> Any:
        folder = Path(os.environ[jobs.FOLDER_VARIABLE])
        try:
            groups = _groups_of(folder, self._client)
            group = await groups.get(uid, extra_info["question_id"], int(global_steps))
            return groups.output(group, session_id)
        except Exception as error:
            # verl would pad over the missing group and train on.
            jobs.report_failure(
                folder, str(error) if isinstance(error, SmartSearchError) else repr(error)
            )
            raise
