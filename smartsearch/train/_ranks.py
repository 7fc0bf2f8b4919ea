"""Starts a TRL trainer on every rank, through accelerate and under DeepSpeed's ZeRO-3."""

import os
import socket
import sys
from pathlib import Path

from smartsearch._runs.children import free_port
from smartsearch._runs.stored import write_json
from smartsearch.llm import Hardware
from smartsearch.train._ray_guard import LOOPBACK

ZERO3_FILE = "deepspeed.json"
# transformers fills in each "auto" from the trainer's own arguments.
ZERO3 = {
    "train_batch_size": "auto",
    "train_micro_batch_size_per_gpu": "auto",
    "gradient_accumulation_steps": "auto",
    "gradient_clipping": "auto",
    "bf16": {"enabled": "auto"},
    "zero_optimization": {
        "stage": 3,
        "reduce_bucket_size": "auto",
        "stage3_prefetch_bucket_size": "auto",
        "stage3_param_persistence_threshold": "auto",
        "stage3_gather_16bit_weights_on_model_save": True,
    },
}
# Only a shell on the node itself knows which node it is.
_WITH_NODE_RANK = 'exec "$0" "$1" "$2" --machine_rank "${NODE_RANK:-$SLURM_NODEID}" "${@:3}"'


def launch(folder: Path, hardware: Hardware) -> tuple[list[str], dict[str, str]]:
    """The command that runs the job in `folder`, and its variables."""
    worker = ["-m", "smartsearch.train._worker", "trl_trainers", str(folder)]
    if not hardware.uses_zero3:
        return [sys.executable, *worker], {}
    write_json(folder / ZERO3_FILE, ZERO3)
    write_json(settings := folder / "accelerate.json", _accelerate_settings(hardware, folder))
    command = [sys.executable, "-m", "accelerate.commands.launch", "--config_file", str(settings)]
    command += worker
    environment: dict[str, str] = {"DS_ACCELERATOR": hardware.device}
    if hardware.nodes == 1:
        return command, {**environment, "GLOO_SOCKET_IFNAME": LOOPBACK}
    return [*hardware.on_each_node, "bash", "-c", _WITH_NODE_RANK, *command], environment


def _accelerate_settings(hardware: Hardware, folder: Path) -> dict[str, object]:
    """A file of our own, so that the user's default one has no say."""
    this_node = os.environ.get("MASTER_ADDR") or socket.gethostname()
    return {
        "compute_environment": "LOCAL_MACHINE",
        "distributed_type": "DEEPSPEED",
        "deepspeed_config": {
            "deepspeed_config_file": str(folder / ZERO3_FILE),
            "deepspeed_multinode_launcher": "standard",
        },
        "num_machines": hardware.nodes,
        "num_processes": hardware.world_size,
        "main_process_ip": "127.0.0.1" if hardware.nodes == 1 else this_node,
        "main_process_port": free_port(),
        "rdzv_backend": "static",
        "same_network": True,
    }
