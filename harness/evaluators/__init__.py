"""Measures, and the two evaluators that rank queries under given settings."""
