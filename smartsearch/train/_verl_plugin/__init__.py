"""What verl loads by name in Ray's processes: a CPU backend, and a way round TRL."""
