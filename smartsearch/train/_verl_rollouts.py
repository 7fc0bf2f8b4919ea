"""Stands in for verl's agent loop manager: builds each question's group, and hands it to verl."""

import dataclasses
import itertools
import math
import os
import pickle
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
import transfer_queue
from anyio.from_thread import BlockingPortal
from msgspec.structs import replace
from tensordict import TensorDict
from verl.experimental.agent_loop import AgentLoopOutput
from verl.utils.tensordict_utils import get, list_of_dict_to_tensordict

from smartsearch.agent import Renderer, TokenSequence
from smartsearch.base import SmartSearchError, derive_seed
from smartsearch.evaluation._outcomes import search_outcome
from smartsearch.evaluation._summary import Scores, summarise
from smartsearch.records import Group, Question
from smartsearch.records._verdict import EvaluationResult
from smartsearch.runs._record_file import RecordFile
from smartsearch.train import _jobs as jobs
from smartsearch.train._checkpoints import Checkpoints, group_key
from smartsearch.train._curriculum import draw
from smartsearch.train._grpo import Rollouts
from smartsearch.train._verl_sampler import SESSION, VerlSampler

_NOT_SAMPLED = 1.0  # No log-prob is positive.
Result = TypeVar("Result")


@dataclass(frozen=True)
class _Flight:
    uid: str
    versions: set[int]
    group: Future[Group]


