"""Planning an A/B test of a run, and reading its log."""
