"""A trainer's settings, and the frozen files that tell its process what to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from smartsearch.agent import Limits
from smartsearch.base import SmartSearchError
from smartsearch.base._settings import Count, Natural, NonNegative, Positive, Settings, Share
from smartsearch.llm import Hardware
from smartsearch.llm._checkpoints import Shape, trained_class
from smartsearch.records import Question

# The names in a training's folder.
JOB = "job.json"
EXAMPLES = "examples.jsonl"
HISTORY = "history.jsonl"
GROUPS = "groups.jsonl"
LOG = "trainer.log"
FAILURE = "failure.txt"
CHECKPOINTS = "checkpoints"
EXPORT = "export"
LAST = "last"  # RL's last weights, where an earlier checkpoint was the best.

FOLDER_VARIABLE = "SMARTSEARCH_JOB"
ROLLOUTS_VARIABLE = "SMARTSEARCH_ROLLOUTS"
CPU_ROLLOUT = "smartsearch_cpu"  # The name under which verl finds our local sampler.
PROMPT_TOKENS = 2048  # Room for the instructions and the question.


class TrainSettings(Settings, frozen=True):
    """The settings of SFT and DPO. The defaults are the paper's for SFT.

    It is up to the caller to drop examples that are longer than `max_tokens`.
    """

    learning_rate: Positive = 7e-6
    epochs: Count = 3
    batch_size: Count = 64
    warmup: Annotated[float, Meta(ge=0, lt=1)] = 0.1
    max_tokens: Count = 16384


class GrpoSettings(Settings, frozen=True, kw_only=True, forbid_unknown_fields=False):
    """GRPO's settings, by default the paper's. `conf/common.yaml` explains each, under `rl`."""

    group_size: Annotated[int, Meta(ge=2)] = 8
    train_rewrites: bool = True
    learning_rate: Positive = 1e-6
    epochs: Count = 2
    batch_size: Count = 64
    mini_batch_size: Count = 16
    clip: Positive = 0.2
    kl: NonNegative = 0.001
    save_every: Count = 10
    oversample: Annotated[float, Meta(ge=1, le=8)] = 1.0
    importance_cap: Annotated[float, Meta(ge=1)] = 2.0
    verl: tuple[str, ...] = ()
    refills: Natural = 0
    lora_rank: Natural = 0

    @property
    def uses_verls_advantage(self) -> bool:
        """Whether the `verl` overrides choose or tune one of verl's own advantage estimators."""
        keys = ("adv_estimator", "norm_adv_by_std", "use_kl_in_reward")
        prefixes = tuple(f"algorithm.{key}" for key in keys)
        return any(override.lstrip("+~ ").startswith(prefixes) for override in self.verl)

    @property
    def partial_rollouts(self) -> bool:
        return self.oversample > 1


class MonitoringSettings(Settings, frozen=True):
    """Where a training logs, how often TRL saves, and when RL is stopped."""

    tensorboard: bool = True
    wandb_project: str | None = None
    save_every: Count = 100
    collapse_steps: Count | None = 3
    collapse_ratio: Share = 0.5
    max_logprob_gap: Positive | None = 0.2


class Preference(Settings, frozen=True):
    """DPO's settings. `likelihood` weighs SFT's loss on the chosen side."""

    beta: float
    lora_rank: int
    likelihood: float = 0.0


class TrlJob(msgspec.Struct, frozen=True):
    """A job for TRL: DPO if it has a `preference`, and otherwise SFT.

    With a `useful_weight`, which weighs the positive class, it trains a cross-encoder instead.
    """

    model: str
    train: TrainSettings
    hardware: Hardware
    watch: MonitoringSettings
    seed: int
    steps: int
    preference: Preference | None = None
    useful_weight: float | None = None
    lora_rank: int = 0

    @property
    def adapter_rank(self) -> int:
        return self.preference.lora_rank if self.preference else self.lora_rank

    @property
    def auto_class(self) -> str:
        if self.useful_weight:
            return "AutoModelForSequenceClassification"
        return trained_class(self.model)


class RlJob(msgspec.Struct, frozen=True):
    """A job for verl. `name` is what the loggers call the run.

    `longest_context` is the most tokens that the sampler is asked to hold, in validation too.
    """

    model: str
    name: str
    settings: GrpoSettings
    limits: Limits
    hardware: Hardware
    watch: MonitoringSettings
    seed: int
    questions: Sequence[Question]
    valid: Sequence[Question] = ()
    shape: Shape = Shape()
    longest_context: int = 0

    @property
    def window(self) -> int:
        """The length of the sampler's context."""
        in_training = PROMPT_TOKENS + self.limits.response_tokens
        return self.shape.window(max(in_training, self.longest_context))

    @property
    def schedule(self) -> "Schedule":
        return Schedule.plan(self.settings, len(self.questions), self.hardware.world_size)

    @classmethod
    def read(cls, folder: Path) -> "RlJob":
        return msgspec.json.decode((folder / JOB).read_bytes(), type=cls)


@dataclass(frozen=True)
class Schedule:
    """RL's batch sizes, in questions, and its steps. verl leaves out an epoch's partial batch."""

    batch_size: int
    mini_batch_size: int
    steps: int
    left_out: int

    @classmethod
    def plan(cls, settings: GrpoSettings, questions: int, ranks: int = 1) -> "Schedule":
        """Choose the largest batch, and then mini-batch, whose rollouts divide among the ranks."""
        for batch in range(min(settings.batch_size, questions), 0, -1):
            for mini in range(min(settings.mini_batch_size, batch), 0, -1):
                if batch % mini == 0 and (mini * settings.group_size) % ranks == 0:
                    steps = settings.epochs * (questions // batch)
                    return cls(batch, mini, steps, questions % batch)
        raise SmartSearchError(
            f"Only {questions} questions are hard, and their rollouts do not divide among {ranks} "
            "ranks. Give it more or harder questions, or lower rl.attempts."
        )


def loggers(watch: MonitoringSettings) -> list[str]:
    """Return the loggers that are switched on, by the names that both TRL and verl use."""
    switches = {"tensorboard": watch.tensorboard, "wandb": watch.wandb_project}
    return [name for name, is_on in switches.items() if is_on]


def read_history(folder: Path) -> list[dict[str, Any]]:
    """Return the trainer's metrics for each step so far, without a line that is half written."""
    path = folder / HISTORY
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [msgspec.json.decode(line) for line in lines]


def training_folder(stage: Path) -> Path:
    """Return the folder of a training that is under way, or else of the finished one."""
    return next(stage.glob("training.partial"), stage / "training")


def add_to_history(folder: Path, step: int, metrics: Mapping[str, float]) -> None:
    with (folder / HISTORY).open("ab") as file:
        file.write(msgspec.json.encode({"step": step, "data": metrics}) + b"\n")


def describe_change(folder: Path, metric: str, label: str) -> str:
    """Describe a metric by its means in the first and last third of training. Steps are noisy."""
    values = [row["data"][metric] for row in read_history(folder)]
    if len(values) < 2:
        return f"{label}: {values[0]:.3f} (1 step)" if values else ""
    third = max(1, len(values) // 3)
    first, last = fmean(values[:third]), fmean(values[-third:])
    return f"{label}: {first:.3f} early, {last:.3f} late ({len(values)} steps)"