class RolloutManager:
    """It runs in the driver, so there is one judge, and a group that fails stops the training.

    Groups are built on the `portal`'s thread, so that unfinished ones live on through an update.
    """

    def __init__(self, job: jobs.RlJob, folder: Path, portal: BlockingPortal) -> None:
        paths, code = pickle.loads(Path(os.environ[jobs.ROLLOUTS_VARIABLE]).read_bytes())
        sys.path += paths
        model, recipe = pickle.loads(code)
        self.sampler = VerlSampler(model.tokenizer, job.settings.partial_rollouts)
        policy = dataclasses.replace(model.policy(job.limits, job.seed), sampler=self.sampler)
        self.rollouts: Rollouts = recipe(policy)
        if self.rollouts.load:  # Before verl's vLLM sizes its cache from the free memory.
            portal.call(self.rollouts.load)
        self._job = job
        self._portal = portal
        self._renderer: Renderer = model.renderer
        self._records = RecordFile(folder / jobs.GROUPS, Group)
        self._flights: list[_Flight] = []
        self._repeats = defaultdict[str, Iterator[int]](itertools.count)
        self._advantages: dict[str, torch.Tensor] = {}
        self._weights: Sequence[float] | None = None
        trained = Checkpoints(folder).kept.last
        if curriculum := self.rollouts.curriculum:
            for group in (group for group in self._records if group.step <= trained):
                curriculum.add(group)

    def generate_sequences(self, prompts: Any) -> None:
        step = int(get(prompts, "global_steps"))
        places = [info["index"] for info in get(prompts, "extra_info")]
        if curriculum := self.rollouts.curriculum:
            self._weights = curriculum.weights(self._job.questions, step)
            places = draw(self._weights, len(places), derive_seed(self._job.seed, step, places))
        for uid, place in zip(get(prompts, "uid"), places, strict=True):
            question, versions = self._job.questions[place], set[int]()
            session = group_key(step, question.id)
            build = partial(self._build, question, step, next(self._repeats[session]))
            self._flights.append(_Flight(uid, versions, self._start(session, versions, build)))

    async def _build(self, question: Question, step: int, repeat: int) -> Group:
        """A group with no signal gives its place to another question's, `refills` times at most."""
        questions, passed_over = self._job.questions, list[int]()
        while True:
            group = await self._credited(await self.rollouts.group(question, step, repeat))
            if self.rollouts.curriculum:
                self.rollouts.curriculum.add(group)
            if group.has_signal or len(passed_over) == self._job.settings.refills:
                return replace(group, passed_over=tuple(passed_over))
            passed_over.append(group.sampled_tokens)
            seed = derive_seed(self._job.seed, step, question.id, repeat)
            place = draw(self._weights, 1, seed)[0] if self._weights else seed % len(questions)
            question = questions[place]
            repeat = next(self._repeats[group_key(step, question.id)])

    def _start(
        self, session: str, versions: set[int], work: Callable[[], Awaitable[Result]]
    ) -> Future[Result]:
        async def in_session() -> Result:
            SESSION.set((session, versions))
            return await work()

        return self._portal.start_task_soon(in_session)

    def hand_over(self, count: int, step: int) -> list[Group]:
        """Waits for that many groups, and queues them for this step. The oldest go first."""
        unfinished = {flight.group for flight in self._flights}
        while len(self._flights) - len(unfinished) < count:
            ended, unfinished = wait(unfinished, return_when=FIRST_COMPLETED)
            for future in ended:
                future.result()  # Raises what stopped it.
        due = [flight for flight in self._flights if flight.group not in unfinished][:count]
        self._flights = [flight for flight in self._flights if flight not in due]
        groups = [replace(flight.group.result(), step=step) for flight in due]
        for group in groups:
            self._records.append(group_key(step, group.members[0].trajectory.id), group)

        rows = (row for pair in zip(due, groups, strict=True) for row in self._rows(*pair))
        keys, fields, tags = zip(*rows, strict=True)
        tensors, uids = list_of_dict_to_tensordict(list(fields)), [flight.uid for flight in due]
        transfer_queue.kv_batch_put(list(keys), "train", fields=tensors, tags=list(tags))
        transfer_queue.kv_batch_put(uids, "train", tags=[{"status": "finished"} for _ in uids])
        return groups

    def abandon_the_rest(self) -> None:
        for flight in self._flights:
            flight.group.cancel()

    def validate(self) -> Scores | None:
        if not (self._job.valid and (answer := self.rollouts.validate)):
            return None
        running = [(q, self._start(q.id, set(), partial(answer, q))) for q in self._job.valid]
        graded = ((question, future.result()) for question, future in running)
        return summarise(
            [
                search_outcome(q, EvaluationResult(g.trajectory, g.correct, g.verdicts))
                for q, g in graded
            ]
        )

    def write_advantages(self, batch: Any) -> None:
        """In place of verl's own. The rows that it pads a batch with get none."""
        if self.rollouts.advantage:
            blanks = (torch.zeros(tag["response_len"]) for tag in batch.tags)
            rows = list(map(self._advantages.pop, batch.keys, blanks))
            nested = torch.nested.as_nested_tensor(rows, layout=torch.jagged)
            fields = TensorDict({"advantages": nested}, batch_size=len(rows))
            transfer_queue.kv_batch_put(batch.keys, batch.partition_id, fields=fields)

    async def _credited(self, group: Group) -> Group:
        if len(group.members) != (size := self._job.settings.group_size):
            raise SmartSearchError(
                f"A group has {len(group.members)} members, and group_size={size}."
            )
        if self.rollouts.advantage is None:
            return group
        made = self.rollouts.advantage(group)
        rows = await made if isinstance(made, Awaitable) else made
        given = tuple(tuple(a if a is None else float(a) for a in turns) for turns in rows)
        wanted = [len(member.trajectory.turns) for member in group.members]
        total = sum(a or 0 for turns in given for a in turns)
        if list(map(len, given)) != wanted or not math.isfinite(total):
            raise SmartSearchError(
                f"An advantage must give a finite number for each turn. The members have {wanted} "
                f"turns, and it gave {given!s:.300}."
            )
        return replace(group, advantages=given)

    def _rows(
        self, flight: _Flight, group: Group
    ) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
        """Each context's key, fields and tags, as verl's own agent loop worker writes them."""
        settings, began = self._job.settings, flight.group.result().step
        for number, (member, reward) in enumerate(zip(group.members, group.rewards, strict=True)):
            credit = group.advantages_by_step(number)
            untrained = [step for step, value in credit.items() if value is None]
            contexts = self._renderer.training_sequences(
                member.trajectory, settings.train_rewrites, untrained
            )
            for place, sequence in enumerate([c for c in contexts if 1 in c.mask] or contexts[:1]):
                key, start = f"{flight.uid}_{number}_{place}", sequence.prompt_length
                end = min(len(sequence.ids), start + self._job.limits.response_tokens)
                if group.advantages:
                    by_token = torch.zeros(len(sequence.ids))
                    for step, span in sequence.turns.items():
                        by_token[span.start : span.stop] = credit[step] or 0
                    self._advantages[key] = (by_token * torch.tensor(sequence.mask))[start:end]
                tags = {
                    "status": "success",
                    "prompt_len": start,
                    "response_len": end - start,
                    "seq_len": end,
                    "global_steps": began,
                    "min_global_steps": min(flight.versions, default=began - 1),
                    "max_global_steps": max(flight.versions, default=began - 1),
                }
                fields = self._fields(sequence, end, reward.total, len(member.trajectory.turns))
                yield key, fields | {"uid": flight.uid}, tags

    def _fields(
        self, sequence: TokenSequence, end: int, reward: float, turns: int
    ) -> dict[str, Any]:
        start, ids = sequence.prompt_length, sequence.ids[:end]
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


def weigh_rewrites_as_one(batch: Any) -> None:
    """A token that no policy sampled takes its old log-prob, so its importance weight is 1."""
    where = {"keys": batch.keys, "partition_id": batch.partition_id}
    data = transfer_queue.kv_batch_get(
        **where, select_fields=["rollout_log_probs", "old_log_probs"]
    )
    pairs = zip(data["rollout_log_probs"].unbind(), data["old_log_probs"].unbind(), strict=True)
    filled = [torch.where(sampled == _NOT_SAMPLED, old, sampled) for sampled, old in pairs]
    data["rollout_log_probs"] = torch.nested.as_nested_tensor(filled, layout=torch.jagged)
    transfer_queue.kv_batch_put(**where, fields=data.select("rollout_log_probs"))
