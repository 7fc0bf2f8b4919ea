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
