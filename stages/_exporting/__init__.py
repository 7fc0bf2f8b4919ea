"""Makes a run's models ready to leave it, each with its card."""
