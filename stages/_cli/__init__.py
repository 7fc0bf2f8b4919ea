"""What commands share: Hydra, sweeps and checks."""
