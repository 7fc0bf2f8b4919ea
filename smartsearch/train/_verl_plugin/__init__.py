"""What verl loads by name in Ray's processes: a CPU backend, and two changes to verl itself."""
