"""Errors, files, progress and text: what every other package needs."""
