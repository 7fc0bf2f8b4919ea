"""The run folder, and the step runner that does all caching and resuming."""
