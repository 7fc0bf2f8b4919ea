"""What every command does around its own work: help, Hydra, sweeps, the log and errors."""
