"""Judgment formats, and the one place where their content is validated."""
