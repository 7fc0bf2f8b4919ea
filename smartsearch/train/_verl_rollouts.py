"""Stands in for verl's agent loop manager: hands our finished groups to verl, as its rows."""

import dataclasses
import os
import pickle
import sys
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import torch
import transfer_queue
from anyio.from_thread import BlockingPortal
from msgspec.structs import replace
from tensordict import TensorDict
from verl.experimental.agent_loop import AgentLoopOutput
from verl.utils.tensordict_utils import get, list_of_dict_to_tensordict

from smartsearch.agent import Renderer, TokenSequence
from smartsearch.records import Group
from smartsearch.runs._record_file import RecordFile
from smartsearch.train import _jobs as jobs
from smartsearch.train._checkpoints import Checkpoints, group_key
from smartsearch.train._rl_metrics import describe_validation
from smartsearch.train._rollouts import GroupSource, Rollouts
from smartsearch.train._verl_sampler import SESSION, VerlSampler

_NOT_SAMPLED = 1.0  # Marks a token that no policy sampled. No real log-prob is positive.
Result = TypeVar("Result")
_Row = tuple[str, dict[str, Any], dict[str, Any]]  # A key in verl's queue, its fields and its tags.


@dataclass(frozen=True)
class _PendingGroup:
    """A group that verl has asked for. `versions` are the steps of the weights that sampled it."""

    uid: str
    versions: set[int]
    group: Future[Group]


class RolloutManager:
    """Starts a group for each of verl's prompts, and writes the finished ones to verl's queue.

    It runs in the driver, so there is one judge, and a group that fails stops the training.
    Groups are built on the `portal`'s thread, so that unfinished ones live on through an update.
    """

    def __init__(self, job: jobs.RlJob, folder: Path, portal: BlockingPortal) -> None:
        paths, code = pickle.loads(Path(os.environ[jobs.ROLLOUTS_VARIABLE]).read_bytes())
        sys.path += paths
        model, recipe = pickle.loads(code)
        self.sampler = VerlSampler(model.tokenizer, job.settings.partial_rollouts, job.window)
        policy = dataclasses.replace(model.policy(job.limits, job.seed), sampler=self.sampler)
        self.rollouts: Rollouts = recipe(policy)
        if self.rollouts.load:  # Before verl's vLLM sizes its cache from the free memory.
            portal.call(self.rollouts.load)
        self._job = job
        self._portal = portal
        self._renderer: Renderer = model.renderer
        self._records = RecordFile(folder / jobs.GROUPS, Group)
        self._pending: list[_PendingGroup] = []
        self._advantages: dict[str, torch.Tensor] = {}
        # For each row that the newest weights sampled, the log-probs by place in its response.
        self._sampled: dict[str, dict[int, float]] = {}
        self._source = GroupSource(self.rollouts, job.questions, job.settings, job.seed)
        last_step = Checkpoints(folder).kept.last
        self._source.inform_curriculum(group for group in self._records if group.step <= last_step)

    def generate_sequences(self, prompts: Any) -> None:
        """Start a group for each prompt. verl calls this, and does not wait for the groups."""
        step = int(get(prompts, "global_steps"))
        batch = [info["index"] for info in get(prompts, "extra_info")]
        questions = self._source.draw_questions(step, batch)
        for uid, question in zip(get(prompts, "uid"), questions, strict=True):
            repeat = self._source.next_repeat(question, step)
            build = partial(self._source.build, question, step, repeat)
            versions: set[int] = set()
            group = self._start(group_key(step, question.id), versions, build)
            self._pending.append(_PendingGroup(uid, versions, group))

    def _start(
        self, session: str, versions: set[int], work: Callable[[], Awaitable[Result]]
    ) -> Future[Result]:
        """Start `work` on the portal's thread, with all its sampling in one session."""

        async def in_session() -> Result:
            SESSION.set((session, versions))
            return await work()

        return self._portal.start_task_soon(in_session)

    def hand_over(self, count: int, step: int) -> list[Group]:
        """Wait for `count` groups, store them, and queue them for this step."""
        finished = self._take_finished(count)
        groups = [replace(pending.group.result(), step=step) for pending in finished]
        rows: list[_Row] = []
        for pending, group in zip(finished, groups, strict=True):
            self._records.append(group_key(step, group.members[0].trajectory.id), group)
            rows += self._rows(pending, group)

        keys, fields, tags = zip(*rows, strict=True)
        tensors = list_of_dict_to_tensordict(list(fields))
        transfer_queue.kv_batch_put(list(keys), "train", fields=tensors, tags=list(tags))
        uids = [pending.uid for pending in finished]
        transfer_queue.kv_batch_put(uids, "train", tags=[{"status": "finished"} for _ in uids])
        return groups

    def _take_finished(self, count: int) -> list[_PendingGroup]:
        """Wait until `count` groups have finished, and take the oldest that have."""
        unfinished = {pending.group for pending in self._pending}
        while len(self._pending) - len(unfinished) < count:
            ended, unfinished = wait(unfinished, return_when=FIRST_COMPLETED)
            for future in ended:
                future.result()  # Raises the error of a group that failed.
        taken = [pending for pending in self._pending if pending.group not in unfinished][:count]
        self._pending = [pending for pending in self._pending if pending not in taken]
        return taken

    def cancel_pending(self) -> None:
        for pending in self._pending:
            pending.group.cancel()

    def validate(self) -> dict[str, float]:
        """Answer the validation questions, if there are any, and return their metrics."""
        questions = self._job.valid
        answer = self.rollouts.validate
        if not questions or answer is None:
            return {}
        running = [self._start(q.id, set(), partial(answer, q)) for q in questions]
        return describe_validation(questions, [future.result() for future in running])

    def write_advantages(self, batch: Any) -> None:
        """Overwrite verl's advantages with ours, if we have any. Its padding rows get zeros."""
        if self.rollouts.advantage:
            rows = [
                self._advantages.pop(key, torch.zeros(tag["response_len"]))
                for key, tag in zip(batch.keys, batch.tags, strict=True)
            ]
            nested = torch.nested.as_nested_tensor(rows, layout=torch.jagged)
            fields = TensorDict({"advantages": nested}, batch_size=len(rows))
            transfer_queue.kv_batch_put(batch.keys, batch.partition_id, fields=fields)

    def logprob_gap(self, batch: Any) -> float | None:
        """Return the mean distance between the sampler's log-probs and the trainer's, in nats.

        Return None if older weights had a part in every group, as they may in partial rollouts.
        """
        data = transfer_queue.kv_batch_get(
            keys=batch.keys, partition_id=batch.partition_id, select_fields=["old_log_probs"]
        )
        gaps = []
        for key, row in zip(batch.keys, data["old_log_probs"].unbind(), strict=True):
            trainers = row.tolist()
            samplers = self._sampled.pop(key, {})
            gaps += [abs(logprob - trainers[place]) for place, logprob in samplers.items()]
        return fmean(gaps) if gaps else None

    def _rows(self, pending: _PendingGroup, group: Group) -> Iterator[_Row]:
        """Yield a row for each context of each member, as verl's own agent loop worker would."""
        first_step = pending.group.result().step
        is_current = pending.versions <= {group.step - 1}
        for number, (member, reward) in enumerate(zip(group.members, group.rewards, strict=True)):
            advantages = group.advantages_by_step(number)
            untrained = [position for position, value in advantages.items() if value is None]
            contexts = self._renderer.training_sequences(
                member.trajectory, self._job.settings.train_rewrites, untrained
            )
            # verl expects every member, so one with nothing to train on still gets a row.
            trained = [context for context in contexts if 1 in context.mask] or contexts[:1]
            for context_number, sequence in enumerate(trained):
                key = f"{pending.uid}_{number}_{context_number}"
                start = sequence.prompt_length
                end = min(len(sequence.ids), start + self._job.limits.response_tokens)
                if group.advantages:
                    self._advantages[key] = _advantages_by_token(sequence, advantages)[start:end]
                if is_current:
                    self._sampled[key] = _trained_logprobs(sequence, start, end)
                tags = {
                    "status": "success",
                    "prompt_len": start,
                    "response_len": end - start,
                    "seq_len": end,
                    "global_steps": first_step,
                    "min_global_steps": min(pending.versions, default=first_step - 1),
                    "max_global_steps": max(pending.versions, default=first_step - 1),
                }
                fields = self._fields(sequence, end, reward.total, len(member.trajectory.turns))
                yield key, fields | {"uid": pending.uid}, tags

    def _fields(
        self, sequence: TokenSequence, end: int, reward: float, turns: int
    ) -> dict[str, Any]:
        start = sequence.prompt_length
        ids = sequence.ids[:end]
        sampled = [sequence.logprobs.get(n, _NOT_SAMPLED) for n in range(start, end)]
        fields = AgentLoopOutput(
            prompt_ids=ids[:start],
            response_ids=ids[start:],
            response_mask=sequence.mask[start:end],
            response_logprobs=sampled if self._job.settings.partial_rollouts else None,
            reward_score=reward,
            num_turns=turns,
            metrics={},
        ).as_dict()
        return {
            **fields,
            "loss_mask": fields["response_mask"],
            "input_ids": torch.tensor(ids),
            "position_ids": torch.arange(end),
            "multi_modal_inputs": {},
        }


