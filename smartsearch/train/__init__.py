"""Examples in, a model out: SFT and DPO on TRL, and GRPO on verl, each in a child process."""

from smartsearch.train._curriculum import Curriculum, PassRateCurriculum
from smartsearch.train._grpo import grpo
from smartsearch.train._jobs import GrpoSettings, TrainSettings
from smartsearch.train._rollouts import Rollouts
from smartsearch.train._trl import dpo, sft

__all__ = [
    "Curriculum",
    "GrpoSettings",
    "PassRateCurriculum",
    "Rollouts",
    "TrainSettings",
    "dpo",
    "grpo",
    "sft",
]

# Helpers that the commands share. Unlike the names in `__all__`, they may change in any release.
from smartsearch.train._datasets import LAYOUTS, export_pairs, export_trajectories
from smartsearch.train._jobs import (
    GROUPS,
    LAST,
    PROMPT_TOKENS,
    MonitoringSettings,
    read_history,
    training_folder,
)
from smartsearch.train._launch import Destination
from smartsearch.train._trl import DpoExample
from smartsearch.train._verl_settings import prefill_tokens, unfit_settings
