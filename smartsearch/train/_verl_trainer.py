"""RL's driver: one of verl's trainers, with our groups, advantages, metrics and checkpoints."""

import math
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import hydra
import ray
import transfer_queue
import verl
from anyio.from_thread import BlockingPortal, start_blocking_portal
from hydra.errors import HydraException
from omegaconf import OmegaConf
from verl.trainer.constants_ppo import get_ppo_ray_runtime_env
from verl.trainer.ppo.utils import need_critic, need_reference_policy
from verl.trainer.ppo.v1.trainer_base import PPOTrainer
from verl.trainer.ppo.v1.trainer_colocate_async import PPOTrainerColocateAsync
from verl.trainer.ppo.v1.trainer_sync import PPOTrainerSync
from verl.utils.config import validate_config
from verl.utils.debug import marked_timer

from smartsearch.base import SmartSearchError
from smartsearch.llm._checkpoints import copy_processor, trained_class
from smartsearch.train import _jobs as jobs
from smartsearch.train import _verl_settings as verl_settings
from smartsearch.train._adapters import keep_adapter_alone, merge
from smartsearch.train._checkpoints import Checkpoints, check_export
from smartsearch.train._rl_metrics import LOGPROB_GAP, describe_groups, find_collapse
from smartsearch.train._verl_rollouts import RolloutManager, weigh_rewrites_as_one