def _trained_logprobs(sequence: TokenSequence, start: int, end: int) -> dict[int, float]:
    """Return the sampler's log-prob of each trained token, by its place after `start`."""
    trained = [n for n in sequence.logprobs if n < end and sequence.mask[n]]
    return {n - start: sequence.logprobs[n] for n in trained}


def _advantages_by_token(sequence: TokenSequence, by_step: dict[int, float | None]) -> torch.Tensor:
    """Give each trained token the advantage of its turn, and every other token 0."""
    by_token = torch.zeros(len(sequence.ids))
    for position, span in sequence.turns.items():
        by_token[span.start : span.stop] = by_step[position] or 0
    return by_token * torch.tensor(sequence.mask)


def weigh_rewrites_as_one(batch: Any) -> None:
    """Give each token that no policy sampled its old log-prob, so its importance weight is 1."""
    where = {"keys": batch.keys, "partition_id": batch.partition_id}
    data = transfer_queue.kv_batch_get(
        **where, select_fields=["rollout_log_probs", "old_log_probs"]
    )
    pairs = zip(data["rollout_log_probs"].unbind(), data["old_log_probs"].unbind(), strict=True)
    filled = [torch.where(sampled == _NOT_SAMPLED, old, sampled) for sampled, old in pairs]
    data["rollout_log_probs"] = torch.nested.as_nested_tensor(filled, layout=torch.jagged)
    transfer_queue.kv_batch_put(**where, fields=data.select("rollout_log_probs"))
