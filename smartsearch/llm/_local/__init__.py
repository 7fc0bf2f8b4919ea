"""The engine that samples from a model in this process."""
