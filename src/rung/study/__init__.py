"""Many fits: the plan, tuning, workers and statistics."""
