"""Several corpora at once: their saved settings, and what carries over from one to another."""