class _Trainer(PPOTrainer):
    """What we change in both of verl's trainers. All methods but `_stop` override theirs."""

    def __init__(
        self, settings: Any, job: jobs.RlJob, folder: Path, manager: RolloutManager
    ) -> None:
        super().__init__(settings)
        self._job = job
        self._folder = folder
        self._manager = manager
        self._checkpoints = Checkpoints(folder)
        self._history = [row["data"] for row in jobs.read_history(folder)]
        self._saved_step = 0

    def prepare_step(self) -> dict[str, float]:
        with marked_timer("rollouts", self.timing_raw):
            super().prepare_step()
            # This waits for the step's groups, and puts them in verl's queue.
            groups = self._manager.hand_over(self.config.data.train_batch_size, self.global_steps)
        self._history.append(describe_groups(groups))
        ratio = self._job.watch.collapse_ratio
        is_healthy = not find_collapse(self._history, steps=1, ratio=ratio)
        if is_healthy:
            self._checkpoints.trust_last()  # `_stop` falls back to the last trusted checkpoint.
        steps = self._job.watch.collapse_steps
        collapse = find_collapse(self._history, steps, ratio) if steps else None
        if collapse:
            remedy = "Raise rl.kl or lower rl.learning_rate."
            self._stop(f"{collapse}, and watch.collapse_steps={steps}. {remedy}")
        return {}

    def step(self, metrics: dict[str, Any], timing_raw: dict[str, float]) -> Any:
        batch = super().step(metrics, timing_raw)
        if not math.isfinite(metrics["actor/loss"] + metrics["actor/grad_norm"]):
            self._stop(
                f"The loss of step {self.global_steps} is not finite. Lower rl.learning_rate."
            )
        metrics.update(self._history[-1])
        return batch

    def _compute_old_log_prob(self, batch: Any, metrics: dict[str, Any]) -> Any:
        """Also compare with the sampler, which goes on with old weights if new ones never came."""
        batch = super()._compute_old_log_prob(batch, metrics)
        gap = self._manager.logprob_gap(batch)
        if gap is None:
            return batch
        metrics[LOGPROB_GAP] = gap
        largest = self._job.watch.max_logprob_gap
        if largest and gap > largest:
            self._stop(
                f"In step {self.global_steps}, the sampler's log-probs differ from the trainer's "
                f"by {gap:.2f} a token, and watch.max_logprob_gap={largest}. The sampler may not "
                "have received the trained weights, or the two compute this model differently."
            )
        return batch

    def _compute_advantage(self, batch: Any, metrics: dict[str, Any]) -> Any:
        # verl's method runs even if we replace its advantages: it also sets importance weights.
        batch = super()._compute_advantage(batch, metrics)
        self._manager.write_advantages(batch)
        return batch

    def _get_required_batch_multiple(self, dp_size: int) -> int:
        """Return a number of rows that divides evenly among a step's updates and their passes."""
        actor = self.config.actor_rollout_ref.actor
        rows_per_pass = dp_size * (actor.ppo_micro_batch_size_per_gpu or 1)
        updates = max(1, int(self.config.data.train_batch_size // actor.ppo_mini_batch_size))
        # verl counts an update's size in groups, so its rows must make whole groups too.
        return updates * math.lcm(rows_per_pass, self._job.settings.group_size)

    def _balance_batch(self, batch: Any, *more: Any, **named: Any) -> Any:
        """Pad and order the rows. On a CPU, a pass gets whole groups if it has room for them."""
        batch = super()._balance_batch(batch, *more, **named)
        group_size = self._job.settings.group_size
        rows_per_pass = self.config.actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu or 1
        if self._job.hardware.device == "cpu" and rows_per_pass % group_size == 0:
            batch.reorder(order_by_group(batch.keys, group_size))
        return batch

    def _update_actor(self, batch: Any, metrics: dict[str, Any]) -> Any:
        """Keep a step's number of updates, by scaling their size with the batch's rows.

        Context resets split a rollout into several rows.
        verl would add updates for the extra rows, and the last would be mostly padding.
        """
        actor = self.config.actor_rollout_ref.actor
        configured = actor.ppo_mini_batch_size
        rollouts = self.config.data.train_batch_size * self._job.settings.group_size
        rows = len(batch.keys)
        actor.ppo_mini_batch_size = configured * rows // rollouts
        try:
            return super()._update_actor(batch, metrics)
        finally:
            actor.ppo_mini_batch_size = configured

    def _stop(self, message: str) -> None:
        self._checkpoints.fall_back()
        raise SmartSearchError(message)

    def _save_checkpoint(self) -> None:
        super()._save_checkpoint()
        rank = self._job.settings.lora_rank
        if rank:
            keep_adapter_alone(self._checkpoints.weights(self.global_steps), rank)
        self._saved_step = self.global_steps

    def _validate(self) -> dict[str, float]:
        """Validate only at a step that was saved, since no other can become the model."""
        return self._manager.validate() if self._saved_step == self.global_steps else {}

    def _compute_metrics(
        self, batch: Any, metrics: dict[str, Any], *more: Any, **named: Any
    ) -> None:
        """Log the step, and then record its checkpoint, so that no resumed run lacks metrics."""
        super()._compute_metrics(batch, metrics, *more, **named)
        plain = {name: float(value) for name, value in metrics.items()}
        jobs.add_to_history(self._folder, self.global_steps, plain)
        if self._saved_step == self.global_steps:
            score = plain.get(f"valid/{self._manager.rollouts.best_by}")
            self._checkpoints.add(self.global_steps, score)


class _OnPolicyTrainer(_Trainer, PPOTrainerSync):
    """Waits for all of a step's groups before each update."""


class _PartialRolloutTrainer(_Trainer, PPOTrainerColocateAsync):
    """Starts more groups than a step needs, and lets the unfinished ones go on after it."""

    def _compute_old_log_prob(self, batch: Any, metrics: dict[str, Any]) -> Any:
        batch = super()._compute_old_log_prob(batch, metrics)
        weigh_rewrites_as_one(batch)  # No policy sampled them, so their importance weight is 1.
        return batch


def order_by_group(keys: list[str], group_size: int) -> list[int]:
    """Return an order of verl's rows in which each group's rows are neighbours."""
    groups: dict[str, list[int]] = {}
    for row, key in enumerate(keys):
        uid, _member, _context = key.rsplit("_", 2)
        groups.setdefault(uid, []).append(row)
    # A group with extra rows goes last, or it would push the next ones across the end of a pass.
    ordered = sorted(groups.values(), key=lambda rows: len(rows) % group_size != 0)
    return [row for rows in ordered for row in rows]


def verl_config(overrides: list[str]) -> Any:
    """Return verl's config with these overrides, once verl's own checks have passed it."""
    folder = Path(verl.__file__).parent / "trainer/config"
    with hydra.initialize_config_dir(str(folder), version_base="1.3"):
        try:
            settings = hydra.compose("ppo_trainer", overrides)
        except HydraException as error:
            raise SmartSearchError(f"Bad override of ppo_trainer: {error}") from error
    OmegaConf.resolve(settings)
    validate_config(settings, need_reference_policy(settings), need_critic(settings))
    return settings


def _train(job: jobs.RlJob, folder: Path, portal: BlockingPortal) -> None:
    checkpoints = Checkpoints(folder)
    last = checkpoints.kept.last
    resume = checkpoints.folder(last) if last else None
    settings = verl_config(verl_settings.overrides(job, folder, resume))
    manager = RolloutManager(job, folder, portal)
    runtime = get_ppo_ray_runtime_env(settings)
    # The stage started this process with these variables, and Ray's workers need them too.
    runtime["env_vars"].update(
        {name: os.environ[name] for name in verl_settings.environment(job, folder)}
    )
    runtime["worker_process_setup_hook"] = "smartsearch.train._ray_guard.prepare"
    ray.init(**verl_settings.ray_options(job.hardware), runtime_env=runtime)
    kind = _PartialRolloutTrainer if job.settings.partial_rollouts else _OnPolicyTrainer
    trainer = kind(settings, job, folder, manager)
    # The queue and the trainer start side by side, since the processes of both are slow to import.
    with ThreadPoolExecutor() as executor:
        queue = executor.submit(transfer_queue.init, settings.transfer_queue)
        trainer.init()
        queue.result()
    manager.sampler.client = trainer.get_llm_client()
    try:
        trainer.fit(manager)
    finally:
        manager.cancel_pending()
        if hasattr(trainer, "logger"):  # `fit` creates it, unless it fails first.
            trainer.logger.finish()
        transfer_queue.close()
        ray.shutdown()


def train_and_export(folder: Path) -> None:
    job = jobs.RlJob.read(folder)
    if Checkpoints(folder).kept.last < job.schedule.steps:
        with start_blocking_portal() as portal:
            _train(job, folder, portal)
    checkpoints = Checkpoints(folder)  # Read again, since training has added to them.
    best, last = checkpoints.kept.best, checkpoints.kept.last
    exports = {} if last == best else {jobs.LAST: last}
    exports[jobs.EXPORT] = best
    for name, step in exports.items():
        if job.settings.lora_rank:
            merge(job.model, checkpoints.weights(step), folder / name)
        else:
            shutil.copytree(checkpoints.weights(step), folder / name, dirs_exist_ok=True)
        copy_processor(job.model, folder / name)
    check_export(folder / jobs.EXPORT, trained_class(job.model))
