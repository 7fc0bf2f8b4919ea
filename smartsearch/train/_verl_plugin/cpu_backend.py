"""verl's FSDP2 engine on gloo, and our local sampler in vLLM's place."""

import asyncio
import dataclasses
import os
import random
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import ray
import torch
from verl.utils.tensordict_utils import get_non_tensor_data
from verl.utils.torch_functional import entropy_from_logits, logprobs_from_logits
from verl.workers.engine import EngineRegistry
from verl.workers.engine.fsdp import FSDPEngineWithLMHead
from verl.workers.rollout import base
from verl.workers.rollout.replica import RolloutReplica, RolloutReplicaRegistry, TokenOutput

from smartsearch.agent import Model
from smartsearch.llm import SamplingRequest
from smartsearch.llm._checkpoints import trained_class
from smartsearch.llm._device import return_freed_memory, tune_cpu
from smartsearch.llm._tuning import allow_process_tuning
from smartsearch.train import _jobs as jobs
from smartsearch.train._prefix_tree import PrefixTree

# With one of these options, verl needs more of a pass than log-probs and entropy.
_NEED_WHOLE_ROWS = ("use_fused_kernels", "calculate_sum_pi_squared", "distillation_use_topk")


@EngineRegistry.register(model_type="language_model", backend="fsdp2", device="cpu")
class CpuEngine(FSDPEngineWithLMHead):
    """verl's FSDP2 engine, on a CPU. Rows that start alike share the work for that start."""

    engine_config: Any

    def _build_fsdp_module(self, module: torch.nn.Module) -> Any:
        tune_cpu()
        # A forward-only model would be offloaded to pinned memory, which a CPU build lacks.
        declared = self.engine_config
        self.engine_config = dataclasses.replace(declared, forward_only=False)
        wrapped = super()._build_fsdp_module(module)
        self.engine_config = declared
        return wrapped

    def save_checkpoint(self, *arguments: object, **options: object) -> None:
        return_freed_memory()
        super().save_checkpoint(*arguments, **options)

    @cached_property
    def _group_size(self) -> int:
        return jobs.RlJob.read(Path(os.environ[jobs.FOLDER_VARIABLE])).settings.group_size

    def prepare_model_inputs(self, micro_batch: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the model's inputs: a prefix tree where that pays, and else verl's padded rows."""
        inputs, output_args = super().prepare_model_inputs(micro_batch)
        holds_whole_groups = len(micro_batch) % self._group_size == 0
        needs_rows = any(get_non_tensor_data(micro_batch, name, False) for name in _NEED_WHOLE_ROWS)
        if needs_rows or not holds_whole_groups:
            return inputs, output_args
        rows = [row.tolist() for row in micro_batch["input_ids"].unbind()]
        masks = micro_batch["loss_mask"].unbind()
        wanted = [_before_trained(row, mask) for row, mask in zip(rows, masks, strict=True)]
        tree = PrefixTree(rows, wanted)
        if not tree.suits(self.module.config):
            return inputs, output_args
        return tree.model_inputs(), {**output_args, "wanted": wanted}

    def prepare_model_outputs(
        self, output: Any, output_args: dict[str, Any], micro_batch: Any, logits_processor_func: Any
    ) -> Any:
        """Return each token's log-prob and entropy. From a tree, those of untrained ones are 0."""
        if "wanted" not in output_args:
            return super().prepare_model_outputs(
                output, output_args, micro_batch, logits_processor_func
            )
        # verl lays the rows end to end, and keeps a token's log-prob at the place before it.
        ids = micro_batch["input_ids"].values()
        offsets = micro_batch["input_ids"].offsets()
        wanted = output_args["wanted"]
        rows = torch.tensor([row for row, positions in enumerate(wanted) for _ in positions])
        places = offsets[rows] + torch.tensor([n for positions in wanted for n in positions])

        def laid_out(values: torch.Tensor) -> torch.Tensor:
            flat = values.new_zeros(len(ids)).index_copy(0, places, values)
            return torch.nested.nested_tensor_from_jagged(flat, offsets)

        temperatures = output_args["temperature"][rows, None].clamp(min=1e-8)  # As verl clamps it.
        logits = output.logits[0] / temperatures.to(output.logits.dtype)
        outputs = {"log_probs": laid_out(logprobs_from_logits(logits, ids[places + 1]))}
        if get_non_tensor_data(micro_batch, "calculate_entropy", False):
            outputs["entropy"] = laid_out(entropy_from_logits(logits))
        return outputs


def _before_trained(row: Sequence[int], loss_mask: torch.Tensor) -> list[int]:
    """Return the position before each trained token. The mask covers only the row's response."""
    prompt_length = len(row) - len(loss_mask)
    return [prompt_length + n - 1 for n, is_trained in enumerate(loss_mask.tolist()) if is_trained]


class SamplerServer:
    """A Ray actor that takes vLLM's sampling parameters. Concurrent requests share a batch."""

    def __init__(self) -> None:
        job = jobs.RlJob.read(Path(os.environ[jobs.FOLDER_VARIABLE]))
        allow_process_tuning()
        # It is loaded as the trainer's model is, so that their weights have the same names.
        self._sampler = Model(job.model, job.hardware).load_sampler(trained_class(job.model))
        self._weights_step: int | None = None
        self._generating = asyncio.Event()
        self._generating.set()

    async def generate(
        self, prompt_ids: Sequence[int], sampling_params: Mapping[str, Any], **_: object
    ) -> Any:
        if "prompt_logprobs" in sampling_params:
            # verl expects vLLM's layout: a row for each token, and a filler at the end.
            logprobs = [*await self._sampler.prompt_logprobs(tuple(prompt_ids)), 0.0]
            rows = [[logprob] for logprob in logprobs]
            return TokenOutput(token_ids=[], extra_fields={"prompt_logprobs": rows})
        fields = {f: sampling_params[f] for f in ("max_tokens", "temperature", "top_p", "stop")}
        seed = sampling_params.get("seed", random.getrandbits(31))
        await self._generating.wait()
        sample = await self._sampler.sample(SamplingRequest(tuple(prompt_ids), seed=seed, **fields))
        return TokenOutput(
            token_ids=sample.ids,
            log_probs=sample.logprobs,
            stop_reason="aborted" if sample.interrupted else "completed",
            extra_fields={"global_steps": self._weights_step},
        )

    async def abort_all_requests(self, **_: object) -> None:
        """Interrupt all requests. As with vLLM, later ones wait for `resume_generation`."""
        self._generating.clear()
        await self._sampler.interrupt()

    async def resume_generation(self) -> None:
        self._generating.set()

    async def receive(self, weights: Mapping[str, torch.Tensor]) -> None:
        await self._sampler.load_weights(weights)

    async def adapt(self, adapter: Mapping[str, torch.Tensor], scale: float) -> None:
        await self._sampler.load_adapter(adapter, scale)

    async def mark_step(self, step: int | None) -> None:
        self._weights_step = step

    async def sleep(self) -> None:
        """Free the sampler's memory for the trainer."""
        await self._sampler.free_caches()
        return_freed_memory()

    async def wake_up(self) -> None:
        pass


def _server_name(rank: int) -> str:
    return f"smartsearch_sampler_{rank}"


class SamplerReplica(RolloutReplica):
    """Starts a `SamplerServer` where verl would start vLLM."""

    async def launch_servers(self) -> None:
        self._server_address = _server_name(self.replica_rank)
        actor = ray.remote(SamplerServer).options(name=self._server_address, num_cpus=0)
        self._server_handle = actor.remote()
        self.servers = [self._server_handle]


class WeightSender(base.BaseRollout):
    """Sends the trainer's weights, or its adapter, to the sampler after each update."""

    async def update_weights(
        self, weights: Iterable[tuple[str, torch.Tensor]], **options: Any
    ) -> None:
        return_freed_memory()
        node, local_rank = divmod(
            torch.distributed.get_rank(), self.config.tensor_model_parallel_size
        )
        server = ray.get_actor(_server_name(node))
        # Every rank must go through `weights`, which gathers each tensor from all of them.
        lora = options.get("peft_config")
        if lora:
            adapter = dict(weights)
            if local_rank == 0:
                await server.adapt.remote(adapter, lora["lora_alpha"] / lora["r"])
        else:  # One tensor at a time, so that Ray's object store never holds a whole model.
            for name, tensor in weights:
                if local_rank == 0:
                    await server.receive.remote({name: tensor.detach()})
        await server.mark_step.remote(options.get("global_steps"))

    async def resume(self, tags: list[str]) -> None:
        pass

    async def release(self) -> None:
        pass


RolloutReplicaRegistry.register(jobs.CPU_ROLLOUT, lambda: SamplerReplica)
base._ROLLOUT_REGISTRY[jobs.CPU_ROLLOUT, "async"] = f"{__name__}.{WeightSender.__name__}"

# verl names a backend for the CPU and one for the device, and torch refuses "cpu" twice.
if "RANK" in os.environ and not torch.distributed.is_initialized():
    torch.distributed.init_process_group("gloo")
