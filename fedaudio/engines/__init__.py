"""Ways to run a cohort's local training. All give the same updates."""
