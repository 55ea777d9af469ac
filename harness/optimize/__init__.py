"""Searching for settings and choosing among them, on training queries alone."""
