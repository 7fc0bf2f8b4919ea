"""The Hydra configs. This file makes them part of the wheel."""
