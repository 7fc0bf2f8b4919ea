"""The commands: one Hydra entry point in each module."""
