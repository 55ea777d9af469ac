"""Sheets of unjudged hits, out to graders and back into the judgments."""
