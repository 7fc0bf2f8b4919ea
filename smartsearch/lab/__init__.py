"""The generated world, the scripted teacher and the tiny model."""

# Helpers that the commands share. They may change in any release.
from smartsearch.lab._ablation_tables import show_ablations
from smartsearch.lab._ablations import ArmConfig, Trial, load_trial, save_trial
from smartsearch.lab._pretraining import (
    PretrainConfig,
    readings,
    sample_searches,
    save_untrained_model,
)
from smartsearch.lab._scripted_teacher import ScriptedTeacher
from smartsearch.lab._world import World, generate_world
