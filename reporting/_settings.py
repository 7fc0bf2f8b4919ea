"""What the report must be told about a training, because the run's records do not say it."""

from collections.abc import Callable
from dataclasses import dataclass

from judge import RewardRule
from smartsearch.agent import Model


@dataclass(frozen=True)
class TrainingSettings:
    """The settings of DPO and RL. `conf/common.yaml` explains each key, under `dpo` or `rl`.

    `load_model` is given a model's folder. `reward` is None if the run has a reward of its own.
    """

    load_model: Callable[[str], Model]
    dpo_query_groups: bool
    dpo_rewrites: bool
    rank_by_queries: bool
    at_fork: bool
    dpo_max_tokens: int
    train_rewrites: bool
    by_information_gain: bool
    reward: RewardRule | None
