"""Metrics, the paired test and the verdict."""
