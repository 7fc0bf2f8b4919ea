"""Answer metrics and summaries of graded trajectories."""
